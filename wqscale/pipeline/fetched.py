"""The imagery that `wqscale fetch` has staged: its list of scenes, with links to the local copies."""

import os
from collections.abc import Callable
from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any

import shapely
from upath import UPath

from wqscale.core.files import as_path, check_format, fingerprint, read_json, safe_name, write_json
from wqscale.core.grid import Grid
from wqscale.core.progress import log
from wqscale.core.sensors import get_sensor
from wqscale.imagery.area import WaterBody
from wqscale.imagery.observe import PIXEL_LOGIC
from wqscale.imagery.scenes import Asset, LeftOut, Overpass, Scenes, Tile
from wqscale.imagery.settings import ImagerySettings
from wqscale.pipeline.schema import Pipeline

FORMAT = 1
LIST = "scenes.json"


class Fetched:
    """The copy of one source. A pixel that was not copied reads as no data, so a copy serves only the
    settings that it was made for."""

    def __init__(
        self, pipeline: Pipeline, imagery: ImagerySettings, area: Any, keys: tuple[str, ...]
    ) -> None:
        self.imagery, self.area = imagery, area
        self.folder: UPath = as_path(pipeline.output) / "fetched" / safe_name("-".join(keys))
        targets = "all" if pipeline.samples else [target.model_dump() for target in pipeline.targets.values()]
        bodies = [(body.name, body.fingerprint) for body in area or ()]
        # A signed link's query is no part of what it names.
        sources = [imagery.source] if isinstance(imagery.source, str) else imagery.source
        settings = imagery.model_dump() | {"source": [source.partition("?")[0] for source in sources]}
        self.purpose = fingerprint(PIXEL_LOGIC, bodies, pipeline.time, settings, targets)

    def save(self, scenes: Scenes) -> None:
        """`scenes` link to their copies by bare file names, so that the output folder can be moved."""
        bodies = [(b.name, b.geometry.wkb_hex, b.crs, b.outlined) for b in scenes.waterbodies]
        content = {
            "format": FORMAT,
            "purpose": self.purpose,
            "fetched": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            "sensor": scenes.sensor.name,
            "waterbodies": None if self.area else bodies,
            "left_out": scenes.left_out,
            "passes": [[_tile_to_dict(tile) for tile in overpass.tiles] for overpass in scenes],
        }
        write_json(self.folder / LIST, content)

    def load(self) -> Scenes | None:
        if not (self.folder / LIST).exists():
            return None
        stored = read_json(self.folder / LIST)
        check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, self.folder / LIST)
        if stored["purpose"] != self.purpose:
            log.warning("The fetched imagery is for other settings, so the source is read; fetch it again")
            return None
        log.info("Reading the imagery as fetched on %s; `wqscale fetch` adds newer passes", stored["fetched"])

        def link(href: str) -> str:
            return href if os.path.isabs(href) else str(self.folder / href)

        passes = (
            tuple(relinked(_tile_from_dict(tile), link) for tile in tiles) for tiles in stored["passes"]
        )
        bodies = self.area or tuple(
            WaterBody(name, shapely.from_wkb(outline), *rest)
            for name, outline, *rest in stored["waterbodies"]
        )
        sensor = get_sensor(self.imagery.sensor or stored["sensor"])
        left_out = tuple(LeftOut(*entry) for entry in stored["left_out"])
        return Scenes(tuple(map(Overpass, passes)), bodies, sensor, self.imagery, left_out)


def relinked(tile: Tile, link: Callable[[str], str]) -> Tile:
    """The same tile, and so the same fingerprint, with its files elsewhere."""
    mask = tile.classification
    bands = {name: asset._replace(href=link(asset.href)) for name, asset in tile.bands.items()}
    return replace(tile, bands=bands, classification=mask and mask._replace(href=link(mask.href)))


def _tile_to_dict(tile: Tile) -> dict[str, Any]:
    plain = {field.name: getattr(tile, field.name) for field in fields(tile)}
    return plain | {"time": tile.time.isoformat(), "footprint": tile.footprint.wkb_hex}


def _tile_from_dict(stored: dict[str, Any]) -> Tile:
    def asset(href: str, grid: list[Any], *rest: Any) -> Asset:
        return Asset(href, Grid(*grid), *rest)

    read = {
        "time": datetime.fromisoformat(stored["time"]),
        "footprint": shapely.from_wkb(stored["footprint"]),
        "bands": {name: asset(*entry) for name, entry in stored["bands"].items()},
        "classification": stored["classification"] and asset(*stored["classification"]),
    }
    return Tile(**(stored | read))
