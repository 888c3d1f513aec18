"""The CSV files of the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from wqscale.monitor.alerts import ALERT_COLUMNS, EXCEEDANCE_COLUMNS
from wqscale.monitor.jobs import Result
from wqscale.monitor.record import Record, Rows, states_of, trophic_sources
from wqscale.monitor.scan import BLOOM_COLUMNS, STATION_COLUMNS
from wqscale.monitor.summaries import SUMMARY_COLUMNS, summarise
from wqscale.monitor.trends import Trend

_TREND_COLUMNS = (*(field.name for field in fields(Trend)), "recent_level", "warning")
_SUMMARIES: dict[str, Any] = {"monthly": "month", "seasonal": "season", "annual": "year"}


def tables(lakes: Mapping[str, Sequence[Record]], results: Sequence[Result]) -> dict[str, pd.DataFrame]:
    """By file name. A table with nothing to say still has its header."""
    records = [record for own in lakes.values() for record in own]
    return {
        "trends": _stacked((r.keyed(_trend(r)) for r in records), _TREND_COLUMNS),
        **{
            name: _stacked((r.keyed(summarise(r.months, by)) for r in records), SUMMARY_COLUMNS)
            for name, by in _SUMMARIES.items()
        },
        "alerts": _stacked((r.keyed(table) for r in records for table in r.alerts), ALERT_COLUMNS),
        "exceedances": _stacked((r.keyed(t) for r in records for t in r.exceedances), EXCEEDANCE_COLUMNS),
        "blooms": _stacked((result["blooms"] for result in results), BLOOM_COLUMNS).drop(columns="units"),
        "stations": _stacked((result["stations"] for result in results), STATION_COLUMNS),
        "trophic_state": _trophic_state(lakes),
    }


def _stacked(parts: Iterable[Rows], columns: Sequence[str]) -> pd.DataFrame:
    rows = [row for part in parts for row in part]
    return pd.DataFrame(rows, columns=["waterbody", "target", *columns, "units", "verdict"])


def _trend(record: Record) -> pd.DataFrame:
    more = {"recent_level": record.level, "warning": " ".join(record.warnings)}
    return pd.DataFrame([asdict(record.trend) | more])


def _trophic_state(lakes: Mapping[str, Sequence[Record]]) -> pd.DataFrame:
    rows = []
    for name, records in lakes.items():
        sources = trophic_sources(records)
        basis = "; ".join(f"{record.target.name}: {record.target.standing}" for record in sources)
        for year in [*sorted({year for record in sources for year in record.years["period"]}), None]:
            rows += [(name, year or "last 12 months", *state, basis) for state in states_of(records, year)]
    return pd.DataFrame(rows, columns=["waterbody", "period", "scheme", "score", "state", "basis"])
