"""`open_series`: a stored series as a lazy Dataset. Opening it reads the index and no raster."""

import logging
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wqscale.core.errors import InputError, unknown
from wqscale.core.files import PathLike
from wqscale.core.flags import Flag, cf_attributes
from wqscale.core.grid import Grid
from wqscale.core.labels import labelled
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Asset
from wqscale.maps.index import Index, find_index, indexed_folders
from wqscale.maps.plan import LARGEST_UNCUT, TILE
from wqscale.models.interval import Interval

log = logging.getLogger(__name__)


def open_series(output: PathLike, waterbody: str | None = None) -> xr.Dataset:
    """One water body's maps as a lazy `(time, y, x)` Dataset, with a time for each pass that showed any.

    Each target is a variable, beside `<target>_flags` and, where its model has an interval,
    `<target>_low` and `<target>_high`. `waterbody` may be left out when there is only one.
    """
    index = _chosen_index(output, waterbody)
    if not index.series:
        raise InputError(f"the first maps of {index.waterbody!r} are not finished; run the pipeline again")
    current = {target: series for target, series in index.series.items() if series.grid == index.grid}
    for target in index.series.keys() - current.keys():
        log.warning("%s is left out: it was mapped before the outline or resolution changed", target)
    shown = sorted({(p.time, p.platform) for series in current.values() for p in series.passes if p.rasters})
    variables: dict[str, tuple[Any, Mapping[str, Any]]] = {}
    for target, series in current.items():
        about = series.description
        attributes = {
            "units": about.units,
            "long_name": target,
            "comment": about.label,
            "verdict": about.verdict,
        }
        attributes = {key: value for key, value in attributes.items() if value}
        values = _layer(index, target, shown, flags=False)
        variables[target] = values, attributes | {"ancillary_variables": f"{target}_flags"}
        flag_attributes = cf_attributes() | {"long_name": f"flags of {target}"}
        variables[f"{target}_flags"] = _layer(index, target, shown, flags=True), flag_attributes
        if about.interval:
            interval = Interval.from_dict(about.interval)
            for side, end in enumerate(("low", "high")):
                bound = values.map_blocks(
                    partial(_bound, interval, side), meta=np.empty((0, 0, 0), np.float32)
                )
                name = f"{end} end of the {interval.level:.0%} interval of {target}"
                variables[f"{target}_{end}"] = bound, attributes | {"long_name": name}
    return labelled(variables, [time for time, _ in shown], index.grid).assign_attrs(
        waterbody=index.waterbody
    )


def _chosen_index(output: PathLike, waterbody: str | None) -> Index:
    if waterbody is not None and (index := find_index(output, waterbody)):
        return index
    indexes = [Index.load(folder) for folder in indexed_folders(output)]
    names = [index.waterbody for index in indexes]
    if not indexes:
        raise InputError(f"{output} holds no series; give the output folder of a run that has mapped")
    if waterbody is not None:
        raise unknown("water body", waterbody, names)
    if len(indexes) > 1:
        raise InputError(
            f"{output} holds {len(names)} water bodies; choose a `waterbody`: {', '.join(names[:30])}"
        )
    return indexes[0]


def _layer(index: Index, target: str, shown: list[tuple[datetime, str]], *, flags: bool) -> da.Array:
    grid, folder = index.grid, index.series_folder(target)
    side = TILE if max(grid.shape) > LARGEST_UNCUT else LARGEST_UNCUT
    chunks = da.core.normalize_chunks((1, side, side), (len(shown), *grid.shape))
    dtype = np.dtype(np.uint16 if flags else np.float32)
    if not shown:
        return da.empty((0, *grid.shape), dtype=dtype, chunks=chunks)
    steps = {key: step for step, key in enumerate(shown)}
    files = np.full([len(sizes) for sizes in chunks], "", object)
    for mapped in index.series[target].passes:
        for raster in mapped.rasters:
            place = steps[mapped.time, mapped.platform], raster.row // side, raster.col // side
            files[place] = str(folder / raster.files()[flags])
    read = partial(_read_chunk, grid, dtype)
    return da.map_blocks(
        read, da.from_array(files, 1), chunks=chunks, meta=np.empty((0, 0, 0), dtype), token="map"
    )


def _read_chunk(
    grid: Grid, dtype: np.dtype[Any], files: NDArray[Any], block_info: Any = None
) -> NDArray[Any]:
    (top, bottom), (left, right) = block_info[None]["array-location"][1:]
    window = grid.window(top, left, bottom - top, right - left)
    if not files.item():
        return np.full((1, *window.shape), Flag.NO_DATA if dtype.kind == "u" else np.nan, dtype)
    with Reader() as reader:
        return reader.read_window(Asset(files.item(), window), window, [1])[0]


def _bound(interval: Interval, side: int, values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(interval.bounds(values)[side], np.float32)
