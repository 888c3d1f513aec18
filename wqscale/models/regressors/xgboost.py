"""XGBoost."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from wqscale.core.errors import require
from wqscale.models.arrays import Array
from wqscale.models.compiled import Compiled
from wqscale.models.regressors.boosting import Boosting, BoostingParams
from wqscale.models.regressors.convert import from_xgboost, xgboost_trees

xgboost = require("xgboost", "xgboost")


class XGBoostParams(BoostingParams):
    max_depth: int = Field(3, ge=1)
    min_child_weight: float = Field(1.0, ge=0)
    gamma: float = Field(0.0, ge=0)
    subsample: float = Field(1.0, gt=0, le=1)
    colsample_bytree: float = Field(1.0, gt=0, le=1)
    colsample_bylevel: float = Field(1.0, gt=0, le=1)
    colsample_bynode: float = Field(1.0, gt=0, le=1)
    reg_alpha: float = Field(0.0, ge=0)
    reg_lambda: float = Field(1.0, ge=0)
    max_bin: int = Field(256, ge=2)
    objective: Literal["reg:squarederror", "reg:absoluteerror"] = "reg:squarederror"


class XGBoost(Boosting[XGBoostParams]):
    parameters = XGBoostParams
    aliases: ClassVar = {
        **Boosting.aliases,
        "alpha": "reg_alpha",
        "eta": "learning_rate",
        "lambda": "reg_lambda",
        "min_split_loss": "gamma",
    }

    def train(self, X: Array, y: Array, params: XGBoostParams, seed: int) -> Any:
        own = params.model_dump(exclude={"n_estimators"}) | {"seed": seed, "nthread": 1}
        return xgboost.train(own, xgboost.DMatrix(X, y, nthread=1), params.n_estimators)

    def compile(self, model: Any) -> Compiled:
        return from_xgboost(model)

    def stages(self, model: Any, X: Array) -> Array:
        trees, bias = xgboost_trees(model)
        nodes = model.predict(xgboost.DMatrix(X, nthread=1), pred_leaf=True).reshape(len(X), -1).astype(int)
        steps = [values[node] for (*_, values), node in zip(trees, nodes.T, strict=True)]
        return np.cumsum(steps, axis=0, dtype=np.float64) + bias
