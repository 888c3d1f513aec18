"""The same jobs as a competent user of odc-stac or stackstac would write them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import odc.stac
import pystac
import rasterio
import stackstac
import xarray as xr
from odc.geo.geobox import GeoBox
from rasterio.features import geometry_mask

from benchmarks.archives import BANDS
from wqscale.core.grid import Grid
from wqscale.maps.cog import creation_options

Predict = Callable[[np.ndarray], np.ndarray]
Items = Sequence[dict[str, Any]]
CHUNK, WATER = 1024, 6
FEATURES = (
    *("nd(B05, B04)", "B03 / B02", "B05 / B03", "(1 / B04 - 1 / B05) * B08"),
    *("nd(B03, B08)", "B01 / B03", "B04", "B05 - (B04 + B08) / 2"),
)

odc.stac.configure_rio(cloud_defaults=True)


def features(coastal: Any, blue: Any, green: Any, red: Any, edge: Any, nir: Any) -> list[Any]:
    return [
        *((edge - red) / (edge + red), green / blue, edge / green, (1 / red - 1 / edge) * nir),
        *((green - nir) / (green + nir), coastal / green, red, edge - (red + nir) / 2),
    ]


def reflectance(numbers: Any) -> Any:
    return (numbers.astype(np.float32) - np.float32(1000)) * np.float32(1e-4)


def load(items: Items, grid: Grid) -> xr.Dataset:
    """Stored integers, overcast items left out, in chunks of the files' block size."""
    parsed = [pystac.Item.from_dict(item) for item in items if item["properties"]["eo:cloud_cover"] < 99]
    geobox = GeoBox(grid.shape, grid.transform, grid.crs)
    chunks = {"time": 1, "x": CHUNK, "y": CHUNK}
    return odc.stac.load(parsed, [*BANDS, "SCL"], geobox=geobox, chunks=chunks, resampling="nearest")


def odc_graph(items: Items, grid: Grid, outline: Any, predict: Predict, output: Path) -> list[Any]:
    return _writes(*odc_values(items, grid, outline, predict), grid, output)


def odc_values(items: Items, grid: Grid, outline: Any, predict: Predict) -> tuple[Any, Any]:
    """Lazy predictions of valid water only, and their times."""

    def block(lake: Any, classes: Any, *bands: Any) -> Any:
        valid = (classes == WATER) & lake
        values = np.full(valid.shape, np.nan, np.float32)
        if valid.any():
            inputs = np.stack(features(*(reflectance(band[valid]) for band in bands)))
            values[valid] = predict(inputs.T)
        return values

    cube = load(items, grid)
    lake = da.from_array(~geometry_mask([outline], grid.shape, grid.transform), CHUNK)
    values = da.map_blocks(block, lake, *(cube[name].data for name in ("SCL", *BANDS)), dtype=np.float32)
    return values, cube.time.to_numpy()


def stackstac_graph(items: Items, grid: Grid, outline: Any, predict: Predict, output: Path) -> list[Any]:
    """The textbook form: a float64 cube, band maths in xarray, and apply_ufunc."""

    def block(inputs: Any) -> Any:
        valid = np.isfinite(inputs).all(-1)
        values = np.full(valid.shape, np.nan, np.float32)
        if valid.any():
            values[valid] = predict(inputs[valid])
        return values

    clear = [item for item in items if item["properties"]["eo:cloud_cover"] < 99]
    place = {"epsg": int(grid.crs[5:]), "resolution": grid.dx, "bounds": grid.bounds}
    cube = stackstac.stack(clear, [*BANDS, "SCL"], **place, chunksize=CHUNK).reset_coords(drop=True)
    lake = xr.DataArray(~geometry_mask([outline], grid.shape, grid.transform), dims=("y", "x")).chunk(CHUNK)
    cube = cube.where((cube.sel(band="SCL", drop=True) == WATER) & lake)
    inputs = xr.concat(features(*(cube.sel(band=band, drop=True) for band in BANDS)), "f").chunk(f=-1)
    values = xr.apply_ufunc(block, inputs, input_core_dims=[["f"]], dask="parallelized", output_dtypes=["f4"])
    return _writes(values.transpose("time", "y", "x").data, cube.time.to_numpy(), grid, output)


def odc_ndci(items: Items, grid: Grid, outline: Any) -> xr.DataArray:
    """The lazy NDCI of valid water."""
    cube = load(items, grid)
    lake = xr.DataArray(~geometry_mask([outline], grid.shape, grid.transform), dims=("y", "x")).chunk(CHUNK)
    red, edge = reflectance(cube.B04), reflectance(cube.B05)
    return ((edge - red) / (edge + red)).where((cube.SCL == WATER) & lake)


def odc_points(items: Items, grid: Grid, times: Any, rows: Any, cols: Any) -> np.ndarray:
    """The median reflectance of valid water in 3 x 3 windows, as `(band, sample)`."""
    down, across = np.divmod(np.arange(9), 3)
    cube, dims = load(items, grid), ("sample", "pixel")
    windows = cube.isel(
        time=xr.DataArray(cube.indexes["time"].get_indexer(times), dims="sample"),
        y=xr.DataArray(rows[:, None] + down - 1, dims=dims),
        x=xr.DataArray(cols[:, None] + across - 1, dims=dims),
    ).compute()
    return reflectance(windows[list(BANDS)].to_array()).where(windows.SCL == WATER).median("pixel").to_numpy()


def _writes(values: Any, times: Any, grid: Grid, output: Path) -> list[Any]:
    output.mkdir(parents=True, exist_ok=True)
    days = np.datetime_as_string(times, "D")
    maps = values.rechunk((1, -1, -1)).to_delayed().ravel()
    return [dask.delayed(_write)(one, grid, output / day) for one, day in zip(maps, days, strict=True)]


def _write(values: np.ndarray, grid: Grid, stem: Path) -> None:
    blank = np.isnan(values)
    if blank.all():
        return
    place = {"width": grid.width, "height": grid.height, "crs": grid.crs, "transform": grid.transform}
    for end, layer, nodata in ((".tif", values, np.nan), ("_flags.tif", blank.astype(np.uint16), None)):
        layout = {"count": 1, "dtype": layer.dtype, "nodata": nodata}
        with (
            rasterio.Env(COG_TMP_COMPRESSION="NONE"),
            rasterio.open(f"{stem}{end}", "w", "COG", **place, **layout, **creation_options(grid)) as file,
        ):
            file.write(layer)
