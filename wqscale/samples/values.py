"""A target's values from a table of samples, in the target's units."""

from functools import partial

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError, unknown
from wqscale.samples.files import as_cell
from wqscale.samples.measurements import UNREADABLE
from wqscale.samples.names import named, quantity_of
from wqscale.samples.numbers import ABOVE, BELOW, read_numbers, refuse_unreadable, without_codes
from wqscale.samples.units import convert, split_header

__all__ = ["convert", "quantity_of", "target_values"]


def target_values(
    table: pd.DataFrame, target: str, column: str | None = None, units: str | None = None
) -> tuple[pd.Series, str | None]:
    """A float for each row, NaN for a gap, and their units: `units`, or else the table's own.

    A value below a detection limit counts as half the limit. One above a limit, such as a Secchi disk
    seen on the bottom, is a gap. A table that states no unit is taken to be in `units`.
    """
    headers = [h for h in table if isinstance(h, str) and not h.endswith(("_units", "_qualifier"))]
    found = named(column or target, headers)
    if not found and column is None and (quantity := quantity_of(target, units)):
        by_quantity = {
            kind: [h for h in headers if quantity_of(h) == kind]
            for kind in (quantity, "water level", "bed elevation")
        }
        found, level, bed = by_quantity.values()
        if quantity == "depth" and not found and len(level) == len(bed) == 1:
            surface, units = _values(table, level[0], units or "m")
            return (surface - _values(table, bed[0], units)[0]).rename(target), units
    if len(found) > 1:
        raise InputError(f"target {target!r} could be any of the columns {found}; name one with `column`")
    if not found:
        raise InputError(f"target {target!r}: {unknown('column', column or target, headers)}")
    values, units = _values(table, found[0], units or split_header(target)[1])
    return values.rename(target), units


def _values(table: pd.DataFrame, header: str, units: str | None) -> tuple[pd.Series, str | None]:
    found = _readings(table, header)
    unreadable = found["qualifier"].str.startswith(UNREADABLE)
    if unreadable.any():
        raise InputError(found["qualifier"][unreadable].iloc[0].removeprefix(UNREADABLE))
    values = found["value"].copy()
    stated = found["units"].replace("", split_header(header)[1] or "")[values.notna()]
    stated = stated[stated != ""]
    units = units or (stated.mode()[0] if len(stated) else split_header(header)[1])
    for unit, rows in stated.groupby(stated):
        try:
            values[rows.index] = convert(values[rows.index], unit, str(units))
        except InputError as error:
            raise InputError(
                f"column {header!r}, {_describe(table, rows.index[0])}: {error}; "
                "correct the unit in the table, or the target's `units`"
            ) from None
    below = found["qualifier"] == BELOW
    limits = values[below].where(lambda limit: limit > 0)
    values[below] = limits.fillna(limits.min()) / 2
    return values.mask(found["qualifier"] == ABOVE).set_axis(table.index), units


def _describe(table: pd.DataFrame, row: int) -> str:
    known = [str(table[key].iloc[row]).removesuffix(" 00:00:00") for key in ("site", "date") if key in table]
    return f"sample {row + 1}" + (f" ({', '.join(known)})" if known else "")


def _readings(table: pd.DataFrame, header: str) -> pd.DataFrame:
    """A column as `read_samples` leaves it, or as text in a table that did not pass through it."""
    column = table[header].reset_index(drop=True)
    if column.dtype.kind in "fiu":
        values = pd.Series(column.to_numpy(float, na_value=np.nan))
        found = pd.DataFrame({"value": without_codes(values), "qualifier": "", "units": ""})
    else:
        found = read_numbers(pd.Series([as_cell(value) for value in column], dtype=object))
        refuse_unreadable(found, column, header, partial(_describe, table))
    for kind in ("qualifier", "units"):
        if f"{header}_{kind}" in table:
            beside = [cell if isinstance(cell, str) else "" for cell in table[f"{header}_{kind}"]]
            found[kind] = found[kind].where(found[kind] != "", pd.Series(beside, dtype=object))
    return found
