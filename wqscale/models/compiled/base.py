"""What every compiled model can do, and the checks that keep its kernel within its arrays."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import InputError
from wqscale.models.arrays import Array


class Compiled(ABC):
    """A fitted model as plain arrays. Each kind is a dataclass that checks its fields when it is made."""

    def predict(self, features: Array) -> NDArray[np.float32]:
        """One value for each column of finite `(feature, pixel)` features, whatever the other columns."""
        features = np.require(features, np.float32, ["C", "A", "W"])
        if features.ndim != 2 or not self.accepts(len(features)):
            raise InputError(f"the model does not fit features of shape {features.shape}; train it again")
        return self._predict(features)

    @abstractmethod
    def accepts(self, n_features: int) -> bool: ...

    @abstractmethod
    def _predict(self, features: Array) -> Array: ...


def ensure(condition: Any, otherwise: str) -> None:
    if not condition:
        raise InputError(f"the model is not valid: {otherwise}; train it again")


def checked(values: Any, dtype: type, *shape: int | None) -> Array:
    """A finite, contiguous copy of `values`, which must have this shape; None is any length."""
    given = np.asarray(values)
    fits = given.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, given.shape, strict=True))
    ensure(fits, f"an array has the shape {given.shape}")
    kinds = "iu" if np.issubdtype(dtype, np.integer) else "iuf"
    ensure(given.dtype.kind in kinds or not given.size, f"an array holds {given.dtype}")
    with np.errstate(over="ignore"):
        array: Array = np.array(given, dtype, order="C")
    ensure(np.isfinite(array).all(), "it holds numbers that are not finite")
    return array


def number(value: Any) -> float:
    return float(checked(value, np.float64))
