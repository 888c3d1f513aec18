"""What a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from upath import UPath

from wqscale.core.files import safe_name
from wqscale.imagery.area import WaterBody
from wqscale.imagery.scenes import Scenes
from wqscale.models.model import Model
from wqscale.monitor.settings import MonitorSettings


@dataclass(frozen=True)
class Study:
    output: UPath
    state: UPath
    """A folder for what spares the next report its work."""
    settings: MonitorSettings
    scenes: Scenes | None
    models: Mapping[str, Model]
    mapped: Sequence[str]
    """The targets that have a series."""
    trained: Sequence[str]
    """The targets whose models were trained on `matchups`."""
    stations: pd.DataFrame
    measured: Mapping[str, pd.DataFrame]
    """By target, the `date`, `value` and `waterbody` of its field samples."""
    matchups: pd.DataFrame | None
    spectra: pd.DataFrame | None
    """As from `read_spectra`."""
    pixels: pd.DataFrame
    """As `pixels.csv`."""
    failures: Sequence[str]
    settings_text: str

    @property
    def waterbodies(self) -> tuple[WaterBody, ...]:
        return self.scenes.waterbodies if self.scenes else ()

    def state_of(self, waterbody: str) -> UPath:
        return self.state / "waterbodies" / safe_name(waterbody)
