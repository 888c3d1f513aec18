"""Days on which a threshold was passed. An alert is a reason to go and sample, never a health verdict."""

import numpy as np
import pandas as pd

from wqscale.models.interval import Interval
from wqscale.monitor.passes import PERCENTS
from wqscale.monitor.settings import Threshold

ALERT_COLUMNS = (
    "time",
    "rule",
    "threshold",
    "value",
    "low",
    "high",
    "observed_fraction",
    "scum_share",
    "latest",
)
EXCEEDANCE_COLUMNS = ("rule", "threshold", "period", "days_exceeded", "days_observed")


def exceeded(days: pd.DataFrame, threshold: Threshold) -> pd.Series:
    beyond = threshold.sign * (days[threshold.statistic] - threshold.level) > 0
    # Where the statistic falls among the scum, its value is only a lower bound.
    in_scum = days["scum_share"] > 1 - PERCENTS.get(threshold.statistic, 50) / 100
    return beyond | in_scum if threshold.sign > 0 else beyond & ~in_scum


def alerts(days: pd.DataFrame, threshold: Threshold, interval: Interval | None) -> pd.DataFrame:
    """A row for each of `days` beyond the threshold; `latest` marks the last day that was observed."""
    found = days[exceeded(days, threshold)]
    values = found[threshold.statistic].to_numpy()
    low, high = interval.bounds(values) if interval else (np.nan, np.nan)
    return found.assign(
        rule=threshold.label,
        threshold=threshold.level,
        value=values,
        low=low,
        high=high,
        latest=found["time"] == days["time"].max(),
    )[list(ALERT_COLUMNS)]


def exceedance(days: pd.DataFrame, threshold: Threshold) -> pd.DataFrame:
    """Days beyond the threshold out of days observed: in each year, and in `all`."""
    beyond = exceeded(days, threshold)
    periods = [*beyond.groupby(days["time"].dt.year), ("all", beyond)]
    rows = [(threshold.label, threshold.level, str(name), each.sum(), len(each)) for name, each in periods]
    return pd.DataFrame(rows, columns=EXCEEDANCE_COLUMNS)
