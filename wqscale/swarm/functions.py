"""Minimising a plain function of a vector."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wqscale.core.errors import InputError
from wqscale.swarm.driver import Candidate, Problem, solve
from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space

DEFAULT_EVALS = 300


@dataclass(frozen=True)
class Minimum:
    """The best point found, under the names that SciPy uses."""

    x: np.ndarray
    fun: float
    nfev: int
    points: np.ndarray = field(repr=False)
    """Every point evaluated, one in each row."""
    values: np.ndarray = field(repr=False)
    """The function at each point; NaN where it failed."""
    levels: list[dict[str, Any]] | None = field(repr=False)
    """For `orthogonal`, the mean value at each level of each coordinate."""


def minimize(
    f: Callable[[np.ndarray], float],
    bounds: ArrayLike,
    max_evals: int | None = None,
    seed: int = 0,
    method: str = "default",
    *,
    x0: ArrayLike | None = None,
    batch: int | None = 1,
    **settings: Any,
) -> Minimum:
    """Minimise `f(x)` within `bounds`, a `(low, high)` pair for each coordinate.

    Calls run on the current Dask client, or else on local threads, `batch` of them in a task. One that
    raises or returns NaN counts as failed. `settings` are those of `SearchSettings`, such as `birds`,
    `iterations` and `seconds`; without any budget, `max_evals` is 300. The default method tries `x0` first.

    >>> best = minimize(lambda x: ((x - 2) ** 2).sum(), [(-5, 5)] * 3, max_evals=100)
    >>> best.x.round(2)
    array([2., 2., 2.])
    """
    search = SearchSettings.parse({"method": method, "max_evals": max_evals, **settings})
    if search.method == "none" or search.space is not None:
        raise InputError("minimize searches within its bounds, so it takes neither `space` nor method 'none'")
    space = _space(bounds)
    if x0 is not None and np.shape(x0) != (len(space),):
        raise InputError(f"x0 needs {len(space)} values, one for each pair of bounds; got {x0!r:.60}")
    start = None if x0 is None else dict(zip(space.names, np.asarray(x0, float), strict=True))
    (result,) = solve([Problem(_evaluate, f, space, search, seed, DEFAULT_EVALS, start, batch)])
    points = np.array([_vector(candidate) for candidate, _ in result.history])
    values = np.array([loss for _, loss in result.history])
    return Minimum(_vector(result.params), result.loss, len(values), points, values, result.levels)


def _space(bounds: Any) -> Space:
    try:
        pairs = np.c_[bounds.lb, bounds.ub] if hasattr(bounds, "lb") else bounds  # scipy.optimize.Bounds
        ranges = {f"x[{i}]": {"low": float(low), "high": float(high)} for i, (low, high) in enumerate(pairs)}
    except (TypeError, ValueError):
        ranges = {}
    if not ranges:
        raise InputError(
            f"bounds needs a (low, high) pair for each coordinate, as in [(0, 1)]; got {bounds!r:.60}"
        )
    return Space(ranges)


def _vector(candidate: Candidate) -> np.ndarray:
    return np.array(list(candidate.values()))


def _evaluate(f: Callable[[np.ndarray], float], candidates: list[Candidate]) -> list[float]:
    return [np.asarray(f(_vector(candidate))).item() for candidate in candidates]
