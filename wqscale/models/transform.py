"""The scale on which a target is modelled."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import InputError

POWERS = {"none": 1.0, "sqrt": 0.5, "log": 0.0}


@dataclass(frozen=True)
class Transform:
    """`(value + shift) ** power`, or the logarithm when `power` is 0."""

    power: float = 1.0
    shift: float = 0.0

    @classmethod
    def fit(cls, kind: str, values: NDArray[np.float64]) -> Self:
        """`kind` is `none`, `sqrt`, `log` or `box-cox`."""
        if kind == "none":
            return cls()
        if values.min() < 0:
            raise InputError(
                f"`transform: {kind}` needs values of 0 or more, and the lowest is {values.min():g}; "
                "set `range`, or use `transform: none`"
            )
        # Zeros are values below detection: they go just under the small values that were measured.
        shift = float(np.quantile(values[values > 0], 0.05) / 2) if values.min() == 0 < values.max() else 0.0
        if kind in POWERS:
            return cls(POWERS[kind], shift if kind == "log" else 0.0)
        from scipy.stats import boxcox_llf

        # No negative powers: their inverse has a pole, at which an interval would be endless.
        powers = np.linspace(0, 1, 11).round(1)
        return cls(float(max(powers, key=lambda power: boxcox_llf(power, values + shift))), shift)

    @property
    def name(self) -> str:
        return {power: name for name, power in POWERS.items()}.get(self.power, f"power {self.power:g}")

    def forward(self, values: Any) -> Any:
        if self.power == 1:
            return values
        shifted = np.maximum(values + self.shift, 1e-30)
        return np.log(shifted) if self.power == 0 else shifted**self.power

    def inverse(self, values: Any) -> Any:
        if self.power == 1:
            return values
        shifted = np.exp(values) if self.power == 0 else np.maximum(values, 0) ** (1 / self.power)
        return shifted - self.shift
