"""The demo: one simulated lake over six years, with field samples and a pipeline file."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from shapely.geometry import mapping

from wqscale.core.errors import InputError
from wqscale.core.files import as_path, update_bytes, write_csv, write_json
from wqscale.core.grid import LONLAT, Grid, to_lonlat
from wqscale.demo.archive import write_archive
from wqscale.demo.lake import Lake
from wqscale.imagery.area import reproject

GRID = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 204, 204)
LAKE = Lake("Simulated Lake", 501_000, 5_799_000, 950)
TIMES = tuple(datetime(2019, 1, 12, 10, 20, tzinfo=UTC) + timedelta(days=30 * step) for step in range(72))
LABORATORY_ERROR = 0.08

PIPELINE = """\
# The wqscale demo. The lake, its scenes and its samples are all simulated.
area: lake.geojson
imagery:
  source: archive/items.json
samples:
  path: samples.csv
targets:
  chl_a: {units: mg m-3}
  suspended_matter: {formula: spm_nechad}
monitor:
  title: Simulated Lake
  note: The lake, its scenes and its field samples are simulated. None of this is real data.
  thresholds: {chl_a: 24}
output: out
"""


def write_demo(folder: Path) -> Path:
    """Write whatever of the demo is not in `folder` yet, and return its pipeline file."""
    pipeline = folder / "pipeline.yaml"
    if not pipeline.exists():
        if folder.is_dir() and any(
            (folder / name).exists() for name in ("lake.geojson", "samples.csv", "archive", "out")
        ):
            raise InputError(f"{folder} holds files that the demo would replace; choose an empty folder")
        update_bytes(as_path(pipeline), PIPELINE.encode())
    elif not pipeline.read_bytes().startswith(PIPELINE.splitlines()[0].encode()):
        raise InputError(f"{pipeline} is not the demo's; choose an empty folder")
    if not (folder / "archive" / "items.json").exists():
        write_outlines(folder / "lake.geojson", [LAKE], GRID.crs)
        write_csv(as_path(folder / "samples.csv"), field_samples(LAKE, GRID.crs, TIMES[1::3]))
        write_archive(folder / "archive", GRID, [LAKE], TIMES)
    return pipeline


def write_outlines(path: Path, lakes: Sequence[Lake], crs: str) -> None:
    features = [
        {
            "type": "Feature",
            "properties": {"name": lake.name},
            "geometry": mapping(reproject(lake.outline, crs, LONLAT)),
        }
        for lake in lakes
    ]
    write_json(as_path(path), {"type": "FeatureCollection", "features": features})


def field_samples(lake: Lake, crs: str, times: Sequence[datetime], sites: int = 6) -> pd.DataFrame:
    """Visits to fixed sites on the days of `times`, measured with some error."""
    rng = np.random.default_rng(lake.seed)
    x, y = (centre + rng.uniform(-lake.radius, lake.radius, 100 * sites) for centre in (lake.x, lake.y))
    offshore = shapely.contains_xy(lake.outline.buffer(-0.07 * lake.radius), x, y)
    x, y = x[offshore][:sites], y[offshore][:sites]
    lon, lat = to_lonlat(crs, x, y)
    place = {"site": [f"S{number + 1}" for number in range(sites)], "lon": lon.round(6), "lat": lat.round(6)}

    def visit(time: datetime) -> pd.DataFrame:
        true = {"chl_a": lake.chlorophyll(time, x, y), "tss": lake.suspended(time, x, y)}
        measured = {
            name: (value * rng.lognormal(0, LABORATORY_ERROR, sites)).round(2) for name, value in true.items()
        }
        return pd.DataFrame({"date": time.date(), **place, **measured})

    return pd.concat(map(visit, times), ignore_index=True)
