"""From features to values and flags: by a formula, or by what training learned."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wqscale.core.flags import Flag, flag_where
from wqscale.models.domain import Domain
from wqscale.models.transform import Transform

if TYPE_CHECKING:
    from wqscale.models.compiled import Compiled

Retrieved = tuple[NDArray[np.float32], NDArray[np.uint16]]
Arrays = dict[str, NDArray[Any]]

DOMAIN_ARRAYS = ("columns", "centre", "scale", "points")


@dataclass(frozen=True)
class Formula:
    """The first feature is the value. A second, if there is one, is 0 where the formula does not hold."""

    factor: float = 1.0
    """Converts a published algorithm's units to the user's."""

    def apply(self, features: NDArray[np.float32]) -> Retrieved:
        values = features[0] * np.float32(self.factor)
        missing = np.isnan(values)
        invalid = (features[1:] == 0).any(axis=0) & ~missing
        return values, flag_where(missing, Flag.NO_RETRIEVAL) | flag_where(invalid, Flag.OUT_OF_DOMAIN)


@dataclass(frozen=True, eq=False)
class Learned:
    """A compiled regressor, and the limits of what it can answer."""

    compiled: "Compiled"
    transform: Transform
    limits: tuple[float, float]
    """The lowest and highest value given, in the target's units."""
    line: tuple[float, float] = (1.0, 0.0)
    """The slope and intercept of a calibration, on the transformed scale."""
    domain: Domain | None = None
    gated: bool = False
    """The last feature is no input: it is 0 where nothing can be retrieved."""

    def values(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """From `(feature, pixel)`, all finite."""
        slope, intercept = self.line
        with np.errstate(over="ignore"):
            values = self.transform.inverse(self.compiled.predict(inputs) * slope + intercept)
        return np.clip(values, *self.limits).astype(np.float32, copy=False)

    def apply(self, features: NDArray[np.float32]) -> Retrieved:
        usable = np.isfinite(features).all(axis=0)
        if self.gated:
            features, usable = features[:-1], usable & (features[-1] != 0)
        values = np.full(len(usable), np.nan, np.float32)
        flags = flag_where(~usable, Flag.NO_RETRIEVAL)
        if usable.any():
            inputs = features if usable.all() else np.compress(usable, features, axis=1)
            values[usable] = self.values(inputs)
            if self.domain:
                flags[usable] = flag_where(self.domain.outside(inputs), Flag.OUT_OF_DOMAIN)
        return values, flags


def to_stored(retrieval: Formula | Learned) -> tuple[dict[str, Any], Arrays]:
    if isinstance(retrieval, Formula):
        return {"kind": "formula", "factor": retrieval.factor}, {}
    from wqscale.models.compiled import to_arrays

    regressor, arrays = to_arrays(retrieval.compiled)
    stored = {
        "kind": "learned",
        "regressor": regressor,
        "transform": asdict(retrieval.transform),
        "limits": retrieval.limits,
        "line": retrieval.line,
        "gated": retrieval.gated,
        "domain_radius": retrieval.domain.radius if retrieval.domain else None,
    }
    if retrieval.domain:
        arrays = arrays | {f"domain.{name}": getattr(retrieval.domain, name) for name in DOMAIN_ARRAYS}
    return stored, arrays


def from_stored(stored: Mapping[str, Any], arrays: Arrays) -> Formula | Learned:
    if stored["kind"] == "formula":
        return Formula(stored["factor"])
    from wqscale.models.compiled import from_arrays

    domain = None
    if stored["domain_radius"] is not None:
        parts = {name: arrays[f"domain.{name}"] for name in DOMAIN_ARRAYS}
        domain = Domain(**parts, radius=stored["domain_radius"])
    return Learned(
        from_arrays(stored["regressor"], arrays),
        Transform(**stored["transform"]),
        tuple(stored["limits"]),
        tuple(stored["line"]),
        domain,
        stored["gated"],
    )
