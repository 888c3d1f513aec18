"""A table's measurements, each as a `value` with its `units` and `qualifier`.

A value beyond a detection limit is that limit, with the qualifier `<` or `>`.
"""

import os
import re
import unicodedata
from bisect import bisect

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.progress import log
from wqscale.samples.files import as_text
from wqscale.samples.names import named, quantity_of, role_of, squash
from wqscale.samples.numbers import ABOVE, AMBIGUOUS, BELOW, REJECTED, is_gap, qualifier_of, read_numbers
from wqscale.samples.table import Table, each
from wqscale.samples.units import basis_of, convert, same_unit, spelled, split_header

UNREADABLE = "unreadable: "
"""Starts a qualifier that holds the message to raise if its column is ever used"""

_COMPANION = re.compile(r"(?i)(.+?)[\s_.]*(?:(units?|uom|单位)|qualifier|flag|sign|remark|符号)")
_CODE = re.compile(r"0\d+|\d{16,}")


def long_measurements(table: Table) -> dict[str, pd.DataFrame]:
    """Each parameter of a long table, indexed by the rows that hold it."""
    header = table.roles["value"]
    units = table["units"] if "units" in table else table.cells.get(f"{header}_units")
    found = _complete(table, header, _numbers(table, header), units, table["qualifier"])
    found["units"] = found["units"].replace("", split_header(header)[1] or "")
    if "limit" in table:
        limits = _numbers(table, table.roles["limit"])["value"]
        limit_units = each(table.text("limit_units"), spelled)
        bare = (found["qualifier"] == BELOW) & ~(found["value"] > 0) & (limits > 0)
        found["value"] = found["value"].mask(bare, limits)
        found["units"] = found["units"].mask(bare & (limit_units != ""), limit_units)
    names = each(table.text("parameter"), lambda name: " ".join(name.split()))
    table.refuse((names == "") & found["value"].notna(), "value", "has no parameter beside it; name one")
    if units is not None:
        names = _apart_by_basis(names, each(each(units, as_text) + " " + table.text("basis"), basis_of))
    groups = found[names != ""].groupby(each(names, _parameter_key), sort=False)
    return {names[rows.index[0]]: _in_one_unit(table, names[rows.index[0]], rows) for _, rows in groups}


def _parameter_key(name: str) -> str:
    """Other punctuation counts: `chl <20 um` is not `chl >20 um`."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _apart_by_basis(names: pd.Series, bases: pd.Series) -> pd.Series:
    """Nitrate as N and nitrate as NO3 differ by 4.4 times, so a table with both has two parameters."""
    if (bases == "").all():
        return names
    mixed = bases.where(bases != "").groupby(each(names, _parameter_key)).transform("nunique") > 1
    return names.mask(mixed & (names != ""), names + " as " + bases.replace("", "not stated"))


def wide_measurements(table: Table, headers: list[str]) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The columns among `headers` that hold numbers, and the headers of those that hold text."""
    numeric = {h: found for h in headers if _holds_numbers(table, h, found := _numbers(table, h))}
    companions = _companions(table, headers, numeric)
    taken = {header for own in companions.values() for header in own.values()}
    measurements = {}
    for header, found in numeric.items():
        if header not in taken:
            units, flags = (
                table.cells.get(companions.get(header, {}).get(k)) for k in ("units", "qualifier")
            )
            found = _complete(table, header, found, units, flags)
            if flags is not None and (rejected := each(flags.astype(str), REJECTED.fullmatch).notna()).any():
                log.info("%s: %d rejected values of %r count as gaps", table.label, rejected.sum(), header)
                found.loc[rejected, ["value", "qualifier"]] = np.nan, ""
            measurements[header] = _in_one_unit(table, header, found)
    # A user's column of flags may say more than < and >, so it stays.
    absorbed = {h for name, own in companions.items() for h in (own.get("units"), f"{name}_qualifier")}
    return measurements, [h for h in headers if h not in measurements and h not in absorbed]


def _numbers(table: Table, header: str) -> pd.DataFrame:
    return read_numbers(table.cells[header], table.settings.decimal, table.marks)


def _holds_numbers(table: Table, header: str, found: pd.DataFrame) -> bool:
    numbers = found["value"].count() + (found["problem"] == AMBIGUOUS).sum()
    if numbers and quantity_of(header):
        return True
    if not numbers and not quantity_of(header):
        return bool((table.cells[header] == "").all())
    is_code = any(isinstance(cell, str) and _CODE.fullmatch(cell) for cell in table.cells[header].unique())
    return not is_code and numbers >= (~found["problem"].isin(["", AMBIGUOUS])).sum()


def _companions(
    table: Table, headers: list[str], numeric: dict[str, pd.DataFrame]
) -> dict[str, dict[str, str]]:
    """For each numeric column, those that hold its "units" and its "qualifier"."""
    found: dict[str, dict[str, str]] = {}
    kinds = {header: role_of(header) for header in headers}
    places = [at for at, header in enumerate(headers) if header in numeric]
    in_order = list(numeric)
    familiar = [name for name in numeric if quantity_of(name) not in (None, "depth")]
    for at, header in enumerate(headers):
        kind, match = kinds[header], _COMPANION.fullmatch(header)
        split = bisect(places, at)
        before, after = in_order[split - 1 : split], in_order[split : split + 1]
        if match and (owners := named(match[1], numeric)):
            kind = "units" if match[2] else "qualifier"
        elif header in numeric:
            continue
        elif re.match(r"column\d|sign|operator|符号", squash(header)):
            # A bare sign stands before its number, as it would in one cell.
            kind, owners = "qualifier", after if table.cells[header].isin([BELOW, ABOVE]).any() else []
        elif kind in ("units", "qualifier"):
            owners = familiar if len(familiar) == list(kinds.values()).count(kind) == 1 else before or after
        else:
            continue
        if owners and kind:
            found.setdefault(owners[0], {}).setdefault(kind, header)
    return found


def _complete(
    table: Table, header: str, found: pd.DataFrame, units: pd.Series | None, qualifiers: pd.Series | None
) -> pd.DataFrame:
    """Add what stands beside the numbers, and keep the message for each that cannot be read."""
    if units is not None:
        stated = each(units, lambda unit: "" if is_gap(unit) else spelled(as_text(unit)))
        found["units"] = found["units"].where(found["units"] != "", stated)
    if qualifiers is not None:
        stated = each(qualifiers, lambda q: q if str(q).startswith(UNREADABLE) else qualifier_of(as_text(q)))
        found["qualifier"] = found["qualifier"].where(found["qualifier"] != "", stated)
    problems = found["problem"][found["problem"] != ""]
    if len(problems) and table.lenient:
        log.info("%s: %d results are codes, not numbers, and count as gaps", table.label, len(problems))
    elif len(problems):
        found.loc[problems.index, "qualifier"] = [
            _complaint(table, row, f"{cell!r:.60} in column {header!r} {problem}")
            for (row, problem), cell in zip(
                problems.items(), table.cells[header][problems.index], strict=True
            )
        ]
    return found.drop(columns="problem")


def _complaint(table: Table, row: int, text: str) -> str:
    # Without its folder, because the message may end up in a table that is passed on.
    return f"{UNREADABLE}{os.path.basename(table.where(row))}: {text}"


def _in_one_unit(table: Table, name: str, found: pd.DataFrame) -> pd.DataFrame:
    """Convert to the header's unit, or else the commonest. Units that cannot be converted stay."""
    found = found.copy()
    measured = found["value"].notna()
    stated = found["units"][measured & (found["units"] != "")]
    if stated.empty:
        return found.assign(units="")
    in_header = split_header(name)[1]
    counts = stated.value_counts(sort=False)
    main = in_header or counts.idxmax()
    if not in_header and not all(same_unit(unit, main) for unit in counts.index):
        unsure = found.index[measured & (found["units"] == "")]
        text = f"{name!r} has no unit here, and several elsewhere; add the unit"
        found.loc[unsure, "qualifier"] = [
            "" if table.lenient else _complaint(table, row, text) for row in unsure
        ]
        found.loc[unsure, "value"] = np.nan
    found.loc[~measured | (found["units"] == ""), "units"] = main
    for unit in counts.index:
        rows = found["units"] == unit
        try:
            found.loc[rows, "value"] = convert(found["value"][rows], unit, main)
        except InputError:
            if table.lenient:
                log.info("%s: %d values of %r in %s count as gaps", table.label, rows.sum(), name, unit)
                found.loc[rows, ["value", "units"]] = np.nan, main
            continue
        found.loc[rows, "units"] = main
    return found
