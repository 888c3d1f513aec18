"""Boosting, in which one fit scores every smaller number of rounds too."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from wqscale.core.settings import Settings
from wqscale.models.compiled import Compiled
from wqscale.models.compiled.base import Array
from wqscale.models.regressors.base import Regressor, affordable, log_range
from wqscale.models.regressors.job import FitJob
from wqscale.models.regressors.study import Fold
from wqscale.swarm.space import Range, Space

RATE_STEP = 1.25
"""The most that one learning rate exceeds the last, where the number of rounds fills in between them."""


class _Steps:
    """A range of learning rates as a distribution over a few of them, so that candidates share fits."""

    def __init__(self, rates: Range) -> None:
        self.rates = rates
        count = math.ceil(math.log(rates.high / rates.low, RATE_STEP)) + 1
        steps = [float(f"{rate:.3g}") for rate in np.geomspace(rates.low, rates.high, count)]
        self.steps = np.clip(steps, rates.low, rates.high)

    def ppf(self, share: Any) -> Array:
        low, high = self.rates.bounds
        wanted = np.log(self.rates.values(low + np.atleast_1d(share) * (high - low)))
        return self.steps[np.abs(wanted[:, None] - np.log(self.steps)).argmin(axis=1)]

    def cdf(self, rate: float) -> float:
        low, high = self.rates.bounds
        return (self.rates.coordinate(rate) - low) / (high - low)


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
        return {
            "max_depth": {"low": 1, "high": deepest, "integer": True},
            "learning_rate": log_range(0.02, 0.2),
        }

    def budget(self, job: FitJob) -> int:
        return affordable(job, 8, 5, rows=1000)

    def extras(self, job: FitJob) -> Sequence[Mapping[str, Any]]:
        if "n_estimators" in map(self.key, job.params):
            return [{}]
        most = self.parameters.model_fields["n_estimators"].default
        return [{"n_estimators": most * tenths // 10} for tenths in range(1, 11)]

    def searched(self, job: FitJob) -> dict[str, Any]:
        space = super().searched(job)
        names = {self.key(name): name for name in space}
        if job.search.method == "default" and {"learning_rate", "n_estimators"} <= set(names):
            name = names["learning_rate"]
            (rates,) = Space({name: space[name]}).dimensions
            if isinstance(rates, Range) and 0 < rates.low < rates.high and not rates.integer:
                space[name] = _Steps(rates)
        return space

    def fit(self, X: Array, y: Array, params: B, seed: int) -> Compiled:
        return self.compile(self.train(X, y, params, seed))

    def held_out(self, fold: Fold, candidates: Sequence[B]) -> Array:
        sharing = defaultdict(list)
        for index, params in enumerate(candidates):
            sharing[params.model_copy(update={"n_estimators": 1})].append(index)
        predictions = np.empty((len(candidates), len(fold.X_test)))
        for shared, indices in sharing.items():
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
