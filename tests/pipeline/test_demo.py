"""The whole product, through its command line, on the simulated lake."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wqscale as wq
from tests.support.scenes import catalog, modified
from tests.support.servers import file_server, free_port, running, stac_api, wait_for, wqscale
from wqscale.demo.study import LAKE, TIMES


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = wqscale("demo", folder)
    assert result.returncode == 0, result.stderr
    assert "simulated" in result.stderr
    assert "Traceback" not in result.stderr
    return folder


@pytest.fixture
def copy(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "copy")


def run(folder, *options, command="map"):
    return wqscale(command, folder / "pipeline.yaml", *(options or ("--cluster", "threads")))


def test_the_demo_recovers_its_truth(demo):
    series = wq.open_series(demo / "out").compute()
    x, y = np.meshgrid(series.x, series.y)
    times = {np.datetime64(time.replace(tzinfo=None), "ns"): time for time in TIMES}
    truth = np.stack([LAKE.chlorophyll(times[time], x, y) for time in series.time.to_numpy()])
    error = abs(series.chl_a / truth - 1)
    assert series.sizes["time"] > 55
    assert error.median() < 0.11
    assert error.quantile(0.9) < 0.3
    true_means = series.chl_a.copy(data=truth).where(error >= 0).mean(["x", "y"])
    assert abs(series.chl_a.mean(["x", "y"]) / true_means - 1).median() < 0.08
    assert 0.8 < ((series.chl_a_low <= truth) & (truth <= series.chl_a_high)).sum() / error.count() < 0.97
    assert (series.chl_a_flags & wq.Flag.SCUM).any()
    assert pd.read_csv(demo / "out/scores.csv").query("selected").verdict.item() == "useful"


def test_table_cube_and_map_agree(demo):
    scenes = wq.find_scenes(demo / "archive/items.json", demo / "lake.geojson")
    matchups = wq.match(scenes, wq.read_samples(demo / "samples.csv"), window=1).query("status == 'ok'")
    model, cube = wq.load_model(demo / "out/models/chl_a"), wq.open_cube(scenes)
    rows, cols = matchups.pixel.str.split(":", expand=True)[[1, 2]].astype(int).to_numpy().T
    steps = xr.DataArray(matchups.scene_time.dt.tz_localize(None).to_numpy())

    def at_samples(data):
        return data.sel(time=steps).isel(y=xr.DataArray(rows), x=xr.DataArray(cols)).compute()

    assert len(matchups) > 100
    np.testing.assert_array_equal(
        at_samples(cube[list(scenes.bands)]).to_array().T, matchups[list(scenes.bands)]
    )
    np.testing.assert_array_equal(at_samples(model.predict(cube)), model.predict(matchups))
    np.testing.assert_array_equal(at_samples(wq.open_series(demo / "out").chl_a), model.predict(matchups))


def test_a_second_run_rewrites_nothing_and_starts_no_cluster(demo):
    before = modified(demo / "out", "[!.]*") | modified(demo / "out", "m*/**/*")
    result = wqscale("run", demo / "pipeline.yaml", "--cluster", f"tcp://127.0.0.1:{free_port()}")
    assert result.returncode == 0, result.stderr
    assert modified(demo / "out", "[!.]*") | modified(demo / "out", "m*/**/*") == before


def test_a_stac_api_and_a_running_scheduler_give_the_same(demo, copy):
    shutil.rmtree(copy / "out")
    port = free_port()
    address, local = f"tcp://127.0.0.1:{port}", ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
    with file_server(copy / "archive") as url:
        items = json.loads((copy / "archive/items.json").read_text())["features"]
        for asset in (asset for item in items for asset in item["assets"].values()):
            asset["href"] = f"{url}/{asset['href']}"
        with (
            stac_api(catalog(copy, items)) as api,
            running("dask", "scheduler", "--port", port, *local),
            running("dask", "worker", address, "--nworkers", 2, "--nthreads", 1, *local),
        ):
            wait_for(port)
            pipeline = copy / "pipeline.yaml"
            pipeline.write_text(pipeline.read_text().replace("archive/items.json", api))
            result = run(copy, "--cluster", address, command="run")
    assert result.returncode == 0, result.stderr
    xr.testing.assert_identical(wq.open_series(copy / "out"), wq.open_series(demo / "out"))
    for name in ("matchups.csv", "scores.csv", "series.csv"):
        assert (copy / "out" / name).read_text() == (demo / "out" / name).read_text()


def test_a_bad_scene_fails_alone_and_a_new_pass_does_not_retrain(copy):
    last = pd.read_csv(copy / "out/series.csv", parse_dates=["time"]).time.max()
    red = copy / f"archive/SIMULATED_{last:%Y%m%d}_L2A/B04.tif"
    intact, model = red.read_bytes(), modified(copy / "out/models")
    red.write_bytes(intact[:900])
    assert run(copy).returncode == 1
    status = run(copy, command="status").stdout
    assert "1 failed" in status
    assert str(red) in status
    red.write_bytes(intact)
    result = run(copy)
    assert (result.returncode, "Made 2 maps" in result.stderr) == (0, True)
    assert "0 pending, 0 failed" in run(copy, command="status").stdout
    assert modified(copy / "out/models") == model


def test_new_samples_remap_their_target_alone(copy):
    samples = pd.read_csv(copy / "samples.csv")
    samples.assign(chl_a=samples.chl_a * 2).to_csv(copy / "samples.csv", index=False)
    before, untouched = (
        wq.open_series(copy / "out").chl_a.mean().compute(),
        modified(copy / "out/maps", "*/susp*/**/*"),
    )
    assert run(copy).returncode == 0
    assert wq.open_series(copy / "out").chl_a.mean().compute() / before == pytest.approx(2, rel=0.05)
    assert modified(copy / "out/maps", "*/susp*/**/*") == untouched != {}


def test_the_demo_spares_a_folder_that_is_not_its_own(tmp_path):
    (tmp_path / "samples.csv").write_text("mine")
    assert wqscale("demo", tmp_path).returncode == 2
    assert (tmp_path / "samples.csv").read_text() == "mine"
