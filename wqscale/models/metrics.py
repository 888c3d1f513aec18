"""Scores of predicted against observed values."""

import numpy as np
from numpy.typing import ArrayLike

METRICS = ("r2", "r", "rmse", "mae", "mre", "mdsa", "sspb", "rmsle")


def score(observed: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """`METRICS`, with `mre`, `mdsa` and `sspb` in percent and `rmsle` in log10 (Morley et al. 2018).

    `n` counts the pairs with a prediction. `n_lost` counts those that the last three metrics cannot use,
    because the prediction is missing or either value is not positive.
    """
    truth, guess = np.asarray(observed, np.float64), np.asarray(predicted, np.float64)
    given, answered = len(truth), np.isfinite(guess)
    truth, guess = truth[answered], guess[answered]
    positive = (truth > 0) & (guess > 0)
    scores = {"n": len(truth), **dict.fromkeys(METRICS, np.nan), "n_lost": given - int(positive.sum())}
    if not len(truth):
        return scores
    errors = np.abs(guess - truth)
    scores |= {"rmse": np.sqrt(np.mean(errors**2)), "mae": errors.mean()}
    if truth.any():
        scores["mre"] = 100 * np.mean(errors[truth != 0] / np.abs(truth[truth != 0]))
    if np.ptp(truth):
        scores["r2"] = 1 - np.mean(errors**2) / truth.var()
        scores["r"] = np.corrcoef(truth, guess)[0, 1] if np.ptp(guess) else np.nan
    if positive.any():
        ratios = np.log(guess[positive] / truth[positive])
        bias = np.median(ratios)
        scores["mdsa"] = 100 * np.expm1(np.median(np.abs(ratios)))
        scores["sspb"] = 100 * np.sign(bias) * np.expm1(abs(bias))
        scores["rmsle"] = np.sqrt(np.mean(ratios**2)) / np.log(10)
    return scores
