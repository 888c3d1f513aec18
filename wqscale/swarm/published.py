"""Sparrow search as printed (Xue and Shen 2020, doi:10.1080/21642583.2019.1708830), and two variants.

Several moves shrink the coordinates themselves, so all three are drawn to the origin.
"""

import math
from collections.abc import Callable
from itertools import count, islice

import numpy as np

from wqscale.swarm.plan import Plan, Steps

BETA = 1.5
SIGMA = (
    math.gamma(1 + BETA)
    * math.sin(math.pi * BETA / 2)
    / (math.gamma((1 + BETA) / 2) * BETA * 2 ** ((BETA - 1) / 2))
) ** (1 / BETA)
EPSILON = 1e-50
LARGEST_EXPONENT = 500
TIMED_HORIZON = 100
"""The T of the equations when only seconds end the search."""
CHAOS = (4.0, 53.0)
"""The weights of the logistic and the fraction map."""


def original(plan: Plan) -> Steps:
    flock = Flock(plan)
    yield from flock.settle(plan.uniform(flock.size))
    for _ in flock.iterations():
        yield from flock.forage(lambda: flock.best)


def levy(plan: Plan) -> Steps:
    """LSSA: the better half of random birds and their opposites, and scouts on Lévy flights."""
    flock = Flock(plan)
    birds = plan.uniform(flock.size)
    yield from flock.settle(np.vstack([birds, plan.space.low + plan.space.high - birds]))
    shape = flock.scouts, len(plan.space)
    for _ in flock.iterations():
        yield from flock.forage(lambda: 0.01 * levy_steps(plan.rng, shape) * flock.best)


def annealed(plan: Plan) -> Steps:
    """ISSA: a chaotic start, and a guiding best that annealing may trade for its perturbed opposite."""
    flock, rng, low, high = Flock(plan), plan.rng, plan.space.low, plan.space.high
    yield from flock.settle(low + chaotic(rng, flock.size, len(low)) * (high - low))
    guide = Guide(flock.best, flock.losses)
    for iteration in flock.iterations():
        yield from flock.forage(lambda: guide.follow(flock.best, flock.losses.min()))
        best = guide.follow(flock.best, flock.losses.min())
        candidate = perturbed(best, low, high, rng.random(len(low)), iteration, flock.horizon).clip(low, high)
        (loss,) = yield candidate[None]
        guide.consider(candidate, loss, rng.random(), plan.settings.cooling)
        flock.keep_better(np.array([flock.losses.argmin()]), candidate[None], np.array([loss]))


class Flock:
    """Birds that each keep their better position."""

    positions: np.ndarray
    losses: np.ndarray

    def __init__(self, plan: Plan) -> None:
        settings = plan.settings
        self.plan = plan
        self.size = settings.birds or int(min(20, max(5, plan.budget / 5)))
        self.producers = min(self.size - 1, max(1, round(settings.producers * self.size)))
        self.scouts = max(1, round(settings.scouts * self.size))
        affordable = (plan.budget - self.size) / (self.size + self.scouts)
        self.horizon = settings.iterations or (
            max(1, math.ceil(affordable)) if math.isfinite(affordable) else TIMED_HORIZON
        )

    @property
    def best(self) -> np.ndarray:
        return self.positions[self.losses.argmin()].copy()

    def iterations(self) -> "islice[int]":
        return islice(count(1), self.plan.settings.iterations)

    def settle(self, positions: np.ndarray) -> Steps:
        self.positions, self.losses = positions, (yield positions)
        self._rank()

    def forage(self, refuge: Callable[[], np.ndarray]) -> Steps:
        """One iteration: the producers move, then the scroungers, then the scouts, who fly to `refuge()`."""
        rng, birds, leaders = self.plan.rng, np.arange(self.size), self.producers
        self._rank()
        safe = rng.random() < self.plan.settings.safety
        yield from self._try(birds[:leaders], produce(self.positions[:leaders], safe, self.horizon, rng))

        producer = self.positions[self.losses[:leaders].argmin()]
        moved = scrounge(self.positions[leaders:], birds[leaders:] + 1, producer, self.positions[-1], rng)
        yield from self._try(birds[leaders:], moved)

        scouts = rng.choice(self.size, self.scouts, replace=False)
        yield from self._try(scouts, scout(self.positions, self.losses, scouts, refuge(), rng))

    def keep_better(self, birds: np.ndarray, moved: np.ndarray, losses: np.ndarray) -> None:
        better = losses < self.losses[birds]
        self.positions[birds[better]], self.losses[birds[better]] = moved[better], losses[better]

    def _try(self, birds: np.ndarray, moved: np.ndarray) -> Steps:
        moved = moved.clip(self.plan.space.low, self.plan.space.high)
        self.keep_better(birds, moved, (yield moved))

    def _rank(self) -> None:
        order = np.argsort(self.losses, kind="stable")[: self.size]
        self.positions, self.losses = self.positions[order], self.losses[order]


class Guide:
    """The position that the scouts of `annealed` take for the best, which may be a worse one."""

    def __init__(self, position: np.ndarray, losses: np.ndarray) -> None:
        finite = losses[np.isfinite(losses)]
        self.position = position
        self.loss = self.record = float(losses.min())
        self.temperature = float(np.ptp(finite)) if len(finite) else 0.0

    def follow(self, best: np.ndarray, loss: float) -> np.ndarray:
        """Move to the flock's best if that is a new record, and return the guiding position."""
        if loss < self.record:
            self.position, self.loss, self.record = best, float(loss), float(loss)
        return self.position

    def consider(self, candidate: np.ndarray, loss: float, chance: float, cooling: float) -> None:
        """Accept a worse candidate with probability exp(-delta / temperature), then cool."""
        if float(loss) - self.loss < -self.temperature * math.log(1 - chance):
            self.position, self.loss = candidate, float(loss)
        self.temperature *= cooling


def produce(ranked: np.ndarray, safe: bool, horizon: int, rng: np.random.Generator) -> np.ndarray:
    """x exp(-i / (a T)) while it is safe, else x + Q."""
    if not safe:
        return ranked + rng.normal(size=(len(ranked), 1))
    ranks = np.arange(1, len(ranked) + 1)[:, None]
    return ranked * np.exp(-ranks / ((1 - rng.random((len(ranked), 1))) * horizon))


def scrounge(
    positions: np.ndarray,
    ranks: np.ndarray,
    producer: np.ndarray,
    worst: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Q exp((x_worst - x) / i^2) for the hungry half of the flock; x_p + mean(A |x - x_p|) for the rest."""
    exponents = np.minimum((worst - positions) / ranks[:, None] ** 2, LARGEST_EXPONENT)
    hungry = rng.normal(size=(len(ranks), 1)) * np.exp(exponents)
    signs = rng.choice([-1, 1], positions.shape)
    following = producer + (signs * np.abs(positions - producer)).mean(axis=1, keepdims=True)
    return np.where(ranks[:, None] > ranks[-1] / 2, hungry, following)


def scout(
    flock: np.ndarray, losses: np.ndarray, scouts: np.ndarray, refuge: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """refuge + b |x - refuge|, but for the best bird x + K |x - x_worst| / (f - f_worst + epsilon)."""
    positions, worst = flock[scouts], losses.argmax()
    fleeing = refuge + rng.normal(size=positions.shape) * np.abs(positions - refuge)
    lead = losses.min() - losses[worst] if np.isfinite(losses.min()) else 0.0
    steps = rng.uniform(-1, 1, (len(scouts), 1)) * np.abs(positions - flock[worst]) / (lead + EPSILON)
    return np.where(losses[scouts, None] > losses.min(), fleeing, positions + steps)


def levy_steps(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Mantegna's heavy-tailed steps: r1 sigma / |r2|^(1 / beta), with normal r1 and r2."""
    return rng.normal(size=shape) * SIGMA / np.abs(rng.normal(size=shape)) ** (1 / BETA)


def chaotic(rng: np.random.Generator, birds: int, dimensions: int) -> np.ndarray:
    """Points in the unit cube, from orbits of a two-dimensional sine of the logistic and fraction maps."""
    logistic, fraction = CHAOS
    x, y = rng.random((2, dimensions))
    points = np.empty((birds, dimensions))
    for bird in range(birds):
        x = np.sin(np.pi * (logistic * x * (1 - x) + fraction / (y**2 + 0.1)))
        y = np.sin(np.pi * (logistic * y * (1 - y) + fraction / (x**2 + 0.1)))
        points[bird] = np.arccos(x) / np.pi  # a sine lingers near its extremes; its angle does not
    return points


def perturbed(
    best: np.ndarray, low: np.ndarray, high: np.ndarray, r: np.ndarray, iteration: int, horizon: int
) -> np.ndarray:
    """x' + b1 (x_best - x'), where x' = ub + r (lb - x_best) and b1 = ((T - t) / T)^t."""
    opposite = high + r * (low - best)
    return opposite + (max(0, horizon - iteration) / horizon) ** iteration * (best - opposite)
