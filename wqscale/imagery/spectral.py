"""Telling water, scum, land and cloud apart by reflectance, where a classification is absent or in doubt."""

from collections.abc import Container, Mapping

import numpy as np
from numpy.typing import NDArray

from wqscale.core.flags import Flag, flag_where, has_flag
from wqscale.core.grid import Grid
from wqscale.core.sensors import Sensor
from wqscale.features.preparation import Layer
from wqscale.imagery.masks import Flags, Mask, dilate, pixels_in

SHADOW_REACH_METRES = 1000
SMALLEST_CLOUD_METRES = 80
"""Narrower bright things are roofs, beaches and ships; narrower shadows are those of bridges."""

_STAND_INS = {
    "green": ("green",),
    "red": ("red",),
    "nir": ("nir", "nir08", "rededge3"),
    "swir": ("swir16", "swir22"),
}


def bands_to_test(sensor: Sensor, available: Container[str], surface: str) -> dict[str, str]:
    """The band for each part of the test; empty when the imagery lacks an essential one."""
    found = {}
    for part, roles in _STAND_INS.items():
        held = [sensor.roles[role] for role in roles if sensor.roles.get(role, "") in available]
        if held:
            found[part] = held[0]
    essential = {"red", "nir"} if surface == "vegetation" else {"green", "nir"}
    return found if essential <= set(found) else {}


def surface_flags(bands: Mapping[str, Layer], surface: str) -> Flags:
    """Pointwise: 0 on the mapped surface, else LAND, SCUM, NOT_VEGETATION or NO_DATA."""
    missing = np.isnan(sum(bands.values()))
    if surface == "vegetation":
        green_enough = bands["nir"] - bands["red"] > 0.3 * np.abs(bands["nir"] + bands["red"])  # NDVI > 0.3
        flags = flag_where(~green_enough, Flag.NOT_VEGETATION)
    else:
        scum = _is_scum(bands)
        flags = flag_where(scum, Flag.SCUM) | flag_where(~scum & ~_is_water(bands), Flag.LAND)
    flags[missing] = Flag.NO_DATA
    return flags


def _is_water(bands: Mapping[str, Layer]) -> Mask:
    green, nir = bands["green"], bands["nir"]
    visible = np.maximum(green, bands.get("red", green))
    if "swir" not in bands:
        return (nir < visible) | (nir < 0.04)
    swir = bands["swir"]
    # Both water indices must agree: either alone lets in bridges or roofs. Glint changes neither sign.
    usual = (green > nir) & (green > swir)
    # Sediment and algae lift the near infrared above green, but water stays black beyond it.
    turbid_or_blooming = (swir < 0.05) & (swir < 0.3 * np.maximum(nir, visible))
    dark = (swir < 0.02) & (nir < 0.04)
    return usual | turbid_or_blooming | dark


def _is_scum(bands: Mapping[str, Layer]) -> Mask:
    """A leaf's near infrared over the SWIR of water. Plants on land are far brighter in SWIR."""
    nir = bands["nir"]
    if "swir" not in bands or "red" not in bands:
        return np.zeros(nir.shape, bool)
    leafy = (nir > 0.06) & (nir > 2 * bands["red"]) & (nir > bands["green"])
    return leafy & (bands["swir"] < 0.3 * nir) & (bands["swir"] < 0.1)


def context(grid: Grid) -> int:
    """How many pixels beyond a window `classify` must see."""
    return pixels_in(SHADOW_REACH_METRES, grid) + 4 * pixels_in(SMALLEST_CLOUD_METRES / 2, grid)


def classify(bands: Mapping[str, Layer], grid: Grid, surface: str) -> Flags:
    """Flags for a dense window of a scene that has no classification."""
    flags = surface_flags(bands, surface)
    visible = bands["green" if "green" in bands else "red"]
    bright = (visible > 0.2) & (bands["nir"] > 0.2)
    if "swir" in bands:
        ice = bright & (visible > 0.3) & (bands["swir"] < 0.1)
        flags[ice] = Flag.SNOW_ICE
        # Cloud is white, where bare ground grows brighter toward SWIR.
        bright &= (bands["swir"] > 0.15) & (bands["swir"] < 1.5 * visible)
    cloud = _wide_parts(bright, grid)
    flags[cloud] = Flag.CLOUD
    if surface == "water" and "swir" in bands:
        flags[_structures(bands["swir"], flags, grid)] = Flag.LAND
    if cloud.any():
        flags[_wide_parts(_shadow(visible, flags, grid), grid)] = Flag.SHADOW
    return flags


def _wide_parts(mask: Mask, grid: Grid) -> Mask:
    radius = pixels_in(SMALLEST_CLOUD_METRES / 2, grid)
    return dilate(~dilate(~mask, radius), radius)


def _shadow(visible: Layer, flags: Flags, grid: Grid) -> Mask:
    """Near a cloud, and under half as bright as the same surface around it."""
    reach = pixels_in(SHADOW_REACH_METRES, grid)
    darker = visible < _mean_nearby(visible, flags == 0, reach // 2) / 2
    return (flags == 0) & darker & dilate(has_flag(flags, Flag.CLOUD), reach)


def _structures(swir: Layer, flags: Flags, grid: Grid) -> Mask:
    """Bridges, boats and banks too narrow to fill a pixel: they stand out from the water around in SWIR."""
    around = _mean_nearby(swir, flags == 0, pixels_in(SMALLEST_CLOUD_METRES, grid))
    return (flags == 0) & (swir > around + 0.015) & (swir > 1.5 * around)


def _mean_nearby(values: Layer, usable: Mask, radius: int) -> NDArray[np.float64]:
    # Whole numbers add exactly, so the result is the same wherever the window starts.
    counts = np.where(usable, np.clip(values, -10, 10) * 10_000, 0).astype(np.int64)
    return _box_sums(counts, radius) / np.maximum(_box_sums(usable, radius), 1) / 10_000


def _box_sums(values: NDArray[np.int64] | Mask, radius: int) -> NDArray[np.int64]:
    side = 2 * radius + 1
    total = np.pad(values, (radius + 1, radius)).cumsum(0, np.int64).cumsum(1)
    return total[side:, side:] - total[:-side, side:] - total[side:, :-side] + total[:-side, :-side]
