"""One simulated day on the lake, seen by a sensor of choice."""

from datetime import UTC, datetime
from pathlib import Path

from wqscale.core.files import as_path, write_csv
from wqscale.core.grid import Grid
from wqscale.core.sensors import SensorLike, get_sensor
from wqscale.demo.archive import Scene
from wqscale.demo.lake import Lake
from wqscale.demo.products import digital_numbers, seen_in, write_raster
from wqscale.demo.study import field_samples, write_outlines

LAKE = Lake("Simulated Pond", 500_270, 5_799_730, 250)
DAY = datetime(2022, 7, 25, 10, 20, tzinfo=UTC)
SIDE_METRES = 540
SITES = 60


def write_survey(folder: Path, sensor: SensorLike = "superdove") -> None:
    """Write `water.geojson`, `samples.csv`, and an ENVI image under `image/`."""
    instrument = get_sensor(sensor)
    metres, side = instrument.resolution, round(SIDE_METRES / instrument.resolution)
    grid = Grid("EPSG:32633", 500_000.0, 5_800_000.0, metres, metres, side, side)
    scene = Scene.at(DAY, grid, [LAKE], cloudy=False)
    layers = digital_numbers(seen_in(instrument.bands, scene.reflectance))
    write_raster(folder / "image" / f"{DAY:%Y%m%d}.dat", layers, grid)
    write_outlines(folder / "water.geojson", [LAKE], grid.crs)
    write_csv(as_path(folder / "samples.csv"), field_samples(LAKE, grid.crs, [DAY], SITES))
