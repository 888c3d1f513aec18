"""`wqscale fetch`: copying the pixels that a pipeline needs, for compute nodes without internet.

A copy is a sparse GeoTIFF on the whole grid of its source, holding the stored numbers of the windows
around the water. The reader treats it as the source itself, so values and fingerprints are the same.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import shapely
from rasterio.io import MemoryFile
from rasterio.windows import Window
from upath import UPath

from wqscale.core.errors import InputError, ReadError, WqscaleError
from wqscale.core.files import fingerprint, is_remote, safe_name, write_bytes
from wqscale.core.grid import Grid
from wqscale.core.progress import log, progress
from wqscale.core.runner import Runner
from wqscale.imagery import masks, spectral
from wqscale.imagery.area import WaterBody
from wqscale.imagery.providers import provider_of
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Asset, Overpass, Scenes, Tile
from wqscale.imagery.settings import ImagerySettings
from wqscale.maps.index import file_names
from wqscale.pipeline.check import check_ahead
from wqscale.pipeline.fetched import LIST, Fetched, relinked
from wqscale.pipeline.file import PipelineFile
from wqscale.pipeline.inputs import Inputs
from wqscale.pipeline.locking import locked

BLOCK = 256
MOST_FILES_AT_ONCE = 8
"""A login node is shared."""

Copy = tuple[Asset, list[Grid]]


def fetch(file: PipelineFile, *, wait: bool = False) -> None:
    """Copy what is not there yet. An unreadable file does not stop the rest, but raises at the end."""
    if not file.settings.imagery:
        raise InputError(f"{file.path} has no `imagery`, so there is nothing to fetch")
    inputs = Inputs(file, use_fetched=False)
    check_ahead(inputs)
    assert inputs.scenes
    sources: list[tuple[tuple[str, ...], ImagerySettings, Scenes]] = [
        (("imagery",), file.settings.imagery, inputs.scenes)
    ]
    for label, imagery in file.settings.other_imagery.items():
        sources.append((("other_imagery", label), imagery, inputs.other_scenes[label]))
    failures: list[str] = []
    with locked(inputs.output, wait=wait):
        for keys, imagery, scenes in sources:
            named = [s for s in scenes.settings.source if provider_of(s) or is_remote(s)]
            if named or any(
                is_remote(asset.href) for tile in scenes.tiles for asset in _assets(tile).values()
            ):
                fetched = Fetched(file.settings, imagery, inputs.area, keys)
                failures += _fetch_source(scenes, _needed_bands(inputs, scenes), fetched)
            else:
                log.info("The %s is local already", " ".join(keys))
    if failures:
        raise WqscaleError(
            f"{len(failures)} files could not be fetched; the rest were. Fetch again. First: {failures[0]}"
        )


def _needed_bands(inputs: Inputs, scenes: Scenes) -> set[str]:
    """Match-ups hold every band. Else the models' own, the masks' and the report's true colours."""
    if inputs.settings.samples:
        return set(scenes.bands)
    needed = {scenes.sensor.roles.get(role, "") for role in ("red", "green", "blue")}
    for name in inputs.settings.targets:
        needed.update(inputs.untrained(name).features.bands)
    for held in {frozenset(tile.bands) for tile in scenes.tiles}:
        needed.update(spectral.bands_to_test(scenes.sensor, held, scenes.settings.surface).values())
    return needed


def _fetch_source(scenes: Scenes, bands: set[str], fetched: Fetched) -> list[str]:
    folder, copies, passes = fetched.folder, dict[str, Copy](), []
    windows = _Windows(scenes)
    for overpass in scenes:
        tiles = (relinked(t, _copy_names(t, bands, windows, copies).__getitem__) for t in overpass.tiles)
        passes.append(Overpass(tuple(tiles)))
    present = file_names(folder)
    missing = [name for name in copies if name not in present]
    failures = [tile.reason for tile in scenes.left_out if tile.failed]
    with (
        Runner(scenes.connection_limit or MOST_FILES_AT_ONCE) as runner,
        progress("Fetching", len(missing)) as advance,
    ):
        calls = ((name, _copy, (*copies[name], folder / name)) for name in missing)
        for _, result in runner.results(calls, keep_going=True):
            if isinstance(result, ReadError):
                failures.append(str(result))
            elif isinstance(result, Exception):
                raise result
            advance(1)
    # A pass whose copy is missing stays listed, and fails in the run as any unreadable pass does.
    fetched.save(replace(scenes, overpasses=tuple(passes)))
    for name in present - {LIST, *copies}:
        (folder / name).unlink()
    log.info(
        "Fetched %d files into %s; %d were there",
        len(missing) - len(failures),
        folder,
        len(copies) - len(missing),
    )
    return failures


def _assets(tile: Tile) -> dict[str, Asset]:
    return {**tile.bands, **({"mask": tile.classification} if tile.classification else {})}


def _copy_names(tile: Tile, bands: set[str], windows: "_Windows", copies: dict[str, Copy]) -> dict[str, str]:
    """The new link to each of a tile's files. Remote ones that are needed are added to `copies`."""
    assets, layers = _assets(tile), defaultdict(list)
    for name, asset in assets.items():
        if is_remote(asset.href):
            layers[asset.href].append(name)
    names = {asset.href: asset.href for asset in assets.values()}
    for href, held in layers.items():
        asset = assets[held[0]]
        parts = windows.of(tile, asset.grid)
        names[href] = f"{safe_name(f'{tile.id}-{held[0]}')}-{fingerprint(tile.fingerprint, parts)}.tif"
        if not {"mask", *bands}.isdisjoint(held):
            copies[names[href]] = asset, parts
    return names


class _Windows:
    """The pixels that masking and resampling can reach from the water."""

    def __init__(self, scenes: Scenes) -> None:
        self.scenes = scenes
        self.bodies = shapely.STRtree([body.lonlat for body in scenes.waterbodies])
        self.around = cache(lambda *key: list(self._around(*key)))
        self.map_grid = cache(scenes.grid)

    def of(self, tile: Tile, source: Grid) -> list[Grid]:
        touched = (
            self.scenes.waterbodies[i] for i in sorted(self.bodies.query(tile.footprint, "intersects"))
        )
        return [part for body in touched for part in self.around(body, source, tile.classification is None)]

    def _around(self, body: WaterBody, source: Grid, from_spectra: bool) -> Iterator[Grid]:
        grid, margin = self.map_grid(body), self.scenes.settings.cloud_margin
        reach = 1 + from_spectra * (masks.surroundings(grid, margin) + spectral.context(grid))
        pixels = 1 + masks.surroundings(source, margin) + masks.pixels_in(reach * grid.metres, source)
        # Half as much again: a square's corner lies further off than its side, and another CRS turns it.
        near = body.projected(source.crs).buffer(1.5 * pixels * max(source.dx, source.dy))
        shapely.prepare(near)
        if window := source.overlap(source.covering(near.bounds)):
            yield from (
                part for part in window.blocks(BLOCK, source) if near.intersects(shapely.box(*part.bounds))
            )


def _copy(asset: Asset, parts: list[Grid], path: UPath) -> None:
    def layout(dataset: Any) -> dict[str, Any]:
        return dict(dataset.meta, driver="GTiff", tiled=True, blockxsize=BLOCK, blockysize=BLOCK)

    with Reader() as reader, MemoryFile() as memory:
        with memory.open(
            **reader.use(asset.href, layout), sparse_ok=True, compress="ZSTD", bigtiff="IF_SAFER"
        ) as copy:
            asset = reader.as_stored(asset)
            for part in filter(None, (asset.grid.overlap(asset.grid.covering(p.bounds)) for p in parts)):
                row, col = part.offset_in(asset.grid)
                copy.write(
                    reader.read_window(asset, part, None)[0], window=Window(col, row, part.width, part.height)
                )
        write_bytes(path, memory.read())
