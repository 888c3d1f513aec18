import shutil

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from rio_cogeo.cogeo import cog_validate

import wqscale as wq
from tests.support.scenes import GRID, catalog, formula, item, lakes, outline
from wqscale.imagery.pixels import Region
from wqscale.imagery.reader import Reader
from wqscale.maps.export import export_series
from wqscale.maps.index import find_index
from wqscale.monitor import figures
from wqscale.monitor.reading import read_map, read_reflectance, thinned


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    red = 200 + np.arange(3600).reshape(60, 60) % 97
    items = catalog(
        folder, [item(folder, f"2021-0{month}-01T10:00:00Z", B04=red + month) for month in (6, 7)]
    )
    scenes = wq.find_scenes(
        items, area=lakes(**{"Lac/Bleu": outline(2, 2, 22, 30), "太湖": outline(30, 30, 58, 58)})
    )
    models = [
        formula(scenes, "100*B04", "2 turbidité", units="NTU"),
        formula(scenes, target="chl", units="ug/L"),
    ]
    wq.map_series(scenes, models, folder / "out")
    return folder / "out"


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_an_export_holds_the_series_and_replaces_an_earlier_one(out, tmp_path, suffix):
    path = export_series(out, tmp_path / f"maps{suffix}")
    with xr.open_datatree(path) as tree:
        assert {group.attrs["waterbody"] for group in tree.children.values()} == {"Lac/Bleu", "太湖"}
    export_series(out, path, "太湖")
    series = wq.open_series(out, "太湖")
    with xr.open_dataset(path, decode_coords="all") as exported:
        for ours, theirs in {"chl": "chl", "chl_flags": "chl_flags", "2 turbidité": "n_2_turbidite"}.items():
            xr.testing.assert_equal(exported[theirs], series[ours])
        assert (exported.rio.crs, exported.rio.transform()) == (series.rio.crs, series.rio.transform())
        assert exported.n_2_turbidite.attrs["long_name"] == "2 turbidité (NTU)"
    assert list(tmp_path.iterdir()) == [path]


def selections(size):
    places = st.integers(-size, size - 1)
    return places | st.slices(size) | st.lists(places, min_size=1, max_size=4)


@given(time=selections(2), y=selections(28), x=selections(28))
def test_a_lazy_selection_equals_that_of_the_whole_series(out, time, y, x):
    lazy = wq.open_series(out, "太湖").chl
    xr.testing.assert_identical(
        lazy.isel(time=time, y=y, x=x).compute(), lazy.compute().isel(time=time, y=y, x=x)
    )


def test_a_point_reads_no_more_than_its_own_pixel(out, monkeypatch):
    windows, read = [], Reader.read_window
    monkeypatch.setattr(Reader, "read_window", lambda *given: windows.append(given[2].shape) or read(*given))
    wq.open_series(out, "太湖").chl[1, 5, 7].compute()
    assert windows == [(1, 1)]


def test_a_water_body_with_no_map_is_left_out_of_an_export(tmp_path, caplog):
    classes = np.full((30, 30), 6)
    classes[15:] = 9
    area = lakes(clear=outline(2, 2, 10, 10), clouded=outline(40, 40, 58, 58))
    scenes = wq.find_scenes(catalog(tmp_path, [item(tmp_path, SCL=classes)]), area=area)
    wq.map_series(scenes, formula(scenes), tmp_path / "out")
    with xr.open_dataset(export_series(tmp_path / "out", tmp_path / "maps.nc")) as exported:
        assert exported.attrs["waterbody"] == "clear"
    assert "for want of any map: clouded" in caplog.text
    with pytest.raises(wq.InputError, match="clouded: not observed"):
        export_series(tmp_path / "out", tmp_path / "maps.nc", "clouded")


def test_a_map_is_drawn_from_python_with_its_scale(out):
    values = wq.open_series(out, "太湖").chl[0, :20, :25]
    figure = figures.one_map(values, title="太湖 $x", quantity="chlorophyll")
    picture, bar = figure.axes
    assert (picture.images[0].get_extent(), bar.get_xlabel()) == ([0, 250, 0, 200], "chl (µg/L)")
    assert figures.to_png(figure).startswith(b"\x89PNG")


def test_netcdf_passes_a_cf_checker(out, tmp_path):
    suite = pytest.importorskip("compliance_checker.suite").CheckSuite()
    suite.load_all_available_checkers()
    with suite.load_dataset(str(export_series(out, tmp_path / "maps.nc", "Lac/Bleu"))) as dataset:
        results, errors = suite.run_all(dataset, ["cf:1.11"])["cf:1.11"]
    assert len(results) > 10
    failed = [r.msgs for r in results if r.value not in (True, None) and r.value[0] < r.value[1]]
    assert (failed, errors) == ([], {})


def test_nothing_else_is_overwritten(out, tmp_path):
    xr.Dataset({"mine": 1}).to_netcdf(tmp_path / "mine.nc")
    (tmp_path / "notes.nc").write_text("mine")
    (tmp_path / "folder.zarr").mkdir()
    for name in "mine.nc", "notes.nc", "folder.zarr":
        with pytest.raises(wq.InputError, match="not an earlier export"):
            export_series(out, tmp_path / name)
    with pytest.raises(wq.InputError, match=r"should end in \.nc"):
        export_series(out, tmp_path / "maps.tif")


def test_a_failed_export_leaves_the_earlier_one(out, tmp_path):
    path = export_series(out, tmp_path / "exports" / "maps.nc", "太湖")
    before, broken = path.read_bytes(), shutil.copytree(out, tmp_path / "broken")
    next(broken.glob("maps/*/chl/*/*.tif")).write_text("cut short")
    with pytest.raises(wq.WqscaleError, match="cannot read"):
        export_series(broken, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_large_maps_are_valid_cogs_and_are_thinned_in_place(tmp_path):
    grid = GRID._replace(width=1100, height=600)
    red = np.full(grid.shape, 200)
    red[300:, 900:] = 400
    scenes = wq.find_scenes(
        catalog(tmp_path, [item(tmp_path, grid=grid, B04=red)]), area=lakes(a=outline(0, 300, 600, 1100))
    )
    wq.map_series(scenes, formula(scenes), tmp_path / "out")
    files = list(tmp_path.glob("out/maps/**/*.tif"))
    assert [cog_validate(path, strict=True, quiet=True) for path in files] == [(True, [], [])] * 2

    index = find_index(tmp_path / "out", "a")
    view = thinned(index.grid, 3)
    with Reader() as reader:
        mapped = read_map(reader, index.series_folder("red"), index.series["red"].passes[0], index.grid, 3)
        (seen,) = read_reflectance(reader, [scenes[0].tiles[0].bands["B04"]], Region(view))
    for values in mapped, seen.reshape(view.shape):
        rows, cols = np.nonzero(values > 0.03)
        assert view.centres(rows.min(), cols.min()) == pytest.approx(grid.centres(300, 900), abs=45)
