import json
import logging
import multiprocessing
from datetime import date, timedelta

import numpy as np
import pytest
import shapely
import tifffile
import xarray as xr

import wqscale as wq
from tests.support.scenes import GRID, catalog, formula, item, lonlat
from tests.support.servers import file_server, served, stac_api
from wqscale.imagery import access, catalogs, ranges
from wqscale.imagery.ranges import RemoteFile

BOX = [14.99, 52.34, 15.02, 52.36]


@pytest.fixture
def url(tmp_path):
    with file_server(tmp_path) as address:
        yield address


def dated_copies(scene, count):
    days = (date(2021, 1, 1) + timedelta(days=5 * step) for step in range(count))
    return [
        scene
        | {
            "id": str(day),
            "properties": scene["properties"] | {"datetime": f"{day}T10:00:00Z", "eo:cloud_cover": n},
        }
        for n, day in enumerate(days)
    ]


def test_a_real_api_is_paged_and_filtered_on_our_side(tmp_path, url, monkeypatch):
    monkeypatch.setattr(catalogs, "PAGE_SIZE", 20)
    items = dated_copies(served(item(tmp_path), tmp_path, url), 37)
    shore = shapely.Point(lonlat(30, 30)).buffer(0.002, quad_segs=5000)
    with stac_api(catalog(tmp_path, items)) as api:
        assert len(wq.find_scenes(api, shore)) == 37
        scenes = wq.find_scenes(api, BOX, "2021-02/..", max_cloud=9)
        with pytest.raises(wq.InputError, match="needs an `area`"):
            wq.find_scenes(api)
    assert [overpass.time.day for overpass in scenes] == [5, 10, 15]
    assert wq.open_cube(scenes, ["B04"]).B04.mean().compute() == pytest.approx(0.02)


def test_a_search_that_stumbles_repeats_and_links_on(tmp_path, url):
    items = dated_copies(item(tmp_path), 37)
    for name, following, page in (
        ("search", "page2", items[:20]),
        ("page2", "page3", items[19:]),
        ("page3", "page3", []),
    ):
        links = [{"rel": "next", "href": f"{url}/{following}"}]
        (tmp_path / name).write_text(
            json.dumps({"type": "FeatureCollection", "features": page, "links": links})
        )
    conforms = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]
    links = [{"rel": "search", "href": f"{url}/search", "type": "application/geo+json", "method": "POST"}]
    landing = {"type": "Catalog", "id": "api", "description": "-", "stac_version": "1.0.0"}
    (tmp_path / "api").write_text(json.dumps(landing | {"conformsTo": conforms, "links": links}))
    (tmp_path / "search.faults").write_text("[502, 502]")
    assert len(wq.find_scenes(f"{url}/api", BOX, collection="simulated-l2a").tiles) == 37
    assert (tmp_path / "search.faults").read_text() == "[]"


@pytest.mark.parametrize("faults", [[503, 429], [403], ["truncate", "truncate"]])
def test_a_flaky_server_changes_nothing(tmp_path, url, faults):
    red = np.random.default_rng(0).integers(100, 900, (60, 60))
    scene = item(tmp_path, B04=red)
    script = tmp_path / scene["id"] / "B04.tif.faults"
    script.write_text(json.dumps(faults))
    cube = wq.open_cube(wq.find_scenes(served([scene], tmp_path, url)), ["B04"])
    np.testing.assert_allclose(cube.B04[0], red / 10_000, rtol=1e-6)
    assert script.read_text() == "[]"


def test_links_are_signed_when_read_renewed_and_never_kept(tmp_path, url, monkeypatch, caplog):
    def sign(href, renew):
        return f"{href}?sig={'SECRET-fresh' if renew else 'SECRET-expired'}"

    monkeypatch.setattr(access, "STORES", (access.Store(url, sign=sign), *access.STORES))
    caplog.set_level(logging.INFO)
    (tmp_path / "token").write_text("SECRET-fresh")
    items = [item(tmp_path), item(tmp_path, "2021-06-06T10:00:00Z")]
    (tmp_path / items[1]["id"] / "B04.tif").write_bytes(b"not a raster")
    scenes = wq.find_scenes(served(items, tmp_path, url))
    outcome = wq.map_series(scenes, formula(scenes), tmp_path / "out")
    assert (outcome.new, len(outcome.failures)) == (1, 1)
    assert "B04.tif" in outcome.failures[0].cause
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert "SECRET" not in caplog.text + stored.decode("latin-1")


def test_a_server_is_asked_for_no_clouded_block_and_gives_the_disks_maps(tmp_path, url, monkeypatch):
    grid, rng = GRID._replace(width=3200), np.random.default_rng(0)
    classes = np.where(np.arange(1600) < 1020, 6, 9) * np.ones((30, 1), int)
    scene = item(tmp_path, grid=grid, SCL=classes, B04=rng.integers(100, 900, grid.shape))
    asked, fetch = [], RemoteFile._fetch
    monkeypatch.setattr(ranges, "HEADER_BYTES", 2000)
    monkeypatch.setattr(
        RemoteFile,
        "_fetch",
        lambda file, *span: asked.append((file._request.url, *span)) or fetch(file, *span),
    )
    for name, items in (("disk", [scene]), ("server", served([scene], tmp_path, url))):
        scenes = wq.find_scenes(items)
        wq.map_series(scenes, formula(scenes, glint="none"), tmp_path / name)
    xr.testing.assert_identical(wq.open_series(tmp_path / "disk"), wq.open_series(tmp_path / "server"))
    page = tifffile.TiffFile(scene["assets"]["B04"]["href"]).pages.first
    two_blocks = page.dataoffsets[0], page.dataoffsets[1] + page.databytecounts[1]
    assert [span[1:] for span in asked if span[0].endswith("B04.tif")] == [(0, 2000), two_blocks]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_does_not_wait_for_its_parents_threads(tmp_path, url):
    scenes = wq.find_scenes(served([item(tmp_path)], tmp_path, url))
    wq.map_series(scenes, formula(scenes), tmp_path / "parent")
    child = multiprocessing.get_context("fork").Process(
        target=wq.map_series, args=(scenes, formula(scenes), tmp_path / "child"), daemon=True
    )
    child.start()
    child.join()
    xr.testing.assert_identical(wq.open_series(tmp_path / "parent"), wq.open_series(tmp_path / "child"))
