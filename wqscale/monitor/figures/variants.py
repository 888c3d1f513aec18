"""The figures of a comparison between methods, as papers show them."""

import math

import numpy as np
from matplotlib.figure import Figure

from wqscale.models.model import Model
from wqscale.monitor import wording
from wqscale.monitor.figures import style
from wqscale.monitor.figures.evidence import DENSE, NoEvidence, evidence_table
from wqscale.monitor.figures.style import BLUE, INK, MUTED, Scale, styled


@styled
def each_variant(model: Model) -> Figure:
    """Measured against held-out prediction for every variant under `compare`, on the same axes."""
    scores = evidence_table(model, "scores", variants=True).query("role == 'model'")
    if len(scores) < 2:
        raise NoEvidence(f"the model of {model.target} was compared with no variant")
    pairs = evidence_table(model, "predictions", variants=True).dropna(subset=["observed", "predicted"])
    low, high = pairs["observed"].min(), pairs["observed"].max()
    ends = low - 0.08 * (high - low), high + 0.08 * (high - low)
    columns = min(len(scores), 4 if len(scores) in (4, 7, 8) else 3 if len(scores) in (6, 9) else 5)
    rows = math.ceil(len(scores) / columns)
    figure = style.new_figure(style.WIDE, rows * min(3.6, style.WIDE / columns) + 0.4)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for axes, (_, score) in zip(grid.flat, scores.iterrows(), strict=False):
        x, y = pairs.loc[pairs["model"] == score["model"], ["observed", "predicted"]].to_numpy(float).T
        if len(x) > DENSE:
            axes.hexbin(x, y, gridsize=35, extent=(*ends, *ends), mincnt=1, bins="log", linewidths=0)
        else:
            axes.scatter(x, y, 10, BLUE if score["selected"] else MUTED, alpha=0.7, linewidths=0)
        axes.plot(ends, ends, color=INK, linewidth=0.7)
        axes.set(xlim=ends, ylim=ends, box_aspect=1, title=style.shortened(score["model"], 24))
        note = f"R² {score['r2']:.2f}\nRMSE {wording.number(score['rmse'])}"
        axes.text(0.05, 0.95, note, transform=axes.transAxes, va="top", fontsize=7.5)
    for axes in grid.flat[len(scores) :]:
        axes.remove()
    name = wording.with_units(style.shortened(model.target), model.units)
    figure.supxlabel(f"Measured {name}", fontsize=8.5)
    figure.supylabel(f"Predicted {name}", fontsize=8.5)
    return figure


@styled
def surveyed_beside_predicted(model: Model) -> Figure:
    """The held-out samples in place, coloured by what was measured and by what was predicted."""
    points = (
        evidence_table(model, "predictions").reindex(columns=["lon", "lat", "observed", "predicted"]).dropna()
    )
    if points.empty:
        raise NoEvidence(f"the samples of {model.target} have no coordinates")
    scale = Scale.of(points["observed"], model.quantity)
    figure = style.new_figure(style.WIDE, 4.1)
    panels = figure.subplots(1, 2)
    for axes, column, title in zip(panels, ("observed", "predicted"), ("Surveyed", "Predicted"), strict=True):
        size = 22 if len(points) <= DENSE else 6
        drawn = axes.scatter(
            points["lon"],
            points["lat"],
            size,
            points[column],
            cmap=scale.colours,
            norm=scale.norm,
            linewidths=0,
        )
        axes.set_aspect(1 / np.cos(np.radians(min(abs(points["lat"].mean()), 85))), "datalim")
        axes.locator_params(nbins=4)
        axes.set(title=title, xlabel="Longitude", ylabel="Latitude", facecolor=style.FAINT)
    style.colour_bar(
        figure, drawn, scale, wording.with_units(model.target, model.units), ax=panels, shrink=0.7
    )
    return figure
