"""The stored series: where its files lie, and the index that says which of them count.

    maps/catalog.json                                          STAC, derived from the indexes
    maps/<water body>/index.json                               replaced whole
    maps/<water body>/<target>/<fingerprint>/<pass>.tif        and <pass>_flags.tif, <pass>.json

The fingerprint is of the model and the masks, so a new model's files never touch the old one's.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self

from upath import UPath

from wqscale.core.errors import InputError
from wqscale.core.files import PathLike, as_path, check_format, read_json, safe_name, write_json
from wqscale.core.grid import Grid
from wqscale.maps.statistics import Statistics

FORMAT = 1


class Raster(NamedTuple):
    """A pair of files, values and flags, over a window of the water body's grid."""

    stem: str
    row: int
    col: int
    height: int
    width: int

    def window(self, grid: Grid) -> Grid:
        return grid.window(self.row, self.col, self.height, self.width)

    def files(self) -> tuple[str, str]:
        return f"{self.stem}.tif", f"{self.stem}_flags.tif"


@dataclass(frozen=True)
class MappedPass:
    id: str
    time: datetime
    platform: str
    baseline: str
    inputs: str
    """The fingerprint of the tiles that it was made from."""
    rasters: tuple[Raster, ...]
    """Empty when there was nothing to show."""
    statistics: Statistics

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"time": self.time.isoformat(), "statistics": self.statistics.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        read = {
            "time": datetime.fromisoformat(stored["time"]),
            "rasters": tuple(Raster(*raster) for raster in stored["rasters"]),
            "statistics": Statistics.from_dict(stored["statistics"]),
        }
        return cls(**{**stored, **read})


@dataclass(frozen=True)
class Description:
    """What a series' values are."""

    units: str | None
    label: str
    quantity: str | None
    verdict: str | None
    interval: Mapping[str, Any] | None


@dataclass(frozen=True)
class Series:
    """One target's maps of one water body, all from one model."""

    fingerprint: str
    grid: Grid
    description: Description
    passes: tuple[MappedPass, ...]

    def to_dict(self) -> dict[str, Any]:
        passes = [mapped.to_dict() for mapped in self.passes]
        return vars(self) | {"description": asdict(self.description), "passes": passes}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        passes = tuple(map(MappedPass.from_dict, stored["passes"]))
        return cls(stored["fingerprint"], Grid(*stored["grid"]), Description(**stored["description"]), passes)


class Failure(NamedTuple):
    waterbody: str
    target: str
    scene: str
    cause: str


class Pending(NamedTuple):
    """Work that a run has begun and not yet folded in."""

    fingerprint: str
    pieces: int


@dataclass
class Index:
    folder: UPath
    waterbody: str
    grid: Grid
    series: dict[str, Series] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    """Of each target's latest run. They are tried again by the next."""
    pending: dict[str, Pending] = field(default_factory=dict)

    def series_folder(self, target: str, fingerprint: str | None = None) -> UPath:
        return self.folder / safe_name(target) / (fingerprint or self.series[target].fingerprint)

    def save(self) -> None:
        content = {
            "format": FORMAT,
            "waterbody": self.waterbody,
            "grid": self.grid,
            "series": {target: series.to_dict() for target, series in self.series.items()},
            "failures": self.failures,
            "pending": self.pending,
        }
        write_json(self.folder / "index.json", content)

    @classmethod
    def load(cls, folder: UPath) -> Self:
        path = folder / "index.json"
        stored = read_json(path)
        check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, path)
        try:
            series = {target: Series.from_dict(entry) for target, entry in stored["series"].items()}
            failures = [Failure(*failure) for failure in stored["failures"]]
            pending = {target: Pending(*entry) for target, entry in stored["pending"].items()}
            return cls(folder, stored["waterbody"], Grid(*stored["grid"]), series, failures, pending)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged ({error!r}); delete it to map this water body again"
            ) from None


def maps_folder(output: PathLike) -> UPath:
    return as_path(output) / "maps"


def waterbody_folder(output: PathLike, name: str) -> UPath:
    return maps_folder(output) / safe_name(name)


def find_index(output: PathLike, waterbody: str) -> Index | None:
    folder = waterbody_folder(output, waterbody)
    folder.fs.invalidate_cache()  # an object store's listings are cached, and workers have written since
    return Index.load(folder) if (folder / "index.json").exists() else None


def indexed_folders(output: PathLike) -> list[UPath]:
    """The folder of every water body that has an index."""
    maps = maps_folder(output)
    maps.fs.invalidate_cache()
    return sorted((path.parent for path in maps.glob("*/index.json")), key=str)


def file_names(folder: UPath) -> set[str]:
    folder.fs.invalidate_cache()
    try:
        return {str(path).rpartition("/")[2] for path in folder.fs.ls(folder.path, detail=False)}
    except FileNotFoundError:
        return set()
