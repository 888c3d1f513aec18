"""Regressors that work from distances between standardised samples, which all candidates share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.spatial.distance import cdist
from sklearn.svm import _libsvm

from wqscale.core.errors import InputError
from wqscale.core.settings import Settings
from wqscale.models.arrays import Array
from wqscale.models.compiled import Neighbours, RadialBasis
from wqscale.models.regressors.base import Regressor, affordable, log_range, standardisation
from wqscale.models.regressors.job import FitJob
from wqscale.models.regressors.scoring import Fold

EPSILON_SVR = 3
MOST_ROWS = 100_000
MATRIX_ROWS = 4000
"""Beyond this the kernel matrix takes too much memory, and the solver computes the parts that it needs."""


class SupportVectorParams(Settings):
    c: float = Field(3.0, gt=0, serialization_alias="C")
    gamma: PositiveFloat | Literal["scale", "auto"] = "scale"
    sigma: float | None = Field(None, gt=0)
    """The kernel's width, as papers give it in place of gamma = 1 / (2 sigma^2)."""
    epsilon: float = Field(0.1, ge=0)
    tol: float = Field(1e-3, gt=0)
    kernel: Literal["rbf"] = "rbf"

    def gamma_for(self, n_features: int) -> float:
        if self.sigma:
            return 0.5 / self.sigma**2
        return 1 / n_features if isinstance(self.gamma, str) else self.gamma


class SupportVectors(Regressor[SupportVectorParams]):
    """The target is standardised too, so C and epsilon are in its deviations."""

    parameters = SupportVectorParams
    aliases: ClassVar = {"g": "gamma"}
    most_rows = MOST_ROWS

    def check(self, params: Any, space: Any) -> None:
        super().check(params, space)
        if {"gamma", "sigma"} <= set(map(self.key, (*params, *space))):
            raise InputError("gamma and sigma both set the width of the svr kernel; keep one")

    def defaults(self, job: FitJob) -> dict[str, Any]:
        return {"gamma": 0.3 / job.X.shape[1]}

    def space(self, job: FitJob) -> dict[str, Any]:
        n_features = job.X.shape[1]
        # The solver's time grows with C times the number of rows.
        space = {"C": log_range(0.1, 100 if len(job.y) <= 1000 else 20), "epsilon": log_range(0.03, 0.5)}
        if "sigma" not in map(self.key, job.params):
            space["gamma"] = log_range(0.01 / n_features, 5 / n_features)
        return space

    def budget(self, job: FitJob) -> int:
        return affordable(job, 60, 8, rows=300)

    def describe(self, params: SupportVectorParams) -> dict[str, Any]:
        return params.model_dump(by_alias=True, exclude={"gamma" if params.sigma else "sigma"})

    def fit(self, X: Array, y: Array, params: SupportVectorParams, seed: int) -> RadialBasis:
        centre, scale = standardisation(X)
        points, mean, spread = (X - centre) * scale, y.mean(), y.std() or 1.0
        gamma = params.gamma_for(X.shape[1])
        support, weights, bias = _solve(points, (y - mean) / spread, params, "rbf", gamma)
        return RadialBasis(
            centre, scale, points[support], weights * spread, bias * spread + mean, gamma, spread
        )

    def held_out(self, fold: Fold, candidates: Sequence[SupportVectorParams]) -> Sequence[Array] | Array:
        if len(fold.y) > MATRIX_ROWS:
            return super().held_out(fold, candidates)
        centre, scale = standardisation(fold.X)
        points, mean, spread = (fold.X - centre) * scale, fold.y.mean(), fold.y.std() or 1.0
        within = cdist(points, points, "sqeuclidean")
        across = cdist(points, (fold.X_test - centre) * scale, "sqeuclidean")
        target, kernel, predictions = (fold.y - mean) / spread, np.empty_like(within), []
        for params in candidates:
            gamma = params.gamma_for(len(centre))
            np.exp(np.multiply(within, -gamma, out=kernel), out=kernel)
            support, weights, bias = _solve(kernel, target, params, "precomputed", gamma)
            predictions.append((weights @ np.exp(-gamma * across[support]) + bias) * spread + mean)
        return predictions


def _solve(
    X: Array, y: Array, params: SupportVectorParams, kernel: str, gamma: float
) -> tuple[Array, Array, float]:
    """The rows that are support vectors, their weights, and the bias."""
    # The solver behind scikit-learn's SVR. Through the class, even with its checks turned off, a search on
    # a small table takes five times as long. A test holds the two to the same result.
    _libsvm.set_verbosity_wrap(0)
    settings = {"svm_type": EPSILON_SVR, "C": params.c, "epsilon": params.epsilon, "tol": params.tol}
    support, _, _, weights, bias, *_ = _libsvm.fit(
        X, y, kernel=kernel, gamma=gamma, cache_size=200, **settings
    )
    return support, weights[0], bias[0]


class NeighbourParams(Settings):
    n_neighbors: int = Field(5, ge=1)
    weights: Literal["uniform", "distance"] = "uniform"


class NearestNeighbours(Regressor[NeighbourParams]):
    parameters = NeighbourParams
    aliases: ClassVar = {"k": "n_neighbors", "n_neighbours": "n_neighbors"}
    most_rows = MOST_ROWS

    def space(self, job: FitJob) -> dict[str, Any]:
        most = min(30, max(1, len(job.y) // 2))
        return {"n_neighbors": log_range(1, most, integer=True), "weights": ["uniform", "distance"]}

    def budget(self, job: FitJob) -> int:
        return affordable(job, 30, 12, rows=1000)

    def fit(self, X: Array, y: Array, params: NeighbourParams, seed: int) -> Neighbours:
        centre, scale = standardisation(X)
        k = min(params.n_neighbors, len(y))
        return Neighbours(centre, scale, (X - centre) * scale, y, k, params.weights == "distance")
