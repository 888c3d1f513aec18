"""The report's figures. Each function returns a Matplotlib `Figure`, and needs no display."""

from wqscale.monitor.figures.evidence import comparison, measured_against_predicted, sample_map, spectra
from wqscale.monitor.figures.fitting import convergence, factor_levels, features
from wqscale.monitor.figures.lakes import Panel, maps, one_map, series, state_and_trend
from wqscale.monitor.figures.style import Scale, to_png
from wqscale.monitor.figures.variants import each_variant, surveyed_beside_predicted

__all__ = [
    "Panel",
    "Scale",
    "comparison",
    "convergence",
    "each_variant",
    "factor_levels",
    "features",
    "maps",
    "measured_against_predicted",
    "one_map",
    "sample_map",
    "series",
    "spectra",
    "state_and_trend",
    "surveyed_beside_predicted",
    "to_png",
]
