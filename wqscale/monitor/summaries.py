"""Monthly, seasonal and annual summaries that allow for partial cloud and uneven sampling."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from wqscale.monitor.passes import well_observed
from wqscale.monitor.settings import MIN_OBSERVED, PeriodKind

FREQUENCIES = {"month": "M", "season": "Q-NOV", "year": "Y"}
_MONTHS = {"month": 1, "season": 3, "year": 12}
SEASONS = ("DJF", "MAM", "JJA", "SON")
YEARS_FOR_A_NORM = 3
SUMMARY_COLUMNS = ("period", "start", "mean", "adjusted_mean", "anomaly", "months", "passes")


def monthly(passes: pd.DataFrame, min_observed: float = MIN_OBSERVED) -> pd.DataFrame:
    """Each observed month's `value`, `time` and `passes`, from one water body's rows of `series.csv`.

    The value is the mean of the passes' medians, each weighted by how much of the water it showed.
    """
    counted = well_observed(passes, min_observed).dropna(subset="median")
    times, weight = pd.to_datetime(counted["time"]), counted["observed_fraction"]
    month = times.dt.to_period("M")
    days = (times - month.dt.start_time) / pd.Timedelta(days=1)
    terms = {"weight": weight, "value": weight * counted["median"], "days": weight * days, "passes": 1}
    sums = pd.DataFrame(terms).groupby(month).sum()
    index = pd.PeriodIndex(sums.index, freq="M", name="month")
    into_month = pd.to_timedelta((sums["days"] / sums["weight"]).to_numpy(float), "D")
    columns = {"value": sums["value"] / sums["weight"], "time": index.start_time + into_month}
    return pd.DataFrame(columns | {"passes": sums["passes"]}, index)


def summarise(months: pd.DataFrame, by: PeriodKind) -> pd.DataFrame:
    """A row for each period of a `monthly` table that was observed.

    `mean` gives each observed month the same weight, however many passes it had. `adjusted_mean` also
    allows for the months that were missed, and `anomaly` is the departure from the same months' norm.
    """
    norm = _Norm(months)
    periods = months.index.asfreq(FREQUENCIES[by])
    observed, passes, rows = periods.unique(), months["passes"].to_numpy(), []
    for period, start in zip(observed, observed.start_time, strict=True):
        chosen = periods.asi8 == period.ordinal
        calendar = {(start.month - 1 + step) % 12 + 1 for step in range(_MONTHS[by])}
        means = norm.values[chosen].mean(), norm.adjusted_mean(chosen, calendar), norm.anomaly(chosen)
        counts = chosen.sum(), passes[chosen].sum()
        rows.append((period_name(period), start, *means, *counts))
    return pd.DataFrame(rows, columns=SUMMARY_COLUMNS)


def recent_level(months: pd.DataFrame) -> float:
    """The adjusted mean of the last twelve months of the record."""
    if months.empty:
        return np.nan
    return _Norm(months).adjusted_mean(last_twelve(months), range(1, 13))


def last_twelve(months: pd.DataFrame) -> np.ndarray:
    return np.asarray(months.index > months.index[-1] - 12)


def period_name(period: pd.Period) -> str:
    """2021-07, 2021-JJA or 2021. December belongs to the next year's DJF."""
    return f"{period.qyear}-{SEASONS[period.quarter - 1]}" if period.freqstr[0] == "Q" else str(period)


class _Norm:
    """What each calendar month is usually like."""

    def __init__(self, months: pd.DataFrame) -> None:
        self.values, self.calendar = months["value"].to_numpy(float), np.asarray(months.index.month)
        self.years = np.bincount(self.calendar, minlength=13)
        self.usual = np.bincount(self.calendar, self.values, 13) / np.maximum(self.years, 1)

    def adjusted_mean(self, chosen: np.ndarray, calendar: Collection[int]) -> float:
        """The mean as if the missed months of `calendar` had been observed, as far as they have a norm."""
        known = {*self.calendar[chosen], *(m for m in calendar if self.years[m] >= YEARS_FOR_A_NORM)}
        whole = self.usual[sorted(known)].mean()
        seen, expected = self.values[chosen].mean(), self.usual[self.calendar[chosen]].mean()
        return float(seen * whole / expected if (self.values > 0).all() else seen + whole - expected)

    def anomaly(self, chosen: np.ndarray) -> float:
        known = chosen & (self.years[self.calendar] >= YEARS_FOR_A_NORM)
        return float((self.values - self.usual[self.calendar])[known].mean()) if known.any() else np.nan
