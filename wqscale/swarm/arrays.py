"""Orthogonal arrays: in any two columns, every pair of levels occurs equally often."""

from collections.abc import Sequence
from itertools import count, product

import numpy as np

from wqscale.core.errors import InputError

PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
POWERS = {4: (2, (1, 1)), 8: (2, (1, 1, 0)), 9: (3, (2, 0))}
"""Fields of p^n elements: p, and the coefficients of x^n in 1, x, x^2, ..."""


def orthogonal_array(levels: Sequence[int]) -> np.ndarray:
    """The smallest of our arrays for factors with these numbers of levels: one row of levels for each run.

    A factor with fewer levels than its column repeats some, which keeps the factors independent.
    """
    orders = [order for order in sorted([*PRIMES, *POWERS]) if order >= max(levels)]
    if not orders:
        raise InputError(
            f"an orthogonal design takes up to {PRIMES[-1]} levels of a parameter, not {max(levels)}; "
            "list fewer values, or give a range"
        )
    order, factors = orders[0], len(levels)
    rank = next(rank for rank in count(1) if (order**rank - 1) // (order - 1) >= factors)
    if order == 2 and 8 <= factors <= 11:
        array = _paley(11)
    elif order > 2 and order in PRIMES and rank == 3 and factors <= 2 * order + 1 + (min(levels) <= 2):
        array = _doubled(order)
        if factors == array.shape[1]:  # the last column has two levels
            fewest = int(np.argmin(levels))
            array[:, [fewest, -1]] = array[:, [-1, fewest]]
    else:
        array = _linear(order, rank, factors)
    return array[:, :factors] % np.array(levels)


def _linear(order: int, rank: int, factors: int) -> np.ndarray:
    """L4, L8, L9, L16, L25, L27 and so on: every vector over a field, times each direction (Rao-Hamming)."""
    plus, times = _field(order)
    vectors = np.array(list(product(range(order), repeat=rank)))
    leading = vectors[np.arange(len(vectors)), (vectors > 0).argmax(axis=1)]
    directions = vectors[leading == 1]
    # The axes go first, so that few factors make a full factorial.
    directions = directions[np.argsort((directions > 0).sum(axis=1) > 1, kind="stable")][:factors]
    array = np.zeros((len(vectors), factors), int)
    for axis in range(rank):
        array = plus[array, times[vectors[:, axis, None], directions[:, axis]]]
    return array


def _field(order: int) -> tuple[np.ndarray, np.ndarray]:
    """The addition and multiplication tables of a finite field."""
    prime, overflow = POWERS.get(order, (order, (0,)))
    places = prime ** np.arange(len(overflow))
    digits = np.arange(order)[:, None] // places % prime
    times_x = np.vstack([np.eye(len(places), dtype=int)[1:], overflow])
    shifted = np.array([digits @ np.linalg.matrix_power(times_x, power) for power in range(len(places))])
    sums, products = digits[:, None] + digits, np.einsum("ap,pbd->abd", digits, shifted)
    return sums % prime @ places, products % prime @ places


def _paley(prime: int) -> np.ndarray:
    """L12: the shifts of the pattern of squares modulo a prime (Plackett-Burman)."""
    numbers = np.arange(prime)
    squares = np.isin((numbers[:, None] + numbers) % prime, numbers**2 % prime)
    return np.vstack([np.zeros(prime, int), squares])


def _doubled(prime: int) -> np.ndarray:
    """L18, L50 and so on: two blocks of quadratic forms (Addelman-Kempthorne), then the block itself."""
    m = np.arange(prime)
    x, y = np.indices((prime, prime)).reshape(2, -1, 1)
    nonsquare = int(np.setdiff1d(m, m**2 % prime)[0])
    shift = (nonsquare - 1) * pow(4, -1, prime) * m**2
    first = [x, y + m * x, y + m * x + x**2, 0 * x]
    second = [
        x,
        y + m * x + shift * pow(nonsquare, -1, prime),
        y + nonsquare * (m * x + x**2) + shift,
        0 * x + 1,
    ]
    return np.block([first, second]) % prime
