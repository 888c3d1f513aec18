"""The seasonal Kendall test (Hirsch and Slack 1984) and Sen's slope, on real time.

Arrays are `(..., year, season)`, with NaN for a gap. Only values of the same season are compared.
"""

import math
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

ALPHA = 0.05
"""Intervals cover 1 - ALPHA."""
FEWEST_YEARS = 5
MOST_SHUFFLED_YEARS = 16
ORDERS = math.factorial(8) // 2


class Score(NamedTuple):
    s: Floats
    variance: Floats

    @classmethod
    def of(cls, votes: Floats) -> "Score":
        """From `votes`: each pair of years' sum of signs over the seasons, `(..., pair)`.

        Hirsch and Slack's variances and covariances add up to this: the variance of S when whole years
        are shuffled. It holds for ties, gaps, and any dependence between the seasons of one year.
        """
        return cls.of_sums(votes.sum(-1), (votes**2).sum(-1), votes @ _sides(_years_of(votes)))

    @classmethod
    def of_sums(cls, s: Floats, squares: Floats, ranks: Floats) -> "Score":
        """From the sum of the votes, that of their squares, and each year's net votes, `(..., year)`."""
        return cls(s, (squares + (ranks**2).sum(-1)) / 3)

    @property
    def p(self) -> Floats:
        """Two-sided, by the normal approximation with the correction for continuity."""
        from scipy.special import ndtr  # a short record is spared the import

        return 2 * ndtr(-np.maximum(np.abs(self.s) - 1, 0) / np.sqrt(np.maximum(self.variance, 1e-9)))


def shuffled_p(votes: Floats) -> Floats:
    """The share of the orders of whole years that give an S as far from zero.

    With few years, the normal approximation is far too cautious in the tail that counts when many water
    bodies are tested: among 50 with 8 years, it misses three clear trends that this finds.
    """
    years = _years_of(votes)
    if years > MOST_SHUFFLED_YEARS:
        return Score.of(votes).p
    shuffled = votes.astype(np.float32) @ _orders(years)
    return np.count_nonzero(np.abs(shuffled) >= np.abs(shuffled[..., :1]), axis=-1) / shuffled.shape[-1]


@lru_cache(maxsize=4)
def _orders(years: int) -> NDArray[np.float32]:
    """Whether each order keeps (1) or reverses (-1) each pair, `(pair, order)`. The first is the true one.

    Up to 8 years these are all the orders, less their mirror images; beyond, a fixed sample as large.
    """
    if math.factorial(years) <= 2 * ORDERS:
        orders = np.array([order for order in permutations(range(years)) if order[0] < order[-1]])
    else:
        orders = np.tile(np.arange(years), (ORDERS, 1))
        orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    earlier, later = np.triu_indices(years, 1)
    return np.sign(orders.T[later] - orders.T[earlier]).astype(np.float32)


def _sides(years: int) -> Floats:
    """Whether a year is the later (1) or the earlier (-1) of a pair, `(pair, year)`."""
    earlier, later = np.triu_indices(years, 1)
    return np.eye(years)[later] - np.eye(years)[earlier]


def _years_of(votes: Floats) -> int:
    return round((1 + math.sqrt(1 + 8 * votes.shape[-1])) / 2)


def by_year_and_month(values: Floats, times: pd.DatetimeIndex) -> tuple[Floats, Floats]:
    """`(..., time)` values, at most one in a month, as `(..., year, month)`; and their times in years."""
    years, year = np.unique(times.year, return_inverse=True)
    laid_out = np.full((*values.shape[:-1], len(years), 12), np.nan, values.dtype)
    when = np.full((len(years), 12), np.nan, values.dtype)
    laid_out[..., year, times.month - 1] = values
    when[year, times.month - 1] = (times - times.min()) / pd.Timedelta(days=365.25)
    return laid_out, when


def pair_slopes(values: Floats, when: Floats) -> Floats:
    """The slope between every two years of each season, `(..., pair, season)`."""
    earlier, later = np.triu_indices(len(when), 1)
    return (values[..., later, :] - values[..., earlier, :]) / (when[later] - when[earlier])


def votes_of(slopes: Floats) -> Floats:
    return (_seasons(slopes > 0) - _seasons(slopes < 0)).astype(np.float64)


def _seasons(chosen: NDArray[np.bool_]) -> NDArray[np.int8]:
    """How many are chosen. Over so short an axis, `sum` is several times slower."""
    return np.einsum("...s->...", chosen.view(np.int8))


def is_testable(values: Floats, slopes: Floats) -> NDArray[np.bool_]:
    """Whether there are enough years, and enough pairs that a perfect trend would be found."""
    perfect = Score.of(_seasons(np.isfinite(slopes)).astype(np.float64))
    return ((_seasons(np.isfinite(values)) > 0).sum(-1) >= FEWEST_YEARS) & (perfect.p < ALPHA)


def sen_slope(slopes: Floats) -> Floats:
    return median_of_known(slopes.reshape(*slopes.shape[:-2], slopes.shape[-2] * slopes.shape[-1]))


def slope_interval(slopes: Floats) -> tuple[float, float]:
    """The slopes that the test does not reject, for one testable record.

    Sen's own interval takes the variance under no trend for every slope. Here a trend itself makes the
    seasons agree, which would widen the interval most for the clearest trends.
    """
    pair, season = np.nonzero(np.isfinite(slopes))
    order = np.argsort(slopes[pair, season])
    ordered, turning = slopes[pair, season][order], pair[order]
    # As a trial slope passes each pair's own, that pair's sign turns from + to -, and its vote falls by 2.
    # Running sums follow that: the votes at every trial would grow with the fourth power of the years.
    votes = np.isfinite(slopes).sum(-1).astype(np.float64)
    before = votes[turning] - 2 * pd.Series(turning).groupby(turning).cumcount().to_numpy()
    sides = _sides(_years_of(votes))
    p = Score.of_sums(
        votes.sum() - 2 * np.arange(1, len(turning) + 1),
        votes @ votes + np.cumsum((before - 2) ** 2 - before**2),
        votes @ sides - 2 * sides[turning].cumsum(0),
    ).p[:-1]
    if len(near := np.flatnonzero((p > ALPHA / 2) & (p < 2 * ALPHA))):
        turned = np.array([np.bincount(turning[: trial + 1], minlength=len(votes)) for trial in near])
        p[near] = shuffled_p(votes - 2 * turned)
    accepted = np.flatnonzero(p >= ALPHA)
    return float(ordered[accepted[0]]), float(ordered[accepted[-1] + 1])


def median_of_known(values: Floats) -> Floats:
    """`np.nanmedian` over the last axis, which is many times slower and warns of empty rows."""
    if values.shape[-1] == 1:
        return values[..., 0]
    ordered, count = np.sort(values, -1), np.count_nonzero(values == values, -1, keepdims=True)
    low, high = (np.take_along_axis(ordered, rank, -1) for rank in ((count - 1) // 2, count // 2))
    return ((low + high) / 2)[..., 0]
