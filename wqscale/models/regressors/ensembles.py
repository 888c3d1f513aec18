"""The papers' combinations of models: the BP-SVM coupling, and stacking."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wqscale.core.errors import InputError, unknown
from wqscale.models.arrays import Array, Folds
from wqscale.models.compiled import Blend, Linear, Stack
from wqscale.models.regressors.base import Fitter, Regressor, record_held_out
from wqscale.models.regressors.job import FitJob, Fitted
from wqscale.models.regressors.plans import Plan, together
from wqscale.models.regressors.registry import fitter_for

COUPLING_LIMIT = 0.05
"""When the two errors differ by more than this share of the greater, the better model is used alone."""


class _Ensemble(Fitter):
    member_names: tuple[str, ...]

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.members: dict[str, Any] = {member: fitter_for(member) for member in self.member_names}

    def check(self, params: Mapping[str, Any], space: Mapping[str, Any]) -> None:
        fixed, searched = self._by_member(params), self._by_member(space)
        for name, member in self.members.items():
            member.check(fixed[name], searched[name])

    def _fit_members(self, job: FitJob) -> Plan[dict[str, Fitted]]:
        if not job.folds:
            raise InputError(f"there are too few samples to validate the members of {self.name}; try ridge")
        fixed, searched = self._by_member(job.params), self._by_member(job.search.space or {})
        plans = []
        for name, member in self.members.items():
            search = job.search.model_copy(update={"space": searched[name] or None})
            plans.append(member.plan(replace(job, params=fixed[name], search=search, want_out_of_fold=True)))
        return dict(zip(self.members, (yield from together(plans)), strict=True))

    def _by_member(self, given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Sort `ridge.alpha: 1` or `ridge: {alpha: 1}`. A bare name is for every member that has it."""
        found: dict[str, dict[str, Any]] = {name: {} for name in self.members}
        for key, value in given.items():
            name, dot, parameter = key.replace("__", ".").partition(".")
            name = name.lower().replace("_", "-")
            if dot and name in found:
                found[name][parameter] = value
            elif name in found and isinstance(value, Mapping):
                found[name] |= value
            elif dot:
                raise unknown(f"member of {self.name}", name, found)
            elif owners := [name for name, member in self.members.items() if _takes(member, key)]:
                for owner in owners:
                    found[owner][key] = value
            else:
                known = (
                    field for member in self.members.values() for field in member.parameters.model_fields
                )
                raise unknown(f"{self.name} parameter", key, [*found, *known])
        return found


def _takes(member: Regressor[Any], parameter: str) -> bool:
    try:
        return bool(member.key(parameter))
    except InputError:
        return False


class Coupled(_Ensemble):
    member_names = ("bp", "svr")

    def plan(self, job: FitJob) -> Plan[Fitted]:
        members = yield from self._fit_members(job)
        held_out = _held_out(members)
        errors = np.nanmean(np.abs(held_out - job.y[:, None]), axis=0)
        weights = coupling(*errors)
        used = [each.compiled for each, weight in zip(members.values(), weights, strict=True) if weight]
        details = {
            "mae": dict(zip(members, errors.tolist(), strict=True)),
            "weights": dict(zip(members, weights.tolist(), strict=True)),
        }
        params = {name: member.params for name, member in members.items()}
        fitted = Fitted(
            Blend(used, weights[weights > 0]), params, np.nan, None, members["bp"].search, details
        )
        record_held_out(fitted, (held_out @ weights)[_tested(job.folds)], job)
        return fitted


def coupling(first: float, second: float) -> Array:
    """The weights of two models, from their mean absolute errors."""
    if abs(first - second) > COUPLING_LIMIT * max(first, second):
        return np.array([first < second, second < first], float)
    return np.array([second, first]) / (first + second) if first else np.array([0.5, 0.5])


class Stacking(_Ensemble):
    member_names = ("lasso", "ridge", "elastic-net", "knn", "random-forest", "gradient-boosting", "xgboost")

    def plan(self, job: FitJob) -> Plan[Fitted]:
        bases = yield from self._fit_members(job)
        known, folds = _second_level_rows(job)
        features = _held_out(bases)[known].astype(np.float32)
        search = job.search.model_copy(update={"space": None})
        second = replace(
            job, X=features, y=job.y[known], folds=folds, params={}, search=search, want_out_of_fold=True
        )
        plans = [member.plan(second) for member in self.members.values()]
        heads = dict(zip(self.members, (yield from together(plans)), strict=True))
        best = min(heads, key=lambda name: heads[name].loss)

        stacked = np.full(len(job.y), np.nan)
        stacked[known] = heads[best].out_of_fold
        slope, intercept = _calibration(stacked[known], second.y)
        stack = Stack([base.compiled for base in bases.values()], heads[best].compiled)
        details = {
            "scores": [
                {"model": name, "level": level, "loss": each.loss}
                for level, fits in (("base", bases), ("second", heads))
                for name, each in fits.items()
            ],
            "second_level": best,
            "calibration": {"slope": slope, "intercept": intercept},
        }
        params = {name: base.params for name, base in bases.items()} | {"second_level": heads[best].params}
        calibrated = Stack([stack], Linear(np.array([slope]), intercept))
        fitted = Fitted(calibrated, params, np.nan, None, heads[best].search, details)
        record_held_out(fitted, (slope * stacked + intercept)[_tested(job.folds)], job)
        return fitted


def _held_out(members: Mapping[str, Fitted]) -> Array:
    return np.array([member.out_of_fold for member in members.values()]).T


def _tested(folds: Folds) -> Array:
    return np.concatenate([test for _, test in folds])


def _second_level_rows(job: FitJob) -> tuple[Array, Folds]:
    """The rows that have out-of-fold predictions, and folds among them."""
    known = np.unique(_tested(job.folds))
    if len(known) == len(job.y):
        return known, job.folds
    if len(known) < 2:
        raise InputError(
            "there are too few held-out samples to train the second level of stacking; try ridge"
        )
    fold = np.random.default_rng(job.seed).permutation(len(known)) % 5
    return known, [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in np.unique(fold)]


def _calibration(predicted: Array, observed: Array) -> tuple[float, float]:
    """The line from held-out predictions to the samples. It may flatten a model, but never turns it over."""
    covariance = np.mean((predicted - predicted.mean()) * (observed - observed.mean()))
    slope = float(max(covariance / predicted.var(), 0)) if np.ptp(predicted) else 0.0
    return slope, float(observed.mean() - slope * predicted.mean())
