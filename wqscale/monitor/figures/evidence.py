"""Figures of how well a model predicts, and of the samples behind it."""

import math
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib import ticker
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from shapely.geometry.polygon import orient

from wqscale.core.errors import InputError
from wqscale.models.model import Model
from wqscale.monitor import wording
from wqscale.monitor.figures import style
from wqscale.monitor.figures.style import BLUE, FAINT, INK, ORANGE, Scale, styled

DENSE = 600
"""More points than this are drawn as their density."""
MOST_SPECTRA = 300


def evidence_table(model: Model, name: str, *, variants: bool = False) -> pd.DataFrame:
    """One of a model's tables; with `variants`, also the rows of those that it was compared with."""
    table = model.evidence.get(name, pd.DataFrame())
    if "model" in table and not variants:
        table = table[table["model"] == model.about.get("model")]
    if table.empty:
        raise NoEvidence(f"the model of {model.target} holds no {name.replace('_', ' ')} to draw")
    return table


class NoEvidence(InputError):
    """A figure that does not apply to this model."""


@styled
def measured_against_predicted(model: Model, table: str = "predictions") -> Figure:
    """The held-out predictions, or with `table="validation_predictions"` those of the separate samples."""
    pairs = evidence_table(model, table).dropna(subset=["observed", "predicted"])
    if pairs.empty:
        raise NoEvidence(f"the model of {model.target} predicted none of these samples")
    x, y = pairs["observed"].to_numpy(float), pairs["predicted"].to_numpy(float)
    low, high = min(x.min(), y.min()), max(x.max(), y.max())
    is_log = low > 0 and high > 15 * low and model.quantity != "depth"
    margin = 0.04 * (high - low) or 1
    ends = (low / 1.15, high * 1.15) if is_log else (low - margin, high + margin)
    figure = style.new_figure(style.HALF, 4.1)
    axes = figure.subplots()
    if len(x) > DENSE:
        kind: Any = "log" if is_log else "linear"
        extent: Any = np.tile(np.log10(ends) if is_log else ends, 2)
        look: dict[str, Any] = {"mincnt": 1, "bins": "log", "cmap": "viridis", "linewidths": 0}
        cells = axes.hexbin(x, y, gridsize=45, xscale=kind, yscale=kind, extent=extent, **look)
        bar = figure.colorbar(cells, label="Samples", shrink=0.7, format="{x:g}")
        bar.ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        axes.scatter(x, y, 16, BLUE, alpha=0.7, linewidths=0, zorder=3)
    axes.plot(ends, ends, color=INK, linewidth=0.8, label="1:1", zorder=4)
    if model.interval:
        predicted = (np.geomspace if is_log else np.linspace)(*ends, 60)
        band: dict[str, Any] = {"color": BLUE, "alpha": 0.1, "linewidth": 0, "zorder": 0}
        name = f"{model.interval.level:.0%} interval"
        axes.fill_betweenx(predicted, *model.interval.bounds(predicted), **band, label=name)
    for axis in (axes.xaxis, axes.yaxis) if is_log else ():
        style.log_axis(axis, low, high)
    name = wording.with_units(style.shortened(model.target), model.units)
    axes.set(xlim=ends, ylim=ends, xlabel=f"Measured {name}", ylabel=f"Predicted {name}", box_aspect=1)
    axes.legend(loc="upper left")
    return figure


@styled
def comparison(model: Model) -> Figure:
    """The held-out error of each model and baseline."""
    evidence_table(model, "scores")
    scores = model.scores.sort_values("rmse", ascending=False, na_position="first")
    colours = np.where(scores["selected"], BLUE, np.where(scores["role"] == "model", "#8db9cc", FAINT))
    figure = style.new_figure(
        style.HALF, float(np.clip(0.8 + 0.45 * len(scores), 2, max(4.1, 0.22 * len(scores))))
    )
    metrics = {"rmse": wording.with_units("RMSE", model.units), "mdsa": "Median error (%)"}
    places = np.arange(len(scores))
    for axes, (metric, label) in zip(figure.subplots(1, 2, sharey=True), metrics.items(), strict=True):
        values = scores[metric].to_numpy(float)
        known = values[np.isfinite(values)]
        # One wild formula must not flatten the rest.
        longest = min(known.max(), 4 * np.median(known)) if known.size and known.any() else 1
        bars = axes.barh(places, np.nan_to_num(values).clip(0, longest), 0.62, color=colours)
        axes.bar_label(bars, list(map(wording.number, values)), padding=3, fontsize=7.5)
        axes.set(xlabel=label, xlim=(0, 1.35 * longest), xticks=[], ylim=(-0.6, len(scores) - 0.4))
        axes.set_yticks(places, list(map(style.shortened, scores["model"])), color=INK)
        axes.tick_params(length=0)
        axes.spines["bottom"].set_visible(False)
    return figure


@styled
def sample_map(model: Model, outlines: Any = ()) -> Figure:
    """Where the training and test samples lie, over `outlines`: shapes in lon/lat."""
    samples = evidence_table(model, "samples").reindex(columns=["lon", "lat", "held_out"]).dropna()
    if samples.empty:
        raise NoEvidence(f"the samples of {model.target} have no coordinates")
    figure = style.new_figure(style.HALF, 4.1)
    axes = figure.subplots()
    for part in shapely.get_parts(np.array(outlines, object)):
        rings = [Path(ring.coords) for ring in shapely.get_rings(orient(part))]
        axes.add_artist(PathPatch(Path.make_compound_path(*rings), fc="#e3eff5", ec=FAINT, linewidth=0.6))
    tested = samples["held_out"].astype(bool)
    sides = [("Training", ~tested, BLUE, "o"), ("Test", tested, ORANGE, "^")]
    for name, chosen, colour, marker in (
        [("Each held out in turn", tested, BLUE, "o")] if tested.all() else sides
    ):
        look: dict[str, Any] = {"marker": marker, "linewidths": 0, "alpha": 0.8, "zorder": 3}
        size, label = 22 if len(samples) <= DENSE else 4, f"{name} ({chosen.sum():,})"
        axes.scatter(samples["lon"][chosen], samples["lat"][chosen], size, colour, **look, label=label)
    axes.margins(0.2)  # around the samples, which may lie in one corner of a large water body
    axes.set_aspect(1 / math.cos(math.radians(min(abs(samples["lat"].mean()), 85))), "datalim")
    axes.locator_params(nbins=4)
    axes.set(xlabel="Longitude", ylabel="Latitude")
    figure.legend(loc="outside upper left", ncols=2, markerscale=1 if len(samples) <= DENSE else 2.5)
    return figure


@styled
def spectra(table: pd.DataFrame, *, label: str = "Rrs (sr⁻¹)", value_label: str = "") -> Figure:
    """A table from `read_spectra`. With a column `value`, each spectrum takes that value's colour."""
    names = table["sample"].unique()
    shown = table[table["sample"].isin(names[:: math.ceil(len(names) / MOST_SPECTRA)])].groupby("sample")
    lines = LineCollection(
        [one[["wavelength", "rrs"]].to_numpy() for _, one in shown], linewidth=0.7, alpha=0.8
    )
    figure = style.new_figure(style.HALF, 4.1)
    axes = figure.subplots()
    if "value" in table:
        values = shown["value"].first().to_numpy(float)
        scale = Scale.of(values)
        lines.set(array=values, cmap=scale.colours, norm=scale.norm)
        style.colour_bar(figure, lines, scale, value_label, ax=axes, shrink=0.7)
    axes.add_collection(lines)
    axes.autoscale_view()
    axes.set(xlabel="Wavelength (nm)", ylabel=label)
    axes.grid(axis="y")
    return figure
