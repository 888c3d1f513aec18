"""Figures of water bodies: series, maps, and all of them side by side."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from wqscale.core.grid import Grid
from wqscale.models.interval import Interval
from wqscale.monitor import wording
from wqscale.monitor.figures import style
from wqscale.monitor.figures.style import BLUE, INK, MUTED, ORANGE, RED, Scale, styled
from wqscale.monitor.passes import well_observed
from wqscale.monitor.reading import ground_size
from wqscale.monitor.settings import MIN_OBSERVED
from wqscale.monitor.summaries import monthly
from wqscale.monitor.trends import FALLING, NO_TREND, RISING, Trend

LONGEST_JOIN = pd.Timedelta(days=95)
"""No line is drawn across a longer gap."""
MOST_SAMPLES = 3000


class Panel(NamedTuple):
    title: str
    values: Any
    scale: Scale
    label: str
    unsure: Any = False
    """Where the values are drawn pale."""


@styled
def series(
    passes: pd.DataFrame,
    *,
    label: str = "",
    interval: Interval | None = None,
    samples: pd.DataFrame | None = None,
    trend: Trend | None = None,
    thresholds: Sequence[float] = (),
    min_observed: float = MIN_OBSERVED,
) -> Figure:
    """One water body's rows of `series.csv`, beside field `samples` with the columns `date` and `value`."""
    passes = passes.dropna(subset="median").assign(time=lambda table: pd.to_datetime(table["time"]))
    counted = well_observed(passes, min_observed)
    figure = style.new_figure(style.WIDE, 3.5)
    axes: Any = figure.subplots()
    times, values, size = counted["time"], counted["median"].to_numpy(), 4 if len(counted) < 150 else 2.5
    if interval:
        bars = {"color": BLUE, "alpha": 0.2, "linewidth": size * 1.3}
        axes.vlines(times, *interval.bounds(values), **bars, label=f"{interval.level:.0%} interval")
    spread = {"color": BLUE, "alpha": 0.7, "linewidth": 0.7, "label": "10th to 90th percentile of pixels"}
    axes.vlines(times, counted["p10"], counted["p90"], **spread)
    gaps = np.flatnonzero(times.diff() > LONGEST_JOIN)
    joined = np.insert(times.to_numpy(), gaps, times.to_numpy()[gaps]), np.insert(values, gaps, np.nan)
    axes.plot(*joined, "o-", color=BLUE, markersize=size, linewidth=0.6, label="Median", zorder=3)
    if len(glimpses := passes.drop(counted.index)):
        hollow = {"color": MUTED, "fillstyle": "none", "markersize": size, "markeredgewidth": 0.6}
        axes.plot(glimpses["time"], glimpses["median"], "o", **hollow, label="Mostly hidden")
    if samples is not None and samples["date"].notna().any():
        shown = samples.dropna(subset="date")[:: math.ceil(len(samples) / MOST_SAMPLES)]
        marks = {"color": ORANGE, "markersize": 3, "markeredgewidth": 0, "alpha": 0.85}
        axes.plot(shown["date"], shown["value"], "D", **marks, label="Field samples")
    low, high = axes.dataLim.intervaly
    if is_log := bool(low > 0 and high > 10 * low):
        style.log_axis(axes.yaxis, low, high)
    if trend and trend.trend in (RISING, FALLING):
        _trend_line(axes, monthly(passes, min_observed), trend, is_log)
    for number, level in enumerate(thresholds):
        axes.axhline(level, color=RED, linewidth=0.8, linestyle=":", label=None if number else "Threshold")
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_ylabel(style.shortened(label, 48))
    axes.grid(axis="y")
    figure.legend(loc="outside upper left", ncols=7, columnspacing=1.3, handlelength=1.6, handletextpad=0.5)
    return figure


def _trend_line(axes: Any, months: pd.DataFrame, trend: Trend, is_log: bool) -> None:
    years = ((months["time"] - months["time"].min()) / pd.Timedelta(days=365.25)).to_numpy()
    if is_log and math.isfinite(trend.percent_per_year):
        growth = (1 + trend.percent_per_year / 100) ** years
        line = growth * np.median(months["value"] / growth)
    else:
        line = trend.slope_per_year * years + np.median(months["value"] - trend.slope_per_year * years)
    axes.plot(months["time"], line, color=INK, linewidth=1.2, linestyle="--", label="Trend")


@styled
def maps(panels: Sequence[Panel], grid: Grid) -> Figure:
    """Maps of one grid side by side, each with its colour bar."""
    across, down = ground_size(grid)
    extent = 0, grid.width * across, 0, grid.height * down
    column = style.WIDE / len(panels) if len(panels) > 1 else 6.0
    tallest = 4.0 if len(panels) > 1 else 5.0
    height = float(np.clip((column - 0.2) * extent[3] / extent[1], 1.0, tallest))
    # Placed in inches: Matplotlib's layout engines lose the colour bars of maps with a fixed aspect.
    figure = Figure((column * len(panels), height + 1))
    inches = np.tile(figure.get_size_inches(), 2)
    for number, panel in enumerate(panels):
        left = number * column + 0.1
        axes = figure.add_axes(tuple((left, 0.7, column - 0.2, height) / inches))
        bar = figure.add_axes(tuple((left + 0.15, 0.48, column - 0.5, 0.11) / inches))
        colours = ScalarMappable(panel.scale.norm, panel.scale.colours)
        pixels = colours.to_rgba(np.ma.masked_invalid(panel.values), bytes=True)
        pixels[..., 3] = np.isfinite(panel.values) * np.where(panel.unsure, 90, 255)
        axes.imshow(pixels, extent=extent, interpolation="nearest")
        axes.set(title=panel.title, xticks=[], yticks=[], facecolor=style.LAND)
        axes.spines[:].set_visible(False)
        style.colour_bar(figure, colours, panel.scale, panel.label, cax=bar, orientation="horizontal")
        length, text = scale_bar(extent[1])
        scale = AnchoredSizeBar(
            axes.transData,
            length,
            text,
            "lower left",
            0.3,
            0.4,
            size_vertical=length / 30,
            color=INK,
            label_top=True,
        )
        scale.patch.set(alpha=0.8, linewidth=0)
        axes.add_artist(scale)
    return figure


def one_map(values: Any, *, title: str = "", quantity: str | None = None) -> Figure:
    """A `(y, x)` DataArray, such as one time of `open_series`. A `quantity` of "change" centres on zero."""
    step, (height, width) = values.rio.transform(recalc=True), values.shape
    grid = Grid(values.rio.crs.to_string(), step.c, step.f, step.a, -step.e, width, height)
    label, data = wording.with_units(str(values.name), values.attrs.get("units")), values.to_numpy()
    return maps([Panel(title, data, Scale.of(data, quantity), label)], grid)


def scale_bar(metres_across: float) -> tuple[float, str]:
    """A round length of up to a quarter of a map's width, and its label."""
    power = 10.0 ** math.floor(math.log10(metres_across / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= metres_across / 3.999)
    return length, f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"


@styled
def state_and_trend(
    trends: pd.DataFrame, *, label: str = "", colours: Mapping[str, str] | None = None
) -> Figure:
    """One target's rows of `trends.csv`: each water body's recent level against its trend."""
    trends = trends.dropna(subset=["p", "recent_level"])
    relative = trends["percent_per_year"].notna().all()
    measure = "percent" if relative else "slope"
    rate, low, high = (trends[f"{measure}_{end}"] for end in ("per_year", "low", "high"))
    level = trends["recent_level"]
    figure = style.new_figure(style.WIDE, 3.7)
    axes = figure.subplots()
    axes.axhline(0, color=MUTED, linewidth=0.8)
    for kind, colour in {RISING: RED, FALLING: BLUE, **(colours or {}), NO_TREND: "#93a0aa"}.items():
        if (chosen := trends["trend"] == kind).any():
            axes.vlines(level[chosen], low[chosen], high[chosen], color=colour, alpha=0.45, linewidth=1)
            name = f"{kind.capitalize()} ({chosen.sum()})"
            axes.plot(level[chosen], rate[chosen], "o", color=colour, markersize=5, label=name)
    if level.min() > 0 and level.max() > 8 * level.min():
        style.log_axis(axes.xaxis, level.min(), level.max())
    axes.set_xlabel(f"{style.shortened(label, 60)}, last twelve months")
    axes.set_ylabel("Change, % a year" if relative else "Change a year")
    axes.grid()
    figure.legend(loc="outside upper left", ncols=3)
    return figure
