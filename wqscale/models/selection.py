"""Choosing features. Every function here is given training rows only."""

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import require
from wqscale.models.settings import SelectionSettings

Matrix = NDArray[np.float32]
Columns = NDArray[np.intp]

# The usual limits of "near enough to normal" (West, Finch and Curran 1995).
LARGEST_SKEW, LARGEST_KURTOSIS = 2, 7
DISTINCT_FEATURES = 16
REDUNDANT = 0.97
"""A candidate correlated this well with one already chosen adds nothing."""


def select(features: Matrix, y: NDArray[np.float64], settings: SelectionSettings, seed: int) -> Columns:
    """The columns that pass each of the steps asked for."""
    columns = np.arange(features.shape[1])
    if settings.normality and (normal := _near_normal(features)).any():
        columns = columns[normal]
    if settings.pearson:
        columns = columns[_largest(np.abs(correlations(features[:, columns], y)))[: settings.pearson]]
    if settings.xgboost and settings.xgboost < len(columns):
        columns = columns[_largest(_xgboost_gain(features[:, columns], y, seed))[: settings.xgboost]]
    return columns


def distinct(features: Matrix, y: NDArray[np.float64]) -> Columns:
    """The best correlated columns, best first, passing over near copies of those already taken."""
    standard = _standardised(features)
    merit = np.abs(_standardised(y) @ standard)
    chosen: list[int] = []
    while len(chosen) < DISTINCT_FEATURES and merit.max() >= 0:
        chosen.append(int(merit.argmax()))
        merit[np.abs(standard[:, chosen[-1]] @ standard) >= REDUNDANT * len(y)] = -1
        merit[chosen[-1]] = -1
    return np.array(chosen)


def correlations(features: Matrix, y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pearson's r of each column with `y`; 0 for a constant."""
    return _standardised(y) @ _standardised(features) / len(y)


def _standardised(values: NDArray[np.floating]) -> NDArray[np.float64]:
    centred = values - values.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(np.einsum("i...,i...->...", centred, centred) / len(values))  # with no further copy
    return np.divide(centred, np.where(np.ptp(values, axis=0) > 0, spread, np.inf), out=centred)


def _near_normal(features: Matrix) -> NDArray[np.bool_]:
    standard = _standardised(features)
    squares = standard * standard
    skew, kurtosis = (squares * standard).mean(axis=0), (squares * squares).mean(axis=0) - 3
    return (np.abs(skew) < LARGEST_SKEW) & (np.abs(kurtosis) < LARGEST_KURTOSIS)


def _xgboost_gain(features: Matrix, y: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    booster = require("xgboost", "xgboost").XGBRegressor(
        n_estimators=60, max_depth=3, learning_rate=0.1, max_bin=32, importance_type="total_gain", n_jobs=1
    )
    return booster.set_params(random_state=seed).fit(features, _standardised(y)).feature_importances_


def _largest(merit: NDArray[np.float64]) -> Columns:
    return np.argsort(-merit, kind="stable")
