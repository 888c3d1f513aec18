"""A table's measurements, each with its unit and any detection limit, and the averaging of replicates."""

import os

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.progress import log
from wqscale.samples.files import as_text
from wqscale.samples.headers import companions
from wqscale.samples.names import quantity_of, role_of
from wqscale.samples.numbers import ABOVE, BELOW, qualifier_of, read_numbers
from wqscale.samples.table import Table, each
from wqscale.samples.units import convert, same_unit, spelled, split_header

UNREADABLE = "unreadable: "
"""Starts a qualifier that holds the message to raise if its column is ever used"""


def read_column(
    table: Table, header: str, units: pd.Series | None = None, qualifiers: pd.Series | None = None
) -> pd.DataFrame:
    """One column as `value`, `qualifier` and `units`; a censored value is its limit."""
    found = read_numbers(table.cells[header], table.settings.decimal, table.marks)
    if units is not None:
        found["units"] = found["units"].where(
            found["units"] != "", each(units, lambda u: spelled(as_text(u)))
        )
    if qualifiers is not None:
        stated = each(qualifiers, lambda q: q if str(q).startswith(UNREADABLE) else qualifier_of(as_text(q)))
        found["qualifier"] = found["qualifier"].where(found["qualifier"] != "", stated)
    if not table.lenient:
        problems = found["problem"][found["problem"] != ""]
        found.loc[problems.index, "qualifier"] = [
            _complaint(table, row, f"{cell!r:.60} in column {header!r} {problem}")
            for (row, problem), cell in zip(
                problems.items(), table.cells[header][problems.index], strict=True
            )
        ]
    elif count := (found["problem"] != "").sum():
        log.info("%s: %d values in %r are codes, not numbers, and count as gaps", table.label, count, header)
    return found.drop(columns="problem")


def _complaint(table: Table, row: int, text: str) -> str:
    # Without its folder, because the message may end up in a table that is passed on.
    return f"{UNREADABLE}{os.path.basename(table.where(row))}: {text}"


def long_measurements(table: Table) -> dict[str, pd.DataFrame]:
    """Each parameter of a long table, indexed by the rows that hold it."""
    found = read_column(table, table.roles["value"], table["units"], table["qualifier"])
    beside = table.cells.get(f"{table.roles['value']}_units")
    found["units"] = found["units"].replace("", split_header(table.roles["value"])[1] or "")
    if beside is not None and "units" not in table:
        found["units"] = found["units"].where(found["units"] != "", each(beside, spelled))
    if "limit" in table:
        limits = read_column(table, table.roles["limit"], table["limit_units"])
        bare = found["qualifier"].isin([BELOW, ABOVE]) & ~(found["value"] > 0) & (limits["value"] > 0)
        bare &= found["qualifier"] == BELOW
        found["value"] = found["value"].mask(bare, limits["value"])
        found["units"] = found["units"].mask(bare & (limits["units"] != ""), limits["units"])
    names = each(table.text("parameter"), lambda name: " ".join(name.split()) or "unnamed")
    groups = found.groupby(each(names, str.casefold), sort=False)
    return {names[rows.index[0]]: _in_one_unit(table, names[rows.index[0]], rows) for _, rows in groups}


def wide_measurements(table: Table, headers: list[str]) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The columns among `headers` that hold numbers, and the headers of those that hold text."""
    helpers = companions(headers)
    taken = {header for found in helpers.values() for header in found.values()}
    headers = [header for header in headers if header not in taken]
    numeric = {
        header: found
        for header in headers
        if _holds_numbers(header, found := read_column(table, header), table)
    }
    for header in headers:
        role = (role_of(header) or ("",))[0]
        if (
            role in ("units", "qualifier")
            and header not in numeric
            and (owner := _owner(header, headers, numeric))
        ):
            helpers.setdefault(owner, {}).setdefault(role, header)
    texts = [
        header for header in table.cells if header in taken or (header in headers and header not in numeric)
    ]
    measurements = {}
    for header, found in numeric.items():
        own = helpers.get(header, {})
        if own:
            found = read_column(
                table, header, *(table.cells.get(own.get(kind)) for kind in ("units", "qualifier"))
            )
            # A column of flags may say more than < and >, so it stays.
            texts = [text for text in texts if text not in (own.get("units"), f"{header}_qualifier")]
        measurements[header] = _in_one_unit(table, header, found)
    return measurements, texts


def _owner(header: str, headers: list[str], numeric: dict[str, pd.DataFrame]) -> str | None:
    """The column that a bare `unit` or `flag` belongs to: the only measurement, or else its neighbour."""
    familiar = [name for name in numeric if quantity_of(name)]
    if len(familiar) == 1 or len(numeric) == 1:
        return (familiar or list(numeric))[0]
    return next((name for name in reversed(headers[: headers.index(header)]) if name in numeric), None)


def _holds_numbers(header: str, found: pd.DataFrame, table: Table) -> bool:
    if quantity_of(header):
        return True
    unreadable = found["qualifier"].str.startswith(UNREADABLE)
    ambiguous = found["qualifier"][unreadable].str.contains("`decimal`").sum()
    is_code = any(
        isinstance(cell, str) and cell.isdigit() and (len(cell) > 15 or (cell[0] == "0" and len(cell) > 1))
        for cell in table.cells[header].unique()
    )
    return not is_code and found["value"].count() + ambiguous >= unreadable.sum() - ambiguous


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


def average(found: pd.DataFrame, samples: pd.Series) -> pd.DataFrame:
    """One row for each sample, with the number of `replicates` behind it."""
    found = found[found["value"].notna() | (found["qualifier"] != "")]
    sample = samples[found.index]
    if sample.is_unique:
        return found.assign(replicates=1).set_axis(sample)
    qualifier = found["qualifier"]
    # The first row of a sample decides its qualifier and unit: a mistake, else a measured value, else a limit.
    rank = np.select(
        [qualifier.str.startswith(UNREADABLE), qualifier == "", qualifier == BELOW], [0, 1, 2], 3
    )
    order = np.lexsort((found["value"].isna(), rank))
    first = found.iloc[order].set_axis(sample.iloc[order]).loc[lambda rows: ~rows.index.duplicated()]
    lead = first.loc[sample].set_axis(found.index)
    halved = (qualifier == BELOW) & (lead["qualifier"] == "")
    counted = (found["units"] == lead["units"]) & ((qualifier == lead["qualifier"]) | halved)
    values = found["value"].mask(halved, found["value"] / 2).where(counted)
    return first.assign(value=values.groupby(sample).mean(), replicates=sample.value_counts())
