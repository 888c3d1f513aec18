"""One reading of a series' rasters, a month at a time, so that a new pass costs only its own month."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.core.files import fingerprint
from wqscale.core.flags import Flag, has_flag
from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.imagery.reader import Reader
from wqscale.maps.index import MappedPass
from wqscale.monitor.kendall import median_of_known
from wqscale.monitor.memo import Arrays, Memo
from wqscale.monitor.reading import Places, ground_size, read_around, read_map, thinned
from wqscale.monitor.record import Record
from wqscale.monitor.trophic import CHLOROPHYLL

MOST_PIXELS = 1 << 19
"""Of a derived raster. A larger water body is sampled every few pixels, so its years fit in memory."""
FEWEST_STATION_PIXELS = 3
SCUM_PERCENTILE = 99
"""Of a pass's chlorophyll, which stands in for its scum. The very highest is often a stray shore pixel."""
BLOOM_COLUMNS = ("time", "bloom_km2", "scum_km2", "observed_km2", "bloom_fraction", "observed_fraction")
STATION_COLUMNS = ("station", "time", "value", "low", "high", "n_pixels", "scum_pixels", "lon", "lat")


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
    x, y = transformer(LONLAT, series.grid.crs).transform(*stations[["lon", "lat"]].to_numpy(float).T)
    places = np.column_stack(series.grid.pixels(np.asarray(x), np.asarray(y))).tolist()
    by_id = {mapped.id: mapped for mapped in series.passes}
    groups = passes.groupby(passes["time"].dt.to_period("M"))
    months, small = np.full((len(groups), *grid.shape), np.nan, np.float32), []
    for month, ids in zip(months, groups["id"].agg(list), strict=True):
        mapped = [by_id[name] for name in ids]
        inputs = [each.inputs for each in mapped], places, record.bloom_level
        read = partial(_read_month, record, mapped, step, places)
        found = memo.get(fingerprint("month", series.fingerprint, record.target.quantity, step, inputs), read)
        month.ravel()[np.unpackbits(found["known"], count=month.size).view(bool)] = found["values"]
        small.append((found["bloom_shares"], found["boxes"], found["scum_counts"]))
    shares, boxes, scum = map(np.concatenate, zip(*small, strict=True))
    times = pd.DatetimeIndex(groups["time"].mean())
    return Scan(grid, times, months, _blooms(record, shares), _at_stations(record, stations, boxes, scum))


def _read_month(record: Record, passes: list[MappedPass], step: int, places: Places) -> Arrays:
    found = []
    for mapped in passes:
        with Reader() as reader:  # it holds on to every file and block that it has read
            found.append(_read_pass(reader, record, mapped, step, places))
    maps, shares, boxes, scum_counts = zip(*found, strict=True)
    known = np.isfinite(maps).any(0)
    return {
        "known": np.packbits(known),
        "values": median_of_known(np.column_stack([values[known] for values in maps])),
        "bloom_shares": np.array(shares),
        "boxes": np.array(boxes),
        "scum_counts": np.array(scum_counts),
    }


def _read_pass(
    reader: Reader, record: Record, mapped: MappedPass, step: int, places: Places
) -> tuple[Any, ...]:
    """Its map, the share of its values in bloom, the values around each station, and the scum among them."""
    whole = partial(read_map, reader, record.folder, mapped, record.series.grid, step)
    around = partial(read_around, reader, record.folder, mapped, record.series.grid, places)
    values, boxes = whole(), around()
    share = (values > (record.bloom_level or np.inf)).sum() / max(np.isfinite(values).sum(), 1)
    scum = np.zeros(boxes.shape, bool)
    if mapped.statistics.lost().get(Flag.SCUM):
        scum = has_flag(around(flags=True), Flag.SCUM)
        if record.target.quantity == CHLOROPHYLL:
            # As a gap, scum would make the heart of a bloom the mildest place in a composite.
            stand_in = mapped.statistics.percentile(SCUM_PERCENTILE)
            values[has_flag(whole(flags=True), Flag.SCUM)] = boxes[scum] = stand_in
    return values, share, boxes, scum.sum(-1)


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


def _at_stations(
    record: Record, stations: pd.DataFrame, boxes: NDArray[np.float32], scum: NDArray[np.intp]
) -> pd.DataFrame:
    counts = np.isfinite(boxes).sum(-1)
    station, step = np.nonzero(counts.T >= FEWEST_STATION_PIXELS)
    values, interval = median_of_known(boxes[step, station]), record.target.interval
    low, high = interval.bounds(values) if interval else (np.nan, np.nan)
    found = {"time": record.passes["time"].to_numpy()[step], "value": values, "low": low, "high": high}
    table = (
        stations.iloc[station]
        .reset_index(drop=True)
        .assign(**found, n_pixels=counts[step, station], scum_pixels=scum[step, station])
    )
    return table[list(STATION_COLUMNS)]
