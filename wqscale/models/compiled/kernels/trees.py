"""Tree ensembles, for blocks of pixels at a time and without a branch that depends on a pixel.

A set of a block's 512 pixels is one vector of bits. With a tree's leaves numbered from the left, each
split lies between two leaves, and the set of pixels that end up to its right follows from two sets above
it in one operation. Those sets then give the binary digits of every pixel's leaf number.
"""

import numpy as np
from numpy import float32, uint16, uint32

from wqscale.models.compiled.base import Array
from wqscale.models.compiled.kernels import kernel
from wqscale.models.compiled.kernels.lanes import LANES, load, spread, store, take, where

BLOCK = 16 * LANES
GROUPS = BLOCK // LANES


@kernel
def sort_block(
    block: Array, thresholds: Array, feature_starts: Array, set_of: Array, sets: Array, scratch: Array
) -> None:
    """Make `sets[set_of[t]]` the pixels above threshold t. Each feature's thresholds ascend to infinity."""
    for feature in range(len(block)):
        first, end = feature_starts[feature], feature_starts[feature + 1]
        if end - first == 1:
            continue
        for i in range(0, BLOCK, LANES):
            store(scratch, i, spread(uint32(0)))
        left = end - first
        while left > 1:  # count the thresholds below each pixel, by bisection
            half = left >> 1
            for i in range(0, BLOCK, LANES):
                below = load(scratch, i)
                probe = take(thresholds, first + half - 1, end - first - left + 1, below)
                store(scratch, i, where(load(block, feature * BLOCK + i) > probe, below + half, below))
            left -= half

        for t in range(first, end):  # a counting sort, highest pixel first
            set_of[np.uint64(t)] = 0
        for i in range(BLOCK):
            set_of[first + scratch[0, i]] += 1
        empty = feature * (BLOCK + 1)
        total = empty
        for t in range(end - 1, first - 1, -1):
            total += set_of[np.uint64(t)]
            set_of[np.uint64(t)] = total
        for i in range(BLOCK):
            t = first + scratch[0, i]
            set_of[t] -= 1
            scratch[1, set_of[t] - empty] = i

        members = spread(uint16(0))
        store(sets, empty * LANES, members)
        for rank in range(BLOCK):
            pixel = scratch[1, rank]
            members = where(uint32(1 << (pixel >> 4)), members | (1 << (pixel & 15)), members)
            store(sets, (empty + rank + 1) * LANES, members)


@kernel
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


@kernel
def weighted_median(ranks: Array, weights: Array, half: int, n_ranks: int, out: Array) -> None:
    """For each column, the greatest rank with less than `half` of the weight below it."""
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
        store(out, i, median)


@kernel
def symmetric_trees(features: Array, feature: Array, threshold: Array, leaves: Array, out: Array) -> None:
    """Trees that ask one question at each depth, whose answers are the binary digits of the leaf number."""
    n_trees, depth = feature.shape
    block = np.zeros((len(features), LANES), float32)
    sums = np.empty(LANES, float32)
    for start in range(0, len(out), LANES):
        count = min(LANES, len(out) - start)
        for f in range(len(features)):
            for i in range(count):
                block[f, i] = features[f, np.uint64(start + i)]
        total = spread(float32(0))
        for tree in range(n_trees):
            leaf, value = spread(uint32(0)), spread(uint32(1))
            for level in range(depth):
                above = load(block, feature[tree, level] * LANES) > threshold[tree, level]
                leaf = where(above, leaf | value, leaf)
                value = value + value
            total = total + take(leaves, tree << depth, 1 << depth, leaf)
        store(sums, 0, total)
        for i in range(count):
            out[np.uint64(start + i)] = sums[i]
