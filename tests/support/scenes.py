"""Small simulated scenes with exactly known pixels."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import rasterio

from wqscale.core.grid import Grid, to_lonlat
from wqscale.demo.archive import stac_item, write_asset
from wqscale.models.model import formula_model

GRID = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 60, 60)
WATER = {"B02": 250, "B03": 400, "B04": 200, "B05": 300, "B08": 100, "B11": 20, "B12": 10}
FOREST = {"B02": 250, "B03": 500, "B04": 300, "B05": 900, "B08": 3200, "B11": 1600, "B12": 700}
COARSE = ("B05", "B11", "B12", "SCL")


def item(folder, time="2021-06-01T10:00:00Z", *, name=None, grid=GRID, added=0, properties=None, **layers):
    """A STAC item over clear water. A layer is digital numbers before the offset; None leaves it out."""
    name = name or f"scene-{time[:10]}"
    assets = {}
    for band, values in ({"SCL": 6} | WATER | layers).items():
        if values is None:
            continue
        step = 2 if band in COARSE else 1
        values = np.asarray(values)
        values = values if values.ndim else np.full((grid.height // step, grid.width // step), values)
        stored = (
            values.astype("uint8")
            if band == "SCL"
            else np.where(values == 0, 0, values + added).astype("uint16")
        )
        assets[band] = write_asset(folder, f"{name}/{band}.tif", stored, grid)
        assets[band]["href"] = str(folder / name / f"{band}.tif")
    stated = {"s2:processing_baseline": "05.00" if added else "02.14"} | (properties or {})
    return stac_item(name, datetime.fromisoformat(time), grid, assets, stated)


def catalog(folder, items):
    path = folder / "items.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return path


def raster(path, layers, *, grid=GRID, names=True, dtype="uint16", driver="GTiff", **tags):
    """One file of several layers, each a constant or an array."""
    path.parent.mkdir(parents=True, exist_ok=True)
    layout = {"width": grid.width, "height": grid.height, "count": len(layers), "dtype": dtype}
    with rasterio.open(path, "w", driver, crs=grid.crs, transform=grid.transform, **layout) as file:
        file.write(
            np.stack([np.broadcast_to(values, grid.shape) for values in layers.values()]).astype(dtype)
        )
        if names:
            file.descriptions = tuple(layers)
        file.update_tags(**tags)
    return path


def lonlat(row, col, grid=GRID):
    return to_lonlat(grid.crs, *grid.centres(row, col))


def outline(top, left, bottom, right, grid=GRID):
    """A polygon in lon/lat around whole pixels."""
    import shapely

    corners = [(top, left), (top, right), (bottom, right), (bottom, left)]
    return shapely.Polygon([lonlat(row - 0.5, col - 0.5, grid) for row, col in corners])


def lakes(**outlines):
    import geopandas

    return geopandas.GeoDataFrame({"name": list(outlines)}, geometry=list(outlines.values()), crs=4326)


def samples(*pixels, date="2021-06-01", grid=GRID, **columns):
    lon, lat = lonlat(*np.array(pixels).T, grid)
    return pd.DataFrame({"date": pd.to_datetime(date), "lon": lon, "lat": lat, **columns})


def formula(scenes, text="B04", target="red", **keywords):
    return formula_model(target, text, sensor=scenes.sensor, bands=scenes.bands, **keywords)


def modified(folder, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}
