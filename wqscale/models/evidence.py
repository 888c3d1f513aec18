"""The plain tables that say how a model was made."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.models.learning import Lesson, Member
from wqscale.models.metrics import score
from wqscale.models.rows import Rows
from wqscale.models.selection import correlations
from wqscale.models.splits import Split
from wqscale.models.validation import locations

Record = dict[str, Any]

SHOWN_CANDIDATES = 30
IMPORTANCE_ROWS, IMPORTANCE_VALUES = 2000, 512_000
"""Each feature is predicted with all the others, so past 256 features fewer rows are used."""


def importance(lesson: Lesson, seed: int) -> NDArray[np.float64]:
    """Each feature's share of the change in the model's output when it is shuffled among the samples."""
    random = np.random.default_rng(seed)
    inputs = lesson.inputs()
    # A small table is repeated, which averages over several shuffles.
    count = min(IMPORTANCE_ROWS, IMPORTANCE_VALUES // inputs.shape[1])
    inputs = np.ascontiguousarray(inputs[np.resize(random.permutation(len(inputs)), count)].T)
    predict = lesson.learned.compiled.predict
    usual, changes = predict(inputs), []
    shuffled = inputs.copy()
    for feature, values in enumerate(inputs):
        shuffled[feature] = random.permutation(values)
        changes.append(np.sqrt(np.mean(np.nan_to_num(predict(shuffled) - usual) ** 2, dtype=np.float64)))
        shuffled[feature] = values
    return np.array(changes) / (sum(changes) or 1)


def training_evidence(
    rows: Rows, split: Split, lessons: Mapping[str, Lesson], weights: Mapping[str, NDArray[np.float64]]
) -> dict[str, pd.DataFrame]:
    """`lessons` are the final models by label, and `weights` their features' importance."""
    records: dict[str, list[Record]] = {}
    for label, lesson in lessons.items():
        own = {
            "training_scores": [{"scored_on": "training rows", **score(rows.y, lesson.predict())}],
            "features": list(_features(lesson, rows, weights[label])),
        }
        for member in lesson.members:
            for title, record in _member_records(member):
                own.setdefault(title, []).append({"member": member.name, **record})
        for title, found in own.items():
            records.setdefault(title, []).extend({"model": label, **record} for record in found)
    tested = np.isin(np.arange(len(rows)), np.concatenate([test for _, test in split.folds]))
    tables = {title: pd.DataFrame(found) for title, found in records.items()}
    tables["samples"] = locations(rows.context).assign(observed=rows.y, held_out=tested)
    tables["left_out"] = locations(rows.left_out).assign(reason=rows.left_out["reason"].to_numpy())
    return {title: table for title, table in tables.items() if len(table)}


def _features(lesson: Lesson, rows: Rows, weights: NDArray[np.float64]) -> Iterator[Record]:
    """The chosen features, then the best correlated of the rest."""
    r = correlations(lesson.design.matrix, lesson.learned.transform.forward(rows.y))
    chosen = dict(zip(lesson.columns.tolist(), weights, strict=True))
    for column in dict.fromkeys(
        [*chosen, *np.argsort(-np.abs(r), kind="stable")[:SHOWN_CANDIDATES].tolist()]
    ):
        yield {
            "feature": lesson.design.features.names[column],
            "correlation": r[column],
            "chosen": column in chosen,
            "importance": chosen.get(column, np.nan),
        }


def _member_records(member: Member) -> Iterator[tuple[str, Record]]:
    fitted, search = member.fitted, member.fitted.search
    yield "members", {"weight": member.weight, "loss": fitted.loss, "params": _text(fitted.params)}
    for record in fitted.details.get("scores", []):
        used = record["level"] == "second" and record["model"] == fitted.details["second_level"]
        yield (
            "stack",
            {"part": record["model"], "level": record["level"], "loss": record["loss"], "used": used},
        )
    for part, mae in fitted.details.get("mae", {}).items():
        yield "coupling", {"part": part, "mae": mae, "weight": fitted.details["weights"][part]}
    if search is None:
        return
    losses = np.array([loss for _, loss in search.history], np.float64)
    best = np.fmin.accumulate(losses)
    # A search of thousands is drawn as well from the evaluations that improved it, and its last.
    improved = ~(np.diff(best, prepend=np.inf) >= 0)
    for index in (
        range(len(losses)) if len(losses) <= 200 else sorted({*np.flatnonzero(improved), len(losses) - 1})
    ):
        yield "convergence", {"evaluation": index + 1, "loss": losses[index], "best": best[index]}
    for level in search.levels or []:
        yield "orthogonal", {**level, "level": str(level["level"])}
    if search.confirmation:
        runs = [(params, loss, False) for params, loss in search.history if params != search.confirmation[0]]
        for params, loss, confirming in [*runs, (*search.confirmation, True)]:
            yield "orthogonal_runs", {"params": _text(params), "loss": loss, "confirming": confirming}


def _text(params: Mapping[str, Any]) -> str:
    return json.dumps(params, default=str)
