"""The default search against the published variants, random search and Optuna's TPE.

    python -m benchmarks.search [functions] [tuning] [overhead]

`tuning` reads the real tables under WQSCALE_TEST_DATA. The exit status is 1 if a target is missed.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
import sklearn
import xgboost
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from benchmarks import arguments
from wqscale.swarm import Search, SearchSettings, Space
from wqscale.swarm.driver import Problem, solve

Params = dict[str, Any]
Loss = Callable[[Params], float]

PUBLISHED = ["original", "levy", "annealed"]
FUNCTIONS = {
    "sphere": lambda z: (z**2).sum(),
    "Rastrigin": lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(),
    "Rosenbrock": lambda z: (100 * (z[1:] + 1 - (z[:-1] + 1) ** 2) ** 2 + z[:-1] ** 2).sum(),
}
BUDGETS = (15, 30, 60)
TUNING_SEEDS, MOST_ROWS = 11, 200
TABLES = {
    "erie/matchups.csv": "chl_a",
    "gloria/matchups.csv": "chl_a",
    "harsha/matchups.csv": "chl_a",
    "parana/matchups.csv": "turbidity",
    "seribu/matchups.csv": "depth",
    "wheat/matchups_lai.csv": "lai",
}
SPACES: dict[str, Params] = {
    "svr": {
        "C": {"low": 0.01, "high": 100, "log": True},
        "gamma": {"low": 1e-4, "high": 10, "log": True},
        "epsilon": {"low": 0.01, "high": 1, "log": True},
    },
    "knn": {
        "n_neighbors": {"low": 1, "high": 25, "log": True, "integer": True},
        "weights": ["uniform", "distance"],
        "metric": ["euclidean", "manhattan", "chebyshev", "cosine"],
    },
    "xgboost": {
        "rounds": {"low": 5, "high": 40, "integer": True},
        "eta": {"low": 0.01, "high": 1, "log": True},
        "max_depth": {"low": 1, "high": 6, "integer": True},
        "min_child_weight": {"low": 1, "high": 20, "log": True},
        "subsample": {"low": 0.4, "high": 1},
        "lambda": {"low": 0.01, "high": 100, "log": True},
    },
}


def losses(method: str, loss: Loss, space: Params, budget: int, seed: int) -> list[float]:
    """Every loss that one search meets, in order."""
    if method == "TPE":
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(
            lambda trial: loss({name: _suggest(trial, name, space[name]) for name in space}), budget
        )
        return [trial.values[0] for trial in study.trials]
    search = Search(Space(space), SearchSettings.parse({"method": method, "max_evals": budget}), seed)
    while candidates := search.ask():
        search.tell([loss(candidate) for candidate in candidates])
    return [value for _, value in search.history]


def _suggest(trial: optuna.Trial, name: str, values: Any) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(name, values)
    suggest = trial.suggest_int if values.get("integer") else trial.suggest_float
    return suggest(name, values["low"], values["high"], log=values.get("log", False))


def functions() -> bool:
    space = {name: {"low": -5, "high": 5} for name in "abcd"}
    optima = np.random.default_rng(2020).uniform(-4, 4, (21, 4))
    medians = pd.DataFrame(index=list(FUNCTIONS))
    for name, function in FUNCTIONS.items():
        for method in ["default", *PUBLISHED, "random", "TPE"]:
            medians.loc[name, method] = np.median(
                [
                    min(losses(method, partial(_shifted, function, optimum), space, 300, seed))
                    for seed, optimum in enumerate(optima)
                ]
            )
    print("Median best value of 21 seeds; 4 dimensions, 300 evaluations")
    print(medians.to_string(float_format="{:.3g}".format))
    halved = (medians["default"] <= medians[PUBLISHED].min(axis=1) / 2).all()
    return halved and (medians["default"] <= medians["TPE"]).sum() >= 2


def _shifted(function: Callable[[np.ndarray], float], optimum: np.ndarray, params: Params) -> float:
    return function(np.array(list(params.values())) - optimum)


def tuning() -> bool:
    rows = [
        {"table": table, "model": model, **row}
        for table, target in TABLES.items()
        for model, space in SPACES.items()
        for row in _regrets(_cross_validation(model, table, target), space)
    ]
    regrets = pd.DataFrame(rows).pivot_table("regret", ["budget", "model", "table"], "method") * 100
    print(f"Mean regret in %, of {TUNING_SEEDS} seeds on {len(TABLES)} tables")
    print(regrets.groupby(["budget", "model"]).mean().round(2).to_string())
    overall = regrets.groupby("budget").mean()
    for rival in "random", "TPE":
        overall[f"no worse than {rival}"] = (regrets["default"] <= regrets[rival]).groupby("budget").sum()
    print(f"Over all {len(TABLES) * len(SPACES)} problems", overall.round(2).to_string(), sep="\n")
    return (overall["default"] <= overall[["random", "TPE"]].min(axis=1)).all()


def _regrets(loss: Loss, space: Params) -> Iterator[Params]:
    """Each search's best loss, from 0 for the best that any found to 1 for the median random candidate."""
    runs = {}
    for seed in range(TUNING_SEEDS):
        for rival in "random", "TPE":  # neither looks at its budget, so one run serves for all
            longest = losses(rival, loss, space, max(BUDGETS), seed)
            runs |= {(rival, budget, seed): longest[:budget] for budget in BUDGETS}
        runs |= {
            ("default", budget, seed): losses("default", loss, space, budget, seed) for budget in BUDGETS
        }
    best = min(map(min, runs.values()))
    typical = np.median([runs["random", max(BUDGETS), seed] for seed in range(TUNING_SEEDS)])
    for (method, budget, _), found in runs.items():
        yield {"method": method, "budget": budget, "regret": (min(found) - best) / (typical - best)}


def _cross_validation(model: str, table: str, target: str) -> Loss:
    """The 3-fold mean squared error of the standardised log target, from the standardised bands."""
    samples = pd.read_csv(Path(os.environ["WQSCALE_TEST_DATA"], table))
    samples = samples[samples[target] > 0].filter(regex=rf"^(B\d.|{target})$").dropna()
    samples = samples.sample(min(MOST_ROWS, len(samples)), random_state=0)
    y = scale(np.log(samples.pop(target).to_numpy()))
    X = scale(samples)
    folds = list(KFold(3).split(X))
    matrices = [xgboost.DMatrix(X[train], y[train], nthread=1) for train, _ in folds]
    known: dict[str, float] = {}

    def predict(params: Params, fold: int) -> np.ndarray:
        train, test = folds[fold]
        if model == "xgboost":
            fixed = {"nthread": 1, "max_bin": 32, "verbosity": 0}
            return xgboost.train(params | fixed, matrices[fold], params["rounds"]).inplace_predict(X[test])
        return (
            (SVR if model == "svr" else KNeighborsRegressor)(**params)
            .fit(X[train], y[train])
            .predict(X[test])
        )

    def loss(params: Params) -> float:
        if (key := str(params)) not in known:
            known[key] = np.mean(
                [np.mean((predict(params, i) - y[test]) ** 2) for i, (_, test) in enumerate(folds)]
            )
        return known[key]

    return loss


def overhead() -> bool:
    print(
        "CPU milliseconds for each evaluation of a loss that costs nothing; 100 searches at once, no cluster"
    )
    weights = {f"w{index}": {"low": -1, "high": 1} for index in range(100)}
    for method in "default", "original", "random":
        for space, budget in (SPACES["xgboost"], 30), (weights, 100):
            settings, began = SearchSettings.parse({"method": method}), time.process_time()
            solve([Problem(_free, None, Space(space), settings, seed, budget) for seed in range(100)])
            cost = 1000 * (time.process_time() - began) / (100 * budget)
            print(f"{method:9}{len(space):4} parameters, {budget:3} evaluations: {cost:.2f}")
    return True


def _free(_: None, candidates: list[Params]) -> list[float]:
    return [sum(candidate.values()) for candidate in candidates]


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    parts = {part.__name__: part for part in (functions, tuning, overhead)}
    with threadpool_limits(1):
        missed = [
            name for name in arguments.parse(__doc__, parts, real_data=False).parts if not parts[name]()
        ]
    sys.exit(f"Missed the target of: {', '.join(missed)}" if missed else 0)
