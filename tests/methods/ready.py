"""Running the files of `pipelines/` on other data."""

import json
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

import wqscale as wq
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline

PIPELINES = Path(__file__).parents[2] / "pipelines"


def ready(name, changes):
    """The file's settings, with each dotted key in `changes` replaced, or removed by None."""
    # By way of JSON, so that targets no longer share the groups that YAML's anchors gave them.
    settings = json.loads(json.dumps(YAML(typ="safe").load(PIPELINES / f"{name}.yaml")))
    for dotted, value in changes.items():
        *groups, key = dotted.split(".")
        group = reduce(dict.__getitem__, groups, settings)
        if value is None:
            del group[key]
        else:
            group[key] = value
    return settings


def searches(settings):
    for target in settings["targets"].values():
        for recipe in (target, *target["compare"].values()):
            if isinstance(recipe.get("search"), dict):
                yield recipe["search"]


def limited(settings, **budget):
    for search in searches(settings):
        search.update(budget)
    return settings


def run(folder, settings):
    (folder / "pipeline.yaml").write_text(json.dumps(settings, default=str))
    run_pipeline(read_pipeline(folder, cluster="threads"), "report")
    return folder / "out"


def comparison(output, target):
    """The held-out scores of the variants, by label."""
    scores = pd.read_csv(output / "scores.csv").query("target == @target").set_index("model")
    assert "median" in scores.index
    variants = scores.query("role == 'model'")
    assert variants.selected.sum() == 1
    assert variants[["r2", "r", "rmse", "mae", "mre"]].notna().all(axis=None)
    return variants


def evidence(output, target, table, model):
    found = wq.load_model(output / "models" / target).evidence[table]
    return found[found.model == model]


def chosen_features(output, target, model):
    return list(evidence(output, target, "features", model).query("chosen").feature)


def tuned(output, target, model):
    return json.loads(evidence(output, target, "members", model).params.item())


def mapped(output, target, index=0):
    """One pass's map, and the coordinates of its pixels."""
    values = wq.open_series(output)[target].isel(time=index)
    return values.to_numpy(), *np.meshgrid(values.x, values.y)


def typical_error(values, truth):
    """The median relative error over the mapped pixels."""
    return np.nanmedian(np.abs(values / truth - 1))


def figures(output):
    """The names of the models' figures in the report."""
    return {path.stem for path in (output / "figures/_models").rglob("*.png")}
