"""Lines, radial basis functions, networks and nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from wqscale.models.arrays import Array
from wqscale.models.compiled.base import Compiled, checked, ensure, number

FLOAT32_LIMIT = 30
"""Weights this many times the target's spread, or points this many kernel widths from the centre, would
cost float32 more than about 1e-5 of that spread."""


@dataclass(eq=False)
class Linear(Compiled):
    weights: Array
    bias: float

    def __post_init__(self) -> None:
        self.weights, self.bias = checked(self.weights, np.float64, None), number(self.bias)

    def accepts(self, n_features: int) -> bool:
        return n_features == len(self.weights)

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.smooth import linear

        out = np.empty(features.shape[1], np.float32)
        linear(features, self.weights, self.bias, out)
        return out


@dataclass(eq=False)
class _Scaled(Compiled):
    """A model of `(features - centre) * scale`."""

    centre: Array
    scale: Array

    def __post_init__(self) -> None:
        self.centre = checked(self.centre, np.float64, None)
        self.scale = checked(self.scale, np.float64, len(self.centre))

    def accepts(self, n_features: int) -> bool:
        return n_features == len(self.centre)


@dataclass(eq=False)
class RadialBasis(_Scaled):
    """Support vector regression: `bias` plus, for each point, weight * exp(-gamma * distance^2)."""

    points: Array
    weights: Array
    bias: float
    gamma: float
    spread: float
    """Of the target. It sets the precision that the sum needs."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.points = checked(self.points, np.float64, None, len(self.centre))
        self.weights = checked(self.weights, np.float64, len(self.points))
        self.bias, self.gamma, self.spread = number(self.bias), number(self.gamma), number(self.spread)
        ensure(self.gamma >= 0, "gamma is negative")

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.smooth import radial_basis

        stretch = np.sqrt(self.gamma / np.log(2))
        cancels = np.sqrt(np.square(self.weights).sum()) > FLOAT32_LIMIT * self.spread
        narrow = np.abs(self.points).max(initial=0) * stretch > FLOAT32_LIMIT
        precision = np.float64 if cancels or narrow else np.float32
        points, weights = (self.points * stretch).astype(precision), self.weights.astype(precision)
        out = np.empty(features.shape[1], np.float32)
        radial_basis(features, self.centre, self.scale * stretch, points, weights, self.bias, out)
        return out


@dataclass(eq=False)
class Network(_Scaled):
    """One layer of tanh nodes, and a linear output."""

    hidden: Array
    """For each node, a weight for each feature and then its bias."""
    weights: Array
    bias: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self.hidden = checked(self.hidden, np.float64, None, len(self.centre) + 1)
        self.weights, self.bias = checked(self.weights, np.float64, len(self.hidden)), number(self.bias)

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.smooth import network

        out = np.empty(features.shape[1], np.float32)
        network(features, self.centre, self.scale, self.hidden, self.weights, self.bias, out)
        return out


@dataclass(eq=False)
class Neighbours(_Scaled):
    """The mean of the values at the k nearest points, plain or weighted by inverse distance."""

    points: Array
    values: Array
    k: int
    by_distance: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.points = checked(self.points, np.float64, None, len(self.centre))
        self.values = checked(self.values, np.float64, len(self.points))
        self.k, self.by_distance = int(checked(self.k, np.int64)), bool(self.by_distance)
        ensure(1 <= self.k <= len(self.points), "it asks for more neighbours than it has, or for none")

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.smooth import neighbours

        out = np.empty(features.shape[1], np.float32)
        neighbours(features, self.centre, self.scale, self.points, self.values, self.k, self.by_distance, out)
        return out
