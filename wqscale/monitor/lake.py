"""One water body's share of the report: its rasters, its figures, and its part of the page."""

import calendar
import hashlib
from typing import Any

import pandas as pd

from wqscale.core.files import fingerprint, safe_name, update_bytes
from wqscale.maps.cog import write_cog
from wqscale.maps.index import file_names
from wqscale.monitor import figures, wording
from wqscale.monitor.calendar_rows import calendar_rows
from wqscale.monitor.composites import Layer, derived_layers
from wqscale.monitor.gallery import Gallery
from wqscale.monitor.jobs import LakeJob, Result
from wqscale.monitor.memo import Memo
from wqscale.monitor.pages import render
from wqscale.monitor.panels import map_panels
from wqscale.monitor.record import Record, states_of, trophic_sources
from wqscale.monitor.scan import Scan, scan
from wqscale.monitor.viewer import MASK_COLOURS, colour_scale, viewer

Digests = dict[str, str]
"""Of rasters, by their path within the output."""


def report_lake(job: LakeJob, earlier: Digests) -> Result:
    memo, gallery = Memo(job.state / "arrays"), Gallery(job.output)
    rasters: Digests = {}
    observed = [record for record in job.records if len(record.passes)]
    sections, blooms, stations = {}, [], []
    for record in observed:
        found = scan(record, job.stations, memo)
        shown, digests = _write_rasters(job, record, found, earlier)
        rasters |= digests
        sections[record.target.name] = _section(job, record, found, shown, gallery)
        blooms += record.keyed(_with_time_as_text(found.blooms))
        stations += record.keyed(_with_time_as_text(found.stations))
    sources = trophic_sources(job.records)
    html = render(
        "lake.html",
        name=job.name,
        anchor=safe_name(job.name),
        settings=job.settings,
        records=job.records,
        sections=sections,
        states=states_of(job.records),
        state_caveats=sorted({r.target.caveat for r in sources if r.target.caveat}),
        state_months=min((r.recent_months for r in sources), default=0),
        viewer=viewer(observed, job.photos, memo) if observed else None,
        masks=zip(("Land, or outside", "Cloud, or no value", "Scum"), MASK_COLOURS.values(), strict=True),
        month_names=calendar.month_abbr[1:],
        own_page=bool(job.page_of),
    )
    memo.forget_unused()
    result = {"files": [*gallery.files, *rasters], "rasters": rasters, "blooms": blooms, "stations": stations}
    if not job.page_of:
        return result | {"html": html}
    page = render("lake_page.html", title=job.name, study=job.page_of, note=job.settings.note, lake=html)
    update_bytes(job.output / job.page, page.encode())
    return result | {"files": [*result["files"], job.page]}


def _with_time_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A result is stored as JSON."""
    return table.assign(time=table["time"].dt.strftime("%Y-%m-%d %H:%M:%S"))


def _write_rasters(
    job: LakeJob, record: Record, found: Scan, earlier: Digests
) -> tuple[dict[str, Layer], Digests]:
    """Write those that have changed. Returns the last layer of each kind, and the digests of all."""
    target, period = record.target, job.settings.composites
    folder = f"rasters/{safe_name(job.name)}/{safe_name(target.name)}"
    present, last, digests = file_names(job.output / folder), {}, {}
    tags = {"waterbody": job.name, "model": target.label, "verdict": target.standing}
    for layer in derived_layers(found, None if period == "none" else period):
        last[layer.kind], path, units = layer, f"{folder}/{layer.stem}.tif", layer.units(target.units)
        digests[path] = fingerprint(hashlib.sha256(layer.values.data).hexdigest(), found.grid, units, tags)
        if digests[path] != earlier.get(path) or f"{layer.stem}.tif" not in present:
            write_cog(job.output / path, layer.values, found.grid, f"{target.name} {layer.stem}", units, tags)
    return last, digests


def _section(
    job: LakeJob, record: Record, found: Scan, layers: dict[str, Layer], gallery: Gallery
) -> dict[str, Any]:
    target, scale = record.target, colour_scale(record)
    stem = f"{safe_name(job.name)}/{safe_name(target.name)}"
    label = wording.with_units(target.name, target.units)
    series = maps = None
    if record.passes["median"].count() > 1:
        figure = figures.series(
            record.passes,
            label=label,
            interval=target.interval,
            samples=job.measured.get(target.name),
            trend=record.trend,
            thresholds=[threshold.level for threshold in record.thresholds],
            min_observed=job.settings.min_observed,
        )
        series = gallery.add(f"{stem}/series", figure)
    if panels := list(map_panels(record, layers, found.grid, job.measured.get(target.name))):
        maps = gallery.add(f"{stem}/maps", figures.maps(panels, found.grid))
    blooms = found.blooms[found.blooms["time"].isin(record.days["time"])]
    return {
        "series": series,
        "maps": maps,
        "panels": list(layers),
        "narrow": len(panels) == 1,
        "metres": None if found.grid == record.series.grid else found.grid.metres,
        "bloom": blooms.iloc[-1].to_dict() if len(blooms) else None,
        "years": list(calendar_rows(record, job.records, scale, blooms)) if len(record.months) > 1 else [],
        "stations": list(found.stations.groupby("station", sort=False)),
    }
