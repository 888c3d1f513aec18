"""Steps in a series that its processing, and not the water, may have made."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

FEWEST_PASSES = 8
"""On each side of a step."""
FALSE_ALARM_RATE = 0.01
SMALLEST_STEP = 0.05


def step_warnings(passes: pd.DataFrame) -> list[str]:
    """Sentences on the clearest step at a change of processing baseline, and on any satellite that differs.

    Each is a term in a regression on calendar month and time, so a steady trend is no step.
    """
    passes = passes.dropna(subset="median")
    if len(passes) < 2 * FEWEST_PASSES:
        return []
    values = passes["median"].to_numpy()
    relative = bool((values > 0).all())
    years = (passes["time"] - passes["time"].min()) / pd.Timedelta(days=365.25)
    known = np.column_stack([pd.get_dummies(passes["time"].dt.month), years]).astype(float)
    warnings = []
    for suspects in dict(_baseline_changes(passes)), dict(_platforms(passes)):
        tests = {
            sentence: _test(np.log(values) if relative else values, known, side)
            for sentence, side in suspects.items()
            if FEWEST_PASSES <= side.sum() <= len(side) - FEWEST_PASSES
        }
        if tests:
            sentence, (p, size) = min(tests.items(), key=lambda test: (test[1][0], -test[1][1]))
            if p * len(tests) < FALSE_ALARM_RATE and abs(size) > SMALLEST_STEP * relative:
                warnings.append(
                    sentence.replace("{}", f"{np.expm1(size):+.0%}" if relative else f"{size:+.3g}")
                )
    return warnings


def _baseline_changes(passes: pd.DataFrame) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    for first in passes.drop_duplicates("baseline").iloc[1:].itertuples():
        yield (
            f"Values step by {{}} on {first.time:%Y-%m-%d}, when processing baseline {first.baseline} "
            "begins; a trend across that date may come from the processing.",
            (passes["time"] >= first.time).to_numpy(),
        )


def _platforms(passes: pd.DataFrame) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    for platform in passes["platform"].unique():
        yield (
            f"Values from {platform} differ by {{}} from those of the other satellites.",
            (passes["platform"] == platform).to_numpy(),
        )


def _test(
    values: NDArray[np.float64], known: NDArray[np.float64], side: NDArray[np.bool_]
) -> tuple[float, float]:
    """The p-value and size of a shift on one `side`, beyond what `known` explains."""
    from scipy.special import stdtr

    both = np.column_stack([values, side])
    values, shift = (both - known @ np.linalg.lstsq(known, both)[0]).T
    freedom = len(values) - known.shape[1] - 1
    if freedom < FEWEST_PASSES or shift @ shift < 1e-6:
        return 1.0, 0.0
    size = shift @ values / (shift @ shift)
    residuals = values - size * shift
    squares = residuals @ residuals + 1e-18
    # Neighbouring passes share their weather, and so count for less than their number.
    memory = np.clip(residuals[1:] @ residuals[:-1] / squares, 0, 0.95)
    inflation = (1 + memory) / (1 - memory)
    error = np.sqrt(inflation * squares / freedom / (shift @ shift))
    return float(2 * stdtr(max(freedom / inflation, 1), -abs(size) / error)), float(size)
