"""The mapping task: from one pass's files to finished rasters, with no pixel leaving the worker."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from upath import UPath

from wqscale.core.errors import ReadError
from wqscale.core.files import write_json
from wqscale.core.flags import Flag
from wqscale.core.grid import Grid
from wqscale.imagery.ahead import fetch_ahead
from wqscale.imagery.area import WaterBody
from wqscale.imagery.observe import BLOCK, BLOCK_BYTES, Rules, observe_window, pixels_of, source_blocks
from wqscale.imagery.pixels import Region
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass
from wqscale.imagery.tiled import CACHED_BYTES
from wqscale.maps.cog import write_cog
from wqscale.maps.index import Raster
from wqscale.maps.painting import Canvas
from wqscale.maps.statistics import Statistics
from wqscale.models.model import Model

RECORDS = "records"


@dataclass(frozen=True)
class Study:
    """What every task needs, sent to the cluster once."""

    waterbodies: Mapping[str, WaterBody]
    models: Mapping[str, Model]
    rules: Rules


@dataclass(frozen=True, slots=True)
class Piece:
    """One pass over one tile of a water body. A small water body is one tile."""

    waterbody: str
    overpass: Overpass
    grid: Grid
    raster: Raster
    folders: Mapping[str, UPath]
    """Where each target that is still missing goes."""

    @property
    def window(self) -> Grid:
        return self.raster.window(self.grid)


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
        fetch_ahead(
            reader, pieces[0].overpass.tiles[0], _places(study, pieces), _bands(study, pieces), study.rules
        )
        for piece in pieces:
            try:
                results.append(_map_piece(study, piece, reader))
            except ReadError as error:
                results.append(error)
    return results


def task_bytes(study: Study, pieces: Sequence[Piece]) -> float:
    """Roughly what `map_pieces` takes: the files' blocks, one block's arrays, and a piece's maps."""
    first = pieces[0]
    bands = len(_bands(study, pieces))
    sizes = [piece.raster.height * piece.raster.width for piece in pieces]
    samples = max(first.grid.metres / first.overpass.tiles[0].grid.metres, 1) ** 2
    decoded = min(BLOCK_BYTES * (len(pieces) + sum(sizes) * samples / BLOCK**2), CACHED_BYTES) * (bands + 1)
    block = min(max(sizes), BLOCK**2) * (30 + 4 * bands + 12 * samples)
    return 1.5 * decoded + block + max(sizes) * 25 * len(first.folders)


def _bands(study: Study, pieces: Sequence[Piece]) -> set[str]:
    targets = {target for piece in pieces for target in piece.folders}
    return {band for target in targets for band in study.models[target].features.bands}


def _places(study: Study, pieces: Sequence[Piece]) -> Iterator[Region]:
    for piece in pieces:
        for block in source_blocks(piece.window, piece.overpass.tiles):
            yield pixels_of(study.waterbodies[piece.waterbody], block)


def _map_piece(study: Study, piece: Piece, reader: Reader) -> dict[str, Record]:
    body, tiles = study.waterbodies[piece.waterbody], piece.overpass.tiles
    canvases = {name: Canvas(study.models[name], piece.overpass, piece.window) for name in piece.folders}
    # Targets are masked by their own bands alone, so that adding one never changes another.
    by_bands = defaultdict(list)
    for canvas in canvases.values():
        by_bands[canvas.model.features.bands].append(canvas)
    for block in source_blocks(piece.window, tiles):
        for bands, alike in by_bands.items():
            pixels, seen = observe_window(reader, tiles, body, block, bands, study.rules)
            for canvas in alike:
                canvas.paint(pixels, seen)
    return {target: _store(canvas, piece, target) for target, canvas in canvases.items()}


def _store(canvas: Canvas, piece: Piece, target: str) -> Record:
    statistics, model = canvas.statistics(to_merge=canvas.window != piece.grid), canvas.model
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
