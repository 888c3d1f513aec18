"""`wqscale status`: done, pending and failed work, from the output's indexes alone."""

from collections import Counter

import pandas as pd

from wqscale.core.files import as_path
from wqscale.core.words import counted
from wqscale.maps.index import Index, file_names, indexed_folders
from wqscale.maps.task import RECORDS
from wqscale.models.model import NO_SKILL
from wqscale.pipeline.schema import Pipeline
from wqscale.pipeline.stages import saved_model
from wqscale.samples.matchups import READ_FAILED, summary


def status(settings: Pipeline) -> list[str]:
    output = as_path(settings.output)
    lines, failed = [f"Output: {output}"], []
    if (output / "scenes.csv").exists():
        scenes = pd.read_csv(str(output / "scenes.csv"))
        left_out = scenes[scenes["status"] != "ok"]
        lines.append(f"Scenes: {counted(scenes['scene'].nunique(), 'pass', 'passes')}, as of the last run")
        failed += [f"Left out: {row.tile}: {row.status}" for row in left_out.itertuples()]
    if settings.samples and (output / "matchups.csv").exists():
        matchups = pd.read_csv(
            str(output / "matchups.csv"), usecols=lambda c: c in ("status", "days_to_scene")
        )
        lines.append(summary(matchups))
        failed += ["Failed: some match-ups could not be read"] * (READ_FAILED in set(matchups["status"]))
    elif settings.samples:
        lines.append("Match-ups: pending")
    indexes = [Index.load(folder) for folder in indexed_folders(output)]
    for name, target in settings.targets.items():
        verdict = None
        if target.trains:
            verdict = model.verdict if (model := saved_model(output, name)) else None
            lines.append(f"{name}: model {f'done ({verdict})' if verdict else 'pending'}")
        if verdict == NO_SKILL and target.map != "always":
            lines.append(f"{name}: not mapped")
        elif settings.imagery:
            lines.append(f"{name}: maps {_maps(name, indexes)}")
    failures = (
        failure for index in indexes for failure in index.failures if failure.target in settings.targets
    )
    return lines + failed + [f"Failed: {f.target}, {f.waterbody}, {f.scene}: {f.cause}" for f in failures]


def _maps(target: str, indexes: list[Index]) -> str:
    counts: Counter[str] = Counter()
    for index in indexes:
        series, pending = index.series.get(target), index.pending.get(target)
        if series and (pending is None or pending.fingerprint == series.fingerprint):
            counts["done"] += len(series.passes)
        if pending:
            records = file_names(index.series_folder(target, pending.fingerprint) / RECORDS)
            finished = min(sum(name.endswith(".json") for name in records), pending.pieces)
            counts.update(done=finished, pending=pending.pieces - finished)
        counts["failed"] += sum(failure.target == target for failure in index.failures)
    return (
        ", ".join(f"{counts[state]} {state}" for state in ("done", "pending", "failed"))
        if +counts
        else "pending"
    )
