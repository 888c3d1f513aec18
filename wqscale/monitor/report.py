"""Putting the report together: tables, rasters, figures and pages."""

import logging
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version

import pandas as pd
import shapely
from upath import UPath

from wqscale import __version__
from wqscale.core.files import safe_name, update_bytes, write_csv
from wqscale.core.words import counted
from wqscale.imagery.area import DEFAULT_NAME
from wqscale.maps.index import Index, find_index, waterbody_folder
from wqscale.models.model import Model
from wqscale.monitor import wording
from wqscale.monitor.findings import BLOOMING, Ranking
from wqscale.monitor.gallery import Gallery
from wqscale.monitor.jobs import LakeJob, ModelJob
from wqscale.monitor.losses import tallies
from wqscale.monitor.pages import render
from wqscale.monitor.photos import take_photos
from wqscale.monitor.record import Record, Target
from wqscale.monitor.study import Study
from wqscale.monitor.tables import tables
from wqscale.monitor.tasks import results_of
from wqscale.monitor.trends import FALLING, RISING, control_false_discoveries

log = logging.getLogger(__name__)
MOST_ON_ONE_PAGE = 3
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "catboost", "rasterio", "dask", "matplotlib")


def build_report(study: Study) -> list[str]:
    """Write whatever has changed. Returns all of the report's files, as paths within the output."""
    targets = {name: Target.of(model) for name, model in study.models.items()}
    lakes = _records(study, [targets[name] for name in study.mapped])
    photos = take_photos(study, lakes)
    lake_jobs = [_lake_job(study, name, records, photos[name]) for name, records in lakes.items()]
    model_jobs = [_model_job(study, model, lakes) for model in study.models.values() if model.evidence]
    results = results_of([*model_jobs, *lake_jobs])
    model_results, lake_results = results[: len(model_jobs)], results[len(model_jobs) :]
    written = tables(lakes, lake_results)
    for name, table in written.items():
        write_csv(study.output / f"{name}.csv", table)
    for row in written["trends"].query("warning != ''")[:10].itertuples():
        log.warning("%s, %s: %s", row.waterbody, row.target, row.warning)
    if standing := written["alerts"]["latest"].sum():
        log.warning("alerts.csv has %s from the last day observed", counted(standing, "alert"))

    gallery, rankings = Gallery(study.output), []
    if study.scenes:
        links = {job.name: job.page if job.page_of else f"#lake-{safe_name(job.name)}" for job in lake_jobs}
        last_pass = pd.Timestamp(study.scenes[-1].time).tz_localize(None)
        rankings = [Ranking.of(targets[t], lakes, links, written["blooms"], last_pass) for t in study.mapped]
    page = render(
        "report.html",
        title=_title(study),
        note=study.settings.note,
        study=study,
        targets=targets,
        rankings=rankings,
        overviews={
            ranking.target.name: _overview(ranking, written["trends"], gallery) for ranking in rankings
        },
        blooming=BLOOMING,
        lakes=[result["html"] for result in lake_results if "html" in result],
        evidence=[result["html"] for result in model_results],
        anchors={job.model.target: safe_name(job.model.target) for job in model_jobs},
        tallies=tallies(study),
        versions={"wqscale": __version__, "Python": platform.python_version()}
        | {n: version(n) for n in LIBRARIES},
    )
    update_bytes(study.output / "report.html", page.encode())
    of_jobs = (file for result in results for file in result["files"])
    return ["report.html", *(f"{name}.csv" for name in written), *gallery.files, *of_jobs]


def _title(study: Study) -> str:
    names = [body.name for body in study.waterbodies if body.name != DEFAULT_NAME]
    subject = names[0] if len(names) == 1 else f"{len(names)} water bodies"
    if study.scenes and study.scenes.settings.surface == "vegetation":
        return study.settings.title or "Vegetation report"
    return study.settings.title or (f"Water quality of {subject}" if names else "Water-quality report")


def _records(study: Study, targets: Sequence[Target]) -> dict[str, list[Record]]:
    """By water body. Each target's trends are judged together, since they answer one question."""
    lakes = {}
    for body in study.waterbodies if targets else ():
        assert study.scenes
        index = find_index(study.output, body.name)
        index = index or Index(waterbody_folder(study.output, body.name), body.name, study.scenes.grid(body))
        lakes[body.name] = [Record.of(index, target, study.settings) for target in targets]
    for records in zip(*lakes.values(), strict=True):
        trends = control_false_discoveries([r.trend for r in records], study.settings.false_discovery_rate)
        for record, trend in zip(records, trends, strict=True):
            record.trend = trend
    return lakes


def _lake_job(study: Study, name: str, records: Sequence[Record], photos: Mapping[str, UPath]) -> LakeJob:
    has_own_page = len(study.waterbodies) > MOST_ON_ONE_PAGE
    return LakeJob(
        name=name,
        output=study.output,
        state=study.state_of(name),
        settings=study.settings.model_copy(update={"stations": None}),
        records=records,
        stations=study.stations[study.stations["waterbody"] == name],
        measured={target: table[table["waterbody"] == name] for target, table in study.measured.items()},
        photos=photos,
        page_of=(study.settings.title or "All water bodies") if has_own_page else None,
    )


def _model_job(study: Study, model: Model, lakes: Mapping[str, Sequence[Record]]) -> ModelJob:
    sampled = shapely.box(*model.about["bounds"]).buffer(0.001) if model.about.get("bounds") else None
    near = [body for body in study.waterbodies if body.lonlat.intersects(sampled)]
    firsts = [record for body in near if not body.outlined for record in lakes.get(body.name, ())[:1]]
    return ModelJob(
        output=study.output,
        state=study.state / "models" / safe_name(model.target),
        model=model,
        outlines=[body.lonlat for body in near if body.outlined],
        unoutlined=[record for record in firsts if len(record.passes)],
        spectra=_spectra(study, model) if model.target in study.trained else None,
        field_spectra=study.spectra is not None,
    )


def _spectra(study: Study, model: Model) -> pd.DataFrame | None:
    """The field spectra, or else the match-ups' bands in the same form."""
    if study.spectra is not None or study.matchups is None or model.about.get("imagery"):
        return study.spectra
    centres = {band.name: band.centre for band in model.features.sensor.bands if band.centre < 1000}
    bands = study.matchups.filter(list(centres)).rename(columns=centres).rename_axis("sample")
    return bands.melt(var_name="wavelength", value_name="rrs", ignore_index=False).dropna().reset_index()


def _overview(ranking: Ranking, trends: pd.DataFrame, gallery: Gallery) -> str | None:
    if len(ranking.tested) <= MOST_ON_ONE_PAGE:
        return None
    from wqscale.monitor.figures import state_and_trend, style

    target, tones = ranking.target, {"worse": style.RED, "better": style.GREEN}
    figure = state_and_trend(
        trends[trends["target"] == target.name],
        label=wording.with_units(target.name, target.units),
        colours={
            trend: tones[target.tone(trend)] for trend in (RISING, FALLING) if target.tone(trend) in tones
        },
    )
    return gallery.add(f"_overview/{safe_name(target.name)}", figure)
