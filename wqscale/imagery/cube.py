"""The lazy cube. This module alone imports stackstac, which plans the graph for our own reader."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import stackstac
import xarray as xr
from numpy.typing import NDArray

from wqscale.core.errors import InputError
from wqscale.core.flags import Flag, cf_attributes
from wqscale.core.grid import Grid
from wqscale.core.labels import labelled
from wqscale.core.sensors import SENSORS
from wqscale.features.featureset import ANGLES
from wqscale.features.preparation import Layer
from wqscale.imagery.area import WaterBody, merged
from wqscale.imagery.lookups import Index
from wqscale.imagery.masks import Flags, outline_flags
from wqscale.imagery.observe import BLOCK, Rules, StoredTile, join
from wqscale.imagery.pixels import Region
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Scenes, Tile

FLAGS = "flags"


def open_cube(
    scenes: Scenes, bands: Iterable[str] | None = None, *, waterbody: str | None = None, chunks: int = BLOCK
) -> xr.Dataset:
    """A lazy `(time, y, x)` Dataset of plain reflectance: a float32 variable for each band, and `flags`.

    Masked pixels are NaN. Without `waterbody`, the cube spans all of the study's. `chunks` is in pixels
    on a side. Every band is read when any is computed, so name the `bands` that you need.
    """
    names = _band_names(scenes, bands)
    body = merged(scenes.waterbodies) if waterbody is None else scenes.waterbody(waterbody)
    grid, passes, rules = scenes.grid(body), scenes.over(body), Rules.of(scenes)
    if not passes:
        raise InputError(f"none of the scenes covers {body.name!r}")
    layers = [*names, FLAGS]
    # stackstac is given pixel coordinates, in which nothing can be rounded or reprojected.
    stack = stackstac.stack(
        [_item(tile, layers, grid, rules) for overpass in passes for tile in overpass.tiles],
        assets=layers,
        epsg=3857,
        resolution=1,
        bounds=(0, -grid.height, grid.width, 0),
        snap_bounds=False,
        chunksize=(tuple(len(overpass.tiles) for overpass in passes), -1, chunks, chunks),
        dtype=np.dtype("float32"),
        fill_value=np.float32("nan"),
        rescale=False,
        sortby_date=False,
        xy_coords=False,
        properties=False,
        band_coords=False,
        errors_as_nodata=(),
        reader=_LayerReader,
    ).data
    lacking = {step: gap for step, overpass in enumerate(passes) if (gap := set(names) - overpass.bands)}
    joined = da.map_blocks(
        partial(_join_chunk, names, lacking, body, grid, rules),
        stack,
        chunks=((1,) * len(passes), *stack.chunks[1:]),
        meta=np.empty((0,) * 4, np.float32),
        token="join",
    )
    variables = {name: (joined[:, index], {"units": "1"}) for index, name in enumerate(names)}
    variables[FLAGS] = joined[:, -1].astype(np.uint16), cf_attributes()
    cube = labelled(variables, [overpass.time for overpass in passes], grid)
    for angle in ANGLES:
        if any(angle in overpass.angles for overpass in passes):
            cube.coords[angle] = "time", [overpass.angles.get(angle, np.nan) for overpass in passes]
    cube.attrs.update(sensor=scenes.sensor.name, reflectance=scenes.reflectance, waterbody=body.name)
    if SENSORS.get(scenes.sensor.name) != scenes.sensor:
        cube.attrs["declared_sensor"] = scenes.sensor.to_dict()
    return cube


def _band_names(scenes: Scenes, bands: Iterable[str] | None) -> list[str]:
    asked = scenes.bands if bands is None else [bands] if isinstance(bands, str) else bands
    names = list(dict.fromkeys(scenes.sensor.band(band).name for band in asked))
    if missing := [name for name in names if name not in scenes.bands]:
        raise InputError(f"the scenes lack {', '.join(missing)}; they have {', '.join(scenes.bands)}")
    return names


class _Layer:
    """What stackstac takes for an href, and hands back to the reader: one layer of one tile."""

    def __init__(self, tile: Tile, name: str, grid: Grid, rules: Rules) -> None:
        self.tile, self.name, self.grid, self.rules = tile, name, grid, rules


def _item(tile: Tile, layers: Sequence[str], grid: Grid, rules: Rules) -> dict[str, Any]:
    return {
        "id": tile.id,
        "properties": {"datetime": None, "proj:epsg": 3857, "proj:bbox": [0, -grid.height, grid.width, 0]},
        "assets": {name: {"href": _Layer(tile, name, grid, rules)} for name in layers},
    }


class _LayerReader:
    def __init__(self, *, url: _Layer, **_: Any) -> None:
        self.layer = url

    def read(self, window: Any) -> NDArray[np.float32]:
        layer = self.layer
        grid = layer.grid.window(window.row_off, window.col_off, window.height, window.width)
        everywhere = np.arange(grid.height * grid.width)
        with Reader() as reader:
            tile = StoredTile(reader, layer.tile, Region(grid), layer.rules)
            values = (
                tile.flags(everywhere) if layer.name == FLAGS else tile.bands([layer.name], everywhere)[0]
            )
        return values.astype(np.float32, copy=False).reshape(grid.shape)


class _ChunkTile:
    """One tile of a chunk, `(layer, y, x)`, as a `TileSource`."""

    def __init__(self, names: Sequence[str], layers: NDArray[np.float32]) -> None:
        self.layers = dict(zip([*names, FLAGS], layers.reshape(len(layers), -1), strict=True))

    def flags(self, chosen: Index) -> Flags:
        return np.nan_to_num(self.layers[FLAGS][chosen], nan=Flag.NO_DATA).astype(np.uint16)

    def bands(self, names: Sequence[str], chosen: Index) -> list[Layer]:
        return [self.layers[name][chosen] for name in names]


def _join_chunk(
    names: Sequence[str],
    lacking: Mapping[int, set[str]],
    body: WaterBody,
    grid: Grid,
    rules: Rules,
    chunk: NDArray[Any],
    block_info: Any = None,
) -> NDArray[np.float32]:
    (top, _), (left, _) = block_info[0]["array-location"][2:]
    window = grid.window(top, left, *chunk.shape[2:])
    # A band that the whole pass lacks is blank, and leaves the others alone.
    gap = lacking.get(block_info[0]["chunk-location"][0], ())
    held = [name for name in names if name not in gap] or names
    seen = join((_ChunkTile(names, tile) for tile in chunk), outline_flags(body, window).ravel(), held, rules)
    layers = [seen.spread(name) if name in held else np.full(len(seen.flags), np.nan) for name in names]
    return np.stack([*layers, seen.flags], dtype=np.float32).reshape(1, -1, *window.shape)
