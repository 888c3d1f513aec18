"""The `report` stage. With nothing new to report, it only compares a fingerprint."""

import hashlib
import io
import os
import re
from contextlib import suppress
from typing import Any

import pandas as pd
from ruamel.yaml import YAML
from upath import UPath

from wqscale.core.errors import InputError
from wqscale.core.files import as_path, fingerprint, is_remote
from wqscale.imagery.access import redacted
from wqscale.maps.index import waterbody_folder
from wqscale.monitor.memo import EDITION, Receipt
from wqscale.monitor.stations import in_waterbodies
from wqscale.monitor.study import Study
from wqscale.pipeline.inputs import Inputs
from wqscale.pipeline.stages import Run
from wqscale.samples.values import target_values


def write_report(run: Run) -> UPath:
    """Bring the report, with its tables, rasters and figures, up to date. Returns the path of its page."""
    receipt = Receipt(run.inputs.state / "report" / "done.json", run.output)
    key = _fingerprint(run)
    if receipt.result(key) is None:
        from wqscale.monitor.report import build_report

        earlier = receipt.read()["files"]
        # Forgotten first: a run that is cut short has replaced some of the files that the old key stood for.
        receipt.write("", {"files": earlier})
        files = build_report(_study(run))
        for stale in set(earlier) - set(files):
            (run.output / stale).unlink(missing_ok=True)
        receipt.write(key, {"files": files})
    return run.output / "report.html"


def _fingerprint(run: Run) -> str:
    scenes, stations = run.inputs.scenes, run.settings.monitor.stations
    files = (
        [waterbody_folder(run.output, body.name) / "index.json" for body in scenes.waterbodies]
        if scenes
        else []
    )
    files += [as_path(stations)] if isinstance(stations, str) else []
    return fingerprint(
        EDITION,
        run.settings.model_dump(exclude={"cluster", "output"}),
        [hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None for file in files],
        [(model.fingerprint, model.label, model.verdict, model.about) for model in run.models.values()],
        [(list(table), pd.util.hash_pandas_object(table).sum()) for table in run.tables.values()],
        (len(scenes), scenes.left_out) if scenes else None,
        sorted(set(run.failures)),
    )


def _study(run: Run) -> Study:
    inputs, settings = run.inputs, run.settings
    mapped = list(run.mapped_targets) if inputs.scenes else []
    # Where a variant on other imagery won for every target, the report is of that imagery.
    sources = set(run.mapped_targets.values())
    label = sources.pop() if len(sources) == 1 else None
    return Study(
        output=run.output,
        state=inputs.state / "report",
        settings=settings.monitor,
        scenes=inputs.other_scenes[label] if label else inputs.scenes,
        models=run.models,
        mapped=mapped,
        trained=[name for name, target in settings.targets.items() if target.trains],
        stations=inputs.stations,
        measured=_measured(run, mapped),
        matchups=run.tables.get("matchups"),
        spectra=inputs.spectra(),
        pixels=run.series[1],
        failures=sorted(set(map(redacted, run.failures))),
        settings_text=_settings_text(inputs),
    )


def _measured(run: Run, targets: list[str]) -> dict[str, pd.DataFrame]:
    """Every usable field sample, whether or not a satellite saw it."""
    if not (run.settings.samples and run.inputs.scenes):
        return {}
    samples, found = run.inputs.samples(), {}
    for name in targets:
        target, units = run.settings.targets[name], run.models[name].units
        if not (target.trains or units):  # a bare index is on no scale that samples share
            continue
        with suppress(InputError):  # a formula need not have been measured
            values, _ = target_values(samples, name, target.column, units)
            usable = (samples["status"] == "ok") & values.between(
                *target.range or (-float("inf"), float("inf"))
            )
            table = samples.reindex(columns=["date", "lon", "lat"]).assign(value=values)[usable]
            table["date"] = pd.to_datetime(table["date"])
            found[name] = in_waterbodies(table, run.inputs.scenes.waterbodies)
    return found


def _settings_text(inputs: Inputs) -> str:
    """For readers elsewhere: without the cluster, the secrets in links, or this machine's folders."""
    given = inputs.settings.model_dump(mode="json", exclude_unset=True, exclude={"cluster", "output"})
    folder, text = os.path.abspath(inputs.file.path.parent), io.StringIO()

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: public(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(public, value))
        if isinstance(value, str) and is_remote(value):
            return re.sub(r"(?<=://)[^/]*@", "", value).partition("?")[0].partition("#")[0]
        if isinstance(value, str) and os.path.isabs(value):
            inside = value.startswith(folder + os.sep)
            return os.path.relpath(value, folder) if inside else f".../{os.path.basename(value)}"
        return value

    writer = YAML()
    writer.default_flow_style = None  # short lists on one line
    writer.dump(public(given) | {"seed": inputs.settings.seed}, text)
    return text.getvalue()
