"""Conformal prediction intervals, as a function of the predicted value alone."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wqscale.models.transform import Transform

LEVEL = 0.9


@dataclass(frozen=True)
class Interval:
    """A band of constant width on the scale of `transform`."""

    transform: Transform
    half_width: float
    non_negative: bool
    level: float = LEVEL

    @classmethod
    def calibrate(
        cls, observed: NDArray[np.float64], predicted: NDArray[np.float64], transform: Transform
    ) -> Self | None:
        """From held-out predictions; None when they are too few to promise the level."""
        errors = np.sort(np.abs(transform.forward(observed) - transform.forward(predicted)))
        rank = math.ceil((len(errors) + 1) * LEVEL)
        if rank > len(errors):
            return None
        return cls(transform, float(errors[rank - 1]), bool(observed.min() >= 0))

    def bounds(self, values: Any) -> tuple[Any, Any]:
        """The low and high end for each value; NaN stays NaN."""
        centre = self.transform.forward(values)
        low, high = (self.transform.inverse(centre + side * self.half_width) for side in (-1, 1))
        return (np.maximum(low, 0) if self.non_negative else low), high

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            Transform(**stored["transform"]), stored["half_width"], stored["non_negative"], stored["level"]
        )
