"""Sparrow search as a scikit-learn estimator."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from wqscale.core.errors import InputError
from wqscale.swarm.driver import Candidate, Evaluation, Problem, solve
from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space

DEFAULT_EVALS = 60


class AllCandidatesFailed(InputError, TypeError):
    """Of both types that scikit-learn raises for unusable data, as either may be the cause."""


def _delegated(name: str) -> Any:
    """The best estimator's method, which exists only where that estimator has it."""

    def available(search: "SparrowSearchCV") -> bool:
        return bool(search.refit) and hasattr(getattr(search, "best_estimator_", search.estimator), name)

    def method(search: "SparrowSearchCV", X: Any) -> Any:
        check_is_fitted(search)
        return getattr(search.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call `{name}` on the best estimator."
    return available_if(available)(method)


class SparrowSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Tune an estimator by cross-validation, on the current Dask client or else on local threads.

    `estimator`, `param_distributions`, `scoring`, `refit`, `cv`, `random_state`, `error_score`,
    `return_train_score` and the fitted attributes are those of `RandomizedSearchCV`. A range may also be
    written `{"low": 1, "high": 100, "log": True, "integer": True}`. Of several metrics, the search follows
    the one that `refit` names, or else the first.

    `method`, `max_evals`, `birds`, `iterations`, `seconds` and `levels` are those of
    `wqscale.swarm.SearchSettings`; without any budget, `max_evals` is 60. The `orthogonal` method leaves its
    mean score by factor level in `levels_`.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        method: str = "default",
        max_evals: int | None = None,
        birds: int | None = None,
        iterations: int | None = None,
        seconds: float | None = None,
        levels: int | None = None,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.method = method
        self.max_evals = max_evals
        self.birds = birds
        self.iterations = iterations
        self.seconds = seconds
        self.levels = levels
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.random_state = random_state
        self.error_score = error_score
        self.return_train_score = return_train_score

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best. `groups` goes to the splitter, and other `params` to the estimator."""
        self.scorer_ = self._scorers()
        X, y = indexable(X, y)
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            split_params, fit_params = routed.splitter.split, routed.estimator.fit
            wanted = self._grid_search([]).get_metadata_routing().consumes("fit", params)
        else:
            split_params = {"groups": params.pop("groups", None)}
            fit_params = wanted = params
        splits = list(
            check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(X, y, **split_params)
        )
        self.n_splits_ = len(splits)
        metric = self.refit if isinstance(self.refit, str) else None
        trial = _Trial(
            self._grid_search(splits), X, y, {key: params[key] for key in wanted}, metric, get_config()
        )

        results = solve(self._problems(trial), must_succeed=False)
        evaluations = [evaluation for result in results for evaluation in result.evaluations]
        candidates = [candidate for result in results for candidate, _ in result.history]
        _report_failures(trial, candidates[0], evaluations)
        self.cv_results_ = _cv_results(candidates, [each.details for each in evaluations], self.error_score)
        self.multimetric_ = "mean_test_score" not in self.cv_results_
        if levels := [row for result in results for row in result.levels or []]:
            self.levels_ = [{"score": -row.pop("loss"), **row} for row in levels]
        if self.refit or not self.multimetric_:
            self._choose_best()
        if self.refit:
            began = time.perf_counter()
            self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            self.best_estimator_.fit(*([X] if y is None else [X, y]), **fit_params)
            self.refit_time_ = time.perf_counter() - began
        return self

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @available_if(lambda search: hasattr(search, "transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        return self.fit(X, y, **params).transform(X)

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by the metric that the search followed."""
        check_is_fitted(self)
        if not self.refit:
            raise AttributeError("there is no best estimator to score, because refit is False")
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        scorer = self.scorer_
        if isinstance(scorer, dict):
            scorer = scorer.get(self.refit, next(iter(scorer.values())))
        score = scorer(self.best_estimator_, X, y, **params)
        return score.get(self.refit, next(iter(score.values()))) if isinstance(score, dict) else score

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def get_metadata_routing(self) -> Any:
        return self._grid_search(self.cv).get_metadata_routing()

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        for name in "estimator_type", "classifier_tags", "regressor_tags", "transformer_tags":
            setattr(tags, name, getattr(inner, name))
        tags.input_tags, tags.target_tags.multi_output = inner.input_tags, inner.target_tags.multi_output
        return tags

    def _grid_search(self, cv: Any) -> GridSearchCV:
        """What scores each candidate, so that weights, kernels and metadata work as in scikit-learn."""
        shared = {name: getattr(self, name) for name in ("scoring", "error_score", "return_train_score")}
        return GridSearchCV(self.estimator, {}, cv=cv, refit=False, n_jobs=1, **shared)

    def _scorers(self) -> Any:
        if self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring):
            return check_scoring(self.estimator, self.scoring)
        named = self.scoring if isinstance(self.scoring, dict) else {name: name for name in self.scoring}
        self._check_refit(list(named))
        return {name: check_scoring(self.estimator, scoring) for name, scoring in named.items()}

    def _check_refit(self, metrics: list[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in metrics:
            raise InputError(f"with several metrics, refit must be False, a function, or one of {metrics}")

    def _problems(self, trial: "_Trial") -> list[Problem]:
        """One search for each space. They share the budget, and small spaces pass on what they cannot use."""
        names = "method", "max_evals", "birds", "iterations", "seconds", "levels"
        settings = SearchSettings.parse({name: getattr(self, name) for name in names})
        given: Any = self.param_distributions
        spaces = [Space(each) for each in (given if isinstance(given, list | tuple) and given else [given])]
        own = self.estimator.get_params()
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=len(spaces)).tolist()
        left, problems = settings.max_evals or DEFAULT_EVALS, {}
        for done, (index, space) in enumerate(sorted(enumerate(spaces), key=lambda pair: pair[1].size)):
            share = math.ceil(left / (len(spaces) - done))
            left -= int(min(share, space.size))
            if share or not settings.max_evals:
                limited = settings.model_copy(update={"max_evals": settings.max_evals and share})
                keep_going = self.error_score != "raise"
                problems[index] = Problem(
                    _evaluate, trial, space, limited, seeds[index], max(1, share), own, 1, keep_going
                )
        return [problems[index] for index in sorted(problems)]

    def _choose_best(self) -> None:
        results = self.cv_results_
        if callable(self.refit):
            self.best_index_ = self.refit(results)
        else:
            if self.multimetric_:
                self._check_refit(_metrics(results))
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]


@dataclass
class _Trial:
    """What a worker needs to score a candidate."""

    search: GridSearchCV
    X: Any
    y: Any
    params: dict[str, Any]
    metric: str | None
    config: dict[str, Any]


def _evaluate(trial: _Trial, candidates: list[Candidate]) -> list[Evaluation]:
    (candidate,) = candidates
    search = copy(trial.search)
    search.param_grid = {name: [value] for name, value in candidate.items()}
    with config_context(**trial.config):  # scikit-learn's configuration belongs to a thread
        table = search.fit(trial.X, trial.y, **trial.params).cv_results_
    row = {key: float(column[0]) for key, column in table.items() if not key.startswith(("param", "rank_"))}
    metrics = _metrics(row)
    return [Evaluation(-row[f"mean_test_{trial.metric if trial.metric in metrics else metrics[0]}"], row)]


def _metrics(columns: Mapping[str, Any]) -> list[str]:
    return [key.removeprefix("mean_test_") for key in columns if key.startswith("mean_test_")]


def _report_failures(trial: _Trial, first: Candidate, evaluations: list[Evaluation]) -> None:
    causes = [each.cause for each in evaluations if each.cause]
    if len(causes) == len(evaluations):
        trial.search.error_score = "raise"  # for the cause itself, which error_score turns into a number
        message = f"all {len(causes)} candidates failed. The first, {first}, gave"
        try:
            _evaluate(trial, [first])
        except Exception as error:
            raise AllCandidatesFailed(f"{message} {type(error).__name__}: {error}") from error
        raise AllCandidatesFailed(f"{message} a score that is not finite; check that scoring suits the folds")
    if causes:
        message = f"{len(causes)} of {len(evaluations)} candidates failed. The first gave {causes[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)


def _cv_results(candidates: list[Candidate], rows: list[Any], error_score: Any) -> dict[str, Any]:
    """A column for each figure and parameter. A candidate that could not be fitted has no row."""
    results: dict[str, Any] = {}
    for key in next(row for row in rows if row):
        missing = 0 if key.endswith("_time") else error_score * 0 if key.startswith("std_") else error_score
        results[key] = np.array([row[key] if row else missing for row in rows], float)
    for metric in _metrics(results):
        losses = -results[f"mean_test_{metric}"]
        results[f"rank_test_{metric}"] = (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        values = {row: candidate[name] for row, candidate in enumerate(candidates) if name in candidate}
        numeric = all(isinstance(value, int | float | np.number) for value in values.values())
        column = np.ma.masked_all(len(candidates), np.array([*values.values()]).dtype if numeric else object)
        for row, value in values.items():
            column[row] = value
        results[f"param_{name}"] = column
    return results | {"params": candidates}
