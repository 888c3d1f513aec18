"""Running a pipeline file."""

from wqscale.core.errors import WqscaleError
from wqscale.pipeline.check import check
from wqscale.pipeline.clusters import cluster_when_needed
from wqscale.pipeline.file import PipelineFile
from wqscale.pipeline.inputs import Inputs
from wqscale.pipeline.stages import Run


def run_pipeline(file: PipelineFile, last_stage: str = "report") -> None:
    """Do what is missing or stale. Work that fails does not stop the rest, but raises at the end."""
    inputs = Inputs(file)
    check(inputs)  # a mistake in the last target should not wait for the first to be trained
    run = Run(inputs)
    with cluster_when_needed(file.settings.cluster):
        run.up_to(last_stage)
    if causes := list(dict.fromkeys(run.failures)):
        raise WqscaleError(
            f"some work failed, and the rest is finished; `wqscale status` lists it, and the next run tries "
            f"it again. The first of {len(causes)} causes: {causes[0]}"
        )
