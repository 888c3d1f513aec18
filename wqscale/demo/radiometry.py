"""Two simulated days with a radiometer on a boat, and images corrected for water as C2RCC writes them."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wqscale.core.files import as_path, write_csv
from wqscale.core.grid import LONLAT, transformer
from wqscale.core.sensors import get_sensor
from wqscale.demo import optics
from wqscale.demo.archive import Scene
from wqscale.demo.products import seen_in, write_raster
from wqscale.demo.study import GRID, LABORATORY_ERROR, LAKE, field_samples, write_outlines

DAYS = (datetime(2022, 5, 20, 10, 20, tzinfo=UTC), datetime(2022, 9, 22, 10, 20, tzinfo=UTC))
SITES, SCANS = 20, 3
WAVELENGTHS = np.arange(380, 951, 2.0)
SKY_REFLECTED = 0.028
C2RCC_BANDS = ("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8A")
CORRECTION_ERROR = 0.15
"""By how much an image is too bright or too dark, in every band alike."""


def write_radiometry(folder: Path) -> None:
    """Write `water.geojson`, `samples.csv`, `spectra.csv`, and each day's image of Rrs under `c2rcc/`."""
    rng = np.random.default_rng(0)
    samples = field_samples(LAKE, GRID.crs, DAYS, SITES)
    cod = oxygen_demand(samples["chl_a"]) * rng.lognormal(0, LABORATORY_ERROR, len(samples))
    write_csv(as_path(folder / "samples.csv"), samples.assign(cod=cod.round(2)))
    write_csv(as_path(folder / "spectra.csv"), _scans(samples, rng))
    write_outlines(folder / "water.geojson", [LAKE], GRID.crs)
    bands = [get_sensor().band(name) for name in C2RCC_BANDS]
    for day, error in zip(DAYS, (CORRECTION_ERROR, -CORRECTION_ERROR), strict=True):
        scene = Scene.at(day, GRID, [LAKE], cloudy=False)
        contents = {"chlorophyll": scene.chlorophyll, "suspended": scene.suspended}
        water = seen_in(bands, partial(optics.water_reflectance, **contents, dissolved=scene.dissolved))
        rrs = np.where(scene.water, water * (1 + error) / np.pi, np.nan).astype(np.float32)
        write_raster(folder / "c2rcc" / f"{day:%Y%m%d}.tif", rrs, GRID, [f"rrs_{b}" for b in C2RCC_BANDS])


def oxygen_demand(chlorophyll: Any) -> Any:
    """mg/L. It has no colour of its own: here it simply follows the algae."""
    return 1.0 + 0.12 * chlorophyll


def _scans(samples: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The three channels of every scan, under a sky whose brightness drifts."""
    x, y = transformer(LONLAT, GRID.crs).transform(samples["lon"], samples["lat"])
    days = {day.date(): day for day in DAYS}
    scans = []
    for site, date, *place in zip(samples["site"], samples["date"], x, y, strict=True):
        day = days[date]
        contents = LAKE.chlorophyll(day, *place), LAKE.suspended(day, *place), LAKE.dissolved(day)
        rrs = optics.water_reflectance(WAVELENGTHS, *contents) / np.pi
        for _ in range(SCANS):
            sun = rng.uniform(900, 1300) * np.exp(-0.5 * ((WAVELENGTHS - 520) / 400) ** 2)
            sky = 0.04 * sun * (WAVELENGTHS / 500) ** -3
            total = rrs * sun * rng.normal(1, 0.03) + SKY_REFLECTED * sky
            channels = {"Lt": total.round(4), "Lsky": sky.round(3), "Ed": sun.round(2)}
            scans.append(pd.DataFrame({"site": site, "date": date, "wavelength": WAVELENGTHS, **channels}))
    return pd.concat(scans, ignore_index=True)
