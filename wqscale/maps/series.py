"""`open_series`: a stored series as a lazy Dataset. Opening it reads the index and no raster."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wqscale.core.errors import InputError, unknown
from wqscale.core.files import PathLike, fingerprint
from wqscale.core.flags import Flag, cf_attributes
from wqscale.core.grid import Grid
from wqscale.core.labels import labelled
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Asset
from wqscale.maps.index import Index, Raster, find_index, indexed_folders
from wqscale.models.interval import Interval

log = logging.getLogger(__name__)

CHUNK = 1024
"""Pixels across. A smaller water body has several passes in a chunk, which spares Dask its tasks."""
MOST_PASSES_IN_A_CHUNK = 32


def open_series(output: PathLike, waterbody: str | None = None) -> xr.Dataset:
    """One water body's maps as a lazy `(time, y, x)` Dataset, with a time for each pass that showed any.

    Each target is a variable, beside `<target>_flags` and, where its model has an interval,
    `<target>_low` and `<target>_high`. `waterbody` may be left out when there is only one.
    """
    indexes = stored_indexes(output, waterbody)
    if len(indexes) > 1:
        names = ", ".join(index.waterbody for index in indexes[:30])
        raise InputError(f"{output} holds {len(indexes)} water bodies; choose a `waterbody`: {names}")
    return series_of(indexes[0])


def series_of(index: Index) -> xr.Dataset:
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


def stored_indexes(output: PathLike, waterbody: str | None) -> list[Index]:
    """That water body's index, or those of all. There is at least one."""
    if waterbody is not None and (index := find_index(output, waterbody)):
        return [index]
    indexes = [Index.load(folder) for folder in indexed_folders(output)]
    if not indexes:
        raise InputError(f"{output} holds no series; give the output folder of a run that has mapped")
    if waterbody is not None:
        raise unknown("water body", waterbody, [index.waterbody for index in indexes])
    return indexes


def _layer(index: Index, target: str, shown: Sequence[tuple[datetime, str]], *, flags: bool) -> da.Array:
    grid, folder = index.grid, str(index.series_folder(target))
    rasters = {(mapped.time, mapped.platform): mapped.rasters for mapped in index.series[target].passes}
    stored = _StoredMaps(folder, grid, [rasters.get(key, ()) for key in shown], flags)
    passes = min(CHUNK**2 // (min(grid.height, CHUNK) * min(grid.width, CHUNK)), MOST_PASSES_IN_A_CHUNK)
    name = f"map-{fingerprint(folder, grid, stored.passes, flags)}"
    meta = np.empty((0, 0, 0), stored.dtype)
    return da.from_array(stored, (passes, CHUNK, CHUNK), name=name, meta=meta)


@dataclass(frozen=True)
class _StoredMaps:
    """The files as one `(time, y, x)` array. Dask passes a selection on, so no more than that is read."""

    folder: str
    grid: Grid
    passes: Sequence[Sequence[Raster]]
    flags: bool
    ndim = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.passes), *self.grid.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint16 if self.flags else np.float32)

    def __getitem__(self, key: tuple[Any, ...]) -> NDArray[Any]:
        key += (slice(None),) * (self.ndim - len(key))
        chosen = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        steps, rows, cols = map(np.atleast_1d, chosen)
        values = np.empty((len(steps), len(rows), len(cols)), self.dtype)
        if values.size:
            window = self.grid.spanning(rows, cols)
            within = _within(rows), _within(cols)
            with Reader() as reader:
                for one, step in zip(values, steps, strict=True):
                    one[:] = self._read(reader, self.passes[step], window)[within[0]][:, within[1]]
        return values.reshape([len(axis) for axis in chosen if axis.ndim])

    def _read(self, reader: Reader, rasters: Sequence[Raster], window: Grid) -> NDArray[Any]:
        values = np.full(window.shape, Flag.NO_DATA if self.flags else np.nan, self.dtype)
        for raster in rasters:
            asset = Asset(f"{self.folder}/{raster.files()[self.flags]}", raster.window(self.grid))
            if part := asset.grid.overlap(window):
                values[part.slices_in(window)] = reader.read_window(asset, part, 1)[0]
        return values


def _within(chosen: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """Where the chosen rows or columns lie in their own span; as a slice if that can spare a copy."""
    return slice(None) if (np.diff(chosen) == 1).all() else chosen - chosen.min()


def _bound(interval: Interval, side: int, values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(interval.bounds(values)[side], np.float32)
