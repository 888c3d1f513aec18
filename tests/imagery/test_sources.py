import json
import re
import shutil
from datetime import UTC, datetime

import numpy as np
import pystac
import pytest
import rasterio.shutil
import shapely

import wqscale as wq
from tests.support.scenes import GRID, WATER, item, lakes, outline, raster
from wqscale.core.grid import Grid
from wqscale.core.labels import labelled
from wqscale.core.sensors import get_sensor
from wqscale.imagery.area import read_area
from wqscale.imagery.items import tile_from_item
from wqscale.imagery.settings import ImagerySettings, parse_period


def red(scenes):
    return wq.open_cube(scenes, ["red"]).to_array().to_numpy()[0]


def real_tile(real_data, pattern, sensor="sentinel-2"):
    (path,) = (real_data / "stac").glob(pattern)
    return tile_from_item(json.loads(path.read_text()), get_sensor(sensor), ImagerySettings(source=""))


@pytest.mark.parametrize(
    ("pattern", "offset"),
    [
        ("earth-search/item_l2a_pb0001*", 0),
        ("earth-search/item_l2a_pb0301*", 0),
        ("earth-search/item_l2a_pb0400_flagtrue*", 0),
        ("earth-search/item_l2a_pb0400_flagfalse*", None),
        ("earth-search/item_l2a_pb0500*", 0),
        ("earth-search/item_l2a_pb0511*", 0),
        ("earth-search/item_c1_pb0510*", -0.1),
        ("planetary-computer/item_pb0212*", 0),
        ("planetary-computer/item_pb0400*", -0.1),
        ("cdse/item_pb0500*", -0.1),
        ("cdse/item_pb0512*", -0.1),
        ("deafrica/item*", -0.1),
    ],
)
def test_real_sentinel_2_items(real_data, pattern, offset):
    tile = real_tile(real_data, pattern)
    assert set(tile.bands) == set(get_sensor().band_names)
    assert [tile.bands[band].grid.dx for band in ("B04", "B05", "B09")] == [10, 20, 60]
    assert (tile.classification.scheme, tile.classification.grid.dx) == ("scl", 20)
    assert (tile.bands["B04"].scale, tile.bands["B04"].nodata) == (1e-4, 0)
    assert (None if tile.offset_basis == "unchecked" else tile.bands["B04"].offset) == offset
    assert shapely.box(*tile.grid.bounds_in("EPSG:4326")).intersects(tile.footprint)
    assert tile.bands["B04"].href.endswith(".jp2") == pattern.startswith("cdse")


@pytest.mark.parametrize("pattern", ["earth-search/item_landsat*", "planetary-computer/item_landsat*"])
def test_real_landsat_items(real_data, pattern):
    tile = real_tile(real_data, pattern, "landsat")
    assert tile.bands["B05"].href.endswith("SR_B5.TIF")
    assert (tile.bands["B04"].scale, tile.bands["B04"].offset, tile.classification.scheme) == (
        2.75e-5,
        -0.2,
        "qa_pixel",
    )


def test_earth_search_collections_are_joined(real_data):
    folder = real_data / "stac/earth-search"
    twins = [*folder.glob("item_*20EPT*"), *folder.glob("item_*32TMT_20200305*")]
    assert len(twins) == 4
    ids = [tile.id for tile in wq.find_scenes(twins).tiles]
    assert ids == ["S2A_32TMT_20200305_1_L2A", "S2B_T20EPT_20250731T131905_L2A"]


def test_a_providers_connection_limit_and_keys(real_data, monkeypatch):
    scenes = wq.find_scenes(real_data / "stac/cdse/search_single_page.json", [9.0, 47.0, 9.001, 47.001])
    assert scenes.connection_limit == 4
    for name in ("AWS_ACCESS_KEY_ID", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    from wqscale.imagery.access import for_gdal

    with pytest.raises(wq.InputError, match="S3 keys for Copernicus"):
        for_gdal(scenes.tiles[0].bands["B04"].href)


def test_landsat_pixels_and_quality_bits(tmp_path):
    grid = GRID._replace(dx=30.0, dy=30.0)
    quality = np.full(grid.shape, 21952)  # clear water
    quality[0, 0], quality[-1, -1] = 22280, 1  # cloud, fill
    for name, values in {"SR_B3": 9000, "SR_B4": 8000, "SR_B5": 7500, "QA_PIXEL": quality}.items():
        raster(tmp_path / f"LC08_L2SP_033032_20231008_20231017_02_T1_{name}.TIF", {"": values}, grid=grid)
    cube = wq.open_cube(wq.find_scenes(tmp_path)).compute()
    assert (cube.sensor, str(cube.time.dt.date.item())) == ("landsat", "2023-10-08")
    assert cube.B04[0, 30, 30] == pytest.approx(0.02, rel=1e-5)
    assert [cube.flags[0, k, k] for k in (0, 2, 3, -1)] == [
        wq.Flag.CLOUD,
        wq.Flag.CLOUD_MARGIN,
        0,
        wq.Flag.NO_DATA,
    ]


def test_a_static_catalog_with_relative_links(tmp_path):
    root = pystac.Catalog("root", "simulated")
    root.add_child(child := pystac.Catalog("2021", "simulated"))
    child.add_items(
        [pystac.Item.from_dict(item(tmp_path / "a", f"2021-06-0{day}T10:00:00Z")) for day in (1, 6)]
    )
    root.normalize_hrefs(str(tmp_path / "a"))
    root.make_all_asset_hrefs_relative()
    root.save(pystac.CatalogType.SELF_CONTAINED)
    (tmp_path / "a").rename(tmp_path / "moved")
    assert red(wq.find_scenes(tmp_path / "moved/catalog.json", time="2021-06-02/..")).shape == (1, 60, 60)


def test_one_file_for_each_band(tmp_path):
    for day in ("20210601", "20210606"):
        for band, value in (WATER | {"SCL": 6, "TCI": 1}).items():
            raster(tmp_path / f"T33UVU_{day}T100031_{band}_10m.tif", {"": value + 1000 * (band != "SCL")})
    scenes = wq.find_scenes(tmp_path / "*.tif")
    assert (len(scenes), scenes.bands) == (2, tuple(WATER))
    assert scenes[0].time == datetime(2021, 6, 1, 10, 0, 31, tzinfo=UTC)
    assert scenes[0].tiles[0].classification
    np.testing.assert_allclose(red(scenes), 0.02, rtol=1e-6)


def test_envi_with_wavelengths(tmp_path):
    raster(tmp_path / "flaash.dat", {"a": 400, "b": 200, "c": 100}, names=False, driver="ENVI")
    with (tmp_path / "flaash.hdr").open("a") as header:
        header.write("wavelength units = Micrometers\nwavelength = {0.565, 0.665, 0.865}\n")
        header.write("reflectance scale factor = 10000\nacquisition time = 2022-06-07T02:30:00Z\n")
    scenes = wq.find_scenes(tmp_path / "flaash.*", sensor="superdove")
    assert (scenes.bands, scenes[0].time.isoformat()) == (("B04", "B06", "B08"), "2022-06-07T02:30:00+00:00")
    np.testing.assert_allclose(red(scenes), 0.02, rtol=1e-6)


def test_planetscope_finds_its_mask(tmp_path):
    grid, stem = GRID._replace(dx=3.0, dy=3.0), "20220607_023000_12_2483_3B"
    spectrum = dict(zip("abcdefgh", (200, 250, 350, 400, 300, 200, 180, 100), strict=True))
    raster(tmp_path / f"{stem}_AnalyticMS_SR_8b_clip.tif", spectrum, grid=grid, names=False)
    cloud = np.arange(60) < 10
    mask = dict(zip("abcdefgh", (~cloud, 0, 0, 0, 0, cloud, 90, 0), strict=True))
    raster(tmp_path / f"{stem}_udm2_clip.tif", mask, grid=grid, dtype="uint8", names=False)
    scenes = wq.find_scenes(tmp_path / "*SR_8b*.tif")
    assert scenes.sensor.name == "superdove"
    np.testing.assert_allclose(red(scenes)[0, 0], np.where(np.arange(60) < 30, np.nan, 0.02), rtol=1e-6)


@pytest.mark.parametrize("form", ["acolite netcdf", "acolite geotiff", "c2rcc geotiff"])
def test_water_reflectance_products(tmp_path, form):
    rrs = {"560": 0.012, "665": 0.006, "833": 0.002}
    if form == "acolite netcdf":
        layers = {f"Rrs_{nm}": np.full((1, *GRID.shape), value, "float32") for nm, value in rrs.items()}
        layers["Rrs_665"][0, 0] *= 2
        layers["rhos_665"] = layers["Rrs_665"] + 0.05
        dataset = labelled({name: (v, {}) for name, v in layers.items()}, [datetime(2021, 6, 1)], GRID)
        dataset.isel(time=0, drop=True).assign_attrs(isodate="2021-06-01T10:00:31Z").to_netcdf(
            tmp_path / "L2W.nc"
        )
    first_row_doubled = np.where(np.arange(60)[:, None] == 0, 2, 1)
    for nm, value in rrs.items() if form == "acolite geotiff" else ():
        name = f"S2A_MSI_2021_06_01_10_00_31_T33UVU_L2W_rhow_{nm}.tif"
        raster(tmp_path / name, {"": value * np.pi * first_row_doubled}, dtype="float32")
    if form == "c2rcc geotiff":
        layers = {"rrs_B3": 0.012, "rrs_B4": 0.006 * first_row_doubled, "rrs_B8A": 0.002, "conc_chl": 12}
        raster(tmp_path / "S2A_20210601T100031_C2RCC.tif", layers, dtype="float32")
    scenes = wq.find_scenes(tmp_path)
    assert (scenes.reflectance, scenes[0].time.hour) == ("water", 10)
    np.testing.assert_allclose(red(scenes)[0, :2, 0], [0.012 * np.pi, 0.006 * np.pi], rtol=1e-6)


@pytest.mark.parametrize(
    ("pattern", "added", "zipped"), [("S2B*", 1000, False), ("S2B*", 1000, True), ("esa*", 0, False)]
)
def test_safe_products(real_data, tmp_path, pattern, added, zipped):
    (original,) = (real_data / "safe_metadata").glob(pattern)
    product = shutil.copytree(original, tmp_path / original.name, copy_function=shutil.copyfile)
    for folder in (product, *product.glob("GRANULE/*")):
        folder.chmod(0o755)
    (granule,) = product.glob("GRANULE/*/MTD_TL.xml")
    granule.write_text(
        re.sub(r">(10980|5490|1830)<", lambda size: f">{int(size[1]) // 183}<", granule.read_text())
    )
    tile = wq.find_scenes(product).tiles[0]
    for name, asset in {**tile.bands, "SCL": tile.classification}.items():
        value = 6 if name == "SCL" else WATER.get(name, 100) + added
        raster(tmp_path / "plain.tif", {"": value}, grid=asset.grid)
        (product / asset.href).parent.mkdir(parents=True, exist_ok=True)
        rasterio.shutil.copy(
            tmp_path / "plain.tif", asset.href, driver="JP2OpenJPEG", quality=100, reversible=True
        )
    scenes = wq.find_scenes(
        shutil.make_archive(tmp_path / "product", "zip", tmp_path, product.name) if zipped else product
    )
    assert set(scenes[0].angles) == {"sun_zenith", "view_zenith", "relative_azimuth"}
    np.testing.assert_allclose(red(scenes), np.full((1, 60, 60), 0.02), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "names", "settings", "message"),
    [
        ("image.tif", True, {}, "no date in its name or tags; set `date`"),
        ("20210601.tif", False, {}, "list them in order under `bands`"),
        ("20210601.tif", False, {"bands": ["B02", "B03"]}, "has 7 layers, but `bands` lists 2"),
        ("20210601.tif", False, {"bands": ["B02", "B33", *[None] * 5]}, "unknown sentinel-2 band 'B33'"),
        ("20210601.tif", True, {"ofset": 0}, "did you mean 'offset'"),
        ("20210601.tif", True, {"time": "2015"}, "none is in `time`"),
        ("20210601.tif", True, {"date": "03/04/2021"}, "ambiguous"),
    ],
)
def test_mistakes_with_rasters(tmp_path, name, names, settings, message):
    with pytest.raises(wq.InputError, match=message):
        wq.find_scenes(raster(tmp_path / name, WATER, names=names), **settings)


def test_a_grid_past_the_limit_is_refused(tmp_path):
    with pytest.raises(wq.InputError, match="coarser `resolution`"):
        wq.open_cube(wq.find_scenes([item(tmp_path)], [0, 30, 30, 60]))


def test_rasters_in_degrees(tmp_path):
    grid = Grid("EPSG:4326", 15.0, 52.0, 0.0001, 0.0001, 60, 60)
    assert red(wq.find_scenes(raster(tmp_path / "20210601.tif", WATER, grid=grid))).shape == (1, 60, 60)


def test_a_missing_year_is_pointed_out(tmp_path, caplog):
    wq.find_scenes([item(tmp_path, f"{year}-06-01T10:00:00Z") for year in (2021, 2023)])
    assert "2021: 1, 2022: 0, 2023: 1" in caplog.text


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        (2019, "2019-01-01", "2020-01-01"),
        ("2017/2026", "2017-01-01", "2027-01-01"),
        ("2017-2026", "2017-01-01", "2027-01-01"),
        ("2020-02/2020-09-15", "2020-02-01", "2020-09-16"),
        ("2020/06/01 / 2020/06/30", "2020-06-01", "2020-07-01"),
        ("25.06.2020/..", "2020-06-25", None),
        ("2022年6月7日/..", "2022-06-07", None),
    ],
)
def test_periods_include_their_last_day(text, start, end):
    assert [time and str(time.date()) for time in parse_period(text)] == [start, end]


def test_outlines_as_people_draw_them(tmp_path):
    bow_tie = shapely.Polygon([(15, 52), (15.01, 52.01), (15.01, 52), (15, 52.01)])
    with_island = outline(0, 0, 30, 30).difference(outline(10, 10, 20, 20))
    frame = lakes(a=bow_tie, b=with_island, c=outline(0, 40, 5, 45).union(outline(10, 40, 15, 45)), d=None)
    frame["name"] = ["太湖", "Mud Lake", "Mud Lake", "nothing"]
    frame.rename(columns={"name": "NAME"}).to_crs(3035).to_file(tmp_path / "lakes.gpkg")
    bodies = read_area(tmp_path / "lakes.gpkg")
    assert [body.name for body in bodies] == ["太湖", "Mud Lake", "Mud Lake (2)"]
    assert bodies[0].geometry.area == pytest.approx(0.00005, rel=1e-3)
    scenes = wq.find_scenes([item(tmp_path)], tmp_path / "lakes.gpkg")
    assert [wq.open_cube(scenes, waterbody=b.name).B04.count().compute() for b in bodies[1:]] == [800, 50]


@pytest.mark.parametrize(
    ("area", "message"),
    [
        ([10, 47, 9, 48], "in that order"),
        ([1, 2, 3], "four numbers"),
        (shapely.Point(9, 47), "no area"),
        ("no.shp", "does not exist"),
    ],
)
def test_mistakes_with_areas(area, message):
    with pytest.raises(wq.InputError, match=message):
        read_area(area)


def test_pystac_objects_and_item_files_with_relative_hrefs(tmp_path):
    root = pystac.Collection(
        "root", "simulated", pystac.Extent.from_items([pystac.Item.from_dict(item(tmp_path))])
    )
    root.add_item(one := pystac.Item.from_dict(item(tmp_path)))
    root.normalize_hrefs(str(tmp_path))
    root.make_all_asset_hrefs_relative()
    root.save(pystac.CatalogType.SELF_CONTAINED)
    for source in (root, one, pystac.ItemCollection([one]), tmp_path / "*/scene-*.json"):
        np.testing.assert_allclose(red(wq.find_scenes(source)), np.full((1, 60, 60), 0.02), rtol=1e-6)


def test_one_grid_for_the_whole_item(tmp_path):
    edge = np.arange(900).reshape(30, 30) + 100
    scene = item(tmp_path, B05=edge)
    for asset in reversed(scene["assets"].values()):
        stated = {key: asset.pop(key) for key in ("proj:shape", "proj:transform")}
        scene["properties"] |= stated if stated["proj:shape"] == [60, 60] else {}
    cube = wq.open_cube(wq.find_scenes([scene]))
    np.testing.assert_allclose(cube.B05[0, ::2, 1::2], edge / 10_000, rtol=1e-6)


def test_one_asset_with_every_band_keeps_its_classification(tmp_path):
    path = raster(tmp_path / "all.tif", WATER | {"SCL": 9}, names=False)
    listed = [{"name": name} for name in (*WATER, "SCL")]
    scene = item(tmp_path) | {"assets": {"data": {"href": str(path), "eo:bands": listed}}}
    assert (wq.open_cube(wq.find_scenes([scene])).flags == wq.Flag.CLOUD).all()


def test_items_that_are_not_wanted_are_not_opened(tmp_path):
    far = item(tmp_path, name="far", grid=GRID.window(9000, 0, 60, 60), properties={"proj:epsg": None})
    shutil.rmtree(tmp_path / "far")
    assert not wq.find_scenes([item(tmp_path), far], outline(0, 0, 9, 9)).left_out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"collection": "sentinel-2-l1c"}, "top-of-atmosphere"),
        ({"id": "S2A_33UVU_20210601_0_L1C"}, "top-of-atmosphere"),
        ({"assets": None}, "without `assets`"),
    ],
)
def test_items_that_cannot_be_used(tmp_path, change, message):
    with pytest.raises(wq.InputError, match=message):
        wq.find_scenes([{key: value for key, value in (item(tmp_path) | change).items() if value}])


def test_a_lake_with_no_outline_is_named(caplog):
    assert len(read_area(lakes(here=outline(0, 0, 9, 9), lost=None))) == 1
    assert "damaged: lost" in caplog.text
