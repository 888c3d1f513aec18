"""Simulated studies of awkward shapes, at any number of passes. Their scenes are kept in .benchmarks/."""

import json
import os
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from shapely.geometry import mapping

from benchmarks.archives import FOLDER
from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.core.sensors import get_sensor
from wqscale.demo.archive import Scene, stac_item, write_archive
from wqscale.demo.lake import Lake
from wqscale.demo.study import TIMES, field_samples
from wqscale.imagery.area import reproject

SCENES = FOLDER / "wide"
SEED = 11
DISTINCT = TIMES[3:9]
"""The scenes that are simulated. Further passes are the same files under later dates."""

# Just east of 12 E, where zone 33 begins.
TILE = Grid("EPSG:32633", 272_040.0, 5_220_000.0, 10.0, 10.0, 1560, 1560)
LAKE = Lake("lake", 279_840, 5_212_200, 7000, seed=SEED)

Settings = dict[str, Any]
FORMULA = {"chl_a": {"formula": "chl_gons"}}


def _tile(name: str, grid: Grid) -> list[dict[str, Any]]:
    """The assets of each simulated scene of one tile, whose lake lies where `LAKE` does."""
    folder = SCENES / name
    if not (folder / "items.json").exists():
        x, y = transformer(TILE.crs, grid.crs).transform(LAKE.x, LAKE.y)
        write_archive(folder, grid, [Lake(name, x, y, LAKE.radius, seed=SEED)], DISTINCT, seed=SEED)
    return [
        {band: asset | {"href": str(folder / asset["href"])} for band, asset in item["assets"].items()}
        for item in json.loads((folder / "items.json").read_text())["features"]
    ]


def _time(number: int) -> datetime:
    return DISTINCT[number % len(DISTINCT)] + timedelta(days=182 * (number // len(DISTINCT)))


def _study(
    folder: Path,
    passes: int,
    tiles: dict[str, Grid],
    outline: shapely.Geometry = LAKE.outline,
    **imagery: Any,
) -> Settings:
    items = []
    for name, grid in tiles.items():
        scenes = _tile(name, grid)
        items += [
            stac_item(f"{name}-{n}", _time(n), grid, scenes[n % len(scenes)], {"grid:code": name})
            for n in range(passes)
        ]
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    (folder / "lake.geojson").write_text(json.dumps(mapping(reproject(outline, TILE.crs, LONLAT))))
    return {"area": "lake.geojson", "imagery": {"source": "items.json", **imagery}, "targets": FORMULA}


def sampled_lake(folder: Path, passes: int) -> Settings:
    """With twelve samples from each pass."""
    visits = field_samples(LAKE, TILE.crs, DISTINCT, sites=12).groupby("date")
    rows = [list(visits)[n % len(DISTINCT)][1].assign(date=_time(n).date()) for n in range(passes)]
    text = "".join(part.to_csv(index=False, header=not n) for n, part in enumerate(rows))
    (folder / "samples.csv").write_text(text)
    trained = {"samples": {"path": "samples.csv"}, "targets": {"chl_a": {"units": "mg m-3"}}}
    return _study(folder, passes, {"whole": TILE}) | trained


def hyperspectral(folder: Path, passes: int) -> Settings:
    """One file of 32 bands for each pass, with no classification."""
    sensor, first = get_sensor("zhuhai-1"), SCENES / "hyperspectral.tif"
    if not first.exists():
        scene = Scene.at(DISTINCT[0], TILE, [LAKE], SEED)
        noise = np.random.default_rng(SEED).normal(0, 4, TILE.shape)
        bands = np.stack(
            [(scene.reflectance(b.centre) * 1e4 + noise).clip(1).astype("u2") for b in sensor.bands]
        )
        place = {"width": TILE.width, "height": TILE.height, "crs": TILE.crs, "transform": TILE.transform}
        with rasterio.open(first, "w", "COG", count=32, dtype="uint16", compress="DEFLATE", **place) as file:
            file.write(bands)
    for number in range(passes):
        os.symlink(first, folder / f"{_time(number):%Y%m%d}.tif")
    _study(folder, 0, {})
    imagery = {"source": "*.tif", "sensor": sensor.name, "scale": 1e-4}
    mean = " + ".join(sensor.band_names)
    return {"area": "lake.geojson", "imagery": imagery, "targets": {"mean": {"formula": f"({mean}) / 32"}}}


def _western_zone() -> Grid:
    x, y = transformer(TILE.crs, "EPSG:32632").transform(TILE.west, TILE.north)
    return Grid("EPSG:32632", x // 60 * 60, y // 60 * 60 + 600, 10.0, 10.0, 900, 1680)


_EAST = TILE.window(0, 720, 1560, 840)
_POND = shapely.Point(TILE.centres(1024, 1024)).buffer(250)

STUDIES: dict[str, Callable[[Path, int], Settings]] = {
    "lake": partial(_study, tiles={"whole": TILE}),
    "pond": partial(_study, tiles={"whole": TILE}, outline=_POND),
    "tiles": partial(_study, tiles={"west": TILE.window(0, 0, 1560, 840), "east": _EAST}),
    "zones": partial(_study, tiles={"zone-32": _western_zone(), "east": _EAST}),
    "coarse": partial(_study, tiles={"whole": TILE}, resolution=30),
    "hyperspectral": hyperspectral,
    "sampled": sampled_lake,
}
