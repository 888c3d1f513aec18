"""Ensembles of decision trees."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wqscale.models.arrays import Array
from wqscale.models.compiled.base import Compiled, checked, ensure, number

PADDING = 32
"""Kernels read tables a whole vector at a time."""


class _Thresholds(NamedTuple):
    """Each feature's distinct thresholds, as a binary search tree."""

    table: Array
    roots: Array
    counts: Array


def _ranked(feature: Array, threshold: Array, n_features: int) -> tuple[Array, _Thresholds]:
    """Each split's rank among the thresholds of its feature, and those thresholds."""
    rank, tables, counts = np.zeros(feature.shape, np.int64), [], []
    for index in range(n_features):
        distinct, rank[feature == index] = np.unique(threshold[feature == index], return_inverse=True)
        levels = len(distinct).bit_length()
        full = np.pad(distinct, (0, 2**levels - 1 - len(distinct)), constant_values=np.inf)
        tables += [full[2**level - 1 :: 2 ** (level + 1)] for level in reversed(range(levels))]
        counts.append(len(distinct))
    roots = np.cumsum([0, *(2 ** count.bit_length() - 1 for count in counts[:-1])])
    table = np.concatenate([*tables, np.zeros(PADDING)], dtype=np.float32)
    return rank, _Thresholds(table, roots, np.array(counts))


class _Layout(NamedTuple):
    """Trees as the kernels read them."""

    thresholds: _Thresholds
    splits: Array
    """Tree by tree, parents first: a split's first leaf, first leaf on the right, end, and threshold."""
    leaf_starts: Array
    leaves: Array

    def run(self, features: Array, weights: ArrayLike = (), n_ranks: int = 0) -> Array:
        from wqscale.models.compiled.kernels.trees import tree_ensemble

        out, trees = np.empty(features.shape[1], np.float32), (self.splits, self.leaf_starts, self.leaves)
        tree_ensemble(features, *self.thresholds, *trees, np.array(weights, np.uint32), n_ranks, out)
        return out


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
        rank, thresholds = _ranked(self.feature[order], self.value[order], self.n_features)
        position = np.r_[0, np.cumsum(thresholds.counts + 1)][self.feature[order]] + rank
        splits = np.stack([first[order], first[right[order]], (first + n_leaves)[order], position], axis=1)
        return _Layout(thresholds, splits.astype(np.uint32), leaf_starts, leaves)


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
        return self._layout.run(features) + np.float32(self.bias)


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
        weights = np.round(self.weights / self.weights.sum() * 2**31)  # whole numbers, whose sums are exact
        return self._levels[self._layout.run(features, weights, len(self._levels)).astype(np.intp)]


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
    def _layout(self) -> tuple[Array, ...]:
        feature = self.feature[:, ::-1].copy()
        rank, thresholds = _ranked(feature, self.threshold[:, ::-1], self.n_features)
        narrowest = np.min_scalar_type(max(thresholds.counts.max(), self.leaves.shape[1] - 1))
        by_sixteen = np.pad(self.leaves, ((0, 0), (0, -self.leaves.shape[1] % 16)))
        planes = (
            by_sixteen.view(np.uint8).reshape(-1, 16, 4).swapaxes(1, 2).reshape(-1, 4 * by_sixteen.shape[1])
        )
        return *thresholds, feature, rank.astype(narrowest), np.pad(self.leaves.ravel(), (0, PADDING)), planes

    def _predict(self, features: Array) -> Array:
        from wqscale.models.compiled.kernels.trees import symmetric_trees

        out = np.empty(features.shape[1], np.float32)
        symmetric_trees(features, *self._layout, out)
        out += np.float32(self.bias)
        return out
