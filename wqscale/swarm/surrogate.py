"""A small Gaussian process that guesses which of a bird's possible moves is worth evaluating."""

import math
from collections.abc import Sequence

import numpy as np

MEMORY = 60
"""The most evaluations that it learns from, which bounds its cost."""
FITTING_STEPS = 6
LENGTH, LENGTH_SPREAD = 0.35, 0.7
"""The prior of a length scale: its share of the points' diagonal, and the deviation of its logarithm."""
LOG_NOISE, NOISE_SPREAD = -6.0, 3.0


class Surrogate:
    """A Matérn 5/2 process with a length scale for each column. Each fit refines the scales of the last."""

    def __init__(self, columns: int) -> None:
        self._prior = np.r_[np.full(columns, math.log(LENGTH * math.sqrt(columns))), LOG_NOISE]
        self._spread = np.r_[np.full(columns, LENGTH_SPREAD), NOISE_SPREAD]
        self._bounds = self._prior - 2.5 * self._spread - 1, self._prior + 2.5 * self._spread + 1
        self._logs = self._prior.copy()

    def fit(self, points: np.ndarray, losses: np.ndarray, resolution: np.ndarray) -> None:
        """Learn from evaluated points. A column counts as spanning at least its `resolution`."""
        self._centre, extent = points.mean(axis=0), np.maximum(np.ptp(points, axis=0), resolution)
        self._targets = _warped(losses)
        steps, previous = np.full(len(self._logs), 0.3), np.zeros(len(self._logs))
        self._solve(points, extent)
        for _ in range(FITTING_STEPS):  # resilient propagation, which needs no line search
            direction = np.sign(self._posterior_slope())
            steps *= np.where(direction * previous < 0, 0.5, 1.2)
            moved, previous = self._logs + steps * direction, direction
            self._logs = moved.clip(*self._bounds)
            self._solve(points, extent)

    def downhill(self, point: np.ndarray) -> np.ndarray:
        """A step of one length scale down the predicted slope."""
        offsets = (point - self._centre) / self._lengths - self._points
        distances = np.sqrt(5 * (offsets**2).sum(axis=1))
        slope = (self._weights * (1 + distances) * np.exp(-distances)) @ offsets
        return slope / (np.linalg.norm(slope) or 1) * self._lengths

    def choose(self, points: np.ndarray, groups: Sequence[np.ndarray]) -> list[int]:
        """From each group of row numbers, the point of greatest expected improvement.

        Each choice is taken to turn out as predicted, so that the next ones go elsewhere.
        """
        from scipy.special import ndtr

        scaled = (points - self._centre) / self._lengths
        kernel = _matern(_distances(scaled, self._points))
        means, explained = self._mean + kernel @ self._weights, kernel @ self._whitener.T
        doubt = 1 - (explained**2).sum(axis=1)
        best = (self._targets - self._noise * self._weights).min()
        chosen: list[int] = []
        for group in groups:
            deviation = np.sqrt(np.maximum(doubt[group], 1e-12) * self._variance)
            z = (best - means[group]) / deviation
            row = group[(deviation * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))).argmax()]
            chosen.append(row)
            if len(chosen) < min(MEMORY, len(groups)):
                shared = _matern(_distances(scaled, scaled[[row]]))[:, 0] - explained @ explained[row]
                shared /= math.sqrt(max(doubt[row], 0) + self._noise)
                explained, doubt = np.column_stack([explained, shared]), doubt - shared**2
                best = min(best, means[row])
        return chosen

    def _solve(self, points: np.ndarray, extent: np.ndarray) -> None:
        from scipy.linalg import lapack

        self._lengths, self._noise = extent * np.exp(self._logs[:-1]), math.exp(self._logs[-1])
        self._points = (points - self._centre) / self._lengths
        self._between = _distances(self._points, self._points)
        factor, _ = lapack.dpotrf(_matern(self._between) + self._noise * np.eye(len(points)), lower=True)
        self._whitener, _ = lapack.dtrtri(factor, lower=True)
        self._inverse = self._whitener.T @ self._whitener
        self._mean = self._inverse.sum(axis=0) @ self._targets / self._inverse.sum()
        self._weights = self._inverse @ (self._targets - self._mean)
        self._variance = max(self._weights @ (self._targets - self._mean) / len(points), 1e-12)

    def _posterior_slope(self) -> np.ndarray:
        misfit = np.outer(self._weights, self._weights) / self._variance - self._inverse
        pairs = misfit * (5 / 3 * (1 + self._between) * np.exp(-self._between))
        lengths = pairs.sum(axis=1) @ self._points**2 - (self._points * (pairs @ self._points)).sum(axis=0)
        likelihood = np.append(lengths, self._noise * misfit.trace() / 2)
        return likelihood - (self._logs - self._prior) / self._spread**2


def _warped(losses: np.ndarray) -> np.ndarray:
    """Standardised losses, with the terrible ones pulled in and failures as bad as the worst."""
    excess = np.minimum(losses, max(losses[np.isfinite(losses)], default=0))
    excess -= excess.min()
    if not excess.any():
        return excess
    logs = np.log(excess + np.quantile(excess[excess > 0], 0.7))
    return (logs - logs.mean()) / logs.std()


def _distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    squares = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * one @ other.T
    return np.sqrt(5 * np.maximum(squares, 0))


def _matern(distances: np.ndarray) -> np.ndarray:
    return (1 + distances + distances**2 / 3) * np.exp(-distances)
