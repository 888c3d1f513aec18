import json
import shutil

import numpy as np
import odc.stac
import pystac
import pytest
import rasterio
import stackstac
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import wqscale as wq
from tests.support.scenes import GRID, WATER, formula, item, lakes, modified, outline, raster
from wqscale.core.grid import Grid
from wqscale.imagery import reader
from wqscale.imagery.reader import Reader
from wqscale.imagery.tiled import TiledFile
from wqscale.maps import index
from wqscale.maps.statistics import Statistics
from wqscale.maps.tables import series_tables

RED = np.random.default_rng(0).integers(100, 900, GRID.shape)


def passes(folder, *days, **layers):
    return [item(folder, f"2021-06-{day:02}T10:00:00Z", **{"B04": RED + day} | layers) for day in days]


def run(items, output, text="B04", area=None, target="red", **settings):
    scenes = wq.find_scenes(items, area, **settings)
    return wq.map_series(scenes, formula(scenes, text, target), output)


@pytest.fixture
def opened(monkeypatch):
    """The files that the reader is asked for."""
    hrefs = []
    for name in ("use", "_use_quickly"):
        use = getattr(Reader, name)
        monkeypatch.setattr(
            Reader, name, lambda self, href, action, use=use: hrefs.append(href) or use(self, href, action)
        )
    return hrefs


def test_a_map_is_a_georeferenced_cog_with_units_and_flags(tmp_path):
    scenes = wq.find_scenes(passes(tmp_path, 1))
    wq.map_series(scenes, formula(scenes, "B04 * 10000", "turbidity", units="NTU"), tmp_path / "out")
    values_file, flags_file = sorted((tmp_path / "out").rglob("*.tif"))
    with rasterio.open(values_file) as values, rasterio.open(flags_file) as flags:
        assert (values.crs, values.transform, values.units) == (GRID.crs, GRID.transform, ("NTU",))
        assert values.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert "cloud_margin" in flags.tags(1)["flag_meanings"]
        np.testing.assert_allclose(values.read(1), RED + 1, rtol=1e-6)
    series = wq.open_series(tmp_path / "out")
    assert (series.turbidity.units, series.rio.crs, series.rio.transform()) == (
        "NTU",
        GRID.crs,
        GRID.transform,
    )
    row = series_tables(tmp_path / "out")[0].iloc[0]
    expected = [3600, 1, (RED + 1).mean(), *np.percentile(RED + 1, [50, 10, 90])]
    np.testing.assert_allclose(
        row[["n_pixels", "observed_fraction", "mean", "median", "p10", "p90"]].astype(float),
        expected,
        rtol=1e-6,
    )


def test_a_clouded_pass_reads_only_its_classification_and_writes_no_raster(tmp_path, opened):
    run(passes(tmp_path, 1, SCL=9), tmp_path / "out")
    assert {href.rpartition("/")[2] for href in opened} == {"SCL.tif"}
    assert not list((tmp_path / "out").rglob("*.tif"))
    series, pixels = series_tables(tmp_path / "out")
    assert (len(series), pixels.cloud.item(), wq.open_series(tmp_path / "out").sizes["time"]) == (0, 3600, 0)


def test_only_the_bands_of_the_chosen_features_are_read(tmp_path, opened):
    scenes = wq.find_scenes(passes(tmp_path, 1))
    wq.map_series(scenes, formula(scenes, "ndci", glint="none"), tmp_path / "out")
    assert {href.rpartition("/")[2] for href in opened} == {"SCL.tif", "B04.tif", "B05.tif"}


def test_adding_passes_touches_them_alone_and_equals_a_fresh_run(tmp_path, opened):
    items, out = passes(tmp_path, 1, 6, 11), tmp_path / "out"
    run(items[1:], out)
    before = modified(out)
    opened.clear()
    assert run(items[1:], out).new == 0
    wq.open_series(out)
    assert (modified(out), opened) == (before, [])
    assert run(items, out).new == 1
    assert all("2021-06-01" in href for href in opened)
    assert {path.name[:8] for path, _ in modified(out, "**/*.tif").items() - before.items()} == {"20210601"}
    run(items, tmp_path / "fresh")
    xr.testing.assert_identical(wq.open_series(out), wq.open_series(tmp_path / "fresh"))


def test_a_deleted_map_is_made_again_and_a_vanished_scene_keeps_its_map(tmp_path):
    items, out = passes(tmp_path, 1, 6), tmp_path / "out"
    run(items, out)
    next(out.rglob("20210606*_flags.tif")).unlink()
    assert run(items[1:], out).new == 1
    assert wq.open_series(out).red.notnull().all("x").sum().compute() == 2 * 60


def test_a_reprocessed_scene_replaces_its_map(tmp_path):
    (original,), out = passes(tmp_path, 1), tmp_path / "out"
    run([original], out)
    run([original, item(tmp_path, "2021-06-01T10:00:03Z", name="again", added=1000, B04=777)], out)
    np.testing.assert_allclose(wq.open_series(out).red, np.full((1, 60, 60), 0.0777), rtol=1e-6)
    assert len(list(out.rglob("*.tif"))) == 2


def test_bad_files_fail_alone_and_are_tried_again(tmp_path):
    items, out = passes(tmp_path, 1, 6, 11), tmp_path / "out"
    missing, cut = (tmp_path / scene["id"] / "B04.tif" for scene in items[:2])
    intact = {path: path.read_bytes() for path in (missing, cut)}
    missing.unlink()
    cut.write_bytes(intact[cut][:-2000])
    outcome = run(items, out)
    assert outcome.new == wq.open_series(out).sizes["time"] == 1
    assert [str(path) in failure.cause for path, failure in zip(intact, outcome.failures, strict=True)] == [
        True,
        True,
    ]
    for path, content in intact.items():
        path.write_bytes(content)
    assert vars(run(items, out)) == {"new": 2, "current": 1, "failures": []}


def test_the_old_series_stands_until_the_new_one_is_whole(tmp_path):
    items, out = passes(tmp_path, 1, 6), tmp_path / "out"
    run(items, out)
    old, scenes = wq.open_series(out).compute(), wq.find_scenes(items)
    green = tmp_path / items[1]["id"] / "B03.tif"
    green.rename(tmp_path / "away")
    assert wq.map_series(scenes, formula(scenes, "B03"), out).failures
    xr.testing.assert_identical(wq.open_series(out).compute(), old)
    (tmp_path / "away").rename(green)
    assert wq.map_series(scenes, formula(scenes, "B03"), out).new == 1
    np.testing.assert_allclose(wq.open_series(out).red, np.full((2, 60, 60), 0.04), rtol=1e-6)
    assert len(list(out.rglob("*.tif"))) == 4


def test_lakes_and_targets_are_independent(tmp_path):
    items, out = passes(tmp_path, 1), tmp_path / "out"
    ponds = lakes(**{"../West <b>": outline(10, 10, 30, 20), "east": outline(10, 30, 30, 40)})
    run(items, out, area=ponds[:1])
    before = modified(out, "**/*.tif")
    assert run(items, out, area=ponds).new == 1
    assert run(items, out, "B03", ponds, "green").new == 2
    assert before.items() < modified(out, "**/*.tif").items()
    assert wq.open_series(out, "../West <b>").red.mean().compute() == pytest.approx(
        (RED[10:30, 10:20].mean() + 1) / 1e4
    )
    with pytest.raises(wq.InputError, match="choose a `waterbody`"):
        wq.open_series(out)


def test_neighbouring_lakes_share_their_reads(tmp_path, monkeypatch):
    scenes = wq.find_scenes(passes(tmp_path, 1), lakes(a=outline(10, 10, 30, 20), b=outline(10, 30, 30, 40)))
    sources = []
    monkeypatch.setattr(reader, "TiledFile", lambda href: sources.append(href) or TiledFile(href))
    assert wq.map_series(scenes, formula(scenes), tmp_path / "out").new == 2
    assert len(sources) == len(set(sources)) > 0


def test_a_large_water_body_is_tiled(tmp_path):
    grid = GRID._replace(width=4200, height=12)
    red = np.random.default_rng(0).integers(100, 900, grid.shape)
    classes = np.where(np.arange(2100) > 2040, 9, 6) * np.ones((6, 1))
    scenes = wq.find_scenes([item(tmp_path, grid=grid, B04=red, SCL=classes)])
    wq.map_series(scenes, formula(scenes), tmp_path / "out")
    expected = wq.open_cube(scenes, ["B04"]).B04.to_numpy()
    np.testing.assert_array_equal(wq.open_series(tmp_path / "out").red, expected)
    assert len(list((tmp_path / "out").rglob("*_flags.tif"))) == 2
    row = series_tables(tmp_path / "out")[0].iloc[0]
    assert row.n_pixels == np.isfinite(expected).sum()
    assert row["median"] == pytest.approx(np.nanmedian(expected), rel=0.005)


def test_shares_add_up(tmp_path):
    scenes = wq.find_scenes(passes(tmp_path, *range(1, 9)))
    done = [
        wq.map_series(scenes, formula(scenes), tmp_path / "out", share=(part, 3)).new for part in range(3)
    ]
    assert sum(done) == 8 > max(done)
    assert wq.map_series(scenes, formula(scenes), tmp_path / "out").new == 0
    assert wq.open_series(tmp_path / "out").sizes["time"] == 8


def test_the_catalog_survives_a_move_and_opens_in_other_tools(tmp_path):
    run(passes(tmp_path, 1, 6), tmp_path / "out")
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    items = list(pystac.read_file(moved / "maps/catalog.json").get_items(recursive=True))
    for one in items:
        one.make_asset_hrefs_absolute()
    expected = wq.open_series(moved).red
    np.testing.assert_array_equal(odc.stac.load(items, ["red"]).red, expected)
    stack = stackstac.stack(items, ["red"], epsg=32633, resolution=10, bounds=GRID.bounds)
    np.testing.assert_array_equal(stack[:, 0], expected)


def test_a_newer_format_is_refused(tmp_path):
    run(passes(tmp_path, 1), tmp_path / "out")
    (path,) = (tmp_path / "out").rglob("index.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": index.FORMAT + 1}))
    with pytest.raises(wq.InputError, match="upgrade wqscale"):
        wq.open_series(tmp_path / "out")


@given(st.integers(0, 1000), st.lists(st.integers(500, 3000), min_size=2, max_size=5))
def test_merged_statistics_are_near_the_exact_ones(seed, sizes):
    rng = np.random.default_rng(seed)
    tiles = [rng.lognormal(rng.normal(), 0.5, size).astype("float32") for size in sizes]
    merged = Statistics.merged([Statistics.of(tile, {0: len(tile)}, to_merge=True) for tile in tiles])
    whole = np.concatenate(tiles)
    assert (merged.n_pixels, merged.mean) == (len(whole), pytest.approx(whole.mean(dtype=float)))
    for percent in (10, 50, 90):
        assert 100 * (whole < merged.percentile(percent)).mean() == pytest.approx(percent, abs=0.25)


def assert_as_from_scratch(tmp_path, items, waterbody=None, **settings):
    for folder in ("out", "fresh"):
        run(items, tmp_path / folder, **settings)
    xr.testing.assert_identical(*(wq.open_series(tmp_path / f, waterbody) for f in ("out", "fresh")))


FAR = Grid("EPSG:32748", 499_980.0, 9_300_040.0, 10.0, 10.0, 60, 60)


def test_an_area_that_moves_takes_a_grid_in_its_new_zone(tmp_path):
    run(passes(tmp_path, 1), tmp_path / "out", area=outline(5, 5, 30, 30))
    assert_as_from_scratch(tmp_path, passes(tmp_path, 2, grid=FAR), area=outline(5, 5, 30, 30, FAR))


def test_a_lake_that_no_scene_covers_waits_for_its_first(tmp_path):
    both = lakes(near=outline(5, 5, 30, 30), far=outline(5, 5, 30, 30, FAR))
    assert run(passes(tmp_path, 1), tmp_path / "out", area=both).new == 1
    assert_as_from_scratch(tmp_path, passes(tmp_path, 1) + passes(tmp_path, 2, grid=FAR), "far", area=both)


def test_a_corrected_date_leaves_no_map_under_the_wrong_one(tmp_path):
    path = raster(tmp_path / "image.tif", WATER)
    run(path, tmp_path / "out", date="2021-01-06")
    assert_as_from_scratch(tmp_path, path, date="2021-06-01")


def test_a_pass_from_another_source_replaces_its_map(tmp_path):
    run(raster(tmp_path / "20210601.tif", WATER), tmp_path / "out")
    assert_as_from_scratch(tmp_path, passes(tmp_path, 1))


def test_a_new_model_waits_for_an_unreadable_scene_and_not_for_a_deleted_one(tmp_path, caplog):
    files, out = [raster(tmp_path / f"2021060{day}.tif", WATER) for day in (1, 6)], tmp_path / "out"
    run(files, out)
    files[0].write_bytes(b"half a download")
    run(files, out, "B03")
    np.testing.assert_allclose(wq.open_series(out).red, np.full((2, 60, 60), 0.02), rtol=1e-6)
    run(files[1:], out, "B03")
    np.testing.assert_allclose(wq.open_series(out).red, np.full((1, 60, 60), 0.04), rtol=1e-6)
    assert "1 passes are no longer among the scenes" in caplog.text
    assert len(list(out.rglob("20210601*.tif"))) == 2
