"""The mapping task: from one pass's files to finished rasters, with no pixel leaving the worker."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from upath import UPath

from wqscale.core.errors import ReadError
from wqscale.core.files import write_json
from wqscale.core.flags import Flag, has_flag
from wqscale.core.grid import Grid
from wqscale.features.featureset import ANGLES, COORDINATES
from wqscale.features.preparation import Layer
from wqscale.imagery.area import WaterBody
from wqscale.imagery.masks import outline_flags
from wqscale.imagery.observe import Observation, Rules, observe, source_blocks
from wqscale.imagery.pixels import Pixels
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass
from wqscale.maps.cog import write_cog
from wqscale.maps.index import Raster
from wqscale.maps.statistics import Statistics
from wqscale.models.model import Model

PIXELS_PER_BATCH = 1 << 17
"""Bounds the memory that features take, and keeps them in the processor's cache."""
RECORDS = "records"


@dataclass(frozen=True)
class Study:
    """What every task needs, sent to the cluster once."""

    waterbodies: Mapping[str, WaterBody]
    models: Mapping[str, Model]
    rules: Rules


@dataclass(frozen=True)
class Piece:
    """One pass over one tile of a water body. A small water body is one tile."""

    waterbody: str
    overpass: Overpass
    grid: Grid
    raster: Raster
    folders: Mapping[str, UPath]
    """Where each target that is still missing goes."""


class Record(NamedTuple):
    """A finished piece of one target."""

    written: bool
    statistics: Statistics

    def to_dict(self) -> dict[str, Any]:
        return {"written": self.written, "statistics": self.statistics.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Record":
        return cls(stored["written"], Statistics.from_dict(stored["statistics"]))


def map_pieces(study: Study, pieces: Sequence[Piece]) -> list[dict[str, Record] | ReadError]:
    """Map neighbouring pieces of one pass through one reader, so that they share its decoded blocks."""
    results: list[dict[str, Record] | ReadError] = []
    with Reader() as reader:
        for piece in pieces:
            try:
                results.append(_map_piece(study, piece, reader))
            except ReadError as error:
                results.append(error)
    return results


def _map_piece(study: Study, piece: Piece, reader: Reader) -> dict[str, Record]:
    body, window = study.waterbodies[piece.waterbody], piece.raster.window(piece.grid)
    canvases = {target: _Canvas(window) for target in piece.folders}
    # Targets are masked by their own bands alone, so that adding one never changes another.
    by_bands = defaultdict(list)
    for target in piece.folders:
        by_bands[study.models[target].features.bands].append(target)
    for block in source_blocks(window, piece.overpass.tiles):
        outline = outline_flags(body, block)
        inside = ~has_flag(outline, Flag.OUTSIDE)
        pixels = Pixels.where(block, inside)
        for bands, targets in by_bands.items() if len(pixels) else ():
            seen = observe(reader, piece.overpass.tiles, pixels, outline[inside], bands, study.rules)
            for target in targets:
                canvases[target].paint(
                    block, inside, *_predict(study.models[target], seen, pixels, piece.overpass)
                )
    return {
        target: _store(canvas, piece, target, study.models[target]) for target, canvas in canvases.items()
    }


def _predict(model: Model, seen: Observation, pixels: Pixels, overpass: Overpass) -> tuple[Layer, Any]:
    """Values and flags for every one of `pixels`."""
    values, flags = np.full(len(pixels), np.nan, np.float32), seen.flags.copy()
    for start in range(0, len(seen.clear), PIXELS_PER_BATCH):
        batch = slice(start, start + PIXELS_PER_BATCH)
        positions = seen.clear[batch]
        layers: dict[str, Any] = {band: layer[batch] for band, layer in seen.bands.items()}
        if set(COORDINATES) & set(model.features.inputs):
            layers.update(zip(COORDINATES, pixels.take(positions).lonlat(), strict=True))
        for angle in set(ANGLES) & set(model.features.inputs):
            layers[angle] = np.full(len(positions), overpass.angles.get(angle, np.nan))
        values[positions], model_flags = model.predict_pixels(layers)
        flags[positions] |= model_flags
    return values, flags


class _Canvas:
    """One target's piece, as it is filled block by block."""

    def __init__(self, window: Grid) -> None:
        self.window = window
        self.values = np.full(window.shape, np.nan, np.float32)
        self.flags = np.full(window.shape, Flag.OUTSIDE, np.uint16)
        self.found = [np.empty(0, np.float32)]
        self.counts: Counter[int] = Counter()

    def paint(self, block: Grid, inside: Any, values: Layer, flags: Any) -> None:
        place = block.slices_in(self.window)
        self.values[place][inside] = values
        self.flags[place][inside] = flags
        self.found.append(values[~np.isnan(values)])
        counts = np.bincount(flags)
        self.counts.update({int(value): int(counts[value]) for value in np.flatnonzero(counts)})


def _store(canvas: _Canvas, piece: Piece, target: str, model: Model) -> Record:
    statistics = Statistics.of(
        np.concatenate(canvas.found), canvas.counts, to_merge=canvas.window != piece.grid
    )
    record = Record(bool(statistics.n_pixels or statistics.lost().get(Flag.SCUM)), statistics)
    folder = piece.folders[target]
    if record.written:
        values_file, flags_file = piece.raster.files()
        tags = {"time": piece.overpass.time.isoformat(), "waterbody": piece.waterbody, "model": model.label}
        write_cog(folder / values_file, canvas.values, canvas.window, target, model.units, tags)
        write_cog(folder / flags_file, canvas.flags, canvas.window, f"{target}_flags", None, tags)
    # Last, so that a record proves its rasters whole.
    write_json(folder / RECORDS / f"{piece.raster.stem}.json", record.to_dict())
    return record
