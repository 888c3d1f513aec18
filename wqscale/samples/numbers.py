"""Numbers as people write them: decimal commas, detection limits, gaps and units."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.samples.files import Cell
from wqscale.samples.units import known_unit

BELOW, ABOVE = "<", ">"
AMBIGUOUS = 'could hold a decimal mark or a thousands mark; set `decimal` to "." or ","'

_GAP = re.compile(
    r"(?i)[-–—―_/\\.?*\s]*|n[./]?a\.?|nan|nat|null|none|nil|missing|no data|n\.?[ms]\.?|nr|<na>"
    r"|#[a-z/0]+[!?]?|not (measured|sampled|reported|available|analy[sz]ed)"
    r"|未测|未监测|未检测|缺测|无|无数据"
)
_NOT_DETECTED = re.compile(
    r"(?i)<? ?(n\.?d\.?|b?[mi]?dl|b?lo[dq]|rl|bd|bql)|<=?|≤|(present )?below .*|no[nt]?[ -]?detect\w*"
    r"|未检出|低于检出限|<检出限"
)
_EXCEEDED = re.compile(r"(?i)>=?|≥|(present )?above .*|(on )?bottom|见底")
_NUMBER = re.compile(r"(?i)(?:([<≤>≥])=?|~)? ?([+-]?(?:\d[\d.,' ]*|[.,]\d+)(?<! ))(e[+-]?\d+)? ?(.*)")
REJECTED = re.compile(r"(?i)rejected|invalid|bad|无效")
_NO_DATA_CODES = [-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999]
# A mark after a bare zero, four digits or a thousands group, or before other than three digits.
_PLAINLY_DECIMAL = {
    mark: re.compile(
        rf"(?m)^[<>]? ?[+-]?(?:(?:0?|\d{{4,}}|\d{{1,3}}(?:[{other} ']\d{{3}})+)[{mark}]\d+"
        rf"|\d+[{mark}](?:\d\d?|\d{{4,}}))L?$"
    )
    for mark, other in (".,", ",.")
}
_SIMPLE = re.compile(r"-?(?:\d+|0\.\d+|\d+\.(?:\d\d?|\d{4,}))", re.ASCII)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Reading(NamedTuple):
    value: float = math.nan
    qualifier: str = ""
    units: str = ""
    problem: str = ""
    """Why the cell cannot be read, as the end of a sentence about it"""


_UNREADABLE = Reading(problem="is not a number; correct it, or leave the cell empty")
_AMBIGUOUS = Reading(problem=AMBIGUOUS)


def is_gap(cell: Cell) -> bool:
    return isinstance(cell, str) and _GAP.fullmatch(cell) is not None


def qualifier_of(text: str) -> str:
    """BELOW or ABOVE for the signs and words that mean it, else empty."""
    text = _plain(text)
    return BELOW if _NOT_DETECTED.fullmatch(text) else ABOVE if _EXCEEDED.fullmatch(text) else ""


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")


def decimal_marks(cells: pd.Series) -> frozenset[str]:
    """The marks that a column's numbers use in a way that can only be decimal."""
    texts = _lines(cells)
    return frozenset(mark for mark in ".," if mark in texts and _PLAINLY_DECIMAL[mark].search(texts))


def _lines(cells: pd.Series) -> str:
    return "\n".join([cell for cell in cells.tolist() if isinstance(cell, str)])


def _meanings(cells: pd.Series, marks: Collection[str]) -> dict[str, bool | None]:
    """Whether the mark in 1,234, and in 1.234, is a decimal one in this column; None if nothing tells."""
    own = decimal_marks(cells)
    everywhere = own.union(marks)
    comma = {frozenset(","): True, frozenset("."): False}.get(own or everywhere)
    if "." in own or "," not in everywhere:
        return {",": comma, ".": True}
    groups_thousands = own == everywhere or re.search(r"\d\.\d{3}[.,]\d", _lines(cells))
    return {",": comma, ".": False if groups_thousands else None}


def read_numbers(cells: pd.Series, decimal: str | None = None, marks: Collection[str] = ()) -> pd.DataFrame:
    """A column as the fields of `Reading`. `marks` are the decimal marks of the whole table."""
    is_decimal = {mark: mark == decimal for mark in ".,"} if decimal else _meanings(cells, marks)
    codes, distinct = pd.factorize(cells)
    found = pd.DataFrame(
        [_read(cell, is_decimal) for cell in distinct.tolist()], columns=list(Reading._fields)
    )
    found["value"] = without_codes(found["value"].astype(float))
    return found.iloc[codes].set_axis(cells.index)


def refuse_unreadable(
    found: pd.DataFrame, cells: pd.Series, header: str, where: Callable[[int], str]
) -> None:
    """Raise for the first of `cells` that `read_numbers` had a problem with. `where` describes a row."""
    if (wrong := found["problem"] != "").any():
        row = wrong.idxmax()
        raise InputError(f"{where(row)}: {cells[row]!r:.60} in column {header!r} {found['problem'][row]}")


def without_codes(values: pd.Series) -> pd.Series:
    """Turn codes for no data, such as -999, into gaps."""
    return values.where(np.isfinite(values) & ~values.isin(_NO_DATA_CODES))


def _read(cell: Cell, is_decimal: Mapping[str, bool | None]) -> Reading:
    if not isinstance(cell, str) or _SIMPLE.fullmatch(cell):
        return Reading(float(cell))
    text = _plain(cell)
    match = _NUMBER.fullmatch(text) if len(text) < 80 else None
    if match is None:
        if is_gap(text):
            return Reading()
        return Reading(qualifier=qualifier_of(text)) if qualifier_of(text) else _UNREADABLE
    sign, digits, exponent, rest = match.groups(default="")
    qualifier, units = qualifier_of(sign) if sign else "", ""
    if rest in ("L", "(L)"):  # Chinese laboratories write 0.01L for "below 0.01"
        qualifier = BELOW
    elif rest and not (units := known_unit(rest) or ""):
        return _UNREADABLE
    if _EITHER_WAY.fullmatch(digits):
        mark = digits[-4]
        if is_decimal[mark] is None and not exponent:
            return _AMBIGUOUS
        digits = digits.replace(mark, "." if is_decimal[mark] or exponent else "")
    elif grouped := re.fullmatch(r"([+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d*)?", digits):
        digits = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    try:
        return Reading(float(digits.replace(",", ".") + exponent), qualifier, units)
    except ValueError:
        return _UNREADABLE
