"""One reading of a series' rasters, a month at a time, so that a new pass costs only its own month."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.core.files import fingerprint
from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.imagery.reader import Reader
from wqscale.maps.index import MappedPass
from wqscale.monitor.kendall import median_of_known
from wqscale.monitor.memo import Arrays, Memo
from wqscale.monitor.reading import ground_size, read_around, read_map, thinned
from wqscale.monitor.record import Record

MOST_PIXELS = 1 << 19
"""Of a derived raster. A larger water body is sampled at every few pixels, so that its years fit in memory."""
FEWEST_STATION_PIXELS = 3
BLOOM_COLUMNS = ("time", "bloom_km2", "scum_km2", "observed_km2", "bloom_fraction", "observed_fraction")
STATION_COLUMNS = ("station", "time", "value", "low", "high", "n_pixels", "lon", "lat")


@dataclass(frozen=True)
class Scan:
    grid: Grid
    times: pd.DatetimeIndex
    """The mean time of each observed month's passes."""
    months: NDArray[np.float32]
    """Each pixel's median in those months, `(month, y, x)`."""
    blooms: pd.DataFrame
    stations: pd.DataFrame


def scan(record: Record, stations: pd.DataFrame, memo: Memo) -> Scan:
    """`record` must have a pass."""
    series, passes = record.series, record.passes
    step = math.ceil(math.sqrt(series.grid.width * series.grid.height / MOST_PIXELS))
    grid = thinned(series.grid, step)
    places = transformer(LONLAT, series.grid.crs).transform(*stations[["lon", "lat"]].to_numpy(float).T)
    rows, cols = series.grid.pixels(*map(np.asarray, places))
    by_id = {mapped.id: mapped for mapped in series.passes}
    groups = passes.groupby(passes["time"].dt.to_period("M"))
    months, shares, boxes = np.full((len(groups), *grid.shape), np.nan, np.float32), [], []
    for month, ids in zip(months, groups["id"].agg(list), strict=True):
        mapped = [by_id[name] for name in ids]
        inputs = [each.inputs for each in mapped], rows.tolist(), cols.tolist(), record.bloom_level
        read = partial(_read_month, record, mapped, step, rows, cols)
        found = memo.get(fingerprint("month", series.fingerprint, step, inputs), read)
        month.ravel()[np.unpackbits(found["known"], count=month.size).view(bool)] = found["values"]
        shares.append(found["bloom_shares"])
        boxes.append(found["boxes"])
    times = pd.DatetimeIndex(groups["time"].mean())
    blooms = _blooms(record, np.concatenate(shares))
    return Scan(grid, times, months, blooms, _at_stations(record, stations, np.concatenate(boxes)))


def _read_month(
    record: Record, passes: list[MappedPass], step: int, rows: NDArray[np.intp], cols: NDArray[np.intp]
) -> Arrays:
    with Reader() as reader:
        maps = [read_map(reader, record.folder, mapped, record.series.grid, step) for mapped in passes]
        boxes = [read_around(reader, record.folder, mapped, rows, cols) for mapped in passes]
    level = record.bloom_level or np.inf
    shares = [(values > level).sum() / max(np.isfinite(values).sum(), 1) for values in maps]
    known = np.isfinite(maps).any(0)
    return {
        "known": np.packbits(known),
        "values": median_of_known(np.column_stack([values[known] for values in maps])),
        "bloom_shares": np.array(shares),
        "boxes": np.array(boxes),
    }


def _blooms(record: Record, shares: NDArray[np.float64]) -> pd.DataFrame:
    passes, km2 = record.passes, math.prod(ground_size(record.series.grid)) / 1e6
    scum, retrieved = passes["scum_pixels"] * km2, passes["n_pixels"] * km2
    bloom = shares * retrieved + scum
    table = passes.assign(
        bloom_km2=bloom,
        scum_km2=scum,
        observed_km2=retrieved + scum,
        bloom_fraction=bloom / (retrieved + scum),
    )[list(BLOOM_COLUMNS)]
    return table if record.bloom_level else table[:0]


def _at_stations(record: Record, stations: pd.DataFrame, boxes: NDArray[np.float32]) -> pd.DataFrame:
    counts = np.isfinite(boxes).sum(-1)
    station, step = np.nonzero(counts.T >= FEWEST_STATION_PIXELS)
    values, interval = median_of_known(boxes[step, station]), record.target.interval
    low, high = interval.bounds(values) if interval else (np.nan, np.nan)
    found = {"time": record.passes["time"].to_numpy()[step], "value": values, "low": low, "high": high}
    table = stations.iloc[station].reset_index(drop=True).assign(**found, n_pixels=counts[step, station])
    return table[list(STATION_COLUMNS)]
