"""Sparrow search and the other optimisers."""

from importlib import import_module
from typing import Any

# Names load on first use, so that reading the settings imports no NumPy.
_HOMES = {
    "Search": "search",
    "SearchSettings": "settings",
    "Space": "space",
    "checkpoints": "checkpoint",
    "minimize": "functions",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"wqscale.swarm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'wqscale.swarm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
