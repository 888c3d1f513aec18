"""Ensembles of decision trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wqscale.models.compiled.base import Array, Compiled, checked, ensure, number

PADDING = 32
"""Kernels read tables a whole vector at a time."""


class _Layout(NamedTuple):
    """Trees as the kernels read them."""

    splits: Array
    """Tree by tree, parents first: a split's first leaf, first leaf on the right, end, and threshold."""
    leaf_starts: Array
    leaves: Array
    thresholds: Array
    feature_starts: Array


@dataclass(eq=False)
class _Trees(Compiled):
    """Nodes of all trees in one list, children after their parents. A node without a parent is a root."""

    n_features: int
    children: Array
    """Left and right for each node, or -1 for a leaf. Features above the threshold go right."""
    feature: Array
    value: Array
    """A split's threshold, or a leaf's value."""

    def __post_init__(self) -> None:
        self.n_features = int(checked(self.n_features, np.int64))
        self.children = checked(self.children, np.int32, None, 2)
        n_nodes = len(self.children)
        self.feature = checked(self.feature, np.int32, n_nodes)
        self.value = checked(self.value, np.float32, n_nodes)
        splits = np.flatnonzero(self.children[:, 0] >= 0)
        children, used = self.children[splits], self.feature[splits]
        ensure(n_nodes and ((children > splits[:, None]) & (children < n_nodes)).all(), "a tree is broken")
        ensure(np.bincount(children.ravel(), minlength=1).max() <= 1, "a tree's node has two parents")
        ensure(((used >= 0) & (used < self.n_features)).all(), "a tree splits on a missing feature")

    def accepts(self, n_features: int) -> bool:
        return n_features == self.n_features

    @cached_property
    def _roots(self) -> Array:
        is_root = np.ones(len(self.children), bool)
        is_root[self.children[self.children[:, 0] >= 0]] = False
        return np.flatnonzero(is_root)

    def _lay_out(self, leaf_values: Array) -> _Layout:
        left, right = self.children.T
        levels, nodes = [], self._roots
        while nodes.size:
            levels.append(nodes[left[nodes] >= 0])
            nodes = self.children[levels[-1]].ravel()
        n_leaves = np.ones(len(left), np.int64)
        for level in reversed(levels):
            n_leaves[level] = n_leaves[left[level]] + n_leaves[right[level]]
        leaf_starts = np.r_[0, np.cumsum(n_leaves[self._roots])]
        tree_start, first = np.zeros((2, len(left)), np.int64)
        tree_start[self._roots] = leaf_starts[:-1]
        for level in levels:
            tree_start[left[level]] = tree_start[right[level]] = tree_start[level]
            first[left[level]], first[right[level]] = first[level], first[level] + n_leaves[left[level]]
        leaves = np.zeros(leaf_starts[-1] + PADDING, np.float32)
        leaves[(tree_start + first)[left < 0]] = leaf_values[left < 0]

        order = np.concatenate(levels)
        order = order[np.argsort(tree_start[order], kind="stable")]
        position, thresholds, feature_starts = self._sort_thresholds(order)
        splits = np.stack([first[order], first[right[order]], (first + n_leaves)[order], position], axis=1)
        return _Layout(splits.astype(np.uint32), leaf_starts, leaves, thresholds, feature_starts)

    def _sort_thresholds(self, splits: Array) -> tuple[Array, Array, Array]:
        """Each split's place in a list of all features' thresholds, that list, and each feature's start."""
        feature, threshold = self.feature[splits], self.value[splits]
        position, tables, starts = np.zeros(len(splits), np.int64), [], [0]
        for index in range(self.n_features):
            distinct, rank = np.unique(threshold[feature == index], return_inverse=True)
            position[feature == index] = starts[-1] + rank
            tables += [distinct, np.array([np.inf])]
            starts.append(starts[-1] + len(distinct) + 1)
        return position, np.concatenate([*tables, np.zeros(PADDING)], dtype=np.float32), np.array(starts)


def _blocks(layout: _Layout, features: Array, n_rows: int) -> Iterator[tuple[slice, Array]]:
    """Each block's pixels, and the trees' values for it: summed in one row, or in a row for each tree."""
    from wqscale.models.compiled.kernels.trees import BLOCK, add_trees, sort_block

    block = np.zeros((len(features), BLOCK), np.float32)
    set_of = np.zeros(len(layout.thresholds), np.uint32)
    sets = _pixel_sets(len(features) * (BLOCK + 1))
    beyond, digits = _pixel_sets(np.diff(layout.leaf_starts).max() + 1), _pixel_sets(32)
    scratch = np.zeros((2, BLOCK), np.uint32)
    for start in range(0, features.shape[1], BLOCK):
        pixels = slice(start, min(start + BLOCK, features.shape[1]))
        block[:, : pixels.stop - start] = features[:, pixels]
        out = np.zeros((n_rows, BLOCK), np.float32)
        sort_block(block, layout.thresholds, layout.feature_starts, set_of, sets, scratch)
        add_trees(layout.splits, layout.leaf_starts, layout.leaves, set_of, sets, beyond, digits, out)
        yield pixels, out


def _pixel_sets(count: int) -> Array:
    """Room for sets of 512 pixels, each on its own cache line."""
    room = np.empty((count + 1) * 32, np.uint16)
    return room[-room.ctypes.data % 64 // 2 :][: count * 32].reshape(count, 32)


@dataclass(eq=False)
class TreeSum(_Trees):
    """Forests and gradient boosting: `bias` plus one leaf of each tree."""

    bias: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self.bias = number(self.bias)

    @cached_property
    def _layout(self) -> _Layout:
        return self._lay_out(self.value)

    def _predict(self, features: Array) -> Array:
        out = np.empty(features.shape[1], np.float32)
        for pixels, sums in _blocks(self._layout, features, 1):
            out[pixels] = sums[0, : pixels.stop - pixels.start]
        return out + np.float32(self.bias)


@dataclass(eq=False)
class TreeMedian(_Trees):
    """AdaBoost: the weighted median of the trees' values."""

    weights: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        self.weights = checked(self.weights, np.float64, len(self._roots))
        ensure(self.weights.min() >= 0 and 0 < self.weights.sum() < np.inf, "the trees' weights are wrong")

    @cached_property
    def _levels(self) -> Array:
        return np.unique(self.value[self.children[:, 0] < 0])

    @cached_property
    def _layout(self) -> _Layout:
        return self._lay_out(np.searchsorted(self._levels, self.value))

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.trees import BLOCK, weighted_median

        weights = np.round(self.weights / self.weights.sum() * 2**31).astype(np.uint32)  # sums are then exact
        half = (int(weights.sum()) + 1) // 2
        out, median = np.empty(features.shape[1], np.intp), np.empty(BLOCK, np.float32)
        for pixels, ranks in _blocks(self._layout, features, len(weights)):
            weighted_median(ranks, weights, half, len(self._levels), median)
            out[pixels] = median[: pixels.stop - pixels.start]
        return self._levels[out]


@dataclass(eq=False)
class SymmetricTrees(Compiled):
    """CatBoost: being above a tree's threshold for depth d adds 2 ** d to the number of the leaf."""

    n_features: int
    feature: Array
    threshold: Array
    leaves: Array
    bias: float

    def __post_init__(self) -> None:
        self.n_features = int(checked(self.n_features, np.int64))
        self.feature = checked(self.feature, np.uint32, None, None)
        n_trees, depth = self.feature.shape
        ensure(depth <= 16, "a symmetric tree is deeper than 16")
        ensure((self.feature < self.n_features).all(), "a tree splits on a missing feature")
        self.threshold = checked(self.threshold, np.float32, n_trees, depth)
        self.leaves = checked(self.leaves, np.float32, n_trees, 2**depth)
        self.bias = number(self.bias)

    def accepts(self, n_features: int) -> bool:
        return n_features == self.n_features

    @cached_property
    def _table(self) -> Array:
        return np.pad(self.leaves.ravel(), (0, PADDING))

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.trees import symmetric_trees

        out = np.empty(features.shape[1], np.float32)
        symmetric_trees(features, self.feature, self.threshold, self._table, out)
        out += np.float32(self.bias)
        return out
