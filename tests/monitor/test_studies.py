"""Reports of whole studies: with trained models, without imagery, and of many lakes."""

import json

import numpy as np
import pandas as pd
import pytest

import wqscale as wq
from benchmarks.fifty_lakes import outcome, write_study
from tests.support.servers import wqscale
from wqscale.monitor import figures
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline


def run(folder, **settings):
    (folder / "pipeline.yaml").write_text(json.dumps(settings | {"cluster": "threads"}))
    run_pipeline(read_pipeline(folder))
    return folder / "out"


def test_field_spectra_alone_give_the_evidence(tmp_path, visit):
    rng, nm = np.random.default_rng(0), np.arange(400, 905, 5)
    chl = rng.uniform(2, 60, 40)
    rrs = 0.004 + np.outer(chl, np.exp(-(((nm - 705) / 25) ** 2))) / 5000 + rng.normal(0, 1e-4, (40, len(nm)))
    table = pd.DataFrame(rrs, columns=[f"Rrs_{each}" for each in nm])
    table.assign(site=range(40), chl_a=chl, noise=rng.uniform(1, 2, 40)).to_csv(
        tmp_path / "field.csv", index=False
    )
    search = {"method": "orthogonal", "space": {"n_estimators": [4, 8], "max_depth": [2, 5]}}
    plain = {"features": ["B05", "B04"], "split": "random"}
    targets = {
        "chl_a": plain | {"model": "random-forest", "search": search},
        "noise": plain | {"model": "ridge"},
    }
    out = run(tmp_path, samples="field.csv", targets=targets)
    drawn = {path.stem for path in out.glob("figures/_models/chl_a/*.png")}
    assert drawn >= {"predictions", "comparison", "spectra", "features", "factor_levels"}
    assert pd.read_csv(out / "trends.csv").empty

    model = wq.load_model(out / "models/chl_a")
    points = figures.measured_against_predicted(model).axes[0].collections[0].get_offsets()
    assert np.sort(points[:, 0]).tolist() == pytest.approx(np.sort(chl))
    with visit(out / "report.html") as page:
        assert page.locator(".verdict .badge").all_inner_texts() == ["useful", "no skill"]
        assert "Field spectra." in page.inner_text("#evidence")


@pytest.mark.slow
def test_known_trends_are_found_in_an_archive_of_many_lakes(tmp_path, visit):
    growths = np.array([0, 0.12, 0, -0.1, 0, 0.1, 0, 0])
    lakes = write_study(tmp_path, growths, days_apart=30)
    run_pipeline(read_pipeline(tmp_path))
    found = outcome(
        pd.read_csv(tmp_path / "out/trends.csv"), np.array([lake.yearly_growth for lake in lakes])
    )
    assert (found["found"], found["false"]) == (3, 0)
    assert found["slope MAE, % a year"] < 2
    for path in tmp_path / "out/report.html", *tmp_path.glob("out/report/*.html"):
        with visit(path) as page:
            assert "simulated" in page.inner_text(".note")


@pytest.mark.slow
def test_the_demo_in_a_browser(tmp_path, visit):
    assert wqscale("demo", tmp_path).returncode == 0
    with visit(tmp_path / "out/report.html") as page:
        assert "simulated" in page.inner_text(".note")
        assert "chl_a is rising" in page.inner_text(".findings")
        assert page.locator(".verdict .badge").all_inner_texts() == ["useful", "uncalibrated"]
        page.set_viewport_size({"width": 390, "height": 800})


@pytest.mark.slow
def test_the_parana_in_a_browser(tmp_path, real_data, visit):
    out = run(
        tmp_path,
        imagery={"source": str(real_data / "parana/scenes/*.tif"), "scale": 0.0001, "offset": -0.1},
        samples=str(real_data / "parana/samples_wide.csv"),
        targets={"turbidity": {"column": "turbidity_ntu", "units": "NTU"}},
    )
    assert (out / "report.html").stat().st_size < 5_000_000
    with visit(out / "report.html") as page:
        assert "too short a record" in page.inner_text(".findings")
        assert page.locator(".panel .heading").all_inner_texts() == ["True colour", "turbidity (NTU)"]
