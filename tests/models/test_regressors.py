"""Each model against its library, its equations or its published test cases."""

import shutil

import numpy as np
import pytest
from catboost import CatBoostRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from wqscale.core.errors import InputError
from wqscale.core.sensors import get_sensor
from wqscale.features.featureset import FeatureSet
from wqscale.models.fitting import FitJob, fit_all, own_features
from wqscale.models.regressors.ensembles import coupling
from wqscale.models.regressors.registry import fitter_for
from wqscale.models.regressors.scoring import Memo, Study
from wqscale.swarm.settings import SearchSettings

S2 = get_sensor("sentinel-2")
random = np.random.default_rng(0)
unit = random.uniform(-1, 1, (290, 3))
ALL = (unit * [0.01, 1, 0.001] + [0.02, 0, 106.6]).astype("f4")  # a band, an index and a longitude
TRUTH = 20 + 3 * np.sin(2 * unit[:, 0]) + 2 * unit[:, 1] ** 2
X, NEW, y = ALL[:90], ALL[90:], TRUTH[:90] + 0.1 * random.normal(size=90)
FOLDS = list(KFold(3).split(X))


def fit(model, params=None, search="none", X=X, y=y, folds=FOLDS):
    search = SearchSettings.model_validate(search)
    return fit_all([FitJob(model, X, y, folds, params or {}, search, seed=7, want_out_of_fold=True)])[0]


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def svr(**params):
    return TransformedTargetRegressor(scaled(SVR(tol=1e-7, **params)), transformer=StandardScaler())


FEW = {"n_estimators": 12}
SEEDED = FEW | {"random_state": 7}
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
PLAIN = [
    ("linear", {}, LinearRegression()),
    ("ridge", {"alpha": 3}, scaled(Ridge(3))),
    ("lasso", {"alpha": 0.1}, scaled(Lasso(0.1))),
    ("elastic-net", {"alpha": 0.1, "l1_ratio": 0.3}, scaled(ElasticNet(0.1, l1_ratio=0.3))),
    ("knn", {"k": 4, "weights": "distance"}, scaled(KNeighborsRegressor(4, weights="distance"))),
    ("svr", {"C": 5, "gamma": "scale", "tol": 1e-7}, svr(C=5)),
    ("svr", {"C": 5, "sigma": 2, "tol": 1e-7}, svr(C=5, gamma=1 / 8)),
    ("random-forest", FEW | {"max_features": 0.7}, RandomForestRegressor(max_features=0.7, **SEEDED)),
    ("random-forest", FEW | {"max_samples": 0.8}, RandomForestRegressor(max_samples=0.8, **SEEDED)),
    (
        "random-forest",
        FEW | {"max_leaf_nodes": 6, "max_depth": 3},
        RandomForestRegressor(max_leaf_nodes=6, max_depth=3, **SEEDED),
    ),
    ("extra-trees", FEW | {"min_samples_leaf": 2}, ExtraTreesRegressor(min_samples_leaf=2, **SEEDED)),
    ("adaboost", FEW | {"learning_rate": 0.3}, AdaBoostRegressor(learning_rate=0.3, **SEEDED)),
    ("adaboost", FEW | {"loss": "square"}, AdaBoostRegressor(loss="square", **SEEDED)),
    (
        "adaboost",
        FEW | {"loss": "exponential", "max_depth": 1},
        AdaBoostRegressor(DecisionTreeRegressor(max_depth=1), loss="exponential", **SEEDED),
    ),
    (
        "gradient-boosting",
        FEW | {"subsample": 0.7},
        GradientBoostingRegressor(learning_rate=0.05, subsample=0.7, **SEEDED),
    ),
    ("xgboost", FEW | {"eta": 0.2}, XGBRegressor(learning_rate=0.2, max_depth=3, n_jobs=1, **SEEDED)),
    (
        "catboost",
        {"iterations": 12, "depth": 3},
        CatBoostRegressor(depth=3, learning_rate=0.05, border_count=32, **SEEDED, **QUIET),
    ),
]


@pytest.mark.parametrize(("name", "params", "library"), PLAIN, ids=[case[0] for case in PLAIN])
def test_fit_and_out_of_fold_equal_the_librarys(name, params, library):
    fitted, wide = fit(name, params), X.astype(float)
    expected = library.fit(wide, y).predict(NEW.astype(float))
    np.testing.assert_allclose(fitted.compiled.predict(NEW.T), expected, rtol=1e-4)
    np.testing.assert_allclose(fitted.out_of_fold, cross_val_predict(library, wide, y, cv=FOLDS), rtol=1e-4)


def held_out(name, generations, X=X):
    regressor = fitter_for(name)
    study = Study(regressor, X, y, FOLDS, {}, 7, "mse", [{}], Memo())
    return [study.held_out(list(map(regressor.configure, generation))) for generation in generations]


def test_a_forest_cut_short_is_the_smaller_forest():
    one = X[:, :1]  # with one feature, no tie between features is broken at random
    candidates = [
        {"n_estimators": trees, "max_depth": depth, "min_samples_split": split}
        for trees, depth, split in [(9, 1, 2), (3, 4, 9), (5, 30, 5), (2, 3, 500)]
    ]
    for params, nested in zip(candidates, held_out("random-forest", [candidates], one)[0], strict=True):
        plain = cross_val_predict(RandomForestRegressor(**params, random_state=7), one, y, cv=FOLDS)
        np.testing.assert_allclose(nested, plain, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "params", "rounds"),
    [
        ("random-forest", {"max_depth": 3}, 20),
        ("extra-trees", {}, 20),
        ("adaboost", {}, 20),
        ("gradient-boosting", {"subsample": 0.6}, 20),
        ("xgboost", {"subsample": 0.6}, 20),
        ("catboost", {"depth": 2}, 250),
        ("catboost", {"depth": 2, "loss_function": "MAE"}, 250),
    ],
)
def test_shared_work_does_not_change_a_result(name, params, rounds):
    short, long = params | {"n_estimators": 6}, params | {"n_estimators": rounds}
    short_first, long_second = held_out(name, [[short], [long]])
    long_first, short_second = held_out(name, [[long], [short]])
    assert short_first.tobytes() == short_second.tobytes()
    assert long_first.tobytes() == long_second.tobytes()
    assert (short_first != long_first).any()


def test_least_squares_ignores_a_feature_that_is_the_sum_of_two():
    def with_sum(table):
        return np.c_[table[:, :2], table[:, 0] + table[:, 1]]

    both = fit("linear", X=with_sum(X)).compiled.predict(with_sum(NEW).T)
    np.testing.assert_allclose(both, fit("linear", X=X[:, :2]).compiled.predict(NEW[:, :2].T), rtol=1e-5)


def test_the_network_learns_a_curve_from_the_swarms_best_start():
    fitted = fit("bp", search={"method": "original", "birds": 10, "iterations": 5})
    assert np.sqrt(np.mean((fitted.compiled.predict(NEW.T) - TRUTH[90:]) ** 2)) < 0.15 * TRUTH.std()
    sizes = fit("bp", search="grid").search
    assert [tried["hidden"] for tried, _ in sizes.history] == list(range(3, 13))  # sqrt(3 + 1) + 1..10
    assert fitted.params["hidden"] == sizes.params["hidden"]

    untrained = fit("bp", {"hidden": 4, "epochs": 0}, {"max_evals": 40}, folds=[])
    assert len(untrained.search.params) == 4 * (3 + 2) + 1
    error = np.mean((untrained.compiled.predict(X.T) - y) ** 2) / (np.ptp(y) / 2) ** 2
    assert error == pytest.approx(min(loss for _, loss in untrained.search.history), rel=1e-4)


def test_levenberg_marquardt_reaches_the_error_goal():
    params = {"goal": 1e-5, "alpha": 0, "validation_fraction": 0, "epochs": 300}
    network = fit("bp", params, y=TRUTH[:90], folds=[]).compiled
    assert np.mean((network.predict(X.T) - TRUTH[:90]) ** 2) <= 1.01e-5 * (np.ptp(TRUTH[:90]) / 2) ** 2


@pytest.mark.parametrize(
    ("errors", "weights"),
    [((1, 2), [1, 0]), ((1, 0.94), [0, 1]), ((1, 0.96), [0.96 / 1.96, 1 / 1.96]), ((0, 0), [0.5, 0.5])],
)
def test_coupling(errors, weights):
    assert coupling(*errors) == pytest.approx(weights)


def test_bp_svm_is_its_members_coupled_by_their_errors():
    coupled = fit("bp-svm", {"hidden": 4, "svr.C": 8})
    members = fit("bp", {"hidden": 4}), fit("svr", {"C": 8})
    errors = [np.abs(member.out_of_fold - y).mean() for member in members]
    assert list(coupled.details["mae"].values()) == pytest.approx(errors)
    expected = coupling(*errors) @ [member.compiled.predict(NEW.T) for member in members]
    np.testing.assert_allclose(coupled.compiled.predict(NEW.T), expected, rtol=1e-6)


@pytest.mark.parametrize("folds", [FOLDS, FOLDS[:1]], ids=["every row tested", "one hold-out"])
def test_stacking_keeps_and_calibrates_the_best_of_seven_second_levels(folds):
    fitted = fit("stacking", {"n_estimators": 20, "ridge": {"alpha": 0.25}}, folds=folds)
    scores = fitted.details["scores"]
    assert len({(score["model"], score["level"]) for score in scores}) == 14
    best = min((score for score in scores if score["level"] == "second"), key=lambda score: score["loss"])
    assert fitted.details["second_level"] == best["model"]
    assert (fitted.params["ridge"]["alpha"], fitted.params["xgboost"]["n_estimators"]) == (0.25, 20)
    tested = ~np.isnan(fitted.out_of_fold)
    assert np.polyfit(fitted.out_of_fold[tested], y[tested], 1) == pytest.approx([1, 0], abs=1e-6)
    assert np.mean((fitted.compiled.predict(NEW.T) - TRUTH[90:]) ** 2) < 0.25 * TRUTH.var()


def features(model, layers, params):
    return FeatureSet(own_features(model, S2, layers, params), S2).compute(layers)


def test_lyzenga_recovers_depth_over_any_bottom_and_blanks_deep_water():
    depth, albedo = np.random.default_rng(1).uniform([0.5, 0.1], [8, 0.4], (50, 2)).T
    layers = {"B02": 0.02 + albedo * np.exp(-0.1 * depth), "B03": 0.01 + albedo * np.exp(-0.2 * depth)}
    params = {"deep_water": {"blue": 0.02, "B3": 0.01}}
    logs = features("lyzenga", layers, params)
    fitted = fit("lyzenga", params, X=logs.T, y=depth, folds=[])
    np.testing.assert_allclose(fitted.compiled.predict(logs), depth, rtol=1e-4)
    assert np.isnan(features("lyzenga", {"B02": [0.019], "B03": [0.05]}, params)[0, 0])


def test_stumpf_ratio():
    ratio = features("stumpf", {"B02": [0.025, 0.0009], "B03": [0.040, 0.040]}, {})
    np.testing.assert_allclose(ratio, [[0.87259, np.nan]], rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "sensor", "params", "message"),
    [
        ("stumpf", S2, {}, "needs B02"),
        ("lyzenga", S2, {"deep_water": {"B08": 0.01}}, "B08, which lyzenga does not use"),
        ("sl2p", S2, {}, "coefficients"),
        ("sl2p", S2, {"coefficients": "."}, "needs B05"),
        ("sl2p", get_sensor("landsat"), {"coefficients": "."}, "not landsat"),
    ],
)
def test_features_that_cannot_be_had(model, sensor, params, message):
    with pytest.raises(InputError, match=message):
        own_features(model, sensor, ["B03", "B04"], params)


def sl2p(folder, cases, **params):
    """Run ESA's cases from bands and angles, as a map does."""
    layers = dict(zip(["B03", "B04", "B05", "B06", "B07", "B8A", "B11", "B12"], cases.T, strict=False))
    angles = np.degrees(np.arccos(cases.T[8:11]))
    layers |= dict(zip(["view_zenith", "sun_zenith", "relative_azimuth"], angles, strict=True))
    params["coefficients"] = str(folder)
    inputs = features("sl2p", layers, params)
    return fit("sl2p", params, X=inputs.T[:2], y=np.zeros(2), folds=[]).compiled.predict(inputs)


@pytest.mark.parametrize("version", ["2_1", "3_0/S2A", "3_0/S2B"])
@pytest.mark.parametrize(
    ("variable", "name", "most"), [("LAI", "LAI", 8), ("canopy_chlorophyll", "LAI_Cab", 600)]
)
def test_sl2p_reproduces_esas_cases(real_data, version, variable, name, most):
    folder = real_data / "sl2p" / version
    cases = np.loadtxt(folder / name / f"{name}_TestCases", delimiter=",")
    found = sl2p(folder, cases, variable=variable)
    if (version, name) == ("2_1", "LAI_Cab"):
        # These cases blank all above 90, although the table of limits beside them allows 600.
        found[found > 90] = np.nan
    np.testing.assert_allclose(found, cases[:, 11], atol=2e-4 * most)  # the inputs have five digits


def test_sl2p_leaf_chlorophyll_is_canopy_chlorophyll_over_lai(real_data):
    folder = real_data / "sl2p/3_0/S2B"
    cases = np.loadtxt(folder / "LAI/LAI_TestCases", delimiter=",")
    cases = cases[cases[:, 11] > 1]
    leaf = sl2p(folder, cases, variable="leaf_chlorophyll", scale=0.01)
    np.testing.assert_allclose(leaf, 0.01 * sl2p(folder, cases) / cases[:, 11], rtol=1e-3)


def test_sl2p_names_a_missing_or_damaged_file(real_data, tmp_path):
    cases = np.full((2, 12), 0.1)
    with pytest.raises(InputError, match=r"cannot read .*LAI_Cab_Normalisation"):
        sl2p(tmp_path, cases)
    (tmp_path / "LAI_Cab").mkdir()
    for path in (real_data / "sl2p/2_1/LAI_Cab").iterdir():
        shutil.copyfile(path, tmp_path / "LAI_Cab" / path.name)
    (tmp_path / "LAI_Cab/LAI_Cab_Weights_Layer1_Bias").write_text("1,2")
    with pytest.raises(InputError, match="Layer1_Bias is not SNAP's table"):
        sl2p(tmp_path, cases)
