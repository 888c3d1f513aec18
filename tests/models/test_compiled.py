import io
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features
from sklearn.ensemble import (
    AdaBoostRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from xgboost import XGBRegressor

import wqscale
from wqscale.core.errors import InputError
from wqscale.models import compiled as kinds
from wqscale.models.compiled import from_arrays, to_arrays
from wqscale.models.compiled.stored import KINDS
from wqscale.models.domain import Domain
from wqscale.models.regressors import convert

random = np.random.default_rng(0)
X = random.normal(size=(600, 4)).astype("f4")
X[:, 3] = X[:, 3].round()
y = 10 + X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.2 * random.normal(size=len(X))
PIXELS = 1.5 * random.normal(size=(4, 1300)).astype("f4")
UNSCALED = np.zeros(4), np.ones(4)


def forest(model):
    return model, convert.from_forest(model.fit(X, y).estimators_)


def adaboost(model):
    return model, convert.from_adaboost(model.fit(X, y).estimators_, model.estimator_weights_)


def boosted(model):
    return model, convert.from_gradient_boosting(model.fit(X, y))


def xgboost(model):
    return model, convert.from_xgboost(model.fit(X, y).get_booster())


def catboost(depth, rounds=20):
    model = CatBoostRegressor(rounds, depth=depth, verbose=0, thread_count=1, allow_writing_files=False)
    return model, convert.from_catboost(model.set_params(border_count=40).fit(X, y))


def svr(model):
    model.fit(X[:120], y[:120])
    parts = model.support_vectors_, model.dual_coef_[0], model.intercept_[0], model.gamma, y.std()
    return model, kinds.RadialBasis(*UNSCALED, *parts)


def neighbours(k, weights):
    model = KNeighborsRegressor(k, weights=weights).fit(X, y)
    return model, kinds.Neighbours(*UNSCALED, X, y, k, weights == "distance")


LIBRARIES = {
    "random forest": lambda: forest(RandomForestRegressor(20, random_state=0)),
    "extra trees": lambda: forest(ExtraTreesRegressor(10, random_state=0)),
    "best-first trees": lambda: forest(RandomForestRegressor(5, max_leaf_nodes=33, random_state=0)),
    "trees without a split": lambda: forest(RandomForestRegressor(3, min_samples_split=999, random_state=0)),
    "adaboost": lambda: adaboost(AdaBoostRegressor(n_estimators=30, random_state=0)),
    "adaboost of one tree": lambda: adaboost(AdaBoostRegressor(n_estimators=1, random_state=0)),
    "gradient boosting": lambda: boosted(GradientBoostingRegressor(n_estimators=30, random_state=0)),
    "xgboost": lambda: xgboost(XGBRegressor(n_estimators=30, gamma=0.5, n_jobs=1)),
    "catboost of depth 1": lambda: catboost(1),
    "catboost of depth 6": lambda: catboost(6),
    "catboost of depth 8": lambda: catboost(8, 5),
    "catboost of depth 12": lambda: catboost(12, 2),
    "svr": lambda: svr(SVR(C=10, gamma=0.3)),
    "svr with a narrow kernel": lambda: svr(SVR(gamma=500)),
    "svr whose weights cancel": lambda: svr(SVR(C=1e4, gamma=0.003)),
    "svr without support vectors": lambda: svr(SVR(epsilon=100, gamma=1)),
    "knn": lambda: neighbours(7, "uniform"),
    "knn by distance": lambda: neighbours(4, "distance"),
}


def at_thresholds(model):
    """Pixels on a tree model's thresholds, and on the floats to either side."""
    if isinstance(model, kinds.SymmetricTrees):
        feature, threshold = model.feature.ravel(), model.threshold.ravel()
    elif hasattr(model, "children"):
        splits = model.children[:, 0] >= 0
        feature, threshold = model.feature[splits][:400], model.value[splits][:400]
    else:
        return []
    sides = [PIXELS[:, : len(feature)].copy() for _ in range(3)]
    for pixels, toward in zip(sides, (-np.inf, threshold, np.inf), strict=True):
        pixels[feature, np.arange(len(feature))] = np.nextafter(threshold, np.float32(toward))
    return sides


@pytest.mark.parametrize("name", LIBRARIES)
def test_equals_the_library(name):
    library, model = LIBRARIES[name]()
    pixels = np.hstack([PIXELS, X.T, 1e4 * PIXELS[:, :20], *at_thresholds(model)])
    np.testing.assert_allclose(model.predict(pixels), library.predict(pixels.T), rtol=1e-5)


@pytest.fixture(scope="module")
def every_kind():
    trees = forest(RandomForestRegressor(4, random_state=0))[1]
    line = kinds.Linear([1.0, -2, 3, 0.5], 4)
    hidden = np.random.default_rng(1).normal(size=(3, 5))
    return {
        "blend": kinds.Blend([trees, line], [0.3, 0.7]),
        "columns": kinds.Columns(kinds.Linear([1.0, 2], 0), [3, 1]),
        "limited": kinds.Limited(line, 0, 5, 1),
        "linear": line,
        "neighbours": neighbours(3, "distance")[1],
        "network": kinds.Network(*UNSCALED, hidden, [1.0, 2, 3], 1),
        "radial-basis": svr(SVR(gamma=0.2))[1],
        "ratio": kinds.Ratio([trees, line]),
        "stack": kinds.Stack([trees, line], kinds.Linear([1.0, 2], 3)),
        "symmetric-trees": catboost(3, 5)[1],
        "tree-median": adaboost(AdaBoostRegressor(n_estimators=5, random_state=0))[1],
        "tree-sum": trees,
    }


def test_combinations_and_networks_follow_their_formulas(every_kind):
    value = {name: model.predict(PIXELS) for name, model in every_kind.items()}
    line, trees, hidden = value["linear"], value["tree-sum"], every_kind["network"].hidden
    expected = {
        "linear": [1, -2, 3, 0.5] @ PIXELS + 4,
        "network": [1, 2, 3] @ np.tanh(hidden[:, :4] @ PIXELS + hidden[:, 4:]) + 1,
        "blend": 0.3 * trees + 0.7 * line,
        "columns": PIXELS[3] + 2 * PIXELS[1],
        "limited": np.where((line < -1) | (line > 6), np.nan, line.clip(0, 5)),
        "ratio": np.where(line > 0, trees / line, np.nan),
        "stack": trees + 2 * line + 3,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(value[name], values, rtol=1e-5, atol=1e-5, err_msg=name)


@given(st.sampled_from(sorted(KINDS)), st.integers(0, 1300), st.integers(0, 99))
def test_a_pixel_does_not_depend_on_its_batch(every_kind, kind, size, seed):
    chosen = np.random.default_rng(seed).integers(0, PIXELS.shape[1], size)
    part = every_kind[kind].predict(PIXELS[:, chosen])
    assert part.dtype == np.float32
    assert part.tobytes() == every_kind[kind].predict(PIXELS)[chosen].tobytes()


@pytest.mark.parametrize("kind", KINDS)
def test_survives_saving_and_pickling(every_kind, kind):
    model, file = every_kind[kind], io.BytesIO()
    meta, arrays = to_arrays(model)
    np.savez(file, **arrays)
    file.seek(0)
    loaded = from_arrays(json.loads(json.dumps(meta)), np.load(file, allow_pickle=False))
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(PIXELS), model.predict(PIXELS))


@pytest.mark.parametrize("kind", KINDS)
def test_refuses_too_few_features(every_kind, kind):
    with pytest.raises(InputError, match="does not fit"):
        every_kind[kind].predict(PIXELS[:3])


def test_the_first_stored_format_still_loads():
    tree = {"kind": "tree-sum", "n_features": 1, "bias": 10}
    tree |= {name: {"array": name} for name in ("children", "feature", "value")}
    arrays = {"children": [[1, 2], [-1, -1], [-1, -1]], "feature": [0, -2, -2], "value": [0.5, 1, 2]}
    model = from_arrays({"format": 1, "model": tree}, arrays)
    assert model.predict(np.array([[0.5, 0.6]])).tolist() == [11, 12]


DAMAGE = {
    "missing": None,
    "cut short": lambda array: array[:-1],
    "another shape": lambda array: array[..., None],
    "text": lambda array: array.astype(str),
    "out of range": lambda array: np.full(array.shape, 10**6 if array.dtype.kind in "iu" else np.nan),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_arrays_are_refused(every_kind, damage):
    for model in every_kind.values():
        meta, arrays = to_arrays(model)
        for name, array in arrays.items():
            damaged = {other: arrays[other] for other in arrays if other != name}
            if DAMAGE[damage]:
                damaged[name] = DAMAGE[damage](array)
            with pytest.raises(InputError):
                from_arrays(meta, damaged).predict(PIXELS)


@pytest.mark.parametrize("children", [[[0, 1], [-1, -1]], [[1, 1], [-1, -1]], [[1, -1], [-1, -1]]])
def test_a_tree_that_is_no_tree_is_refused(children):
    with pytest.raises(InputError, match="tree"):
        kinds.TreeSum(1, np.array(children), np.zeros(2, int), np.zeros(2), 0)


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ({}, "not valid"),
        ({"format": 1, "model": {"kind": "os.system"}}, "not valid"),
        ({"format": 1, "model": {"kind": "blend", "members": [3], "weights": [1]}}, "not valid"),
        ({"format": 1, "model": {"kind": "linear", "weights": [1], "bias": "x"}}, "not valid"),
        ({"format": 2, "model": {}}, "later wqscale"),
    ],
)
def test_a_damaged_description_is_refused(meta, message):
    with pytest.raises(InputError, match=message):
        from_arrays(meta, {})


def test_symmetric_trees_with_more_thresholds_than_a_byte_can_count():
    random = np.random.default_rng(2)
    feature, threshold = random.integers(0, 2, (200, 5)), random.normal(size=(200, 5)).astype("f4")
    leaves = random.normal(size=(200, 32))
    leaf = ((PIXELS[feature] > threshold[..., None]) << np.arange(5)[:, None]).sum(axis=1)
    found = kinds.SymmetricTrees(4, feature, threshold, leaves, 0).predict(PIXELS)
    np.testing.assert_allclose(found, np.take_along_axis(leaves, leaf, 1).sum(axis=0), atol=1e-4)


PREDICT = """
import pickle, sys
import numpy as np
from numba.core import event

calls, pixels, expected, layouts = pickle.load(open("case.pickle", "rb"))
inputs = [pixels]
if layouts:
    fixed = np.frombuffer(pixels.tobytes(), pixels.dtype).reshape(pixels.shape)
    inputs += [fixed, pixels.astype(float), np.asfortranarray(pixels), pixels.repeat(2, axis=1)[:, ::2]]
with event.install_recorder("numba:compile") as compilations:
    for call, values in zip(calls, expected):
        for features in inputs:
            assert call(features).tobytes() == values.tobytes()
assert not {"sklearn", "catboost", "xgboost"} & set(sys.modules)
print(sys.modules["wqscale"].__file__, bool(compilations.buffer))
"""


def predict_elsewhere(folder, calls, environment, *, layouts=False):
    """Check `calls` in a new process, and return where it found the package and whether it compiled."""
    (folder / "case.pickle").write_bytes(pickle.dumps((calls, PIXELS, [c(PIXELS) for c in calls], layouts)))
    printed = subprocess.check_output(
        [sys.executable, "-c", PREDICT], cwd=folder, env=os.environ | environment
    )
    package, compiled = printed.decode().split()
    return Path(package).parent, compiled == "True"


def test_nothing_compiles_again_for_other_types_and_layouts(every_kind, tmp_path):
    rows = np.split(np.arange(len(X)), 2)
    calls = [model.predict for model in every_kind.values()] + [Domain.fit(X, np.ones(4), [rows]).outside]
    assert not predict_elsewhere(tmp_path, calls, {}, layouts=True)[1]


@pytest.mark.parametrize("extensions", ["", "+avx,+avx2"], ids=["any processor", "AVX2"])
def test_a_read_only_install_compiles_once_and_agrees_on_other_processors(tmp_path, extensions):
    if extensions and not get_host_cpu_features().get("avx2"):
        pytest.skip("needs AVX2")
    package = shutil.copytree(
        Path(wqscale.__file__).parent, tmp_path / "wqscale", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "models/compiled/kernels/__pycache__").touch()  # a file in the way stops even root
    calls = [catboost(depth, 5)[1].predict for depth in (2, 7, 8)]
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    environment = home | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": extensions}
    for compiled in True, False:
        assert predict_elsewhere(tmp_path, calls, environment) == (package, compiled)
