"""Satellite scenes and a few field samples in, a time series of water-quality maps out."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, because the scientific stack takes seconds to import.
_HOMES = {
    "Flag": "core.flags",
    "InputError": "core.errors",
    "Model": "models.model",
    "SparrowSearchCV": "models.search_cv",
    "WqscaleError": "core.errors",
    "compute_features": "features.compute",
    "find_scenes": "imagery.find",
    "load_model": "models.model",
    "map_series": "maps.mapping",
    "match": "samples.matchups",
    "open_cube": "imagery.cube",
    "open_series": "maps.series",
    "read_samples": "samples.read",
    "train": "models.training",
}
__all__ = [*_HOMES, "swarm"]


def __getattr__(name: str) -> Any:
    if name == "swarm":
        return import_module("wqscale.swarm")
    if name in _HOMES:
        return getattr(import_module(f"wqscale.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'wqscale' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
