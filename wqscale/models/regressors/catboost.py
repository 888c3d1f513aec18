"""CatBoost."""

from typing import Any, ClassVar, Literal

import numpy as np
from catboost import CatBoost as Library
from catboost import CatBoostError, Pool
from pydantic import Field

from wqscale.core.errors import InputError
from wqscale.models.arrays import Array
from wqscale.models.compiled import Compiled
from wqscale.models.regressors.base import log_range
from wqscale.models.regressors.boosting import Boosting, BoostingParams
from wqscale.models.regressors.convert import from_catboost
from wqscale.models.regressors.job import FitJob


class CatBoostParams(BoostingParams):
    learning_rate: float = Field(0.05, gt=0, le=1)
    depth: int = Field(4, ge=1, le=16)
    l2_leaf_reg: float = Field(3.0, ge=0)
    border_count: int = Field(32, ge=1, le=65535)
    """The library's 254 is several times slower, and no better on tables of field samples."""
    random_strength: float = Field(1.0, ge=0)
    rsm: float = Field(1.0, gt=0, le=1)
    subsample: float | None = Field(None, gt=0, le=1)
    bagging_temperature: float | None = Field(None, ge=0)
    bootstrap_type: Literal["Bayesian", "Bernoulli", "MVS", "No"] | None = None
    boosting_type: Literal["Plain", "Ordered"] = "Plain"
    loss_function: str = "RMSE"


class CatBoost(Boosting[CatBoostParams]):
    parameters = CatBoostParams
    aliases: ClassVar = {
        "colsample_bylevel": "rsm",
        "eta": "learning_rate",
        "iterations": "n_estimators",
        "max_bin": "border_count",
        "max_depth": "depth",
        "reg_lambda": "l2_leaf_reg",
        "trees": "n_estimators",
    }

    def space(self, job: FitJob) -> dict[str, Any]:
        small = len(job.y) <= 300
        return self.rounds() | {
            "depth": {"low": 2 if small else 4, "high": 5 if small else 7, "integer": True},
            "learning_rate": log_range(0.03, 0.15),
        }

    def train(self, X: Array, y: Array, params: CatBoostParams, seed: int) -> Any:
        own = params.model_dump(exclude_none=True) | {"random_seed": seed, "allow_const_label": True}
        quiet = {"thread_count": 1, "allow_writing_files": False, "logging_level": "Silent"}
        try:
            return Library(own | quiet).fit(Pool(X, y, thread_count=1))
        except CatBoostError as error:
            raise InputError(f"catboost cannot be fitted: {str(error).rpartition(': ')[2]}") from None

    def compile(self, model: Any) -> Compiled:
        return from_catboost(model)

    def stages(self, model: Any, X: Array) -> Array:
        leaf = model.calc_leaf_indexes(Pool(X, thread_count=1), thread_count=1)
        counts = model.get_tree_leaf_counts().astype(np.int64)
        scale, bias = model.get_scale_and_bias()
        return model.get_leaf_values()[leaf + np.cumsum(counts) - counts].T.cumsum(axis=0) * scale + bias
