"""Simulated images of any sensor, each a single raster as a correction program would write it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray

from wqscale.core.grid import Grid
from wqscale.core.sensors import Band
from wqscale.demo.archive import SENSOR_NOISE

Spectrum = Callable[[float], NDArray[np.float64]]
"""Every pixel's reflectance at a wavelength in nm."""

DRIVERS = {".tif": "GTiff", ".dat": "ENVI"}


def seen_in(bands: Sequence[Band], spectrum: Spectrum, seed: int = 0) -> NDArray[np.float64]:
    """`(band, y, x)` reflectance: the mean across each band's width, with the sensor's noise."""
    across = np.linspace(-0.4, 0.4, 5)
    layers = np.array([np.mean([spectrum(b.centre + step * b.width) for step in across], 0) for b in bands])
    return layers + np.random.default_rng(seed).normal(0, SENSOR_NOISE, layers.shape)


def digital_numbers(reflectance: NDArray[np.float64]) -> NDArray[np.int16]:
    return np.round(reflectance * 10_000).clip(1).astype(np.int16)


def write_raster(path: Path, layers: NDArray[Any], grid: Grid, names: Sequence[str] = ()) -> None:
    """A GeoTIFF or an ENVI file, by the suffix. Without `names`, only their order tells the layers apart."""
    path.parent.mkdir(parents=True, exist_ok=True)
    layout = {"width": grid.width, "height": grid.height, "count": len(layers), "dtype": layers.dtype}
    with rasterio.open(
        path, "w", DRIVERS[path.suffix], crs=grid.crs, transform=grid.transform, **layout
    ) as file:
        file.write(layers)
        for number, name in enumerate(names, 1):
            file.set_band_description(number, name)
