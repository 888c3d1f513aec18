"""Plain records of what a satellite saw. Every provider's quirks have ended before these are made."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import shapely

from wqscale.core.errors import InputError, unknown
from wqscale.core.files import fingerprint
from wqscale.core.grid import Grid
from wqscale.core.runner import Runner
from wqscale.core.sensors import Sensor
from wqscale.core.words import counted
from wqscale.imagery.access import allows_overlap, store_of
from wqscale.imagery.area import WaterBody
from wqscale.imagery.settings import ImagerySettings

if TYPE_CHECKING:
    import pandas as pd

MAX_GRID_SIDE = 200_000
"""Pixels. Lake Superior is 60,000 at 10 m."""

MOST_OVERLAP = 8
BYTES_PER_CPU = 600e6
"""While tasks wait for a server, as many share a CPU as fit in this."""

SAME_PASS = timedelta(minutes=30)
"""Tiles of one satellite that are this close in time belong to one pass; its next orbit is 100 minutes on."""


class Asset(NamedTuple):
    """One layer of one file. Reflectance is its value x `scale` + `offset`."""

    href: str
    grid: Grid
    layer: int = 1
    scale: float = 1.0
    offset: float = 0.0
    nodata: float | None = None
    scheme: str | None = None
    """For a classification, how its values are read: a key of `masks.SCHEMES`."""
    version: str = ""
    """Changes when the file is replaced under the same name."""


@dataclass(frozen=True)
class Tile:
    """One product: a STAC item, or the local files that make up one image."""

    id: str
    time: datetime
    bands: Mapping[str, Asset]
    footprint: shapely.Geometry
    """In lon/lat."""
    classification: Asset | None = None
    platform: str = ""
    timed: bool = True
    """False when only the day is known; `time` is then its midnight."""
    reflectance: str = "surface"
    cloud_cover: float | None = None
    angles: Mapping[str, float] = field(default_factory=dict)
    place: str = ""
    """The tile's code in its sensor's tiling."""
    product: str = ""
    """The maker's name for it, which copies at several providers share."""
    baseline: str = ""
    generated: str = ""
    offset_basis: str = "metadata"
    """How the offset is known: metadata, settings, pixels, or `unchecked` until the pixels were seen."""

    @property
    def first_band(self) -> Asset:
        """It speaks for them all on where they are stored, and on their offset."""
        return next(iter(self.bands.values()))

    @property
    def allows_overlap(self) -> bool:
        return allows_overlap(self.first_band.href)

    @cached_property
    def grid(self) -> Grid:
        return min((asset.grid for asset in self.bands.values()), key=lambda grid: grid.dx)

    @cached_property
    def fingerprint(self) -> str:
        """Of what decides its pixels. Where it is stored is left out: links are re-signed, folders move."""
        assets = {**self.bands, "": self.classification}
        stored = {name: asset._replace(href="") for name, asset in assets.items() if asset}
        return fingerprint(self.id, self.time, self.baseline, self.generated, dict(self.angles), stored)


@dataclass(frozen=True)
class Overpass:
    """One pass of one satellite. Where its tiles overlap, the first that has data is used."""

    tiles: tuple[Tile, ...]

    @cached_property
    def time(self) -> datetime:
        return min(tile.time for tile in self.tiles)

    @property
    def platform(self) -> str:
        return self.tiles[0].platform

    @property
    def id(self) -> str:
        return f"{self.time:%Y%m%dT%H%M%S}_{self.platform}".rstrip("_")

    @property
    def bands(self) -> set[str]:
        return {band for tile in self.tiles for band in tile.bands}

    @property
    def angles(self) -> Mapping[str, float]:
        return self.tiles[0].angles

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([tile.fingerprint for tile in self.tiles])

    def __repr__(self) -> str:
        return f"<Overpass {self.id}: {', '.join(tile.id for tile in self.tiles)}>"

    def local_day(self, longitude: float) -> date:
        """The day by the sun, which is the day that a field team there wrote down."""
        return (self.time + timedelta(hours=longitude / 15 if self.tiles[0].timed else 0)).date()


class LeftOut(NamedTuple):
    id: str
    reason: str
    failed: bool = False
    """Whether it could not be read, and may be next time."""


@dataclass(frozen=True, repr=False)
class Scenes(Sequence[Overpass]):
    """The overpasses of a study in order of time, with its water bodies and imagery settings."""

    overpasses: tuple[Overpass, ...]
    waterbodies: tuple[WaterBody, ...]
    sensor: Sensor
    settings: ImagerySettings
    left_out: tuple[LeftOut, ...] = ()

    def __len__(self) -> int:
        return len(self.overpasses)

    def __iter__(self) -> Iterator[Overpass]:
        return iter(self.overpasses)

    @overload
    def __getitem__(self, index: int) -> Overpass: ...
    @overload
    def __getitem__(self, index: slice) -> "Scenes": ...
    def __getitem__(self, index: int | slice) -> "Overpass | Scenes":
        if isinstance(index, slice):
            return replace(self, overpasses=self.overpasses[index])
        return self.overpasses[index]

    @cached_property
    def tiles(self) -> list[Tile]:
        return [tile for overpass in self for tile in overpass.tiles]

    @cached_property
    def bands(self) -> tuple[str, ...]:
        held = {band for tile in self.tiles for band in tile.bands}
        return tuple(band for band in self.sensor.band_names if band in held)

    @property
    def reflectance(self) -> str:
        return self.tiles[0].reflectance

    @property
    def connection_limit(self) -> int | None:
        """The most files that the provider lets one user read at once."""
        limits = (store_of(tile.first_band.href).connections for tile in self.tiles)
        return min(filter(None, limits), default=None)

    def runner(self, task_bytes: float = 1e8) -> Runner:
        """For tasks that each take about this much memory to read these scenes."""
        waits = not self.connection_limit and any(tile.allows_overlap for tile in self.tiles)
        overlap = min(round(BYTES_PER_CPU / task_bytes), MOST_OVERLAP) if waits else 1
        return Runner(self.connection_limit, overlap=max(overlap, 1))

    def waterbody(self, name: str) -> WaterBody:
        bodies = {body.name: body for body in self.waterbodies}
        if name not in bodies:
            raise unknown("water body", name, bodies)
        return bodies[name]

    def over(self, body: WaterBody) -> list[Overpass]:
        """The passes that saw a water body, each with only the tiles that touch it, best first."""
        touching = self._touching(body)
        crs = self._lattice(body, touching).crs
        narrowed = (
            [self.tiles[index] for index in indexes]
            for _, indexes in groupby(touching, self._pass_of_tile.__getitem__)
        )
        return [Overpass(tuple(sorted(tiles, key=lambda t: t.grid.crs != crs))) for tiles in narrowed]

    def grid(self, body: WaterBody) -> Grid:
        """The water body's pixels, snapped to those of its scenes."""
        lattice = self._lattice(body, self._touching(body))
        if self.settings.resolution:
            factor = self.settings.resolution / lattice.metres
            lattice = lattice._replace(dx=round(lattice.dx * factor, 12), dy=round(lattice.dy * factor, 12))
        bounds = body.projected(lattice.crs).bounds
        grid = lattice.covering(bounds) if all(map(math.isfinite, bounds)) else None
        if grid is None or max(grid.shape) > MAX_GRID_SIDE:
            raise InputError(
                f"{body.name!r} would be more than {MAX_GRID_SIDE:,} pixels across at {lattice.metres:g} m; "
                "give a smaller `area` or a coarser `resolution`"
            )
        return grid

    def _touching(self, body: WaterBody) -> list[int]:
        """Positions in `tiles`, in order."""
        return sorted(self._footprints.query(body.lonlat, predicate="intersects").tolist())

    @cached_property
    def _pass_of_tile(self) -> list[int]:
        return [number for number, overpass in enumerate(self) for _ in overpass.tiles]

    @cached_property
    def _footprints(self) -> shapely.STRtree:
        return shapely.STRtree([tile.footprint for tile in self.tiles])

    def _lattice(self, body: WaterBody, touching: list[int]) -> Grid:
        # The lake's own UTM zone wins over a count of tiles, which would change as the archive grows.
        west, _, east, _ = body.lonlat.bounds
        zone = int(((west + east) / 2 + 180) // 6) + 1
        own = f"EPSG:326{zone:02}", f"EPSG:327{zone:02}"
        if not touching:  # the scenes' own CRS may not reach this far
            return Grid(own[0], 0.0, 0.0, self.sensor.resolution, self.sensor.resolution, 1, 1)
        grids = {self.tiles[index].grid for index in touching}
        return min(grids, key=lambda grid: (grid.crs not in own, grid.crs, grid.dx, grid))

    def per_year(self) -> dict[int, int]:
        """Passes in each year from the first to the last."""
        counts = Counter(overpass.time.year for overpass in self)
        return {year: counts[year] for year in range(min(counts), max(counts) + 1)} if counts else {}

    def to_frame(self) -> "pd.DataFrame":
        """One row for each tile, with the offset that it was given and why; and those left out."""
        import pandas as pd

        rows: list[dict[str, Any]] = [
            {
                "scene": overpass.id,
                "time": tile.time,
                "tile": tile.id,
                "cloud_cover": tile.cloud_cover,
                "baseline": tile.baseline,
                "offset": tile.first_band.offset,
                "offset_basis": tile.offset_basis,
                "status": "ok",
            }
            for overpass in self
            for tile in overpass.tiles
        ]
        return pd.DataFrame(rows + [{"tile": tile.id, "status": tile.reason} for tile in self.left_out])

    def __repr__(self) -> str:
        span = f", {self[0].time:%Y-%m-%d} to {self[-1].time:%Y-%m-%d}" if self else ""
        bodies = (
            self.waterbodies[0].name
            if len(self.waterbodies) == 1
            else f"{len(self.waterbodies)} water bodies"
        )
        passes = counted(len(self), f"{self.sensor.name} pass", f"{self.sensor.name} passes")
        return f"<Scenes: {passes} over {bodies}{span}; {' '.join(self.bands)}>"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<p>{escape(repr(self)[1:-1])}</p>{self.to_frame().to_html(index=False, max_rows=12)}"
