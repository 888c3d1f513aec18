"""What all figures share: type, colours, colour scales, and the way to PNG."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from importlib.metadata import distribution
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib import colors, font_manager, rcsetup, ticker
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from wqscale.monitor.gallery import encoded

P = ParamSpec("P")

INK, MUTED, FAINT = "#1c2b36", "#5d6d79", "#c3ccd3"
BLUE, ORANGE, RED, GREEN = "#14688c", "#dd7a12", "#b5382d", "#2c7d5b"
LAND = "#e9e7e1"
WIDE, HALF = 10.0, 4.9
"""Inches, for a figure across a page or across half of it."""
DPI = 200
_COLOUR_MAPS = {
    "chlorophyll": "algae",
    "canopy chlorophyll": "algae",
    "suspended matter": "turbid",
    "turbidity": "turbid",
    "secchi": "deep",
    "depth": "deep",
    "change": "balance",
}
_WIDE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "WenQuanYi Zen Hei")
_ROUND = (1, 2, 3, 5, 7)
_lock = threading.RLock()


@dataclass(frozen=True)
class Scale:
    """A perceptual colour scale. One serves all of a series' dates, so that they can be compared."""

    low: float
    high: float
    log: bool
    quantity: str | None = None

    @classmethod
    def spanning(cls, low: float, high: float, quantity: str | None = None) -> "Scale":
        """With round ends, which a new pass seldom moves."""
        if not high > low:
            centre = low if math.isfinite(low) else 0.0
            low, high = centre - (abs(centre) / 10 or 1), centre + (abs(centre) / 10 or 1)
        if low > 0 and high > 8 * low and quantity != "depth":
            steps = np.outer(10.0 ** np.arange(math.floor(math.log10(low)), math.log10(high) + 2), _ROUND)
            ends = steps[steps <= 1.001 * low].max(), steps[steps >= high].min()
            return cls(float(ends[0]), float(ends[1]), True, quantity)
        ticks = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
        return cls(float(ticks[0]), float(ticks[-1]), False, quantity)

    @classmethod
    def of(cls, values: Any, quantity: str | None = None) -> "Scale":
        known = np.asarray(values)[np.isfinite(values)]
        low, high = np.percentile(known, (2, 98)) if known.size else (0, 1)
        if quantity == "change":
            low, high = -max(-low, high), max(-low, high)
        return cls.spanning(float(low), float(high), quantity)

    @property
    def colours(self) -> colors.Colormap:
        name = _COLOUR_MAPS.get(self.quantity or "")
        return _cmocean(name) if name else mpl.colormaps["viridis"]

    @property
    def norm(self) -> colors.Normalize:
        return (colors.LogNorm if self.log else colors.Normalize)(self.low, self.high, clip=True)

    @property
    def ticks(self) -> list[float]:
        if self.log:
            locator: ticker.Locator = ticker.LogLocator(
                subs=(1, 2, 5) if self.high <= 500 * self.low else (1,)
            )
        else:
            locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        slack = 1e-9 * (self.high - self.low)
        found = locator.tick_values(self.low, self.high)
        return [float(f"{tick:.6g}") for tick in found if self.low - slack <= tick <= self.high + slack]

    def position(self, values: Any) -> Any:
        """From 0 to 1 along the scale."""
        change = np.log if self.log else np.asarray
        low, high = change(self.low), change(self.high)
        return (change(np.clip(values, self.low, self.high)) - low) / (high - low)


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw in the report's style, leaving Matplotlib's own settings as they were."""

    @wraps(draw)
    def in_style(*arguments: P.args, **keywords: P.kwargs) -> Figure:
        with _style():
            return draw(*arguments, **keywords)

    return in_style


def to_png(figure: Figure) -> bytes:
    """The same figure gives the same bytes. `savefig` would draw it twice, and compress an unused alpha."""
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    with _style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page beside it has every name as text
        canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    return encoded(image, "png", dpi=(DPI, DPI), compress_level=4)


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def log_axis(axis: Any, low: float, high: float) -> None:
    """Make an axis logarithmic, with plain numbers for labels."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def colour_bar(figure: Figure, drawn: Any, scale: Scale, label: str, **keywords: Any) -> None:
    bar = figure.colorbar(drawn, label=label, ticks=scale.ticks, format="{x:g}", **keywords)
    bar.minorticks_off()
    bar.outline.set_visible(False)


def shortened(text: object, most: int = 38) -> str:
    return str(text) if len(str(text)) <= most else f"{str(text)[: most - 1]}…"


@cache
def _cmocean(name: str) -> colors.Colormap:
    # From its table: importing cmocean loads pyplot, and makes calls that Matplotlib is dropping.
    table = distribution("cmocean").locate_file(f"cmocean/rgb/{name}-rgb.txt")
    return colors.ListedColormap(np.loadtxt(str(table)), name)


@contextmanager
def _style() -> Iterator[None]:
    with _lock, mpl.rc_context(_settings()):  # the settings are shared by all threads
        yield


@cache
def _settings() -> dict[Any, Any]:
    installed = set(font_manager.get_font_names())
    return {
        "font.family": ["DejaVu Sans", *(font for font in _WIDE_FONTS if font in installed)],
        "font.size": 8.5,
        "text.parse_math": False,  # a dollar sign in a name is no formula
        "text.usetex": False,
        **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
        **dict.fromkeys(("xtick.color", "ytick.color"), MUTED),
        "axes.edgecolor": FAINT,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 9.5,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "axes.prop_cycle": rcsetup.cycler(color=[BLUE, ORANGE, GREEN, RED, "#7a5aa6", "#8a6d3b", MUTED]),
        "grid.color": "#e9edf0",
        "legend.frameon": False,
        "legend.fontsize": 8,
    }
