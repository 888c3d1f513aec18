"""The report's tasks: one for each water body and one for each model, done only when their inputs change."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import shapely
from upath import UPath

from wqscale.core.files import fingerprint, safe_name
from wqscale.core.progress import progress
from wqscale.core.runner import Runner
from wqscale.imagery.scenes import Overpass
from wqscale.models.model import Model
from wqscale.monitor.memo import EDITION, Receipt
from wqscale.monitor.record import Record
from wqscale.monitor.settings import MonitorSettings

Result = dict[str, Any]
_importing = threading.Lock()


@dataclass(frozen=True)
class LakeJob:
    name: str
    output: UPath
    state: UPath
    settings: MonitorSettings
    records: Sequence[Record]
    stations: pd.DataFrame
    measured: Mapping[str, pd.DataFrame]
    scenes: Mapping[str, Overpass]
    rgb: Sequence[str]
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
        return fingerprint(EDITION, records, tables, self.settings.model_dump(), self.rgb, self.page_of)


@dataclass(frozen=True)
class ModelJob:
    output: UPath
    state: UPath
    model: Model
    outlines: Sequence[shapely.Geometry]
    unoutlined: Sequence[Record]
    """Of the sampled areas that have no shore of their own, whose clearest map stands in for one."""
    spectra: pd.DataFrame | None
    """Field spectra, or else the match-ups' bands in the same form."""
    field_spectra: bool

    @property
    def key(self) -> str:
        tables = [
            table.to_csv() for table in (*self.model.evidence.values(), self.spectra) if table is not None
        ]
        model = self.model.label, self.model.units, self.model.verdict, self.model.about
        shores = [outline.wkb_hex for outline in self.outlines] + [r.clearest.inputs for r in self.unoutlined]
        return fingerprint(EDITION, model, tables, shores)


def receipt_of(job: LakeJob | ModelJob) -> Receipt:
    return Receipt(job.state / "done.json", job.output)


def results_of(jobs: Sequence[LakeJob | ModelJob]) -> list[Result]:
    keys = [job.key for job in jobs]
    results = [receipt_of(job).result(key) or {} for job, key in zip(jobs, keys, strict=True)]
    if stale := [number for number, result in enumerate(results) if not result]:
        with Runner() as runner, progress("Reporting", len(stale)) as advance:
            for number, result in runner.results((number, _report, (jobs[number],)) for number in stale):
                receipt_of(jobs[number]).write(keys[number], result)
                results[number] = result
                advance(1)
    return results


def _report(job: LakeJob | ModelJob) -> Result:
    with _importing:  # two threads that enter Matplotlib by different modules meet it half imported
        from wqscale.monitor.evidence import report_model
        from wqscale.monitor.lake import report_lake

    return report_lake(job) if isinstance(job, LakeJob) else report_model(job)
