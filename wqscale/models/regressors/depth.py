"""Depth as a line through logarithms of the bands that reach the bottom."""

from collections.abc import Iterable

from pydantic import Field

from wqscale.core.errors import InputError
from wqscale.core.sensors import Sensor
from wqscale.core.settings import Settings
from wqscale.models.regressors.linear import LeastSquares


class LyzengaParams(Settings):
    bands: list[str] | None = Field(None, min_length=1)
    """By default blue, green and red, or those of them that there are."""
    deep_water: dict[str, float] = Field(default_factory=dict)
    """Each band's reflectance where the bottom is out of sight; 0 for a band that is not given."""


class Lyzenga(LeastSquares):
    parameters = LyzengaParams

    def features(self, sensor: Sensor, available: Iterable[str], params: LyzengaParams) -> tuple[str, ...]:
        held = set(available)
        visible = [band for band in map(sensor.find, ("blue", "green", "red")) if band and band in held]
        bands = require_bands(self.name, params.bands or visible or ["green"], sensor, held)
        deep = {sensor.band(name).name: level for name, level in params.deep_water.items()}
        if unused := set(deep) - set(bands):
            raise InputError(f"deep_water gives {min(unused)}, which lyzenga does not use; add it to `bands`")
        return tuple(f"ln({band} - {deep[band]})" if deep.get(band) else f"ln({band})" for band in bands)


class StumpfParams(Settings):
    bands: tuple[str, str] = ("blue", "green")
    n: float = Field(1000, gt=0)
    """Keeps both logarithms positive. 1000 suits reflectance; for Rrs use 3142."""


class Stumpf(LeastSquares):
    parameters = StumpfParams

    def features(self, sensor: Sensor, available: Iterable[str], params: StumpfParams) -> tuple[str, ...]:
        above, below = require_bands(self.name, params.bands, sensor, available)
        n = f"{params.n:.10g}"
        return (f"where({n} * min({above}, {below}) > 1, ln({n} * {above}) / ln({n} * {below}), nan)",)


def require_bands(model: str, names: Iterable[str], sensor: Sensor, available: Iterable[str]) -> list[str]:
    bands, held = [sensor.band(name).name for name in names], set(available)
    if missing := [band for band in bands if band not in held]:
        raise InputError(f"{model} needs {', '.join(missing)}, which the data lack; choose another model")
    return bands
