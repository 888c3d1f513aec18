"""Local files as people name, clip and export them."""

import numpy as np
import pytest
import rasterio
import xarray as xr

import wqscale as wq
from tests.support.scenes import GRID, WATER, lonlat, raster

FRACTIONS = {band: value / 10_000 for band, value in WATER.items()}


def cube_of(source, **settings):
    return wq.open_cube(wq.find_scenes(source, **settings)).compute()


@pytest.mark.parametrize("one_file", [True, False])
def test_red_edge_is_not_red(tmp_path, one_file):
    named = {"green": 400, "red": 200, "red_edge_1": 300, "Red Edge 2": 150, "nir": 100, "nir_narrow": 90}
    for name, layers in ({"all": named} if one_file else {k: {"": v} for k, v in named.items()}).items():
        raster(tmp_path / f"20210601_{name}.tif", layers)
    pixel = cube_of(tmp_path).isel(time=0, y=0, x=0).drop_vars("flags")
    assert {band: round(float(value) * 10_000) for band, value in pixel.items()} == dict(
        zip(("B03", "B04", "B05", "B06", "B08", "B8A"), named.values(), strict=True)
    )


def test_two_layers_for_one_band_are_refused(tmp_path):
    with pytest.raises(wq.InputError, match=r"2 layers .* would be B04"):
        wq.find_scenes(raster(tmp_path / "20210601.tif", {"B4_mean": 200, "B4_stdDev": 5}))


def test_a_spectrometer_does_not_pass_for_sentinel_2(tmp_path):
    raster(tmp_path / "20210601.dat", dict.fromkeys("abcd", 200), names=False, driver="ENVI")
    with (tmp_path / "20210601.hdr").open("a") as header:
        header.write("wavelength = {640, 656, 670, 686}\n")
    with pytest.raises(wq.InputError, match="name its `sensor`"):
        wq.find_scenes(tmp_path)
    assert wq.find_scenes(tmp_path, sensor="zhuhai-1", scale=1e-4).bands == ("B12", "B13", "B14", "B15")


@pytest.mark.parametrize(("folder", "side"), [("R{:g}m", 58), ("all", 20)])
def test_bands_clipped_one_by_one_are_one_image(tmp_path, folder, side):
    fine, coarse = GRID.window(1, 1, side, side), GRID._replace(dx=20.0, dy=20.0, width=30, height=30)
    for band, value, grid in (("B04", 200, fine), ("B05", 300, coarse), ("SCL", 6, coarse)):
        raster(tmp_path / folder.format(grid.dx) / f"20210601_{band}.tif", {"": value}, grid=grid)
    ndci = wq.compute_features(cube_of(tmp_path / "*/*.tif"), "ndci").ndci
    np.testing.assert_allclose(ndci, np.full((1, side, side), 0.2), rtol=1e-6)


def test_two_tiles_clipped_to_one_lake_are_both_used(tmp_path):
    west = np.arange(60) < 30
    for tile, half in (("a", west), ("b", ~west)):
        raster(tmp_path / tile / "20210601.tif", {band: value * half for band, value in WATER.items()})
    assert cube_of(tmp_path / "*/*.tif").B04.count() == 3600


def test_images_far_apart_do_not_make_one_vast_area(tmp_path):
    for name, grid in (("a", GRID), ("lake_st_clair", GRID.window(20_000, 20_000, 60, 60))):
        raster(tmp_path / f"20210601_{name}.tif", WATER, grid=grid)
    assert wq.find_scenes(tmp_path).waterbodies[0].geometry.area == 2 * 600**2


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("S2A_MSIL1C_20210601T100031_N0300_R122_T33UVU.tif", WATER),
        ("20210601.tif", WATER | {"B10": 10}),
        ("T33UVU_20210601T100031_B04.jp2", {"": 200}),
        ("LC08_L1TP_033032_20231008_20231017_02_T1_B4.TIF", {"": 8000}),
        ("20220607_023000_12_2483_3B_AnalyticMS_8b_clip.tif", dict.fromkeys("abcdefgh", 200)),
    ],
)
def test_top_of_atmosphere_files_are_refused(tmp_path, name, layers):
    path = raster(tmp_path / name, layers)
    with pytest.raises(wq.InputError, match="top-of-atmosphere"):
        wq.find_scenes(path)
    assert wq.find_scenes(path, reflectance="surface")


def test_older_landsat_files_are_refused(tmp_path):
    with pytest.raises(wq.InputError, match="Landsat 7 or earlier"):
        wq.find_scenes(raster(tmp_path / "LT05_L2SP_033032_20101008_20200823_02_T1_SR_B4.TIF", {"": 8000}))


def test_floats_that_still_hold_the_offset(tmp_path):
    path = raster(tmp_path / "20230601.tif", {b: v + 0.1 for b, v in FRACTIONS.items()}, dtype="float32")
    with pytest.raises(wq.InputError, match="`offset`"):
        wq.find_scenes(path)
    np.testing.assert_allclose(cube_of(path, offset=-0.1).B04, 0.02, rtol=1e-5)
    np.testing.assert_allclose(cube_of(raster(path, FRACTIONS, dtype="float32")).B04, 0.02)


@pytest.mark.parametrize("setting", [{"scale": 10_000}, {"offset": -1000}])
def test_scale_and_offset_are_not_digital_numbers(tmp_path, setting):
    with pytest.raises(wq.InputError, match=r"Sentinel-2 has 0\.0001 and -0\.1"):
        wq.find_scenes(raster(tmp_path / "20210601.tif", WATER), **setting)


def test_c2rcc_netcdf_is_placed_and_dated_as_snap_writes_it(tmp_path):
    red = np.full(GRID.shape, 0.02, "float32")
    red[7, 41] = 0.03
    layers = {"rhow_B3": red * 0 + 0.04, "rhow_B4": red, "rhow_B8A": red / 4, "rrs_B4": red / np.pi}
    layers |= dict(zip(("lon", "lat"), lonlat(*np.indices(GRID.shape)), strict=True))
    placing = {
        "wkt": rasterio.CRS.from_string(GRID.crs).to_wkt(),
        "i2m": f"10.0,0.0,0.0,-10.0,{GRID.west},{GRID.north}",
    }
    product = xr.Dataset({name: (("y", "x"), values) for name, values in layers.items()})
    product = product.set_coords(["lon", "lat"]).assign(crs=((), 0, placing))
    product.assign_attrs(start_date="01-JUN-2021 10:00:31.024000").to_netcdf(tmp_path / "S2A_MSIL1C_C2RCC.nc")
    cube = cube_of(tmp_path)
    assert (cube.reflectance, cube.rio.crs, cube.rio.transform()) == ("water", GRID.crs, GRID.transform)
    assert cube.time == np.datetime64("2021-06-01T10:00:31")
    np.testing.assert_allclose(cube.B04[0], red, rtol=1e-6)


def test_a_netcdf_of_several_times_is_not_read_as_its_first(tmp_path):
    for day in (1, 6):
        raster(tmp_path / f"2021060{day}.tif", WATER)
    cube_of(tmp_path).to_netcdf(tmp_path / "20210601.nc")
    with pytest.raises(wq.InputError, match="one file for each pass"):
        wq.find_scenes(tmp_path / "20210601.nc")
