"""True-colour views of the water bodies. Those that share a scene's blocks share their decoding."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from upath import UPath

from wqscale.core.errors import ReadError
from wqscale.core.files import fingerprint, write_bytes
from wqscale.core.grid import Grid
from wqscale.core.progress import progress
from wqscale.imagery.pixels import Region
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass, Scenes
from wqscale.maps.index import file_names
from wqscale.maps.plan import TILE
from wqscale.monitor.gallery import encoded
from wqscale.monitor.memo import EDITION
from wqscale.monitor.reading import read_reflectance, slider_view
from wqscale.monitor.record import Record, shown_passes
from wqscale.monitor.study import Study

log = logging.getLogger(__name__)

WHITE_POINT, GAMMA = 0.25, 0.5
"""One stretch for every date, which leaves dark water some colour."""


class Photo(NamedTuple):
    overpass: Overpass
    view: Grid
    path: UPath


def take_photos(study: Study, lakes: Mapping[str, Sequence[Record]]) -> dict[str, dict[str, UPath]]:
    """By water body and pass, the JPEG of each date on its slider. Only the missing ones are read."""
    if not (study.scenes and lakes):
        return {}
    rgb = [study.scenes.sensor.roles.get(role, "") for role in ("red", "green", "blue")]
    paths, neighbours = {}, defaultdict(list)
    for body in study.waterbodies:
        folder, records = study.state_of(body.name) / "photos", lakes[body.name]
        shown, stored = set(shown_passes(records)["id"]), file_names(folder)
        grid = next((record for record in records if len(record.passes)), records[0]).series.grid
        view = slider_view(grid)
        photos = [
            Photo(overpass, view, folder / f"{fingerprint(EDITION, overpass.fingerprint, view)}.jpg")
            for overpass in study.scenes.over(body)
            if overpass.id in shown and set(rgb) <= overpass.bands
        ]
        for photo in photos:
            if photo.path.name not in stored:
                neighbours[_neighbourhood(grid, photo.overpass)].append(photo)
        for name in stored - {photo.path.name for photo in photos}:
            (folder / name).unlink(missing_ok=True)
        paths[body.name] = {photo.overpass.id: photo.path for photo in photos}
    failed = _take_all(study.scenes, list(neighbours.values()), rgb) if neighbours else set()
    return {
        name: {shown: path for shown, path in own.items() if str(path) not in failed}
        for name, own in paths.items()
    }


def _neighbourhood(grid: Grid, overpass: Overpass) -> tuple[Any, ...]:
    first = overpass.tiles[0]
    return first.id, first.time, grid.crs, grid.square_of(0, 0, TILE, first.grid)


def _take_all(scenes: Scenes, groups: Sequence[Sequence[Photo]], rgb: Sequence[str]) -> set[str]:
    """Returns the paths of those whose scene could not be read."""
    causes: dict[str, str] = {}
    with scenes.runner() as runner, progress("True colour", len(groups)) as advance:
        for _, failures in runner.results((None, _take_together, (photos, rgb)) for photos in groups):
            causes |= failures
            advance(1)
    for cause in sorted(set(causes.values()))[:10]:
        log.warning("The report lacks a true-colour view: %s", cause)
    return set(causes)


def _take_together(photos: Sequence[Photo], rgb: Sequence[str]) -> dict[str, str]:
    causes = {}
    with Reader() as reader:
        for photo in photos:
            try:
                write_bytes(photo.path, _jpeg(reader, photo, rgb))
            except ReadError as error:
                causes[str(photo.path)] = str(error)
    return causes


def _jpeg(reader: Reader, photo: Photo, rgb: Sequence[str]) -> bytes:
    pixels = Region(photo.view)
    canvas = np.full((len(pixels), 3), np.nan, np.float32)
    for tile in photo.overpass.tiles:
        if (missing := np.isnan(canvas).any(-1)).any() and set(rgb) <= set(tile.bands):
            bands = read_reflectance(reader, [tile.bands[band] for band in rgb], pixels)
            canvas[missing] = np.column_stack(bands)[missing]
    bright = np.nan_to_num((canvas / WHITE_POINT).clip(0, 1) ** GAMMA, nan=0.9)
    image = Image.fromarray(np.round(255 * bright).astype(np.uint8).reshape(*photo.view.shape, 3))
    return encoded(image, "jpeg", quality=82, subsampling=0)
