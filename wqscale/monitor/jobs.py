"""What the report's tasks are given: a job for each water body and one for each model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import shapely
from upath import UPath

from wqscale.core.files import fingerprint, safe_name
from wqscale.models.model import Model
from wqscale.monitor.memo import EDITION
from wqscale.monitor.record import Record
from wqscale.monitor.settings import MonitorSettings

Result = dict[str, Any]


@dataclass(frozen=True)
class LakeJob:
    name: str
    output: UPath
    state: UPath
    settings: MonitorSettings
    records: Sequence[Record]
    stations: pd.DataFrame
    measured: Mapping[str, pd.DataFrame]
    photos: Mapping[str, UPath]
    """By pass."""
    page_of: str | None
    """The report's title, if the water body has a page of its own."""

    @property
    def page(self) -> str:
        return f"report/{safe_name(self.name)}.html"

    @property
    def key(self) -> str:
        # Not a trend's q, which moves with every other water body, and which only the index page shows.
        records = [
            (r.target, r.series.fingerprint, [p.inputs for p in r.series.passes], replace(r.trend, q=0))
            for r in self.records
        ]
        tables = [table.to_csv(index=False) for table in (self.stations, *self.measured.values())]
        photos = [path.name for path in self.photos.values()]
        return fingerprint(EDITION, records, tables, self.settings.model_dump(), photos, self.page_of)


@dataclass(frozen=True)
class ModelJob:
    output: UPath
    state: UPath
    model: Model
    outlines: Sequence[shapely.Geometry]
    unoutlined: Sequence[Record]
    """Of the sampled areas that have no shore of their own, whose clearest map stands in for one."""
    spectra: pd.DataFrame | None
    field_spectra: bool
    """Whether `spectra` were measured in the field, and not by the satellite."""

    @property
    def key(self) -> str:
        tables = [
            table.to_csv() for table in (*self.model.evidence.values(), self.spectra) if table is not None
        ]
        model = self.model.label, self.model.units, self.model.verdict, self.model.about
        shores = [outline.wkb_hex for outline in self.outlines] + [r.clearest.inputs for r in self.unoutlined]
        return fingerprint(EDITION, model, tables, shores)
