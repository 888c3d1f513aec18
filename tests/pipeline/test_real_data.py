"""Whole pipelines on public data."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy.ndimage import binary_erosion

import wqscale as wq
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline


def run(folder, text):
    (folder / "pipeline.yaml").write_text(text)
    run_pipeline(read_pipeline(folder, cluster="threads"), "map")
    return pd.read_csv(folder / "out/matchups.csv"), pd.read_csv(folder / "out/scores.csv").query("selected")


def test_parana(real_data, tmp_path):
    matchups, scores = run(
        tmp_path,
        f"""
        imagery: {real_data}/parana/scenes
        samples: {real_data}/parana/samples_wide.csv
        targets: {{turbidity: {{column: turbidity_ntu}}}}
        """,
    )
    assert ((matchups.status == "ok") & matchups.turbidity_ntu.notna()).sum() >= 80
    assert scores.rmsle.item() <= 0.26
    turbidity = wq.open_series(tmp_path / "out").turbidity.to_numpy()
    assert len(turbidity) == 8
    # River, land and bridge by a rule of this test's own: SWIR on the three clearest dates.
    swir = []
    for day in ("20240520", "20240530", "20250609"):
        with rasterio.open(real_data / f"parana/scenes/{day}.tif") as scene:
            swir.append(
                scene.read(scene.descriptions.index("B11") + 1, masked=True).astype(float).filled(np.nan)
            )
    swir = np.median(swir, 0) / 10_000 - 0.1
    river, land = binary_erosion(swir < 0.02, iterations=2), binary_erosion(swir > 0.1, iterations=2)
    bridge = np.zeros_like(land)
    bridge[60:150, 50:140] = swir[60:150, 50:140] > 0.05
    mapped = np.isfinite(turbidity)
    assert mapped[:, river].mean(1).min() >= 0.8
    assert mapped[:, land].mean(1).max() < 0.03
    assert bridge.sum() > 100
    assert mapped[:, bridge].mean() < 0.2
    north_west, south_east = (
        np.nanmedian(turbidity[:, r : r + 20, c : c + 20]) for r, c in ((90, 5), (190, 120))
    )
    assert north_west > 3 * south_east


def test_harsha_keeps_its_chlorophyll_signal(real_data):
    bands = [None, "B02", "B03", "B04", "B05", "B06", "B07", "B11", "B12"]
    folder = real_data / "harsha"
    scenes = wq.find_scenes(folder / "*.tif", folder / "Harsha_Lake.gpkg", bands=bands, date="2016-08-08")
    matchups = wq.match(scenes, wq.read_samples(folder / "samples.csv")).query("status == 'ok'")
    assert len(matchups) >= 40
    assert wq.compute_features(matchups, ["ndci"], glint="auto").ndci.corr(matchups.chl_ug_l) >= 0.7


@pytest.mark.parametrize("window", [1, 3])
def test_a_bright_reef_keeps_its_soundings(real_data, window):
    scenes = wq.find_scenes(
        real_data / "seribu/image.tif", bands=["B02", "B03", "B04", "B08"], date="2020-01-01"
    )
    status = wq.match(scenes, wq.read_samples(real_data / "seribu/depth_sample.shp"), window=window).status
    assert (status[status != "outside_area"] == "ok").mean() >= 0.95
