import sys

import pytest
from distributed import get_task_stream

import wqscale as wq
from tests.support.scenes import WATER, catalog, item, lakes, outline, raster
from tests.support.servers import wqscale
from wqscale import InputError
from wqscale.pipeline.check import check
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.inputs import Inputs
from wqscale.pipeline.run import run_pipeline
from wqscale.pipeline.submit import Submission

CLEAN = """\
imagery:
  source: scenes/*.tif
  scale: 0.0001
samples:
  path: field.csv
targets:
  chl_a: {units: mg m-3}
"""


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "my study [2021]"
    raster(folder / "scenes/20210601.tif", WATER)
    (folder / "field.csv").write_text("date,lon,lat,chl_a\n2021-06-01,15.004,52.348,12\n")
    (folder / "pipeline.yaml").write_text(CLEAN)
    return folder / "pipeline.yaml"


def checked(path):
    return check(Inputs(read_pipeline(path), remember=False))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("imagery", "Imagery").replace("units", "UNITS").replace("0.0001", "1e-4").encode(),
        CLEAN.replace("scenes/", ".\\scenes\\").replace("samples:\n  path:", "\n# é\nsamples:").encode(),
    ],
)
def test_resavings_mean_the_same(study, saved):
    clean = checked(study)
    study.write_bytes(saved)
    assert checked(study) == clean
    assert "1 of those with a pass" in clean[-2]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("scale:", "scael:", "line 3: imagery: unknown key 'scael'; did you mean 'scale'"),
        ("targets:", "target:", "line 6: unknown key 'target'; did you mean 'targets'"),
        ("0.0001", "tiny", "line 3: imagery.scale: should be a valid number"),
        ("units:", "model: catbost, units:", "line 7: targets.chl_a.model: .*did you mean 'catboost'"),
        ("  path: field.csv", "  window: 3", "samples.path: this key is required"),
        ("field.csv", "field.csv\n  window: 4", "line 6: samples.window: .*use 3 or 5"),
        ("field.csv", "feld.csv", "line 4: samples: .*feld.csv"),
        ("scenes/", "nowhere/", "line 1: imagery: no raster matches"),
        ("chl_a:", "chla_x:", "line 7: targets.chla_x: .*chl_a"),
        ("units: mg m-3", "features: [B07/B04]", "line 7: targets.chl_a: .*B07"),
        ("units: mg m-3", "formula: B04 +", "line 7: targets.chl_a: cannot read the expression"),
        ("  scale", "\tscale", "line 3: not valid YAML"),
        ("samples:", "imagery:", "line 4: not valid YAML: found duplicate key"),
        ("samples:\n  path: field.csv\n", "", "needs `samples`"),
        ("imagery:", "time: 2021/2020\nimagery:", "line 1: time: .*ends before it starts"),
        ("chl_a: {units: mg m-3}", "time: {formula: B04}", "rename that target"),
        ("imagery:", "time: 2019\nimagery:", "from 2021-06-01 to 2021-06-01, and none is in `time`"),
        ("imagery:", "area: [52.3, 15, 52.4, 15.1]\nimagery:", "none covers .*longitude before latitude"),
        ("imagery:", "area: [10, 50, 10.1, 50.1]\nimagery:", "none covers .* is near lon 10.05, lat 50.05$"),
        ("imagery:", "cluster: 4\nimagery:", "line 1: cluster: .*kind: local, workers: 4"),
        ("0.0001", "!!python/object/apply:os.getcwd []", "imagery.scale"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(study, right, wrong, message):
    study.write_text(CLEAN.replace(right, wrong))
    with pytest.raises(InputError, match=f"pipeline.yaml.*{message}"):
        checked(study)


def test_check_lists_every_mistake(study):
    study.write_text(CLEAN.replace("chl_a: {units: mg m-3}", "one: {formula: B07}\n  two: {column: nitrate}"))
    with pytest.raises(InputError, match=r"(?s)targets\.one.*targets\.two"):
        checked(study)


def test_the_samples_are_judged_even_when_the_imagery_is_wrong(study):
    study.write_text(CLEAN.replace("scenes/", "nowhere/").replace("chl_a:", "nitrate:"))
    with pytest.raises(InputError, match=r"no raster matches.*\n.*targets.nitrate: unknown column"):
        checked(study)


def test_check_refuses_samples_that_no_pass_is_near(study):
    (study.parent / "field.csv").write_text("date,lon,lat,chl_a\n2021-06-05,15.004,52.348,12\n")
    with pytest.raises(InputError, match=r"samples: no sample has a pass within 1d; the nearest is 4 days"):
        checked(study)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("locl", "^--cluster: unknown kind of cluster 'locl'; did you mean 'local'"),
        ("tcp:/host", "^--cluster: address: .*tcp://host:8786"),
        ("{wrkers: 2}", "^--cluster: .*did you mean 'workers'"),
        ("allocation", "^cluster: .*only inside a Slurm job"),
    ],
)
def test_a_clusters_mistake_is_not_laid_on_the_file_or_a_stage(study, monkeypatch, option, message):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(InputError, match=message):
        run_pipeline(read_pipeline(study, cluster=option))


def test_a_batch_job_without_its_extra_names_it(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask_jobqueue", None)
    with pytest.raises(InputError, match=r'pip install ".\[hpc\]"'):
        Submission(read_pipeline(study)).jobs()


def test_the_pipeline_is_by_default_that_of_the_working_folder(study):
    assert "Samples: 1 row," in wqscale("check", cwd=study.parent).stdout


def test_a_file_that_expands_without_end_is_refused(study):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    study.write_text("\n".join(["k0: &k0 [a]", *levels]))
    with pytest.raises(InputError, match="expands to more than"):
        read_pipeline(study)


def test_bad_input_is_one_line_and_status_2(study):
    study.write_text(CLEAN.replace("scale:", "scael:"))
    result = wqscale("run", study)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert not (study.parent / "out").exists()


def test_init_writes_a_valid_file_and_overwrites_none(tmp_path):
    assert wqscale("init", tmp_path / "new").returncode == 0
    assert read_pipeline(tmp_path / "new").settings.imagery.source == "earth-search"
    assert wqscale("init", tmp_path / "new").returncode == 2
    assert "'parana'" in wqscale("init", tmp_path / "other", "--example", "paranna").stderr


@pytest.mark.parametrize(
    ("what", "entry"), [("features", "ndci"), ("models", "catboost"), ("sensors", "superdove")]
)
def test_listings(what, entry):
    assert entry in wqscale("list", what).stdout


def test_lakes_that_cannot_be_seen_are_named_with_the_cause(study, caplog):
    ponds = lakes(
        lake=outline(5, 5, 30, 30), puddle=outline(40.1, 9.1, 40.4, 9.4), far=outline(900, 0, 909, 9)
    )
    ponds.to_file(study.parent / "ponds.gpkg")
    study.write_text("area: ponds.gpkg\nimagery: [scenes/*.tif]\ntargets: {ndci: {formula: ndci}}\n")
    assert "  no scene covers: far" in checked(study)
    run_pipeline(read_pipeline(study, cluster="threads"), "map")
    assert "puddle was not observed: it is too small" in caplog.text
    assert "far was not observed: no scene covers it" in caplog.text


def test_a_pipeline_runs_from_python_on_the_current_client(tmp_path, client):
    catalog(tmp_path, [item(tmp_path)])
    (tmp_path / "pipeline.yaml").write_text("imagery: items.json\ntargets: {red: {formula: B04}}")
    with get_task_stream(client) as stream:
        output = wq.run(tmp_path, "map", output=tmp_path / "elsewhere")
    assert wq.open_series(output).red.mean() == pytest.approx(0.02)
    assert any(task["key"].startswith("map_pieces") for task in stream.data)
    assert not (output / "report.html").exists()
    with pytest.raises(InputError, match="did you mean 'map'"):
        wq.run(tmp_path, "maps")
