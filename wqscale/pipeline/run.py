"""Running a pipeline file."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal, get_args

from upath import UPath

from wqscale.core.errors import WqscaleError, unknown
from wqscale.core.files import PathLike, as_path, is_remote, remove_partial_files, write_bytes, writing
from wqscale.core.progress import log
from wqscale.models.model import Model
from wqscale.pipeline.check import check_ahead
from wqscale.pipeline.clusters import cluster_when_needed, local
from wqscale.pipeline.file import PipelineFile, read_pipeline
from wqscale.pipeline.inputs import Inputs
from wqscale.pipeline.locking import locked
from wqscale.pipeline.reporting import write_report
from wqscale.pipeline.stages import Run, saved_model

Stage = Literal["match", "train", "map", "report"]


def run(pipeline: PathLike, until: Stage = "report", *, output: PathLike | None = None) -> UPath:
    """Run a pipeline file up to a stage, as the command line does, and return its output folder.

    Like every other call it uses the current Dask client, or else threads, whatever the file's `cluster`.
    """
    if until not in get_args(Stage):
        raise unknown("stage", until, get_args(Stage))
    file = read_pipeline(pipeline, output=None if output is None else str(output))
    _run_stages(Inputs(file), until, nullcontext(), wait=False)
    return as_path(file.settings.output)


def run_pipeline(file: PipelineFile, last_stage: Stage = "report", *, wait: bool = False) -> None:
    """Do what is missing or stale. Work that fails does not stop the rest, but raises at the end.

    Another run on the same output raises too; with `wait`, this one follows it.
    """
    inputs, cluster = Inputs(file), file.settings.cluster
    with writing(inputs.output):
        is_first = not (inputs.output / "scenes.csv").exists()
    if is_first and cluster.kind == "local":
        local.warm_up()  # a first run has work, and its workers can start while the scenes are found
    _run_stages(inputs, last_stage, cluster_when_needed(cluster, inputs.output), wait=wait)


def _run_stages(inputs: Inputs, last_stage: Stage, cluster: AbstractContextManager[None], wait: bool) -> None:
    check_ahead(inputs)
    stages = Run(inputs)
    with locked(inputs.output, wait=wait), _tidied(inputs.output), cluster:
        stages.match()
        if last_stage != "match":
            stages.train()
        if last_stage in ("map", "report"):
            stages.map()
        if last_stage == "report":
            log.info("The report is %s", write_report(stages))
    _raise_failures(stages.failures)


def run_share(file: PipelineFile, share: tuple[int, int], *, wait: bool = False) -> None:
    """Map the i-th of n shares, from 0, with the saved models. A later run completes the series."""
    inputs = Inputs(file)
    stages = _Share(inputs)
    with (
        locked(inputs.output, share=share, wait=wait),
        cluster_when_needed(file.settings.cluster, inputs.output),
    ):
        stages.map(share)
    _raise_failures(stages.failures)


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
