"""Scoring a regressor's candidates on folds."""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wqscale.core.resources import one_thread
from wqscale.models.arrays import Array, Folds
from wqscale.models.regressors.job import Loss
from wqscale.swarm.driver import Evaluation, Result

if TYPE_CHECKING:
    from wqscale.models.regressors.base import Regressor

MEMO_BYTES = 200e6


class Memo:
    """Arrays that later generations can use again. It saves time only: each worker starts with none."""

    def __init__(self) -> None:
        self._held: OrderedDict[Hashable, tuple[Array, ...]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def get(self, key: Hashable) -> tuple[Array, ...] | None:
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
            return self._held.get(key)

    def put(self, key: Hashable, arrays: tuple[Array, ...]) -> None:
        with self._lock:
            self._bytes += _size(arrays) - _size(self._held.pop(key, ()))
            self._held[key] = arrays
            while self._bytes > MEMO_BYTES:
                self._bytes -= _size(self._held.popitem(last=False)[1])


def _size(arrays: tuple[Array, ...]) -> int:
    return sum(array.nbytes for array in arrays)


@dataclass
class Fold:
    """The rows to train on, and those to predict."""

    X: Array
    y: Array
    X_test: Array
    seed: int
    number: int
    memo: Memo


@dataclass
class Study:
    """All that a task needs to score candidates."""

    regressor: "Regressor[Any]"
    X: Array
    y: Array
    folds: Folds
    fixed: Mapping[str, Any]
    seed: int
    loss: Loss
    extras: Sequence[Mapping[str, Any]]
    """Further parameters that each candidate is tried with, because they cost nothing more."""
    memo: Memo

    @property
    def n_tested(self) -> int:
        return sum(len(test) for _, test in self.folds)

    def thinned(self, most: float) -> "Study":
        """The same training rows, and about `most` of the test rows if there are more."""
        if self.n_tested <= most:
            return self
        step = math.ceil(self.n_tested / most)
        return replace(self, folds=[(train, test[::step]) for train, test in self.folds], memo=Memo())

    def held_out(self, candidates: Sequence[Any]) -> Array:
        """A row for each candidate's parameters, with its predictions for one fold after another."""
        predictions = []
        for number, (train, test) in enumerate(self.folds):
            fold = Fold(self.X[train], self.y[train], self.X[test], self.seed, number, self.memo)
            predictions.append(self.regressor.held_out(fold, candidates))
        return np.concatenate(predictions, axis=1, dtype=np.float64)


def evaluate(study: Study, candidates: list[dict[str, Any]]) -> list[Evaluation]:
    configure = study.regressor.configure
    tried = [configure({**study.fixed, **each, **extra}) for each in candidates for extra in study.extras]
    with one_thread():
        losses = loss_of(study.held_out(tried), study.y, study.folds, study.loss)
    return [Evaluation(row.min(), row.tolist()) for row in losses.reshape(len(candidates), -1)]


def with_extras(search: Result, extras: Sequence[Mapping[str, Any]]) -> Result:
    """The same search, with an entry for every candidate at each of its extra parameters."""
    history, evaluations = [], []
    for (params, _), evaluation in zip(search.history, search.evaluations, strict=True):
        losses = [math.nan] * len(extras) if evaluation.cause else evaluation.details
        history += [({**params, **extra}, loss) for extra, loss in zip(extras, losses, strict=True)]
        evaluations += [Evaluation(loss, cause=evaluation.cause) for loss in losses]
    best = next(params for params, loss in history if loss == search.loss)
    return replace(search, params=best, history=history, evaluations=evaluations)


def loss_of(held_out: Array, y: Array, folds: Folds, loss: Loss) -> Array:
    """The loss of predictions whose last axis runs through the folds' test rows."""
    observed = [y[test] for _, test in folds]
    errors = held_out - np.concatenate(observed)
    if loss == "mae":
        return np.abs(errors).mean(axis=-1)
    if loss == "mse":
        return np.square(errors).mean(axis=-1)
    # A fold of equal values has no R2 of its own, so it is measured against the spread of all rows.
    totals = [len(part) * ((part.var() if np.ptp(part) else y.var()) or 1) for part in observed]
    return (np.square(errors) / np.repeat(totals, [len(part) for part in observed])).sum(axis=-1) / len(folds)


def by_row(held_out: Array, folds: Folds, n_rows: int) -> Array:
    """Predictions in the order of the rows: the mean where several folds test a row, NaN where none does."""
    rows = np.concatenate([test for _, test in folds])
    counts = np.bincount(rows, minlength=n_rows)
    return np.bincount(rows, held_out, n_rows) / np.where(counts, counts, np.nan)
