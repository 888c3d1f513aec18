"""Tuning and fitting many models at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from wqscale.core.errors import InputError, unknown
from wqscale.core.sensors import Sensor
from wqscale.models.compiled import Compiled
from wqscale.models.regressors.job import FitJob, Fitted, Loss
from wqscale.models.regressors.names import WITH_OWN_FEATURES
from wqscale.models.regressors.plans import Plan, run, together
from wqscale.models.regressors.registry import fitter_for

__all__ = ["FitJob", "Fitted", "check_parameters", "fit_all", "own_features", "pretrained"]

MOST_FEATURES = 3000


def fit_all(jobs: Sequence[FitJob]) -> list[Fitted]:
    """Tune and fit every job. Their searches advance together, and then their final fits run as futures."""
    return run(together([_plan(job) for job in jobs]))


def check_parameters(model: Any, params: Mapping[str, Any], space: Mapping[str, Any] | None = None) -> None:
    """Raise `InputError` for a fixed or searched parameter that the model does not take."""
    fitter_for(model).check(params, space or {})


def own_features(
    model: Any, sensor: Sensor, bands: Iterable[str], params: Mapping[str, Any]
) -> tuple[str, ...] | None:
    """The expressions that lyzenga, stumpf and sl2p dictate; None for a model that takes any features."""
    if not (isinstance(model, str) and model in WITH_OWN_FEATURES):
        return None
    fitter: Any = fitter_for(model)
    return fitter.features(sensor, bands, fitter.configure(params))


def pretrained(model: str, params: Mapping[str, Any]) -> Compiled:
    """One of the `PRETRAINED` models, which need no samples."""
    fitter: Any = fitter_for(model)
    return fitter.read(fitter.configure(params))


def _plan(job: FitJob) -> Plan[Fitted]:
    fitter = fitter_for(job.model)
    fitter.check(job.params, job.search.space or {})
    X, y = np.ascontiguousarray(job.X, np.float32), np.ascontiguousarray(job.y, np.float64)
    if X.ndim != 2 or y.shape != X.shape[:1] or not X.size:
        raise InputError(
            f"{fitter.name} needs a row of features for each sample, not {X.shape} for {y.shape}"
        )
    if X.shape[1] > MOST_FEATURES:
        raise InputError(
            f"a model takes up to {MOST_FEATURES:,} features, not {X.shape[1]:,}; list fewer, or keep the "
            "best with `selection`"
        )
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise InputError(f"{fitter.name} was given gaps or infinite values; leave those samples out")
    if job.loss not in get_args(Loss):
        raise unknown("loss", job.loss, get_args(Loss))
    folds = [(np.asarray(train), np.asarray(test)) for train, test in job.folds if len(train) and len(test)]
    return fitter.plan(replace(job, X=X, y=y, folds=folds, seed=int(job.seed) % 2**32))
