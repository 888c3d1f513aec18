from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wqscale.core.errors import InputError
from wqscale.swarm import SearchSettings, Space
from wqscale.swarm.arrays import orthogonal_array
from wqscale.swarm.driver import Problem, solve

FOREST = {"trees": [100, 200, 300, 400, 500], "depth": [10, 20, 50, 70, 100], "share": [10, 30, 50, 70, 90]}
UNIT = {"low": 0, "high": 1}


def run(loss, space, **settings):
    def evaluate(_, candidates):
        return [loss(**candidate) for candidate in candidates]

    return solve([Problem(evaluate, None, Space(space), SearchSettings(**settings), 0, 30)])[0]


def pair_counts(array, levels):
    for one, other in combinations(range(len(levels)), 2):
        counts = np.zeros((levels[one], levels[other]))
        np.add.at(counts, (array[:, one], array[:, other]), 1)
        yield counts


@pytest.mark.parametrize(
    ("runs", "levels"),
    [
        (4, [2] * 3),
        (8, [2] * 7),
        (9, [3] * 4),
        (12, [2] * 11),
        (16, [2] * 15),
        (16, [4] * 5),
        (18, [2] + [3] * 7),
        (25, [5] * 6),
        (27, [3] * 13),
        (49, [7] * 8),
        (50, [5] * 11 + [2]),
        (64, [8] * 9),
        (81, [9] * 10),
        (98, [7] * 15),
    ],
)
def test_the_usual_arrays_are_balanced(runs, levels):
    array = orthogonal_array(levels)
    assert array.shape == (runs, len(levels))
    assert all(np.ptp(counts) == 0 for counts in pair_counts(array, levels))


@given(st.lists(st.integers(1, 7), min_size=2, max_size=13))
def test_factors_of_mixed_levels_stay_independent(levels):
    for counts in pair_counts(orthogonal_array(levels), levels):
        assert counts.min() > 0
        np.testing.assert_array_equal(counts * counts.sum(), np.outer(counts.sum(axis=1), counts.sum(axis=0)))


def test_the_confirming_run_finds_a_best_that_the_array_lacks():
    result = run(
        lambda trees, depth, share: abs(trees - 300) / 10 + abs(depth - 70) + abs(share - 30),
        FOREST,
        method="orthogonal",
    )
    best = {"trees": 300, "depth": 70, "share": 30}
    assert len(result.history) == 26
    assert result.history[-1] == result.confirmation == (result.params, result.loss) == (best, 0)
    assert {row["factor"]: row["level"] for row in result.levels if row["best"]} == best
    for row in result.levels:
        losses = [loss for params, loss in result.history[:25] if params[row["factor"]] == row["level"]]
        assert (row["runs"], row["loss"]) == (5, pytest.approx(np.mean(losses)))


def test_a_confirming_run_that_disappoints_is_not_chosen():
    def loss(trees, depth, share):
        return abs(trees - 300) / 10 + abs(depth - 70) + abs(share - 30) or 99

    result = run(loss, FOREST, method="orthogonal", max_evals=26)
    assert result.confirmation[1] == 99 > result.loss


def test_a_level_that_mostly_fails_is_not_the_best():
    result = run(
        lambda a, b: np.nan if a == 0 and b else a + b, {"a": [0, 1, 2], "b": [0, 1, 2]}, method="orthogonal"
    )
    assert [row["level"] for row in result.levels if row["best"]] == [1, 0]


def test_the_array_fits_the_budget_or_is_refused():
    assert len(run(lambda **x: 1, dict.fromkeys("abc", UNIT), method="orthogonal", max_evals=12).levels) == 9
    with pytest.raises(InputError, match=r"L25 .* max_evals of 26"):
        run(lambda **x: 1, FOREST, method="orthogonal", max_evals=20)


def test_a_grid_takes_every_combination():
    result = run(lambda **x: 1, FOREST, method="grid")
    assert [tuple(params.values()) for params, _ in result.history] == list(product(*FOREST.values()))
    result = run(lambda c: c, {"c": {"low": 0.03, "high": 30, "log": True}}, method="grid", levels=4)
    assert [loss for _, loss in result.history] == [0.03, 0.3, 3, 30]


def test_a_huge_grid_is_refused_or_sampled():
    space = {f"w{i}": UNIT for i in range(200)}
    with pytest.raises(InputError, match="set max_evals"):
        run(lambda **x: 1, space, method="grid")
    points = np.array(
        [[*params.values()] for params, _ in run(lambda **x: 1, space, method="grid", max_evals=40).history]
    )
    assert points.shape == (40, 200) and np.ptp(points, axis=0).min() == 1
