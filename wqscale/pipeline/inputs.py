"""What a pipeline file names, each read once: scenes, samples, stations and models that need no training."""

import logging
from functools import cached_property
from typing import Any

import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.files import as_path, safe_name
from wqscale.core.sensors import Sensor, get_sensor
from wqscale.imagery.area import read_area
from wqscale.imagery.find import find_scenes
from wqscale.imagery.scenes import Scenes
from wqscale.imagery.settings import ImagerySettings
from wqscale.models.model import Model, formula_model, load_model
from wqscale.monitor.stations import read_stations, revisited_sites
from wqscale.pipeline.fetched import Fetched
from wqscale.pipeline.file import PipelineFile
from wqscale.pipeline.schema import SampleSettings
from wqscale.samples.read import read_samples, read_spectra
from wqscale.samples.settings import TableSettings

log = logging.getLogger(__name__)


class Inputs:
    def __init__(self, file: PipelineFile, *, remember: bool = True, use_fetched: bool = True) -> None:
        self.file, self.settings, self.remember = file, file.settings, remember
        self.use_fetched = use_fetched
        self.output = as_path(file.settings.output)
        self.state = self.output / ".state"
        """What spares the next run its work. Nothing is lost if it is deleted."""
        self._samples: dict[str, pd.DataFrame] = {}
        self._untrained: dict[str, Model] = {}

    @cached_property
    def area(self) -> Any:
        with self.file.blame("area"):
            return None if self.settings.area is None else read_area(self.settings.area)

    @cached_property
    def scenes(self) -> Scenes | None:
        return self._find(self.settings.imagery, "imagery") if self.settings.imagery else None

    @cached_property
    def other_scenes(self) -> dict[str, Scenes]:
        sources = self.settings.other_imagery.items()
        return {label: self._find(imagery, "other_imagery", label) for label, imagery in sources}

    @property
    def sensor(self) -> Sensor | None:
        if self.scenes:
            return self.scenes.sensor
        groups = self.settings.imagery, self.settings.samples
        named = next((group.sensor for group in groups if group and group.sensor), None)
        return get_sensor(named) if named else None

    def samples(self, key: str = "samples") -> pd.DataFrame:
        """The table under `samples` or `validation`."""
        if key not in self._samples:
            settings: SampleSettings = getattr(self.settings, key)
            with self.file.blame(key):
                if settings.sensor and get_sensor(settings.sensor) != self.sensor:
                    raise InputError("`sensor` is not that of the rest of the study; name it once")
                table = read_samples(settings.path, **self._table_keywords(settings))
            if self.scenes:
                # Field spectra fill every band, but a model can only map with those that the scenes have.
                unseen = set(self.scenes.sensor.band_names) - set(self.scenes.bands)
                table = table.drop(columns=list(unseen), errors="ignore")
            self._samples[key] = table
        return self._samples[key]

    def spectra(self) -> pd.DataFrame | None:
        """The field spectra behind the samples' bands, if they have any."""
        settings = self.settings.samples
        if settings is None or "reflectance" not in self.samples():
            return None
        spectra = read_spectra(settings.path, **self._table_keywords(settings))
        return spectra if spectra is not None and len(spectra) else None

    @cached_property
    def stations(self) -> pd.DataFrame:
        given, bodies = self.settings.monitor.stations, self.scenes.waterbodies if self.scenes else ()
        if given is None or not bodies:
            return revisited_sites(self.samples() if self.settings.samples else pd.DataFrame(), bodies)
        with self.file.blame("monitor", "stations"):
            return read_stations(given, bodies)

    def untrained(self, name: str) -> Model:
        """The model of a target that is a formula, or that names a saved model."""
        if name not in self._untrained:
            target, scenes = self.settings.targets[name], self.scenes
            if target.saved_model:
                model = load_model(target.saved_model).as_target(name, target.units)
            else:
                assert scenes and target.formula
                keywords = {"glint": self.target_keywords(name)["glint"], "units": target.units}
                model = formula_model(
                    name, target.formula, sensor=scenes.sensor, bands=scenes.bands, **keywords
                )
            self._untrained[name] = model
        return self._untrained[name]

    def is_matched(self, key: str = "samples") -> bool:
        """Whether that table takes its bands from the imagery, or brings its own."""
        if self.scenes is None:
            return False
        if chosen := getattr(self.settings, key).bands_from:
            return bool(chosen == "imagery")
        table = self.samples(key)
        return key == "validation" or "reflectance" not in table or "scene" in table

    def target_keywords(self, name: str) -> dict[str, Any]:
        """A target's settings as `train` takes them, with the imagery's glint correction as its default."""
        imagery = self.settings.imagery
        inherited = {"glint": imagery.glint} if imagery else {}
        if imagery and imagery.surface == "vegetation":
            inherited = {"glint": "none"}
        return inherited | self.settings.targets[name].model_dump(exclude_unset=True)

    def _table_keywords(self, settings: SampleSettings) -> dict[str, Any]:
        return settings.keywords(TableSettings) | {"sensor": self.sensor}

    def _find(self, imagery: ImagerySettings, *keys: str) -> Scenes:
        area = self.area
        if self.use_fetched and (fetched := Fetched(self.settings, imagery, area, keys).load()):
            return fetched
        memory = self.state / f"offsets-{safe_name(keys[-1])}.json" if self.remember else None
        with self.file.blame(*keys):
            chosen = imagery.model_dump(exclude_unset=True)
            scenes = find_scenes(area=area, time=self.settings.time, memory=memory, **chosen)
        log.info("Found %s", repr(scenes).removeprefix("<Scenes: ").rpartition(";")[0])
        return scenes
