"""Models of scaled features: lines, radial basis functions, networks and nearest neighbours."""

import numpy as np

from wqscale.models.arrays import Array
from wqscale.models.compiled.kernels import helper, kernel
from wqscale.models.compiled.kernels.lanes import LANES, anywhere, exp2, load, spread, store, where

TWO_OVER_LN_2 = 2 / np.log(2)


@helper
def read_block(features: Array, start: int, centre: Array, scale: Array, block: Array) -> int:
    """Scale the next pixels into `block`, and return how many there were."""
    count = min(LANES, features.shape[1] - start)
    for f in range(len(features)):
        shift, factor = centre[f], scale[f]
        for i in range(count):
            block[f, i] = (features[f, np.uint64(start + i)] - shift) * factor
    return count


@kernel
def linear(features: Array, weights: Array, bias: float, out: Array) -> None:
    sums = np.empty(1024)
    for start in range(0, len(out), len(sums)):
        count = min(len(sums), len(out) - start)
        for i in range(count):
            sums[i] = bias
        for f in range(len(features)):
            weight = weights[f]
            for i in range(count):
                sums[i] += weight * features[f, np.uint64(start + i)]
        for i in range(count):
            out[np.uint64(start + i)] = sums[i]


@kernel
def radial_basis(
    features: Array, centre: Array, scale: Array, points: Array, weights: Array, bias: float, out: Array
) -> None:
    """The sum of weight * 2 ** -(squared distance), in the precision of `points`."""
    block = np.zeros((len(features), LANES), points.dtype)
    sums = np.zeros(LANES, points.dtype)
    zero = load(sums, 0)
    for start in range(0, len(out), LANES):
        count = read_block(features, start, centre, scale, block)
        total = zero
        for point in range(len(points)):
            power = zero
            for f in range(len(features)):
                gap = load(block, f * LANES) - points[point, f]
                power = power - gap * gap
            total = total + exp2(power) * weights[point]
        store(sums, 0, total)
        for i in range(count):
            out[np.uint64(start + i)] = sums[i] + bias


@kernel
def network(
    features: Array, centre: Array, scale: Array, hidden: Array, weights: Array, bias: float, out: Array
) -> None:
    block, sums = np.zeros((len(features), LANES)), np.zeros(LANES)
    for start in range(0, len(out), LANES):
        count = read_block(features, start, centre, scale, block)
        total = spread(bias)
        for node in range(len(hidden)):
            signal = spread(hidden[node, len(features)])
            for f in range(len(features)):
                signal = signal + load(block, f * LANES) * hidden[node, f]
            growth = exp2(signal * TWO_OVER_LN_2)
            total = total + (growth - 1) / (growth + 1) * weights[node]  # tanh
        store(sums, 0, total)
        for i in range(count):
            out[np.uint64(start + i)] = sums[i]


@kernel
def neighbours(
    features: Array,
    centre: Array,
    scale: Array,
    points: Array,
    values: Array,
    k: int,
    by_distance: bool,
    out: Array,
) -> None:
    """The mean value of the k nearest points; of points equally near, the earlier counts."""
    block = np.zeros((len(features), LANES))
    distances, nearest = np.zeros((k, LANES)), np.zeros((k, LANES))
    for start in range(0, len(out), LANES):
        count = read_block(features, start, centre, scale, block)
        for place in range(k):
            store(distances, place * LANES, spread(np.inf))
        for point in range(len(points)):
            distance = spread(0.0)
            for f in range(len(features)):
                gap = load(block, f * LANES) - points[point, f]
                distance = distance + gap * gap
            for place in range(k - 1, -1, -1):  # an insertion sort, from the far end
                held, value = load(distances, place * LANES), load(nearest, place * LANES)
                nearer = distance < held
                if not anywhere(nearer):
                    break
                if place + 1 < k:
                    after = (place + 1) * LANES
                    store(distances, after, where(nearer, held, load(distances, after)))
                    store(nearest, after, where(nearer, value, load(nearest, after)))
                store(distances, place * LANES, where(nearer, distance, held))
                store(nearest, place * LANES, where(nearer, values[point], value))
        for i in range(count):
            total = weights = 0.0
            for place in range(k):
                weight = 1 / np.sqrt(distances[place, i] + 1e-200) if by_distance else 1.0
                total += weight * nearest[place, i]
                weights += weight
            out[np.uint64(start + i)] = total / weights
