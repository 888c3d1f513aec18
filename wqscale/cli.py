"""The command line. Each command imports what it needs, so that `--help` is instant."""

import logging
import sys
from collections.abc import Callable, Iterable
from enum import StrEnum
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wqscale import __version__
from wqscale.core.errors import InputError, WqscaleError
from wqscale.core.progress import log, terminal

if TYPE_CHECKING:
    from wqscale.pipeline.file import PipelineFile

app = typer.Typer(
    help="Satellite scenes and a few field samples in, a time series of water-quality maps out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

PipelinePath = Annotated[Path, typer.Argument(metavar="PIPELINE", help="The pipeline file.")]
Output = Annotated[str | None, typer.Option(metavar="DIR", help="Instead of the file's `output`.")]
Cluster = Annotated[str | None, typer.Option(help="local, threads, or a scheduler such as tcp://host:8786.")]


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
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("wqscale-demo"), cluster: Cluster = None
) -> None:
    """Make a simulated lake archive, and run the whole pipeline on it."""
    from wqscale.demo.study import write_demo
    from wqscale.pipeline.run import run_pipeline

    log.info("The demo's lake, scenes and field samples are simulated; none of it is real data")
    run_pipeline(_read(write_demo(folder), None, cluster))


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented pipeline file to start from."""
    path = folder / "pipeline.yaml"
    if path.exists():
        raise InputError(f"{path} exists already; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(files("wqscale.pipeline").joinpath("template.yaml").read_bytes())
    typer.echo(f"Wrote {path}. Edit it, then: wqscale check {path}")


@app.command()
def check(pipeline: PipelinePath, output: Output = None, cluster: Cluster = None) -> None:
    """List every mistake, the scenes per year and the job's size. Writes nothing."""
    from wqscale.pipeline import check as checks
    from wqscale.pipeline.inputs import Inputs

    _echo(checks.check(Inputs(_read(pipeline, output, cluster), remember=False)))


def _stage_command(stage: str) -> Callable[..., None]:
    def command(pipeline: PipelinePath, output: Output = None, cluster: Cluster = None) -> None:
        from wqscale.pipeline.run import run_pipeline

        run_pipeline(_read(pipeline, output, cluster), stage)

    return command


app.command("run", help="Run every stage, doing only what is missing or stale.")(_stage_command("report"))
app.command("match", help="Run up to the match-ups.")(_stage_command("match"))
app.command("train", help="Run up to the models and their scores.")(_stage_command("train"))
app.command("map", help="Run up to the maps and series.csv.")(_stage_command("map"))
app.command("report", help="Run up to the report.")(_stage_command("report"))


@app.command()
def status(pipeline: PipelinePath, output: Output = None, cluster: Cluster = None) -> None:
    """Show done, pending and failed work."""
    from wqscale.pipeline import status as statuses

    _echo(statuses.status(_read(pipeline, output, cluster).settings))


class Listing(StrEnum):
    features = "features"
    models = "models"
    sensors = "sensors"


@app.command("list")
def list_(what: Listing) -> None:
    """List the named features, the models or the sensors."""
    from wqscale.core.sensors import SENSORS
    from wqscale.features.named import NAMED
    from wqscale.models.regressors.names import MODELS

    rows = {
        Listing.features: {name: f"{f.description} [{f.units}] ({f.source})" for name, f in NAMED.items()},
        Listing.models: {"auto": "The default: a blend of tuned models, chosen on the samples", **MODELS},
        Listing.sensors: {
            name: f"{sensor.resolution:g} m; "
            + ", ".join(f"{b.name} {b.centre:g}" for b in sensor.bands)
            + " nm"
            for name, sensor in SENSORS.items()
        },
    }[what]
    _echo(f"{name:{max(map(len, rows))}}  {text}" for name, text in rows.items())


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
    _set_up_logging()
    try:
        app()
    except (WqscaleError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
