"""The libraries' fitted trees as compiled models."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wqscale.models.arrays import Array
from wqscale.models.compiled import SymmetricTrees, TreeMedian, TreeSum

Nodes = tuple[Array, Array, Array]
"""Children, features, and thresholds or leaf values."""


def from_forest(trees: Sequence[Any]) -> TreeSum:
    """The mean of scikit-learn decision trees."""
    # Leaves are stored as departures from the mean, which float32 sums more precisely.
    mean = float(trees[0].tree_.value[0, 0, 0])
    nodes = _joined(_nodes(tree, mean, 1 / len(trees)) for tree in trees)
    return TreeSum(trees[0].n_features_in_, *nodes, mean)


def from_adaboost(trees: Sequence[Any], weights: Array) -> TreeMedian:
    return TreeMedian(trees[0].n_features_in_, *_joined(map(_nodes, trees)), weights[: len(trees)])


def from_gradient_boosting(model: Any) -> TreeSum:
    nodes = _joined(_nodes(tree, factor=model.learning_rate) for tree in model.estimators_[:, 0])
    return TreeSum(model.n_features_in_, *nodes, model.init_.constant_.item())


def from_xgboost(booster: Any) -> TreeSum:
    trees, bias = xgboost_trees(booster)
    return TreeSum(booster.num_features(), *_joined(trees), bias)


def xgboost_trees(booster: Any) -> tuple[list[Nodes], float]:
    """The trees, and the value that they are added to."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    trees = []
    for tree in learner["gradient_booster"]["model"]["trees"]:
        children = np.array([tree["left_children"], tree["right_children"]]).T
        value = np.array(tree["split_conditions"], np.float32)
        # XGBoost sends a feature that equals the threshold to the right.
        value = np.where(children[:, 0] < 0, value, np.nextafter(value, np.float32("-inf")))
        trees.append((children, np.array(tree["split_indices"]), value))
    return trees, float(learner["learner_model_param"]["base_score"].strip("[]"))


def from_catboost(model: Any) -> SymmetricTrees:
    with tempfile.TemporaryDirectory() as folder:  # CatBoost exports to a path and to nothing else
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        exported = json.loads(path.read_bytes())
    trees = exported["oblivious_trees"]
    scale, (bias,) = exported["scale_and_bias"]
    depth = max(len(tree["splits"] or ()) for tree in trees)
    feature, threshold = np.zeros((len(trees), depth), np.uint32), np.zeros((len(trees), depth), np.float32)
    leaves = np.empty((len(trees), 2**depth))
    for index, tree in enumerate(trees):
        for level, split in enumerate(tree["splits"] or ()):
            feature[index, level], threshold[index, level] = split["float_feature_index"], split["border"]
        # A shallower tree repeats its leaves, so that the answers to its missing questions don't matter.
        leaves[index] = np.resize(tree["leaf_values"], 2**depth)
    n_features = len(exported["features_info"]["float_features"])
    return SymmetricTrees(n_features, feature, threshold, leaves * scale, bias)


def _nodes(estimator: Any, shift: float = 0, factor: float = 1) -> Nodes:
    tree = estimator.tree_
    # The largest float32 not above the threshold divides float32 features exactly as the threshold does.
    nearest = tree.threshold.astype(np.float32)
    threshold = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32("-inf")), nearest)
    value = np.where(tree.children_left < 0, (tree.value[:, 0, 0] - shift) * factor, threshold)
    return np.stack([tree.children_left, tree.children_right], axis=1), tree.feature, value


def _joined(trees: Iterable[Nodes]) -> Nodes:
    children, feature, value = zip(*trees, strict=True)
    sizes = [len(tree) for tree in children]
    offsets = np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)[:, None]
    local = np.concatenate(children)
    return np.where(local < 0, -1, local + offsets), np.concatenate(feature), np.concatenate(value)
