"""The real examples, fetched from a mirror on loopback."""

import json
import shutil
import sys
from pathlib import PurePosixPath
from urllib.parse import quote

import pandas as pd
import pytest

from tests.support.servers import file_server, free_port
from wqscale.core.errors import InputError, ReadError
from wqscale.pipeline.examples import sources, write_example
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline

SHORE = "Data/Harsha_Lake.gpkg"


def published(root, name, path):
    source = sources()[name]
    return root / source["repository"] / source["commit"] / quote(path)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    with file_server(root) as url:
        yield root, url


@pytest.fixture
def mirror(server, real_data):
    for name, source in sources().items():
        for path in source["files"]:
            copy = published(server[0], name, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(next((real_data / name).rglob(PurePosixPath(path).name)), copy)
    return server


@pytest.fixture
def nowhere():
    return f"http://127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("name", "target", "passes"), [("parana", "turbidity", 8), ("harsha", "chl_a", 1), ("seribu", "depth", 1)]
)
def test_an_example_runs_to_maps_with_its_credit(mirror, real_data, tmp_path, name, target, passes):
    pipeline = write_example(name, tmp_path / "new folder", mirror[1])
    run_pipeline(read_pipeline(pipeline, cluster="threads"), "map")
    output = pipeline.parent / "out"
    assert pd.read_csv(output / "scores.csv").query("selected and target == @target").r2.item() > 0.4
    assert len(pd.read_csv(output / "series.csv").query("target == @target")) == passes
    credit = (pipeline.parent / "CREDIT.txt").read_text("utf-8")
    assert (real_data / name / "LICENSE").read_text("utf-8").strip() in credit
    assert sources()[name]["commit"] in credit


def test_an_interrupted_download_goes_on_where_it_stopped(mirror, tmp_path, monkeypatch, nowhere):
    monkeypatch.setattr("wqscale.pipeline.examples.RETRIES", 0)
    root, url = mirror
    shore = published(root, "harsha", SHORE)
    shore.with_name(f"{shore.name}.faults").write_text(json.dumps(["truncate"]))
    with pytest.raises(ReadError, match=r"Harsha_Lake\.gpkg"):
        write_example("harsha", tmp_path, url)
    assert [path.name for path in tmp_path.rglob("*.*")] == ["S2_Harsha_08082016.tif"]
    published(root, "harsha", "Sentinel-2 Imagery/S2_Harsha_08082016.tif").unlink()
    pipeline = write_example("harsha", tmp_path, url)
    assert write_example("Harsha", tmp_path, nowhere) == pipeline


def test_a_file_with_another_checksum_is_not_kept(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr("wqscale.pipeline.examples.RETRIES", 0)
    published(mirror[0], "harsha", SHORE).write_text("<html>Sign in to this network</html>")
    with pytest.raises(ReadError, match="checksum"):
        write_example("harsha", tmp_path, mirror[1])
    assert not (tmp_path / "data/Harsha_Lake.gpkg").exists()


@pytest.mark.parametrize("file", ["pipeline.yaml", "CREDIT.txt", "data/image.tif"])
def test_nothing_of_the_users_is_replaced(tmp_path, nowhere, file):
    own = tmp_path / file
    own.parent.mkdir(exist_ok=True)
    own.write_text("mine")
    with pytest.raises(InputError, match=f"{own.name} exists already"):
        write_example("seribu", tmp_path, nowhere)
    assert [(path, path.read_text()) for path in tmp_path.rglob("*.*")] == [(own, "mine")]


def test_mistakes_name_their_fix(tmp_path, monkeypatch, nowhere):
    with pytest.raises(InputError, match="did you mean 'parana'"):
        write_example("panara", tmp_path, nowhere)
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(InputError, match=r"\[examples\]"):
        write_example("parana", tmp_path, nowhere)
