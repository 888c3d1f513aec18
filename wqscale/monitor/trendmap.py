"""The trend of every pixel, as a chunked Dask graph."""

from functools import partial
from typing import TYPE_CHECKING

import dask.array as da
import numpy as np
import pandas as pd

from wqscale.monitor import kendall
from wqscale.monitor.kendall import Floats

if TYPE_CHECKING:
    import xarray as xr

SLOPES_AT_ONCE = 1 << 22
"""Bounds a task's memory, since a pixel's pairs grow with the square of the years."""
CHUNK = 256


def trend_map(maps: "xr.DataArray") -> "xr.Dataset":
    """Each pixel's `slope_per_year` and `p`, lazily, from a variable of `open_series`.

    A pixel's months are the medians of their passes. Where its record is too short, both are NaN.
    Its `p` is by the normal approximation, and is not adjusted for the number of pixels.
    """
    maps = maps.transpose("time", "y", "x")
    times, data = pd.Series(maps["time"].to_numpy()), da.asarray(maps.data).astype(np.float32)
    months = times.groupby(times.dt.to_period("M"))
    medians = [
        data[steps].rechunk({0: -1}).map_blocks(_median, drop_axis=0, dtype=np.float32)
        for steps in months.indices.values()
    ]
    slope, p = trend_blocks(da.stack(medians), pd.DatetimeIndex(months.mean()))
    template = maps.isel(time=0, drop=True).drop_attrs(deep=False)
    units = {"units": f"{maps.attrs['units']} year-1"} if "units" in maps.attrs else {}
    slopes = template.copy(data=slope).assign_attrs(units).to_dataset(name="slope_per_year")
    return slopes.assign(p=template.copy(data=p))


def trend_blocks(months: da.Array, times: pd.DatetimeIndex) -> da.Array:
    """The slope and p, `(2, y, x)`, of `(month, y, x)` maps."""
    blocks = months.rechunk((-1, CHUNK, CHUNK))
    meta = np.empty((0, 0, 0), np.float32)
    return blocks.map_blocks(partial(_block, times), chunks=((2,), *blocks.chunks[1:]), meta=meta)


def _median(passes: Floats) -> Floats:
    return kendall.median_of_known(np.moveaxis(passes, 0, -1))


def _block(times: pd.DatetimeIndex, months: Floats) -> Floats:
    flat = months.reshape(len(months), -1)
    found = np.full((2, flat.shape[1]), np.nan, np.float32)
    years = times.year.nunique()
    water = np.flatnonzero(np.isfinite(flat).sum(0) >= kendall.FEWEST_YEARS)
    batch = max(SLOPES_AT_ONCE // (6 * years**2), 1)
    for start in range(0, len(water) if years >= kendall.FEWEST_YEARS else 0, batch):
        pixels = water[start : start + batch]
        values, when = kendall.by_year_and_month(flat[:, pixels].T, times)
        slopes = kendall.pair_slopes(values, when)
        results = kendall.sen_slope(slopes), kendall.Score.of(kendall.votes_of(slopes)).p
        found[:, pixels] = np.where(kendall.is_testable(values, slopes), results, np.nan)
    return found.reshape(2, *months.shape[1:])
