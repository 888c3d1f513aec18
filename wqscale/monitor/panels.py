"""Which maps a water body's page sets side by side."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize

from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.monitor import wording
from wqscale.monitor.composites import Layer
from wqscale.monitor.figures import Panel, Scale
from wqscale.monitor.kendall import ALPHA
from wqscale.monitor.record import Record

SAME_SURVEY = pd.Timedelta(days=120)
"""Samples further than this from a study's only pass are not drawn on its map."""


def map_panels(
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
