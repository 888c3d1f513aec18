import numpy as np
import pandas as pd
import pytest
from scipy.stats import loguniform, randint
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

import wqscale as wq

X, y = make_regression(60, 4, noise=10, random_state=0)
GROUPS, WEIGHTS = np.arange(60) % 6, np.linspace(0.1, 2, 60)
ALPHAS = {"alpha": [0.1, 10.0, 100.0]}


@pytest.mark.filterwarnings("ignore")  # the checks feed bad data on purpose
@parametrize_with_checks(
    [
        wq.SparrowSearchCV(Ridge(), {"alpha": {"low": 0.1, "high": 1}}, max_evals=2, cv=2),
        wq.SparrowSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2, error_score="raise"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_same_answers(ours, theirs):
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    order = [ours.cv_results_["params"].index(params) for params in theirs.cv_results_["params"]]
    for key, expected in theirs.cv_results_.items():
        if key != "params" and not key.endswith("_time"):
            np.testing.assert_array_equal(ours.cv_results_[key][order], expected, err_msg=key)
            assert ours.cv_results_[key].dtype == expected.dtype
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert (ours.n_splits_, ours.multimetric_) == (theirs.n_splits_, theirs.multimetric_)


@pytest.mark.parametrize(
    "options",
    [
        {"return_train_score": True},
        {"scoring": ["neg_mean_absolute_error", "r2"], "refit": "r2"},
        {"scoring": lambda model, X, y, sample_weight=None: {"a": 1.0, "b": model.score(X, y)}, "refit": "b"},
    ],
)
def test_answers_as_scikit_learn_does(options):
    table = pd.DataFrame(X, columns=list("abcd"))
    ours, theirs = (
        kind(Ridge(), ALPHAS, cv=GroupKFold(3), **options).fit(table, y, groups=GROUPS, sample_weight=WEIGHTS)
        for kind in (wq.SparrowSearchCV, GridSearchCV)
    )
    assert_same_answers(ours, theirs)
    assert ours.score(table, y) == theirs.score(table, y)
    assert list(ours.feature_names_in_) == list("abcd")
    np.testing.assert_array_equal(ours.predict(table), theirs.predict(table))


def test_metadata_is_routed():
    with config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True)
        scorer = get_scorer("r2").set_score_request(sample_weight="trust")
        metadata = {"groups": GROUPS, "sample_weight": WEIGHTS, "trust": WEIGHTS[::-1]}
        ours, theirs = (
            kind(model, ALPHAS, cv=GroupKFold(3), scoring=scorer).fit(X, y, **metadata)
            for kind in (wq.SparrowSearchCV, GridSearchCV)
        )
        assert ours.score(X, y, trust=WEIGHTS) == theirs.score(X, y, trust=WEIGHTS)
    assert_same_answers(ours, theirs)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -9.0])
def test_failed_candidates_get_the_error_score(error_score):
    with pytest.warns(FitFailedWarning):
        theirs = GridSearchCV(Ridge(), {"alpha": [-1.0, -2.0, 1.0]}, error_score=error_score).fit(X, y)
    with pytest.warns(FitFailedWarning, match="2 of 3 candidates"):
        ours = wq.SparrowSearchCV(Ridge(), {"alpha": [-1.0, -2.0, 1.0]}, error_score=error_score).fit(X, y)
    assert_same_answers(ours, theirs)


def test_failures_that_end_the_search():
    with pytest.raises(wq.InputError, match=r"(?s)all 2 candidates failed.*Invalid parameter 'alpa'"):
        wq.SparrowSearchCV(Ridge(), {"alpa": [1, 2]}).fit(X, y)
    with pytest.raises(ValueError, match=r"^The 'alpha' parameter"):
        wq.SparrowSearchCV(Ridge(), {"alpha": [1, -1]}, error_score="raise").fit(X, y)
    with pytest.raises(wq.InputError, match="not finite"), pytest.warns(UserWarning):
        wq.SparrowSearchCV(Ridge(), ALPHAS, scoring=lambda *_: np.nan).fit(X, y)
    with pytest.raises(wq.InputError, match="refit must be"):
        wq.SparrowSearchCV(Ridge(), ALPHAS, scoring=["r2", "neg_max_error"]).fit(X, y)


def test_several_spaces_share_the_budget_and_may_swap_steps():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", Ridge())])
    spaces = [
        {"model": [SVR()], "model__C": loguniform(1, 1e3)},
        {"model": [KNeighborsRegressor()], "model__n_neighbors": randint(1, 3)},
    ]
    search = wq.SparrowSearchCV(pipeline, spaces, max_evals=10, cv=2, random_state=0).fit(X, y)
    assert search.cv_results_["param_model__C"].count() == 8
    assert sorted(search.cv_results_["param_model__n_neighbors"].compressed()) == [1, 2]
    assert not hasattr(spaces[0]["model"][0], "support_")


def test_every_candidate_meets_the_same_random_splits():
    search = wq.SparrowSearchCV(Ridge(), {"copy_X": [True, False]}, cv=ShuffleSplit(2)).fit(X, y)
    assert np.ptp(search.cv_results_["mean_test_score"]) == 0


def test_methods_follow_the_estimator():
    features, labels = make_classification(40, 5, random_state=0)
    kernel = wq.SparrowSearchCV(SVC(kernel="precomputed"), {"C": [1, 2]}, cv=2)
    assert cross_val_score(kernel, features @ features.T, labels, cv=2).mean() > 0.7
    assert not hasattr(kernel, "transform") and not hasattr(kernel, "fit_transform")
    assert not hasattr(clone(kernel).set_params(refit=False), "predict")
    reducer = wq.SparrowSearchCV(PCA(), {"n_components": [1, 2]}, cv=2, refit=lambda results: 1).fit(features)
    assert reducer.fit_transform(features).shape[1] == reducer.best_params_["n_components"]


def test_orthogonal_levels_are_scores():
    search = wq.SparrowSearchCV(Ridge(), ALPHAS, method="orthogonal", cv=2).fit(X, y)
    assert [row["score"] for row in search.levels_] == list(search.cv_results_["mean_test_score"])


def test_a_cluster_gives_the_same_search(request):
    search = wq.SparrowSearchCV(Ridge(), {"alpha": loguniform(1e-3, 1e3)}, max_evals=10, cv=2, random_state=3)
    alone = clone(search).fit(X, y)
    request.getfixturevalue("client")
    assert_same_answers(search.fit(X, y), alone)
