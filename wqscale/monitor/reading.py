"""Reading stored maps and their scenes at a size that a report can afford."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import Geod
from rasterio.windows import Window
from upath import UPath

from wqscale.core.flags import Flag
from wqscale.core.grid import Grid, to_lonlat
from wqscale.imagery.pixels import Pixels
from wqscale.imagery.reader import Reader, as_reflectance
from wqscale.imagery.scenes import Asset
from wqscale.maps.index import MappedPass


def thinned(grid: Grid, step: int) -> Grid:
    """The grid of every `step`-th pixel."""
    width, height = math.ceil(grid.width / step), math.ceil(grid.height / step)
    return grid._replace(dx=grid.dx * step, dy=grid.dy * step, width=width, height=height)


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
        if (part := canvas[top:bottom, left:right]).size:
            part[:] = reader.use(str(folder / raster.files()[flags]), partial(_read, 1, None, part.shape))[0]
    return canvas


def read_around(
    reader: Reader,
    folder: UPath,
    mapped: MappedPass,
    rows: NDArray[np.intp],
    cols: NDArray[np.intp],
    *,
    flags: bool = False,
) -> NDArray[Any]:
    """The 3 x 3 values or flags around each of some pixels, `(place, 9)`, at full resolution."""
    found = _blank((len(rows), 3, 3), flags)

    def fill(tops: NDArray[np.intp], lefts: NDArray[np.intp], dataset: Any) -> None:
        for box, top, left in zip(found, tops, lefts, strict=True):
            down = max(top, 0), min(top + 3, dataset.height)
            across = max(left, 0), min(left + 3, dataset.width)
            if down[0] < down[1] and across[0] < across[1]:
                place = slice(down[0] - top, down[1] - top), slice(across[0] - left, across[1] - left)
                box[place] = dataset.read(1, window=(down, across))

    for raster in mapped.rasters if len(rows) else ():
        corners = rows - raster.row - 1, cols - raster.col - 1
        reader.use(str(folder / raster.files()[flags]), partial(fill, *corners))
    return found.reshape(-1, 9)


def read_reflectance(reader: Reader, asset: Asset, view: Grid) -> NDArray[np.float32]:
    """One band of a scene over `view`, unmasked, and from its overviews where the view is coarser."""
    source = asset.grid
    window = source.overlap(source.covering(view.bounds_in(source.crs)))
    if window is None:
        return np.full(view.shape, np.nan, np.float32)
    height, width = thinned(window, max(round(view.metres / source.metres), 1)).shape
    dx, dy = window.dx * window.width / width, window.dy * window.height / height
    lookup = Pixels.everywhere(view).within(window._replace(dx=dx, dy=dy, width=width, height=height))
    if lookup is None:
        return np.full(view.shape, np.nan, np.float32)
    row, col = window.offset_in(source)
    read = partial(_read, asset.layer, Window(col, row, window.width, window.height), (height, width))
    stored, nodata = reader.use(asset.href, read)
    coarse = lookup.window._replace(west=window.west, north=window.north)
    values = as_reflectance(
        stored[lookup.window.slices_in(coarse)].ravel()[lookup.positions[0]], asset, nodata
    )
    if lookup.beyond is not None:
        values[lookup.beyond[0]] = np.nan
    return values.reshape(view.shape)


def _blank(shape: tuple[int, ...], flags: bool) -> NDArray[Any]:
    return np.full(shape, Flag.OUTSIDE, np.uint16) if flags else np.full(shape, np.nan, np.float32)


def _read(layer: int, window: Any, shape: tuple[int, ...], dataset: Any) -> tuple[NDArray[Any], float | None]:
    return dataset.read(layer, window=window, out_shape=shape), dataset.nodata
