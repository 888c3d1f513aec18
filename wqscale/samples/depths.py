"""Which samples were taken too deep for a satellite to see."""

import re

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.samples.files import as_text
from wqscale.samples.names import quantity_of
from wqscale.samples.numbers import read_numbers
from wqscale.samples.table import Table, each
from wqscale.samples.units import convert, spelled, split_header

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
    """Depths below the top of a profile, in m, from a column that is only called `depth`.

    Such a column may as well hold the depth of the lake, so it counts only where one visit has several.
    """
    quantities = {name: quantity_of(name) for name in measurements}
    name = next((name for name in measurements if quantities[name] == "depth"), None)
    if name is None or not set(quantities.values()) - {None, "depth", "water level", "bed elevation"}:
        return pd.Series(np.nan, index=visits.index)
    found = measurements[name]
    depths = convert(found["value"].abs(), found["units"].iloc[0] or split_header(name)[1] or "m", "m")
    return depths.where(depths > depths.groupby(visits).transform("min"))
