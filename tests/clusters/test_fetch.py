import json

import numpy as np
import pytest
import rasterio
import shapely

from tests.clusters.support import FORMULA, TRAINED, results, write_catalog, write_pipeline
from tests.support.servers import file_server
from wqscale.core.errors import WqscaleError
from wqscale.core.grid import LONLAT, Grid
from wqscale.demo.archive import write_archive
from wqscale.demo.lake import Lake
from wqscale.demo.study import TIMES, write_outlines
from wqscale.imagery.area import reproject
from wqscale.pipeline.fetch import fetch
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline


def pipeline(folder, study, targets=FORMULA, **keys):
    return read_pipeline(write_pipeline(folder, study, targets, **keys), cluster="threads")


def online(folder, study, url):
    return write_catalog(folder / "online.json", study, lambda path: f"{url}/{path}")


def test_after_a_fetch_the_run_needs_no_server_and_can_be_moved(study, clean_trained, tmp_path):
    with file_server(study) as url:
        fetch(pipeline(tmp_path / "login", study, TRAINED, imagery=f"{url}/items.json"))
    (tmp_path / "login").rename(tmp_path / "node")
    run_pipeline(read_pipeline(tmp_path / "node", cluster="threads"), "map")
    assert results(tmp_path / "node/out") == clean_trained


@pytest.mark.parametrize(
    ("settings", "classified"), [({}, True), ({"resolution": 60, "cloud_margin": 300}, True), ({}, False)]
)
def test_only_the_needed_pixels_are_copied(settings, classified, tmp_path):
    grid = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 600, 300)
    lakes = [Lake("pond", 502_500, 5_798_500, 400)]
    write_archive(tmp_path, grid, lakes, TIMES[:4], ["B02", "B03", "B04", "B05", "B06", "B08", "B11"])
    catalog = json.loads((tmp_path / "items.json").read_text())
    for item in catalog["features"]:
        if not classified:
            del item["assets"]["SCL"]
        # A coarser band under the finer bands' grid, as some catalogs have it.
        item["assets"]["B05"] |= {key: item["assets"]["B04"][key] for key in ("proj:shape", "proj:transform")}
    (tmp_path / "items.json").write_text(json.dumps(catalog))
    write_outlines(tmp_path / "lakes.geojson", lakes, grid.crs)
    with file_server(tmp_path) as url:
        imagery = {"source": f"{url}/items.json", **settings}
        run_pipeline(pipeline(tmp_path / "direct", tmp_path, imagery=imagery), "map")
        fetch(staged := pipeline(tmp_path / "staged", tmp_path, imagery=imagery))
    run_pipeline(staged, "map")
    assert results(tmp_path / "staged/out") == results(tmp_path / "direct/out")
    copies = tmp_path / "staged/out/fetched/imagery"
    assert not list(copies.glob("*b06*"))
    with rasterio.open(next(copies.glob("*b04*"))) as red:
        assert 0 < np.count_nonzero(red.read()) < (0.4 if classified else 1) * grid.width * grid.height


def test_a_second_fetch_copies_only_what_failed(study, clean, tmp_path):
    with file_server(study) as url:
        broken = write_catalog(
            tmp_path / "online.json", study, lambda path: f"{url}/{path.replace('0112_L2A/SCL', 'absent')}"
        )
        with pytest.raises(WqscaleError, match=r"1 files could not be fetched.*absent"):
            fetch(file := pipeline(tmp_path, study, imagery=broken))
        with pytest.raises(WqscaleError, match=r"some work failed.*20190112"):
            run_pipeline(file, "map")
        before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/fetched/*/*.tif")}
        online(tmp_path, study, url)
        fetch(file)
    assert {path: path.stat().st_mtime_ns for path in before} == before
    run_pipeline(file, "map")
    assert results(tmp_path / "out") == clean


def test_a_copy_for_a_smaller_area_is_not_used(study, clean, tmp_path, caplog):
    corner = reproject(shapely.box(500_300, 5_799_500, 500_400, 5_799_600), "EPSG:32633", LONLAT)
    with file_server(study) as url:
        fetch(pipeline(tmp_path, study, imagery=online(tmp_path, study, url), area=list(corner.bounds)))
        run_pipeline(pipeline(tmp_path, study, imagery=online(tmp_path, study, url)), "map")
    assert "for other settings" in caplog.text
    assert results(tmp_path / "out") == clean


def test_local_imagery_is_left_where_it_is(study, tmp_path):
    fetch(pipeline(tmp_path, study))
    assert not (tmp_path / "out/fetched").exists()
