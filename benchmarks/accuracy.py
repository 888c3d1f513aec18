"""How `auto` compares with the papers' recipe on real match-ups, on folds that are drawn here.

    WQSCALE_TEST_DATA=... python -m benchmarks.accuracy [--tuned] [--seeds 0 1 2]

The recipe is CatBoost on the five band pairs best correlated with the target. `--tuned` adds the same with
the `levy` search, which takes most of the time.
"""

import argparse
import os
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from sklearn.model_selection import GroupKFold

import wqscale as wq

TASKS = [
    ("erie", "chl_a", "date"),
    ("erie", "tss", "date"),
    ("erie", "secchi", "date"),
    ("parana", "turbidity", "date"),
    ("parana", "secchi", "date"),
    ("harsha", "chl_a", "site"),
    ("gloria", "chl_a", "site"),
    ("gloria", "tss", "site"),
]
TUNED_RECIPE = {
    "model": "catboost",
    "search": "levy",
    "features": ["bands", "pairs"],
    "selection": {"pearson": 5},
    "transform": "none",
    "glint": "none",
}
FLOOR = 1e-3
"""A prediction below this counts as this, so that no method gains by losing a row."""


def read_task(data: Path, folder: str, target: str) -> tuple[pd.DataFrame, list[str]]:
    table = pd.read_csv(data / folder / "matchups.csv")
    bands = [name for name, share in table.filter(regex=r"^B\d").notna().mean().items() if share > 0.9]
    table = table.dropna(subset=bands).query(f"{target} > 0")
    return table[["site", "date", "lon", "lat", *bands, target]].reset_index(drop=True), bands


def recipe(train: pd.DataFrame, test: pd.DataFrame, bands: list[str], target: str) -> np.ndarray:
    """Written with the libraries alone, so that it owes nothing to wqscale."""
    table = pd.concat([train, test])
    candidates = {band: table[band] for band in bands}
    for first, second in combinations(bands, 2):
        a, b = table[first], table[second]
        forms = a + b, a - b, a * b, a / b.clip(lower=1e-4), (a - b) / (a + b).clip(lower=1e-4)
        candidates |= {f"{first} {second} {number}": form for number, form in enumerate(forms)}
    features = pd.DataFrame(candidates)
    best = features.loc[train.index].corrwith(train[target]).abs().nlargest(5).index
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = CatBoostRegressor(iterations=300, depth=4, learning_rate=0.05, border_count=64, **quiet)
    return model.fit(features.loc[train.index, best], train[target]).predict(features.loc[test.index, best])


def held_out(table: pd.DataFrame, bands: list[str], target: str, group: str, seed: int, tuned: bool) -> dict:
    """Each method's RMSLE over five folds, and how many rows fell inside `auto`'s interval."""
    parts = []
    for rows in GroupKFold(5, shuffle=True, random_state=seed).split(table, groups=table[group]):
        train, test = (table.iloc[side] for side in rows)
        model = wq.train(train, target, split=group, seed=seed)
        part = pd.DataFrame({"auto": model.predict(test), "recipe": recipe(train, test, bands, target)})
        if tuned:
            searched = wq.train(train, target, split=group, seed=seed, validate=False, **TUNED_RECIPE)
            part["tuned"] = searched.predict(test)
        parts.append(part.assign(inside=test[target].between(*model.interval.bounds(part["auto"]))))
    predicted = pd.concat(parts).sort_index()
    inside = predicted.pop("inside")
    errors = np.log10(predicted.fillna(FLOOR).clip(lower=FLOOR).div(table[target], axis=0))
    return {"rows": len(table), **np.sqrt((errors**2).mean()), "coverage": inside.mean()}


def compare(data: Path, seeds: list[int], tuned: bool) -> None:
    found = {}
    for folder, target, group in TASKS:
        runs = [held_out(*read_task(data, folder, target), target, group, seed, tuned) for seed in seeds]
        found[f"{folder} {target}"] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(found).T.astype({"rows": int})
    ratios = table.filter(["auto", "tuned"]).div(table["recipe"], axis=0)
    print(table.join(ratios.add_suffix(" / recipe")).round(3).to_string())
    for method, ratio in ratios.items():
        print(
            f"{method} / recipe: geometric mean {np.exp(np.log(ratio).mean()):.3f}, worst {ratio.max():.3f}"
        )
    pooled = np.average(table["coverage"], weights=table["rows"])
    print(f"90% intervals cover {pooled:.1%} of rows pooled, and {table['coverage'].mean():.1%} by task")


def reef_depth(data: Path, seeds: list[int]) -> None:
    table = pd.read_csv(data / "seribu" / "matchups.csv")
    for seed in seeds:
        scores = wq.train(table, "depth", range=(0, 10), split="split", seed=seed).scores
        print(f"seribu, the survey's split, seed {seed}: RMSE {scores['rmse'][0]:.3f} m")


def timing(data: Path) -> None:
    for folder, group in ("erie", "date"), ("gloria", "site"):
        table, _ = read_task(data, folder, "chl_a")
        wall, cpu = time.perf_counter(), time.process_time()
        wq.train(table, "chl_a", split=group)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"auto with nested validation, {len(table)} rows: {wall:.1f} s, {cpu:.1f} CPU s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tuned", action="store_true")
    options = parser.parse_args()
    if "WQSCALE_TEST_DATA" not in os.environ:
        parser.error("set WQSCALE_TEST_DATA to the folder of real data")
    data = Path(os.environ["WQSCALE_TEST_DATA"])
    timing(data)
    reef_depth(data, options.seeds)
    compare(data, options.seeds, options.tuned)


if __name__ == "__main__":
    main()
