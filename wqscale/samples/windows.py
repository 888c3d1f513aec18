"""The pixels around samples, read directly and reduced to one spectrum each."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import ReadError
from wqscale.core.flags import ADVISORY, Flag, has_flag, is_clear, main_reason
from wqscale.core.grid import Grid
from wqscale.imagery.ahead import fetch_ahead
from wqscale.imagery.area import WaterBody
from wqscale.imagery.lookups import Index
from wqscale.imagery.masks import outline_flags
from wqscale.imagery.observe import Rules, observe
from wqscale.imagery.pixels import Pixels
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass

OUTLIER_DEVIATIONS = 1.5
DARK_WATER = 0.02
"""Variation is measured against at least this reflectance, or sensor noise would fail every dark lake."""
_NOT_THE_SURFACE = Flag.OUTSIDE | Flag.LAND | Flag.NOT_VEGETATION


class Spectrum(NamedTuple):
    status: str
    bands: dict[str, float]
    n_pixels: int
    cv: float
    flags: str
    """The advisory flags of the pixels used."""


class Windows(NamedTuple):
    """Samples of one water body that lie near one another, as `(row, col)` on its grid."""

    overpass: Overpass
    body: WaterBody
    grid: Grid
    centres: Index


def read_windows(
    groups: list[Windows], rules: Rules, side: int, max_cv: float
) -> list[list[Spectrum] | ReadError]:
    """A spectrum for each centre of each group, through one reader, so that they share its files."""
    results: list[list[Spectrum] | ReadError] = []
    with Reader() as reader:
        places = [_pixels(group, side) for group in groups]
        fetch_ahead(reader, groups[0].overpass.tiles[0], places, rules.sensor.band_names, rules)
        for group, pixels in zip(groups, places, strict=True):
            try:
                results.append(_read_group(reader, group, pixels, rules, max_cv))
            except ReadError as error:
                results.append(error)
    return results


def _pixels(group: Windows, side: int) -> Pixels:
    """Those of each window in turn."""
    top, left = group.centres.min(0) - side // 2
    window = group.grid.window(top, left, *(np.ptp(group.centres, axis=0) + side))
    down, across = np.divmod(np.arange(side * side), side)
    corners = group.centres - group.centres.min(0)
    return Pixels(window, (corners[:, :1] + down).ravel(), (corners[:, 1:] + across).ravel())


def _read_group(
    reader: Reader, group: Windows, pixels: Pixels, rules: Rules, max_cv: float
) -> list[Spectrum]:
    overpass, body, _, centres = group
    names = [band for band in rules.sensor.band_names if band in overpass.bands]
    outline = outline_flags(body, pixels.grid)[pixels.rows, pixels.cols]
    seen = observe(reader, overpass.tiles, pixels, outline, names, rules)
    values = np.stack([seen.spread(name).reshape(len(centres), -1) for name in names])
    visible = [470 < rules.sensor.band(name).centre < 710 for name in names]
    values[:, np.isnan(values[0]).all(axis=1)] = 0  # windows with no pixel left, which their flags will fail
    medians = np.nanmedian(values, axis=2)
    variation = np.median(_variation(values[visible] if any(visible) else values), axis=0)
    return [
        _judge(flags, dict(zip(names, median.tolist(), strict=True)), float(cv), max_cv)
        for flags, median, cv in zip(seen.flags.reshape(len(centres), -1), medians.T, variation, strict=True)
    ]


def _variation(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each band's coefficient of variation in each window, without outliers (Bailey and Werdell 2006)."""
    mean, deviation = np.nanmean(values, 2, keepdims=True), np.nanstd(values, 2, keepdims=True)
    kept = np.where(np.abs(values - mean) <= OUTLIER_DEVIATIONS * deviation + 1e-7, values, np.nan)
    return np.nanstd(kept, 2) / np.maximum(np.nanmean(kept, 2), DARK_WATER)


def _judge(flags: NDArray[np.uint16], bands: dict[str, float], cv: float, max_cv: float) -> Spectrum:
    clear = is_clear(flags)
    # Land does not count against a window, or nothing near a shore or in a narrow river would match.
    elsewhere = has_flag(flags, _NOT_THE_SURFACE)
    n_pixels = int(clear.sum())
    too_little_water = (~elsewhere).sum() < math.ceil(len(flags) / 5)
    if too_little_water or n_pixels < max(math.ceil(len(flags) / 5), (~elsewhere).sum() / 2):
        blamed = flags[elsewhere if too_little_water else ~clear & ~elsewhere]
        reason = Counter(map(main_reason, blamed.tolist())).most_common(1)[0][0]
        assert reason
        return Spectrum("outside_area" if reason is Flag.OUTSIDE else reason.label, {}, n_pixels, np.nan, "")
    advice = " ".join(flag.label for flag in Flag(int(np.bitwise_or.reduce(flags[clear]))) & ADVISORY)
    return Spectrum("patchy" if cv > max_cv else "ok", bands, n_pixels, cv, advice)
