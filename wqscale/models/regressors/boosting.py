"""Boosting, in which one fit scores every smaller number of rounds too."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from wqscale.core.settings import Settings
from wqscale.models.arrays import Array
from wqscale.models.compiled import Compiled
from wqscale.models.regressors.base import Regressor, affordable, log_range, sharing
from wqscale.models.regressors.job import FitJob
from wqscale.models.regressors.scoring import Fold
from wqscale.swarm.space import Space

LENGTHS = 10
"""How many numbers of rounds each fit is scored at, unless the budget is small or the space is."""


class BoostingParams(Settings):
    n_estimators: int = Field(300, ge=1)
    learning_rate: float = Field(0.05, gt=0)


B = TypeVar("B", bound=BoostingParams)


class Boosting(Regressor[B]):
    aliases: ClassVar[Mapping[str, str]] = {"trees": "n_estimators", "depth": "max_depth"}
    batch = 1

    @abstractmethod
    def train(self, X: Array, y: Array, params: B, seed: int) -> Any:
        """The library's model."""

    @abstractmethod
    def compile(self, model: Any) -> Compiled: ...

    @abstractmethod
    def stages(self, model: Any, X: Array) -> Array:
        """A row of predictions for each number of rounds."""

    def space(self, job: FitJob) -> dict[str, Any]:
        deepest = 6 if len(job.y) > 300 else 5
        return self.rounds() | {
            "max_depth": {"low": 1, "high": deepest, "integer": True},
            "learning_rate": log_range(0.02, 0.2),
        }

    def budget(self, job: FitJob) -> int:
        return affordable(job, 8, 5, rows=1000)

    def free_of_cost(self, space: dict[str, Any], max_evals: int | None) -> dict[str, list[Any]]:
        name = next((name for name in space if self.key(name) == "n_estimators"), None)
        if name is None or len(space) == 1:
            return {}
        (rounds,) = Space({name: space[name]}).dimensions
        count = LENGTHS
        if max_evals:
            n_fits = Space({other: space[other] for other in space if other != name}).size
            count = int(max(1, min(LENGTHS, round(math.sqrt(max_evals) / 4)), max_evals / n_fits))
        levels = rounds.levels(count + 1)
        lengths = rounds.values(levels if len(levels) == rounds.size else levels[1:])
        return {name: lengths} if len(lengths) <= (max_evals or math.inf) / 2 else {}

    def rounds(self) -> dict[str, Any]:
        """The default range of rounds, as a space."""
        most = self.parameters.model_fields["n_estimators"].default
        return {"n_estimators": {"low": 1, "high": most, "integer": True}}

    def fit(self, X: Array, y: Array, params: B, seed: int) -> Compiled:
        return self.compile(self.train(X, y, params, seed))

    def held_out(self, fold: Fold, candidates: Sequence[B]) -> Array:
        fits = sharing(candidates, lambda params: params.model_copy(update={"n_estimators": 1}))
        predictions = np.empty((len(candidates), len(fold.X_test)))
        for shared, indices in fits.items():
            rounds = np.array([candidates[index].n_estimators for index in indices])
            predictions[indices] = self._stages(fold, shared, int(rounds.max()))[rounds - 1]
        return predictions

    def _stages(self, fold: Fold, shared: B, rounds: int) -> Array:
        (stages,) = fold.memo.get((fold.number, shared)) or (np.empty(0),)
        longest = np.max([rounds, *(fold.memo.get("longest") or ())])
        fold.memo.put("longest", (longest,))
        if len(stages) < rounds:
            if len(stages):  # the search keeps coming back here, so cover all that it is likely to ask
                rounds = int(longest)
            model = self.train(fold.X, fold.y, shared.model_copy(update={"n_estimators": rounds}), fold.seed)
            stages = self.stages(model, fold.X_test)
            stages = stages[np.minimum(np.arange(rounds), len(stages) - 1)]  # training may have ended early
            fold.memo.put((fold.number, shared), (stages,))
        return stages
