"""The stored form of a compiled model: a description for JSON, and arrays for an `.npz` file.

A model is its kind and its fields by name, so those names and their meanings are the format.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from wqscale.core.errors import InputError
from wqscale.models.arrays import Array
from wqscale.models.compiled.base import Compiled
from wqscale.models.compiled.combined import Blend, Columns, Foreign, Limited, Ratio, Stack
from wqscale.models.compiled.smooth import Linear, Neighbours, Network, RadialBasis
from wqscale.models.compiled.trees import SymmetricTrees, TreeMedian, TreeSum

FORMAT = 1
KINDS: dict[str, type] = {
    "blend": Blend,
    "columns": Columns,
    "limited": Limited,
    "linear": Linear,
    "neighbours": Neighbours,
    "network": Network,
    "radial-basis": RadialBasis,
    "ratio": Ratio,
    "stack": Stack,
    "symmetric-trees": SymmetricTrees,
    "tree-median": TreeMedian,
    "tree-sum": TreeSum,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


def to_arrays(compiled: Compiled) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays: dict[str, Array] = {}

    def describe(value: Any, path: str) -> Any:
        if isinstance(value, Foreign):
            raise InputError(
                f"a {type(value.estimator).__name__} cannot be saved, since loading it would have to run "
                "code; map with it in this process, or train a model from `wqscale list models`"
            )
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        if isinstance(value, tuple):
            return [describe(item, f"{path}.{index}") for index, item in enumerate(value)]
        if type(value) in _NAMES:
            parts = {f.name: describe(getattr(value, f.name), f"{path}.{f.name}") for f in fields(value)}
            return {"kind": _NAMES[type(value)], **parts}
        return value

    return {"format": FORMAT, "model": describe(compiled, "model")}, arrays


def from_arrays(meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> Compiled:
    """The model that `to_arrays` described. Anything inconsistent is an `InputError`."""

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return [build(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        return arrays[value["array"]] if "array" in value else model(value)

    def model(parts: Mapping[str, Any]) -> Compiled:
        return KINDS[parts["kind"]](**{name: build(part) for name, part in parts.items() if name != "kind"})

    try:
        if meta["format"] > FORMAT:
            raise InputError("the model was saved by a later wqscale; upgrade, or train it again")
        return model(meta["model"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, RecursionError) as error:
        raise InputError(f"the model is not valid: {error!r:.100}; train it again") from None
