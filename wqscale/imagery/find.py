"""`find_scenes`: from any source to the overpasses of a study."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import shapely
from upath import UPath

from wqscale.core.errors import InputError, ReadError
from wqscale.core.files import PathLike, as_path, read_json, write_json
from wqscale.core.grid import LONLAT
from wqscale.core.sensors import Sensor, get_sensor
from wqscale.imagery import items, local, naming, safe, spectral
from wqscale.imagery.access import redacted
from wqscale.imagery.area import DEFAULT_NAME, WaterBody, read_area
from wqscale.imagery.missed import Missed, why_missed
from wqscale.imagery.offsets import UNCHECKED, offset_in_pixels, with_offset
from wqscale.imagery.passes import gather_passes
from wqscale.imagery.providers import provider_of
from wqscale.imagery.scenes import LeftOut, Scenes, Tile
from wqscale.imagery.settings import ImagerySettings, Period, parse_period

log = logging.getLogger(__name__)
T = TypeVar("T")
_NAME = str | os.PathLike | UPath
FILES_AT_ONCE = 4  # no more than the strictest provider allows


def find_scenes(
    source: Any, area: Any = None, time: Any = None, *, memory: PathLike | None = None, **settings: Any
) -> Scenes:
    """The overpasses of `source` over `area` during `time`, as metadata.

    `source` is `earth-search`, `planetary-computer`, `cdse`, a STAC API's URL, a catalog or item file,
    STAC items or a pystac catalog, or a path, glob or list of rasters. `area` is a vector file, a
    GeoDataFrame, a geometry or `[west, south, east, north]`; for files it defaults to their extent. `time`
    is like `2019/2025` or `2019/..`. The other keywords are the pipeline file's `imagery` keys.

    Pixels are read only to settle an offset that the metadata leaves open; `memory` names a JSON file in
    which those decisions are kept for next time.
    """
    parts = list(source) if isinstance(source, Iterable) and not isinstance(source, str | dict) else [source]
    named = [str(part) for part in parts if isinstance(part, _NAME)]
    given = []
    if objects := [part for part in parts if not isinstance(part, _NAME)]:
        from wqscale.imagery.catalogs import given_items

        given = [item for part in objects for item in given_items(part)]
    search = _Search(
        ImagerySettings.parse({"source": named, **settings}),
        () if area is None else read_area(area),
        parse_period(time),
    )
    return search.run(named, given, memory)


class _Search:
    def __init__(self, settings: ImagerySettings, bodies: tuple[WaterBody, ...], period: Period) -> None:
        self.settings, self.bodies, self.period = settings, bodies, period
        self.area = shapely.STRtree([body.lonlat for body in bodies])
        self.left_out: list[LeftOut] = []
        self.missed: list[Missed] = []

    def run(self, sources: list[str], stac_items: list[Any], memory: PathLike | None) -> Scenes:
        for source in filter(_is_catalog, sources):
            from wqscale.imagery.catalogs import find_items

            stac_items += find_items(source, self.settings, self.bodies, self.period)
        paths = local.expand(source for source in sources if not _is_catalog(source))
        stac_items += self._each(safe.item_from_product, list(filter(safe.is_product, paths)))
        paths = [path for path in paths if not safe.is_product(path)]
        sensor = self._sensor([*map(items.sensor_named_by, stac_items), *map(naming.sensor_named_by, paths)])

        tiles = self._from_items(stac_items, sensor) + self._from_files(paths, sensor)
        tiles = [tile for tile in tiles if self._is_wanted(tile.time, tile.footprint, tile.cloud_cover)]
        tiles = [tile for overpass in gather_passes(tiles) for tile in overpass.tiles]
        tiles = self._with_offsets(tiles, sensor, memory)
        if not tiles:
            raise self._nothing_found(sources)
        if len({tile.reflectance for tile in tiles}) > 1:
            raise InputError("the source mixes surface and water reflectance; one model cannot map both")
        bodies = self.bodies or (_extent(tiles),)
        scenes = Scenes(tuple(gather_passes(tiles)), bodies, sensor, self.settings, tuple(self.left_out))
        self._warn(scenes)
        return scenes

    def _sensor(self, stated: Iterable[str | None]) -> Sensor:
        names = sorted({name for name in stated if name})
        if self.settings.sensor is None and len(names) > 1:
            raise InputError(f"the source holds {' and '.join(names)} scenes; choose one with `sensor`")
        return get_sensor(self.settings.sensor or next(iter(names), None))

    def _is_wanted(self, time: Any, footprint: shapely.Geometry | None, cloud_cover: float | None) -> bool:
        covers = not self.bodies or footprint is None or len(self.area.query(footprint, "intersects")) > 0
        if covers and self.period.holds(time) and (cloud_cover or 0) <= self.settings.max_cloud:
            return True
        self.missed.append(Missed(time, footprint, covers, self.period.holds(time)))
        return False

    def _from_items(self, stac_items: list[Any], sensor: Sensor) -> list[Tile]:
        def convert(item: Any) -> Tile | None:
            try:
                return items.tile_from_item(item, sensor, self.settings)
            except InputError as error:
                self.left_out.append(LeftOut(item["id"], redacted(error)))
                return None

        wanted = [
            item
            for item in stac_items
            if items.sensor_named_by(item) in (None, sensor.name)
            and not items.is_older_landsat(item)
            and self._is_wanted(
                items.item_time(item), items.item_footprint(item), item["properties"].get("eo:cloud_cover")
            )
        ]
        threads = 1 if all(items.is_self_describing(item, sensor) for item in wanted[:1]) else FILES_AT_ONCE
        return list(filter(None, self._each(convert, wanted, lambda item: item["id"], threads)))

    def _from_files(self, paths: list[str], sensor: Sensor) -> list[Tile]:
        describe = partial(local.layers_of, sensor=sensor, settings=self.settings, alone=len(paths) == 1)
        layers = [layer for found in self._each(describe, paths) for layer in found]
        return local.tiles_from_layers(layers, self.settings)

    def _with_offsets(self, tiles: list[Tile], sensor: Sensor, memory: PathLike | None) -> list[Tile]:
        unchecked = [tile for tile in tiles if tile.offset_basis == UNCHECKED]
        if not unchecked:
            return tiles
        path = None if memory is None else as_path(memory)
        offsets = read_json(path) if path and path.exists() else {}
        new = [tile for tile in unchecked if tile.fingerprint not in offsets]
        offsets.update(
            self._each(lambda t: (t.fingerprint, offset_in_pixels(t, sensor)), new, lambda tile: tile.id)
        )
        if path:
            write_json(path, offsets)
        settled = [tile for tile in tiles if tile.offset_basis != UNCHECKED]
        for tile in (tile for tile in unchecked if tile.fingerprint in offsets):
            if (offset := offsets[tile.fingerprint]) is None:
                reason = "neither metadata nor pixels show whether 0.1 was added; set `offset` to -0.1 or 0"
                self.left_out.append(LeftOut(tile.id, reason))
            else:
                settled.append(with_offset(tile, offset))
        return settled

    def _each(
        self,
        read: Callable[[Any], T],
        things: Sequence[Any],
        name: Callable[[Any], str] = redacted,
        threads: int = FILES_AT_ONCE,
    ) -> list[T]:
        """`read` of each thing. One that cannot be read is recorded, and does not stop the others."""

        def attempt(thing: Any) -> list[T]:
            try:
                return [read(thing)]
            except ReadError as error:
                self.left_out.append(LeftOut(name(thing), str(error), failed=True))
                return []

        with ThreadPoolExecutor(threads) as pool:
            return [
                result for found in (pool.map if threads > 1 else map)(attempt, things) for result in found
            ]

    def _nothing_found(self, sources: list[str]) -> Exception:
        if self.left_out:
            first = min(self.left_out)
            kind = ReadError if first.failed else InputError
            return kind(f"no scene is usable ({len(self.left_out)} left out). {first.id}: {first.reason}")
        source = redacted(", ".join(sources)) or "the items"
        return InputError(f"no scenes were found in {source}: {why_missed(self.missed, self.bodies)}")

    def _warn(self, scenes: Scenes) -> None:
        for tile in sorted(self.left_out)[:10]:
            log.warning("Left out %s: %s", tile.id, tile.reason)
        if len(self.left_out) > 10:
            log.warning("%d more scenes were left out", len(self.left_out) - 10)
        if not spectral.bands_to_test(scenes.sensor, scenes.bands, self.settings.surface):
            log.warning(
                "Land and cloud cannot be told by their spectra: that takes green, red and near infrared"
            )
        counts = scenes.per_year()
        if not all(counts.values()):
            listed = ", ".join(f"{year}: {count}" for year, count in counts.items())
            log.warning("The source has a year with no scenes. Passes per year: %s", listed)


def _is_catalog(source: str) -> bool:
    path = source.partition("?")[0].lower()
    is_raster = path.endswith((".tif", ".tiff", ".jp2"))
    is_api = path.startswith(("http://", "https://")) and not is_raster
    return provider_of(source) is not None or path.endswith((".json", ".geojson")) or is_api


def _extent(tiles: list[Tile]) -> WaterBody:
    grids = {tile.grid for tile in tiles}
    systems = {grid.crs for grid in grids}
    crs = systems.pop() if len(systems) == 1 else LONLAT
    boxes = shapely.union_all([shapely.box(*grid.bounds_in(crs)) for grid in grids])
    # Images far apart are not one vast image.
    extent = shapely.union_all(shapely.envelope(shapely.get_parts(boxes)))
    return WaterBody(DEFAULT_NAME, extent, crs, outlined=False)
