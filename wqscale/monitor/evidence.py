"""One model's share of the report: the figures and tables behind its verdict."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
from rasterio.features import shapes

from wqscale.core.files import safe_name
from wqscale.core.flags import Flag, has_flag
from wqscale.core.grid import LONLAT
from wqscale.imagery.area import reproject
from wqscale.imagery.reader import Reader
from wqscale.monitor import figures, wording
from wqscale.monitor.figures.evidence import NoEvidence, evidence_table
from wqscale.monitor.gallery import Gallery
from wqscale.monitor.jobs import ModelJob, Result
from wqscale.monitor.pages import render
from wqscale.monitor.passes import NOT_WATER
from wqscale.monitor.reading import read_map, thinned
from wqscale.monitor.record import Record, Target

OF_EVERY_VARIANT = ("training_scores", "validation_scores", "members", "stack", "coupling")
TABLES = (*OF_EVERY_VARIANT, "scores_by_waterbody")
SPECK_PIXELS = 20
"""Smaller ponds and islands are left off the map of the samples."""


def report_model(job: ModelJob) -> Result:
    model, gallery = job.model, Gallery(job.output)
    drawings: dict[str, Callable[[], Figure]] = {
        "predictions": lambda: figures.measured_against_predicted(model),
        "comparison": lambda: figures.comparison(model),
        "variants": lambda: figures.each_variant(model),
        "validation": lambda: figures.measured_against_predicted(model, "validation_predictions"),
        "samples": lambda: figures.sample_map(model, [*job.outlines, *map(_mapped_water, job.unoutlined)]),
        "spectra": lambda: _spectra(job),
        "features": lambda: figures.features(model),
        "convergence": lambda: figures.convergence(model),
        "factor_levels": lambda: figures.factor_levels(model),
    }
    if model.quantity == "depth":
        drawings["survey"] = lambda: figures.surveyed_beside_predicted(model)
    images, tables = {}, dict[str, list[Any]]()
    for name, draw in drawings.items():
        with suppress(NoEvidence):
            images[name] = gallery.add(f"_models/{safe_name(model.target)}/{name}", draw())
    for name in TABLES:
        with suppress(NoEvidence):
            tables[name] = evidence_table(model, name, variants=name in OF_EVERY_VARIANT).to_dict("records")
    html = render(
        "model.html",
        target=Target.of(model),
        anchor=safe_name(model.target),
        about=model.about,
        scores=model.scores.to_dict("records"),
        tables=tables,
        images=images,
        field_spectra=job.field_spectra,
    )
    return {"files": gallery.files, "html": html}


def _mapped_water(record: Record) -> shapely.Geometry:
    grid = record.series.grid
    step = math.ceil(max(grid.shape) / 400)
    with Reader() as reader:
        flags = read_map(reader, record.folder, record.clearest, grid, step, flags=True)
    view, water = thinned(grid, step), ~has_flag(flags, NOT_WATER | Flag.NO_DATA)
    speck = min(SPECK_PIXELS, water.size // 4 + 1) * view.dx * view.dy
    parts = []
    for outline, _ in shapes(water.view(np.uint8), water, transform=view.transform):
        shore, *islands = outline["coordinates"]
        if shapely.Polygon(shore).area >= speck:
            parts.append(shapely.Polygon(shore, [i for i in islands if shapely.Polygon(i).area >= speck]))
    return reproject(shapely.MultiPolygon(parts), grid.crs, LONLAT)


def _spectra(job: ModelJob) -> Figure:
    if job.spectra is None:
        raise NoEvidence("there are no spectra")
    samples = evidence_table(job.model, "samples")
    values = pd.Series(samples["observed"].to_numpy(), samples["row"], name="value")
    table = job.spectra.join(values, on="sample", how="inner")
    if table.empty:
        raise NoEvidence("the spectra are not those of this model's samples")
    return figures.spectra(
        table,
        label="Rrs (sr⁻¹)" if job.field_spectra else "Reflectance",
        value_label=wording.with_units(job.model.target, job.model.units),
    )
