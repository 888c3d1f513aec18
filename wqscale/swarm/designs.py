"""Searches whose candidates are laid out in advance: orthogonal, grid and random."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice, product
from typing import Any

import numpy as np

from wqscale.core.errors import InputError
from wqscale.swarm.arrays import orthogonal_array
from wqscale.swarm.plan import Plan, Steps

GRID_LIMIT = 100_000
USUAL_RUNS = 25
USUAL_BIRDS = 20


@dataclass(frozen=True)
class Analysis:
    """What an orthogonal design found."""

    levels: list[dict[str, Any]]
    """A row for each level of each factor: `factor`, `level`, its mean `loss`, `runs`, and `best`."""
    confirmation: tuple[dict[str, Any], float]
    """The best levels together, and the loss of that confirming run."""


def orthogonal(plan: Plan) -> Steps:
    """Run an orthogonal array, average the loss by factor level, and confirm the best levels together."""
    space = plan.space
    levels, array = _design(plan)
    losses = yield np.column_stack([each[column] for each, column in zip(levels, array.T, strict=True)])
    # Leaving failed runs out would flatter the levels that fail.
    losses = np.minimum(losses, max(losses[np.isfinite(losses)], default=0))
    rows, best = [], []
    for name, dimension, coordinates, column in zip(
        space.names, space.dimensions, levels, array.T, strict=True
    ):
        runs = np.bincount(column)
        means = np.bincount(column, losses) / runs
        winner = int(means.argmin())
        best.append(coordinates[winner])
        rows += [
            {
                "factor": name,
                "level": level,
                "loss": float(means[i]),
                "runs": int(runs[i]),
                "best": i == winner,
            }
            for i, level in enumerate(dimension.values(coordinates))
        ]
    (loss,) = yield np.array([best])
    return Analysis(
        rows, (space.candidates(np.array([best]))[0], float(loss) if loss < math.inf else math.nan)
    )


def _design(plan: Plan) -> tuple[list[np.ndarray], np.ndarray]:
    """The finest design that the budget allows, with one evaluation kept for the confirming run."""
    settings = plan.settings
    allowed = settings.max_evals or max(plan.default_evals, USUAL_RUNS + 1)
    for number in [settings.levels] if settings.levels else [5, 4, 3, 2]:
        levels = _levels(plan, number)
        array = orthogonal_array([len(each) for each in levels])
        if len(array) < allowed:
            return levels, array
    if settings.max_evals:
        raise InputError(
            f"the orthogonal array L{len(array)} and its confirming run need max_evals of {len(array) + 1}, "
            f"not {settings.max_evals}; raise it, or search fewer parameters or levels"
        )
    return levels, array


def grid_size(plan: Plan) -> int:
    return math.prod(len(each) for each in _grid_levels(plan))


def grid(plan: Plan) -> Steps:
    """Every combination of levels. A budget that may end it early takes them in random order."""
    levels, size, settings = _grid_levels(plan), grid_size(plan), plan.settings
    points: Iterable[Iterable[float]]
    if settings.seconds or size > (settings.max_evals or math.inf):
        points = _shuffled(levels, size, random.Random(int(plan.rng.integers(2**63))))
    elif size > GRID_LIMIT:
        raise InputError(
            f"the grid has more than {GRID_LIMIT:,} combinations; "
            "set max_evals to try a sample of them, or use the default search"
        )
    else:
        points = product(*levels)
    remaining = iter(points)
    while generation := list(islice(remaining, _generation_size(plan))):
        yield np.array(generation)


def _grid_levels(plan: Plan) -> list[np.ndarray]:
    """Lists in full, and from each range as many levels as the budget affords, from 2 to 20."""
    if plan.settings.levels:
        return _levels(plan, plan.settings.levels)
    space = plan.space
    affordable = (plan.settings.max_evals or plan.default_evals) / math.prod(
        space.sizes[space.listed].tolist()
    )
    ranges = max(1, int((~space.listed).sum()))
    return _levels(plan, int(np.clip(affordable ** (1 / ranges) + 1e-9, 2, 20)))


def _shuffled(levels: list[np.ndarray], size: int, rng: random.Random) -> Iterator[list[float]]:
    """A Fisher-Yates shuffle that stores only its swaps, as a grid may be far too large to list."""
    swapped: dict[int, int] = {}
    for drawn in range(size):
        pick = rng.randrange(drawn, size)
        number, swapped[pick] = swapped.get(pick, pick), swapped.get(drawn, drawn)
        point = []
        for each in levels:
            number, level = divmod(number, len(each))
            point.append(each[level])
        yield point


def at_random(plan: Plan) -> Steps:
    iterations = plan.settings.iterations
    for _ in range(iterations + 1) if iterations else count():
        yield plan.uniform(_generation_size(plan))


def _levels(plan: Plan, number: int) -> list[np.ndarray]:
    return [each.levels(number) for each in plan.space.dimensions]


def _generation_size(plan: Plan) -> int:
    """Large, since nothing is learnt in between, unless the clock or the iterations are being watched."""
    settings = plan.settings
    return settings.birds or (USUAL_BIRDS if settings.seconds or settings.iterations else 100)
