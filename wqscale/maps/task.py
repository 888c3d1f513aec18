"""The mapping task: from one pass's files to finished rasters, with no pixel leaving the worker."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from upath import UPath

from wqscale.core.errors import ReadError
from wqscale.core.files import write_json
from wqscale.core.flags import Flag
from wqscale.core.grid import Grid
from wqscale.imagery.area import WaterBody
from wqscale.imagery.observe import Observation, Rules, observe_window, source_blocks
from wqscale.imagery.pixels import Region
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass
from wqscale.maps.cog import write_cog
from wqscale.maps.index import Raster
from wqscale.maps.painting import Canvas
from wqscale.maps.statistics import Statistics
from wqscale.models.model import Model

RECORDS = "records"
BLOCKS_AHEAD = 2
LIKELY_CLOUDED = 70
"""Under this percentage of cloud, a server's bands are opened before the classification has been read."""

T = TypeVar("T")
_READ_AHEAD = ThreadPoolExecutor(32, "wqscale-ahead")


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

    @property
    def source_pixels(self) -> float:
        return (
            self.raster.height
            * self.raster.width
            * (self.grid.metres / self.overpass.tiles[0].grid.metres) ** 2
        )


class Record(NamedTuple):
    """A finished piece of one target."""

    written: bool
    statistics: Statistics

    def to_dict(self) -> dict[str, Any]:
        return {"written": self.written, "statistics": self.statistics.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Record":
        return cls(stored["written"], Statistics.from_dict(stored["statistics"]))


class _Seen(NamedTuple):
    """One block's pixels, as the targets that share a set of bands see them."""

    targets: list[str]
    pixels: Region
    observation: Observation


def map_pieces(study: Study, pieces: Sequence[Piece]) -> list[dict[str, Record] | ReadError]:
    """Map neighbouring pieces of one pass through one reader, so that they share its decoded blocks."""
    blocks = [list(source_blocks(piece.window, piece.overpass.tiles)) for piece in pieces]
    tile = pieces[0].overpass.tiles[0]
    remote = tile.allows_overlap
    with Reader() as reader:
        if remote and (tile.cloud_cover or 0) < LIKELY_CLOUDED:
            wanted = {band for target in pieces[0].folders for band in study.models[target].features.bands}
            reader.open_ahead(tile.bands[band] for band in wanted & tile.bands.keys())
        steps = (
            partial(_read, study, p, block, reader)
            for p, own in zip(pieces, blocks, strict=True)
            for block in own
        )
        with closing(_ahead(steps) if remote else (step() for step in steps)) as read:
            return [
                _map_piece(study, p, islice(read, len(own))) for p, own in zip(pieces, blocks, strict=True)
            ]


def _ahead(steps: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
    """Each step's result, while the next few already wait for their server."""
    started: deque[Future[T]] = deque()
    try:
        for step in steps:
            started.append(_READ_AHEAD.submit(step))
            if len(started) > BLOCKS_AHEAD:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        wait(started)


def _read(study: Study, piece: Piece, block: Grid, reader: Reader) -> list[_Seen] | ReadError:
    # Targets are masked by their own bands alone, so that adding one never changes another.
    by_bands = defaultdict(list)
    for target in piece.folders:
        by_bands[study.models[target].features.bands].append(target)
    look = partial(observe_window, reader, piece.overpass.tiles, study.waterbodies[piece.waterbody], block)
    try:
        return [_Seen(targets, *look(bands, study.rules)) for bands, targets in by_bands.items()]
    except ReadError as error:
        return error


def _map_piece(
    study: Study, piece: Piece, blocks: Iterable[list[_Seen] | ReadError]
) -> dict[str, Record] | ReadError:
    canvases = {
        target: Canvas(study.models[target], piece.overpass, piece.window) for target in piece.folders
    }
    failure = None
    for block in blocks:
        if isinstance(block, ReadError):
            failure = failure or block
        elif not failure:
            for seen in block:
                for target in seen.targets:
                    canvases[target].paint(seen.pixels, seen.observation)
    return failure or {target: _store(canvas, piece, target) for target, canvas in canvases.items()}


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
