import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds

import wqscale as wq
from wqscale.swarm import Search, SearchSettings, Space

SWARMS = ["default", "original", "levy", "annealed", "random"]
MIXED = {
    "rate": {"low": 1e-4, "high": 1, "log": True},
    "depth": {"low": 1, "high": 12, "integer": True},
    "kind": list("abcdef"),
}


def finish(loss, space, seed=0, start=None, **keys):
    search = Search(Space(space), SearchSettings(**keys), seed, start=start)
    while candidates := search.ask():
        search.tell([loss(**candidate) for candidate in candidates])
    return search.history


def tuning_loss(rate, depth, kind):
    return (np.log10(rate) + 1.3) ** 2 + (depth - 9) ** 2 / 10 + "cfadbe".index(kind) / 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", SWARMS)
@settings(max_examples=12)
@given(
    st.lists(st.floats(-1e30, 1e30) | st.sampled_from([np.nan, np.inf]), min_size=1, max_size=9),
    st.integers(1, 40),
    st.none() | st.integers(3, 9),
)
def test_any_losses_spend_the_budget_on_distinct_candidates(method, losses, budget, birds):
    answers = iter(losses * budget)
    history = finish(lambda **_: next(answers), MIXED, method=method, max_evals=budget, birds=birds)
    assert len({str(params) for params, _ in history}) == len(history) == budget
    assert all(1e-4 <= params["rate"] <= 1 for params, _ in history)


@pytest.mark.parametrize("method", SWARMS)
def test_a_small_space_ends_without_repeats(method):
    history = finish(lambda a, b: a, {"a": [1, 2, 3, 4], "b": list("xyz")}, method=method, seconds=1e6)
    assert len({str(params) for params, _ in history}) == len(history) <= 12
    assert len(history) == 12 or method not in ("default", "random")


@pytest.mark.parametrize("birds", [5, 70])
def test_iterations_move_every_bird(birds):
    history = finish(
        lambda x, y: x * y, {name: {"low": 1, "high": 2} for name in "xy"}, birds=birds, iterations=2
    )
    assert 2 * birds < len(history) <= 3 * birds


def test_none_evaluates_the_defaults():
    assert finish(lambda: 3.0, MIXED, method="none") == [({}, 3.0)]


def test_the_start_goes_first():
    start = {"rate": 0.03, "depth": 40, "kind": "e", "other": 1}
    assert finish(tuning_loss, MIXED, start=start, max_evals=5)[0][0] == {
        "rate": 0.03,
        "depth": 12,
        "kind": "e",
    }


@pytest.mark.parametrize("budget", [20, 60])
def test_the_default_beats_random_search_on_small_budgets(budget):
    def typical(method):
        runs = [finish(tuning_loss, MIXED, seed, method=method, max_evals=budget) for seed in range(9)]
        return np.median([min(loss for _, loss in history) for history in runs])

    assert typical("default") < typical("random") / 2


def test_the_default_is_indifferent_to_the_origin_and_the_original_is_not():
    def path(method, shift):
        bounds = [(shift - 5, shift + 5)] * 3
        return (
            wq.swarm.minimize(lambda x: ((x - shift - 1) ** 2).sum(), bounds, 24, method=method).points
            - shift
        )

    np.testing.assert_allclose(path("default", 0), path("default", 64), atol=1e-5)
    assert not np.allclose(path("original", 0), path("original", 64), atol=0.1)


def test_hundreds_of_dimensions():
    target = np.random.default_rng(99).uniform(-1, 1, 200)
    ours, blind = (
        wq.swarm.minimize(
            lambda x: ((x - target) ** 2).sum(), [(-1, 1)] * 200, 200, method=method, batch=None
        )
        for method in ("default", "random")
    )
    assert ours.fun < 0.7 * blind.fun


def test_minimize_finds_a_minimum_beside_failures():
    def f(x):
        return np.sqrt(x[0] - 1 if x[0] > 1 else None) * 0 + ((x - [2, -3]) ** 2).sum()

    best = wq.swarm.minimize(f, Bounds([-5, -5], [5, 5]), max_evals=120)
    assert best.x == pytest.approx([2, -3], abs=0.01)
    assert best.fun == f(best.x) and best.nfev == 120
    assert (np.isnan(best.values) == (best.points[:, 0] <= 1)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": (0, 1)}, "pair for each"),
        ({"bounds": []}, "pair for each"),
        ({"bounds": [(0, 1), (3, 2)]}, r"x\[1\].*swap"),
        ({"max_evals": 0}, "max_evals"),
        ({"x0": [1, 2]}, "x0 needs 1"),
        ({"method": "none"}, "bounds"),
        ({"bird": 5}, "did you mean 'birds'"),
    ],
)
def test_minimize_names_a_mistake(arguments, message):
    with pytest.raises(wq.InputError, match=message):
        wq.swarm.minimize(sum, **{"bounds": [(0, 1)], **arguments})
