"""Writing Cloud-Optimized GeoTIFFs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import rasterio.shutil
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from upath import UPath

from wqscale.core.files import write_bytes
from wqscale.core.flags import Flag, cf_attributes
from wqscale.core.grid import Grid


def creation_options(grid: Grid) -> dict[str, Any]:
    return {
        "compress": "ZSTD",  # a third of DEFLATE's time for about the same size
        "level": 1,
        "sparse_ok": True,
        "overview_resampling": "nearest",  # keeps flags meaningful
        # A block is compressed whole, however little of it a pond fills.
        "blocksize": next((side for side in (128, 256) if max(grid.shape) <= side), 512),
    }


def write_cog(
    path: UPath, values: NDArray[Any], grid: Grid, name: str, units: str | None, tags: Mapping[str, str]
) -> None:
    """One layer: floats with NaN for no value, or flags."""
    is_flags = values.dtype == np.uint16
    layout = {"width": grid.width, "height": grid.height, "count": 1, "dtype": values.dtype}
    place = {"crs": grid.crs, "transform": grid.transform, "nodata": None if is_flags else np.nan}
    with rasterio.open("", "w+", driver="MEM", **layout, **place) as raster:
        raster.write(values[np.newaxis])
        raster.set_band_description(1, name)
        raster.update_tags(**tags)
        if units:
            raster.set_band_unit(1, units)
            raster.update_tags(units=units)
        if is_flags:
            masks = " ".join(str(flag.value) for flag in Flag)
            raster.update_tags(1, **cf_attributes() | {"flag_masks": masks})
        # Unlike opening a COG to write, copying lets other threads run. Its temporary overviews are not
        # worth compressing.
        with rasterio.Env(COG_TMP_COMPRESSION="NONE"), MemoryFile() as memory:
            rasterio.shutil.copy(raster, memory.name, driver="COG", **creation_options(grid))
            write_bytes(path, memory.read())
