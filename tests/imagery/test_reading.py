"""The quick ways to pixels give what the plain ones give."""

import json
import logging
from contextlib import closing

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

from tests.support.scenes import GRID
from tests.support.servers import file_server
from wqscale.core.errors import ReadError
from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.imagery import ranges, tiled
from wqscale.imagery.pixels import Pixels, Region
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Asset
from wqscale.imagery.tiled import TiledFile

ODD = GRID._replace(width=75, height=53)
ENCODINGS = [
    ("uint16", {"predictor": 2, "nodata": 0}),
    ("uint16", {"predictor": 2, "endianness": "big", "bigtiff": "yes"}),
    ("uint16", {"nbits": 15, "nodata": 7}),
    ("uint16", {"nbits": 12, "endianness": "big"}),
    ("int16", {"compress": "lzw", "predictor": 2, "nodata": -9999}),
    ("uint8", {"compress": "zstd"}),
    ("float32", {"predictor": 3, "nodata": np.nan}),
    ("float32", {"predictor": 2, "nodata": -3.4028234663852886e38}),
    ("float32", {"predictor": 3, "endianness": "little", "nodata": -3.4e38}),
    ("float64", {"compress": "zstd", "predictor": 3}),
]


def write(path, dtype="uint16", point=False, **options):
    """Random values in 16 px tiles, of which those at the top left are never written."""
    values = np.random.default_rng(0).uniform(1, 250, ODD.shape).astype(dtype)
    layout = {"width": ODD.width, "height": ODD.height, "count": 1, "dtype": dtype, "crs": ODD.crs}
    blocks = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate", "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", transform=ODD.transform, **layout, **blocks | options) as file:
        file.update_tags(AREA_OR_POINT="Point" if point else "Area")
        file.write(values[16:], 1, window=Window(0, 16, ODD.width, ODD.height - 16))
        file.write(values[:16, 32:], 1, window=Window(32, 0, ODD.width - 32, 16))
    return path


def whole(href):
    with Reader() as reader:
        return reader.read_window(Asset(str(href), ODD), ODD, 1)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with file_server(folder) as url:
        yield folder, url


@pytest.mark.parametrize(("number", "encoding"), list(enumerate(ENCODINGS)))
def test_a_tiled_file_reads_as_gdal_reads_it(server, monkeypatch, caplog, number, encoding):
    monkeypatch.setattr(tiled, "CACHED_BYTES", 3000)
    monkeypatch.setattr(tiled, "BRIDGED_BYTES", 300)
    monkeypatch.setattr(ranges, "HEADER_BYTES", 200)
    (folder, url), rng = server, np.random.default_rng(number)
    path = write(folder / f"{number}.tif", encoding[0], point=number % 2, **encoding[1])
    with rasterio.open(path) as expected:
        for file in (TiledFile(str(path)), TiledFile(f"{url}/{path.name}?key=value")):
            assert (file.shape, file.transform) == (expected.shape, expected.transform)
            np.testing.assert_equal(np.float32(file.nodata), np.float32(expected.nodata))
            for _ in range(8):
                window = Window.from_slices(*(sorted(rng.choice(side + 1, 2, False)) for side in ODD.shape))
                np.testing.assert_array_equal(
                    file.read(1, window), expected.read(1, window=window), strict=True
                )
            file.close()
    assert not caplog.text


@pytest.mark.parametrize("options", [{"tiled": False}, {"compress": "lerc"}, {"profile": "baseline"}])
def test_other_files_are_left_to_gdal(tmp_path, options):
    np.testing.assert_array_equal(
        whole(write(tmp_path / "other.tif", **options))[0], whole(write(tmp_path / "usual.tif"))[0]
    )


def test_a_sidecars_nodata_counts(tmp_path):
    band = '<PAMRasterBand band="1"><NoDataValue>9</NoDataValue></PAMRasterBand>'
    path = write(tmp_path / "a.tif")
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert whole(path)[1] == 9


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:-900] + bytes(9) + data[-891:]]
)
def test_a_damaged_block_is_never_taken_for_pixels(tmp_path, damage):
    path = write(tmp_path / "a.tif")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ReadError, match=r"cannot read .*a\.tif"):
        whole(path)


def test_nor_is_a_block_that_still_decodes_without_its_last_byte(tmp_path):
    path = write(tmp_path / "a.tif", compress="lzw")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ReadError, match=r"cannot read .*a\.tif"):
        whole(path)


def test_unwritten_blocks_of_half_floats_are_blank(tmp_path):
    values, nodata = whole(write(tmp_path / "a.tif", "float32", nbits=16, nodata=-9999))
    assert (values[:16, :32] == nodata).all()


def test_fetching_ahead_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(tiled, "AHEAD_BYTES", 1000)
    path, everything = write(tmp_path / "a.tif"), Window(0, 0, ODD.width, ODD.height)
    with closing(TiledFile(str(path))) as file, rasterio.open(path) as expected:
        file.fetch(everything)
        assert 0 < sum(map(len, file._fetched.values())) <= 1000
        np.testing.assert_array_equal(file.read(1, everything), expected.read(1))


@pytest.mark.parametrize(
    "faults", [[200], *([None, fault] for fault in ("truncate", "shorten", "garble", 403, 503))]
)
def test_a_bad_answer_is_never_taken_for_pixels(server, monkeypatch, faults):
    monkeypatch.setattr(ranges, "HEADER_BYTES", 1000)
    folder, url = server
    path = write(folder / f"{faults[-1]}.tif")
    path.with_suffix(".tif.faults").write_text(json.dumps(faults))
    np.testing.assert_array_equal(whole(f"{url}/{path.name}")[0], whole(path)[0])
    assert path.with_suffix(".tif.faults").read_text() == "[]"


def test_no_library_logs_a_signature(server, caplog):
    folder, url = server
    caplog.set_level(logging.DEBUG)
    for name, is_tiled in (("tiles.tif", True), ("strips.tif", False)):
        whole(f"{url}/{write(folder / name, tiled=is_tiled).name}?sig=SECRET")
    # As it does when a server's headers are malformed.
    logging.getLogger("urllib3.connection").warning("Failed to parse (url=%s)", f"{url}/a.tif?sig=SECRET")
    assert "strips.tif" in caplog.text
    assert "SECRET" not in caplog.text


def test_a_proxy_that_was_given_to_gdal_is_not_bypassed(server, monkeypatch):
    folder, url = server
    link = f"{url}/{write(folder / 'proxied.tif').name}"
    TiledFile(link).close()
    with rasterio.Env(GDAL_HTTP_PROXY=url), pytest.raises(FileNotFoundError):
        TiledFile(link)
    monkeypatch.setenv("GDAL_HTTP_PROXY", url)
    with pytest.raises(FileNotFoundError):
        TiledFile(link)


@given(
    seed=st.integers(0, 999),
    metres=st.sampled_from([3, 10, 20, 60]),
    shift=st.integers(-400, 400),
    crs=st.sampled_from([GRID.crs, "EPSG:32632"]),
    share=st.sampled_from([0.02, 0.5, 1]),
)
def test_a_region_finds_the_same_pixels_as_their_list(seed, metres, shift, crs, share):
    rng = np.random.default_rng(seed)
    corner = transformer(LONLAT, crs).transform(
        *transformer(GRID.crs, LONLAT).transform(GRID.west, GRID.north)
    )
    source = Grid(crs, corner[0] + shift, corner[1] + shift / 3, metres, metres, 600 // metres, 500 // metres)
    values, mask = rng.random(source.shape), rng.random(GRID.shape) < 0.7
    mask[: seed % 9] = False
    chosen = np.flatnonzero(rng.random(mask.sum()) < share)

    def samples(pixels):
        lookup = pixels.take(chosen).within(source)
        picked = lookup.pick(values[lookup.window.slices_in(source)])
        return picked if lookup.beyond is None else np.where(lookup.beyond, np.nan, picked)

    np.testing.assert_array_equal(samples(Region(GRID, mask)), samples(Pixels(GRID, *np.nonzero(mask))))
