"""Running a pipeline file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from upath import UPath

from wqscale.core.errors import WqscaleError
from wqscale.core.files import is_remote, remove_partial_files, write_bytes, writing
from wqscale.core.progress import log
from wqscale.models.model import Model
from wqscale.pipeline.check import check_ahead
from wqscale.pipeline.clusters import cluster_when_needed, local
from wqscale.pipeline.file import PipelineFile
from wqscale.pipeline.inputs import Inputs
from wqscale.pipeline.locking import locked
from wqscale.pipeline.reporting import write_report
from wqscale.pipeline.stages import Run, saved_model

Stage = Literal["match", "train", "map", "report"]


def run_pipeline(file: PipelineFile, last_stage: Stage = "report", *, wait: bool = False) -> None:
    """Do what is missing or stale. Work that fails does not stop the rest, but raises at the end.

    Another run on the same output raises too; with `wait`, this one follows it.
    """
    inputs, cluster = Inputs(file), file.settings.cluster
    with writing(inputs.output):
        is_first = not (inputs.output / "scenes.csv").exists()
    if is_first and cluster.kind == "local":
        local.warm_up()  # a first run has work, and its workers can start while the scenes are found
    check_ahead(inputs)
    run = Run(inputs)
    with (
        locked(inputs.output, wait=wait),
        _tidied(inputs.output),
        cluster_when_needed(cluster, inputs.output),
    ):
        run.match()
        if last_stage != "match":
            run.train()
        if last_stage in ("map", "report"):
            run.map()
        if last_stage == "report":
            log.info("The report is %s", write_report(run))
    _raise_failures(run.failures)


def run_share(file: PipelineFile, share: tuple[int, int], *, wait: bool = False) -> None:
    """Map the i-th of n shares, from 0, with the saved models. A later run completes the series."""
    inputs = Inputs(file)
    run = _Share(inputs)
    with (
        locked(inputs.output, share=share, wait=wait),
        cluster_when_needed(file.settings.cluster, inputs.output),
    ):
        run.map(share)
    _raise_failures(run.failures)


def _raise_failures(failures: list[str]) -> None:
    if causes := list(dict.fromkeys(failures)):
        which = "The cause" if len(causes) == 1 else f"The first of {len(causes)} causes"
        raise WqscaleError(
            "some work failed, and the rest is finished; `wqscale status` lists it, and the next run tries "
            f"it again. {which}: {causes[0]}"
        )


class _Share(Run):
    """Never trains: each share would, and on whatever scenes it happened to find."""

    def _trained(self, name: str) -> Model:
        if (model := saved_model(self.output, name)) is None:
            raise WqscaleError(f"{name} has no model yet; `wqscale train` comes before the shares")
        return model


@contextmanager
def _tidied(output: UPath) -> Iterator[None]:
    """Clear away what a killed run was writing. Its marker spares the others a walk through every folder."""
    marker = output / ".state" / "unfinished"
    if marker.exists() and not is_remote(output):
        remove_partial_files(output)
    write_bytes(marker, b"")
    yield
    marker.unlink(missing_ok=True)
