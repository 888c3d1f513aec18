import numpy as np
import pytest

import wqscale as wq
from tests.support.scenes import GRID, WATER, item, raster
from wqscale.imagery import find

LEGACY = {"nodata": 0, "scale": 0.0001, "offset": -0.1}


def red(source, **settings):
    return wq.open_cube(wq.find_scenes(source, **settings), ["B04"]).B04.to_numpy()


def earth_search(folder, flag, baseline, added, **layers):
    """An item of the older collection, which declares the offset whether or not it is still there."""
    stated = {"earthsearch:boa_offset_applied": flag, "s2:processing_baseline": baseline}
    scene = item(folder, added=added, properties=stated, **{"B04": 300} | layers)
    for band in WATER:
        scene["assets"][band]["raster:bands"] = [LEGACY]
    return scene


def test_the_baseline_decides_and_not_the_date(tmp_path):
    old = item(tmp_path, "2020-03-01T10:00:00Z", B04=300)
    reprocessed = item(tmp_path, "2020-03-06T10:00:00Z", B04=300, added=1000)
    assert set(red([old, reprocessed]).ravel()) == {np.float32(300) * np.float32(1e-4)}


@pytest.mark.parametrize(
    ("flag", "added", "basis"), [(True, 0, "metadata"), (False, 0, "pixels"), (False, 1000, "pixels")]
)
def test_earth_search_legacy_offsets(tmp_path, flag, added, basis):
    scene = earth_search(tmp_path, flag, "05.11", added)
    np.testing.assert_allclose(red([scene]), 0.03, rtol=1e-6)
    assert wq.find_scenes([scene]).to_frame().offset_basis.item() == basis


def test_a_scene_whose_offset_is_unclear_is_left_out_and_named(tmp_path, caplog):
    overcast = earth_search(tmp_path, False, "05.11", 0, **dict.fromkeys(WATER, 5000))
    scenes = wq.find_scenes([overcast, item(tmp_path, "2021-07-01T10:00:00Z")])
    assert len(scenes) == 1
    assert overcast["id"] in caplog.text
    assert "`offset`" in caplog.text


def test_an_offset_is_checked_once(tmp_path, monkeypatch):
    scene = earth_search(tmp_path, False, "05.11", 1000)
    first = wq.find_scenes([scene], memory=tmp_path / "offsets.json")
    monkeypatch.delattr(find, "offset_in_pixels")
    assert wq.find_scenes([scene], memory=tmp_path / "offsets.json")[0].fingerprint == first[0].fingerprint


def test_stac_1_1_fields_are_read(tmp_path):
    scene = item(tmp_path, B04=1100, properties={"proj:epsg": None, "s2:processing_baseline": None})
    for asset in scene["assets"].values():
        asset |= {"proj:code": GRID.crs, "raster:scale": 0.00005, "raster:offset": -0.001, "nodata": 0}
    np.testing.assert_allclose(red([scene]), 0.054, rtol=1e-6)


def test_an_item_without_a_grid_takes_its_files(tmp_path):
    scene = item(tmp_path, properties={"proj:epsg": None})
    scenes = wq.find_scenes([scene])
    assert scenes.grid(scenes.waterbodies[0]) == GRID


def test_metadata_that_misplaces_a_file_is_an_error(tmp_path):
    scene = item(tmp_path)
    scene["assets"]["B04"]["proj:transform"][2] += 20
    with pytest.raises(wq.WqscaleError, match="not what its metadata says"):
        red([scene])


@pytest.mark.parametrize("added", [0, 1000])
def test_local_rasters_with_no_stated_offset(tmp_path, added):
    path = raster(tmp_path / "20210601.tif", {band: value + added for band, value in WATER.items()})
    np.testing.assert_allclose(red(path), 0.02, rtol=1e-6)


def test_local_rasters_whose_offset_is_unclear(tmp_path):
    with pytest.raises(wq.InputError, match="`offset`"):
        red(raster(tmp_path / "20210601.tif", dict.fromkeys(WATER, 2500)))


def test_the_parana_offset_is_found(real_data):
    assert set(wq.find_scenes(real_data / "parana/scenes/*.tif").to_frame().offset) == {-0.1}


def test_zero_is_masked_before_offset_and_resampling(tmp_path):
    values = np.full(GRID.shape, 1200)
    values[:2, :2] = [[0, 1100], [1200, 1600]]
    path = raster(tmp_path / "20210601.tif", {"B04": values})
    assert np.isnan(red(path, offset=-0.1)[0, 0, 0])
    assert red(path, offset=-0.1, resolution=20)[0, 0, 0] == pytest.approx(0.03)


def test_a_clamped_negative_is_flagged_and_not_a_bloom(tmp_path):
    cube = wq.open_cube(wq.find_scenes([item(tmp_path, B04=1, B05=50)]))
    assert (cube.flags == wq.Flag.DARK).all()
    assert wq.compute_features(cube, ["ndci"]).ndci.isnull().all()
