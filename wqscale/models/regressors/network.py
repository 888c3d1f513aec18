"""The papers' BP network: one tanh layer, trained by Levenberg-Marquardt from weights chosen by a swarm."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from wqscale.core.errors import InputError
from wqscale.core.settings import Settings
from wqscale.models.arrays import Array
from wqscale.models.compiled import Network
from wqscale.models.regressors.base import Regressor, record_held_out
from wqscale.models.regressors.job import FitJob, Fitted
from wqscale.models.regressors.plans import Plan, Task, together
from wqscale.models.regressors.searching import searching
from wqscale.swarm.driver import Problem, Result
from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space

FIRST_DAMPING, MOST_DAMPING = 1e-2, 1e10
WEIGHT_EVALS = 300
MOST_WEIGHTS = 3000
"""Each step of training solves a system of this many equations."""


class NetworkParams(Settings):
    hidden: int = Field(10, ge=1, le=200)
    epochs: int = Field(100, ge=0)
    goal: float = Field(1e-3, ge=0)
    """Training ends at this mean squared error, with the target scaled to -1..1."""
    alpha: float = Field(0.01, ge=0)
    """The penalty on squared weights, beside the sum of squared errors."""
    validation_fraction: float = Field(0.15, ge=0, lt=1)
    """The share of rows set aside to tell when to stop."""
    max_fail: int = Field(6, ge=1)
    """Epochs in a row without a better validation error, after which the best weights are kept."""
    weight_range: float = Field(1.0, gt=0)
    """Starting weights lie within this of zero."""


class BackPropagation(Regressor[NetworkParams]):
    parameters = NetworkParams
    aliases: ClassVar = {"hidden_layer_sizes": "hidden", "hidden_nodes": "hidden", "max_iter": "epochs"}

    def defaults(self, job: FitJob) -> dict[str, Any]:
        return {"hidden": _usual_sizes(job)[4]}

    def space(self, job: FitJob) -> dict[str, Any]:
        sizes = _usual_sizes(job)
        return {"hidden": sizes if len(job.y) <= 1000 else sizes[::3]}

    def budget(self, job: FitJob) -> int:
        return 20

    def fit(
        self, X: Array, y: Array, params: NetworkParams, seed: int, start: Array | None = None
    ) -> Network:
        random = np.random.default_rng(seed)
        rows = random.permutation(len(y))
        if start is None:
            start = random.uniform(-1, 1, _n_weights(X, params)) * params.weight_range
        inputs, target = _scaled(X, y)
        aside, train = np.split(rows, [int(params.validation_fraction * len(y))])
        weights = _train(start, (inputs[train], target[train]), (inputs[aside], target[aside]), params)
        hidden, output, bias = _layers(weights, inputs)
        (centre, scale), half_range = _unit_range(X), np.ptp(y) / 2
        return Network(centre, scale, hidden, output * half_range, (bias + 1) * half_range + y.min())

    def plan(self, job: FitJob) -> Plan[Fitted]:
        # A swarm is for the weights, and the few sizes are simply tried; a design can only be for the sizes.
        swarms = job.search.method not in ("none", "grid", "orthogonal")
        few = Space(self.searched(job)).size <= self.budget(job)
        for_sizes = SearchSettings.parse({"method": "grid" if few else "default"}) if swarms else job.search
        _, params, sizes = yield from self.tune(job, for_sizes)

        folds = job.folds if job.want_out_of_fold else []
        parts = [job, *(replace(job, X=job.X[train], y=job.y[train]) for train, _ in folds)]
        (network, search), *others = yield from together(
            self._fit_from(part, params, swarms) for part in parts
        )
        fitted = Fitted(
            network, self.describe(params), sizes.loss if sizes else math.nan, None, search or sizes
        )
        if folds:
            pairs = zip(others, folds, strict=True)
            held_out = np.concatenate([other.predict(job.X[test].T) for (other, _), (_, test) in pairs])
            record_held_out(fitted, held_out, job)
        return fitted

    def _fit_from(
        self, job: FitJob, params: NetworkParams, swarms: bool
    ) -> Plan[tuple[Network, Result | None]]:
        search, start = None, None
        if swarms:
            bounds = {"low": -params.weight_range, "high": params.weight_range}
            space = Space({f"w{index}": bounds for index in range(_n_weights(job.X, params))})
            problem = Problem(
                _starting_errors, _scaled(job.X, job.y), space, job.search, job.seed, WEIGHT_EVALS
            )
            search = yield from searching(problem, len(job.y))
            start = np.array(list(search.params.values()))
        (network,) = yield [Task(partial(self.fit, job.X, job.y, params, job.seed, start))]
        return network, search


def _usual_sizes(job: FitJob) -> list[int]:
    return [round(math.sqrt(job.X.shape[1] + 1)) + extra for extra in range(1, 11)]


def _n_weights(X: Array, params: NetworkParams) -> int:
    if (count := params.hidden * (X.shape[1] + 2) + 1) > MOST_WEIGHTS:
        raise InputError(
            f"bp trains up to {MOST_WEIGHTS:,} weights, and {X.shape[1]:,} features with {params.hidden} "
            f"nodes make {count:,}; keep fewer with `selection`, or lower `hidden`"
        )
    return count


def _unit_range(values: Array) -> tuple[Array, Array]:
    """The centre and the factor that take each column to -1..1."""
    low, high = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    return (low + high) / 2, 2 / np.where(high > low, high - low, np.inf)


def _scaled(X: Array, y: Array) -> tuple[Array, Array]:
    """Features with a last column of ones, and the target, all within -1..1."""
    (centre, scale), (y_centre, y_scale) = _unit_range(X), _unit_range(y)
    return np.c_[(X - centre) * scale, np.ones(len(X))], (y - y_centre) * y_scale


def _layers(weights: Array, inputs: Array) -> tuple[Array, Array, float]:
    n_hidden = (len(weights) - 1) // (inputs.shape[1] + 1)
    return weights[: -n_hidden - 1].reshape(n_hidden, -1), weights[-n_hidden - 1 : -1], weights[-1]


def _squared_error(weights: Array, inputs: Array, target: Array) -> float:
    hidden, output, bias = _layers(weights, inputs)
    return float(np.square(np.tanh(inputs @ hidden.T) @ output + bias - target).sum())


def _starting_errors(data: tuple[Array, Array], candidates: Sequence[dict[str, float]]) -> list[float]:
    return [_squared_error(np.array(list(each.values())), *data) / len(data[1]) for each in candidates]


def _train(
    weights: Array, train: tuple[Array, Array], aside: tuple[Array, Array], params: NetworkParams
) -> Array:
    def cost(weights: Array) -> float:
        return _squared_error(weights, *train) + params.alpha * float(weights @ weights)

    inputs, target = train
    damping, identity = FIRST_DAMPING, np.eye(len(weights))
    best, best_error, failures = weights, math.inf, 0
    for _ in range(params.epochs):
        hidden, output, bias = _layers(weights, inputs)
        active = np.tanh(inputs @ hidden.T)
        errors = active @ output + bias - target
        if np.mean(errors**2) <= params.goal or failures >= params.max_fail:
            break
        slopes = ((1 - active**2) * output)[:, :, None] * inputs[:, None, :]
        jacobian = np.c_[slopes.reshape(len(inputs), -1), active, inputs[:, -1]]
        curvature, gradient = jacobian.T @ jacobian, errors @ jacobian + params.alpha * weights
        present = cost(weights)
        while damping <= MOST_DAMPING:
            trial = weights - np.linalg.solve(curvature + (params.alpha + damping) * identity, gradient)
            if cost(trial) < present:
                break
            damping *= 10
        else:
            break
        weights, damping = trial, max(damping / 10, 1e-9)
        error, failures = _squared_error(weights, *aside), failures + 1
        if error <= best_error:  # always so when no rows are set aside
            best, best_error, failures = weights, error, 0
    return best
