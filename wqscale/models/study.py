"""One target's training, from usable rows to a `Model`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale import __version__
from wqscale.core.errors import InputError
from wqscale.features.featureset import FeatureSet
from wqscale.features.named import ALGORITHMS
from wqscale.features.preparation import swir_bands
from wqscale.imagery.area import DEFAULT_NAME
from wqscale.models.arrays import Index
from wqscale.models.baselines import MEDIAN, POSITION
from wqscale.models.depth import bottom_visible
from wqscale.models.design import Design, glint_for
from wqscale.models.domain import Domain
from wqscale.models.evidence import importance, training_evidence
from wqscale.models.learning import Lesson, learn
from wqscale.models.model import Model
from wqscale.models.rows import Rows
from wqscale.models.settings import TargetSettings
from wqscale.models.splits import Split, Splitter
from wqscale.models.transform import Transform
from wqscale.models.validation import Validation, locations, scores_by

FEWEST_SAMPLES = 6
MODELS_AT_ONCE = 48


def study(
    rows: Rows, target: str, settings: TargetSettings, *, seed: int, validate: bool, separate: Rows | None
) -> Model:
    """`separate` is a further table, which scores the final models and trains none."""
    rows, designs = _designs(rows, target, settings)
    splitter = Splitter(rows, settings.split, seed)
    split = splitter.outer()
    # Variants can only be told apart on held-out rows.
    sides = [train for train, _ in split.folds] if validate or len(designs) > 1 else []
    sides.append(splitter.everything)
    learned = _lessons([(design, side) for design in designs.values() for side in sides], rows, splitter)
    by_fold = {label: [next(learned) for _ in sides] for label in designs}
    finals = {label: lessons.pop() for label, lessons in by_fold.items()}

    weights = {label: importance(lesson, seed) for label, lesson in finals.items()}
    models = {label: _model(target, label, finals[label], rows, split, weights[label]) for label in finals}
    evidence = training_evidence(rows, split, finals, weights)
    chosen = next(iter(models))
    if len(sides) > 1:
        glint = glint_for(settings, rows.spectra[None])
        validation = Validation.of(rows, splitter, split, by_fold, _common_scale(finals, rows), glint)
        if separate is not None:
            validation = replace(validation, failed=_failed(models, separate, float(np.median(rows.y))))
        models = {label: _judged(model, label, validation) for label, model in models.items()}
        chosen, evidence = validation.best, _held_out_evidence(target, validation) | evidence
    if separate is not None:
        evidence |= _separate_evidence(models, separate)
    return replace(models[chosen], evidence=evidence)


def _lessons(tasks: list[tuple[Design, Index]], rows: Rows, splitter: Splitter) -> Iterator[Lesson]:
    """Only final models keep their searches: those of a hundred repeated splits can fill a gigabyte."""
    for start in range(0, len(tasks), MODELS_AT_ONCE):
        some = tasks[start : start + MODELS_AT_ONCE]
        for (_, side), lesson in zip(some, learn(some, rows.y, splitter), strict=True):
            yield lesson if side is splitter.everything else replace(lesson, members=[])


def _designs(rows: Rows, target: str, settings: TargetSettings) -> tuple[Rows, dict[str, Design]]:
    """Each variant's candidates, on the rows that all variants can use."""
    _require_samples(rows, target)
    if taken := {MEDIAN, POSITION, *ALGORITHMS} & set(settings.compare):
        raise InputError(f"the variant {min(taken)!r} has the name of a baseline; choose another label")
    designs = {label: Design.of(recipe, rows) for label, recipe in settings.recipes().items()}
    incomplete = np.any([design.incomplete for design in designs.values()], axis=0)
    rows = rows.without(incomplete, "features_undefined")
    _require_samples(rows, target)
    if not np.ptp(rows.y):
        raise InputError(f"every sample of {target} is {rows.y[0]:g}, so there is nothing to learn")
    return rows, {label: design.take(~incomplete) for label, design in designs.items()}


def _require_samples(rows: Rows, target: str) -> None:
    if len(rows) < FEWEST_SAMPLES:
        lost = ", ".join(
            f"{count} {reason}" for reason, count in rows.left_out["reason"].value_counts().items()
        )
        raise InputError(
            f"{target} has {len(rows)} usable samples{f' (left out: {lost})' if lost else ''}, and training "
            f"needs {FEWEST_SAMPLES}; add samples, or map a published algorithm with `formula`"
        )


def _model(
    target: str, label: str, lesson: Lesson, rows: Rows, split: Split, weights: NDArray[np.float64]
) -> Model:
    design = lesson.design
    features, reflectance = design.features.subset(lesson.feature_names), design.spectra.reflectance
    learned = replace(lesson.learned, domain=Domain.fit(lesson.inputs(), weights, split.folds))
    if rows.quantity == "depth" and (gate := _depth_gate(design, rows)):
        features, learned = features.subset([*features.names, gate]), replace(learned, gated=True)
    if reflectance == "water" and design.recipe.glint == "swir":
        features, reflectance = _for_surface_scenes(features), None
    about = _about(label, lesson, rows)
    when = " to ".join(dict.fromkeys(about["dates"]))
    spectra = "water-reflectance spectra" if design.spectra.reflectance == "water" else "samples"
    text = f"{label}, trained on {len(rows):,} {spectra}" + f" of {when}" * bool(when)
    text += (
        f" from {_listed(about['waterbodies'])}" if about["waterbodies"] not in ([], [DEFAULT_NAME]) else ""
    )
    return Model(target, rows.units, features, learned, text, rows.quantity, reflectance, about=about)


def _about(label: str, lesson: Lesson, rows: Rows) -> dict[str, Any]:
    context, design = rows.context, lesson.design
    dates = context["date"].dropna() if "date" in context else []
    places = context.reindex(columns=["lon", "lat"]).dropna()
    return {
        "model": label,
        "members": {member.name: round(member.weight, 3) for member in lesson.members if member.weight},
        "transform": lesson.learned.transform.name,
        "glint": design.features.preparation.glint,
        "imagery": design.recipe.imagery,
        "reflectance": design.spectra.reflectance,
        "samples": len(rows),
        "range": [float(rows.y.min()), float(rows.y.max())],
        "dates": [f"{day:%Y-%m-%d}" for day in (min(dates), max(dates))] if len(dates) else [],
        "waterbodies": sorted(map(str, context["waterbody"].dropna().unique()))
        if "waterbody" in context
        else [],
        "bounds": [*places.min().tolist(), *places.max().tolist()] if len(places) else None,
        "wqscale": __version__,
    }


def _listed(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} water bodies"


def _depth_gate(design: Design, rows: Rows) -> str | None:
    green = design.spectra.sensor.roles.get("green")
    if green is None or green not in design.spectra.bands:
        return None
    values = design.features.subset([green]).compute(design.spectra.layers)[0]
    known = np.isfinite(values)
    return bottom_visible(green, values[known], rows.y[known])


def _for_surface_scenes(features: FeatureSet) -> FeatureSet:
    """A model of field spectra, given the glint correction that brings scenes near to them."""
    swir = swir_bands(features.sensor, features.sensor.band_names)
    if not swir:
        raise InputError(
            f"`glint: swir` needs a short-wave infrared band, and {features.sensor.name} has none"
        )
    return replace(features, preparation=replace(features.preparation, glint="swir", swir=swir))


def _common_scale(finals: Mapping[str, Lesson], rows: Rows) -> Transform:
    """The variants' own scale if they share one; else the logarithm, where the values allow it."""
    scales = {lesson.learned.transform for lesson in finals.values()}
    return scales.pop() if len(scales) == 1 else Transform.fit("log" if rows.y.min() >= 0 else "none", rows.y)


def _judged(model: Model, label: str, validation: Validation) -> Model:
    verdict, reason = validation.verdict(label)
    about = {**model.about, "scored_on": validation.split.held_out, "reason": reason}
    return replace(model, verdict=verdict, interval=validation.interval(label), about=about)


def _held_out_evidence(target: str, validation: Validation) -> dict[str, pd.DataFrame]:
    predictions = validation.predictions(target)
    tables = {"scores": validation.scores(predictions), "predictions": predictions}
    own = predictions[predictions["model"] == validation.best]
    for key in "waterbody", "date":
        if key in own and own[key].notna().any():
            tables[f"scores_by_{key}"] = scores_by(
                own.sort_values(key, kind="stable"), ["target", "model", key]
            )
    return tables


def _separate_predictions(models: Mapping[str, Model], separate: Rows) -> dict[str, NDArray[np.float64]]:
    spectra = separate.spectra[None]
    table = pd.DataFrame(spectra.layers).assign(reflectance=spectra.reflectance)
    return {
        # Spectra against scenes is a mismatch, but measuring its cost is what this table is for.
        label: replace(model, reflectance=None).predict(table).to_numpy(np.float64)
        for label, model in models.items()
        if model.about["imagery"] is None
    }


def _failed(models: Mapping[str, Model], separate: Rows, median: float) -> frozenset[str]:
    """A line through near copies of one ratio can fit clean field spectra, and run wild on noisy pixels."""

    def error(predicted: Any) -> float:
        return float(np.mean((np.nan_to_num(predicted, nan=median) - separate.y) ** 2))

    predictions = _separate_predictions(models, separate)
    return frozenset(label for label, values in predictions.items() if error(values) >= error(median))


def _separate_evidence(models: Mapping[str, Model], separate: Rows) -> dict[str, pd.DataFrame]:
    tables = []
    for label, predicted in _separate_predictions(models, separate).items():
        model = models[label]
        low, high = model.interval.bounds(predicted) if model.interval else (np.nan, np.nan)
        own = {"observed": separate.y, "predicted": predicted, "low": low, "high": high}
        tables.append(
            pd.DataFrame({"target": model.target, "model": label, **own}).join(locations(separate.context))
        )
    if not tables:
        return {}
    predictions = pd.concat(tables, ignore_index=True)
    return {
        "validation_scores": scores_by(predictions, ["target", "model"]),
        "validation_predictions": predictions,
    }
