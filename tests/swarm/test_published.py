"""Each move against its equation, with the random numbers drawn again from the same seed."""

import math

import numpy as np
import pytest
from numpy.random import default_rng
from scipy import stats

from wqscale.swarm import SearchSettings, Space, published
from wqscale.swarm.plan import Plan

FLOCK = default_rng(1).uniform(-3, 3, (10, 3))


def begin(method, low=-4, high=6, **settings):
    space = Space({name: {"low": low, "high": high} for name in "abc"})
    return method(Plan(space, SearchSettings(**settings), default_rng(0), 300))


def distance(positions):
    return ((positions - 2) ** 2).sum(axis=1)


def test_producers():
    a, q = 1 - default_rng(0).random(2), default_rng(0).normal(size=2)
    safe, alarmed = (published.produce(FLOCK[:2], safe, 50, default_rng(0)) for safe in (True, False))
    for i in 1, 2:
        assert safe[i - 1] == pytest.approx(FLOCK[i - 1] * math.exp(-i / (a[i - 1] * 50)))
        assert alarmed[i - 1] == pytest.approx(FLOCK[i - 1] + q[i - 1])


def test_scroungers():
    moved = published.scrounge(FLOCK[2:], np.arange(3, 11), FLOCK[0], FLOCK[9], default_rng(0))
    rng = default_rng(0)
    draws = rng.normal(size=8), rng.choice([-1, 1], (8, 3))
    for i, x, new, q, signs in zip(range(3, 11), FLOCK[2:], moved, *draws, strict=True):
        following = FLOCK[0] + abs(x - FLOCK[0]) @ np.linalg.pinv(signs[None])
        assert new == pytest.approx(q * np.exp((FLOCK[9] - x) / i**2) if i > 5 else following)


def test_scouts():
    other, best = published.scout(FLOCK, np.arange(10.0), np.array([4, 0]), FLOCK[0], default_rng(0))
    rng = default_rng(0)
    b, k = rng.normal(size=(2, 3)), rng.uniform(-1, 1, 2)
    assert other == pytest.approx(FLOCK[0] + b[0] * abs(FLOCK[4] - FLOCK[0]))
    assert best == pytest.approx(FLOCK[0] + k[1] * abs(FLOCK[0] - FLOCK[9]) / (0 - 9))


def test_roles_move_in_turn_and_birds_keep_their_better_position():
    steps = begin(published.original, birds=10, iterations=3, safety=1)
    start = next(steps)
    leaders, sizes = start[np.argsort(distance(start))[:2]], []
    moved = steps.send(distance(start))
    with pytest.raises(StopIteration):
        while True:
            if len(sizes) % 3 == 0:  # every move is refused, so the producers shrink the same positions
                shrinkage = moved / leaders
                assert shrinkage.std(axis=1) == pytest.approx(0) and (abs(shrinkage) < 1).all()
            sizes.append(len(moved))
            moved = steps.send(np.full(len(moved), 1e9))
    assert sizes == [2, 8, 2] * 3


def test_levy_starts_from_the_better_half_of_birds_and_opposites():
    steps = begin(published.levy, birds=10, safety=1, producers=0.9, iterations=1000)
    start = next(steps)
    assert start[:10] + start[10:] == pytest.approx(np.full((10, 3), -4 + 6))
    shrinkage = steps.send(distance(start)) / start[np.argsort(distance(start))[:9]]
    assert shrinkage.std(axis=1) == pytest.approx(0)


def test_levy_steps_have_mantegnas_scale_and_tail():
    assert round(published.SIGMA, 4) == 0.6966
    sizes = abs(published.levy_steps(default_rng(0), (400_000,)))
    assert (sizes > 5).sum() / (sizes > 20).sum() == pytest.approx(4**1.5, rel=0.1)


@pytest.mark.parametrize(("method", "centre"), [(published.original, 100), (published.levy, 0)])
def test_levy_scouts_scatter_about_a_shrunken_best(method, centre):
    """Far from the origin, flights about L x_best nearly all end on a bound; flights about x_best do not."""
    steps = begin(method, low=99, high=101, birds=200, scouts=1)
    moved = next(steps)
    for _ in range(3):
        moved = steps.send(abs(moved - 100).sum(axis=1))
    assert (np.isin(moved, [99, 101]).mean() > 0.95) == (centre == 0)


def test_the_chaotic_start_is_even_and_uncorrelated():
    points = published.chaotic(default_rng(0), 3000, 3)
    assert max(stats.kstest(column, "uniform").statistic for column in points.T) < 0.04
    assert abs(np.corrcoef(np.hstack([points[1:], points[:-1]]).T) - np.eye(6)).max() < 0.07


def test_the_perturbed_best():
    best, low, high, r = np.array([[2.0], [-4], [6], [0.5]])
    assert published.perturbed(best, low, high, r, 2, 4) == 3 + 0.25 * (2 - 3)
    assert published.perturbed(best, low, high, r, 4, 4) == 3


def test_annealing_accepts_a_worse_guide_with_the_metropolis_probability():
    accepted = []
    for chance in np.linspace(0, 1, 1000, endpoint=False):
        guide = published.Guide(FLOCK[0], np.array([1.0, 5.0, np.inf]))
        guide.consider(FLOCK[1], 3.0, chance, cooling=0.9)
        accepted.append(guide.loss == 3)
    assert np.mean(accepted) == pytest.approx(math.exp(-2 / 4), abs=0.002)
    assert guide.temperature == pytest.approx(3.6)
    assert (guide.follow(FLOCK[0], 1.0) == FLOCK[1]).all()
    assert (guide.follow(FLOCK[2], 0.5) == FLOCK[2]).all()


def test_annealed_tries_one_more_candidate_in_each_iteration():
    steps = begin(published.annealed, birds=10)
    generations = [next(steps)]
    for _ in range(8):
        generations.append(steps.send(distance(generations[-1])))
    assert [len(each) for each in generations] == [10, 2, 8, 2, 1, 2, 8, 2, 1]
