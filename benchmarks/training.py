"""CPU time to train every model on a simulated table, with its default search, and to predict with it.

    python -m benchmarks.training [MODEL ...] [--rows N] [--bands N]

The outer folds are left out; they make training about five times as long. Predictions include the features
and the applicability flag, for unrelated pixels: the flag is faster for the neighbours in a lake.
"""

import time

import numpy as np
import pandas as pd

import wqscale as wq
from benchmarks import arguments
from wqscale.core.sensors import Sensor, get_sensor
from wqscale.models.regressors.names import MODELS, PRETRAINED

SENSORS = {8: "superdove", 32: "ohs"}
PIXELS = 100_000


def simulated(rows: int, sensor: Sensor, seed: int) -> pd.DataFrame:
    """Spectra of water with algae, sediment and dissolved matter, under each date's own haze."""
    random, dates = np.random.default_rng(seed), max(6, rows // 50)
    day = random.integers(dates, size=rows)
    chl, sediment, dissolved = random.lognormal([2, 0, 0], [1, 0.5, 0.5], (rows, 3)).T
    haze, bands = random.uniform(0, 0.004, dates)[day], {}
    for name in sensor.band_names:
        nm = sensor.band(name).centre
        pigment = np.exp(-(((nm - 440) / 40) ** 2)) + 0.6 * np.exp(-(((nm - 672) / 18) ** 2))
        water = 0.02 + 0.6 * np.exp((nm - 700) / 70)
        absorbed = water + 0.02 * chl * pigment + 0.4 * dissolved * np.exp((440 - nm) / 70)
        scattered = 0.03 * sediment * 550 / nm + 0.0005 * chl
        clean = 0.3 * scattered / (absorbed + scattered) + haze
        bands[name] = np.float32(clean * random.lognormal(0, 0.03, rows) + random.normal(0, 0.0005, rows))
    date = pd.Timestamp("2015-01-01") + pd.to_timedelta(5 * day, "D")
    return pd.DataFrame(bands | {"date": date, "chl_a": chl * random.lognormal(0, 0.2, rows)})


def row(name: str, table: pd.DataFrame, pixels: pd.DataFrame, sensor: Sensor) -> str:
    plain = {"model": name, "sensor": sensor, "validate": False}
    wq.train(table[:40], "chl_a", search="none", **plain).predict(pixels[:9])  # imports and kernels
    start = time.process_time()
    try:
        model = wq.train(table, "chl_a", **plain)
    except wq.InputError as refusal:
        return f"| {name} | {refusal} | |"
    middle = time.process_time()
    model.predict(pixels)
    return f"| {name} | {middle - start:.2f} | {(time.process_time() - middle) / PIXELS * 1e6:.2f} |"


def main() -> None:
    trained = ["auto", *(name for name in MODELS if name not in PRETRAINED)]
    options = arguments.parse(__doc__, trained, real_data=False, rows=3000, bands=32)
    if options.bands not in SENSORS:
        raise SystemExit(f"--bands is one of {list(SENSORS)}")
    sensor = get_sensor(SENSORS[options.bands])
    table, pixels = simulated(options.rows, sensor, 0), simulated(PIXELS, sensor, 1)
    print("| Model | Training, s | A million pixels, s |\n|---|---|---|")
    for name in options.parts:
        print(row(name, table, pixels, sensor), flush=True)


if __name__ == "__main__":
    main()
