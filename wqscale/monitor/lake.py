"""One water body's share of the report: its rasters, its figures, and its part of the page."""

import calendar
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.colors import to_hex
from numpy.typing import NDArray
from rasterio.features import rasterize

from wqscale.core.files import fingerprint, safe_name, update_bytes
from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.maps.cog import write_cog
from wqscale.maps.index import file_names
from wqscale.monitor import figures, wording
from wqscale.monitor.composites import Layer, derived_layers
from wqscale.monitor.figures import Panel, Scale
from wqscale.monitor.gallery import Gallery
from wqscale.monitor.jobs import LakeJob, Result, receipt_of
from wqscale.monitor.kendall import ALPHA
from wqscale.monitor.memo import Memo
from wqscale.monitor.pages import render
from wqscale.monitor.record import Record, states_of, trophic_sources
from wqscale.monitor.scan import Scan, scan
from wqscale.monitor.viewer import MASK_COLOURS, colour_scale, viewer

SAME_SURVEY = pd.Timedelta(days=120)
"""Samples further than this from a study's only pass are not drawn on its map."""


def report_lake(job: LakeJob) -> Result:
    memo, gallery = Memo(job.state / "arrays"), Gallery(job.output)
    before, rasters = receipt_of(job).read().get("rasters", {}), dict[str, str]()
    observed = [record for record in job.records if len(record.passes)]
    sections, blooms, stations = {}, [], []
    for record in observed:
        found = scan(record, job.stations, memo)
        shown = _write_rasters(job, record, found, before, rasters)
        sections[record.target.name] = _section(job, record, found, shown, gallery)
        blooms += _rows(record.keyed(found.blooms).drop(columns="units"))
        stations += _rows(record.keyed(found.stations))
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
        viewer=viewer(observed, job.scenes, job.rgb, memo) if observed else None,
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


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.assign(time=table["time"].dt.strftime("%Y-%m-%d %H:%M:%S")).to_dict("records")


def _write_rasters(
    job: LakeJob, record: Record, found: Scan, before: dict[str, str], digests: dict[str, str]
) -> dict[str, Layer]:
    """Write those whose digest has changed, and return the last layer of each kind."""
    target, period = record.target, job.settings.composites
    folder = f"rasters/{safe_name(job.name)}/{safe_name(target.name)}"
    present, last = file_names(job.output / folder), {}
    tags = {"waterbody": job.name, "model": target.label, "verdict": target.standing}
    for layer in derived_layers(found, None if period == "none" else period):
        last[layer.kind], path = layer, f"{folder}/{layer.stem}.tif"
        units = {"trend": f"{target.units or ''} year-1".strip(), "trend_p": None, "months": None}.get(
            layer.kind, target.units
        )
        digests[path] = fingerprint(
            hashlib.sha256(layer.values.tobytes()).hexdigest(), found.grid, units, tags
        )
        if digests[path] != before.get(path) or f"{layer.stem}.tif" not in present:
            write_cog(job.output / path, layer.values, found.grid, f"{target.name} {layer.stem}", units, tags)
    return last


def _section(job: LakeJob, record: Record, found: Scan, layers: dict[str, Layer], gallery: Gallery) -> Any:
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
    if panels := list(_panels(record, layers, found.grid, job.measured.get(target.name))):
        maps = gallery.add(f"{stem}/maps", figures.maps(panels, found.grid))
    blooms = found.blooms[found.blooms["time"].isin(record.days["time"])]
    return {
        "series": series,
        "maps": maps,
        "panels": list(layers),
        "narrow": len(panels) == 1,
        "metres": None if found.grid == record.series.grid else found.grid.metres,
        "bloom": blooms.iloc[-1].to_dict() if len(blooms) else None,
        "years": list(_years(record, job.records, scale, blooms)) if len(record.months) > 1 else [],
        "stations": list(found.stations.groupby("station", sort=False)),
    }


def _panels(
    record: Record, layers: dict[str, Layer], grid: Grid, samples: pd.DataFrame | None
) -> Iterator[Panel]:
    first, last = record.passes["time"].iloc[[0, -1]]
    units = record.target.units
    if mean := layers.get("mean"):
        span = f"Mean, {first:%b %Y} to {last:%b %Y}" if len(record.passes) > 1 else wording.day(first)
        scale, label = (
            Scale.of(mean.values, record.target.quantity),
            wording.with_units(record.target.name, units),
        )
        yield Panel(span, mean.values, scale, label)
        if len(record.passes) == 1 and samples is not None:
            dots = _dots(samples[~((samples["date"] - first).abs() > SAME_SURVEY)], grid)
            if not (between := np.isnan(dots)).all():
                yield Panel(
                    "Field samples, over the same map",
                    np.where(between, mean.values, dots),
                    scale,
                    label,
                    between,
                )
        elif "trend" not in layers and len(record.months) > 1:
            months = layers["months"].values
            yield Panel(
                "How often each pixel was seen", months, Scale(0, float(np.nanmax(months)), False), "Months"
            )
    if anomaly := layers.get("anomaly"):
        title, text = f"{anomaly.period} against the norm", wording.with_units("Difference", units)
        yield Panel(title, anomaly.values, Scale.of(anomaly.values, "change"), text)
    if trend := layers.get("trend"):
        unsure = layers["trend_p"].values >= ALPHA
        yield Panel(
            "Trend",
            trend.values,
            Scale.of(trend.values, "change"),
            wording.with_units("Change a year", units),
            unsure,
        )


def _dots(samples: pd.DataFrame, grid: Grid) -> NDArray[np.float32]:
    """Measured values as a map, each on a disc that can be seen; many samples get small ones."""
    x, y = transformer(LONLAT, grid.crs).transform(samples["lon"].to_numpy(), samples["lat"].to_numpy())
    radius = grid.dx * max(max(grid.shape) / (70 if len(samples) < 300 else 300), 0.75)
    discs = zip(shapely.buffer(shapely.points(x, y), radius, quad_segs=3), samples["value"], strict=True)
    return rasterize(discs, out=np.full(grid.shape, np.nan, np.float32), transform=grid.transform)


def _years(record: Record, records: Sequence[Record], scale: Scale, blooms: pd.DataFrame) -> Iterator[Any]:
    """The rows of the calendar: each year's months in colour, and what the year came to."""
    values = {(month.year, month.month): value for month, value in record.months["value"].items()}
    sets_state = any(record is source for source in trophic_sources(records)[:1])
    largest_blooms = blooms.groupby(blooms["time"].dt.year)["bloom_fraction"].max()
    exceedances = [table.set_index("period") for table in record.exceedances]
    for year in record.years.itertuples():
        yield {
            "year": year.period,
            "months": [_cell(values.get((year.start.year, month)), scale) for month in range(1, 13)],
            "mean": year.adjusted_mean,
            "state": next(iter(states_of(records, year.period)), None) if sets_state else None,
            "bloom": largest_blooms.get(year.start.year),
            "exceeded": [table.loc[year.period] for table in exceedances],
        }


def _cell(value: float | None, scale: Scale) -> dict[str, Any] | None:
    if value is None:
        return None
    colour = scale.colours(float(scale.position(value)))[:3]
    return {"value": value, "colour": to_hex(colour), "dark": np.dot(colour, (0.3, 0.59, 0.11)) < 0.55}
