"""A simulated lake whose concentrations are known at every place and time."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import shapely

EPOCH = datetime(2019, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Lake:
    name: str
    x: float
    y: float
    radius: float
    """m"""
    chlorophyll_at_start: float = 9.0
    """A typical value in 2019, mg m-3."""
    yearly_growth: float = 0.10
    """The trend of chlorophyll, as a share per year."""
    seed: int = 0

    @cached_property
    def outline(self) -> shapely.Geometry:
        """In map coordinates: a lobed shore with one island."""
        angle = np.linspace(0, 2 * np.pi, 240, endpoint=False)
        phases = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 4)
        lobes = sum(
            size * np.sin(k * angle + p)
            for k, size, p in zip((2, 3, 5, 8), (0.14, 0.1, 0.05, 0.02), phases, strict=True)
        )
        reach = self.radius * (0.78 + lobes)
        shore = shapely.Polygon(
            np.column_stack([self.x + reach * np.cos(angle), self.y + reach * np.sin(angle)])
        )
        return shore.difference(
            shapely.Point(self.x - 0.2 * self.radius, self.y - 0.25 * self.radius).buffer(0.08 * self.radius)
        )

    def chlorophyll(self, time: datetime, x: Any, y: Any) -> Any:
        """mg m-3: a trend, a summer peak, weather, and in late summer a bloom along the north-east shore."""
        years, rng = self._years(time), self._weather(time, 0)
        summer = np.exp(-0.5 * ((years % 1 - 0.6) / 0.13) ** 2)
        level = self.chlorophyll_at_start * (1 + self.yearly_growth) ** years * (0.6 + 1.5 * summer)
        bloom = 4 * summer**3 * self._patch(x, y, 0.4, 0.35, 0.25)
        return level * np.exp(rng.normal(0, 0.15) + 0.25 * waves(rng, x, y, self.radius)) * (1 + bloom)

    def suspended(self, time: datetime, x: Any, y: Any) -> Any:
        """g m-3: a river's plume from the west, strongest in spring."""
        rng = self._weather(time, 1)
        spring = np.exp(-0.5 * ((self._years(time) % 1 - 0.27) / 0.12) ** 2)
        plume = (3 + 22 * spring) * self._patch(x, y, -0.65, 0.1, 0.4)
        return (3 + plume) * np.exp(rng.normal(0, 0.25) + 0.15 * waves(rng, x, y, self.radius))

    def dissolved(self, time: datetime) -> float:
        return float(0.6 * np.exp(self._weather(time, 2).normal(0, 0.15)))

    def _years(self, time: datetime) -> float:
        return (time - EPOCH).days / 365.25

    def _weather(self, time: datetime, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, time.toordinal(), stream])

    def _patch(self, x: Any, y: Any, east: float, north: float, size: float) -> Any:
        away = np.hypot((x - self.x) / self.radius - east, (y - self.y) / self.radius - north)
        return np.exp(-0.5 * (away / size) ** 2)


def waves(rng: np.random.Generator, x: Any, y: Any, length: float) -> Any:
    """A smooth random field of unit variance, with features about `length` across."""
    count = 8
    along_x, along_y = rng.normal(0, 3 / length, (2, count))
    phases = rng.uniform(0, 2 * np.pi, count)
    return (
        sum(np.sin(a * x + b * y + p) for a, b, p in zip(along_x, along_y, phases, strict=True))
        * (2 / count) ** 0.5
    )
