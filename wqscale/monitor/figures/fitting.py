"""Figures of how a model was made: its features and its search."""

import numpy as np
from matplotlib.figure import Figure

from wqscale.models.model import Model
from wqscale.monitor.figures import style
from wqscale.monitor.figures.evidence import evidence_table
from wqscale.monitor.figures.style import BLUE, FAINT, INK, MUTED, ORANGE, styled

MOST_FEATURES = 16


@styled
def features(model: Model) -> Figure:
    """The features in use, and the best correlated of the rest."""
    table = evidence_table(model, "features").astype({"importance": float, "correlation": float})
    table = table.sort_values("importance", ascending=False, kind="stable")[:MOST_FEATURES][::-1]
    figure = style.new_figure(style.HALF, min(1.2 + 0.3 * len(table), 4.1))
    left, right = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.08})
    places = np.arange(len(table))
    left.barh(places, table["correlation"], 0.65, color=np.where(table["chosen"], BLUE, FAINT))
    left.axvline(0, color=MUTED, linewidth=0.6)
    left.set(xlabel="Correlation", xlim=(-1, 1), xticks=(-1, 0, 1), ylim=(-0.6, len(table) - 0.4))
    left.set_yticks(places, list(map(style.shortened, table["feature"])), color=INK, fontsize=7)
    right.barh(places, 100 * table["importance"].fillna(0), 0.65, color=BLUE)
    right.set_xlabel("Importance (%)")
    for axes in left, right:
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
    return figure


@styled
def convergence(model: Model) -> Figure:
    """The best loss so far in each search: of the final model's members, or of each variant."""
    figure = style.new_figure(style.HALF, 4.1)
    axes = figure.subplots()
    table = evidence_table(model, "convergence", variants=True).astype({"loss": float, "best": float})
    names = table["member"]
    if (table["model"] != model.about.get("model")).any():
        several = table.groupby("model")["member"].transform("nunique") > 1
        names = table["model"] + (": " + table["member"]).where(several, "")
    for name, steps in table.groupby(names, sort=False):
        (line,) = axes.step(steps["evaluation"], steps["best"], where="post", label=style.shortened(name, 22))
        # The worst trials would set the scale, and hide the descent.
        near = steps[steps["loss"] <= max(steps["best"].max(), steps["loss"].quantile(0.75))]
        axes.plot(near["evaluation"], near["loss"], ".", color=line.get_color(), alpha=0.35, markersize=4)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Evaluation", ylabel="Cross-validated loss")
    axes.grid(axis="y")
    figure.legend(loc="outside upper left", ncols=4 if names.str.len().max() < 13 else 2)
    return figure


@styled
def factor_levels(model: Model) -> Figure:
    """The mean loss at each level of each factor of an orthogonal design, with the best level marked."""
    factors = evidence_table(model, "orthogonal", variants=True).groupby(
        ["model", "member", "factor"], sort=False
    )
    columns = min(len(factors), 4)
    rows = -(-len(factors) // columns)
    figure = style.new_figure(style.WIDE, 2.7 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, ((variant, _, factor), levels) in zip(grid.flat, factors, strict=False):
        places, best = np.arange(len(levels)), levels["best"].to_numpy(bool)
        axes.plot(places, levels["loss"], "o-", color=BLUE, markersize=4, linewidth=1)
        axes.plot(places[best], levels["loss"][best], "o", color=ORANGE, markersize=8)
        axes.set_xticks(places, [style.shortened(level, 7) for level in levels["level"]])
        axes.set(
            xlabel=factor,
            title=style.shortened(variant, 24) * (len(model.scores.query("role == 'model'")) > 1),
        )
        axes.grid(axis="y")
    for axes in grid.flat[len(factors) :]:
        axes.remove()
    grid[0, 0].set_ylabel("Mean loss")
    return figure
