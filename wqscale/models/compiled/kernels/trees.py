"""Tree ensembles, for blocks of pixels at a time and without a branch that depends on a pixel.

A set of a block's 512 pixels is one vector of bits. With a tree's leaves numbered from the left, each
split lies between two leaves, and the set of pixels that end up to its right follows from two sets above
it in one operation. Those sets then give the binary digits of every pixel's leaf number.
"""

from typing import Any

import numpy as np
from numpy import float32, uint16, uint32

from wqscale.models.arrays import Array
from wqscale.models.compiled.kernels import helper, kernel
from wqscale.models.compiled.kernels.lanes import LANES, MANY_LANES, load, load_many, spread, store, where
from wqscale.models.compiled.kernels.lookup import shuffles_bytes, take, take_by_bytes

BLOCK = 16 * LANES
GROUPS = BLOCK // LANES


@helper
def aligned(rows: int, columns: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector lies across two."""
    room = np.zeros(rows * columns + 64, dtype)
    first = (64 - np.int64(room.ctypes.data) % 64) // room.itemsize
    return room[first : first + rows * columns].reshape(rows, columns)


@helper
def copy_block(features: Array, start: int, block: Array) -> int:
    """Copy the next pixels into `block`, and return how many there were."""
    count = min(BLOCK, features.shape[1] - start)
    for f in range(len(features)):
        for i in range(count):
            block[f, i] = features[f, np.uint64(start + i)]
    return count


@helper
def rank_block(values: Array, start: int, table: Array, root: int, count: int, ranks: Array) -> None:
    """For the pixels from `start`, how many of `count` thresholds lie below each.

    They are a binary search tree, stored level by level from `table[root]`.
    """
    for i in range(0, BLOCK, LANES):
        store(ranks, i, spread(uint32(0)))
    width = 1
    while width <= count:
        for i in range(0, BLOCK, LANES):
            node = load(ranks, i)
            above = load(values, start + i) > take(table, root + width - 1, width, node)
            store(ranks, i, where(above, node + node + 1, node + node))
        width *= 2


@helper
def sort_block(block: Array, table: Array, roots: Array, counts: Array, set_of: Array, sets: Array) -> None:
    """Make `sets[set_of[t]]` the pixels above threshold t. Each feature has an entry beyond its last."""
    ranks = aligned(1, BLOCK, uint32)[0]
    end = used = 0
    for feature in range(len(block)):
        own = set_of[end : end + counts[feature] + 1]
        end += len(own)
        if len(own) == 1:
            continue
        rank_block(block, feature * BLOCK, table, roots[feature], counts[feature], ranks)
        # Only the ranks that occur get a set, highest first, after an empty one.
        own[:] = 0
        for i in range(BLOCK):
            own[ranks[i]] = 1
        empty = used
        for t in range(len(own) - 1, -1, -1):
            own[np.uint64(t)], used = used, used + own[np.uint64(t)]
        used += 1
        members = spread(uint16(0))
        for index in range(empty, used):
            store(sets, index * LANES, members)
        for bit in range(16):  # neighbours are alike, and would queue for one word
            for word in range(LANES):
                sets[own[ranks[16 * word + bit]] + np.uint64(1), word] |= uint16(1 << bit)
        for index in range(empty, used):
            members = members | load(sets, index * LANES)
            store(sets, index * LANES, members)


@helper
def add_trees(
    splits: Array,
    leaf_starts: Array,
    leaves: Array,
    set_of: Array,
    sets: Array,
    beyond: Array,
    digits: Array,
    out: Array,
) -> None:
    """Add each tree's value to the block's sums, or to its own row when `out` has a row for each tree."""
    words = digits.view(uint32)
    for tree in range(len(leaf_starts) - 1):
        first, end = leaf_starts[tree], leaf_starts[tree + 1]
        count = end - first
        # beyond[k] is the set of pixels whose leaf is number k or more.
        store(beyond, 0, spread(uint16(0xFFFF)))
        store(beyond, count * LANES, spread(uint16(0)))
        for split in range(np.uint64(first - tree), np.uint64(end - tree - 1)):
            low, middle, high = splits[split, 0], splits[split, 1], splits[split, 2]
            above = load(sets, set_of[splits[split, 3]] * LANES)
            store(beyond, middle * LANES, load(beyond, high * LANES) | (load(beyond, low * LANES) & above))

        places = 0
        while 1 << places < count:
            places += 1
        digit = spread(uint16(0))
        for place in range(places - 1, -1, -1):  # a digit flips at every multiple of its place value
            k = 1 << place
            while k < count:
                digit = digit ^ load(beyond, k * LANES)
                k += 2 << place
            store(digits, place * LANES, digit)

        row = tree * BLOCK if len(out) > 1 else 0
        for group in range(GROUPS):
            leaf, value = spread(uint32(0)), spread(uint32(1))
            for place in range(places):
                leaf = where(words[place, group], leaf | value, leaf)
                value = value + value
            at = row + group * LANES
            store(out, at, load(out, at) + take(leaves, first, count, leaf))


@helper
def weighted_median(ranks: Array, weights: Array, n_ranks: int) -> None:
    """Put in the first row each column's greatest rank with less than half of the weight below it."""
    half = (np.int64(weights.sum()) + 1) // 2
    for i in range(0, BLOCK, LANES):
        median = spread(float32(0))
        step = 1
        while 2 * step < n_ranks:
            step *= 2
        while step:
            trial, below = median + step, spread(uint32(0))
            for tree in range(len(weights)):
                below = where(load(ranks, tree * BLOCK + i) < trial, below + weights[tree], below)
            median = where(below < half, trial, median)
            step >>= 1
        store(ranks, i, median)


@kernel
def tree_ensemble(
    features: Array,
    table: Array,
    roots: Array,
    counts: Array,
    splits: Array,
    leaf_starts: Array,
    leaves: Array,
    weights: Array,
    n_ranks: int,
    out: Array,
) -> None:
    """The sum of the trees' leaves or, given the trees' `weights`, the median of leaves that are ranks."""
    block, set_of = aligned(len(features), BLOCK, float32), np.zeros(counts.sum() + len(counts), uint32)
    n_sets = min(len(set_of) + len(features), len(features) * (BLOCK + 1))
    sets, digits = aligned(n_sets, LANES, uint16), aligned(32, LANES, uint16)
    beyond = aligned((leaf_starts[1:] - leaf_starts[:-1]).max() + 1, LANES, uint16)
    values = aligned(max(1, len(weights)), BLOCK, float32)
    for start in range(0, len(out), BLOCK):
        count = copy_block(features, start, block)
        sort_block(block, table, roots, counts, set_of, sets)
        values[:] = 0
        add_trees(splits, leaf_starts, leaves, set_of, sets, beyond, digits, values)
        if len(weights):
            weighted_median(values, weights, n_ranks)
        for i in range(count):
            out[np.uint64(start + i)] = values[0, i]


@kernel
def symmetric_trees(
    features: Array,
    table: Array,
    roots: Array,
    counts: Array,
    feature: Array,
    rank: Array,
    leaves: Array,
    planes: Array,
    out: Array,
) -> None:
    """Trees that ask one question at each depth, whose answers are the leaf's binary digits, highest first.

    They compare ranks, in the type of `rank`: usually bytes, of which a register holds the most.
    """
    n_trees, depth = feature.shape
    block, wide = aligned(len(features), BLOCK, float32), aligned(1, BLOCK, uint32)[0]
    ranks, numbers = aligned(len(features), BLOCK, rank.dtype), aligned(1, BLOCK, rank.dtype)
    sums, zero, size = aligned(1, BLOCK, float32), load_many(numbers, 0) & 0, 1 << depth
    for start in range(0, len(out), BLOCK):
        count = copy_block(features, start, block)
        for f in range(len(features)):
            rank_block(block, f * BLOCK, table, roots[f], counts[f], wide)
            for i in range(BLOCK):
                ranks[f, i] = wide[i]
        sums[:] = 0
        for tree in range(n_trees):
            for i in range(0, BLOCK, MANY_LANES):
                leaf = zero
                for level in range(depth):
                    above = load_many(ranks, feature[tree, level] * BLOCK + i) > rank[tree, level]
                    leaf = leaf + leaf + where(above, 1, zero)
                store(numbers, i, leaf)
            for i in range(0, BLOCK, LANES):
                if shuffles_bytes(size):
                    value = take_by_bytes(planes, tree * planes.shape[1], size, load(numbers, i))
                else:
                    value = take(leaves, tree * size, size, load(numbers, i))
                store(sums, i, load(sums, i) + value)
        for i in range(count):
            out[np.uint64(start + i)] = sums[0, i]
