"""All that an index says of one target in one water body, without opening a raster."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from upath import UPath

from wqscale.maps.index import Description, Index, MappedPass, Series
from wqscale.models.interval import Interval
from wqscale.models.model import NO_SKILL, USEFUL, Model
from wqscale.monitor.alerts import alerts, exceedance
from wqscale.monitor.passes import best_of_each_day, pass_table, well_observed
from wqscale.monitor.settings import MonitorSettings, Threshold
from wqscale.monitor.steps import step_warnings
from wqscale.monitor.summaries import last_twelve, monthly, recent_level, summarise
from wqscale.monitor.trends import FALLING, RISING, Trend, trend_of
from wqscale.monitor.trophic import CHLOROPHYLL, TLI, State, converted, measured_quantity, trophic_states

Rows = list[dict[Any, Any]]

RECENT_FRAMES = 24
UNCALIBRATED = "uncalibrated"
_NEVER_MAPPED = Description(None, "", None, None, None)
_WORSE = {
    **dict.fromkeys((*TLI, "suspended matter", "turbidity", "cod"), RISING),
    "secchi": FALLING,
}


@dataclass(frozen=True)
class Target:
    name: str
    units: str | None
    quantity: str | None
    label: str
    standing: str
    """Its model's verdict, or that it is uncalibrated."""
    interval: Interval | None

    @classmethod
    def of(cls, model: Model) -> "Target":
        quantity = model.quantity or measured_quantity(model.target, model.units)
        standing = model.verdict or ("not validated" if "samples" in model.about else UNCALIBRATED)
        return cls(model.target, model.units, quantity, model.label, standing, model.interval)

    @property
    def caveat(self) -> str | None:
        return None if self.standing == USEFUL else self.standing

    def tone(self, trend: str) -> str:
        """Whether a trend is for the `worse` or the `better`; `changed` where that is not for us to say."""
        if trend not in (RISING, FALLING):
            return "none"
        worse = _WORSE.get(self.quantity or "")
        return "changed" if worse is None else "worse" if trend == worse else "better"


@dataclass(eq=False)
class Record:
    waterbody: str
    target: Target
    settings: MonitorSettings
    series: Series
    folder: UPath
    passes: pd.DataFrame
    months: pd.DataFrame
    trend: Trend

    @classmethod
    def of(cls, index: Index, target: Target, settings: MonitorSettings) -> "Record":
        series = index.series.get(target.name) or Series("", index.grid, _NEVER_MAPPED, ())
        passes = pass_table(series, scum_is_highest=target.quantity == CHLOROPHYLL)
        months = monthly(passes, settings.min_observed)
        folder = index.series_folder(target.name, series.fingerprint or "none")
        return cls(index.waterbody, target, settings, series, folder, passes, months, trend_of(months))

    @cached_property
    def days(self) -> pd.DataFrame:
        """The best pass of each day on which enough of the water was seen."""
        return best_of_each_day(well_observed(self.passes, self.settings.min_observed))

    @cached_property
    def latest(self) -> Any:
        return self.days.iloc[-1].to_dict() if len(self.days) else None

    @property
    def clearest(self) -> MappedPass:
        return max(self.series.passes, key=lambda mapped: mapped.statistics.n_pixels)

    @cached_property
    def level(self) -> float:
        return recent_level(self.months)

    @property
    def recent_months(self) -> int:
        """How many observed months `level` rests on."""
        return int(last_twelve(self.months).sum()) if len(self.months) else 0

    @cached_property
    def years(self) -> pd.DataFrame:
        return summarise(self.months, "year")

    @cached_property
    def warnings(self) -> list[str]:
        return step_warnings(self.days)

    @cached_property
    def bloom_level(self) -> float | None:
        """In the target's units; None unless it is chlorophyll in known units."""
        if self.target.quantity != CHLOROPHYLL:
            return None
        level = converted(self.settings.bloom, "mg m-3", self.target.units)
        return level if level > 0 else None

    @property
    def thresholds(self) -> tuple[Threshold, ...]:
        return self.settings.thresholds.get(self.target.name, ())

    @cached_property
    def alerts(self) -> list[pd.DataFrame]:
        return [alerts(self.days, threshold, self.target.interval) for threshold in self.thresholds]

    @cached_property
    def exceedances(self) -> list[pd.DataFrame]:
        return [exceedance(self.days, threshold) for threshold in self.thresholds]

    def keyed(self, table: pd.DataFrame) -> Rows:
        """The rows of one of this record's tables, fit to stand among those of others."""
        target = self.target
        keys = {"waterbody": self.waterbody, "target": target.name, "units": target.units}
        return [row | keys | {"verdict": target.standing} for row in table.to_dict("records")]


def trophic_sources(records: Sequence[Record]) -> list[Record]:
    """One water body's most trusted record of each quantity that an index takes. No skill gives no class."""
    usable = [
        r for r in records if r.target.quantity in TLI and r.target.standing != NO_SKILL and r.level > 0
    ]
    usable.sort(key=lambda record: (record.target.standing != USEFUL, record.target.standing == UNCALIBRATED))
    best: dict[str | None, Record] = {}
    for record in usable:
        best.setdefault(record.target.quantity, record)
    return list(best.values())


def states_of(records: Sequence[Record], year: str | None = None) -> list[State]:
    """One water body's trophic state in a year, or over the last twelve months of its record."""
    levels = {}
    for record in trophic_sources(records):
        means = dict(zip(record.years["period"], record.years["adjusted_mean"], strict=True))
        if (level := record.level if year is None else means.get(year)) is not None:
            levels[str(record.target.quantity)] = level, record.target.units
    return trophic_states(levels)


def shown_passes(records: Sequence[Record]) -> pd.DataFrame:
    """For the date slider: the latest passes and each quarter's clearest, so no old pass comes to be read."""
    passes = pd.concat([record.passes[["id", "time", "observed_fraction"]] for record in records])
    passes = passes.groupby(["time", "id"], as_index=False).max()
    clearest = passes.groupby(passes["time"].dt.to_period("Q"))["observed_fraction"].idxmax()
    return passes[passes.index.isin(clearest) | (passes.index >= len(passes) - RECENT_FRAMES)]
