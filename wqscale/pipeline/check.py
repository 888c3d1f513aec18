"""`wqscale check`: every mistake, and the size of the job, before any of it is done."""

from collections.abc import Callable, Collection
from functools import partial

from wqscale.core.errors import InputError
from wqscale.core.words import counted
from wqscale.features.candidates import FAMILIES
from wqscale.features.compute import stated
from wqscale.features.featureset import GEOMETRY, FeatureSet
from wqscale.imagery.scenes import Scenes
from wqscale.maps.mapping import checked_models
from wqscale.maps.plan import stored_tiles
from wqscale.models.settings import Recipe
from wqscale.models.training import check_target
from wqscale.pipeline.inputs import Inputs
from wqscale.samples.pairing import MatchSettings, Pairing, pair
from wqscale.samples.values import target_values

BYTES_PER_PIXEL = 4
"""Of a clear map and its flags, compressed: the values' low bits are noise."""
FILES_PER_MAP = 3


def check(inputs: Inputs) -> list[str]:
    """Lines that describe the job; or one `InputError` with every mistake that can be told apart."""
    return _all_of(inputs, _paired_samples)


def check_ahead(inputs: Inputs) -> None:
    """Before a run, so that a mistake in the last target does not wait for the first to be trained.

    The samples are only read: pairing them is the first thing that the run does.
    """
    _all_of(inputs, _samples)


def _all_of(inputs: Inputs, samples: Callable[[str, Inputs], list[str]]) -> list[str]:
    settings = inputs.settings
    tables = [key for key in ("samples", "validation") if getattr(settings, key)]
    mistakes: list[str] = []
    parts: list[Callable[[Inputs], list[str]]]
    try:
        lines = _imagery(inputs)
        parts = [_stations, *(partial(samples, key) for key in tables)]
        parts += [partial(_target, name) for name in settings.targets]
    except InputError as error:
        # The samples can be judged without the imagery, which is not to be searched again for each part.
        lines, mistakes = [], [str(error)]
        inputs.scenes = None
        parts = [partial(_samples, key) for key in tables]
        parts += [partial(_values, name) for name, target in settings.targets.items() if target.trains]
    for part in parts:
        try:
            lines += part(inputs)
        except InputError as error:
            mistakes.append(str(error))
    if mistakes:
        raise InputError("\n".join(dict.fromkeys(mistakes)))
    return lines


def _imagery(inputs: Inputs) -> list[str]:
    lines = []
    for label, scenes in {"Imagery": inputs.scenes, **inputs.other_scenes}.items():
        if scenes:
            years = ", ".join(f"{year}: {count}" for year, count in scenes.per_year().items())
            lines += [
                f"{label}: {counted(len(scenes), 'pass', 'passes')} with {' '.join(scenes.bands)}",
                f"  per year: {years}",
            ]
            if unseen := [body.name for body in scenes.waterbodies if not scenes.over(body)]:
                lines.append(f"  no scene covers: {', '.join(unseen)}")
    return lines + ([_size(inputs.scenes, len(inputs.settings.targets))] if inputs.scenes else [])


def _stations(inputs: Inputs) -> list[str]:
    return [f"Stations: {len(inputs.stations)}"] if inputs.settings.monitor.stations else []


def _size(scenes: Scenes, targets: int) -> str:
    maps = pixels = 0.0
    for body in scenes.waterbodies:
        grid, passes = scenes.grid(body), len(scenes.over(body))
        maps += passes * targets * len(stored_tiles(grid, body))
        pixels += passes * targets * body.projected(grid.crs).area / (grid.dx * grid.dy)
    return (
        f"Job: at most {counted(int(maps), 'map')} of {pixels / 1e6:,.1f} million pixels in all, in "
        f"{maps * FILES_PER_MAP:,.0f} files and about {pixels * BYTES_PER_PIXEL / 1e6:,.1f} MB"
    )


def _samples(key: str, inputs: Inputs) -> list[str]:
    return [f"{key.capitalize()}: {counted(len(inputs.samples(key)), 'row')}"]


def _paired_samples(key: str, inputs: Inputs) -> list[str]:
    [line], scenes = _samples(key, inputs), inputs.scenes
    if not (scenes and inputs.is_matched(key)):
        return [line]
    settings = MatchSettings.parse(getattr(inputs.settings, key).keywords(MatchSettings))
    trains = key == "samples" and any(target.trains for target in inputs.settings.targets.values())
    with inputs.file.blame(key):
        pairings = pair(scenes, inputs.samples(key), settings).values()
        timely = sum(bool(pairing.candidates) for pairing in pairings)
        if trains and pairings and not timely:
            raise InputError(f"no sample has a pass within {settings.within}; {_remedy(pairings)}")
    return [f"{line}, {len(pairings)} usable in the area, {timely} of those with a pass in {settings.within}"]


def _remedy(pairings: Collection[Pairing]) -> str:
    days = min(pairing.days_to_next for pairing in pairings)
    if days == float("inf"):
        return "no scene covers their water bodies"
    return f"the nearest is {counted(int(days), 'day')} away. Check their dates and `time`, or widen `within`"


def _target(name: str, inputs: Inputs) -> list[str]:
    target, scenes = inputs.settings.targets[name], inputs.scenes
    with inputs.file.blame("targets", name):
        if not target.trains:
            assert scenes
            return [f"Target {name}: {checked_models(scenes, inputs.untrained(name))[name].label}"]
        check_target(target, inputs.sensor)
        for recipe in target.recipes().values():
            if source := inputs.other_scenes[recipe.imagery] if recipe.imagery else scenes:
                _check_reflectance(inputs, name, recipe, source)
                written = tuple(feature for feature in recipe.features if feature.lower() not in FAMILIES)
                if missing := set(FeatureSet(written, source.sensor).inputs) - {*source.bands, *GEOMETRY}:
                    raise InputError(
                        f"its features need {', '.join(sorted(missing))}, which the imagery lacks"
                    )
    return _values(name, inputs)


def _values(name: str, inputs: Inputs) -> list[str]:
    target = inputs.settings.targets[name]
    with inputs.file.blame("targets", name):
        values, units = target_values(inputs.samples(), name, target.column, target.units)
    span = f"{values.min():.4g} to {values.max():.4g} {units or ''}".rstrip()
    return [f"Target {name}: {counted(values.count(), 'value')} from {span}"]


def _check_reflectance(inputs: Inputs, name: str, recipe: Recipe, scenes: Scenes) -> None:
    """What the model would say when mapping, before it is trained."""
    from_spectra = (
        not (recipe.imagery or inputs.is_matched()) and stated(inputs.samples(), "reflectance") == "water"
    )
    corrected = "swir" in (recipe.glint, inputs.target_keywords(name).get("glint"))
    if from_spectra and scenes.reflectance == "surface" and not corrected:
        raise InputError(
            "the samples hold water reflectance, and the imagery surface reflectance; use imagery with a "
            "water-specific correction, or `glint: swir` as an approximation, or `bands_from: imagery`"
        )
