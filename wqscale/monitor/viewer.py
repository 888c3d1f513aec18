"""The frames of a water body's date slider: each target's map, and the scene in true colour."""

import io
import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgb
from PIL import Image

from wqscale.core.errors import ReadError
from wqscale.core.files import fingerprint
from wqscale.core.flags import Flag, has_flag
from wqscale.core.grid import Grid
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Overpass
from wqscale.maps.index import MappedPass
from wqscale.monitor import wording
from wqscale.monitor.figures import style
from wqscale.monitor.figures.lakes import scale_bar
from wqscale.monitor.figures.style import Scale
from wqscale.monitor.gallery import data_link
from wqscale.monitor.memo import Arrays, Memo
from wqscale.monitor.passes import NOT_WATER
from wqscale.monitor.reading import ground_size, read_map, read_reflectance, thinned
from wqscale.monitor.record import Record, shown_passes

log = logging.getLogger(__name__)

LONGEST_SIDE = 480
SHADES = 64
LAND, HIDDEN, SCUM = SHADES, SHADES + 1, SHADES + 2
MASK_COLOURS = {LAND: style.LAND, HIDDEN: "#a3adb8", SCUM: "#d6249f"}
WHITE_POINT, GAMMA = 0.25, 0.5
"""One stretch for every date, which leaves dark water some colour."""


def colour_scale(record: Record) -> Scale:
    """Wide enough for all but the most extreme passes."""
    passes = record.days if record.days["median"].notna().any() else record.passes
    ids = set(passes["id"])
    shown = [mapped.statistics for mapped in record.series.passes if mapped.id in ids]
    ends = pd.DataFrame(
        [(each.percentile(2), each.percentile(95)) for each in shown], columns=["low", "high"]
    )
    return Scale.spanning(ends["low"].quantile(0.05), ends["high"].quantile(0.95), record.target.quantity)


def viewer(
    records: Sequence[Record], scenes: Mapping[str, Overpass], rgb: Sequence[str], memo: Memo
) -> dict[str, Any]:
    """What the page's slider needs. Each of `records` has a pass, and `scenes` are by id."""
    shown = shown_passes(records)
    panels = [_map_panel(record, list(shown["id"]), memo) for record in records]
    grid = records[0].series.grid
    view = thinned(grid, _step(grid))
    photos = [_photo(scenes.get(name), rgb, view, memo) for name in shown["id"]] if rgb else []
    if any(photos):
        frames = [{"image": photo, "text": "" if photo else "not available"} for photo in photos]
        panels.insert(0, _extent(view) | {"title": "True colour", "frames": frames})
    clear = np.flatnonzero(shown["observed_fraction"] >= 0.8 * shown["observed_fraction"].max())
    return {
        "dates": list(map(wording.day, shown["time"])),
        "is_selection": any(len(record.passes) > len(shown) for record in records),
        "start": int(clear[-1]),
        "panels": panels,
    }


def _step(grid: Grid) -> int:
    return math.ceil(max(grid.shape) / LONGEST_SIDE)


def _extent(view: Grid) -> dict[str, Any]:
    across, down = ground_size(view)
    length, text = scale_bar(across * view.width)
    aspect = across * view.width / (down * view.height)
    return {"aspect": aspect, "bar": text, "bar_share": length / (across * view.width)}


def _map_panel(record: Record, ids: Sequence[str], memo: Memo) -> dict[str, Any]:
    scale, series = colour_scale(record), record.series
    shades = scale.colours((np.arange(SHADES) + 0.5) / SHADES)[:, :3]
    palette = np.round(255 * np.vstack([shades, list(map(to_rgb, MASK_COLOURS.values()))])).astype(np.uint8)
    by_id, rows = {mapped.id: mapped for mapped in series.passes}, record.passes.set_index("id")
    frames = []
    for name in ids:
        if name not in rows.index:
            frames.append({"image": None, "text": "not observed"})
            continue
        key = fingerprint("frame", series.fingerprint, by_id[name].inputs, LONGEST_SIDE)
        found = memo.get(key, partial(_read_frame, record, by_id[name]))
        pixels = found["masks"].copy()
        pixels[pixels == 0] = np.minimum(scale.position(found["values"]) * SHADES, SHADES - 1)
        image = Image.fromarray(pixels)
        image.putpalette(palette.tobytes())
        median, seen = rows.loc[name, ["median", "observed_fraction"]]
        text = f"median {wording.number(median)} · {wording.percent(seen)} seen"
        frames.append({"image": data_link(_encoded(image, "png")), "text": text})
    return _extent(thinned(series.grid, _step(series.grid))) | {
        "title": wording.with_units(record.target.name, record.target.units),
        "caveat": record.target.caveat,
        "frames": frames,
        "gradient": ",".join(map(to_hex, scale.colours(np.linspace(0, 1, 12)))),
        "ticks": [(float(scale.position(tick)), f"{tick:g}") for tick in scale.ticks],
    }


def _read_frame(record: Record, mapped: MappedPass) -> Arrays:
    grid = record.series.grid
    with Reader() as reader:
        values, flags = (
            read_map(reader, record.folder, mapped, grid, _step(grid), flags=f) for f in (False, True)
        )
    known, land = np.isfinite(values), has_flag(flags, NOT_WATER)
    masks = np.select([known, land, has_flag(flags, Flag.SCUM)], [0, LAND, SCUM], HIDDEN)
    return {"values": values[known], "masks": masks.astype(np.uint8)}


def _photo(overpass: Overpass | None, rgb: Sequence[str], view: Grid, memo: Memo) -> str | None:
    if overpass is None or not set(rgb) <= overpass.bands:
        return None
    try:
        found = memo.get(
            fingerprint("photo", overpass.fingerprint, view), lambda: _read_photo(overpass, rgb, view)
        )
    except ReadError as error:
        log.warning("The report lacks a true-colour view: %s", error)
        return None
    return data_link(found["jpeg"].tobytes(), "jpeg")


def _read_photo(overpass: Overpass, rgb: Sequence[str], view: Grid) -> Arrays:
    canvas = np.full((*view.shape, 3), np.nan, np.float32)
    with Reader() as reader:
        for tile in overpass.tiles:
            if (missing := np.isnan(canvas).any(-1)).any() and set(rgb) <= set(tile.bands):
                bands = [read_reflectance(reader, tile.bands[band], view) for band in rgb]
                canvas[missing] = np.dstack(bands)[missing]
    bright = np.nan_to_num((canvas / WHITE_POINT).clip(0, 1) ** GAMMA, nan=0.9)
    image = Image.fromarray(np.round(255 * bright).astype(np.uint8))
    return {"jpeg": np.frombuffer(_encoded(image, "jpeg", quality=82, subsampling=0), np.uint8)}


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
