"""`model: auto`: which models are blended for a table of a given size, and with what weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from wqscale.models.compiled import Blend, Columns, Compiled
from wqscale.models.fitting import FitJob, Fitted
from wqscale.models.regressors.base import log_range
from wqscale.models.selection import correlations
from wqscale.models.transform import Transform

TUNING_ROWS = 600
"""A search trains its candidates on at most this many rows of each fold."""
EVIDENCE_ROWS = 300
"""At this many rows, out-of-fold errors decide half of the weights; the rest stays equal."""
LEAST_WEIGHT = 0.05
LOG_PREFERENCE = 0.25
"""Log-likelihood per row that another scale must gain: errors in water quality are nearly always relative."""


@dataclass(frozen=True)
class Ingredient:
    """A model that joins the blend for tables of some sizes."""

    model: str
    params: Mapping[str, Any]
    """Fixed, or the defaults of those in `space`."""
    space: Mapping[str, Any]
    budget: int
    fewest_rows: int = 0
    most_rows: float = np.inf


# The ranges are narrow and smooth: a few dates can't tell a flexible model from a lucky one.
MEMBERS = (
    Ingredient("linear", {}, {}, 0, most_rows=50),
    Ingredient("ridge", {"alpha": 10}, {"alpha": log_range(1, 30)}, 8),
    Ingredient(
        "svr",
        {"C": 10, "gamma": 0.003, "epsilon": 0.2},
        {"C": log_range(3, 20), "gamma": log_range(0.002, 0.008)},
        16,
        most_rows=1000,
    ),
    Ingredient(
        "svr",
        {"C": 3, "gamma": 0.03, "epsilon": 0.25},
        {"C": log_range(1, 10), "gamma": log_range(0.01, 0.1)},
        12,
        fewest_rows=1000,
        most_rows=4000,
    ),
    Ingredient(
        "extra-trees",
        {"n_estimators": 48, "max_features": 0.5, "min_samples_leaf": 2, "min_samples_split": 4},
        {"min_samples_split": log_range(4, 12, integer=True)},
        6,
        most_rows=1000,
    ),
    Ingredient(
        "catboost",
        {"n_estimators": 300, "depth": 6, "learning_rate": 0.06},
        {"learning_rate": log_range(0.03, 0.12)},
        4,
        fewest_rows=1000,
    ),
)


def member_jobs(job: FitJob) -> list[FitJob]:
    """A job for each model of the blend. The user's `search` sets the method and any budget."""
    random, rows, search = np.random.default_rng(job.seed), len(job.y), job.search
    folds = [(np.sort(random.permutation(train)[:TUNING_ROWS]), test) for train, test in job.folds]
    budgeted = (
        search.max_evals or search.iterations or search.seconds or search.method in ("grid", "orthogonal")
    )
    jobs = []
    for member in MEMBERS:
        if not member.fewest_rows <= rows < member.most_rows:
            continue
        space = dict(member.space) if search.method != "none" else {}
        update = {"space": space or None} | ({} if budgeted or not space else {"max_evals": member.budget})
        jobs.append(
            replace(
                job,
                model=member.model,
                X=job.X[:, _columns(member.model, job)],
                folds=folds,
                params={name: value for name, value in member.params.items() if name not in space},
                search=search.model_copy(update=update),
                want_out_of_fold=True,
            )
        )
    return jobs


def blend(
    job: FitJob, members: Sequence[FitJob], fits: Sequence[Fitted]
) -> tuple[Compiled, NDArray[np.float64]]:
    """The blend, and each member's weight in it."""
    held_out = np.array([fit.out_of_fold for fit in fits]).T
    # The last row holds the weights' sum to 1.
    firmness = 100 * np.sqrt(len(job.y)) * (job.y.std() or 1)
    best = nnls(
        np.r_[held_out - job.y[:, None], np.full((1, len(fits)), firmness)], np.r_[0 * job.y, firmness]
    )[0]
    trust = len(job.y) / (len(job.y) + EVIDENCE_ROWS)
    weights = trust * best / best.sum() + (1 - trust) / len(fits)
    weights = np.where(weights < LEAST_WEIGHT, 0, weights).round(3)
    weights /= weights.sum()
    parts: list[Compiled] = []
    for member, fit, weight in zip(members, fits, weights, strict=True):
        columns = np.arange(job.X.shape[1])[_columns(member.model, job)]
        if weight:
            parts.append(fit.compiled if len(columns) == job.X.shape[1] else Columns(fit.compiled, columns))
    return Blend(parts, weights[weights > 0]), weights


def choose_transform(features: NDArray[np.float32], y: NDArray[np.float64]) -> Transform:
    """The logarithm, unless a linear fit is clearly more likely on another scale (Box and Cox 1964)."""
    if y.min() < 0 or not np.ptp(y):
        return Transform()
    inputs = np.c_[np.ones(len(y)), features[:, : max(1, len(y) // 10)]]

    def likelihood(transform: Transform) -> float:
        scaled = transform.forward(y)
        residuals = scaled - inputs @ np.linalg.lstsq(inputs, scaled, rcond=1e-6)[0]
        slopes = (transform.power or 1) * (y + logarithm.shift) ** (transform.power - 1)
        preference = LOG_PREFERENCE * (transform.power == 0)
        return float(np.log(slopes).mean() - np.log(residuals.std() + 1e-30) + preference)

    logarithm = Transform.fit("log", y)
    return max((logarithm, Transform.fit("sqrt", y), Transform()), key=likelihood)


def _columns(model: str, job: FitJob) -> slice:
    """`linear` is a line on the best correlated feature, which is hard to beat on a small table."""
    if model != "linear":
        return slice(None)
    best = int(np.abs(correlations(job.X, job.y)).argmax())
    return slice(best, best + 1)
