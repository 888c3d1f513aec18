"""What the report opens with: water bodies ranked by state and trend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wqscale.monitor.record import Record, Target, states_of, trophic_sources
from wqscale.monitor.trends import NOT_OBSERVED, TOO_SHORT
from wqscale.monitor.trophic import State

BLOOMING = 0.1
"""The share of the observed water that must be in bloom for the findings to name a water body."""
CURRENT = pd.Timedelta(days=45)
"""How long before the study's last pass an observation still speaks for the present."""


@dataclass(frozen=True)
class Standing:
    """One water body's row in a ranking."""

    record: Record
    link: str
    state: State | None
    bloom: Mapping[str, Any] | None
    """On the last day that it was observed."""
    is_current: bool

    @property
    def tone(self) -> str:
        return self.record.target.tone(self.record.trend.trend)

    @property
    def alerts(self) -> list[str]:
        return [rule for table in self.record.alerts for rule in table["rule"][table["latest"]]]

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Worsening first, then by state, the poorest first; those never observed come last."""
        level = self.record.level * (-1 if self.record.target.quantity == "secchi" else 1)
        return bool(np.isnan(level)), self.tone != "worse", -np.nan_to_num(level)


@dataclass(frozen=True)
class Ranking:
    target: Target
    rows: Sequence[Standing]

    @classmethod
    def of(
        cls,
        target: Target,
        lakes: Mapping[str, Sequence[Record]],
        links: Mapping[str, str],
        blooms: pd.DataFrame,
        last_pass: pd.Timestamp,
    ) -> "Ranking":
        own_blooms = blooms[blooms["target"] == target.name].to_dict("records")
        by_time: dict[Any, Any] = {(row["waterbody"], row["time"]): row for row in own_blooms}
        rows = []
        for name, records in lakes.items():
            record = next(record for record in records if record.target.name == target.name)
            state = None
            if record in trophic_sources(records):
                state = next(iter(states_of([record])), None)
            seen = record.latest["time"] if record.latest else pd.NaT
            bloom = by_time.get((name, str(seen)))
            rows.append(Standing(record, links[name], state, bloom, bool(last_pass - seen <= CURRENT)))
        return cls(target, sorted(rows, key=lambda row: row.rank))

    def with_trend(self, trend: str) -> list[Standing]:
        return [row for row in self.rows if row.record.trend.trend == trend]

    @property
    def tested(self) -> list[Standing]:
        return [row for row in self.rows if row.record.trend.trend not in (TOO_SHORT, NOT_OBSERVED)]

    @property
    def current(self) -> list[Standing]:
        return [row for row in self.rows if row.is_current]

    @property
    def blooming(self) -> list[Standing]:
        shares = [(row.bloom["bloom_fraction"], row) for row in self.current if row.bloom]
        return [row for share, row in sorted(shares, key=lambda pair: -pair[0]) if share >= BLOOMING]

    @property
    def scheme(self) -> str | None:
        return next((row.state.scheme for row in self.rows if row.state), None)
