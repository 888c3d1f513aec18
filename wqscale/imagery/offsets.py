"""Deciding what a stored number means: its scale, and Sentinel-2's offset."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wqscale.core.errors import InputError
from wqscale.core.sensors import Sensor
from wqscale.features.preparation import swir_bands
from wqscale.imagery.reader import Reader, as_reflectance
from wqscale.imagery.scenes import Asset, Tile
from wqscale.imagery.settings import ImagerySettings

BOA_OFFSET = -0.1
UNCHECKED = "unchecked"
PREVIEW_SIDE = 700

# How each sensor's reflectance products store whole numbers; an offset of None depends on the product.
_DIGITAL_NUMBERS = {
    "sentinel-2": (1e-4, None),
    "landsat": (2.75e-5, -0.2),
    "superdove": (1e-4, 0.0),
}


class Encoding(NamedTuple):
    """What a file or item says of its values; None where it is silent."""

    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None
    quantity: str = ""
    """`rhow`, `rrs` or `rhos`, where the band's name says so."""


def offset_of_baseline(baseline: str) -> float:
    """By the processing, never the date: old scenes have been processed again."""
    return BOA_OFFSET if float(baseline) >= 4 else 0.0


def encode_as(asset: Asset, stated: Encoding, sensor: Sensor, settings: ImagerySettings) -> tuple[Asset, str]:
    """The asset with its scale, offset and nodata, and how the offset is known."""
    usual_scale, usual_offset = _DIGITAL_NUMBERS.get(sensor.name, (None, 0.0))
    scale = settings.scale or stated.scale or usual_scale
    if scale is None:
        raise InputError(f"{asset.href} holds digital numbers of unknown scale; set `scale`, such as 0.0001")
    is_derived = stated.quantity or settings.reflectance in ("water", "rrs")
    if is_derived or not (usual_scale and math.isclose(scale, usual_scale, rel_tol=1e-3)):
        usual_offset = 0.0
    offset = next((o for o in (settings.offset, stated.offset, usual_offset) if o is not None), None)
    # Digital numbers that were merely divided by 10,000 still hold the offset.
    is_open = offset is None or (scale == 1 and sensor.name == "sentinel-2" and not is_derived)
    basis = "settings" if settings.offset is not None else UNCHECKED if is_open else "metadata"
    factor = math.pi if (stated.quantity or settings.reflectance) == "rrs" else 1.0
    # Digital number 0 is no data in all these products, whether or not the file says so.
    nodata = 0.0 if stated.nodata is None and scale != 1 else stated.nodata
    return asset._replace(scale=scale * factor, offset=(offset or 0.0) * factor, nodata=nodata), basis


def offset_in_pixels(tile: Tile, sensor: Sensor) -> float | None:
    """The offset that the darkest pixels show; None if they do not.

    Water and shadow are nearly black in some band. With the offset still in, that puts the darkest
    pixels near 0.1 and none far below.
    """
    telling = [sensor.roles[role] for role in ("swir22", "nir08", "nir", "red", "swir16", "blue")]
    names = [name for name in telling if name in tile.bands][:4] or list(tile.bands)
    is_fractional = tile.bands[names[0]].scale == 1
    if is_fractional and not swir_bands(sensor, names):
        return 0.0
    darkest = []
    with Reader() as reader:
        for name in names:
            darkest.append(_darkest(reader, tile.bands[name]))
            if darkest[-1] < 0.07:
                return 0.0
    if is_fractional:
        # Such a file claims to be reflectance, so water at 0.1 is grounds to ask, but not to subtract.
        return None if 0.085 <= min(darkest) <= darkest[0] <= 0.13 else 0.0
    return BOA_OFFSET if 0.085 <= min(darkest) <= 0.13 else None


def _darkest(reader: Reader, asset: Asset) -> float:
    shape = tuple(min(side, PREVIEW_SIDE) for side in asset.grid.shape)

    def preview(dataset: Any) -> Any:
        return as_reflectance(dataset.read(asset.layer, out_shape=shape), asset, dataset.nodata)

    values = reader.use(asset.href, preview)
    values = values[np.isfinite(values)]
    return float(np.quantile(values, 0.001)) if values.size else math.inf


def with_offset(tile: Tile, offset: float) -> Tile:
    bands = {name: asset._replace(offset=offset) for name, asset in tile.bands.items()}
    return replace(tile, bands=bands, offset_basis="pixels")
