"""Tuning on two cores: the default search against Optuna's TPE with `cross_val_score`.

Both get the same space, fixed parameters, five folds of whole dates and number of candidates, on Lake
Erie's chlorophyll, and two worker processes that are already running. Each winner is then refitted and
scored by the plain library.

    WQSCALE_TEST_DATA=... python -m benchmarks.tuning [MODEL ...] [--candidates N] [--seed N]
"""

import sys
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
import pandas as pd
from catboost import CatBoostRegressor
from distributed import Client
from sklearn.ensemble import AdaBoostRegressor, RandomForestRegressor
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks import arguments
from wqscale.models.fitting import FitJob, fit_all
from wqscale.swarm.settings import SearchSettings

CORES = 2
TOLERANCE = 0.02


def whole(low: int, high: int) -> dict[str, Any]:
    return {"low": low, "high": high, "integer": True}


def logarithmic(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


SPACES = {
    "random-forest": {
        "n_estimators": whole(10, 300),
        "max_depth": whole(2, 20),
        "min_samples_split": whole(2, 20),
    },
    "catboost": {
        "n_estimators": whole(50, 300),
        "learning_rate": logarithmic(0.01, 0.3),
        "depth": whole(3, 8),
    },
    "adaboost": {"n_estimators": whole(10, 200), "learning_rate": logarithmic(0.01, 1)},
    "svr": {"C": logarithmic(0.1, 100), "gamma": logarithmic(0.001, 1), "epsilon": logarithmic(0.01, 0.5)},
}


class Table(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    folds: list[tuple[np.ndarray, np.ndarray]]


def load(path: Path) -> Table:
    table = pd.read_csv(path)
    bands = [name for name in table if name.startswith("B") and table[name].notna().mean() > 0.9]
    table = table[table.chl_a > 0].dropna(subset=bands)
    X, y = np.arcsinh(table[bands].to_numpy(np.float32) / 0.002), np.log(table.chl_a.to_numpy())
    return Table(X, (y - y.mean()) / y.std(), list(GroupKFold(5).split(X, groups=table.date)))


def library(name: str, params: dict[str, Any], seed: int) -> Any:
    if name == "svr":
        return make_pipeline(StandardScaler(), SVR(**params))
    if name == "catboost":  # with wqscale's 32 borders, or the peer would be slower for another reason
        quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        return CatBoostRegressor(**params, border_count=32, random_state=seed, **quiet)
    return (AdaBoostRegressor if name == "adaboost" else RandomForestRegressor)(**params, random_state=seed)


def plain_mse(name: str, params: dict[str, Any], table: Table, seed: int) -> float:
    model = library(name, params, seed)
    return -cross_val_score(model, table.X, table.y, cv=table.folds, scoring="neg_mean_squared_error").mean()


def with_optuna(name: str, table: Table, candidates: int, seed: int, pool: Executor) -> dict[str, Any]:
    def objective(trial: optuna.Trial) -> float:
        params = {
            key: (trial.suggest_int if "integer" in ends else trial.suggest_float)(
                key, ends["low"], ends["high"], log="log" in ends
            )
            for key, ends in SPACES[name].items()
        }
        return pool.submit(plain_mse, name, params, table, seed).result()

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, candidates, n_jobs=CORES)
    return study.best_params


def with_wqscale(name: str, table: Table, candidates: int, seed: int) -> dict[str, Any]:
    search = SearchSettings.parse({"max_evals": candidates, "space": SPACES[name]})
    (fitted,) = fit_all([FitJob(name, *table, search=search, seed=seed)])
    assert fitted.search
    assert 0.9 * candidates <= len(fitted.search.history) <= candidates
    return fitted.search.params


def row(name: str, table: Table, candidates: int, seed: int, pool: Executor) -> tuple[str, bool]:
    for _ in range(CORES):  # so that neither side pays for imports or compilation
        with_optuna(name, table, CORES, seed, pool)
        with_wqscale(name, table, CORES, seed)
    start = time.perf_counter()
    theirs = with_optuna(name, table, candidates, seed, pool)
    middle = time.perf_counter()
    ours = with_wqscale(name, table, candidates, seed)
    peer_seconds, seconds = middle - start, time.perf_counter() - middle
    peer_error, error = (np.sqrt(plain_mse(name, params, table, seed)) for params in (theirs, ours))
    cells = f"{peer_seconds:.1f} s", f"{seconds:.2f} s", f"{peer_seconds / seconds:.1f}x"
    scores = f"{peer_error:.4f}", f"{error:.4f} ({error / peer_error - 1:+.1%})"
    return f"| {' | '.join((name, *cells, *scores))} |", error <= (1 + TOLERANCE) * peer_error


def main() -> None:
    options = arguments.parse(__doc__, SPACES, candidates=400, seed=0)
    table = load(options.data / "erie" / "matchups.csv")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(f"{options.candidates} candidates; {len(table.y)} samples, {table.X.shape[1]} features.\n")
    print("| Model | Optuna | wqscale | Ratio | Optuna's RMSE | wqscale's RMSE |\n" + "|---" * 6 + "|")
    worse = []
    with (
        Client(n_workers=CORES, threads_per_worker=1, host="127.0.0.1", dashboard_address=None),
        ProcessPoolExecutor(CORES, get_context("spawn")) as pool,
    ):
        for name in options.parts:
            line, agrees = row(name, table, options.candidates, options.seed, pool)
            print(line, flush=True)
            worse += [] if agrees else [name]
    if worse:
        sys.exit(f"ended more than {TOLERANCE:.0%} worse than Optuna: {', '.join(worse)}")


if __name__ == "__main__":
    main()
