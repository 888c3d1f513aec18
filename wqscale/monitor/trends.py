"""Whether a water body is changing, how fast, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wqscale.monitor import kendall

RISING, FALLING, NO_TREND = "rising", "falling", "no trend detected"
TOO_SHORT, NOT_OBSERVED = "too short a record", "not observed"
SHORTEST_SPAN = pd.Timedelta(days=3 * 365)
"""For a slope to be stated at all."""
SLOPES_AT_ONCE = 1 << 20
"""Bounds a task's memory, since a pixel's pairs grow with the square of the years."""


@dataclass(frozen=True)
class Trend:
    """Slopes are in the target's units, and intervals cover 95%."""

    slope_per_year: float = np.nan
    slope_low: float = np.nan
    slope_high: float = np.nan
    p: float = np.nan
    q: float = np.nan
    """`p`, adjusted for the number of water bodies tested."""
    trend: str = NOT_OBSERVED
    percent_per_year: float = np.nan
    """The same slope of the logarithms, where all values are positive."""
    percent_low: float = np.nan
    percent_high: float = np.nan
    years: int = 0
    months: int = 0


def trend_of(months: pd.DataFrame) -> Trend:
    """The trend of a `monthly` table, judged as if it were the only one."""
    if months.empty:
        return Trend()
    times = pd.DatetimeIndex(months["time"])
    values, when = kendall.by_year_and_month(months["value"].to_numpy(float), times)
    found = Trend(trend=TOO_SHORT, years=len(when), months=len(months))
    if times.max() - times.min() < SHORTEST_SPAN:
        return found
    slopes = kendall.pair_slopes(values, when)
    found = replace(found, slope_per_year=float(kendall.sen_slope(slopes)))
    if not kendall.is_testable(values, slopes):
        return found
    low, high = kendall.slope_interval(slopes)
    found = replace(
        found, slope_low=low, slope_high=high, p=float(kendall.shuffled_p(kendall.votes_of(slopes)))
    )
    if np.nanmin(values) > 0:
        growth = kendall.pair_slopes(np.log(values), when)
        rate, low, high = (
            100 * math.expm1(each) for each in (kendall.sen_slope(growth), *kendall.slope_interval(growth))
        )
        found = replace(found, percent_per_year=rate, percent_low=low, percent_high=high)
    return _judged(found, found.p, kendall.ALPHA)


def pixel_trends(months: kendall.Floats, times: pd.DatetimeIndex) -> kendall.Floats:
    """The slope and p, `(2, y, x)`, of `(month, y, x)` maps. NaN where the record is too short."""
    flat = months.reshape(len(months), -1)
    found = np.full((2, flat.shape[1]), np.nan, np.float32)
    years = times.year.nunique()
    water = np.flatnonzero(np.isfinite(flat).sum(0) >= kendall.FEWEST_YEARS)
    batch = max(SLOPES_AT_ONCE // (6 * years**2), 1)
    for start in range(0, len(water) if years >= kendall.FEWEST_YEARS else 0, batch):
        pixels = water[start : start + batch]
        values, when = kendall.by_year_and_month(flat[:, pixels].T, times)
        slopes = kendall.pair_slopes(values, when)
        results = kendall.sen_slope(slopes), kendall.Score.of(kendall.votes_of(slopes)).p
        found[:, pixels] = np.where(kendall.is_testable(values, slopes), results, np.nan)
    return found.reshape(2, *months.shape[1:])


def control_false_discoveries(trends: Sequence[Trend], rate: float = 0.05) -> list[Trend]:
    """The trends of many water bodies, judged together by Benjamini and Hochberg's procedure."""
    q = np.array([trend.p for trend in trends])
    if (tested := np.isfinite(q)).sum() > 1:
        from scipy.stats import false_discovery_control

        q[tested] = false_discovery_control(q[tested])
    return [_judged(t, float(each), rate) if each >= 0 else t for t, each in zip(trends, q, strict=True)]


def _judged(trend: Trend, q: float, rate: float) -> Trend:
    rises = trend.slope_low + trend.slope_high > 0  # the slope itself can be 0 among many ties
    return replace(trend, q=q, trend=NO_TREND if q > rate else RISING if rises else FALLING)
