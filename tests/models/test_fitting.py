import json
from functools import partial

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wqscale.core.errors import InputError
from wqscale.models.compiled import from_arrays, to_arrays
from wqscale.models.fitting import FitJob, check_parameters, fit_all
from wqscale.models.regressors import scoring, searching
from wqscale.models.regressors.forests import RandomForest
from wqscale.models.regressors.names import MODELS, PRETRAINED
from wqscale.swarm import checkpoints
from wqscale.swarm.settings import SearchSettings

random = np.random.default_rng(0)
ALL = random.uniform(0.01, 0.05, (260, 3)).astype("f4")
TRUTH = 500 * ALL[:, 0] + np.sin(100 * ALL[:, 1]).astype(float)
X, NEW, y = ALL[:60], ALL[60:], TRUTH[:60] + 0.3 * random.normal(size=60)
FOLDS = list(KFold(3).split(X))
TRAINED = [name for name in MODELS if name not in PRETRAINED]


def job(model, search="default", **others):
    search = SearchSettings.model_validate(search)
    return FitJob(**{"model": model, "X": X, "y": y, "folds": FOLDS, "search": search, **others})


@pytest.mark.parametrize("name", TRAINED)
def test_every_model_tunes_learns_and_saves(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (fitted,) = fit_all([job(name, {"max_evals": 3}, want_out_of_fold=True)])
    assert fitted.loss == pytest.approx(np.mean((fitted.out_of_fold - y) ** 2))
    loaded = from_arrays(*to_arrays(fitted.compiled))
    assert np.mean((loaded.predict(NEW.T) - TRUTH[60:]) ** 2) < 0.15 * TRUTH.var()
    json.dumps([fitted.params, fitted.details], allow_nan=False)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", [name for name in TRAINED if name != "stacking"])
def test_constant_targets_and_features_and_tiny_tables(name):
    with_constant = np.c_[X[:6], np.full(6, 0.1, "f4")]
    folds = list(KFold(2).split(with_constant))
    flat, tiny = fit_all(
        [job(name, "none", X=with_constant, y=t, folds=folds) for t in (np.full(6, 0.1), y[:6])]
    )
    pixels = np.c_[NEW, np.full(len(NEW), 0.2)].T
    np.testing.assert_allclose(flat.compiled.predict(pixels), 0.1, rtol=1e-5)
    assert np.abs(tiny.compiled.predict(pixels) - y.mean()).max() < 10 * y.std()


def test_a_cluster_gives_the_results_of_local_threads(request):
    jobs = [
        job("random-forest", {"max_evals": 20, "space": {"trees": {"low": 2, "high": 20}, "depth": [2, 5]}}),
        job("catboost", {"max_evals": 8, "space": {"iterations": {"low": 5, "high": 30}, "depth": [2, 3]}}),
        job("svr", {"method": "levy", "max_evals": 20}),
        job("bp-svm", {"max_evals": 10}, params={"hidden": 3}),
        job(KernelRidge(kernel="rbf"), {"max_evals": 6, "space": {"alpha": loguniform(1e-6, 1)}}),
    ]
    local = fit_all(jobs)
    request.getfixturevalue("client")
    for here, there in zip(local, fit_all(jobs), strict=True):
        assert here.search.history == there.search.history
        assert here.compiled.predict(NEW.T).tobytes() == there.compiled.predict(NEW.T).tobytes()


@pytest.mark.parametrize(
    ("loss", "scorer", "offset"),
    [("mse", "neg_mean_squared_error", 0), ("mae", "neg_mean_absolute_error", 0), ("r2", "r2", 1)],
)
def test_losses_are_scikit_learns(loss, scorer, offset):
    (fitted,) = fit_all([job("ridge", {"method": "grid", "space": {"alpha": [30, 0.5, 9]}}, loss=loss)])
    assert len(fitted.search.history) == 3
    for params, found in fitted.search.history:
        model = make_pipeline(StandardScaler(), Ridge(**params))
        assert found == pytest.approx(
            offset - cross_val_score(model, X, y, cv=FOLDS, scoring=scorer).mean(), 1e-4
        )
    assert fitted.params == {"alpha": 0.5}


def test_boosting_stops_early_on_noise_unless_its_rounds_are_fixed():
    noise = np.random.default_rng(3).normal(size=len(y))
    settings = {"search": {"birds": 3, "iterations": 1}, "y": noise}
    free, fixed = fit_all([job("xgboost", **settings), job("xgboost", **settings, params={"trees": 200})])
    assert free.params["n_estimators"] < 100
    assert fixed.params["n_estimators"] == 200
    assert free.loss < fixed.loss


def test_the_default_search_scores_each_boosting_fit_at_several_lengths():
    space = {"trees": {"low": 2, "high": 8}, "learning_rate": loguniform(0.1, 0.2)}
    ours, published = fit_all(
        [job("adaboost", {"method": each, "max_evals": 40, "space": space}) for each in ("default", "levy")]
    )
    assert len(ours.search.history) == len(published.search.history) == 40
    assert [tried["trees"] for tried, _ in ours.search.history] == [5, 8] * 20
    assert len({tried["trees"] for tried, _ in published.search.history}) > 3
    assert (ours.search.params, ours.loss) == min(ours.search.history, key=lambda entry: entry[1])
    for tried, loss in ours.search.history[:2]:
        assert fit_all([job("adaboost", "none", params=tried, want_out_of_fold=True)])[0].loss == loss


def test_a_brief_search_is_one_task_with_the_same_result(monkeypatch):
    jobs = [job("random-forest", {"max_evals": 12}, params={"trees": 5}), job("svr", {"max_evals": 12})]
    whole = fit_all(jobs)
    monkeypatch.setattr(searching, "BRIEF", 0)
    assert [each.search for each in fit_all(jobs)] == [each.search for each in whole]


def test_a_large_forest_is_searched_on_some_rows_and_gives_all_out_of_fold(monkeypatch):
    monkeypatch.setattr(RandomForest, "scored_rows", 30)
    forest = partial(job, "random-forest", {"max_evals": 4}, params={"trees": 5})
    thinned, halves = fit_all([forest(want_out_of_fold=True), forest(folds=[(a, b[::2]) for a, b in FOLDS])])
    assert thinned.search == halves.search
    assert np.isfinite(thinned.out_of_fold).all()


def test_a_finished_brief_search_is_not_repeated_after_an_interruption(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt), checkpoints(tmp_path):
        (first,) = fit_all([job("svr", {"max_evals": 12})])
        raise KeyboardInterrupt
    monkeypatch.setattr(scoring.Study, "held_out", None)
    with checkpoints(tmp_path):
        assert fit_all([job("svr", {"max_evals": 12})])[0].search == first.search
    assert not list(tmp_path.iterdir())


def test_a_brief_search_is_not_replayed_over_other_ranges(tmp_path):
    narrow, wide = (job("bp", {"max_evals": 20}, params={"hidden": 2, "weight_range": r}) for r in (1, 5))
    with pytest.raises(KeyboardInterrupt), checkpoints(tmp_path):
        fit_all([narrow])
        raise KeyboardInterrupt
    with checkpoints(tmp_path):
        (resumed,) = fit_all([wide])
    assert resumed.search == fit_all([wide])[0].search


def test_fixed_parameters_are_not_searched():
    searched, plain = fit_all([job("svr", {"max_evals": 5}, params={"c": 7}), job("svr", "none")])
    assert searched.params["C"] == 7
    assert set(searched.search.params) == {"gamma", "epsilon"}
    assert plain.search is None
    assert np.isnan(plain.loss)


def test_a_candidate_that_fails_leaves_the_others():
    (fitted,) = fit_all([job("svr", {"method": "grid", "space": {"C": [-1, 2]}})])
    assert fitted.params["C"] == 2
    assert [np.isnan(loss) for _, loss in fitted.search.history] == [True, False]


def test_out_of_fold_averages_repeats_and_leaves_untested_rows_blank():
    once, other, both = fit_all(
        [
            job("linear", folds=folds, want_out_of_fold=True)
            for folds in ([FOLDS[0]], [(FOLDS[1][1], FOLDS[0][1])], [FOLDS[0], (FOLDS[1][1], FOLDS[0][1])])
        ]
    )
    assert np.isnan(both.out_of_fold).tolist() == [False] * 20 + [True] * 40
    np.testing.assert_allclose(both.out_of_fold, (once.out_of_fold + other.out_of_fold) / 2)


def test_any_scikit_learn_regressor_tunes_and_maps_but_is_not_saved():
    pipeline = make_pipeline(StandardScaler(), KernelRidge(kernel="poly"))
    (fitted,) = fit_all([job(pipeline, {"method": "grid", "space": {"kernelridge__alpha": [1e3, 0.1]}})])
    assert fitted.params == {"kernelridge__alpha": 0.1}
    expected = pipeline.set_params(**fitted.params).fit(X, y).predict(NEW)
    np.testing.assert_allclose(fitted.compiled.predict(NEW.T), expected, rtol=1e-4)
    assert fitted.compiled.predict(NEW[:0].T).shape == (0,)
    with pytest.raises(InputError, match="Pipeline cannot be saved"):
        to_arrays(fitted.compiled)


@pytest.mark.parametrize(
    ("model", "params", "space", "message"),
    [
        ("random-forrest", {}, {}, "did you mean 'random-forest'"),
        ("catboost", {"dept": 3}, {}, "catboost parameter 'dept'; did you mean 'depth'"),
        ("svr", {}, {"gama": [1]}, "did you mean 'gamma'"),
        ("svr", {"C": -1}, {}, "greater than 0"),
        ("svr", {"gamma": 1}, {"sigma": [1]}, "keep one"),
        ("catboost", {"iterations": 5}, {"n_estimators": [9]}, "given twice"),
        ("linear", {"alpha": 1}, {}, "no parameters"),
        ("stacking", {"rigde.alpha": 1}, {}, "did you mean 'ridge'"),
        ("bp-svm", {"hiden": 1}, {}, "did you mean 'hidden'"),
        (Ridge(), {"alfa": 1}, {}, "did you mean 'alpha'"),
        (Ridge, {}, {}, "is not a model"),
    ],
)
def test_mistakes_in_parameters(model, params, space, message):
    with pytest.raises(InputError, match=message):
        check_parameters(model, params, space)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (job("ridge", y=y * np.nan), "gaps"),
        (job("ridge", y=y[1:]), "for each sample"),
        (job("ridge", loss="rmse"), "did you mean 'mse'"),
        (job("ridge", X=np.tile(X, 1001)), "up to 3,000 features"),
        (job("stacking", X=np.tile(X, (1700, 1)), y=np.tile(y, 1700)), "knn .* up to 100,000, not 102,000"),
        (job("bp", X=np.tile(X, 100)), "up to 3,000 weights"),
        (job("stacking", folds=[]), "too few samples"),
        (job("catboost", "none", params={"loss_function": "Nonsense"}), "catboost cannot be fitted"),
    ],
)
def test_jobs_that_cannot_be_fitted(bad, message):
    with pytest.raises(InputError, match=message):
        fit_all([bad])


@pytest.mark.parametrize("name", ["knn", "svr"])
def test_a_national_archive_of_samples_is_not_refused(name):
    params = {"epsilon": 1.5} if name == "svr" else {}  # few support vectors make for a quick fit
    (fitted,) = fit_all([job(name, "none", X=np.tile(X, (420, 1)), y=np.tile(y, 420), params=params)])
    assert np.corrcoef(fitted.compiled.predict(NEW.T), TRUTH[60:])[0, 1] > 0.8


def test_the_memo_forgets_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(scoring, "MEMO_BYTES", 200)
    memo = scoring.Memo()
    for key in "abac":
        memo.put(key, (np.zeros(10),))
    assert [memo.get(key) is not None for key in "abc"] == [True, False, True]
