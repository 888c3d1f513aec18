"""Simulated archives in Earth Search's layout, written once and kept in .benchmarks/."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wqscale.core.grid import Grid
from wqscale.demo.archive import write_archive
from wqscale.demo.lake import Lake
from wqscale.demo.study import write_outlines

FOLDER = Path(".benchmarks").resolve()
BANDS = ("B01", "B02", "B03", "B04", "B05", "B08")
GRID = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 3072, 3072)


class Archive(NamedTuple):
    items: list[dict[str, Any]]
    area: Path
    lakes: Sequence[Lake]


def one_large_lake() -> Archive:
    """Twelve dates; the lake is a quarter of the scene."""
    return _archive("large", [Lake("large", 515_340, 5_784_660, 11_300)], 12)


def fifty_small_lakes() -> Archive:
    rng = np.random.default_rng(0)
    cells = rng.permutation(64)[:50]
    x, y = GRID.centres((cells // 8 + 0.5) * 384, (cells % 8 + 0.5) * 384)
    radii = rng.uniform(300, 1200, 50)
    return _archive("fifty", [Lake(f"lake-{n}", x[n], y[n], radii[n], seed=n) for n in range(50)], 6)


def _archive(name: str, lakes: Sequence[Lake], dates: int) -> Archive:
    folder = FOLDER / name
    if not (folder / "items.json").exists():
        times = [
            datetime(2023, 1, 15, 10, tzinfo=UTC) + timedelta(days=n * 360 / dates) for n in range(dates)
        ]
        write_outlines(folder / "lakes.geojson", lakes, GRID.crs)
        write_archive(folder, GRID, lakes, times, BANDS)
    items = json.loads((folder / "items.json").read_text())["features"]
    for asset in (asset for item in items for asset in item["assets"].values()):
        asset["href"] = str(folder / asset["href"])
        asset.setdefault("raster:bands", [{"nodata": 0, "data_type": "uint8"}])
    return Archive(items, folder / "lakes.geojson", lakes)
