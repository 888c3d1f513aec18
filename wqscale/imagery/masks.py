"""Flags from a product's own classification, and from the outline of the water body."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio.features
import shapely
from numpy.typing import NDArray

from wqscale.core.flags import Flag, flag_where, has_flag
from wqscale.core.grid import Grid
from wqscale.imagery.area import WaterBody
from wqscale.imagery.lookups import Mask

Flags = NDArray[np.uint16]

SHORE_METRES = 30
OTHER_SURFACE = {"water": Flag.LAND, "vegetation": Flag.NOT_VEGETATION}
"""The flag of a pixel that is not the surface being mapped."""

_RASTERIZING = threading.Lock()  # rasterio swaps the process's warning filters while it works

_SCL_FLAGS = {
    0: Flag.NO_DATA,
    1: Flag.SATURATED,
    3: Flag.SHADOW,
    8: Flag.CLOUD,
    9: Flag.CLOUD,
    10: Flag.CIRRUS,
    11: Flag.SNOW_ICE,
}
_SCL_SURFACES = {"vegetation": 4, "water": 6}
_LANDSAT_BITS = {0: Flag.NO_DATA, 2: Flag.CIRRUS, 3: Flag.CLOUD, 4: Flag.SHADOW, 5: Flag.SNOW_ICE}
_LANDSAT_WATER_BIT = 7
_UDM2_LAYERS = {2: Flag.SNOW_ICE, 3: Flag.SHADOW, 4: Flag.CIRRUS, 5: Flag.CIRRUS, 6: Flag.CLOUD}


def _sentinel_2(classes: NDArray[Any], surface: str) -> Flags:
    table = np.full(256, Flag.NO_DATA, np.uint16)
    table[:12] = [_SCL_FLAGS.get(number, OTHER_SURFACE[surface]) for number in range(12)]
    table[_SCL_SURFACES[surface]] = 0
    return table.take(
        classes if classes.dtype == np.uint8 else np.nan_to_num(classes).clip(0, 255).astype(np.uint8)
    )


def _landsat(bits: NDArray[Any], surface: str) -> Flags:
    bits = bits.astype(np.uint16)
    flags = np.bitwise_or.reduce(
        [flag_where(bits >> bit & 1 == 1, flag) for bit, flag in _LANDSAT_BITS.items()]
    )
    known = (bits >> _LANDSAT_WATER_BIT & 1 == 1) & (surface == "water")
    return flags | flag_where((flags == 0) & ~known, OTHER_SURFACE[surface])


def _udm2(layers: NDArray[Any], surface: str) -> Flags:
    flags = np.bitwise_or.reduce([flag_where(layers[n - 1] == 1, flag) for n, flag in _UDM2_LAYERS.items()])
    flags |= flag_where(layers[7] & 1 == 1, Flag.NO_DATA)
    return flags | flag_where(flags == 0, OTHER_SURFACE[surface])


SCHEMES: dict[str, Callable[[NDArray[Any], str], Flags]] = {
    "scl": _sentinel_2,
    "qa_pixel": _landsat,
    "udm2": _udm2,
}
"""From stored classes to flags. What a scheme does not call the mapped surface is tested spectrally later."""


def pixels_in(metres: float, grid: Grid) -> int:
    return math.ceil(metres / grid.metres - 1e-6)


def surroundings(grid: Grid, cloud_margin: float) -> int:
    """How many pixels beyond a window `add_margins` must see."""
    return pixels_in(max(cloud_margin, SHORE_METRES), grid)


def add_margins(flags: Flags, grid: Grid, cloud_margin: float) -> Flags:
    """Flag what lies near cloud or its shadow, and water that lies near land."""
    cloud = has_flag(flags, Flag.CLOUD | Flag.SHADOW)
    shore = (flags == 0) & dilate(has_flag(flags, Flag.LAND), pixels_in(SHORE_METRES, grid))
    margin = dilate(cloud, pixels_in(cloud_margin, grid)) & ~cloud
    return flags | flag_where(margin, Flag.CLOUD_MARGIN) | flag_where(shore, Flag.SHORE)


def dilate(mask: Mask, pixels: int) -> Mask:
    """Grow a mask in all eight directions. Doubling shifts take a tenth of SciPy's time on a block."""
    grown = mask.copy()
    if mask.any():
        for view in (grown, grown.T):
            reach = 0
            while reach < pixels:
                shift = min(reach + 1, pixels - reach)
                view[shift:] |= view[:-shift]
                view[:-shift] |= view[shift:]
                reach += shift
    return grown


@lru_cache(maxsize=64)
def outline_flags(body: WaterBody, grid: Grid) -> Flags:
    """OUTSIDE and SHORE over a window of the water body's grid. A pixel is inside if its centre is."""
    reach = pixels_in(SHORE_METRES, grid) if body.outlined else 0
    padded = grid.padded(reach)
    outline = shapely.clip_by_rect(body.projected(grid.crs), *padded.padded(2).bounds)
    outside = np.ones(padded.shape, bool)
    if not outline.is_empty:
        with _RASTERIZING:
            outside = rasterio.features.geometry_mask([outline], padded.shape, padded.transform)
    flags = flag_where(outside, Flag.OUTSIDE) | flag_where(dilate(outside, reach) & ~outside, Flag.SHORE)
    return np.ascontiguousarray(flags[grid.slices_in(padded)])
