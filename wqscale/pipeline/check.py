"""`wqscale check`: every mistake, and the size of the job, before any of it is done."""

from collections.abc import Callable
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
from wqscale.pipeline.reporting import stations_of
from wqscale.pipeline.stages import Run
from wqscale.samples.pairing import MatchSettings, pair
from wqscale.samples.values import target_values

BYTES_PER_PIXEL = 4
"""Of a clear map and its flags, compressed: the values' low bits are noise."""
FILES_PER_MAP = 3


def check(inputs: Inputs) -> list[str]:
    """Lines that describe the job; or one `InputError` with every mistake that can be told apart."""
    settings = inputs.settings
    parts: list[Callable[[Inputs], list[str]]] = [_imagery, _stations]
    parts += [partial(_samples, key) for key in ("samples", "validation") if getattr(settings, key)]
    parts += [partial(_target, name) for name in settings.targets]
    lines: list[str] = []
    mistakes: dict[str, None] = {}
    for part in parts:
        try:
            lines += part(inputs)
        except InputError as error:
            mistakes[str(error)] = None
    if mistakes:
        raise InputError("\n".join(mistakes))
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
    return [f"Stations: {len(stations_of(inputs))}"] if inputs.settings.monitor.stations else []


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
    samples = inputs.samples(key)
    line = f"{key.capitalize()}: {len(samples)} rows"
    if inputs.scenes and inputs.is_matched(key):
        settings = MatchSettings.parse(getattr(inputs.settings, key).keywords(MatchSettings))
        with inputs.file.blame(key):
            pairings = pair(inputs.scenes, samples, settings).values()
        timely = sum(bool(pairing.candidates) for pairing in pairings)
        line += f", {len(pairings)} usable in the area, {timely} of those with a pass in {settings.within}"
    return [line]


def _target(name: str, inputs: Inputs) -> list[str]:
    target, scenes = inputs.settings.targets[name], inputs.scenes
    samples = inputs.samples() if target.trains else None
    with inputs.file.blame("targets", name):
        if samples is None:
            assert scenes
            return [f"Target {name}: {checked_models(scenes, Run(inputs).untrained(name))[name].label}"]
        check_target(target, inputs.sensor)
        values, units = target_values(samples, name, target.column, target.units)
        for recipe in target.recipes().values():
            if source := inputs.other_scenes[recipe.imagery] if recipe.imagery else scenes:
                _check_reflectance(inputs, name, recipe, source)
                written = tuple(feature for feature in recipe.features if feature.lower() not in FAMILIES)
                if missing := set(FeatureSet(written, source.sensor).inputs) - {*source.bands, *GEOMETRY}:
                    raise InputError(
                        f"its features need {', '.join(sorted(missing))}, which the imagery lacks"
                    )
    return [
        f"Target {name}: {values.count()} values from {values.min():.4g} to {values.max():.4g} {units or ''}"
    ]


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
