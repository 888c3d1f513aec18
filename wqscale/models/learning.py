"""Making a recipe's model from some of the rows. No other row's value is looked at."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from wqscale.models import auto
from wqscale.models.arrays import Index
from wqscale.models.design import Design
from wqscale.models.fitting import FitJob, Fitted, fit_all
from wqscale.models.regressors.names import PRETRAINED
from wqscale.models.retrieval import Learned
from wqscale.models.selection import distinct, select
from wqscale.models.splits import FEWEST_TO_FIT, Splitter
from wqscale.models.transform import Transform

REACH = 2.0
"""`auto` gives values up to this factor beyond those of its samples."""
LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted regressor of a model."""

    name: str
    weight: float
    fitted: Fitted


@dataclass(frozen=True, eq=False)
class Lesson:
    """What was learned from one set of rows."""

    design: Design
    columns: Index
    """The candidates that were chosen."""
    learned: Learned
    members: list[Member]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self.design.features.names[column] for column in self.columns)

    def inputs(self, rows: Index | slice = slice(None)) -> NDArray[np.float32]:
        """`(row, feature)`"""
        return self.design.matrix[rows][:, self.columns]

    def predict(self, rows: Index | slice = slice(None)) -> NDArray[np.float64]:
        return self.learned.values(self.inputs(rows).T).astype(np.float64)


def learn(tasks: Sequence[tuple[Design, Index]], y: NDArray[np.float64], splitter: Splitter) -> list[Lesson]:
    """A model for each design and its training rows. All their searches advance together."""
    plans = [_Plan(design, train, y[train], splitter) for design, train in tasks]
    fits = iter(fit_all([job for plan in plans for job in plan.jobs]))
    return [plan.lesson(list(islice(fits, len(plan.jobs)))) for plan in plans]


class _Plan:
    def __init__(self, design: Design, train: Index, y: NDArray[np.float64], splitter: Splitter) -> None:
        recipe, candidates = design.recipe, design.matrix[train]
        self.design, self.is_auto = design, recipe.model == "auto"
        self.transform = _transform(design, candidates, y)
        self.limits = _limits(design, y)
        scaled = self.transform.forward(y)
        _, first, twin = np.unique(splitter.twins[train], return_index=True, return_inverse=True)
        if self.is_auto and len(first) >= FEWEST_TO_FIT:
            # A pixel counts once, however many soundings it holds.
            train, candidates = train[first], candidates[first]
            scaled = np.bincount(twin, scaled) / np.bincount(twin)
        self.columns = _columns(design, candidates, scaled, splitter.seed)
        self.job = FitJob(
            model=recipe.model,
            X=candidates[:, self.columns],
            y=scaled,
            folds=splitter.inner(train),
            params=recipe.params,
            search=recipe.search,
            seed=splitter.seed,
            loss=recipe.loss,
        )
        self.jobs = auto.member_jobs(self.job) if self.is_auto else [self.job]

    def lesson(self, fits: list[Fitted]) -> Lesson:
        if self.is_auto:
            compiled, weights = auto.blend(self.job, self.jobs, fits)
            members = [
                Member(j.model, float(w), fit) for j, w, fit in zip(self.jobs, weights, fits, strict=True)
            ]
        else:
            compiled, members = fits[0].compiled, [Member(self.design.recipe.model_name, 1.0, fits[0])]
        return Lesson(self.design, self.columns, Learned(compiled, self.transform, self.limits), members)


def _transform(design: Design, candidates: NDArray[np.float32], y: NDArray[np.float64]) -> Transform:
    kind = design.recipe.transform
    if design.recipe.model_name in PRETRAINED or (kind == "auto" and design.dictated):
        return Transform()
    if kind != "auto":
        return Transform.fit(kind, y)
    # Features that suit either scale, so that the choice favours neither.
    halfway = np.sqrt(y) if y.min() >= 0 else y
    return auto.choose_transform(candidates[:, distinct(candidates, halfway)], y)


def _columns(design: Design, candidates: NDArray[np.float32], y: NDArray[np.float64], seed: int) -> Index:
    if design.recipe.selection is not None:
        return select(candidates, y, design.recipe.selection, seed)
    return distinct(candidates, y) if design.chooses else np.arange(candidates.shape[1])


def _limits(design: Design, y: NDArray[np.float64]) -> tuple[float, float]:
    lowest, highest = float(y.min()), float(y.max())
    if design.recipe.model != "auto":
        return 0.0 if lowest >= 0 else -LARGEST, LARGEST
    if lowest >= 0:
        return lowest / REACH, highest * REACH
    margin = (highest - lowest) * (REACH - 1) / 2
    return lowest - margin, highest + margin
