"""The one function from reflectance to features, shared by tables, cubes and maps."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import InputError, unknown
from wqscale.core.sensors import ROLES, Sensor, get_sensor
from wqscale.features.expressions import Program, Tree, inputs_of, parse
from wqscale.features.named import NAMED
from wqscale.features.preparation import Preparation

COORDINATES = ("lon", "lat")
ANGLES = ("sun_zenith", "view_zenith", "relative_azimuth")
GEOMETRY = COORDINATES + ANGLES
"""The inputs that are not bands, all in degrees."""

PIXELS_AT_ONCE = 1 << 15
"""Few enough that the values between steps stay in the processor's cache."""


@dataclass(frozen=True)
class FeatureSet:
    """Expressions over one sensor's bands, with the preparation that comes before them."""

    names: tuple[str, ...]
    sensor: Sensor
    preparation: Preparation = field(default_factory=Preparation)

    def __post_init__(self) -> None:
        self.trees  # noqa: B018 - a bad expression should fail here, not on a worker

    @cached_property
    def trees(self) -> tuple[Tree, ...]:
        return tuple(parse_feature(name, self.sensor) for name in self.names)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The bands and geometry that `compute` needs, and no others."""
        used = set().union(*map(inputs_of, self.trees), self.preparation.swir, self.preparation.normalise)
        return tuple(name for name in self.sensor.band_names + GEOMETRY if name in used)

    @cached_property
    def bands(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name not in GEOMETRY)

    def subset(self, names: Iterable[str]) -> Self:
        return replace(self, names=tuple(names))

    def compute(self, layers: Mapping[str, Any]) -> NDArray[np.float32]:
        """Features as `(feature, ...)` from layers of one shape, dense or gathered; NaN where undefined."""
        # Contiguous float32 throughout, or NumPy may take another code path and round differently.
        given = {name: np.ascontiguousarray(layers[name], np.float32) for name in self.inputs}
        shape = np.broadcast_shapes(*(layer.shape for layer in given.values()))
        flat = {name: np.broadcast_to(layer, shape).ravel() for name, layer in given.items()}
        features = np.empty((len(self.names), math.prod(shape)), np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, features.shape[1], PIXELS_AT_ONCE):
                part = slice(start, start + PIXELS_AT_ONCE)
                pixels, out = {name: layer[part] for name, layer in flat.items()}, features[:, part]
                pixels |= self.preparation.apply({name: pixels[name] for name in self.bands})
                self._program.run(pixels, out)
                out[np.isinf(out)] = np.nan
        return features.reshape(len(self.names), *shape)

    @cached_property
    def _program(self) -> Program:
        return Program(self.trees)

    def to_dict(self) -> dict[str, Any]:
        return {"names": self.names, "sensor": self.sensor.to_dict(), "preparation": asdict(self.preparation)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        steps = stored["preparation"]
        preparation = Preparation(steps["glint"], tuple(steps["swir"]), tuple(steps["normalise"]))
        return cls(tuple(stored["names"]), get_sensor(stored["sensor"]), preparation)


@lru_cache(maxsize=8192)
def parse_feature(text: str, sensor: Sensor) -> Tree:
    """The tree of an expression or named feature, in the sensor's own band names."""

    def resolve(name: str) -> Tree:
        key = name.lower()
        if band := sensor.find(name):
            return band
        if key in GEOMETRY:
            return key
        if key in NAMED:
            try:
                return parse_feature(NAMED[key].formula, sensor)
            except InputError as error:
                raise InputError(f"{key} is not available: {str(error).rpartition(': ')[2]}") from None
        if key in ROLES:
            raise InputError(f"{sensor.name} has no band near {ROLES[key][0]} nm")
        raise unknown("band or feature", name, [*sensor.band_names, *NAMED, *sensor.roles, *GEOMETRY])

    tree = parse(text, resolve)
    if not inputs_of(tree):
        raise InputError(f"the expression {text!r:.80} uses no band")
    return tree


def computable(names: Iterable[str], sensor: Sensor, available: Iterable[str]) -> list[str]:
    """Those of the named features that this sensor and these layers allow."""
    held, found = set(available), []
    for name in names:
        try:
            if inputs_of(parse_feature(name, sensor)) <= held:
                found.append(name)
        except InputError:
            continue
    return found
