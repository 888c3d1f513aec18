"""AdaBoost and gradient boosting on scikit-learn's trees."""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from wqscale.models.arrays import Array
from wqscale.models.compiled import Compiled
from wqscale.models.regressors.base import log_range, unchecked
from wqscale.models.regressors.boosting import Boosting, BoostingParams
from wqscale.models.regressors.convert import from_adaboost, from_gradient_boosting
from wqscale.models.regressors.forests import SEED_LIMIT, MaxFeatures
from wqscale.models.regressors.job import FitJob


class GradientBoostingParams(BoostingParams):
    n_estimators: int = Field(200, ge=1)
    max_depth: int = Field(3, ge=1)
    min_samples_split: int = Field(2, ge=2)
    min_samples_leaf: int = Field(1, ge=1)
    max_features: MaxFeatures = 1.0
    subsample: float = Field(1.0, gt=0, le=1)
    loss: Literal["squared_error", "absolute_error", "huber"] = "squared_error"


class GradientBoosting(Boosting[GradientBoostingParams]):
    parameters = GradientBoostingParams

    def train(self, X: Array, y: Array, params: GradientBoostingParams, seed: int) -> Any:
        with unchecked():
            return GradientBoostingRegressor(**params.model_dump(), random_state=seed).fit(X, y)

    def compile(self, model: Any) -> Compiled:
        return from_gradient_boosting(model)

    def stages(self, model: Any, X: Array) -> Array:
        steps = _each_tree(model.estimators_[:, 0], X)
        return model.learning_rate * steps.cumsum(axis=0) + model.init_.constant_.item()


class AdaBoostParams(BoostingParams):
    n_estimators: int = Field(100, ge=1)
    learning_rate: float = Field(1.0, gt=0)
    max_depth: int = Field(3, ge=1)
    loss: Literal["linear", "square", "exponential"] = "linear"


class AdaBoost(Boosting[AdaBoostParams]):
    """AdaBoost.R2 (Drucker 1997). It grows the trees of scikit-learn's, in a fraction of the time."""

    parameters = AdaBoostParams

    def space(self, job: FitJob) -> dict[str, Any]:
        return self.rounds() | {
            "max_depth": {"low": 2, "high": 8, "integer": True},
            "learning_rate": log_range(0.02, 2),
        }

    def train(self, X: Array, y: Array, params: AdaBoostParams, seed: int) -> tuple[list[Any], Array]:
        random, of_tree = np.random.RandomState(seed), np.random.RandomState()
        attention = np.full(len(y), 1 / len(y))
        trees: list[Any] = []
        weights = []
        for _ in range(params.n_estimators):
            attention = attention.clip(np.finfo(float).eps)
            of_tree.seed(random.randint(SEED_LIMIT))
            rows = random.choice(len(y), len(y), p=attention)
            tree = DecisionTreeRegressor(max_depth=params.max_depth, random_state=of_tree)
            with unchecked():
                tree.fit(X[rows], y[rows], check_input=False)
            errors = np.abs(tree.tree_.predict(X)[:, 0] - y)
            errors /= errors.max() or 1
            if params.loss != "linear":
                errors = errors**2 if params.loss == "square" else 1 - np.exp(-errors)
            error = (attention * errors).sum()
            if error >= 0.5 and trees:
                break
            trees.append(tree)
            if not 0 < error < 0.5:
                weights.append(1.0)
                break
            odds = error / (1 - error)
            weights.append(params.learning_rate * np.log(1 / odds))
            attention *= odds ** ((1 - errors) * params.learning_rate)
            attention /= attention.sum()
        return trees, np.array(weights)

    def compile(self, model: Any) -> Compiled:
        return from_adaboost(*model)

    def stages(self, model: Any, X: Array) -> Array:
        trees, weights = model
        values = _each_tree(trees, X)
        order = values.argsort(axis=0)
        ranked, rank = np.take_along_axis(values, order, 0), order.argsort(axis=0)
        # The weight at or below each of a row's ranked values, as the trees are added one by one.
        below, places, rows = np.zeros(values.shape), np.arange(len(trees))[:, None], np.arange(len(X))
        for tree, weight in enumerate(weights):
            below += weight * (places >= rank[tree])
            values[tree] = ranked[(below >= below[-1] / 2).argmax(axis=0), rows]
        return values


def _each_tree(trees: Any, X: Array) -> Array:
    return np.array([tree.tree_.predict(X)[:, 0] for tree in trees])
