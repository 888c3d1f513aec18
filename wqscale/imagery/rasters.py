"""What a raster file says of itself: its grid, bands, encoding and date."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import shapely

from wqscale.core.grid import LONLAT, Grid
from wqscale.features.compute import LARGEST_REFLECTANCE
from wqscale.imagery.area import reproject
from wqscale.imagery.offsets import PREVIEW_SIDE, Encoding
from wqscale.imagery.reader import Reader, grid_of

_TIME_TAGS = (
    "acquisition_time",
    "acquisition_date",
    "acquisitiondatetime",
    "sensing_time",
    "isodate",
    "start_date",
    "time_coverage_start",
    "datetime",
    "date",
)
_STAMP = re.compile(
    r"(?<!\d)((?:19[89]|20\d)\d)([-_.:]?)(0[1-9]|1[0-2])\2([0-3]\d)"
    r"(?:[T_ ]?([01]\d|2[0-3])[-_:]?([0-5]\d)[-_:]?([0-5]\d))?(?!\d)"
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_SNAP_DAY = re.compile(rf"(\d\d)-({'|'.join(_MONTHS)})-(\d{{4}})")


class Header(NamedTuple):
    grid: Grid
    descriptions: tuple[str | None, ...]
    wavelengths: tuple[float | None, ...]
    """nm"""
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    fractional: bool
    """Whether the values are reflectance as they stand, not digital numbers."""
    tags: Mapping[str, str]

    def encoding(self, layer: int) -> Encoding:
        scale, offset = self.scales[layer - 1], self.offsets[layer - 1]
        if self.fractional:
            return Encoding(1.0, 0.0)
        if scale == 1 and (factor := self.tags.get("reflectance_scale_factor")):
            return Encoding(1 / float(factor), 0.0)
        # GDAL reports 1 and 0 for a file that says nothing.
        return Encoding(scale, offset or None) if scale != 1 else Encoding()


def read_header(href: str) -> Header:
    with Reader() as reader:
        return reader.use(href, _header)


def _header(dataset: Any) -> Header:
    stated = dataset.tags() | dataset.tags(ns="ENVI") | dataset.tags(ns="IMAGERY")
    tags = {key.lower().removeprefix("nc_global#"): value for key, value in stated.items()}
    wavelengths = tuple(_nanometres(dataset.tags(layer).get("wavelength")) for layer in dataset.indexes)
    return Header(
        grid_of(dataset),
        dataset.descriptions,
        wavelengths,
        dataset.scales,
        dataset.offsets,
        _is_fractional(dataset),
        tags,
    )


def _nanometres(wavelength: str | None) -> float | None:
    number = re.match(r"\d+\.?\d*", wavelength or "")
    return float(number[0]) * (1000 if float(number[0]) < 20 else 1) if number else None


def _is_fractional(dataset: Any) -> bool:
    """Floats may hold either. A few rows usually tell; a mostly empty file needs a look at all of it."""
    if np.dtype(dataset.dtypes[0]).kind != "f":
        return False
    middle = dataset.height // 2
    preview = tuple(min(side, PREVIEW_SIDE) for side in dataset.shape)
    for part in ({"window": ((middle, middle + 1), (0, dataset.width))}, {"out_shape": preview}):
        values = dataset.read(min(2, dataset.count), masked=True, **part).compressed()
        if (values := values[values > 0]).size:
            return bool(np.median(values) < LARGEST_REFLECTANCE)
    return True


def time_in(text: str) -> tuple[datetime, bool] | None:
    """The first date in a name or tag, in UTC, and whether it has a time of day."""
    for found in _STAMP.finditer(text):
        year, _, month, day, *clock = found.groups()
        try:
            time = datetime.fromisoformat(f"{year}-{month}-{day}T{':'.join(part or '00' for part in clock)}")
        except ValueError:
            continue
        return time.replace(tzinfo=UTC), any(int(part or 0) for part in clock)
    return None


def tagged_time(header: Header) -> tuple[datetime, bool] | None:
    stamps = (_SNAP_DAY.sub(_as_iso, header.tags.get(tag, "")) for tag in _TIME_TAGS)
    return next(filter(None, map(time_in, stamps)), None)


def _as_iso(day: re.Match[str]) -> str:
    return f"{day[3]}-{_MONTHS.index(day[2]) + 1:02}-{day[1]}"


def footprint_of(grid: Grid) -> shapely.Geometry:
    return reproject(shapely.box(*grid.bounds), grid.crs, LONLAT)


def file_version(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size}-{status.st_mtime_ns}"
