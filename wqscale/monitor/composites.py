"""Composite, anomaly and trend rasters, from monthly maps."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wqscale.monitor.scan import Scan
from wqscale.monitor.settings import PeriodKind
from wqscale.monitor.summaries import FREQUENCIES, YEARS_FOR_A_NORM, period_name
from wqscale.monitor.trends import pixel_trends

Map = NDArray[np.float32]


class Layer(NamedTuple):
    kind: str
    """mean, months, composite, anomaly, trend or trend_p"""
    period: str
    values: Map

    @property
    def stem(self) -> str:
        return f"{self.kind}_{self.period}".rstrip("_")

    def units(self, of_target: str | None) -> str | None:
        if self.kind == "trend":
            return f"{of_target or ''} year-1".strip()
        return None if self.kind in ("months", "trend_p") else of_target


def derived_layers(scan: Scan, by: PeriodKind | None) -> Iterator[Layer]:
    """Every raster that has a value somewhere. A pixel's observed months all count alike."""
    return (layer for layer in _layers(scan, by) if np.isfinite(layer.values).any())


def _layers(scan: Scan, by: PeriodKind | None) -> Iterator[Layer]:
    calendar = scan.times.month
    same_month = {
        month: [scan.months[k] for k in np.flatnonzero(calendar == month)] for month in calendar.unique()
    }
    yield Layer("mean", "", _mean(_mean(maps) for maps in same_month.values()))
    counts = sum(np.isfinite(values).astype(np.float32) for values in scan.months)
    yield Layer("months", "", np.where(counts, counts, np.float32("nan")))
    if by:
        norms = {month: _mean(maps, fewest=YEARS_FOR_A_NORM) for month, maps in same_month.items()}
        periods = scan.times.to_period(FREQUENCIES[by])
        for period in periods.unique():
            chosen, name = np.flatnonzero(periods == period), period_name(period)
            yield Layer("composite", name, _mean(scan.months[k] for k in chosen))
            yield Layer("anomaly", name, _mean(scan.months[k] - norms[calendar[k]] for k in chosen))
    slope, p = pixel_trends(scan.months, scan.times)
    yield from (Layer("trend", "", slope), Layer("trend_p", "", p))


def _mean(maps: Iterable[Map], fewest: int = 1) -> Map:
    total: Any = np.float32(0)
    count: Any = np.int16(0)
    for values in maps:
        known = np.isfinite(values)
        total, count = total + np.where(known, values, 0), count + known
    return np.where(count >= fewest, total / np.maximum(count, 1), np.nan).astype(np.float32)
