"""What is asked of a regressor, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from wqscale.models.arrays import Array, Folds
from wqscale.models.compiled.base import Compiled
from wqscale.swarm.driver import Result
from wqscale.swarm.settings import SearchSettings

Loss = Literal["mse", "mae", "r2"]


@dataclass
class FitJob:
    model: Any
    """A name from `MODELS`, or a scikit-learn regressor."""
    X: Array
    """Finite float32 features, `(row, feature)`."""
    y: Array
    folds: Folds
    """Training and test rows, for the search and for stacking. Without any, nothing is searched."""
    params: dict[str, Any] = field(default_factory=dict)
    """Fixed, not searched."""
    search: SearchSettings = field(default_factory=SearchSettings.model_construct)
    seed: int = 0
    loss: Loss = "mse"
    """`r2` is one minus the mean of the folds' R2."""
    want_out_of_fold: bool = False


@dataclass
class Fitted:
    compiled: Compiled
    params: dict[str, Any]
    """Every parameter as it was used: searched, fixed or default."""
    loss: float
    """On the job's folds; NaN if they were not used."""
    out_of_fold: Array | None = None
    """Each row as predicted from the other folds; NaN for a row that no fold tests."""
    search: Result | None = None
    details: dict[str, Any] = field(default_factory=dict)
