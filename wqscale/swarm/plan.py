"""What every search method is given, and the form that it takes."""

import math
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space

Steps = Generator[np.ndarray, np.ndarray, Any]
"""A method: it yields a generation of positions and is sent their losses, infinite where one failed."""


@dataclass(frozen=True)
class Plan:
    """A search to be made."""

    space: Space
    settings: SearchSettings
    rng: np.random.Generator
    default_evals: int
    start: Mapping[str, Any] | None = None

    @property
    def budget(self) -> float:
        """The most evaluations; infinite when only iterations or seconds end the search."""
        settings = self.settings
        return settings.max_evals or (
            math.inf if settings.iterations or settings.seconds else self.default_evals
        )

    def uniform(self, count: int) -> np.ndarray:
        return self.rng.uniform(self.space.low, self.space.high, (count, len(self.space)))
