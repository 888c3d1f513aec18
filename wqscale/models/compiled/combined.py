"""Models made of other models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wqscale.models.arrays import Array
from wqscale.models.compiled.base import Compiled, checked, ensure, number
from wqscale.models.compiled.smooth import Linear


def _models(*members: Any) -> tuple[Compiled, ...]:
    ensure(members and all(isinstance(member, Compiled) for member in members), "a part is missing")
    return members


@dataclass(eq=False)
class _Ensemble(Compiled):
    members: Sequence[Compiled]

    def __post_init__(self) -> None:
        self.members = _models(*self.members)

    def accepts(self, n_features: int) -> bool:
        return all(member.accepts(n_features) for member in self.members)

    def _each(self, features: Array) -> Array:
        return np.stack([member.predict(features) for member in self.members])


@dataclass(eq=False)
class Blend(_Ensemble):
    """The weighted sum of the members."""

    weights: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.weights = checked(self.weights, np.float64, len(self.members))

    def _predict(self, features: Array) -> Array:
        return Linear(self.weights, 0).predict(self._each(features))


@dataclass(eq=False)
class Stack(_Ensemble):
    """A second model, whose features are the members' predictions."""

    head: Compiled

    def __post_init__(self) -> None:
        super().__post_init__()
        ensure(_models(self.head)[0].accepts(len(self.members)), "a stack's levels do not match")

    def _predict(self, features: Array) -> Array:
        return self.head.predict(self._each(features))


@dataclass(eq=False)
class Ratio(_Ensemble):
    """The first member over the second; NaN unless the second is positive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        ensure(len(self.members) == 2, "a ratio needs two parts")

    def _predict(self, features: Array) -> Array:
        above, below = self._each(features)
        return above / np.where(below > 0, below, np.float32("nan"))


@dataclass(eq=False)
class Columns(Compiled):
    """A member that sees only some of the features."""

    member: Compiled
    indices: Any

    def __post_init__(self) -> None:
        self.indices = checked(self.indices, np.int64, None)
        fits = _models(self.member)[0].accepts(len(self.indices))
        ensure(fits and (self.indices >= 0).all(), "a part is given the wrong features")

    def accepts(self, n_features: int) -> bool:
        return bool((self.indices < n_features).all())

    def _predict(self, features: Array) -> Array:
        return self.member.predict(features[self.indices])


@dataclass(eq=False)
class Limited(Compiled):
    """A member clipped to a range, and NaN where it overshoots by more than `tolerance`."""

    member: Compiled
    low: float
    high: float
    tolerance: float

    def __post_init__(self) -> None:
        _models(self.member)
        self.low, self.high, self.tolerance = number(self.low), number(self.high), number(self.tolerance)

    def accepts(self, n_features: int) -> bool:
        return self.member.accepts(n_features)

    def _predict(self, features: Array) -> Array:
        values = self.member.predict(features)
        clipped = values.clip(self.low, self.high)
        return np.where(np.abs(values - clipped) <= self.tolerance, clipped, np.float32("nan"))


@dataclass(eq=False)
class Foreign(Compiled):
    """Any fitted scikit-learn regressor, run through its own `predict`. It maps, but cannot be saved."""

    estimator: Any
    n_features: int

    def accepts(self, n_features: int) -> bool:
        return n_features == self.n_features

    def _predict(self, features: Array) -> Array:
        if not features.shape[1]:
            return np.empty(0, np.float32)
        return np.asarray(self.estimator.predict(features.T), np.float32).reshape(-1)
