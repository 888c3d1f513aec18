"""Every feature, through the command line and through Python, at a small size and at ten times that.

    python -m benchmarks.wide [GROUP ...]

Each figure is a new process, with its imports. The command line starts a local cluster; Python uses threads.
"""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import wqscale as wq
from benchmarks import arguments
from benchmarks.archives import FOLDER
from benchmarks.processes import Measured, measure_python
from benchmarks.studies import SCENES, STUDIES
from tests.support.servers import file_server
from wqscale.models.regressors.names import MODELS, PRETRAINED

LATENCY = 0.03
GROWTH = 10

CUBE = "wq.open_cube(wq.find_scenes('items.json', 'lake.geojson'))"
MODEL = "wq.load_model('python/models/chl_a')"


class Step(NamedTuple):
    label: str
    command: str | None
    python: str | None


STAGES = (
    Step("Match-ups", "match .", "wq.run('.', 'match', output='python')"),
    Step("Training `auto`, with validation", "train .", "wq.run('.', 'train', output='python')"),
    Step("Mapping with `auto`", "map .", "wq.run('.', 'map', output='python')"),
    Step("Trends and the report", "report .", "wq.run('.', output='python')"),
    Step("A run with nothing to do", "run .", "wq.run('.', output='python')"),
    Step("Export to Zarr", "export out a.zarr", "wq.export_series('python', 'b.zarr')"),
    Step("Export to NetCDF", "export out a.nc", "wq.export_series('python', 'b.nc')"),
    Step("The series' mean", None, "wq.open_series('python').chl_a.mean('time').load()"),
    Step("The cube's mean NDCI", None, f"wq.compute_features({CUBE}, 'ndci').mean('time').load()"),
    Step("The cube's mean by `auto`", None, f"{MODEL}.predict({CUBE}).mean('time').load()"),
)
SHAPES = {
    "lake": ("A lake of 1 Mpx", 6),
    "tiles": ("The lake, across two tiles", 6),
    "zones": ("The lake, across two UTM zones", 6),
    "coarse": ("The lake at 30 m", 6),
    "hyperspectral": ("The lake in 32 bands", 2),
    "pond": ("A pond on the corner of four blocks", 24),
}


@contextmanager
def study(name: str, passes: int, url: str | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        folder = Path(scratch)
        (folder / "pipeline.yaml").write_text(json.dumps(STUDIES[name](folder, passes)))
        if url:
            items = folder / "items.json"
            items.write_text(items.read_text().replace(str(SCENES), url))
        yield folder


def rows(name: str, passes: int, steps: Sequence[Step], url: str | None = None) -> Iterator[str]:
    with study(name, passes, url) as small, study(name, GROWTH * passes, url) as large:
        for label, command, python in steps:
            ways = (
                command and ("-m", "wqscale", *command.split()),
                python and ("-c", f"import wqscale as wq; {python}"),
            )
            cells = [
                _cell([measure_python(*way, cwd=f) for f in (small, large)]) if way else "" for way in ways
            ]
            yield f"| {label} | {passes} | {' | '.join(cells)} |"


def _cell(sizes: list[Measured]) -> str:
    seconds, megabytes = (f"{one.seconds:.1f}" for one in sizes), (f"{one.megabytes:.0f}" for one in sizes)
    return f"{', '.join(seconds)} s; {', '.join(megabytes)} MB"


def shape(name: str, url: str | None = None) -> Iterator[str]:
    label, passes = SHAPES[name]
    return rows(name, passes, [Step(label + ", over HTTP" * bool(url), "map .", STAGES[2].python)], url)


def over_http() -> Iterator[str]:
    with file_server(SCENES, LATENCY) as url:
        yield from shape("lake", url)
        yield from shape("pond", url)
        yield from rows("sampled", 6, [STAGES[0]._replace(label="Match-ups, over HTTP")], url)


def models() -> Iterator[str]:
    """In this process, since they differ by less than a start takes."""
    yield "\n| Model | Tuning | Mapping |\n|---|---|---|"
    with study("sampled", 6) as folder:
        scenes = wq.find_scenes(folder / "items.json", folder / "lake.geojson")
        matchups = wq.match(scenes, wq.read_samples(folder / "samples.csv"))
        for name in ("auto", *MODELS):
            if name not in PRETRAINED:
                began = time.perf_counter()
                model = wq.train(matchups, "chl_a", model=name, validate=False)
                trained = time.perf_counter()
                wq.map_series(scenes[:1], model, folder / "kernels")
                loaded = time.perf_counter()
                wq.map_series(scenes, model, folder / name)
                yield f"| {name} | {trained - began:.1f} s | {time.perf_counter() - loaded:.1f} s |"


GROUPS = {name: lambda name=name: shape(name) for name in SHAPES} | {
    "http": over_http,
    "stages": lambda: rows("sampled", 6, STAGES),
    "models": models,
}


def main() -> None:
    groups = arguments.parse(__doc__, GROUPS, real_data=False).parts
    print("| Work | Passes | Command line | Python |\n|---|---|---|---|")
    for group in groups:
        for row in GROUPS[group]():
            print(row, flush=True)


if __name__ == "__main__":
    main()
