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
        return _flagged(features[0] * np.float32(self.factor), (features[1:] == 0).any(axis=0))


@dataclass(frozen=True, eq=False)
class Learned:
    """A compiled regressor, and the limits of what it can answer."""

    compiled: "Compiled"
    transform: Transform
    limits: tuple[float, float]
    """The lowest and highest value given, in the target's units."""
    domain: Domain | None = None
    gated: bool = False
    """The last feature is no input: it is 0 where nothing can be retrieved."""

    def values(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """From `(feature, pixel)`, all finite."""
        with np.errstate(over="ignore"):
            values = self.transform.inverse(self.compiled.predict(inputs))
        return np.clip(values, *self.limits).astype(np.float32, copy=False)

    def apply(self, features: NDArray[np.float32]) -> Retrieved:
        usable = np.asarray(np.isfinite(features).all(axis=0))
        if self.gated:
            features, usable = features[:-1], usable & (features[-1] != 0)
        values = np.full(len(usable), np.nan, np.float32)
        outside = np.zeros_like(usable)
        if usable.any():
            inputs = features if usable.all() else np.compress(usable, features, axis=1)
            values[usable] = self.values(inputs)
            if self.domain:
                outside[usable] = self.domain.outside(inputs)
        return _flagged(values, outside)


def _flagged(values: NDArray[np.float32], outside: NDArray[np.bool_]) -> Retrieved:
    missing = np.isnan(values)
    return values, flag_where(missing, Flag.NO_RETRIEVAL) | flag_where(outside & ~missing, Flag.OUT_OF_DOMAIN)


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
        domain,
        stored["gated"],
    )
