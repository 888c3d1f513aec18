"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import logging
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wqscale import __version__
from wqscale.core.errors import InputError, WqscaleError, unknown
from wqscale.core.progress import log, terminal
from wqscale.pipeline.stopping import Stopped, stop_on_signals

if TYPE_CHECKING:
    from wqscale.pipeline.file import PipelineFile
    from wqscale.pipeline.run import Stage

app = typer.Typer(
    help="Satellite scenes and a few field samples in, a time series of water-quality maps out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

HERE = Path("pipeline.yaml")
PipelinePath = Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file, or its folder.")]
Output = Annotated[str | None, typer.Option(metavar="DIR", help="Instead of the file's `output`.")]
Cluster = Annotated[
    str | None,
    typer.Option(
        metavar="WHERE",
        help="local, threads, slurm, allocation, a scheduler such as tcp://host:8786, or {key: value, ...}.",
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="If another run has this output, follow it.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"wqscale {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path("wqscale-demo"), cluster: Cluster = None
) -> None:
    """Make a simulated lake archive, and run the whole pipeline on it."""
    from wqscale.demo.study import write_demo

    log.info("The demo's lake, scenes and field samples are simulated; none of it is real data")
    _run(write_demo(folder), None, cluster, "report", wait=False)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Download real data: parana, harsha or seribu.")
    ] = None,
) -> None:
    """Write a commented pipeline file to start from."""
    from wqscale.pipeline.examples import write_example, write_template

    if example:
        path = write_example(example, folder)
        typer.echo(f"Wrote {path}; the data's credit is in CREDIT.txt. Next: wqscale run {path}")
    else:
        path = write_template(folder)
        typer.echo(f"Wrote {path}. Edit it, then: wqscale check {path}")


@app.command()
def check(pipeline: PipelinePath = HERE, output: Output = None, cluster: Cluster = None) -> None:
    """List every mistake, the scenes per year and the job's size. Writes nothing."""
    from wqscale.pipeline import check as checks
    from wqscale.pipeline.inputs import Inputs

    _echo(checks.check(Inputs(_read(pipeline, output, cluster), remember=False)))


def _stage_command(stage: "Stage") -> Callable[..., None]:
    def command(
        pipeline: PipelinePath = HERE, output: Output = None, cluster: Cluster = None, wait: Wait = False
    ) -> None:
        _run(pipeline, output, cluster, stage, wait=wait)

    return command


app.command("run", help="Run every stage, doing only what is missing or stale.")(_stage_command("report"))
app.command("match", help="Run up to the match-ups.")(_stage_command("match"))
app.command("train", help="Run up to the models and their scores.")(_stage_command("train"))


@app.command("map")
def map_(
    pipeline: PipelinePath = HERE,
    output: Output = None,
    cluster: Cluster = None,
    wait: Wait = False,
    share: Annotated[str | None, typer.Option(metavar="I/N", help="Only this part of a job array.")] = None,
) -> None:
    """Run up to the maps and series.csv."""
    if share is None:
        _run(pipeline, output, cluster, "map", wait=wait)
        return
    from wqscale.pipeline.run import run_share

    parts = re.fullmatch(r"(\d{1,6})/(\d{1,6})", share)
    if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
        raise InputError(f"cannot read --share {share!r}; write it as 1/8 up to 8/8")
    run_share(_read(pipeline, output, cluster), (int(parts[1]) - 1, int(parts[2])), wait=wait)


app.command("report", help="Run up to the report.")(_stage_command("report"))


@app.command()
def submit(
    pipeline: PipelinePath = HERE,
    output: Output = None,
    cluster: Cluster = None,
    array: Annotated[
        int | None, typer.Option(metavar="N", min=2, max=10_000, help="Train once, then map in N jobs.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the scripts, and submit nothing.")] = False,
) -> None:
    """Run as a batch job that requeues itself near its walltime."""
    from wqscale.pipeline import check as checks
    from wqscale.pipeline.inputs import Inputs
    from wqscale.pipeline.submit import Submission

    submission = Submission(_read(pipeline, output, cluster), array)
    if dry_run:
        _echo(job.script for job in submission.jobs())
    else:
        checks.check(Inputs(submission.file))  # a mistake should not wait in the queue
        _echo(f"Submitted job {number}: {name}" for name, number in submission.submit().items())
        typer.echo(f"The scripts and their logs are in {submission.folder}")


@app.command()
def fetch(
    pipeline: PipelinePath = HERE, output: Output = None, cluster: Cluster = None, wait: Wait = False
) -> None:
    """Copy the needed pixels, so that runs need no network."""
    from wqscale.pipeline import fetch as fetching

    fetching.fetch(_read(pipeline, output, cluster), wait=wait)


@app.command()
def export(
    output: Annotated[str, typer.Argument(metavar="OUTPUT", help="A run's output folder.")],
    destination: Annotated[str, typer.Argument(metavar="DEST", help="A name ending in .zarr or .nc.")],
    waterbody: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one; by default all.")
    ] = None,
) -> None:
    """Write a series as Zarr or NetCDF."""
    from wqscale.maps.export import export_series

    typer.echo(f"Wrote {export_series(output, destination, waterbody=waterbody)}")


@app.command()
def status(pipeline: PipelinePath = HERE, output: Output = None, cluster: Cluster = None) -> None:
    """Show done, pending and failed work."""
    from wqscale.pipeline import status as statuses

    _echo(statuses.status(_read(pipeline, output, cluster).settings))


@app.command("list")
def list_(what: Annotated[str, typer.Argument(metavar="features|models|sensors")]) -> None:
    """List the named features, the models or the sensors."""
    from wqscale.core.sensors import SENSORS
    from wqscale.features.named import NAMED
    from wqscale.models.regressors.names import MODELS

    lists = {
        "features": {name: f"{f.description} [{f.units}] ({f.source})" for name, f in NAMED.items()},
        "models": {"auto": "The default: a blend of tuned models, chosen on the samples", **MODELS},
        "sensors": {
            name: f"{sensor.resolution:g} m; "
            + ", ".join(f"{b.name} {b.centre:g}" for b in sensor.bands)
            + " nm"
            for name, sensor in SENSORS.items()
        },
    }
    if (rows := lists.get(what)) is None:
        raise unknown("list", what, lists)
    _echo(f"{name:{max(map(len, rows))}}  {text}" for name, text in rows.items())


def _run(path: Path, output: str | None, cluster: str | None, stage: "Stage", *, wait: bool) -> None:
    # Libraries leave no garbage, and searching them for it is a fifth of a run that has nothing to do.
    gc.disable()
    from wqscale.pipeline.run import run_pipeline

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    run_pipeline(_read(path, output, cluster), stage, wait=wait)


def _read(path: Path, output: str | None, cluster: str | None) -> "PipelineFile":
    from wqscale.pipeline.file import read_pipeline

    return read_pipeline(path, output=output, cluster=cluster)


def _echo(lines: Iterable[str]) -> None:
    typer.echo("\n".join(lines))


def _set_up_logging() -> None:
    handler: logging.Handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.highlighter import NullHighlighter
        from rich.logging import RichHandler

        terminal.set(console := Console(stderr=True))
        plain = NullHighlighter()
        handler = RichHandler(
            console=console, show_path=False, show_level=False, log_time_format="%X", highlighter=plain
        )
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


def main() -> None:
    """Exit with 0 when done, 2 for bad input, and 1 for anything else."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _set_up_logging()
    stop_on_signals()
    try:
        app()
    except Stopped as cause:
        typer.echo(f"Stopped by {cause}. Finished work is kept, and the next run does the rest.", err=True)
        sys.exit(1)
    except Exception as error:
        # botocore's, such as for missing S3 keys, are no OSErrors.
        if not (isinstance(error, WqscaleError | OSError) or type(error).__module__ == "botocore.exceptions"):
            raise
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
