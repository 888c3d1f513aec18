"""The calendar on a water body's page."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from wqscale.monitor.figures import Scale
from wqscale.monitor.record import Record, states_of, trophic_sources


def calendar_rows(
    record: Record, records: Sequence[Record], scale: Scale, blooms: pd.DataFrame
) -> Iterator[Any]:
    """Each year's months in colour, and what the year came to."""
    months = record.months
    values = dict(zip(zip(months.index.year, months.index.month, strict=True), months["value"], strict=True))
    sets_state = record in trophic_sources(records)[:1]
    largest_blooms = blooms.groupby(blooms["time"].dt.year)["bloom_fraction"].max()
    exceedances = [table.set_index("period") for table in record.exceedances]
    for year in record.years.itertuples():
        yield {
            "year": year.period,
            "months": [_cell(values.get((year.start.year, month)), scale) for month in range(1, 13)],
            "mean": year.adjusted_mean,
            "state": next(iter(states_of(records, year.period)), None) if sets_state else None,
            "bloom": largest_blooms.get(year.start.year),
            "exceeded": [table.loc[year.period] for table in exceedances],
        }


def _cell(value: float | None, scale: Scale) -> dict[str, Any] | None:
    if value is None:
        return None
    colour = scale.colours(float(scale.position(value)))[:3]
    return {"value": value, "colour": to_hex(colour), "dark": np.dot(colour, (0.3, 0.59, 0.11)) < 0.55}
