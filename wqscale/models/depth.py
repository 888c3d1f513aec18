"""Where the bottom can be seen."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

FOLLOWS_DEPTH, IGNORES_DEPTH = 0.3, 0.15
"""Rank correlations of green with depth."""
FEWEST_DEEP = 30
MARGIN = 0.015
"""Of the sounded range of green, allowed for noise."""


def bottom_visible(band: str, green: NDArray[np.float32], depth: NDArray[np.float64]) -> str | None:
    """An expression that is 0 for optically deep water; None when `green` does not follow depth.

    Green light reaches deepest, and tends to the water's own colour as the bottom fades. A pixel nearer to
    that colour than any sounding in which the bottom still showed has no depth to read.
    """
    green, first = np.unique(green, return_index=True)
    depth = np.abs(depth[first])
    if not np.ptp(depth) or abs(correlation := spearmanr(green, depth).statistic) < FOLLOWS_DEPTH:
        return None
    # Over a bright bottom deep water is darker; in turbid water over a dark bottom it is brighter.
    sign = -np.sign(correlation)
    bottom = sign * green
    limit = bottom.min() - MARGIN * np.ptp(bottom)
    for level in np.quantile(depth, np.linspace(0.1, 0.9, 17)):
        deep = depth > level
        if deep.sum() < FEWEST_DEEP or np.quantile(depth[deep], 0.9) < 1.5 * level or not np.ptp(depth[deep]):
            continue
        if -spearmanr(bottom[deep], depth[deep]).statistic < IGNORES_DEPTH:
            limit = np.quantile(bottom[deep], 0.95)
            break
    return f"{band} {'>' if sign > 0 else '<'} {sign * limit:.5f}"
