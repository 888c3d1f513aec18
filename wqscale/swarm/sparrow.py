"""Our own sparrow search. Every move is relative to birds, so no place in the space is favoured.

Producers forage around the best positions, scroungers follow them, and scouts fly far. Each bird looks at
many possible moves, and makes the one that a surrogate of the losses so far finds most promising.
"""

import math

import numpy as np

from wqscale.swarm.plan import Plan, Steps
from wqscale.swarm.published import levy_steps
from wqscale.swarm.space import keys_of
from wqscale.swarm.surrogate import MEMORY, Surrogate

PRODUCERS, SCOUTS = 0.4, 0.25
MOVES_PER_BIRD, MOVES_PER_GENERATION = 40, 800
REMEMBERED = 500
PATIENCE = 30
"""Generations without gain, beyond one for each dimension, after which the flock starts afresh."""
PRECISION = 1e-12
"""The share of a range below which positions are not told apart."""
MOST_CATEGORIES = 32
"""A longer list would swamp the surrogate with columns, and is searched by index."""


def sparrow(plan: Plan) -> Steps:
    settings, space = plan.settings, plan.space
    birds = settings.birds or (int(np.clip(plan.budget**0.5 / 2, 4, 16)) if plan.budget < math.inf else 8)
    first = birds if settings.iterations else int(max(birds, min(plan.budget / 3, 10 * len(space), 40)))
    positions = latin_hypercube(plan, first)
    if plan.start is not None:
        positions[0] = space.position(plan.start)
    flock, iteration = Flock(plan, birds), 0
    while iteration <= (settings.iterations or math.inf):
        flock.learn(positions, (yield positions))
        iteration += 1
        if flock.idle > PATIENCE + len(space):
            flock, positions = Flock(plan, birds), latin_hypercube(plan, first)
        else:
            positions = flock.move()


def latin_hypercube(plan: Plan, count: int) -> np.ndarray:
    space, rng = plan.space, plan.rng
    strata = rng.permuted(np.tile(np.arange(count), (len(space), 1)), axis=1).T
    return space.low + (strata + rng.random(strata.shape)) / count * (space.high - space.low)


class Flock:
    """The positions visited so far, best first, and the birds that move on from the best of them."""

    def __init__(self, plan: Plan, birds: int) -> None:
        self.plan, self.space, self.rng = plan, plan.space, plan.rng
        producers, scouts = max(1, round(PRODUCERS * birds)), max(1, round(SCOUTS * birds))
        self.roles = producers, birds - producers - scouts, scouts
        self.birds = birds
        self.idle = 0
        self.positions, self.losses = np.empty((0, len(self.space))), np.empty(0)
        self._visited: set[bytes] = set()
        self._width = np.where(self.space.high > self.space.low, self.space.high - self.space.low, 1)
        self._categories = np.flatnonzero(self.space.unordered & (self.space.sizes <= MOST_CATEGORIES))
        indicators = int(self.space.sizes[self._categories].sum())
        self._resolution = np.r_[np.maximum(1 / self.space.sizes, PRECISION), np.ones(indicators)]
        self._surrogate = Surrogate(len(self._resolution))

    def learn(self, positions: np.ndarray, losses: np.ndarray) -> None:
        best = float(self.losses.min(initial=math.inf))
        gained = losses.min() < best and not math.isclose(losses.min(), best, rel_tol=1e-9)
        self.idle = 0 if gained else self.idle + 1
        positions = self.space.snap(positions)
        self._visited.update(keys_of(positions))
        positions, losses = np.vstack([self.positions, positions]), np.append(self.losses, losses)
        order = np.argsort(losses, kind="stable")[: max(REMEMBERED, 2 * self.birds)]
        self.positions, self.losses = positions[order], losses[order]

    def move(self) -> np.ndarray:
        """The next position of every bird."""
        known = self._columns(self.positions)
        near = np.argsort(((known - known[0]) ** 2).sum(axis=1), kind="stable")[:MEMORY]
        self._surrogate.fit(known[near], self.losses[near], self._resolution)

        each = max(2, min(MOVES_PER_BIRD, MOVES_PER_GENERATION // self.birds))
        counts = [birds * each for birds in self.roles]
        roles = self._produce(counts[0]), self._scrounge(counts[1]), self._scout(counts[2])
        moves = self.space.snap(np.vstack(roles))
        # A move to a visited place teaches nothing, which matters once a discrete neighbourhood is used up.
        stale = self._was_visited(moves)
        moves[stale] = redrawn = self.space.snap(self.plan.uniform(stale.sum()))
        stale[stale] = self._was_visited(redrawn)

        def fresh(rows: np.ndarray) -> np.ndarray:
            return rows if stale[rows].all() else rows[~stale[rows]]

        groups: list[np.ndarray] = []
        by_role = np.split(np.arange(len(moves)), np.cumsum(counts[:2]))
        for birds, rows in zip(self.roles, by_role, strict=True):
            # A large flock shares its moves out, and a small one lets every bird see all of its role's.
            if self.birds > MEMORY:
                groups += map(fresh, np.array_split(self.rng.permutation(rows), birds))
            else:
                groups += [fresh(rows)] * birds
        return moves[self._surrogate.choose(self._columns(moves), groups)]

    def _was_visited(self, positions: np.ndarray) -> np.ndarray:
        return np.array([key in self._visited for key in keys_of(positions)], bool)

    @property
    def _elite(self) -> np.ndarray:
        return self.positions[: 2 * self.birds]

    def _produce(self, count: int) -> np.ndarray:
        """Steps on the flock's own scale from a leader, or downhill from the best or the centre."""
        rng, elite = self.rng, self._elite
        leaders = elite[rng.integers(self.roles[0], size=count) * (rng.random(count) < 0.5)]
        spread = np.sqrt(((elite - elite[0]) ** 2).mean(axis=0)) + PRECISION * self._width
        spread = np.maximum(spread, self._width / self.space.sizes)
        steps = rng.normal(size=leaders.shape) * spread * 10 ** rng.uniform(-1.5, 0.3, (count, 1))
        moves = leaders + self._some_dimensions(rng.random(count)) * steps

        centre = elite.mean(axis=0)
        centre[self._categories] = elite[0, self._categories]
        sliding = count // (4 * self.roles[0])
        for part, origin in enumerate([elite[0], centre]):
            downhill = self._surrogate.downhill(self._columns(origin[None])[0])[: len(origin)] * self._width
            moves[part * sliding :][:sliding] = origin + downhill * 10 ** rng.uniform(-2, 0, (sliding, 1))
        return moves

    def _scrounge(self, count: int) -> np.ndarray:
        """Join a producer in all dimensions or in half, offset by the difference between two other birds."""
        rng, elite = self.rng, self._elite
        own, one, other = elite[rng.integers(len(elite), size=(3, count))]
        producers = elite[rng.integers(self.roles[0], size=count)]
        joined = producers + rng.uniform(0.3, 1, (count, 1)) * (one - other)
        return np.where(self._some_dimensions(rng.choice([0.5, 1], count)), joined, own)

    def _scout(self, count: int) -> np.ndarray:
        """Lévy flights from the best position on the scale of the whole space; any category is as near."""
        best = self.positions[0]
        flown = best + 0.25 * self._width * levy_steps(self.rng, (count, len(best)))
        flown[:, self._categories] = self.plan.uniform(count)[:, self._categories]
        return np.where(self._some_dimensions(1.5 * self.rng.random(count)), flown, best)

    def _some_dimensions(self, shares: np.ndarray) -> np.ndarray:
        """For each move, about that share of the dimensions, and never none."""
        chosen = self.rng.random((len(shares), len(self.space))) < shares[:, None]
        chosen[np.arange(len(shares)), self.rng.integers(len(self.space), size=len(shares))] = True
        return chosen

    def _columns(self, positions: np.ndarray) -> np.ndarray:
        """What the surrogate sees: each range as 0 to 1, and an indicator for each unordered option."""
        shares = (positions - self.space.low) / self._width
        shares[:, self._categories] = 0
        options = [positions[:, [each]] == np.arange(self.space.sizes[each]) for each in self._categories]
        return np.hstack([shares, *options])
