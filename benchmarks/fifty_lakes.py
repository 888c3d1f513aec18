"""Are known trends found, with the right slope, and do false discoveries stay near the stated rate?

    python -m benchmarks.fifty_lakes FOLDER

First on simulated monthly values, where hundreds of studies are cheap. Then on a simulated archive of
50 lakes over 8 years, through the whole pipeline; FOLDER keeps the archive and its report.
"""

import argparse
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from wqscale.core.grid import Grid
from wqscale.demo.archive import write_archive
from wqscale.demo.lake import Lake
from wqscale.demo.study import field_samples, write_outlines
from wqscale.monitor.trends import FALLING, RISING, control_false_discoveries, trend_of
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline

YEARS = 8
GROWTHS = np.concatenate([np.zeros(30), np.linspace(0.04, 0.14, 12), -np.linspace(0.04, 0.11, 8)])
FEW_GROWTHS = np.concatenate([np.zeros(47), [0.1, 0.1, -0.1]])
SPACING = 300
PIPELINE = """\
area: lakes.geojson
imagery: archive/items.json
samples: samples.csv
targets:
  chl_a: {units: mg m-3}
monitor:
  title: Fifty simulated lakes
  note: The lakes, their scenes and their field samples are simulated. None of this is real data.
  thresholds: {chl_a: 24}
cluster: threads
"""


def outcome(trends, growths):
    """`trends` has the columns of trends.csv, in the order of `growths`."""
    truth, stated = 100 * growths, trends["trend"].isin([RISING, FALLING]).to_numpy()
    right = stated & (np.sign(trends["slope_per_year"]) == np.sign(truth))
    error = trends["percent_per_year"] - truth
    return {
        "real trends": np.count_nonzero(truth),
        "found": right.sum(),
        "false": (stated & ~right).sum(),
        "false share": (stated & ~right).sum() / max(stated.sum(), 1),
        "slope bias, % a year": error.mean(),
        "slope MAE, % a year": error.abs().mean(),
        "in interval": ((trends["percent_low"] <= truth) & (truth <= trends["percent_high"])).mean(),
    }


def simulated_months(rng, growth, year_noise):
    """A fifth of the months are missing, and `year_noise` moves all months of a year together."""
    months = pd.period_range("2017-01", periods=12 * YEARS, freq="M")
    years = np.arange(len(months)) / 12
    noise = rng.normal(0, 0.15, len(months)) + rng.normal(0, year_noise, YEARS).repeat(12)
    values = 10 * (1 + growth) ** years * np.exp(np.sin(2 * np.pi * years) / 2 + noise)
    return pd.DataFrame({"value": values, "time": months.start_time}, months)[rng.random(len(months)) < 0.8]


def many_studies(studies):
    rng, rows = np.random.default_rng(0), {}
    for name, growths in {"20": GROWTHS, "3": FEW_GROWTHS, "no": 0 * GROWTHS}.items():
        for year_noise in 0, 0.15:
            found = []
            for _ in range(studies):
                trends = [trend_of(simulated_months(rng, growth, year_noise)) for growth in growths]
                found.append(outcome(pd.DataFrame(control_false_discoveries(trends)), growths))
            rows[f"{name} real trends, year noise {year_noise}"] = pd.DataFrame(found).mean()
    return pd.DataFrame(rows).T


def write_study(folder, growths=GROWTHS, days_apart=15):
    rng = np.random.default_rng(0)
    grid = Grid(
        "EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, SPACING, SPACING // 10 * -(-len(growths) // 10)
    )
    lakes = [
        Lake(
            f"Simulated {number + 1:02}",
            grid.west + SPACING * (number % 10 + 0.5),
            grid.north - SPACING * (number // 10 + 0.5),
            radius=140,
            chlorophyll_at_start=float(np.exp(rng.uniform(np.log(2), np.log(22)))),
            yearly_growth=growth,
            seed=number,
        )
        for number, growth in enumerate(rng.permutation(growths))
    ]
    if not (folder / "archive" / "items.json").exists():
        first = datetime(2017, 1, 5, 10, 20, tzinfo=UTC)
        times = [first + timedelta(days=days) for days in range(0, 365 * YEARS, days_apart)]
        write_outlines(folder / "lakes.geojson", lakes, grid.crs)
        visits = [field_samples(lake, grid.crs, times[k % 29 :: 29], sites=1) for k, lake in enumerate(lakes)]
        pd.concat(visits).drop(columns="site").to_csv(folder / "samples.csv", index=False)
        (folder / "pipeline.yaml").write_text(PIPELINE)
        write_archive(folder / "archive", grid, lakes, times, ["B02", "B03", "B04", "B05", "B08", "B11"])
    return lakes


def whole_pipeline(folder):
    lakes = write_study(folder)
    for label, stage in ("up to the maps", "map"), ("report", "report"), ("nothing to do", "report"):
        start = time.process_time()
        run_pipeline(read_pipeline(folder / "pipeline.yaml"), stage)
        print(f"{label}: {time.process_time() - start:.1f} CPU seconds", flush=True)
    trends = (
        pd.read_csv(folder / "out" / "trends.csv").set_index("waterbody").loc[[lake.name for lake in lakes]]
    )
    growths = np.array([lake.yearly_growth for lake in lakes])
    return pd.Series(outcome(trends, growths) | {"step warnings": trends["warning"].count()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--studies", type=int, default=50)
    arguments = parser.parse_args()
    print(many_studies(arguments.studies).round(3).to_string(), flush=True)
    print(whole_pipeline(arguments.folder.resolve()).round(3).to_string())
