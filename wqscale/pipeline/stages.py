"""Matching, training and mapping. Each is redone only when the fingerprint of its inputs changes."""

import io
import logging
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
from upath import UPath

from wqscale.core.errors import InputError, ReadError
from wqscale.core.files import safe_name, write_bytes, write_csv
from wqscale.core.flags import MASKING
from wqscale.core.words import counted
from wqscale.imagery.scenes import Scenes
from wqscale.maps.mapping import map_series
from wqscale.maps.tables import series_tables
from wqscale.models.model import NO_SKILL, Model, load_model
from wqscale.models.storage import DESCRIPTION
from wqscale.models.training import train, training_fingerprint
from wqscale.pipeline.inputs import Inputs
from wqscale.samples.matchups import READ_FAILED, match, match_fingerprint, summary
from wqscale.samples.pairing import MatchSettings
from wqscale.swarm.checkpoint import checkpoints

log = logging.getLogger(__name__)


class Run:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.settings, self.output = inputs, inputs.settings, inputs.output
        self.failures: list[str] = []
        """Work that could not be done, and that the next run will try again."""

    def match(self) -> None:
        if scenes := self.inputs.scenes:
            write_csv(self.output / "scenes.csv", scenes.to_frame())
            self.failures += [tile.reason for tile in scenes.left_out if tile.failed]
        for name, table in self.tables.items():
            write_csv(self.output / f"{name}.csv", table)

    def train(self) -> None:
        for name in ("scores", "predictions"):
            tables = [getattr(model, name) for model in self.models.values()]
            write_csv(self.output / f"{name}.csv", pd.concat([t for t in tables if len(t)] or tables))

    def map(self, share: tuple[int, int] | None = None) -> None:
        if not self.inputs.scenes:
            return
        for name in self.models.keys() - self.mapped_targets.keys():
            log.warning("%s is not mapped, since its model has no skill; `map: always` maps it anyway", name)
        for label, scenes in [(None, self.inputs.scenes), *self.inputs.other_scenes.items()]:
            if models := [
                self.models[name] for name, source in self.mapped_targets.items() if source == label
            ]:
                with self.inputs.file.blame("targets"):
                    outcome = map_series(scenes, models, self.output, share=share)
                self.failures += [failure.cause for failure in outcome.failures]
                log.info("Made %s; %d were up to date", counted(outcome.new, "map"), outcome.current)
        if share is None:
            for name, table in zip(("series", "pixels"), self.series, strict=True):
                write_csv(self.output / f"{name}.csv", table)
            self._explain_empty_series(self.inputs.scenes)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Samples beside their bands, by the name of the file that shows them."""
        tables = {}
        for key, name in {"samples": "matchups", "validation": "matchups_validation"}.items():
            if getattr(self.settings, key):
                scenes = self.inputs.scenes if self.inputs.is_matched(key) else None
                tables[name] = self._matched(name, scenes, key) if scenes else self.inputs.samples(key)
        for label, scenes in self.inputs.other_scenes.items() if self.settings.samples else ():
            tables[_source_table(label)] = self._matched(_source_table(label), scenes, "samples")
        return tables

    @cached_property
    def models(self) -> dict[str, Model]:
        models = {}
        for name, target in self.settings.targets.items():
            with self.inputs.file.blame("targets", name):
                models[name] = self._trained(name) if target.trains else self.inputs.untrained(name)
        return models

    @cached_property
    def mapped_targets(self) -> dict[str, str | None]:
        """The targets that get maps, each with the label of its imagery; None for the main one."""
        return {
            name: model.about.get("imagery") if self.settings.targets[name].trains else None
            for name, model in self.models.items()
            if model.verdict != NO_SKILL or self.settings.targets[name].map == "always"
        }

    @cached_property
    def series(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The statistics of each map, and each pass's pixels by flag."""
        bodies = [body.name for body in self.inputs.scenes.waterbodies] if self.inputs.scenes else []
        return series_tables(self.output, bodies, self.mapped_targets)

    def _matched(self, name: str, scenes: Scenes, key: str) -> pd.DataFrame:
        samples, keywords = self.inputs.samples(key), getattr(self.settings, key).keywords(MatchSettings)
        with self.inputs.file.blame(key):
            kept = self.inputs.state / name / f"{match_fingerprint(scenes, samples, **keywords)}.parquet"
            if kept.exists():
                return pd.read_parquet(io.BytesIO(kept.read_bytes()))
            matchups = match(scenes, samples, **keywords)
        if unread := (matchups["status"] == READ_FAILED).sum():
            self.failures.append(f"the pixels of {unread} samples could not be read")
            return matchups
        for stale in kept.parent.glob("*.parquet"):
            stale.unlink()
        write_bytes(kept, stored := matchups.to_parquet())
        # As the next run will read it, so that both give the model the same fingerprint.
        return pd.read_parquet(io.BytesIO(stored))

    def _trained(self, name: str) -> Model:
        matchups, folder = self.tables["matchups"], model_folder(self.output, name)
        saved = saved_model(self.output, name)
        if saved and self.failures:
            log.warning("%s keeps its model until every scene can be read", name)
            return saved
        if not (matchups["status"] == "ok").any():
            kind = ReadError if self.failures else InputError
            raise kind(f"there is nothing to train on. {summary(matchups)}")
        keywords: dict[str, Any] = self.inputs.target_keywords(name) | {
            "seed": self.settings.seed,
            "sensor": self.inputs.sensor,
            "validation": self.tables.get("matchups_validation"),
            "sources": {label: self.tables[_source_table(label)] for label in self.settings.other_imagery},
        }
        inputs = training_fingerprint(matchups, name, **keywords)
        if saved and saved.about.get("inputs") == inputs:
            return saved
        log.info("Training %s", name)
        with checkpoints(self.inputs.state / "searches"):
            model = train(matchups, name, **keywords)
            replace(model, about={**model.about, "inputs": inputs}).save(folder)
        log.info("%s: %s. %s", name, model.verdict, model.about.get("reason", ""))
        return load_model(folder)

    def _explain_empty_series(self, scenes: Scenes) -> None:
        series, pixels = self.series
        observed = set(series["waterbody"])
        for body in scenes.waterbodies if self.mapped_targets else ():
            if body.name in observed:
                continue
            passes = pixels[pixels["waterbody"] == body.name]
            lost = passes[[flag.label for flag in MASKING]].sum()
            if lost.any():
                why = f"its pixels were mostly {lost.idxmax()}"
            elif len(passes):
                why = "it is too small to hold a pixel's centre"
            else:
                why = "none of its scenes could be read" if scenes.over(body) else "no scene covers it"
            log.warning("%s was not observed: %s", body.name, why)


def model_folder(output: UPath, target: str) -> UPath:
    return output / "models" / safe_name(target)


def saved_model(output: UPath, target: str) -> Model | None:
    """The model that an earlier run trained, if one did."""
    folder = model_folder(output, target)
    return load_model(folder) if (folder / DESCRIPTION).exists() else None


def _source_table(label: str) -> str:
    return f"matchups-{safe_name(label)}"
