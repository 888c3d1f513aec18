"""Reading stored maps and their scenes at a size that a report can afford."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import Geod
from rasterio.windows import Window
from upath import UPath

from wqscale.core.flags import Flag
from wqscale.core.grid import Grid, to_lonlat
from wqscale.features.preparation import Layer
from wqscale.imagery.pixels import Pixels
from wqscale.imagery.reader import Reader, as_reflectance
from wqscale.imagery.scenes import Asset
from wqscale.maps.index import MappedPass

Places = Sequence[tuple[int, int]]
"""The row and column of each."""

SLIDER_SIDE = 480
"""The most pixels across a frame of the date slider."""


def thinned(grid: Grid, step: int) -> Grid:
    """The grid of every `step`-th pixel."""
    width, height = math.ceil(grid.width / step), math.ceil(grid.height / step)
    return grid._replace(dx=grid.dx * step, dy=grid.dy * step, width=width, height=height)


def slider_step(grid: Grid) -> int:
    return math.ceil(max(grid.shape) / SLIDER_SIDE)


def slider_view(grid: Grid) -> Grid:
    return thinned(grid, slider_step(grid))


def ground_size(grid: Grid) -> tuple[float, float]:
    """The width and height of the central pixel, in metres on the ground."""
    rows, cols = grid.height // 2 + np.array([0, 0, 1]), grid.width // 2 + np.array([0, 1, 0])
    lon, lat = to_lonlat(grid.crs, *grid.centres(rows, cols))
    across, down = (Geod(ellps="WGS84").inv(lon[0], lat[0], lon[k], lat[k])[2] for k in (1, 2))
    # UTM's own slight scale error is ignored, so that a 10 m pixel is 100 m2.
    nominal = grid.metres * grid.dx / grid.dy, grid.metres
    return nominal if np.allclose((across, down), nominal, rtol=0.005) else (across, down)


def read_map(
    reader: Reader, folder: UPath, mapped: MappedPass, grid: Grid, step: int, *, flags: bool = False
) -> NDArray[Any]:
    """A pass's values or flags on `thinned(grid, step)`. The files' overviews spare most of the decoding."""
    canvas = _blank(thinned(grid, step).shape, flags)
    for raster in mapped.rasters:
        edges = raster.row, raster.row + raster.height, raster.col, raster.col + raster.width
        top, bottom, left, right = (math.ceil(edge / step) for edge in edges)
        part, href = canvas[top:bottom, left:right], f"{folder}/{raster.files()[flags]}"
        if step == 1:
            part[:] = reader.read_window(Asset(href, raster.window(grid)), raster.window(grid), 1)[0]
        elif part.size:
            part[:] = reader.use(href, partial(_read, 1, None, part.shape))[0]
    return canvas


def read_around(
    reader: Reader, folder: UPath, mapped: MappedPass, grid: Grid, places: Places, *, flags: bool = False
) -> NDArray[Any]:
    """The 3 x 3 values or flags around each of some pixels, `(place, 9)`, at full resolution."""
    found = _blank((len(places), 3, 3), flags)
    for raster in mapped.rasters:
        asset = Asset(f"{folder}/{raster.files()[flags]}", raster.window(grid))
        for values, (row, col) in zip(found, places, strict=True):
            box = grid.window(row - 1, col - 1, 3, 3)
            if part := asset.grid.overlap(box):
                values[part.slices_in(box)] = reader.read_window(asset, part, 1)[0]
    return found.reshape(-1, 9)


def read_reflectance(reader: Reader, assets: Sequence[Asset], pixels: Pixels) -> list[Layer]:
    """Bands of a scene, unmasked, and from their overviews where the pixels are coarser."""
    if all(pixels.grid.metres < 1.5 * asset.grid.metres for asset in assets):
        return reader.read_layers(assets, pixels)
    return [_from_overviews(reader, reader.as_stored(asset), pixels) for asset in assets]


def _from_overviews(reader: Reader, asset: Asset, pixels: Pixels) -> Layer:
    source, view = asset.grid, pixels.grid
    window = source.overlap(source.covering(view.bounds_in(source.crs)))
    if window is None:
        return np.full(len(pixels), np.nan, np.float32)
    height, width = thinned(window, max(round(view.metres / source.metres), 1)).shape
    dx, dy = window.dx * window.width / width, window.dy * window.height / height
    coarse = window._replace(dx=dx, dy=dy, width=width, height=height)
    lookup = pixels.within(coarse)
    if lookup is None:
        return np.full(len(pixels), np.nan, np.float32)
    part = Window.from_slices(*window.slices_in(source))
    stored, nodata = reader.use(asset.href, partial(_read, asset.layer, part, coarse.shape))
    values = as_reflectance(lookup.pick(stored[lookup.window.slices_in(coarse)])[0], asset, nodata)
    if lookup.beyond is not None:
        values[lookup.beyond[0]] = np.nan
    return values


def _blank(shape: tuple[int, ...], flags: bool) -> NDArray[Any]:
    return np.full(shape, Flag.OUTSIDE, np.uint16) if flags else np.full(shape, np.nan, np.float32)


def _read(layer: int, window: Any, shape: tuple[int, ...], dataset: Any) -> tuple[NDArray[Any], float | None]:
    return dataset.read(layer, window=window, out_shape=shape), dataset.nodata
