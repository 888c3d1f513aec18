"""What a pipeline file may say under `monitor`."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from wqscale.core.errors import InputError, unknown
from wqscale.core.settings import Settings

PeriodKind = Literal["month", "season", "year"]
MIN_OBSERVED = 0.3


class Threshold(Settings):
    """A level that raises an alert, in the target's units. A bare number means `above`."""

    above: float | None = None
    below: float | None = None
    statistic: Literal["median", "mean", "p10", "p90"] = "median"
    """Of the water body's pixels on one pass."""
    name: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_number(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Threshold) else {"above": given}

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise InputError("a threshold takes either `above` or `below`; list two for both sides")
        return self

    @property
    def level(self) -> float:
        return self.above or self.below or 0.0

    @property
    def sign(self) -> int:
        return 1 if self.below is None else -1

    @property
    def label(self) -> str:
        rule = f"{self.statistic} {'above' if self.sign > 0 else 'below'} {self.level:g}"
        return f"{self.name}: {rule}" if self.name else rule


def _is_lonlat(place: Any) -> bool:
    match place:
        case [int() | float() as lon, int() | float() as lat]:
            return abs(lon) <= 180 and abs(lat) <= 90
    return False


class MonitorSettings(Settings):
    title: str | None = None
    note: str | None = None
    """Shown at the top of every page, such as that the data are simulated or provisional."""
    stations: Any = None
    """A table or point layer of names and places, or `name: [lon, lat]`. Default: revisited sample sites."""
    thresholds: dict[str, tuple[Threshold, ...]] = Field(default_factory=dict)
    """By target: one threshold or a list."""
    bloom: float = Field(20.0, gt=0)
    """The chlorophyll-a, in mg m-3, above which a pixel counts as bloom."""
    min_observed: float = Field(MIN_OBSERVED, ge=0, le=1)
    """The share of a water body that a pass must show to count in summaries, trends and alerts."""
    false_discovery_rate: float = Field(0.05, gt=0, lt=1)
    composites: Literal[PeriodKind, "none"] = "year"
    """The period of composite and anomaly rasters."""

    @field_validator("stations")
    @classmethod
    def _file_or_places(cls, stations: Any) -> Any:
        if isinstance(stations, str):
            return stations
        if not isinstance(stations, Mapping):
            raise InputError("should be the path of a table of stations, or `name: [lon, lat]` for each")
        for name, place in stations.items():
            if not _is_lonlat(place):
                raise InputError(f"station {name!r} should be [lon, lat] in degrees, not {place!r:.60}")
        return {str(name): list(place) for name, place in stations.items()}

    @field_validator("thresholds", mode="before")
    @classmethod
    def _lists(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {name: each if isinstance(each, list | tuple) else [each] for name, each in given.items()}

    def check_targets(self, targets: Collection[str]) -> None:
        for name in self.thresholds:
            if name not in targets:
                raise unknown("target under `monitor.thresholds`", name, targets)
