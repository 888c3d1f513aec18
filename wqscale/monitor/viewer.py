"""The frames of a water body's date slider: each target's map, and the scene in true colour."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgb
from PIL import Image
from upath import UPath

from wqscale.core.files import fingerprint
from wqscale.core.flags import Flag, has_flag
from wqscale.core.grid import Grid
from wqscale.imagery.reader import Reader
from wqscale.maps.index import MappedPass
from wqscale.monitor import wording
from wqscale.monitor.figures import style
from wqscale.monitor.figures.lakes import scale_bar
from wqscale.monitor.figures.style import Scale
from wqscale.monitor.gallery import data_link, encoded
from wqscale.monitor.memo import Arrays, Memo
from wqscale.monitor.passes import NOT_WATER
from wqscale.monitor.reading import ground_size, read_map, slider_step, slider_view
from wqscale.monitor.record import Record, shown_passes

SHADES = 64
LAND, HIDDEN, SCUM = SHADES, SHADES + 1, SHADES + 2
MASK_COLOURS = {LAND: style.LAND, HIDDEN: "#a3adb8", SCUM: "#d6249f"}


def colour_scale(record: Record) -> Scale:
    """Wide enough for all but the most extreme passes."""
    passes = record.days if record.days["median"].notna().any() else record.passes
    ids = set(passes["id"])
    shown = [mapped.statistics for mapped in record.series.passes if mapped.id in ids]
    ends = pd.DataFrame(
        [(each.percentile(2), each.percentile(95)) for each in shown], columns=["low", "high"]
    )
    return Scale.spanning(ends["low"].quantile(0.05), ends["high"].quantile(0.95), record.target.quantity)


def viewer(records: Sequence[Record], photos: Mapping[str, UPath], memo: Memo) -> dict[str, Any]:
    """What the page's slider needs. Each of `records` has a pass, and `photos` are by pass."""
    shown = shown_passes(records)
    panels = [_map_panel(record, list(shown["id"]), memo) for record in records]
    if photos:
        frames = [_photo_frame(photos.get(name)) for name in shown["id"]]
        panels.insert(0, _extent(records[0].series.grid) | {"title": "True colour", "frames": frames})
    clear = np.flatnonzero(shown["observed_fraction"] >= 0.8 * shown["observed_fraction"].max())
    return {
        "dates": list(map(wording.day, shown["time"])),
        "is_selection": any(len(record.passes) > len(shown) for record in records),
        "start": int(clear[-1]),
        "panels": panels,
    }


def _photo_frame(path: UPath | None) -> dict[str, Any]:
    if path is None:
        return {"image": None, "text": "not available"}
    return {"image": data_link(path.read_bytes(), "jpeg"), "text": ""}


def _extent(grid: Grid) -> dict[str, Any]:
    view = slider_view(grid)
    across, down = ground_size(view)
    length, text = scale_bar(across * view.width)
    aspect = across * view.width / (down * view.height)
    return {"aspect": aspect, "bar": text, "bar_share": length / (across * view.width)}


def _map_panel(record: Record, ids: Sequence[str], memo: Memo) -> dict[str, Any]:
    scale, series = colour_scale(record), record.series
    shades = scale.colours((np.arange(SHADES) + 0.5) / SHADES)[:, :3]
    palette = np.round(255 * np.vstack([shades, list(map(to_rgb, MASK_COLOURS.values()))])).astype(np.uint8)
    by_id = {mapped.id: mapped for mapped in series.passes}
    rows = {row.id: row for row in record.passes.itertuples()}
    frames = []
    for name in ids:
        if name not in rows:
            frames.append({"image": None, "text": "not observed"})
            continue
        key = fingerprint("frame", series.fingerprint, by_id[name].inputs)
        found = memo.get(key, partial(_read_frame, record, by_id[name]))
        pixels = found["masks"].copy()
        pixels[pixels == 0] = np.minimum(scale.position(found["values"]) * SHADES, SHADES - 1)
        image = Image.fromarray(pixels)
        image.putpalette(palette.tobytes())
        median, seen = rows[name].median, rows[name].observed_fraction
        text = f"median {wording.number(median)} · {wording.percent(seen)} seen"
        frames.append({"image": data_link(encoded(image, "png")), "text": text})
    return _extent(series.grid) | {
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
            read_map(reader, record.folder, mapped, grid, slider_step(grid), flags=f) for f in (False, True)
        )
    known, land = np.isfinite(values), has_flag(flags, NOT_WATER)
    masks = np.select([known, land, has_flag(flags, Flag.SCUM)], [0, LAND, SCUM], HIDDEN)
    return {"values": values[known], "masks": masks.astype(np.uint8)}
