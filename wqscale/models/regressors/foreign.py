"""Any other scikit-learn regressor."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from wqscale.core.errors import InputError, unknown
from wqscale.models.arrays import Array
from wqscale.models.compiled import Foreign
from wqscale.models.regressors.base import Regressor
from wqscale.models.regressors.job import FitJob


class Estimator(Regressor[dict[str, Any]]):
    batch = 1

    def __init__(self, estimator: Any) -> None:
        methods = (hasattr(estimator, method) for method in ("fit", "predict", "get_params"))
        if isinstance(estimator, type) or not all(methods):
            raise InputError(
                f"{estimator!r:.60} is not a model; give a name from `wqscale list models`, or a "
                "scikit-learn regressor such as SVR()"
            )
        super().__init__(type(estimator).__name__)
        self.estimator = clone(estimator)
        self.own = self.estimator.get_params()

    def key(self, name: str) -> str:
        if name not in self.own:
            raise unknown(f"{self.name} parameter", name, self.own)
        return name

    def configure(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {self.key(name): value for name, value in given.items()}

    def describe(self, params: dict[str, Any]) -> dict[str, Any]:
        plain = str | int | float | None
        return {name: value if isinstance(value, plain) else str(value) for name, value in params.items()}

    def searched(self, job: FitJob) -> dict[str, Any]:
        return job.search.space or {}

    def fit(self, X: Array, y: Array, params: dict[str, Any], seed: int) -> Foreign:
        # Tasks have one core each, and a result should follow from the seed.
        own = self.own.items()
        usual = {name: 1 for name, _ in own if name.endswith("n_jobs")}
        usual |= {name: seed for name, value in own if name.endswith("random_state") and value is None}
        estimator = clone(self.estimator).set_params(**clone(usual | params, safe=False))
        return Foreign(estimator.fit(X, y), X.shape[1])
