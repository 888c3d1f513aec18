"""Simulated Sentinel-2 L2A scenes, as Cloud-Optimized GeoTIFFs with STAC items."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio.shutil
import shapely
from numpy.typing import NDArray
from shapely.geometry import mapping

from wqscale.core.files import as_path, write_json
from wqscale.core.grid import Grid
from wqscale.core.resources import cpu_count
from wqscale.core.sensors import get_sensor
from wqscale.demo import optics
from wqscale.demo.lake import Lake, waves
from wqscale.imagery.rasters import footprint_of

# fmt: off
METRES = {"B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10, "B8A": 20,
          "B11": 20, "B12": 20}
# fmt: on
NEW_BASELINE_FROM = datetime(2022, 1, 25, tzinfo=UTC)
SCUM_CHLOROPHYLL = 150
MOST_SCENES_AT_ONCE = 4
SENSOR_NOISE = 0.0004
SHADOW, VEGETATION, WATER, CLOUD = 3, 4, 6, 9


class Scene(NamedTuple):
    """What lies under and over each pixel during one pass."""

    water: NDArray[np.bool_]
    chlorophyll: NDArray[np.float64]
    suspended: NDArray[np.float64]
    dissolved: NDArray[np.float64]
    greenness: NDArray[np.float64]
    cloud: NDArray[np.bool_]
    shadow: NDArray[np.bool_]
    glint: NDArray[np.float64]
    haze: float

    @classmethod
    def at(
        cls, time: datetime, grid: Grid, lakes: Sequence[Lake], seed: int = 0, cloudy: bool = True
    ) -> "Scene":
        rng = np.random.default_rng([seed, time.toordinal()])
        x, y = pixel_centres(grid)
        water, contents = np.zeros(grid.shape, bool), np.zeros((3, *grid.shape))
        for lake in lakes:
            # A copy: the test builds an index inside its geometry, and two threads doing so crash.
            inside = shapely.contains_xy(shapely.from_wkb(lake.outline.wkb), x, y)
            water |= inside
            contents[0, inside] = lake.chlorophyll(time, x[inside], y[inside])
            contents[1, inside] = lake.suspended(time, x[inside], y[inside])
            contents[2, inside] = lake.dissolved(time)
        greenness = _greenness(grid, seed)
        clearness = rng.choice([9, 1.2, 0.3, -9], p=[0.5, 0.25, 0.15, 0.1]) if cloudy else 9
        cloud = waves(rng, x, y, max(900, grid.width * grid.dx / 3)) > clearness
        shadow = np.roll(cloud, (-12, -8), (0, 1)) & ~cloud
        glint = rng.choice([0, rng.uniform(0.03, 0.06)], p=[0.85, 0.15]) * (1 + 0.05 * waves(rng, x, y, 500))
        haze = rng.uniform(0.001, 0.004)
        return cls(water, contents[0], contents[1], contents[2], greenness, cloud, shadow, glint, haze)

    @property
    def scum(self) -> NDArray[np.bool_]:
        return self.chlorophyll > SCUM_CHLOROPHYLL

    def reflectance(self, nm: float) -> NDArray[np.float64]:
        """As an atmospheric correction for land would leave it: with glint, and a little haze."""
        seen = optics.canopy_reflectance(nm, self.greenness)
        contents = (layer[self.water] for layer in (self.chlorophyll, self.suspended, self.dissolved))
        seen[self.water] = optics.water_reflectance(nm, *contents) + self.glint[self.water]
        seen[self.scum] = optics.scum_reflectance(nm)
        seen[self.shadow] *= 0.35
        seen[self.cloud] = optics.cloud_reflectance(nm)
        return seen + self.haze * (nm / 550) ** -1

    def classes(self) -> NDArray[np.uint8]:
        """Like Sen2Cor, it takes scum for vegetation."""
        conditions = [self.cloud, self.shadow, self.water & ~self.scum]
        return np.select(conditions, [CLOUD, SHADOW, WATER], VEGETATION).astype(np.uint8)


def pixel_centres(grid: Grid) -> Sequence[NDArray[np.float64]]:
    return np.meshgrid(*grid.centres(np.arange(grid.height), np.arange(grid.width)))


@lru_cache(maxsize=1)
def _greenness(grid: Grid, seed: int) -> NDArray[np.float64]:
    """The land is the same in every scene."""
    x, y = pixel_centres(grid)
    return np.clip(0.6 + 0.2 * waves(np.random.default_rng(seed), x, y, 300), 0, 1)


def write_archive(
    folder: Path,
    grid: Grid,
    lakes: Sequence[Lake],
    times: Iterable[datetime],
    bands: Iterable[str] = METRES,
    seed: int = 0,
) -> Path:
    """Write a scene for each time over a 10 m `grid` whose sides divide by 6. Returns the item collection."""
    names = list(bands)

    def write(time: datetime) -> dict[str, Any]:
        return _write_scene(folder, grid, Scene.at(time, grid, lakes, seed), time, names)

    with ThreadPoolExecutor(min(cpu_count(), MOST_SCENES_AT_ONCE)) as pool:
        items = list(pool.map(write, times))
    write_json(as_path(folder / "items.json"), {"type": "FeatureCollection", "features": items})
    return folder / "items.json"


def _write_scene(folder: Path, grid: Grid, scene: Scene, time: datetime, bands: list[str]) -> dict[str, Any]:
    name, added = f"SIMULATED_{time:%Y%m%d}_L2A", 1000 if time >= NEW_BASELINE_FROM else 0
    rng = np.random.default_rng(time.toordinal())
    assets = {"SCL": write_asset(folder, f"{name}/SCL.tif", scene.classes()[::2, ::2], grid)}
    for band in bands:
        seen = coarsened(scene.reflectance(get_sensor().band(band).centre), METRES[band])
        numbers = np.round((seen + rng.normal(0, SENSOR_NOISE, seen.shape)) * 10_000 + added).clip(1)
        encoding = {"nodata": 0, "data_type": "uint16", "scale": 0.0001, "offset": -added / 10_000}
        assets[band] = write_asset(folder, f"{name}/{band}.tif", numbers.astype(np.uint16), grid)
        assets[band]["raster:bands"] = [encoding]
    properties = {
        "eo:cloud_cover": 100 * scene.cloud.mean(),
        "s2:processing_baseline": "05.00" if added else "02.14",
    }
    return stac_item(name, time, grid, assets, {"description": "Simulated data"} | properties)


def coarsened(fine: NDArray[np.float64], metres: int) -> NDArray[np.float64]:
    """A layer of 10 m pixels as a band of that resolution sees it."""
    step = metres // 10
    return fine.reshape(len(fine) // step, step, -1, step).mean((1, 3))


def write_asset(folder: Path, href: str, values: NDArray[Any], extent: Grid) -> dict[str, Any]:
    """Write one layer over `extent`, at whatever resolution its shape implies, and describe it."""
    height, width = values.shape
    step = extent.width / width
    grid = extent._replace(dx=extent.dx * step, dy=extent.dy * step, width=width, height=height)
    (folder / href).parent.mkdir(parents=True, exist_ok=True)
    layout = {"width": width, "height": height, "count": 1, "dtype": values.dtype, "nodata": 0}
    # Earth Search's blocks, unless the image would be mostly padding.
    block = 256 if max(extent.shape) <= 256 else 1024 if step == 1 else 512
    options = {"compress": "DEFLATE", "predictor": 2, "blocksize": block}
    with rasterio.open("", "w+", "MEM", crs=grid.crs, transform=grid.transform, **layout) as raster:
        raster.write(values[np.newaxis])
        # Unlike opening a COG to write, copying lets other threads run.
        rasterio.shutil.copy(raster, folder / href, driver="COG", **options)
    return {
        "href": href,
        "type": "image/tiff; application=geotiff; profile=cloud-optimized",
        "roles": ["data"],
        "proj:shape": [height, width],
        "proj:transform": list(grid.transform[:6]),
    }


def stac_item(
    name: str, time: datetime, grid: Grid, assets: dict[str, Any], properties: dict[str, Any]
) -> dict[str, Any]:
    footprint = footprint_of(grid).simplify(1e-4)
    extensions = ("projection", "raster", "eo")
    basics = {
        "datetime": time.isoformat().replace("+00:00", "Z"),
        "platform": "sentinel-2a",
        "proj:epsg": int(grid.crs[5:]),
    }
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [
            f"https://stac-extensions.github.io/{each}/v1.1.0/schema.json" for each in extensions
        ],
        "id": name,
        "collection": "simulated-l2a",
        "geometry": mapping(footprint),
        "bbox": list(footprint.bounds),
        "properties": basics | properties,
        "assets": assets,
        "links": [],
    }
