"""The first step of features: glint correction and normalisation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import InputError, unknown
from wqscale.core.sensors import Sensor

Glint = Literal["auto", "swir", "none"]
Layer = NDArray[np.float32]

# Light from the shore lifts a lake's SWIR to about 0.01 but hardly touches the visible bands, so
# subtracting it does harm. `auto` fades the correction in between these two levels.
GLINT_ONSET, GLINT_CERTAIN = 0.015, 0.025
GLINT_NOTICEABLE = 0.004
# Glint is nearly as bright at 2200 nm as at 1600 nm; vegetation and soil are much darker there.
SHORE_SLOPE, GLINT_SLOPE = 0.65, 0.8


@dataclass(frozen=True)
class Preparation:
    """What is done to plain reflectance before any expression sees it. A model stores its own."""

    glint: Glint = "none"
    swir: tuple[str, ...] = ()
    """The bands that measure glint, shortest first. They are left as they are."""
    normalise: tuple[str, ...] = ()
    """The bands whose mean divides every band."""

    @classmethod
    def for_bands(
        cls, sensor: Sensor, bands: Iterable[str], glint: str = "auto", normalise: bool = False
    ) -> Self:
        """The preparation that data holding `bands` allows. Without SWIR, `auto` corrects nothing."""
        if glint not in ("auto", "swir", "none"):
            raise unknown("glint correction", glint, ("auto", "swir", "none"))
        held = [band for band in sensor.band_names if band in set(bands)]
        swir = swir_bands(sensor, held)
        if glint == "swir" and not swir:
            raise InputError("`glint: swir` needs a short-wave infrared band, and there is none; use `none`")
        shared = tuple(band for band in held if band not in swir) if normalise else ()
        if glint == "none" or not swir:
            return cls(normalise=shared)
        return cls("swir" if glint == "swir" else "auto", swir, shared)

    def apply(self, bands: Mapping[str, Layer]) -> dict[str, Layer]:
        prepared = dict(bands)
        if self.swir:
            swir = [bands[name] for name in self.swir]
            glint = real_glint(swir) if self.glint == "auto" else _darkest(swir)
            prepared |= {name: band - glint for name, band in bands.items() if name not in self.swir}
        if self.normalise:
            mean = reduce(np.add, (prepared[name] for name in self.normalise)) / len(self.normalise)
            prepared = {name: np.divide(band, mean) for name, band in prepared.items()}
        return prepared


def swir_bands(sensor: Sensor, bands: Iterable[str]) -> tuple[str, ...]:
    candidates = sensor.roles.get("swir16"), sensor.roles.get("swir22")
    return tuple(band for band in candidates if band in set(bands) and band)


def real_glint(swir: list[Layer]) -> Layer:
    """The part of SWIR reflectance that is glint: bright enough, and spectrally flat."""
    level = _darkest(swir)
    glint = level * _ramp(level, GLINT_ONSET, GLINT_CERTAIN)
    if len(swir) == 2:
        glint *= _ramp(np.divide(swir[1], np.maximum(swir[0], GLINT_ONSET)), SHORE_SLOPE, GLINT_SLOPE)
    return glint


def shows_glint(swir: list[Layer]) -> NDArray[np.bool_]:
    """Whether there is glint that matters, bright enough to correct or not."""
    if len(swir) == 1:
        return swir[0] > GLINT_ONSET
    return (swir[1] > GLINT_NOTICEABLE) & (swir[1] > GLINT_SLOPE * swir[0])


def _darkest(swir: list[Layer]) -> Layer:
    return np.maximum(reduce(np.minimum, swir), np.float32(0))


def _ramp(values: Layer, start: float, end: float) -> Layer:
    return np.clip((values - np.float32(start)) * np.float32(1 / (end - start)), 0, 1)
