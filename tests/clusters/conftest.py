import pytest

from tests.clusters.support import FORMULA, TRAINED, results, write_catalog, write_pipeline
from tests.support.servers import file_server
from wqscale.core.files import as_path, write_csv
from wqscale.core.grid import Grid
from wqscale.demo.archive import write_archive
from wqscale.demo.lake import Lake
from wqscale.demo.study import TIMES, field_samples, write_outlines
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline

GRID = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 162, 90)
LAKES = [Lake("west", 500_400, 5_799_570, 300), Lake("east", 501_200, 5_799_570, 200, seed=1)]


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_archive(folder, GRID, LAKES, TIMES[:12], ["B02", "B03", "B04", "B05", "B06", "B08", "B11", "B12"])
    write_outlines(folder / "lakes.geojson", LAKES, GRID.crs)
    write_csv(as_path(folder / "samples.csv"), field_samples(LAKES[0], GRID.crs, TIMES[:12]))
    return folder


def undisturbed(folder, study, targets):
    run_pipeline(read_pipeline(write_pipeline(folder, study, targets), cluster="threads"), "map")
    found = results(folder / "out")
    assert len(found) > 40
    return found


@pytest.fixture(scope="session")
def clean(study, tmp_path_factory):
    return undisturbed(tmp_path_factory.mktemp("clean"), study, FORMULA)


@pytest.fixture(scope="session")
def clean_trained(study, tmp_path_factory):
    return undisturbed(tmp_path_factory.mktemp("clean"), study, TRAINED)


@pytest.fixture
def slow_catalog(study, tmp_path):
    """The study behind a sluggish server, so that a run lasts long enough to be disturbed."""
    with file_server(study, latency=0.1) as url:
        yield write_catalog(tmp_path / "slow.json", study, lambda path: f"{url}/{path}")
