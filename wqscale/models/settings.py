"""The keys of a target, in the pipeline file and in `train`."""

import datetime
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from wqscale.core.errors import InputError, unknown
from wqscale.core.settings import Settings
from wqscale.features.named import NAMED
from wqscale.features.preparation import Glint
from wqscale.models.regressors.names import MODELS, WITH_OWN_FEATURES
from wqscale.swarm.settings import SearchSettings

SPLITS = ("auto", "date", "year", "site", "waterbody", "block", "random")


class SplitSettings(Settings):
    """Which rows are held out. A bare name is taken as `by`."""

    by: str = "auto"
    """One of `SPLITS`, or a column that says `train` or `test`, or names groups."""
    folds: int = Field(default=5, ge=2, le=100)
    inner_folds: int = Field(default=4, ge=2, le=20)
    """The folds on which a search scores its candidates, within each training side."""
    test: float | None = Field(default=None, gt=0, lt=1)
    """Hold out this share once, instead of every fold in turn."""
    dates: tuple[datetime.date, ...] = ()
    """Hold out these dates once."""
    per_date: int | None = Field(default=None, ge=1)
    """Hold out this many samples of each date, at random."""
    repeats: int = Field(default=1, ge=1, le=1000)
    """Draw the split this many times."""
    block_size: float | None = Field(default=None, gt=0)
    """The side of a spatial block, m."""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, given: Any) -> Any:
        return {"by": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if len(ways := [key for key in ("test", "dates", "per_date") if getattr(self, key)]) > 1:
            raise InputError(f"`{ways[0]}` and `{ways[1]}` each say what to hold out; keep one")
        if self.dates and (self.by not in ("auto", "date") or self.repeats > 1):
            raise InputError("`dates` holds out whole dates, once; leave out `by` and `repeats`")
        if self.per_date and self.by not in ("auto", "random"):
            raise InputError("`per_date` holds out samples at random; leave out `by`")
        return self


class SelectionSettings(Settings):
    """How features are chosen from the candidates, in this order. A bare number is taken as `pearson`."""

    normality: bool = False
    """Drop candidates that are far from normally distributed."""
    pearson: int | None = Field(default=None, ge=1)
    """Keep this many, the best correlated with the target."""
    xgboost: int | None = Field(default=None, ge=1)
    """Keep this many, the most important to XGBoost."""

    @model_validator(mode="before")
    @classmethod
    def _bare_number(cls, given: Any) -> Any:
        if given == "none":
            return {}
        return {"pearson": given} if type(given) is int else given


class Recipe(Settings):
    """How one model is made: the keys that a `compare` variant may change."""

    model: Any = "auto"
    """`auto`, a name from `wqscale list models`, a saved model's path, or a scikit-learn regressor."""
    features: tuple[str, ...] = ()
    """Expressions, named features, or whole families such as `bands` and `pairs`."""
    selection: SelectionSettings | None = None
    transform: Literal["auto", "none", "log", "sqrt", "box-cox"] = "auto"
    params: dict[str, Any] = Field(default_factory=dict)
    """Fixed, not searched."""
    search: SearchSettings = Field(default_factory=lambda: SearchSettings.parse({}))
    loss: Literal["mse", "mae", "r2"] = "mse"
    """What the search optimises, on inner folds."""
    glint: Glint = "auto"
    normalise: bool = False
    """Divide each spectrum by its mean."""
    imagery: str | None = None
    """The label of a second imagery source."""

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: Any) -> Any:
        if hasattr(model, "fit") and hasattr(model, "predict"):
            return model
        text = str(model).strip()
        name = text.lower().replace("_", "-").replace(" ", "-")
        if name == "auto" or name in MODELS:
            return name
        if text.lower() in NAMED:
            raise InputError(f"{text} is a published formula and needs no training; write `formula: {text}`")
        if not _is_path(text):
            raise InputError(
                f"{unknown('model', model, ['auto', *MODELS])} (a saved model needs a / in its path)"
            )
        return text

    @field_validator("features", mode="before")
    @classmethod
    def _one_or_many(cls, features: Any) -> Any:
        return [features] if isinstance(features, str) else features

    def check_params(self) -> None:
        if self.model_name in WITH_OWN_FEATURES and (self.features or self.selection or self.normalise):
            raise InputError(
                f"{self.model} has its own features; remove `features`, `selection`, `normalise`"
            )
        if self.model == "auto" and (self.params or self.search.space):
            raise InputError(
                "`params` and `search.space` belong to one model, and `auto` blends several; name a `model`"
            )

    @property
    def model_name(self) -> str:
        return self.model if isinstance(self.model, str) else type(self.model).__name__


class TargetSettings(Recipe):
    """One entry of `targets:`."""

    column: str | None = None
    """The samples' column or parameter; by default the target's name."""
    units: str | None = None
    range: tuple[float, float] | None = None
    """Samples outside it are left out."""
    water_level: float | str | None = None
    """A number or a column. With it, `column` is bed elevation and the target is the depth between them."""
    formula: str | None = None
    """An expression or named feature, mapped without training."""
    compare: dict[str, Recipe] = Field(default_factory=dict)
    """Labelled variants of these settings, scored on the same folds. The best is mapped."""
    split: SplitSettings = Field(default_factory=SplitSettings)
    map: Literal["auto", "always"] = "auto"
    """`always` maps a model whatever its verdict."""

    @field_validator("compare", mode="before")
    @classmethod
    def _blank_variants(cls, variants: Any) -> Any:
        if not isinstance(variants, Mapping):
            return variants
        return {str(label): variant or {} for label, variant in variants.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(f"`range` should be [lowest, highest], not {list(self.range)}")
        if not self.trains:
            kind = "formula" if self.formula else "model"
            if idle := sorted(self.model_fields_set - {kind, "units", "glint", "map"}):
                what = "a formula" if self.formula else "a saved model"
                raise InputError(
                    f"{what} is mapped without training, so `{idle[0]}` has no effect; remove one"
                )
        for label, variant in self.compare.items():
            if isinstance(variant.model, str) and _is_path(variant.model):
                raise InputError(f"variant {label!r} is a saved model; `compare` takes models to train")
        for recipe in self.recipes().values():
            recipe.check_params()
        return self

    @property
    def saved_model(self) -> str | None:
        """The path in `model`, when it names a saved one."""
        return self.model if isinstance(self.model, str) and _is_path(self.model) else None

    @property
    def trains(self) -> bool:
        return not (self.formula or self.saved_model)

    def recipes(self) -> dict[str, Recipe]:
        """Each model asked for, under its label."""
        base = Recipe.model_construct(**{key: getattr(self, key) for key in Recipe.model_fields})
        return {label: _varied(base, variant) for label, variant in self.compare.items()} or {
            self.model_name: base
        }


def _varied(base: Recipe, variant: Recipe) -> Recipe:
    changes = {key: getattr(variant, key) for key in variant.model_fields_set}
    if changes.get("model", base.model) != base.model:
        # One model's parameters mean nothing to another.
        changes = {"params": {}, "search": base.search.model_copy(update={"space": None})} | changes
        if str(changes["model"]) in WITH_OWN_FEATURES:
            changes = {"features": (), "selection": None, "normalise": False} | changes
    return base.model_copy(update=changes)


def _is_path(model: str) -> bool:
    return "/" in model or "\\" in model
