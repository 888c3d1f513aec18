"""The steps that regressors share: checking parameters, searching, and the final fit."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import product
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from wqscale.core.errors import InputError, unknown
from wqscale.core.settings import Settings, plain_key
from wqscale.models.arrays import Array
from wqscale.models.compiled.base import Compiled
from wqscale.models.regressors.job import FitJob, Fitted
from wqscale.models.regressors.plans import Plan, Task
from wqscale.models.regressors.scoring import Fold, Memo, Study, by_row, evaluate, loss_of, with_extras
from wqscale.models.regressors.searching import searching
from wqscale.swarm.driver import Problem, Result
from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space

P = TypeVar("P")


class Fitter(ABC):
    """Anything that can be named as a model."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def check(self, params: Mapping[str, Any], space: Mapping[str, Any]) -> None:
        """Refuse fixed or searched parameters that this model does not take."""

    @abstractmethod
    def plan(self, job: FitJob) -> Plan[Fitted]: ...


class Regressor(Fitter, Generic[P]):
    """A model that is tuned by scoring candidates on the folds, and then fitted to all rows."""

    parameters: ClassVar[type[Settings]]
    aliases: ClassVar[Mapping[str, str]] = {}
    batch: ClassVar[int | None] = None
    """Candidates in a task: few when each is slow, a whole generation when they share work."""
    most_rows: ClassVar[float] = math.inf
    """For a method whose time grows with the square of the rows."""
    scored_rows: ClassVar[float] = math.inf
    """The most held-out rows on which a search scores its candidates."""

    @abstractmethod
    def fit(self, X: Array, y: Array, params: P, seed: int) -> Compiled: ...

    def held_out(self, fold: Fold, candidates: Sequence[P]) -> Sequence[Array] | Array:
        """Each candidate's predictions for the fold. They must not depend on the other candidates."""
        return [self.fit(fold.X, fold.y, params, fold.seed).predict(fold.X_test.T) for params in candidates]

    def space(self, job: FitJob) -> dict[str, Any]:
        """What is searched unless the user says."""
        return {}

    def budget(self, job: FitJob) -> int:
        return 60

    def free_of_cost(self, space: dict[str, Any], max_evals: int | None) -> dict[str, list[Any]]:
        """Values of a searched parameter that one fit can score together."""
        return {}

    def is_brief(self, space: dict[str, Any]) -> bool:
        """Whether candidates take so little time that a small search need not report between generations."""
        return self.batch is None

    def defaults(self, job: FitJob) -> dict[str, Any]:
        """Those defaults that depend on the data."""
        return {}

    def key(self, name: str) -> str:
        """A parameter's own name, from any of its usual ones."""
        key = self.aliases.get(plain_key(name), plain_key(name))
        if key not in self.parameters.model_fields:
            shown = [field.serialization_alias or key for key, field in self.parameters.model_fields.items()]
            if not shown:
                raise InputError(f"{self.name} has no parameters; remove {name!r}")
            raise unknown(f"{self.name} parameter", name, [*shown, *self.aliases])
        return key

    def configure(self, given: Mapping[str, Any]) -> Any:
        named = {self.key(name): value for name, value in given.items()}
        try:
            return self.parameters.parse(named)
        except InputError as error:
            raise InputError(f"{self.name} parameter {error}") from None

    def describe(self, params: Any) -> dict[str, Any]:
        return params.model_dump(mode="json", by_alias=True)

    def check(self, params: Mapping[str, Any], space: Mapping[str, Any]) -> None:
        self.configure(params)
        keys = [self.key(name) for name in (*params, *space)]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise InputError(
                f"the {self.name} parameter {twice[0]} is given twice among `params` and `space`; keep one"
            )

    def plan(self, job: FitJob) -> Plan[Fitted]:
        study, params, search = yield from self.tune(job, job.search)
        scored = bool(job.want_out_of_fold and job.folds)
        scoring = [Task(partial(study.held_out, [params]))] if scored else []
        compiled, *held_out = yield [Task(partial(self.fit, job.X, job.y, params, job.seed)), *scoring]
        fitted = Fitted(compiled, self.describe(params), search.loss if search else math.nan, search=search)
        if scored:
            record_held_out(fitted, held_out[0][0], job)
        return fitted

    def tune(self, job: FitJob, settings: SearchSettings) -> Plan[tuple[Study, P, Result | None]]:
        if len(job.y) > self.most_rows:
            raise InputError(
                f"{self.name} compares every pair of samples, so it takes up to {self.most_rows:,}, not "
                f"{len(job.y):,}; use `auto` or catboost"
            )
        space, fixed = self.searched(job), self.defaults(job) | dict(job.params)
        # The published searches move in every dimension. Ours leaves out those that come free with a fit.
        free = self.free_of_cost(space, settings.max_evals) if settings.method == "default" else {}
        extras = [dict(zip(free, values, strict=True)) for values in product(*free.values())]
        study = Study(self, job.X, job.y, job.folds, fixed, job.seed, job.loss, extras, Memo())
        if settings.method == "none" or not job.folds or not space:
            return study, self.configure(fixed), None
        space = {name: values for name, values in space.items() if name not in free}
        if settings.max_evals:
            settings = settings.model_copy(update={"max_evals": settings.max_evals // len(extras)})
        usual = {self.key(name): value for name, value in self.describe(self.configure(fixed)).items()}
        start = {name: usual[self.key(name)] for name in space if usual.get(self.key(name)) is not None}
        scored = study.thinned(self.scored_rows)
        problem = Problem(
            evaluate, scored, Space(space), settings, job.seed, self.budget(job), start, self.batch
        )
        search = yield from searching(problem, scored.n_tested if self.is_brief(space) else math.inf)
        search = with_extras(search, extras) if free else search
        return study, self.configure(fixed | search.params), search

    def searched(self, job: FitJob) -> dict[str, Any]:
        if job.search.space:
            return {name: self._counted(name, values) for name, values in job.search.space.items()}
        fixed = set(map(self.key, job.params))
        return {name: values for name, values in self.space(job).items() if self.key(name) not in fixed}

    def _counted(self, name: str, values: Any) -> Any:
        """A range of trees or depths means whole numbers, whether or not it says so."""
        whole = self.parameters.model_fields[self.key(name)].annotation in (int, int | None)
        return {"integer": True, **values} if whole and isinstance(values, Mapping) else values


def record_held_out(fitted: Fitted, held_out: Array, job: FitJob) -> None:
    fitted.out_of_fold = by_row(held_out, job.folds, len(job.y))
    fitted.loss = float(loss_of(held_out, job.y, job.folds, job.loss))


def sharing(candidates: Sequence[P], shared: Callable[[P], P]) -> dict[P, list[int]]:
    """The candidates' numbers, under the parameters of the one fit that can score them all."""
    found = defaultdict(list)
    for index, params in enumerate(candidates):
        found[shared(params)].append(index)
    return found


def affordable(job: FitJob, most: int, fewest: int, rows: int) -> int:
    """`most` candidates for a table of up to `rows`, and fewer as each costs more."""
    return max(fewest, round(most * min(1, rows / len(job.y))))


def log_range(low: float, high: float, *, integer: bool = False) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True, "integer": integer}


def standardisation(values: Array) -> tuple[Array, Array]:
    """The centre and the factor that give each column a mean of 0 and a deviation of 1, or 0 if constant."""
    deviation = values.std(axis=0, dtype=np.float64)
    return values.mean(axis=0, dtype=np.float64), 1 / np.where(np.ptp(values, axis=0) > 0, deviation, np.inf)


def unchecked() -> AbstractContextManager[None]:
    """Skip scikit-learn's checks, which on small tables cost more than the fit. Ours have been made."""
    from sklearn import config_context

    return config_context(assume_finite=True, skip_parameter_validation=True)
