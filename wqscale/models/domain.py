"""The area of applicability of Meyer and Pebesma (2021)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wqscale.models.arrays import Array, Folds
from wqscale.models.compiled.base import checked, ensure, number


@dataclass(eq=False)
class Domain:
    """The pixels within `radius` of a training point, once features are standardised and weighted."""

    columns: NDArray[np.int64]
    """The features that count, most important first."""
    centre: NDArray[np.float32]
    scale: NDArray[np.float32]
    points: NDArray[np.float32]
    """`(point, feature)`, already scaled"""
    radius: float

    def __post_init__(self) -> None:
        self.columns, self.radius = checked(self.columns, np.int64, None), number(self.radius)
        width = len(self.columns)
        self.centre, self.scale = (checked(each, np.float32, width) for each in (self.centre, self.scale))
        self.points = checked(self.points, np.float32, None, width)
        sound = self.points.size and self.columns.min() >= 0 and 0 <= self.radius < 1e18
        ensure(sound, "its area of applicability is broken")

    @classmethod
    def fit(cls, features: NDArray[np.float32], importance: NDArray[np.float64], folds: Folds) -> Self:
        """`features` is `(row, feature)`. The radius reaches the held-out rows of `folds`, bar outliers."""
        from scipy.spatial import KDTree

        spread = features.std(axis=0, dtype=np.float64)
        weights = np.where(spread > 0, importance if importance.max() > 0 else 1, 0)
        columns = np.argsort(-weights, kind="stable")[: max(1, np.count_nonzero(weights))]
        centre = features[:, columns].mean(axis=0, dtype=np.float64).astype(np.float32)
        scale = (weights[columns] / np.where(spread > 0, spread, 1)[columns]).astype(np.float32)
        points = (features[:, columns] - centre) * scale
        distances = np.concatenate([KDTree(points[train]).query(points[test])[0] for train, test in folds])
        lower, upper = np.quantile(distances, [0.25, 0.75])
        radius = min(upper + 1.5 * (upper - lower), distances.max())
        return cls(columns, centre, scale, np.unique(points, axis=0), radius)

    def outside(self, features: NDArray[np.float32]) -> NDArray[np.bool_]:
        """`features` is `(feature, pixel)`."""
        from wqscale.models.compiled.kernels.domain import beyond_radius

        ensure(self.columns.max() < len(features), "its area of applicability needs other features")
        features, out = np.require(features, np.float32, ["C", "A", "W"]), np.zeros(features.shape[1], bool)
        beyond_radius(features, self.columns, self.centre, self.scale, *self._groups, self.radius, out)
        return out

    @cached_property
    def _groups(self) -> tuple[Array, Array]:
        from wqscale.models.compiled.kernels.domain import in_groups

        return in_groups(self.points)
