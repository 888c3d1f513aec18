"""Prediction alone, on one core: compiled models against the faster of the library and onnxruntime.

Models learn depth from the Seribu soundings and predict that image's pixels, in raster order.

    WQSCALE_TEST_DATA=... python -m benchmarks.prediction [MODEL ...] [--pixels N] [--samples N]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import onnxmltools
import onnxruntime
import rasterio
import skl2onnx
from catboost import CatBoostRegressor
from catboost.utils import convert_to_onnx_object
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, linear_model
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from benchmarks import arguments
from wqscale.models.compiled import Linear, Stack
from wqscale.models.fitting import FitJob, fit_all
from wqscale.swarm.settings import SearchSettings

Predict = Callable[[np.ndarray], np.ndarray]
TOLERANCE = 1e-4
REPEATS = 3


def scaled(model: Callable[..., Any]) -> Callable[..., Any]:
    return lambda **params: make_pipeline(StandardScaler(), model(**params))


def seeded(model: Callable[..., Any], **fixed: Any) -> Callable[..., Any]:
    return lambda **params: model(random_state=0, **fixed, **params)


MODELS: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
    "random-forest": (seeded(ensemble.RandomForestRegressor), {"n_estimators": 300}),
    "extra-trees": (seeded(ensemble.ExtraTreesRegressor), {"n_estimators": 300}),
    "adaboost": (seeded(ensemble.AdaBoostRegressor), {"n_estimators": 100, "learning_rate": 0.05}),
    "gradient-boosting": (
        seeded(ensemble.GradientBoostingRegressor),
        {"n_estimators": 300, "learning_rate": 0.05},
    ),
    "xgboost": (seeded(XGBRegressor, n_jobs=1), {"n_estimators": 300, "learning_rate": 0.05, "max_depth": 6}),
    "catboost": (
        seeded(CatBoostRegressor, verbose=0, thread_count=1, allow_writing_files=False),
        {"n_estimators": 300, "learning_rate": 0.05, "depth": 6, "border_count": 254},
    ),
    "svr": (scaled(SVR), {"C": 10, "gamma": 0.1, "tol": 1e-7}),
    "knn": (scaled(KNeighborsRegressor), {"n_neighbors": 10}),
    "lasso": (scaled(linear_model.Lasso), {"alpha": 0.02}),
    "ridge": (scaled(linear_model.Ridge), {"alpha": 0.25}),
    "elastic-net": (scaled(linear_model.ElasticNet), {"alpha": 0.02}),
}
STACKED = ("lasso", "ridge", "elastic-net", "knn", "random-forest", "gradient-boosting", "xgboost")
ROWS = (*list(MODELS)[:7], "stacking")


class Timed(NamedTuple):
    seconds: float
    values: np.ndarray


def timed(predict: Predict, pixels: np.ndarray) -> Timed:
    """The best of a few runs, after one that warms up."""
    predict(np.ascontiguousarray(pixels[:64, :64]))
    runs = []
    for _ in range(REPEATS):
        start = time.process_time()
        values = predict(pixels)
        runs.append(time.process_time() - start)
    return Timed(min(runs), np.ravel(values))


def load(folder: Path, n_samples: int, n_pixels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features and standardised depth for soundings in distinct pixels, and the image's features."""
    with rasterio.open(folder / "image.tif") as image:
        bands = np.maximum(image.read(), 1) * np.float32(1e-4)
        soundings = geopandas.read_file(folder / "depth_sample.shp").to_crs(image.crs)
        rows, columns = rasterio.transform.rowcol(image.transform, soundings.geometry.x, soundings.geometry.y)
    features = np.concatenate([bands, np.log(bands / np.roll(bands, 1, axis=0))], dtype=np.float32)
    soundings = soundings.assign(row=rows, column=columns)
    inside = soundings.row.between(0, bands.shape[1] - 1) & soundings.column.between(0, bands.shape[2] - 1)
    soundings = (
        soundings[inside].drop_duplicates(["row", "column"]).sample(frac=1, random_state=0)[:n_samples]
    )
    depth = soundings.Z_Koreksi.to_numpy()
    pixels = np.resize(features.reshape(len(features), -1).T, (n_pixels, len(features)))
    return features[:, soundings.row, soundings.column].T, (depth - depth.mean()) / depth.std(), pixels


def in_onnx(library: Any, X: np.ndarray) -> Predict:
    if isinstance(library, CatBoostRegressor):
        graph = convert_to_onnx_object(library)
    elif isinstance(library, XGBRegressor):
        graph = onnxmltools.convert_xgboost(
            library, initial_types=[("X", FloatTensorType([None, X.shape[1]]))]
        )
    else:
        graph = skl2onnx.to_onnx(library, X[:1])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    name = session.get_inputs()[0].name

    def predict(pixels: np.ndarray) -> np.ndarray:
        pieces = np.array_split(pixels, -(-len(pixels) // 4096))  # which keeps its work in the cache
        return np.concatenate([session.run(None, {name: piece})[0] for piece in pieces])

    return predict


def peers(name: str, X: np.ndarray, y: np.ndarray, pixels: np.ndarray) -> tuple[Timed, float]:
    """The library's time and values, and onnxruntime's time."""
    make, params = MODELS[name]
    library = make(**params).fit(X.astype(float), y)
    if name == "catboost":  # it reads columns faster than rows, and has its own threads
        own = timed(lambda table: library.predict(table, thread_count=1), np.asfortranarray(pixels))
    else:  # a scaler would round float32 input
        own = timed(library.predict, pixels.astype(float) if hasattr(library, "steps") else pixels)
    return own, timed(in_onnx(library, X), pixels).seconds


def row(name: str, X: np.ndarray, y: np.ndarray, pixels: np.ndarray) -> str:
    names = STACKED if name == "stacking" else (name,)
    untuned = SearchSettings.model_validate("none")
    members = [
        fitted.compiled for fitted in fit_all([FitJob(n, X, y, [], MODELS[n][1], untuned) for n in names])
    ]
    head = Linear(np.full(len(names), 1 / len(names)), 0)
    compiled = Stack(members, head) if name == "stacking" else members[0]
    ours = timed(compiled.predict, np.ascontiguousarray(pixels.T))

    libraries, onnx = zip(*(peers(each, X, y, pixels) for each in names), strict=True)
    expected = np.mean([library.values for library in libraries], axis=0)
    error = np.max(np.abs(ours.values - expected) / np.maximum(np.abs(expected), 1))
    if not error <= TOLERANCE:
        sys.exit(f"{name} differs from its library by {error:.1e}")
    own = [library.seconds for library in libraries]
    best = np.minimum(own, onnx).sum()  # a stack's peer takes the faster for each member
    speeds = (f"{len(pixels) / seconds / 1e6:.3g}" for seconds in (sum(own), sum(onnx), ours.seconds))
    return f"| {name} | {' | '.join(speeds)} | {best / ours.seconds:.1f}x | {error:.0e} |"


def main() -> None:
    options = arguments.parse(__doc__, ROWS, pixels=200_000, samples=300)
    X, y, pixels = load(options.data / "seribu", options.samples, options.pixels)
    print(
        f"Million pixels per CPU second; {len(y)} samples, {X.shape[1]} features, {len(pixels):,} pixels.\n"
    )
    print("| Model | Library | onnxruntime | wqscale | Ratio | Largest difference |\n" + "|---" * 6 + "|")
    with threadpool_limits(1):
        for name in options.parts:
            print(row(name, X, y, pixels), flush=True)


if __name__ == "__main__":
    main()
