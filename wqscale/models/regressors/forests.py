"""Random forests and extra trees. One full-grown forest scores every smaller, shallower one within it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, StrictInt
from sklearn.tree import DecisionTreeRegressor

from wqscale.core.settings import Settings
from wqscale.models.arrays import Array
from wqscale.models.compiled import TreeSum
from wqscale.models.compiled.kernels import kernel
from wqscale.models.regressors.base import Regressor, log_range, sharing, unchecked
from wqscale.models.regressors.convert import from_forest
from wqscale.models.regressors.job import FitJob
from wqscale.models.regressors.scoring import Fold
from wqscale.swarm.space import Space

SEED_LIMIT = np.iinfo(np.int32).max
NESTED = ("n_estimators", "max_depth", "min_samples_split")
FEW_FORESTS = 4
CountOrShare = Annotated[StrictInt, Field(ge=1)] | Annotated[float, Field(gt=0, le=1)]
MaxFeatures = CountOrShare | Literal["sqrt", "log2"]


class ForestParams(Settings):
    n_estimators: int = Field(100, ge=1)
    max_depth: int | None = Field(None, ge=1)
    min_samples_split: int = Field(2, ge=2)
    min_samples_leaf: int = Field(1, ge=1)
    max_features: MaxFeatures = 1.0
    max_leaf_nodes: int | None = Field(None, ge=2)
    min_impurity_decrease: float = Field(0.0, ge=0)
    criterion: Literal["squared_error", "absolute_error"] = "squared_error"
    bootstrap: bool = True
    max_samples: CountOrShare | None = None


class ExtraTreesParams(ForestParams):
    bootstrap: bool = False


class RandomForest(Regressor[ForestParams]):
    parameters = ForestParams
    aliases: ClassVar = {"trees": "n_estimators", "depth": "max_depth"}
    splitter = "best"
    scored_rows = 4000  # the paths of more would overflow the memo, and each generation grow its forests anew

    def space(self, job: FitJob) -> dict[str, Any]:
        return {
            "max_depth": log_range(3, 30, integer=True),
            "min_samples_split": log_range(2, 20, integer=True),
            "max_features": [0.33, 0.66] if len(job.y) > 1000 else [0.33, 0.66, 1.0],  # a forest for each
        }

    def budget(self, job: FitJob) -> int:
        return 40

    def is_brief(self, space: dict[str, Any]) -> bool:
        apart = {name: values for name, values in space.items() if self.key(name) not in NESTED}
        return Space(apart).size <= FEW_FORESTS

    def fit(self, X: Array, y: Array, params: ForestParams, seed: int) -> TreeSum:
        return from_forest(list(self._grow(X, y, params, seed)))

    def held_out(self, fold: Fold, candidates: Sequence[ForestParams]) -> Array:
        predictions = np.empty((len(candidates), len(fold.X_test)))
        for forest, indices in sharing(candidates, partial(_full_grown, n_features=fold.X.shape[1])).items():
            paths = self._paths(fold, forest, max(candidates[index].n_estimators for index in indices))
            for index in indices:
                params = candidates[index]
                limits = params.n_estimators, params.max_depth or len(fold.y), params.min_samples_split
                _cut_short(*paths, *limits, predictions[index])
        return predictions

    def _paths(self, fold: Fold, forest: ForestParams, n_trees: int) -> tuple[Array, ...]:
        """Tree by tree and row by row, the nodes from root to leaf: where each path starts, sizes, values."""
        key = fold.number, forest
        held = fold.memo.get(key) or (np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
        grown = (len(held[0]) - 1) // len(fold.X_test)
        if grown >= n_trees:
            return held
        starts, sizes, values = ([array] for array in held)
        wanted = forest.model_copy(update={"n_estimators": n_trees})
        for estimator in self._grow(fold.X, fold.y, wanted, fold.seed, skip=grown):
            tree = estimator.tree_
            path = tree.decision_path(fold.X_test)
            starts.append(starts[-1][-1] + path.indptr[1:].astype(np.int64))
            sizes.append(tree.n_node_samples[path.indices].astype(np.uint32))
            values.append(tree.value[path.indices, 0, 0].astype(np.float32))
        held = tuple(map(np.concatenate, (starts, sizes, values)))
        fold.memo.put(key, held)
        return held

    def _grow(self, X: Array, y: Array, params: ForestParams, seed: int, skip: int = 0) -> Iterator[Any]:
        """The trees that scikit-learn's forest grows from this seed, without its overhead for each."""
        of_trees = params.model_dump(exclude={"n_estimators", "bootstrap", "max_samples"})
        drawn = params.max_samples or len(y)
        drawn = drawn if isinstance(drawn, int) else max(1, int(drawn * len(y)))
        random, counts = np.random.RandomState(seed), None
        for tree_seed in random.randint(SEED_LIMIT, size=params.n_estimators)[skip:]:
            if params.bootstrap:
                random.seed(tree_seed)
                counts = np.bincount(random.randint(0, len(y), drawn), minlength=len(y)).astype(np.float64)
            random.seed(tree_seed)
            tree = DecisionTreeRegressor(splitter=self.splitter, random_state=random, **of_trees)
            with unchecked():
                tree.fit(X, y, counts, check_input=False)
            yield tree


class ExtraTrees(RandomForest):
    parameters = ExtraTreesParams
    splitter = "random"


def _full_grown(params: ForestParams, n_features: int) -> ForestParams:
    """The parameters of the forest that holds this one."""
    tried = params.max_features
    if isinstance(tried, float):
        tried = max(1, int(tried * n_features))
    # With a limit on leaves, a branch that stops early lets another grow, so such trees are not nested.
    nested = {} if params.max_leaf_nodes else {"max_depth": None, "min_samples_split": 2}
    return params.model_copy(update={"n_estimators": 1, "max_features": tried, **nested})


@kernel
def _cut_short(
    starts: Array, sizes: Array, values: Array, n_trees: int, max_depth: int, min_split: int, out: Array
) -> None:
    """The mean over trees of the node at which each row would stop."""
    for row in range(len(out)):
        out[row] = 0
    for tree in range(n_trees):
        for row in range(len(out)):
            root = starts[tree * len(out) + row]
            node = min(root + max_depth, starts[tree * len(out) + row + 1] - 1)
            while node > root and sizes[node - 1] < min_split:
                node -= 1
            out[row] += values[node] / n_trees
