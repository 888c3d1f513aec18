"""A search space as a box of coordinates, each of which decodes to one parameter's value."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from wqscale.core.errors import InputError
from wqscale.core.settings import Settings

TAIL = 1e-3
"""The probability left out at each end of a distribution, whose support may be endless."""
DRAWS = 1000


class Range(Settings):
    """Numbers from `low` to `high`, both included. The coordinate is the number, or its logarithm."""

    low: float
    high: float
    log: bool = False
    integer: bool = False

    @model_validator(mode="after")
    def _holds_values(self) -> Self:
        if self.low > self.high:
            raise InputError(f"low ({self.low:g}) is above high ({self.high:g}); swap them")
        if self.log and self.low <= 0:
            raise InputError(f"a log range needs low above 0, not {self.low:g}")
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise InputError(f"an integer range needs whole ends, not {self.low:g} and {self.high:g}")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        margin = 0.5 * self.integer  # gives each end a whole integer's share
        return self._scaled(self.low - margin), self._scaled(self.high + margin)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.integer or self.low == self.high else math.inf

    def values(self, coordinates: np.ndarray) -> list[Any]:
        return self._numbers(coordinates).astype(int if self.integer else float).tolist()

    def coordinate(self, value: Any) -> float:
        return self._scaled(min(max(value, self.low), self.high)) if isinstance(value, Real) else math.nan

    def levels(self, count: int) -> np.ndarray:
        return _distinct(self, np.linspace(self._scaled(self.low), self._scaled(self.high), count))

    def snap(self, coordinates: np.ndarray) -> np.ndarray:
        numbers = self._numbers(coordinates)
        return np.log10(numbers) if self.log else numbers

    def _numbers(self, coordinates: np.ndarray) -> np.ndarray:
        numbers = 10.0**coordinates if self.log else coordinates
        if self.integer:
            numbers = numbers.round()
        elif self.log:  # twelve digits, so that 0.03 comes back from its logarithm as 0.03
            numbers = np.array([float(f"{number:.12g}") for number in numbers.tolist()])
        return numbers.clip(self.low, self.high)

    def _scaled(self, value: Any) -> float:
        return math.log10(value) if self.log else value


@dataclass(frozen=True)
class Choice:
    """One of a list. The coordinate is its index."""

    options: tuple[Any, ...]

    @property
    def bounds(self) -> tuple[float, float]:
        return -0.5, self.size - 0.5

    @property
    def size(self) -> int:
        return len(self.options)

    @property
    def ordered(self) -> bool:
        """Whether neighbours in the list are alike, as rising or falling numbers are."""
        if not all(isinstance(option, Real) for option in self.options):
            return self.size <= 2
        return len(set(np.sign(np.diff(np.array(self.options, float))))) <= 1

    def values(self, coordinates: np.ndarray) -> list[Any]:
        return [self.options[index] for index in self.snap(coordinates).astype(int)]

    def coordinate(self, value: Any) -> float:
        # By repr, because options may be arrays, and because 1 and 1.0 differ to a forest.
        return next((i for i, option in enumerate(self.options) if repr(option) == repr(value)), math.nan)

    def levels(self, count: int) -> np.ndarray:
        return np.arange(self.size, dtype=float)

    def snap(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates.round().clip(0, self.size - 1)


@dataclass(frozen=True)
class Quantiles:
    """A SciPy distribution. The coordinate is the cumulative probability."""

    distribution: Any
    bounds = (TAIL, 1 - TAIL)

    @property
    def size(self) -> float:
        first, last = self.values(np.array(self.bounds))
        return last - first + 1 if isinstance(first, int) else math.inf

    def values(self, coordinates: np.ndarray) -> list[Any]:
        numbers = self.distribution.ppf(coordinates)
        return (numbers.astype(int) if hasattr(self.distribution, "pmf") else numbers).tolist()

    def coordinate(self, value: Any) -> float:
        return float(self.distribution.cdf(value)) if isinstance(value, Real) else math.nan

    def levels(self, count: int) -> np.ndarray:
        return _distinct(self, (np.arange(count) + 0.5) / count)

    def snap(self, coordinates: np.ndarray) -> np.ndarray:
        whole = self.distribution.ppf(coordinates)
        return self.distribution.cdf(whole) - self.distribution.pmf(whole) / 2


Dimension = Range | Choice | Quantiles


class Space:
    """Parameters to search: each a list, a SciPy distribution, or a `{low, high, log, integer}` mapping."""

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        if not isinstance(mapping, Mapping):
            raise InputError(f"a search space maps parameter names to their values; got {mapping!r:.60}")
        self.names = tuple(mapping)
        self.dimensions = tuple(_dimension(name, given) for name, given in mapping.items())
        self.low, self.high = np.array([each.bounds for each in self.dimensions], float).reshape(-1, 2).T
        self.sizes = np.array([each.size for each in self.dimensions], float)
        self.size = math.prod(self.sizes.tolist())
        logarithmic = np.array([isinstance(each, Range) and each.log for each in self.dimensions], bool)
        self._rounded = np.flatnonzero(np.isfinite(self.sizes) | logarithmic)
        self.listed = np.array([isinstance(each, Choice) for each in self.dimensions], bool)
        self.unordered = np.array([isinstance(each, Choice) and not each.ordered for each in self.dimensions])

    def __len__(self) -> int:
        return len(self.names)

    def candidates(self, positions: np.ndarray) -> list[dict[str, Any]]:
        """The parameters at each row of `positions`."""
        columns = [each.values(column) for each, column in zip(self.dimensions, positions.T, strict=True)]
        rows: Iterable[tuple[Any, ...]] = zip(*columns, strict=True) if columns else [()] * len(positions)
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def position(self, params: Mapping[str, Any]) -> np.ndarray:
        """Where `params` lies, or the nearest place; a value that has no place takes the middle."""
        pairs = zip(self.names, self.dimensions, strict=True)
        found = np.array(
            [each.coordinate(params[name]) if name in params else np.nan for name, each in pairs]
        )
        return np.where(np.isnan(found), (self.low + self.high) / 2, found).clip(self.low, self.high)

    def snap(self, positions: np.ndarray) -> np.ndarray:
        """Move positions that mean the same parameters to the same place."""
        snapped = positions.clip(self.low, self.high)
        for column in self._rounded:
            snapped[:, column] = self.dimensions[column].snap(snapped[:, column])
        return snapped + 0.0  # no negative zero


def keys_of(snapped: np.ndarray) -> list[bytes]:
    """A hashable key for each row of snapped positions."""
    whole, size = snapped.tobytes(), snapped.shape[1] * snapped.itemsize
    return [whole[row * size : (row + 1) * size] for row in range(len(snapped))]


def _dimension(name: str, given: Any) -> Dimension:
    try:
        if isinstance(given, Mapping):
            return Range.parse(given)
        if hasattr(given, "ppf"):
            return _distribution(given)
        if hasattr(given, "rvs"):
            return _sampled(given)
        if isinstance(given, np.ndarray):
            given = given.tolist()
        if isinstance(given, Sequence) and not isinstance(given, str) and len(given):
            return Choice(tuple(given))
        raise InputError(f"give a list of values, {{low, high}} or a SciPy distribution, not {given!r:.60}")
    except InputError as error:
        raise InputError(f"search parameter {name!r}: {error}") from None


def _distribution(given: Any) -> Dimension:
    if not np.isfinite(given.ppf(0.5)):
        raise InputError("its distribution has no values; check the distribution's arguments")
    family = getattr(getattr(given, "dist", None), "name", None)
    if family in ("uniform", "randint", "loguniform", "reciprocal"):
        low, high = given.support()
        log = family in ("loguniform", "reciprocal")
        if not log or (low > 0 and math.isclose(given.median(), math.sqrt(low * high))):  # not shifted
            return Range(low=low, high=high, log=log, integer=family == "randint")
    return Quantiles(given)


def _sampled(given: Any) -> Choice:
    """Something that can only be sampled, as scikit-learn allows, stands as a list of its draws."""
    state = np.random.RandomState(0)
    draws = {repr(draw): draw for draw in (given.rvs(random_state=state) for _ in range(DRAWS))}.values()
    return Choice(tuple(sorted(draws) if all(isinstance(draw, Real) for draw in draws) else draws))


def _distinct(dimension: Dimension, coordinates: np.ndarray) -> np.ndarray:
    return coordinates[np.unique(dimension.values(coordinates), return_index=True)[1]]
