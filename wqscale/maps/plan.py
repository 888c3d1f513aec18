"""What is missing or stale in one water body's series, and folding finished work into its index."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import shapely
from upath import UPath

from wqscale.core.files import PathLike, fingerprint, read_json, write_bytes
from wqscale.core.grid import Grid
from wqscale.core.words import counted
from wqscale.imagery.area import WaterBody
from wqscale.imagery.observe import PIXEL_LOGIC, Rules
from wqscale.imagery.scenes import SAME_PASS, Overpass, Scenes
from wqscale.maps.catalog import write_collection
from wqscale.maps.index import (
    Description,
    Failure,
    Index,
    MappedPass,
    Pending,
    Raster,
    Series,
    file_names,
    find_index,
    waterbody_folder,
)
from wqscale.maps.statistics import Statistics
from wqscale.maps.task import RECORDS, Piece, Record
from wqscale.models.model import Model

log = logging.getLogger(__name__)

LARGEST_UNCUT = 4096
TILE = 2048
"""A water body more than `LARGEST_UNCUT` pixels across is stored in tiles of this side."""
REPLACED = ".replaced"


@dataclass
class _Progress:
    """One target's series as it should become."""

    fingerprint: str
    folder: UPath
    description: Description
    done: dict[str, MappedPass] = field(default_factory=dict)
    """By the fingerprint of their inputs."""
    records: dict[str, Record] = field(default_factory=dict)
    """Finished pieces that are not in the index yet, by stem."""
    causes: dict[str, str] = field(default_factory=dict)
    """Why passes failed, by id."""


class Plan:
    """The work for one water body. Making a plan writes nothing."""

    def __init__(
        self, scenes: Scenes, body: WaterBody, models: Mapping[str, Model], output: PathLike
    ) -> None:
        self.body, self.passes = body, scenes.over(body)
        self.lacks_scenes = any(tile.failed for tile in scenes.left_out)
        stored = find_index(output, body.name)
        self.grid = _lasting_grid(stored, scenes.grid(body), body)
        self.index = stored or Index(waterbody_folder(output, body.name), body.name, self.grid)
        self.windows = stored_tiles(self.grid, body)
        # With another `date`, the map under the old one is no pass whose scene has gone, but a mistake.
        imagery = scenes.reflectance, scenes.settings.date
        masking = PIXEL_LOGIC, Rules.of(scenes), body.fingerprint, self.grid, imagery
        self.targets = {target: self._resume(target, model, masking) for target, model in models.items()}
        self.pieces = [piece for overpass in self.passes for piece in self._missing(overpass)]

    def _resume(self, target: str, model: Model, masking: object) -> _Progress:
        identity = fingerprint(model.fingerprint, model.units, masking)[:12]
        interval = model.interval.to_dict() if model.interval else None
        description = Description(model.units, model.label, model.quantity, model.verdict, interval)
        progress = _Progress(identity, self.index.series_folder(target, identity), description)
        present = file_names(progress.folder)
        series = self.index.series.get(target)
        for mapped in series.passes if series and series.fingerprint == identity else ():
            if all(present.issuperset(raster.files()) for raster in mapped.rasters):
                progress.done[mapped.inputs] = mapped
        for name in file_names(progress.folder / RECORDS):
            if name.endswith(".json"):
                record = Record.from_dict(read_json(progress.folder / RECORDS / name))
                stem = name.removesuffix(".json")
                if not record.written or present.issuperset(Raster(stem, 0, 0, 0, 0).files()):
                    progress.records[stem] = record
        return progress

    def _rasters(self, overpass: Overpass) -> list[Raster]:
        stem = f"{overpass.id}_{overpass.fingerprint[:8]}"
        corners = [(window, *window.offset_in(self.grid)) for window in self.windows]
        return [
            Raster(stem if window == self.grid else f"{stem}_{row}_{col}", row, col, *window.shape)
            for window, row, col in corners
        ]

    def _missing(self, overpass: Overpass) -> Iterable[Piece]:
        undone = {t: p for t, p in self.targets.items() if overpass.fingerprint not in p.done}
        for raster in self._rasters(overpass) if undone else ():
            if folders := {t: p.folder for t, p in undone.items() if raster.stem not in p.records}:
                yield Piece(self.body.name, overpass, self.grid, raster, folders)

    def announce(self) -> None:
        """Note in the index what is about to be done, for `status` and in case this run is cut short."""
        for target, progress in self.targets.items():
            if missing := sum(target in piece.folders for piece in self.pieces):
                self.index.pending[target] = Pending(progress.fingerprint, missing + len(progress.records))
        self.index.save()

    def finish(self, piece: Piece, result: Mapping[str, Record] | Exception) -> None:
        for target in piece.folders:
            if isinstance(result, Exception):
                self.targets[target].causes[piece.overpass.id] = str(result) or repr(result)
            else:
                self.targets[target].records[piece.raster.stem] = result[target]

    def failures(self) -> list[Failure]:
        return [
            Failure(self.body.name, target, *failure)
            for target, progress in self.targets.items()
            for failure in sorted(progress.causes.items())
        ]

    def fold(self) -> list[Failure]:
        """Put what is finished into the index, in one step, then clear away what that replaced."""
        index, before = self.index, dict(self.index.series)
        failures = self.failures()
        index.failures = [f for f in index.failures if f.target not in self.targets] + failures
        index.pending = {target: work for target, work in index.pending.items() if target not in self.targets}
        current = [target for target in self.targets if self._take_over(target)]
        for target in current:
            self._mark_replaced(target, before.get(target))
        index.save()
        for target in current:
            write_collection(index, target)
            self._tidy(target)
        return failures

    def _take_over(self, target: str) -> bool:
        progress, old = self.targets[target], self.index.series.get(target)
        outcomes = [(overpass, self._mapped(overpass, progress)) for overpass in self.passes]
        passes = [mapped for _, mapped in outcomes if mapped]
        if old and old.fingerprint != progress.fingerprint:
            # The old series stands until the new one has all that it had.
            unfinished = [overpass for overpass, mapped in outcomes if not mapped]
            gone = _apart_from(passes, old.passes)
            if len(_apart_from(unfinished, gone)) < len(gone) or (gone and self.lacks_scenes):
                log.warning(
                    "%s in %s keeps its old series, since %s of it could not be mapped anew",
                    target,
                    self.body.name,
                    counted(len(gone), "pass", "passes"),
                )
                return False
            if gone:
                log.warning(
                    "%s in %s: %d passes are no longer among the scenes, so the new series lacks them. "
                    "Their old maps stay in %s",
                    target,
                    self.body.name,
                    len(gone),
                    self.index.series_folder(target),
                )
        # A pass that the source no longer lists is kept: archives are pruned, and searches falter.
        passes += _apart_from(passes, progress.done.values())
        passes.sort(key=lambda mapped: (mapped.time, mapped.platform))
        self.index.series[target] = Series(
            progress.fingerprint, self.grid, progress.description, tuple(passes)
        )
        self.index.grid = self.grid
        return True

    def _mapped(self, overpass: Overpass, progress: _Progress) -> MappedPass | None:
        if overpass.fingerprint in progress.done:
            return progress.done[overpass.fingerprint]
        rasters = self._rasters(overpass)
        if not all(raster.stem in progress.records for raster in rasters):
            return None
        parts = [progress.records[raster.stem].statistics for raster in rasters]
        return MappedPass(
            overpass.id,
            overpass.time,
            overpass.platform,
            overpass.tiles[0].baseline,
            overpass.fingerprint,
            tuple(raster for raster in rasters if progress.records[raster.stem].written),
            parts[0] if self.windows == [self.grid] else Statistics.merged(parts),
        )

    def _tidy(self, target: str) -> None:
        series, folder = self.index.series[target], self.index.series_folder(target)
        # Finished tiles of an unfinished pass are kept for the next run.
        unfinished = tuple(self.targets[target].causes)
        stems = {raster.stem for mapped in series.passes for raster in mapped.rasters}
        for name in file_names(folder) - {RECORDS}:
            if name.partition(".")[0].removesuffix("_flags") not in stems and not name.startswith(unfinished):
                (folder / name).unlink(missing_ok=True)
        if not unfinished and (folder / RECORDS).exists():
            folder.fs.rm((folder / RECORDS).path, recursive=True)
        for name in file_names(folder.parent):
            if name.endswith(REPLACED):
                replaced = folder.with_name(name.removesuffix(REPLACED))
                if replaced.name != folder.name and replaced.exists():
                    folder.fs.rm(replaced.path, recursive=True)
                folder.with_name(name).unlink()

    def _mark_replaced(self, target: str, old: Series | None) -> None:
        """Before the index forgets the old series, so that the next run clears it if this one is killed."""
        series = self.index.series[target]
        if old and old.fingerprint != series.fingerprint:
            mark = self.index.series_folder(target, old.fingerprint + REPLACED)
            # Maps whose scenes are gone cannot be made again, so their folder stays, outside the index.
            if _apart_from(series.passes, old.passes):
                mark.unlink(missing_ok=True)
            else:
                write_bytes(mark, b"")


def _apart_from(these: Iterable[Overpass | MappedPass], passes: Iterable[MappedPass]) -> list[MappedPass]:
    """The `passes` that are none of `these`, in this or another processing, from this or another source."""
    by_day = defaultdict(list)
    for one in these:
        for day in {(one.time + shift).date() for shift in (-SAME_PASS, SAME_PASS)}:
            by_day[day].append(one)

    def is_same(mapped: MappedPass, one: Overpass | MappedPass) -> bool:
        if mapped.platform == one.platform:
            return abs(mapped.time - one.time) < SAME_PASS
        # Plain rasters name no satellite, and often no hour.
        return not (mapped.platform and one.platform) and mapped.time.date() == one.time.date()

    return [p for p in passes if not any(is_same(p, one) for one in by_day[p.time.date()])]


def _lasting_grid(stored: Index | None, fresh: Grid, body: WaterBody) -> Grid:
    """The stored pixels, whatever tiles have arrived since, unless the outline or resolution has changed."""
    if stored is None or not any(series.passes for series in stored.series.values()):
        return fresh
    grid, bounds = stored.grid, body.projected(stored.grid.crs).bounds
    fits = all(map(math.isfinite, bounds)) and grid.covering(bounds) == grid
    return grid if fits and math.isclose(grid.metres, fresh.metres, rel_tol=0.01) else fresh


def stored_tiles(grid: Grid, body: WaterBody) -> list[Grid]:
    if max(grid.shape) <= LARGEST_UNCUT:
        return [grid]
    outline = body.projected(grid.crs)
    return [tile for tile in grid.blocks(TILE, grid) if outline.intersects(shapely.box(*tile.bounds))]
