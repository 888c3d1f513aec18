"""Which rows belong to one sample, and the mean of their values."""

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.samples.measurements import UNREADABLE
from wqscale.samples.names import quantity_of
from wqscale.samples.numbers import BELOW
from wqscale.samples.places import site_key
from wqscale.samples.table import Table, each


def number(keys: list[pd.Series]) -> pd.Series:
    """Number the distinct combinations of `keys` in order of appearance."""
    codes = pd.DataFrame({at: pd.factorize(key)[0] for at, key in enumerate(keys)})
    return codes.groupby(list(codes), sort=False).ngroup()


def _by_place_and_day(rows: pd.DataFrame, may_join: pd.Series, by_clock: bool) -> pd.Series:
    keys = ["waterbody", "lon", "lat", "date", *(["time", "local_time"] if by_clock else [])]
    alone = pd.Series(rows.index).mask(may_join)
    return number([site_key(rows["site"].fillna("")), *(rows[key] for key in keys), alone])


def visits(rows: pd.DataFrame, *, apart: bool, by_clock: bool = True) -> pd.Series:
    """For a wide table. Undated soundings are no replicates, nor are rows `apart`, with their own bands."""
    return _by_place_and_day(rows, rows["lon"].notna() & rows["date"].notna() & (not apart), by_clock)


def results_of_one_sample(rows: pd.DataFrame) -> pd.Series:
    """For a long table."""
    return _by_place_and_day(rows, rows["lon"].notna() | rows["site"].notna(), by_clock=True)


def scans_of_one_spectrum(rows: pd.DataFrame, measurements: dict[str, pd.DataFrame]) -> pd.Series:
    """For a table of spectra, whose scans follow each other over some minutes."""
    same = _by_place_and_day(rows, rows["lon"].notna() | rows["site"].notna(), by_clock=False)
    # Without coordinates a site may be a whole lake, and only the laboratory's values tell samples apart.
    values = [found["value"] for name, found in measurements.items() if quantity_of(name)]
    filled = [column.groupby(same).ffill().groupby(same).bfill() for column in values]
    return number([same, *(column.where(rows["lon"].isna()) for column in filled)])


def average(found: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """A measurement with one row for each sample, and the number of `replicates` behind it."""
    found = found[found["value"].notna() | (found["qualifier"] != "")]
    sample = ids[found.index]
    repeated = sample.duplicated(keep=False)
    single = found[~repeated].assign(replicates=1).set_axis(sample[~repeated])
    if not repeated.any():
        return single
    return pd.concat([single, _mean_of_replicates(found[repeated], sample[repeated])])


def _mean_of_replicates(found: pd.DataFrame, sample: pd.Series) -> pd.DataFrame:
    qualifier = found["qualifier"]
    unreadable = each(qualifier, lambda text: text.startswith(UNREADABLE)).astype(bool)
    # One row gives a sample its qualifier and unit: a mistake, else a measured value, else a limit.
    rank = np.select([unreadable, qualifier == "", qualifier == BELOW], [0, 1, 2], 3)
    order = np.lexsort((found["value"].isna(), rank))
    first = found.iloc[order].set_axis(sample.iloc[order]).loc[lambda rows: ~rows.index.duplicated()]
    lead = first.loc[sample].set_axis(found.index)
    halved = (qualifier == BELOW) & (lead["qualifier"] == "")
    counted = (found["units"] == lead["units"]) & ((qualifier == lead["qualifier"]) | halved)
    values = found["value"].mask(halved, found["value"] / 2).where(counted)
    return first.assign(value=values.groupby(sample).mean(), replicates=sample.value_counts())


def refuse_repeated_sheets(table: Table, name: str, found: pd.DataFrame, ids: pd.Series) -> None:
    """Sheets such as `raw` and `corrected` repeat the same samples, which are then no replicates."""
    rows = found.index[found["value"].notna()]
    if table.sheets[0] == table.sheets[-1] or not quantity_of(name):
        return
    sheets = pd.Series(table.sheets[rows], index=rows)
    again = sheets != sheets.groupby(ids[rows]).transform("first")
    if again.any():
        raise InputError(
            f"{table.where(again.idxmax())}: an earlier sheet also gives {name!r} for this place and time; "
            "name the one to read with `sheet`, or give each its date"
        )
