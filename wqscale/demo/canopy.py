"""A simulated stand of mangroves, seen by Sentinel-2 and by Zhuhai-1 OHS."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from wqscale.core.files import as_path, write_csv, write_json
from wqscale.core.grid import Grid, to_lonlat
from wqscale.core.sensors import get_sensor
from wqscale.demo import optics
from wqscale.demo.archive import METRES, coarsened, pixel_centres, stac_item, write_asset
from wqscale.demo.lake import Lake, waves
from wqscale.demo.products import digital_numbers, seen_in, write_raster
from wqscale.demo.study import LABORATORY_ERROR, write_outlines

GRID = Grid("EPSG:32649", 300_000.0, 2_400_000.0, 10.0, 10.0, 96, 96)
STAND = Lake("Simulated Stand", 300_480, 2_399_520, 450)
"""Only its outline is used."""
SENTINEL_2_TIME, OHS_DAY = datetime(2020, 11, 5, 3, 20, tzinfo=UTC), "20201109"
ANGLES = {"view:sun_elevation": 50, "view:sun_azimuth": 160, "view:incidence_angle": 5, "view:azimuth": 105}
PLOTS = 219
CREEK_METRES = 25


def canopy_chlorophyll(x: Any, y: Any) -> Any:
    """ug cm-2"""
    return 30 + 200 * _greenness(x, y) ** 1.5


def in_creek(x: Any, y: Any) -> Any:
    return np.abs(y - STAND.y - 100 * np.sin((x - STAND.x) / 150)) < CREEK_METRES


def write_canopy(folder: Path) -> None:
    """Write `stand.geojson`, `plots.csv`, `sentinel-2/items.json` with its bands, and `ohs/`."""
    x, y = pixel_centres(GRID)
    greenness, creek = _greenness(x, y), in_creek(x, y)
    # Crowns shade each other, which darkens every band and says nothing of chlorophyll.
    light = 1 + 0.08 * waves(np.random.default_rng(2), x, y, 60)

    def spectrum(nm: float) -> Any:
        leaves = light * optics.canopy_reflectance(nm, greenness)
        return np.where(creek, optics.water_reflectance(nm, 5, 20), leaves)

    ohs = digital_numbers(seen_in(get_sensor("zhuhai-1").bands, spectrum))
    write_raster(folder / "ohs" / f"{OHS_DAY}.tif", ohs, GRID)
    _write_sentinel_2(folder / "sentinel-2", seen_in(get_sensor().bands, spectrum, seed=1))
    write_outlines(folder / "stand.geojson", [STAND], GRID.crs)
    write_csv(as_path(folder / "plots.csv"), _plots(x[~creek], y[~creek]))


def _greenness(x: Any, y: Any) -> Any:
    return 0.6 + 0.35 * np.tanh(0.6 * waves(np.random.default_rng(1), x, y, 150))


def _write_sentinel_2(folder: Path, layers: Any) -> None:
    assets = {}
    for band, fine in zip(get_sensor().band_names, layers, strict=True):
        seen = coarsened(fine, METRES.get(band, 60))
        assets[band] = write_asset(folder, f"{band}.tif", digital_numbers(seen).astype(np.uint16), GRID)
        assets[band]["raster:bands"] = [{"nodata": 0, "data_type": "uint16", "scale": 0.0001, "offset": 0}]
    properties = {"description": "Simulated data", "s2:processing_baseline": "02.14", **ANGLES}
    item = stac_item("SIMULATED_L2A", SENTINEL_2_TIME, GRID, assets, properties)
    write_json(as_path(folder / "items.json"), {"type": "FeatureCollection", "features": [item]})


def _plots(x: Any, y: Any) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    inside = np.flatnonzero(shapely.contains_xy(STAND.outline.buffer(-20), x, y))
    chosen = rng.choice(inside, PLOTS, replace=False)
    x, y = x[chosen], y[chosen]
    lon, lat = to_lonlat(GRID.crs, x, y)
    dates = [SENTINEL_2_TIME.date() + timedelta(days=int(days)) for days in rng.choice([-60, 10, 75], PLOTS)]
    measured = canopy_chlorophyll(x, y) * rng.lognormal(0, LABORATORY_ERROR, PLOTS)
    return pd.DataFrame(
        {"date": dates, "lon": lon.round(6), "lat": lat.round(6), "canopy_chlorophyll": measured.round(1)}
    )
