"""From a model's name to its code, importing only the library that it needs."""

from importlib import import_module
from typing import Any

from wqscale.core.errors import unknown
from wqscale.models.regressors.base import Fitter
from wqscale.models.regressors.names import CLASSES


def fitter_for(model: Any) -> Fitter:
    if isinstance(model, str) and model not in CLASSES:
        raise unknown("model", model, CLASSES)
    module, name = (CLASSES[model] if isinstance(model, str) else "foreign.Estimator").split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)(model)
