"""Giving `(time, y, x)` arrays their coordinates and CRS."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 - registers `.rio`
import xarray as xr

from wqscale.core.grid import Grid


def labelled(variables: Mapping[str, tuple[Any, Any]], times: Sequence[datetime], grid: Grid) -> xr.Dataset:
    """A Dataset from each variable's array and attributes. Times are UTC, and x and y are pixel centres."""
    x, y = grid.centres(np.arange(grid.height), np.arange(grid.width))
    time = np.array([time.replace(tzinfo=None) for time in times], "datetime64[ns]")
    dataset = xr.Dataset(
        {name: (("time", "y", "x"), data, attributes) for name, (data, attributes) in variables.items()},
        coords={"time": time, "y": y, "x": x},
    )
    dataset.rio.write_crs(grid.crs, inplace=True)
    dataset.rio.write_transform(grid.transform, inplace=True)
    dataset.rio.write_coordinate_system(inplace=True)
    return dataset
