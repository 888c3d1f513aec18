"""The trend of every pixel, as a chunked Dask graph."""

from functools import partial
from typing import TYPE_CHECKING

import dask.array as da
import numpy as np
import pandas as pd

from wqscale.monitor import kendall
from wqscale.monitor.kendall import Floats
from wqscale.monitor.trends import pixel_trends

if TYPE_CHECKING:
    import xarray as xr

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
    blocks = da.stack(medians).rechunk((-1, CHUNK, CHUNK))
    slope, p = blocks.map_blocks(
        partial(pixel_trends, times=pd.DatetimeIndex(months.mean())),
        chunks=((2,), *blocks.chunks[1:]),
        meta=np.empty((0, 0, 0), np.float32),
    )
    template = maps.isel(time=0, drop=True).drop_attrs(deep=False)
    units = {"units": f"{maps.attrs['units']} year-1"} if "units" in maps.attrs else {}
    slopes = template.copy(data=slope).assign_attrs(units).to_dataset(name="slope_per_year")
    return slopes.assign(p=template.copy(data=p))


def _median(passes: Floats) -> Floats:
    return kendall.median_of_known(np.moveaxis(passes, 0, -1))
