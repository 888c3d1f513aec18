"""Ask and tell: one search, apart from whatever evaluates its candidates."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wqscale.core.errors import InputError
from wqscale.swarm import designs, published
from wqscale.swarm.plan import Plan, Steps
from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space, keys_of
from wqscale.swarm.sparrow import sparrow

METHODS: dict[str, Callable[[Plan], Steps]] = {
    "default": sparrow,
    "original": published.original,
    "levy": published.levy,
    "annealed": published.annealed,
    "orthogonal": designs.orthogonal,
    "grid": designs.grid,
    "random": designs.at_random,
}

PATIENCE = 200
"""Generations in a row of nothing but repeats, after which a swarm is taken to have converged."""


class Search:
    """Call `ask` for candidates and `tell` their losses, until `ask` returns none.

    A candidate is asked for once only. `ask` keeps to the budget in evaluations; the caller keeps the time.
    """

    def __init__(
        self,
        space: Space,
        settings: SearchSettings,
        seed: int = 0,
        default_evals: int = 300,
        start: Mapping[str, Any] | None = None,
    ) -> None:
        self.history: list[tuple[dict[str, Any], float]] = []
        """Every candidate told so far with its loss, which is NaN if it failed."""
        self.analysis: designs.Analysis | None = None
        self._space = Space({}) if settings.method == "none" else space
        plan = Plan(self._space, settings, np.random.default_rng(seed), default_evals, start)
        method = settings.method if len(self._space) else "random"
        self._steps = METHODS[method](plan)
        self._known: dict[bytes, float] = {}
        self._asked: dict[bytes, dict[str, Any]] = {}
        self._keys: list[bytes] = []
        self._generation: np.ndarray | None = next(self._steps)

        self.expected: float
        """About how many evaluations the search will make; infinite if only the clock can tell."""
        if method == "orthogonal":
            self._limit, self.expected = math.inf, len(self._generation) + 1
        elif method == "grid":
            self._limit = self.expected = min(settings.max_evals or math.inf, designs.grid_size(plan))
        else:
            self._limit = min(plan.budget, self._space.size)
            self.expected = min(self._limit, len(self._generation) * (1 + (settings.iterations or math.inf)))

    def ask(self) -> list[dict[str, Any]]:
        for _ in range(PATIENCE):
            room = self._limit - len(self._known)
            if self._asked or self._generation is None or room <= 0:
                break
            keys = keys_of(self._space.snap(self._generation))
            new = {key: row for row, key in enumerate(keys) if key not in self._known}
            rows = list(new.values())[: int(min(room, len(new)))]
            self._asked = dict(zip(new, self._space.candidates(self._generation[rows]), strict=False))
            self._keys = keys
            if not new:
                self._advance()
        return [dict(candidate) for candidate in self._asked.values()]

    def tell(self, losses: Sequence[float]) -> None:
        """Report a loss for each candidate of the last `ask`. One that is not finite counts as failed."""
        if len(losses) != len(self._asked):
            raise InputError(f"{len(self._asked)} candidates were asked for, but {len(losses)} losses told")
        for (key, candidate), loss in zip(self._asked.items(), losses, strict=True):
            self._known[key] = float(loss) if math.isfinite(loss) else math.inf
            self.history.append((candidate, float(loss) if math.isfinite(loss) else math.nan))
        self._asked = {}
        if len(losses) and len(self._known) < self._limit:
            self._advance()

    def _advance(self) -> None:
        try:
            self._generation = self._steps.send(np.array([self._known[key] for key in self._keys]))
        except StopIteration as end:
            self._generation, self.analysis = None, end.value
