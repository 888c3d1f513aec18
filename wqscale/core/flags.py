"""Why a pixel has no value, or why its value deserves care."""

from enum import IntFlag
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Flag(IntFlag):
    """The bits of every flags layer. They are stored in series, so a bit never changes its meaning."""

    NO_DATA = 1 << 0
    OUTSIDE = 1 << 1
    CLOUD = 1 << 2
    CLOUD_MARGIN = 1 << 3
    SHADOW = 1 << 4
    CIRRUS = 1 << 5
    SNOW_ICE = 1 << 6
    SATURATED = 1 << 7
    LAND = 1 << 8
    NOT_VEGETATION = 1 << 9
    SCUM = 1 << 10
    DARK = 1 << 11
    NO_RETRIEVAL = 1 << 12
    SHORE = 1 << 13
    GLINT = 1 << 14
    OUT_OF_DOMAIN = 1 << 15

    @property
    def label(self) -> str:
        return str(self.name).lower()


ADVISORY = Flag.SHORE | Flag.GLINT | Flag.OUT_OF_DOMAIN
"""Flags that leave the value in place."""

MASKING = ~ADVISORY
"""Flags that blank the pixel."""


def flag_where(condition: NDArray[np.bool_], flag: Flag) -> NDArray[np.uint16]:
    return condition * np.uint16(flag)


def has_flag(flags: NDArray[np.uint16], flag: Flag) -> NDArray[np.bool_]:
    return flags & np.uint16(flag) != 0


def is_clear(flags: NDArray[np.uint16]) -> NDArray[np.bool_]:
    return flags & np.uint16(MASKING) == 0


@cache
def main_reason(flags: int) -> Flag | None:
    """Why a pixel is blank: the first of its masking flags."""
    return next(iter(Flag(flags) & MASKING), None)


def cf_attributes() -> dict[str, Any]:
    """The CF attributes that describe a flags layer."""
    return {
        "flag_masks": np.array([flag.value for flag in Flag], np.uint16),
        "flag_meanings": " ".join(flag.label for flag in Flag),
    }
