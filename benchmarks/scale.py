"""How a run grows: with the number of maps, the size of a water body, and the number of workers.

    python -m benchmarks.scale [tasks] [tenth] [study] [large]

All imagery is simulated. Each job is `wqscale map` in a process of its own, on a local cluster, whose
scheduler lives in the driver's process.
"""

import json
import os
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import arguments
from benchmarks.processes import measure_python
from wqscale.core.files import as_path
from wqscale.core.grid import Grid
from wqscale.core.runner import Runner
from wqscale.demo.archive import WATER, stac_item, write_archive, write_asset
from wqscale.demo.lake import Lake
from wqscale.demo.study import TIMES, write_outlines
from wqscale.pipeline.clusters import ClusterSettings, cluster_when_needed

CORNER = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 300, 150)
LAKES = [
    Lake(
        f"lake{number:02}", 500_130 + 300 * (number % 10), 5_799_870 - 300 * (number // 10), 130, seed=number
    )
    for number in range(50)
]
PASSES = 700
TILE_SIDE = 10_980
EMPTY_TASKS = 5000


def measure(folder: Path, pipeline: dict[str, object], workers: int) -> tuple[str, Path]:
    """What the job took, in words, and its output."""
    output = Path(tempfile.mkdtemp(dir=folder))
    (folder / "pipeline.yaml").write_text(json.dumps(pipeline | {"cluster": {"workers": workers}}))
    took = measure_python("-m", "wqscale", "map", folder, "--output", output)
    tenths = " ".join(f"{part.max():.0f}" for part in np.array_split(np.array(took.driver_megabytes), 10))
    words = (
        f"{took.seconds:.1f} s; {took.cpu_seconds:.1f} CPU s, {took.driver_cpu_seconds:.1f} of them the "
        f"driver's\n  peak MB of a worker: {took.worker_megabytes:.0f}; of the driver, in each tenth of "
        f"the run: {tenths}"
    )
    return words, output


def many_lakes(folder: Path, passes: int, worker_counts: tuple[int, ...]) -> None:
    """Ten scenes, some of them cloudy, are listed again and again under new dates."""
    bands = ["B02", "B03", "B04", "B05", "B08", "B11", "B12"]
    catalog = write_archive(folder, CORNER, LAKES, TIMES[:10], bands)
    scenes = json.loads(catalog.read_text())["features"]
    items = [
        stac_item(f"pass-{n}", TIMES[0] + timedelta(days=4 * n), CORNER, scenes[n % 10]["assets"], {})
        for n in range(passes)
    ]
    catalog.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    write_outlines(folder / "lakes.geojson", LAKES, CORNER.crs)
    pipeline = {"area": "lakes.geojson", "imagery": "items.json", "targets": {"ndci": {"formula": "ndci"}}}
    for workers in worker_counts:
        measured, output = measure(folder, pipeline, workers)
        done, shown = (len(pd.read_csv(output / name)) for name in ("pixels.csv", "series.csv"))
        assert done == len(LAKES) * passes
        print(
            f"{len(LAKES)} lakes x {passes} passes ({shown} maps), {workers} workers: {measured}", flush=True
        )


def large_water_body(folder: Path) -> None:
    """A whole Sentinel-2 tile of clear water, under a formula of six bands and the two for glint."""
    grid, rng = CORNER._replace(width=TILE_SIDE, height=TILE_SIDE), np.random.default_rng(0)
    half = TILE_SIDE // 2
    assets = {"SCL": write_asset(folder, "SCL.tif", np.full((half, half), WATER, np.uint8), grid)}
    for bands, side, level in (
        ("B02 B03 B04 B08", TILE_SIDE, 300),
        ("B05 B06", half, 300),
        ("B11 B12", half, 20),
    ):
        first, *others = bands.split()
        noise = rng.integers(level, 1.2 * level, (side, side), np.uint16)
        assets[first] = write_asset(folder, f"{first}.tif", noise, grid)
        for band in others:
            os.link(folder / f"{first}.tif", folder / f"{band}.tif")
            assets[band] = assets[first] | {"href": f"{band}.tif"}
    item = stac_item("tile", TIMES[0], grid, assets, {"s2:processing_baseline": "02.14"})
    (folder / "item.json").write_text(json.dumps(item))
    pipeline = {"imagery": "item.json", "targets": {"ratio": {"formula": "(B02+B03+B04)/(B05+B06+B08)"}}}
    for workers in (1, 2):
        measured, output = measure(folder, pipeline, workers)
        assert pd.read_csv(output / "series.csv")["n_pixels"].item() == TILE_SIDE**2
        print(f"{TILE_SIDE} px square, {workers} workers: {measured}", flush=True)


def empty_tasks(folder: Path) -> None:
    with cluster_when_needed(ClusterSettings(workers=2), as_path(folder)), Runner() as runner:
        shared = runner.share(None)
        for count in (100, EMPTY_TASKS):  # the first round starts the cluster
            began, cpu = time.perf_counter(), time.process_time()
            for _ in runner.results((None, id, (shared,)) for _ in range(count)):
                pass
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    print(
        f"{count} empty tasks over TLS, 2 workers: {1e3 * cpu / count:.2f} ms of CPU each in the driver and "
        f"scheduler; {count / seconds:.0f} a second",
        flush=True,
    )


PARTS = {
    "tasks": empty_tasks,
    "tenth": lambda folder: many_lakes(folder, PASSES // 10, (1, 2)),
    "study": lambda folder: many_lakes(folder, PASSES, (2,)),
    "large": large_water_body,
}

if __name__ == "__main__":
    for part in arguments.parse(__doc__, PARTS, real_data=False).parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
