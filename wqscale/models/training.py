"""Training a model on match-ups."""

import hashlib
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError, require
from wqscale.core.files import fingerprint
from wqscale.core.sensors import SensorLike, get_sensor
from wqscale.core.settings import plain_key
from wqscale.features.candidates import FAMILIES
from wqscale.features.compute import bands_in, stated
from wqscale.features.featureset import FeatureSet
from wqscale.models.model import Model, formula_model, load_model
from wqscale.models.regressors.names import PRETRAINED, WITH_XGBOOST
from wqscale.models.rows import Rows, usable_rows
from wqscale.models.settings import Recipe, SplitSettings, TargetSettings

Sources = Mapping[str, pd.DataFrame]

METHOD_VERSION = 2
"""Raise it when the same rows and settings should give another model, so that pipelines train again."""


def train(
    matchups: pd.DataFrame,
    target: str,
    *,
    seed: int = 0,
    validate: bool = True,
    sensor: SensorLike | None = None,
    validation: pd.DataFrame | None = None,
    sources: Sources | None = None,
    **settings: Any,
) -> Model:
    """Choose features, tune and fit a model of `target`, and score it on rows that no choice has seen.

    `matchups` holds bands as plain reflectance beside the samples' values. `settings` are the keys of a
    target in the pipeline file, such as `model`, `features`, `search` and `split`.

    `validate=False` skips the outer folds, and with them the scores, verdict and interval. `validation` is
    a separate table that the final model is scored on. `sources` holds the match-ups of further imagery
    under the labels that `compare` variants name, with the index of `matchups`.
    """
    chosen = TargetSettings.parse(settings)
    if chosen.saved_model:
        return load_model(chosen.saved_model).as_target(target, chosen.units)
    if chosen.formula:
        instrument = get_sensor(sensor or stated(matchups, "sensor"))
        bands = bands_in(matchups, instrument)
        return formula_model(
            target, chosen.formula, sensor=instrument, bands=bands, glint=chosen.glint, units=chosen.units
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise InputError(f"`seed` should be a whole number from 0 to {2**32 - 1}, not {seed!r}")
    rows, separate = _tables(matchups, target, chosen, sensor, validation, sources)
    from wqscale.models.study import study

    return study(rows, target, chosen, seed=int(seed), validate=validate, separate=separate)


def training_fingerprint(
    matchups: pd.DataFrame,
    target: str,
    *,
    seed: int = 0,
    validate: bool = True,
    sensor: SensorLike | None = None,
    validation: pd.DataFrame | None = None,
    sources: Sources | None = None,
    **settings: Any,
) -> str:
    """A digest that changes when `train` could give another model. Unusable rows do not count."""
    chosen = TargetSettings.parse(settings)
    if not chosen.trains:
        return train(matchups, target, sensor=sensor, **settings).fingerprint
    tables = _tables(matchups, target, chosen, sensor, validation, sources)
    recipes = [
        (label, recipe.model_dump(), *_coefficients(recipe)) for label, recipe in chosen.recipes().items()
    ]
    choices = recipes, chosen.split.model_dump(), chosen.glint
    return fingerprint(METHOD_VERSION, target, seed, validate, choices, [t and _digest(t) for t in tables])


def check_target(settings: TargetSettings, sensor: SensorLike | None = None) -> None:
    """Raise `InputError` for a mistake in a formula, feature or parameter, before there are any match-ups."""
    instrument = get_sensor(sensor)
    if settings.saved_model:
        load_model(settings.saved_model)
    elif settings.formula:
        FeatureSet((settings.formula,), instrument)
    for recipe in settings.recipes().values() if settings.trains else ():
        if recipe.imagery is None:
            FeatureSet(tuple(name for name in recipe.features if plain_key(name) not in FAMILIES), instrument)
        with_xgboost = recipe.model_name in WITH_XGBOOST or (recipe.selection and recipe.selection.xgboost)
        if with_xgboost and not find_spec("xgboost"):  # a run with nothing to do should not import it
            require("xgboost", "xgboost")
        if recipe.params or recipe.search.space:
            from wqscale.models.fitting import check_parameters

            check_parameters(recipe.model, recipe.params, recipe.search.space)


def _tables(
    matchups: pd.DataFrame,
    target: str,
    settings: TargetSettings,
    sensor: SensorLike | None,
    validation: pd.DataFrame | None,
    sources: Sources | None,
) -> tuple[Rows, Rows | None]:
    rows = usable_rows(matchups, target, settings, sensor, sources or {})
    if validation is None:
        return rows, None
    plain = settings.model_copy(
        update={"units": rows.units, "compare": {}, "imagery": None, "split": SplitSettings()}
    )
    own = rows.spectra[None].sensor
    try:
        other = stated(validation, "sensor") or own.name
        if other != own.name and (other := get_sensor(other).name) != own.name:
            raise InputError(f"they are matched with {other}, and the model is for {own.name}")
        separate = usable_rows(validation, target, plain, own, {})
        if not len(separate):
            raise InputError(f"none has a usable value of {target}")
    except InputError as error:
        raise InputError(f"validation samples: {error}") from None
    return rows, separate


def _coefficients(recipe: Recipe) -> list[Any]:
    """What a pretrained model reads from the user's files."""
    if recipe.model_name not in PRETRAINED:
        return []
    from wqscale.models.compiled import to_arrays
    from wqscale.models.fitting import pretrained

    description, arrays = to_arrays(pretrained(recipe.model, recipe.params))
    return [description, {name: array.tolist() for name, array in arrays.items()}]


def _digest(rows: Rows) -> list[Any]:
    # The rows' labels count, since the evidence cites them.
    content = hashlib.sha256(rows.y.tobytes() + repr(rows.context.index.tolist()).encode())
    for name, column in rows.context.items():
        # Only which rows share a scene or a pixel matters, not what those are called.
        labels = pd.Series(pd.factorize(column)[0]) if name in ("scene", "pixel") else column
        content.update(pd.util.hash_pandas_object(labels, index=False).to_numpy().tobytes())
    for spectra in rows.spectra.values():
        for layer in spectra.layers.values():
            content.update(np.where(np.isnan(layer), np.float32("nan"), layer).tobytes())
    sources = [(s.sensor.to_dict(), s.reflectance, list(s.layers)) for s in rows.spectra.values()]
    return [content.hexdigest(), rows.units, rows.quantity, list(rows.context), sources]
