"""The series as tables, from its indexes alone."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from wqscale.core.files import PathLike
from wqscale.core.flags import ADVISORY, MASKING, Flag
from wqscale.maps.index import Index, MappedPass, indexed_folders

_KEYS = ("waterbody", "time", "target")
SERIES_COLUMNS = (
    *_KEYS,
    *("n_pixels", "observed_fraction", "mean", "median", "p10", "p90"),
    *("out_of_domain_fraction", "scum_pixels", "units", "platform", "baseline"),
)
PIXEL_COLUMNS = (*_KEYS, "n_pixels", *(flag.label for flag in (*MASKING, *ADVISORY)))


def series_tables(
    output: PathLike, waterbodies: Collection[str] | None = None, targets: Collection[str] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The statistics of each map; and for every pass, clouded ones too, its pixels by flag."""
    maps, pixels = [], []
    for index, target, mapped in _passes(output, waterbodies, targets):
        statistics, keys = mapped.statistics, (index.waterbody, mapped.time, target)
        lost = statistics.lost()
        n_pixels = lost.get(None, 0)
        pixels.append(
            (*keys, n_pixels, *(lost.get(flag, 0) for flag in MASKING), *map(statistics.advised, ADVISORY))
        )
        if mapped.rasters:
            row: tuple[Any, ...] = (*keys, n_pixels, statistics.observed_fraction, statistics.mean)
            row += tuple(map(statistics.percentile, (50, 10, 90)))
            row += (
                statistics.advised(Flag.OUT_OF_DOMAIN) / n_pixels if n_pixels else np.nan,
                lost.get(Flag.SCUM, 0),
            )
            maps.append((*row, index.series[target].description.units, mapped.platform, mapped.baseline))
    return _table(maps, SERIES_COLUMNS).astype({"mean": float}), _table(pixels, PIXEL_COLUMNS)


def _passes(
    output: PathLike, waterbodies: Collection[str] | None, targets: Collection[str] | None
) -> Iterator[tuple[Index, str, MappedPass]]:
    for index in map(Index.load, indexed_folders(output)):
        if waterbodies is None or index.waterbody in waterbodies:
            for target, series in index.series.items():
                if targets is None or target in targets:
                    yield from ((index, target, mapped) for mapped in series.passes)


def _table(rows: list[Any], columns: tuple[str, ...]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns)
    # UTC to the second and without a zone, as in `open_series`, so that any CSV reader takes it for a time.
    table["time"] = pd.to_datetime(table["time"], utc=True).dt.tz_localize(None).dt.floor("s")
    return table.sort_values(["waterbody", "target", "time"], ignore_index=True)
