"""A recipe's candidate features, computed once for all rows. Nothing here looks at the target's values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wqscale.core.errors import InputError
from wqscale.core.settings import plain_key
from wqscale.features.candidates import automatic, expand
from wqscale.features.featureset import FeatureSet
from wqscale.features.preparation import Preparation, swir_bands
from wqscale.models.fitting import check_parameters, own_features
from wqscale.models.regressors.names import PRETRAINED
from wqscale.models.rows import Rows, Spectra
from wqscale.models.selection import DISTINCT_FEATURES
from wqscale.models.settings import Recipe
from wqscale.samples.values import convert

VEGETATED_NDVI, VEGETATED_NIR = 0.25, 0.15
SL2P_UNITS = "ug cm-2"


@dataclass(frozen=True, eq=False)
class Design:
    recipe: Recipe
    spectra: Spectra
    features: FeatureSet
    matrix: NDArray[np.float32]
    """`(row, candidate)`"""
    dictated: bool
    """The model itself says what its features are."""
    chooses: bool
    """Only some of the candidates will be used."""

    @classmethod
    def of(cls, recipe: Recipe, rows: Rows) -> Self:
        spectra, recipe = rows.spectra[recipe.imagery], _in_units(recipe, rows.units)
        sensor, informative = spectra.sensor, _informative_bands(spectra)
        preparation = _preparation(recipe, spectra, informative)
        own = None
        if recipe.model != "auto":
            check_parameters(recipe.model, recipe.params, recipe.search.space)
            own = own_features(recipe.model, sensor, spectra.bands, recipe.params)
        if not (own or recipe.features or informative):
            raise InputError(
                f"the table holds no {sensor.name} bands, such as {sensor.band_names[0]}; "
                "`match` the samples with imagery first, or name the `sensor`"
            )
        if own or recipe.features:
            names = own or expand(recipe.features, sensor, spectra.bands)
        elif recipe.selection is not None:
            names = expand(("bands", "pairs"), sensor, informative)
        else:
            names = automatic(sensor, informative, None if recipe.normalise else rows.quantity)
        if not names:
            raise InputError(
                f"the bands {', '.join(spectra.bands)} allow none of {', '.join(recipe.features)}"
            )
        features = FeatureSet(tuple(names), sensor, preparation)
        if missing := [name for name in features.inputs if name not in spectra.layers]:
            raise InputError(f"the features need {', '.join(missing)}, which the match-ups lack")
        if recipe.selection is not None:
            chooses = bool(recipe.selection.pearson or recipe.selection.xgboost)
        else:
            chooses = not own and (
                not recipe.features or (recipe.model == "auto" and len(names) > DISTINCT_FEATURES)
            )
        design = cls(recipe, spectra, features, features.compute(spectra.layers).T, bool(own), chooses)
        return design._defined() if chooses else design

    @property
    def incomplete(self) -> NDArray[np.bool_]:
        """The rows in which some candidate has no value."""
        return np.asarray(np.isnan(self.matrix).any(axis=1))

    def take(self, rows: NDArray[np.bool_]) -> Self:
        return replace(self, spectra=self.spectra.take(rows), matrix=self.matrix[rows])

    def _defined(self) -> Self:
        """Without the candidates that are undefined in rows which have all their inputs."""
        whole = np.isfinite([self.spectra.layers[name] for name in self.features.inputs]).all(axis=0)
        kept = np.flatnonzero(np.isfinite(self.matrix[whole]).all(axis=0))
        if not len(kept):
            return self
        names = [self.features.names[column] for column in kept]
        return replace(self, features=self.features.subset(names), matrix=self.matrix[:, kept])


def glint_for(recipe: Recipe, spectra: Spectra) -> str:
    """The correction that these spectra get."""
    if recipe.model_name in PRETRAINED or (recipe.glint == "auto" and _vegetated(spectra)):
        return "none"
    # Field spectra have no glint, and seldom the bands to measure it with. `swir` is kept for the scenes.
    bare = spectra.reflectance == "water" and not swir_bands(spectra.sensor, spectra.bands)
    return "none" if bare else recipe.glint


def _in_units(recipe: Recipe, units: str | None) -> Recipe:
    """SL2P learns nothing from the samples, so its chlorophyll has to be converted to their units."""
    given = {plain_key(key): plain_key(value) for key, value in recipe.params.items()}
    if recipe.model_name != "sl2p" or not units or "scale" in given or given.get("variable") == "lai":
        return recipe
    return recipe.model_copy(update={"params": recipe.params | {"scale": convert(1.0, SL2P_UNITS, units)}})


def _preparation(recipe: Recipe, spectra: Spectra, informative: list[str]) -> Preparation:
    bands = [*informative, *swir_bands(spectra.sensor, spectra.bands)]
    return Preparation.for_bands(spectra.sensor, bands, glint_for(recipe, spectra), recipe.normalise)


def _informative_bands(spectra: Spectra) -> list[str]:
    """The bands that see the surface. Each band that a model uses must be decoded for every map."""
    sensor = spectra.sensor
    blind = {sensor.roles.get("nir09")}
    if not _vegetated(spectra):
        blind |= set(swir_bands(sensor, spectra.bands))
    if sensor.name == "sentinel-2" and spectra.reflectance == "surface":
        blind.add("B01")  # 60 m, so it mixes in the shore, and the least well corrected
    return [band for band in spectra.bands if band not in blind] or list(spectra.bands)


def _vegetated(spectra: Spectra) -> bool:
    roles = spectra.sensor.roles
    red, *nirs = (
        spectra.layers[b] if (b := roles.get(r)) in spectra.bands else None for r in ("red", "nir", "nir08")
    )
    nir = next((layer for layer in nirs if layer is not None), None)
    if red is None or nir is None:
        return False
    return bool(np.mean((nir > VEGETATED_NIR) & (nir - red > VEGETATED_NDVI * (nir + red))) > 0.5)
