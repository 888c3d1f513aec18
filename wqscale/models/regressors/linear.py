"""Least squares, plain and penalised, on standardised features."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from wqscale.core.settings import Settings
from wqscale.models.arrays import Array
from wqscale.models.compiled import Linear
from wqscale.models.regressors.base import P, Regressor, log_range, standardisation, unchecked
from wqscale.models.regressors.job import FitJob
from wqscale.models.regressors.scoring import Fold

RANK_TOLERANCE = 1e-6
"""Directions weaker than this are the rounding of float32 features, as when one is the sum of two others."""

_FILTERS = threading.Lock()
"""Warning filters are shared by all threads."""


class _Line(Regressor[P]):
    def weights(self, Z: Array, y: Array, candidates: Sequence[P]) -> Iterator[Array]:
        """Each candidate's weights, for standardised features and a centred target."""
        left, strength, right = np.linalg.svd(Z, full_matrices=False)
        strong = strength > RANK_TOLERANCE * strength[0]
        strength, right, along = strength[strong], right[strong], y @ left[:, strong]
        for params in candidates:
            yield (along * strength / (strength**2 + getattr(params, "alpha", 0))) @ right

    def fit(self, X: Array, y: Array, params: P, seed: int) -> Linear:
        centre, scale = standardisation(X)
        (weights,) = self.weights((X - centre) * scale, y - y.mean(), [params])
        return Linear(weights * scale, y.mean() - centre @ (weights * scale))

    def held_out(self, fold: Fold, candidates: Sequence[P]) -> list[Array]:
        centre, scale = standardisation(fold.X)
        test, mean = (fold.X_test - centre) * scale, fold.y.mean()
        found = self.weights((fold.X - centre) * scale, fold.y - mean, candidates)
        return [test @ weights + mean for weights in found]


class LeastSquares(_Line[Settings]):
    parameters: ClassVar[type[Settings]] = Settings


class RidgeParams(Settings):
    alpha: float = Field(1.0, ge=0)


class Ridge(_Line[RidgeParams]):
    parameters = RidgeParams

    def space(self, job: FitJob) -> dict[str, Any]:
        return {"alpha": log_range(1e-3, 10 * len(job.y))}

    def budget(self, job: FitJob) -> int:
        return 24


class LassoParams(Settings):
    alpha: float = Field(0.01, gt=0)
    max_iter: int = Field(1000, ge=1)
    tol: float = Field(1e-4, ge=0)


class ElasticNetParams(LassoParams):
    l1_ratio: float = Field(0.5, ge=0, le=1)


class Lasso(_Line[LassoParams]):
    parameters: ClassVar[type[Settings]] = LassoParams

    def defaults(self, job: FitJob) -> dict[str, Any]:
        return {"alpha": 0.01 * _spread(job)}

    def space(self, job: FitJob) -> dict[str, Any]:
        # No weight survives an alpha above the target's deviation.
        return {"alpha": log_range(1e-4 * _spread(job), _spread(job))}

    def budget(self, job: FitJob) -> int:
        return 24

    def weights(self, Z: Array, y: Array, candidates: Sequence[LassoParams]) -> Iterator[Array]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import enet_path

        Z = np.asfortranarray(Z)
        shared = {"precompute": np.ascontiguousarray(Z.T @ Z), "Xy": Z.T @ y, "check_input": False}
        for params in candidates:
            own = params.model_dump(exclude={"alpha"})
            # Bands are so alike that faint penalties stop at `max_iter`; the folds judge them as they are.
            with _FILTERS, warnings.catch_warnings(action="ignore", category=ConvergenceWarning), unchecked():
                path = enet_path(Z, y, alphas=np.array([params.alpha]), **{"l1_ratio": 1.0, **own}, **shared)
            yield path[1][:, 0]


class ElasticNet(Lasso):
    parameters = ElasticNetParams

    def space(self, job: FitJob) -> dict[str, Any]:
        return super().space(job) | {"l1_ratio": {"low": 0.05, "high": 0.95}}

    def budget(self, job: FitJob) -> int:
        return 40


def _spread(job: FitJob) -> float:
    return float(job.y.std()) or 1.0
