"""One row for each pass that showed a water body: what summaries, trends and alerts are made from."""

import numpy as np
import pandas as pd

from wqscale.core.flags import Flag
from wqscale.maps.index import MappedPass, Series

NOT_WATER = Flag.OUTSIDE | Flag.LAND | Flag.NOT_VEGETATION
PERCENTS = {"median": 50, "p10": 10, "p90": 90}
_COLUMNS = (
    *("time", "id", "platform", "baseline", "n_pixels", "scum_pixels", "scum_share"),
    *("observed_fraction", "out_of_domain_fraction", "mean", *PERCENTS),
)


def pass_table(series: Series, *, scum_is_highest: bool) -> pd.DataFrame:
    """As `series.csv`, except with `scum_is_highest`.

    Scum has no value, but for chlorophyll it is no gap either: leaving it out would make the worst days
    look mild, or unobserved. It then counts as seen, and ranks above every retrieved pixel.
    """
    rows = [_row(mapped, scum_is_highest) for mapped in series.passes if mapped.rasters]
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(_COLUMNS[6:], float))
    table["time"] = pd.to_datetime(table["time"], utc=True).dt.tz_localize(None).dt.floor("s")
    return table[table["observed_fraction"] > 0].sort_values("time", ignore_index=True)


def _row(mapped: MappedPass, scum_is_highest: bool) -> tuple[object, ...]:
    statistics = mapped.statistics
    lost = statistics.lost()
    retrieved, scum = lost.get(None, 0), lost.get(Flag.SCUM, 0)
    seen = retrieved + scum * scum_is_highest
    # Wholly under scum, the stored fraction is 0 and cannot be scaled.
    water = sum(lost.values()) - sum(lost.get(flag, 0) for flag in NOT_WATER)
    return (
        *(mapped.time, mapped.id, mapped.platform, mapped.baseline, retrieved, scum),
        1 - retrieved / seen if seen else 0.0,
        seen / max(water, 1),
        statistics.advised(Flag.OUT_OF_DOMAIN) / retrieved if retrieved else np.nan,
        statistics.mean,
        *(statistics.percentile(percent * seen / max(retrieved, 1)) for percent in PERCENTS.values()),
    )


def well_observed(passes: pd.DataFrame, min_observed: float) -> pd.DataFrame:
    """The passes that count. A glimpse through cloud says little of the whole."""
    return passes[(passes["observed_fraction"] >= min_observed) & (passes["observed_fraction"] > 0)]


def best_of_each_day(passes: pd.DataFrame) -> pd.DataFrame:
    ranked = passes.sort_values("observed_fraction", ascending=False, kind="stable")
    return ranked[~ranked["time"].dt.normalize().duplicated()].sort_values("time")
