"""Held-out predictions of the models and the baselines, and what they show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.models.arrays import Index, Values
from wqscale.models.baselines import MEDIAN, POSITION, PositionAndSeason, published
from wqscale.models.interval import Interval
from wqscale.models.learning import Lesson
from wqscale.models.metrics import score
from wqscale.models.model import SCORE_COLUMNS
from wqscale.models.rows import PLACE_COLUMNS, Rows
from wqscale.models.splits import Split, Splitter
from wqscale.models.transform import Transform
from wqscale.models.verdict import RIVALS, judge

COVERAGE_PARTS = 10


@dataclass(eq=False)
class Validation:
    """Every array runs through the test rows of one fold after another."""

    rows: Rows
    split: Split
    scale: Transform
    """On which errors are compared and intervals are even."""
    models: Mapping[str, Values]
    baselines: Mapping[str, Values]
    failed: frozenset[str] = frozenset()
    """Models that did no better than the median on separate samples. Any other is preferred to them."""

    @classmethod
    def of(
        cls,
        rows: Rows,
        splitter: Splitter,
        split: Split,
        lessons: Mapping[str, Sequence[Lesson]],
        scale: Transform,
        glint: str,
    ) -> "Validation":
        """`lessons` holds, under each label, the model that each fold's training side gave."""
        tests = [test for _, test in split.folds]
        models = {
            label: np.concatenate([lesson.predict(test) for lesson, test in zip(each, tests, strict=True)])
            for label, each in lessons.items()
        }
        baselines = {MEDIAN: np.concatenate([np.full(len(b), np.median(rows.y[a])) for a, b in split.folds])}
        if (position := PositionAndSeason(rows.context)).knows_anything:
            scaled = scale.forward(rows.y)
            guesses = [position.predict(scaled[a], a, b, splitter.inner(a)) for a, b in split.folds]
            baselines[POSITION] = scale.inverse(np.concatenate(guesses).clip(scaled.min(), scaled.max()))
        baselines |= {name: values[np.concatenate(tests)] for name, values in published(rows, glint).items()}
        return cls(rows, split, scale, models, baselines)

    @cached_property
    def tested(self) -> Index:
        return np.concatenate([test for _, test in self.split.folds])

    @cached_property
    def observed(self) -> Values:
        return self.rows.y[self.tested]

    @cached_property
    def best(self) -> str:
        return min(self.models, key=lambda label: (label in self.failed, self._error(self.models[label])))

    def interval(self, label: str, among: Any = slice(None)) -> Interval | None:
        predicted = self.models[label][among]
        answered = np.isfinite(predicted)
        return Interval.calibrate(self.observed[among][answered], predicted[answered], self.scale)

    def verdict(self, label: str) -> tuple[str, str]:
        context = self.rows.context
        verdict, reason = judge(
            self._errors(self.models[label]),
            {name: self._errors(values) for name, values in self.baselines.items() if name in RIVALS},
            self.split.groups[self.tested],
            samples=len(np.unique(self.tested)),
            group_name=self.split.group_name,
            one_survey=self.split.one_survey,
            quantity=self.rows.quantity,
        )
        if self.split.kind == "random" and "date" in context and context["date"].nunique() > 1:
            reason += " A random split shares dates with the training rows, so expect worse on new dates."
        rival = min(self.baselines, key=lambda name: self._error(self.baselines[name]))
        if rival not in RIVALS and self._error(self.baselines[rival]) < self._error(self.models[label]):
            reason += f" The published {rival} does better, without training."
        if label in self.failed:
            reason += " On the validation samples it does no better than the training median."
        return verdict, reason

    def predictions(self, target: str) -> pd.DataFrame:
        folds = np.repeat(np.arange(len(self.split.folds)), [len(test) for _, test in self.split.folds])
        where = locations(self.rows.context.iloc[self.tested]).assign(fold=folds)
        tables = []
        for label, predicted in {**self.models, **self.baselines}.items():
            low, high = self._honest_bounds(label) if label in self.models else (np.nan, np.nan)
            own = {"observed": self.observed, "predicted": predicted, "low": low, "high": high}
            tables.append(pd.DataFrame({"target": target, "model": label, **own}).join(where))
        return pd.concat(tables, ignore_index=True)

    def scores(self, predictions: pd.DataFrame) -> pd.DataFrame:
        table = scores_by(predictions, ["target", "model"])
        labels = table["model"]
        return table.assign(
            selected=labels == self.best,
            verdict=[self.verdict(label)[0] if label in self.models else None for label in labels],
            role=np.where(labels.isin(list(self.models)), "model", "baseline"),
            groups=len(np.unique(self.split.groups[self.tested])),
        )[list(SCORE_COLUMNS)]

    def _honest_bounds(self, label: str) -> tuple[Values, Values]:
        """Each row's interval as calibrated on other groups' errors, so that coverage is a measurement."""
        low, high = np.full((2, len(self.tested)), np.nan)
        for part in self._parts():
            if interval := self.interval(label, ~part):
                low[part], high[part] = interval.bounds(self.models[label][part])
        return low, high

    def _parts(self) -> Iterator[NDArray[np.bool_]]:
        groups = self.split.groups[self.tested]
        numbers = (
            np.unique(groups if np.ptp(groups) else self.tested, return_inverse=True)[1] % COVERAGE_PARTS
        )
        return (numbers == number for number in np.unique(numbers))

    def _errors(self, predicted: Values) -> Values:
        """A missing prediction counts as the median, and one near zero as half the lowest sample."""
        predicted = np.where(np.isfinite(predicted), predicted, self.baselines[MEDIAN])
        if self.scale.power == 0:
            predicted = np.maximum(predicted, self.rows.y.min() / 2)
        return self.scale.forward(predicted) - self.scale.forward(self.observed)

    def _error(self, predicted: Values) -> float:
        return float(np.mean(self._errors(predicted) ** 2))


def locations(context: pd.DataFrame) -> pd.DataFrame:
    """Each row's label in the match-ups, and when and where it was sampled, as a table of plain types."""
    table = context[[name for name in PLACE_COLUMNS if name in context]].reset_index(drop=True)
    for name in {"site", "waterbody"} & set(table):
        table[name] = table[name].astype(str).astype(object).where(table[name].notna().to_numpy(), None)
    labels = context.index if context.index.dtype.kind == "i" else [str(label) for label in context.index]
    return table.assign(row=np.asarray(labels, None if context.index.dtype.kind == "i" else object))


def scores_by(predictions: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The metrics and the intervals' coverage for each group of a table of predictions."""
    found = []
    for labels, part in predictions.groupby(keys, sort=False):
        observed, low, high = (part[name].to_numpy() for name in ("observed", "low", "high"))
        inside = ((low <= observed) & (observed <= high))[np.isfinite(low)]
        coverage = {"coverage": inside.mean() if len(inside) else np.nan}
        found.append(dict(zip(keys, labels, strict=True)) | score(observed, part["predicted"]) | coverage)
    return pd.DataFrame(found)
