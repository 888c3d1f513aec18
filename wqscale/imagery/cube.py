"""The lazy cube. This module alone imports stackstac, which plans the graph for our own reader."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import stackstac
import xarray as xr

from wqscale.core.errors import InputError
from wqscale.core.flags import Flag, cf_attributes
from wqscale.core.grid import Grid
from wqscale.core.labels import labelled
from wqscale.core.sensors import SENSORS
from wqscale.features.featureset import ANGLES
from wqscale.features.preparation import Layer
from wqscale.imagery.area import WaterBody, merged
from wqscale.imagery.observe import BLOCK, Rules, observe_window, source_blocks
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass, Scenes

FLAGS = "flags"

_chunk = threading.local()


def open_cube(
    scenes: Scenes, bands: Iterable[str] | None = None, *, waterbody: str | None = None, chunks: int = BLOCK
) -> xr.Dataset:
    """A lazy `(time, y, x)` Dataset of plain reflectance: a float32 variable for each band, and `flags`.

    Masked pixels are NaN. Without `waterbody`, the cube spans all of the study's. `chunks` is in pixels
    on a side. A pixel's mask depends on all of the `bands`, so all are read when any is computed.
    """
    names = _band_names(scenes, bands)
    body = merged(scenes.waterbodies) if waterbody is None else scenes.waterbody(waterbody)
    grid, passes, rules = scenes.grid(body), scenes.over(body), Rules.of(scenes)
    if not passes:
        raise InputError(f"none of the scenes covers {body.name!r}")
    layers = [FLAGS, *names]
    # stackstac is given pixel coordinates, in which nothing can be rounded or reprojected.
    stack = stackstac.stack(
        [_item(_View(overpass, body, grid, names, rules), layers) for overpass in passes],
        assets=layers,
        epsg=3857,
        resolution=1,
        bounds=(0, -grid.height, grid.width, 0),
        snap_bounds=False,
        chunksize=(1, -1, *_reading_chunks(grid, passes[0], chunks)),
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
    arrays = {name: stack[:, index].rechunk((1, chunks, chunks)) for index, name in enumerate(layers)}
    variables = {name: (arrays[name], {"units": "1"}) for name in names}
    variables[FLAGS] = arrays[FLAGS].astype(np.uint16), cf_attributes()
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


def _reading_chunks(grid: Grid, overpass: Overpass, side: int) -> list[Any]:
    """Cut where the files' blocks end, or each would be decoded by up to four chunks."""
    if side < BLOCK or max(grid.shape) <= side:
        return [side, side]
    blocks = list(source_blocks(grid, overpass.tiles))
    heights, widths = {b.north: b.height for b in blocks}, {b.west: b.width for b in blocks}
    return [tuple(heights.values()), tuple(widths.values())]


@dataclass(frozen=True, eq=False)
class _View:
    """One pass, as the cube sees it."""

    overpass: Overpass
    body: WaterBody
    grid: Grid
    bands: Sequence[str]
    rules: Rules

    def layers(self, window: Any) -> dict[str, Layer]:
        part = self.grid.window(window.row_off, window.col_off, window.height, window.width)
        # A band that the whole pass lacks is blank, and leaves the others alone.
        held = [name for name in self.bands if name in self.overpass.bands] or self.bands
        with Reader() as reader:
            inside, seen = observe_window(reader, self.overpass.tiles, self.body, part, held, self.rules)
        layers = {name: np.full(part.shape, np.nan, np.float32) for name in self.bands}
        places = np.flatnonzero(inside.mask)[seen.clear]
        for name, values in seen.bands.items():
            layers[name].ravel()[places] = values
        layers[FLAGS] = np.full(part.shape, Flag.OUTSIDE, np.float32)
        layers[FLAGS][inside.mask] = seen.flags
        return layers


@dataclass(frozen=True)
class _Link:
    """What stackstac takes for an href, and hands back to the reader."""

    view: _View
    layer: str


def _item(view: _View, layers: Sequence[str]) -> dict[str, Any]:
    box = [0, -view.grid.height, view.grid.width, 0]
    return {
        "id": view.overpass.id,
        "properties": {"datetime": None, "proj:epsg": 3857, "proj:bbox": box},
        "assets": {name: {"href": _Link(view, name)} for name in layers},
    }


class _LayerReader:
    """A task asks for a chunk's layers in turn. They are observed together, when it asks for the flags."""

    def __init__(self, *, url: _Link, **_: Any) -> None:
        self.link = url

    def read(self, window: Any) -> Layer:
        if self.link.layer == FLAGS:
            _chunk.layers = self.link.view.layers(window)
        return _chunk.layers.pop(self.link.layer)
