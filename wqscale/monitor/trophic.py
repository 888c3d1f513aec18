"""Trophic state by Carlson's index (1977) and by the Chinese trophic level index, TLI."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from wqscale.core.errors import InputError
from wqscale.samples.names import quantity_of, squash
from wqscale.samples.units import convert, split_header

CHLOROPHYLL = "chlorophyll"
CARLSON_CLASSES = ("oligotrophic", "mesotrophic", "eutrophic", "hypereutrophic")
TLI_CLASSES = (
    "oligotrophic",
    "mesotrophic",
    "lightly eutrophic",
    "moderately eutrophic",
    "severely eutrophic",
)


class Term(NamedTuple):
    """An index is `intercept + slope * ln(value in units)`."""

    symbol: str
    units: str
    intercept: float
    slope: float
    weight: float = 1.0

    def of(self, value: float) -> float:
        return self.intercept + self.slope * math.log(value)


CARLSON = {
    CHLOROPHYLL: Term("chl", "mg m-3", 30.6, 9.81),
    "secchi": Term("SD", "m", 60, -14.41),
    "total phosphorus": Term("TP", "ug/L", 4.15, 14.42),
}
TLI = {
    CHLOROPHYLL: Term("chl", "mg m-3", 25, 10.86, 0.2663),
    "total phosphorus": Term("TP", "mg/L", 94.36, 16.24, 0.1879),
    "total nitrogen": Term("TN", "mg/L", 54.53, 16.94, 0.1790),
    "secchi": Term("SD", "m", 51.18, -19.4, 0.1834),
    "permanganate index": Term("CODMn", "mg/L", 1.09, 26.61, 0.1834),
}
_NUTRIENTS = {
    **dict.fromkeys(("tp", "totalp", "totalphosphorus", "总磷"), "total phosphorus"),
    **dict.fromkeys(("tn", "totaln", "totalnitrogen", "总氮"), "total nitrogen"),
}


class State(NamedTuple):
    scheme: str
    """The index and what went into it, such as `Carlson TSI(chl)` or `Chinese TLI(chl, SD)`."""
    score: float
    state: str


def trophic_states(levels: Mapping[str, tuple[float, str | None]]) -> list[State]:
    """Every index that can be had from values and their units by quantity, such as `chlorophyll`.

    Carlson's three indices are separate estimates and are never averaged; the TLI is a weighted mean.
    """
    states = [
        State(f"Carlson TSI({term.symbol})", score, CARLSON_CLASSES[bisect_right((40, 50, 70), score)])
        for term, score in _scores(CARLSON, levels).items()
    ]
    if scores := _scores(TLI, levels):
        mean = sum(term.weight * score for term, score in scores.items()) / sum(t.weight for t in scores)
        state = TLI_CLASSES[(mean >= 30) + bisect_left((50, 60, 70), mean)]
        states.append(State(f"Chinese TLI({', '.join(term.symbol for term in scores)})", mean, state))
    return states


def measured_quantity(target: str, units: str | None) -> str | None:
    return quantity_of(target, units) or _NUTRIENTS.get(squash(split_header(target)[0]))


def converted(value: float, units: str | None, wanted: str | None) -> float:
    """NaN when either unit is unknown, or of another kind: a class is never guessed."""
    try:
        return convert(value, units, wanted) if units and wanted else math.nan
    except InputError:
        return math.nan


def _scores(terms: Mapping[str, Term], levels: Mapping[str, tuple[float, str | None]]) -> dict[Term, float]:
    values = {term: converted(*levels[name], term.units) for name, term in terms.items() if name in levels}
    return {term: term.of(value) for term, value in values.items() if value > 0}
