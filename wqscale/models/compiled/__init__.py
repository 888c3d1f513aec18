"""Fitted models as plain arrays, which are saved as they are and run by Numba kernels."""

from wqscale.models.compiled.base import Compiled
from wqscale.models.compiled.combined import Blend, Columns, Foreign, Limited, Ratio, Stack
from wqscale.models.compiled.smooth import Linear, Neighbours, Network, RadialBasis
from wqscale.models.compiled.stored import from_arrays, to_arrays
from wqscale.models.compiled.trees import SymmetricTrees, TreeMedian, TreeSum

__all__ = [
    "Blend",
    "Columns",
    "Compiled",
    "Foreign",
    "Limited",
    "Linear",
    "Neighbours",
    "Network",
    "RadialBasis",
    "Ratio",
    "Stack",
    "SymmetricTrees",
    "TreeMedian",
    "TreeSum",
    "from_arrays",
    "to_arrays",
]
