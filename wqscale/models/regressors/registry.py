"""From a model's name to its code, importing only the library that it needs."""

from importlib import import_module
from typing import Any

from wqscale.core.errors import unknown
from wqscale.models.regressors.base import Fitter

_CLASSES = {
    "linear": "linear.LeastSquares",
    "lasso": "linear.Lasso",
    "ridge": "linear.Ridge",
    "elastic-net": "linear.ElasticNet",
    "knn": "nearby.NearestNeighbours",
    "random-forest": "forests.RandomForest",
    "extra-trees": "forests.ExtraTrees",
    "adaboost": "sklearn_boosting.AdaBoost",
    "gradient-boosting": "sklearn_boosting.GradientBoosting",
    "xgboost": "xgboost.XGBoost",
    "catboost": "catboost.CatBoost",
    "svr": "nearby.SupportVectors",
    "bp": "network.BackPropagation",
    "bp-svm": "ensembles.Coupled",
    "stacking": "ensembles.Stacking",
    "lyzenga": "depth.Lyzenga",
    "stumpf": "depth.Stumpf",
    "sl2p": "sl2p.Biophysical",
}


def fitter_for(model: Any) -> Fitter:
    if isinstance(model, str) and model not in _CLASSES:
        raise unknown("model", model, _CLASSES)
    module, name = (_CLASSES[model] if isinstance(model, str) else "foreign.Estimator").split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)(model)
