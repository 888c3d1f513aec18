"""Putting the report together: tables, rasters, figures and pages."""

import logging
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version

import pandas as pd
import shapely

from wqscale import __version__
from wqscale.core.files import safe_name, update_bytes, write_csv
from wqscale.core.words import counted
from wqscale.imagery.area import DEFAULT_NAME, WaterBody
from wqscale.imagery.scenes import Overpass
from wqscale.maps.index import Index, find_index, waterbody_folder
from wqscale.models.model import Model
from wqscale.monitor import wording
from wqscale.monitor.findings import BLOOMING, Ranking
from wqscale.monitor.gallery import Gallery
from wqscale.monitor.jobs import LakeJob, ModelJob, results_of
from wqscale.monitor.losses import tallies
from wqscale.monitor.pages import render
from wqscale.monitor.record import Record, Target, shown_passes
from wqscale.monitor.study import Study
from wqscale.monitor.tables import tables
from wqscale.monitor.trends import FALLING, RISING, control_false_discoveries

log = logging.getLogger(__name__)
MOST_ON_ONE_PAGE = 3
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "catboost", "rasterio", "dask", "matplotlib")


def build_report(study: Study) -> list[str]:
    """Write whatever has changed. Returns all of the report's files, as paths within the output."""
    targets = {name: Target.of(model) for name, model in study.models.items()}
    lakes = _records(study, [targets[name] for name in study.mapped])
    lake_jobs = [_lake_job(study, body, lakes[body.name]) for body in study.waterbodies if body.name in lakes]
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


def _lake_job(study: Study, body: WaterBody, records: Sequence[Record]) -> LakeJob:
    assert study.scenes
    roles = [study.scenes.sensor.roles.get(role, "") for role in ("red", "green", "blue")]
    return LakeJob(
        body.name,
        study.output,
        study.state / "waterbodies" / safe_name(body.name),
        study.settings.model_copy(update={"stations": None}),
        records,
        study.stations[study.stations["waterbody"] == body.name],
        {target: table[table["waterbody"] == body.name] for target, table in study.measured.items()},
        _shown_scenes(study, body, records),
        roles if set(roles) <= set(study.scenes.bands) else [],
        (study.settings.title or "All water bodies") if len(study.waterbodies) > MOST_ON_ONE_PAGE else None,
    )


def _shown_scenes(study: Study, body: WaterBody, records: Sequence[Record]) -> Mapping[str, Overpass]:
    assert study.scenes
    shown = set(shown_passes(records)["id"])
    return {overpass.id: overpass for overpass in study.scenes.over(body) if overpass.id in shown}


def _model_job(study: Study, model: Model, lakes: Mapping[str, Sequence[Record]]) -> ModelJob:
    own = model.target in study.trained
    spectra = study.spectra if own else None
    if own and spectra is None and study.matchups is not None and not model.about.get("imagery"):
        centres = {band.name: band.centre for band in model.features.sensor.bands if band.centre < 1000}
        bands = study.matchups.filter(list(centres)).rename(columns=centres).rename_axis("sample")
        spectra = (
            bands.melt(var_name="wavelength", value_name="rrs", ignore_index=False).dropna().reset_index()
        )
    sampled = shapely.box(*model.about["bounds"]).buffer(0.001) if model.about.get("bounds") else None
    near = [body for body in study.waterbodies if body.lonlat.intersects(sampled)]
    outlines = [body.lonlat for body in near if body.outlined]
    firsts = [record for body in near if not body.outlined for record in lakes.get(body.name, ())[:1]]
    unoutlined = [record for record in firsts if len(record.passes)]
    state = study.state / "models" / safe_name(model.target)
    return ModelJob(study.output, state, model, outlines, unoutlined, spectra, study.spectra is not None)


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
