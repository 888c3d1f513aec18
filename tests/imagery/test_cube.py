import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import wqscale as wq
from tests.support.scenes import FOREST, GRID, WATER, formula, item, lakes, lonlat, outline, raster
from wqscale import Flag
from wqscale.core.grid import LONLAT, Grid, to_lonlat, transformer
from wqscale.imagery.masks import dilate


def cube_of(items, area=None, **settings):
    return wq.open_cube(wq.find_scenes(items, area, **settings)).compute()


def zone_grid(epsg, lon=12.0, lat=47.0):
    x, y = transformer(LONLAT, f"EPSG:{epsg}").transform(lon, lat)
    return Grid(f"EPSG:{epsg}", x // 60 * 60 - 600, y // 60 * 60 + 600, 10.0, 10.0, 120, 120)


@pytest.fixture(scope="module")
def two_zones(tmp_path_factory):
    """A pass over 12 E whose western tile ends halfway. Red rises smoothly to the east."""
    folder, rng, items = tmp_path_factory.mktemp("zones"), np.random.default_rng(0), []
    for epsg, second in ((32632, "00"), (32633, "04")):
        grid = zone_grid(epsg)
        lon, _ = to_lonlat(grid.crs, *np.meshgrid(*grid.centres(np.arange(120), np.arange(120))))
        red = np.round(500 + (lon - 12) * 20_000) * ((lon < 12) | (epsg == 32633))
        classes = np.where(rng.random((60, 60)) < 0.002, 9, 6)
        items.append(
            item(folder, f"2021-06-01T10:00:{second}Z", name=str(epsg), grid=grid, B04=red, SCL=classes)
        )
    return wq.find_scenes(items, [11.994, 46.997, 12.005, 47.003])


def test_nothing_is_computed_until_asked(tmp_path):
    scenes = wq.find_scenes([item(tmp_path)])
    for file in tmp_path.glob("*/*.tif"):
        file.unlink()

    def refuse(*_, **__):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        cube = wq.open_cube(scenes)
        results = [cube.B04, wq.compute_features(cube, ["ndci", "lon"]).lon, formula(scenes).predict(cube)]
    assert all(result.chunks and result.dtype == np.float32 for result in results)
    with pytest.raises(wq.WqscaleError, match="cannot read"):
        cube.compute()


def test_a_marked_pixel_keeps_its_place_through_an_export(tmp_path):
    red = np.full(GRID.shape, 200)
    red[7, 41] = 900
    cube = cube_of([item(tmp_path, B04=red)])
    cube.to_netcdf(tmp_path / "cube.nc")
    cube.chunk().to_zarr(tmp_path / "cube.zarr", consolidated=False)
    read = xr.open_dataset(tmp_path / "cube.nc", decode_coords="all")
    assert (read.rio.transform(), read.rio.crs) == (GRID.transform, GRID.crs)
    assert read.B04.sel(x=GRID.west + 415, y=GRID.north - 75).item() == pytest.approx(0.09)


def test_two_zones_make_one_observation_on_one_grid(two_zones):
    cube = wq.open_cube(two_zones).compute()
    assert cube.sizes["time"] == 1
    assert not (cube.flags & Flag.NO_DATA).any()
    lon = wq.compute_features(cube, ["lon"]).lon
    error = cube.B04 - (500 + (lon - 12) * 20_000) / 10_000
    assert error.count() > 3000
    assert abs(error).max() < 0.0003  # what red changes in about a pixel


@settings(max_examples=3)
@given(st.sampled_from([16, 37, 64]))
def test_chunks_do_not_change_the_result(two_zones, size):
    xr.testing.assert_identical(
        wq.open_cube(two_zones, chunks=size).compute(), wq.open_cube(two_zones).compute()
    )


def test_nor_where_masks_come_from_the_spectra(real_data):
    clouded = wq.find_scenes(real_data / "parana/scenes/20241216.tif")
    whole = wq.open_cube(clouded, ["B04"]).compute()
    assert (whole.flags & Flag.CLOUD).any()
    assert (whole.flags & Flag.SHADOW).any()
    xr.testing.assert_identical(wq.open_cube(clouded, ["B04"], chunks=77).compute(), whole)


def test_the_cube_runs_on_a_cluster(two_zones, client):
    cube = wq.open_cube(two_zones, chunks=50)
    xr.testing.assert_identical(cube.compute(), cube.compute(scheduler="sync"))


def test_coarser_pixels_are_means_and_classes_never_blend(tmp_path):
    red = np.tile([[100, 200], [300, 400]], (30, 30))
    np.testing.assert_allclose(cube_of([item(tmp_path, B04=red)], resolution=20).B04, 0.025, rtol=1e-6)
    chequer = np.tile([[6, 8], [8, 6]], (15, 15))
    assert (cube_of([item(tmp_path, SCL=chequer)], resolution=40, cloud_margin=0).flags == Flag.CLOUD).all()


@pytest.mark.parametrize("gap", [{"B04": 0}, {"B04": None}, {"SCL": 0}])
def test_all_bands_of_a_pixel_come_from_one_tile(tmp_path, gap):
    cube = cube_of([item(tmp_path, name="a", B03=999, **gap), item(tmp_path, name="b")])
    np.testing.assert_allclose(cube.B03, 0.04, rtol=1e-6)


def test_a_band_may_have_another_name_in_each_item(tmp_path):
    first, second = item(tmp_path), item(tmp_path, "2021-06-06T10:00:00Z")
    second["assets"]["red"] = second["assets"].pop("B04")
    assert cube_of([first, second]).B04.notnull().all()


def test_the_newer_processing_is_used_once(tmp_path):
    original = item(tmp_path, "2020-03-05T10:00:00.001Z", name="S2A_32TMT_20200305_0_L2A", B04=111)
    newer = item(tmp_path, "2020-03-05T10:00:00Z", name="S2A_32TMT_20200305_1_L2A", B04=222, added=1000)
    assert [tile.id for tile in wq.find_scenes([original, newer]).tiles] == [newer["id"]]


def test_halves_of_a_strip_are_joined_across_midnight(tmp_path):
    north = np.arange(30)[:, None].repeat(30, 1) < 15
    halves = [
        item(tmp_path, "2021-06-01T23:59:30.5Z", name="S2A_56JKT_20210601_0_L2A", SCL=6 * north),
        item(tmp_path, "2021-06-02T00:01:00Z", name="S2A_56JKT_20210601_1_L2A", SCL=6 * ~north),
    ]
    cube = cube_of(halves)
    assert cube.sizes["time"] == 1
    assert cube.B04.notnull().all()


@pytest.mark.parametrize(
    ("scl", "spectrum", "flag"),
    [
        (4, {"B03": 700, "B04": 400, "B08": 750, "B11": 60}, 0),
        (2, {"B03": 90, "B04": 40, "B08": 110, "B11": 80}, 0),
        (5, {"B03": 1300, "B04": 2000, "B08": 1700, "B11": 150}, 0),
        (4, {"B03": 600, "B04": 450, "B08": 850, "B11": 200}, 0),
        (5, {"B03": 1100, "B04": 1600, "B08": 1500, "B11": 400}, 0),
        (4, {"B03": 600, "B04": 300, "B08": 2500, "B11": 300}, Flag.SCUM),
        (4, FOREST, Flag.LAND),
        (1, {}, Flag.SATURATED),
        (3, {}, Flag.SHADOW),
        (10, {}, Flag.CIRRUS),
        (11, {}, Flag.SNOW_ICE),
        (6, {"B04": 65535}, Flag.SATURATED),
        (6, {band: value + 600 for band, value in WATER.items()}, Flag.GLINT),
        (6, {band: value + 80 for band, value in WATER.items()}, Flag.GLINT),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_what_is_kept_and_what_is_flagged(tmp_path, scl, spectrum, flag):
    cube = cube_of([item(tmp_path, SCL=scl, **spectrum)])
    assert (cube.flags == flag).all()
    assert cube.B04.notnull().all() == (flag in (0, Flag.GLINT))


def test_cloud_has_a_margin_that_reaches_in_from_outside_the_area(tmp_path):
    classes = np.full((30, 30), 6)
    classes[:, 4] = 9
    cube = cube_of([item(tmp_path, SCL=classes)], lakes(pond=outline(20, 12, 40, 40)))
    margin = (cube.flags[0] & Flag.CLOUD_MARGIN).any("y")
    assert margin.x[margin].max() == GRID.west + 100 + 55


def test_the_shore_is_flagged_and_dropped_only_on_request(tmp_path):
    scene, pond = item(tmp_path), lakes(pond=outline(10, 10, 30, 30))
    kept, dropped = cube_of([scene], pond), cube_of([scene], pond, shore="drop")
    assert (kept.B04.count(), (kept.flags == Flag.SHORE).sum()) == (400, 400 - 14 * 14)
    assert dropped.B04.count() == 14 * 14


def test_vegetation_can_be_the_surface(tmp_path):
    west = np.arange(60) < 30
    path = raster(
        tmp_path / "20210601.tif", {band: np.where(west, FOREST[band], WATER[band]) for band in WATER}
    )
    flags = cube_of(path, surface="vegetation").flags[0]
    assert (flags == np.where(west, 0, Flag.NOT_VEGETATION)).all()


def test_coordinates_are_features(tmp_path):
    features = wq.compute_features(
        wq.open_cube(wq.find_scenes([item(tmp_path)]), chunks=25), ["lon + 0 * B04", "lat"]
    )
    np.testing.assert_allclose(features.isel(time=0, y=31, x=8).to_array(), lonlat(31, 8), rtol=1e-7)


@given(st.integers(0, 9), st.integers(0, 1000))
def test_dilation_equals_scipy(reach, seed):
    from scipy.ndimage import maximum_filter

    mask = np.random.default_rng(seed).random((23, 7)) < 0.02
    np.testing.assert_array_equal(dilate(mask, reach), maximum_filter(mask, 2 * reach + 1, mode="constant"))


def test_a_pass_that_lacks_a_band_keeps_its_others(tmp_path):
    cube = cube_of([item(tmp_path), item(tmp_path, "2021-06-06T10:00:00Z", B02=None)])
    assert [list(cube[band].count(["y", "x"])) for band in ("B02", "B04")] == [[3600, 0], [3600, 3600]]


@pytest.mark.parametrize("scl", [2, 4, 5])
def test_with_no_bands_for_a_second_look_an_outline_is_believed(tmp_path, scl):
    scene = item(tmp_path, SCL=scl, **dict.fromkeys(set(WATER) - {"B04", "B05"}))
    assert cube_of([scene], lakes(pond=outline(10, 10, 30, 30))).B04.count() == 400
    assert (cube_of([scene]).flags == Flag.LAND).all()


def test_a_wide_cube_is_read_by_the_files_blocks_and_still_has_even_chunks(tmp_path):
    grid = GRID._replace(width=1100)
    red = np.random.default_rng(0).integers(100, 900, grid.shape)
    scenes = wq.find_scenes([item(tmp_path, grid=grid, B04=red)], lakes(long=outline(5, 30, 50, 1090, grid)))
    cube = wq.open_cube(scenes, ["B04"])
    assert cube.chunksizes["x"] == (1024, cube.sizes["x"] - 1024)
    xr.testing.assert_identical(cube.compute(), wq.open_cube(scenes, ["B04"], chunks=500).compute())
    assert cube.B04.sum() == pytest.approx(red[5:50, 30:1090].sum() / 10_000, rel=0.01)


def test_a_cube_may_hold_flags_alone(tmp_path):
    cube = wq.open_cube(wq.find_scenes([item(tmp_path, SCL=9)]), []).compute()
    assert list(cube) == ["flags"]
    assert (cube.flags == Flag.CLOUD).all()
