"""Which samples were taken too deep for a satellite to see."""

import re

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.samples.files import as_text
from wqscale.samples.names import BARE_DEPTHS, named, quantity_of
from wqscale.samples.numbers import read_numbers
from wqscale.samples.table import Table, each
from wqscale.samples.units import convert, spelled, split_header

PROFILE_SPAN = 0.5
"""The least range of depths, in m, that makes a visit a profile"""
_SURFACE = re.compile(r"(?i)s|surf\w*|sub-?surface|top|epi\w*|integrated|表层?|上层?")
_DEEP = re.compile(r"(?i)b|m|(near.)?bottom|deep|mid\w*|meta\w*|hypo\w*|[中下底]层?")


def sampling_depths(table: Table) -> pd.Series:
    """In m; infinite for words such as `bottom`. A sample integrated over `0-2` counts from its top."""
    if "depth" not in table:
        return pd.Series(np.nan, index=table.cells.index)
    header, texts = table.roles["depth"], table.text("depth")
    surface, deep = (each(texts, words.fullmatch).notna() for words in (_SURFACE, _DEEP))
    tops = each(
        table["depth"], lambda c: re.sub(r"(?<=\d) ?[-–~] ?[\d.,]+", "", c) if isinstance(c, str) else c
    )
    found = read_numbers(tops.mask(surface | deep, ""), table.settings.decimal, table.marks)
    if not table.lenient:
        table.refuse(found["problem"] != "", "depth", "is not a depth; write a number, `surface` or `bottom`")
    units = found["units"]
    if f"{header}_units" in table.cells:
        units = units.where(
            units != "", each(table.cells.pop(f"{header}_units"), lambda u: spelled(as_text(u)))
        )
    depths = found["value"].abs()
    for unit, rows in depths.dropna().groupby(units.replace("", split_header(header)[1] or "m")):
        try:
            depths[rows.index] = convert(rows, unit, "m")
        except InputError:
            table.refuse(rows.notna(), "depth", f"is in {unit!r}, which is no length; give it in m")
    depths = depths.mask(surface, 0).mask(deep, np.inf)
    # A Secchi depth or a sounding belongs to the whole water column, at whatever depth it was filed.
    return depths.mask(each(table.text("parameter"), quantity_of).isin(["secchi", "depth"]))


def profile_depths(measurements: dict[str, pd.DataFrame], visits: pd.Series) -> pd.Series:
    """Sampling depths in m from a column that is only called `depth`.

    It may as well hold the depth of the lake, so it counts only where a visit has several depths, or
    throughout if most rows belong to such profiles.
    """
    name = next((header for bare in BARE_DEPTHS for header in named(bare, measurements)), None)
    measured = set(map(quantity_of, measurements)) - {None, "depth", "water level", "bed elevation"}
    if name is None or not measured:
        return pd.Series(np.nan, index=visits.index)
    found = measurements[name]
    depths = convert(found["value"].abs(), found["units"].iloc[0] or split_header(name)[1] or "m", "m")
    by_visit = depths.groupby(visits)
    in_profile = by_visit.transform("max") - by_visit.transform("min") >= PROFILE_SPAN
    return depths if in_profile.mean() > 0.5 else depths.where(in_profile)
