"""From raster files, however their bands are spread among them, to tiles."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from wqscale.core.errors import InputError, unknown
from wqscale.core.files import as_path, is_remote
from wqscale.core.sensors import Sensor
from wqscale.imagery.masks import SCHEMES
from wqscale.imagery.naming import check_product, layer_name, nearest_band, quantity_of, split_layer
from wqscale.imagery.netcdf import band_links
from wqscale.imagery.offsets import encode_as
from wqscale.imagery.rasters import Header, file_version, footprint_of, read_header, tagged_time, time_in
from wqscale.imagery.scenes import Asset, Tile
from wqscale.imagery.settings import ImagerySettings

_RASTERS = (".tif", ".tiff", ".jp2", ".dat", ".img", ".bsq", ".bil", ".bip", ".nc", ".vrt", ".safe", ".zip")
_COMPANIONS = (".hdr", ".xml", ".ovr", ".msk", ".tfw", ".prj", ".json", ".txt", ".csv", ".md", ".png", ".jpg")
_NOT_REFLECTANCE = re.compile(
    r"^MSK_|(^|_)(TCI|AOT|WVP|PVI|QA_(RADSAT|AEROSOL)|ST_(B10|QA|ATRAN|CDIST|[DTU]RAD|EMIS|EMSD)|rhot_\d+|"
    r"l2_flags)(_\d0m)?$",
    re.IGNORECASE,
)
_PLANET_PRODUCT = re.compile(r"(AnalyticMS(_SR)?(_8b)?(_harmonized)?|udm2).*", re.IGNORECASE)


class FileLayer(NamedTuple):
    """One layer of a file, with what groups it with others into a tile."""

    name: str
    asset: Asset
    offset_basis: str
    quantity: str
    image: str
    """The file's name without its band."""
    time: datetime
    timed: bool

    @property
    def water(self) -> bool:
        return self.quantity in ("rhow", "rrs")


def expand(patterns: Iterable[str]) -> list[str]:
    """The rasters that paths, folders and globs name."""
    found: list[str] = []
    for pattern in patterns:
        path = as_path(pattern)
        if pattern.startswith("http") or path.is_file() or (path.suffix.lower() == ".safe" and path.exists()):
            matches = [pattern if is_remote(pattern) else str(path)]
        elif path.is_dir():
            matches = [str(child) for child in path.iterdir() if child.suffix.lower() in _RASTERS]
        elif is_remote(pattern):
            matches = [path.fs.unstrip_protocol(match) for match in path.fs.glob(path.path)]
        else:
            matches = glob.glob(str(path), recursive=True)
        rasters = [m for m in matches if not m.lower().endswith(_COMPANIONS)]
        rasters = [m for m in rasters if m.lower().endswith(".safe") or not os.path.isdir(m)]
        if not rasters:
            raise InputError(
                f"no raster matches {pattern}; a source is earth-search, planetary-computer, cdse, "
                "a STAC URL or .json file, or a path or glob of rasters"
            )
        found += rasters
    masks = (_PLANET_PRODUCT.sub("udm2*.tif", glob.escape(path)) for path in found if "_3B_" in path)
    return sorted({*found, *(mask for pattern in masks for mask in glob.glob(pattern))})


def layers_of(path: str, sensor: Sensor, settings: ImagerySettings, alone: bool) -> list[FileLayer]:
    """The bands and classification in one file. `alone` says that it is the study's only one."""
    name = path.partition("?")[0]
    version = "" if is_remote(path) else file_version(path)
    rasters = list(_rasters_in(path, PurePosixPath(name).stem, sensor, settings))
    if rasters:
        check_product(name, [label for _, _, labels, _ in rasters for label in labels], sensor, settings)
    layers = []
    for href, header, labels, image in rasters:
        time, timed = _time(path, header, settings, alone)
        for number, label in enumerate(labels, 1):
            if band := layer_name(label, sensor):
                asset, quantity = Asset(href, header.grid, number, version=version), quantity_of(label)
                if band in SCHEMES:
                    asset, basis = asset._replace(scheme=band), ""
                else:
                    encoding = header.encoding(number)._replace(quantity=quantity)
                    asset, basis = encode_as(asset, encoding, sensor, settings)
                layers.append(FileLayer(band, asset, basis, quantity, image, time, timed))
    for (band, _), count in Counter((layer.name, layer.quantity) for layer in layers).items():
        if count > 1:
            raise InputError(f"{count} layers of {name} would be {band}; name each band once under `bands`")
    return layers


def _rasters_in(
    path: str, stem: str, sensor: Sensor, settings: ImagerySettings
) -> Iterator[tuple[str, Header, Sequence[str | None], str]]:
    """Each raster's href, header, layer labels, and the image that it is part of."""
    if path.lower().endswith(".nc"):
        for variable, href in band_links(path, sensor).items():
            yield href, read_header(href), [variable], stem
    elif "udm2" in stem.lower():
        yield path, read_header(path), ["udm2"], _PLANET_PRODUCT.sub("", stem)
    elif not _NOT_REFLECTANCE.search(stem):
        header = read_header(path)
        if len(header.descriptions) == 1 and (in_name := split_layer(stem)):
            yield path, header, in_name[:1], in_name[1]
        else:
            yield path, header, _labels(path, header, sensor, settings), _PLANET_PRODUCT.sub("", stem)


def _labels(path: str, header: Header, sensor: Sensor, settings: ImagerySettings) -> Sequence[str | None]:
    count = len(header.descriptions)
    if settings.bands:
        if len(settings.bands) != count:
            raise InputError(
                f"{path} has {count} layers, but `bands` lists {len(settings.bands)}; null skips a layer"
            )
        for label in filter(None, settings.bands):
            if not layer_name(label, sensor):
                raise unknown(f"{sensor.name} band", label, sensor.band_names)
        return settings.bands
    nearest = [wavelength and nearest_band(wavelength, sensor) for wavelength in header.wavelengths]
    found = [band for band in nearest if band]
    if all(header.wavelengths) and 0 < len(found) == len(set(found)):
        return [band or None for band in nearest]
    # "Band 4" is a position, which GDAL and ENVI write for any file, and not the sensor's fourth band.
    named = [None if re.match(r"band[ _]?\d+", d or "", re.IGNORECASE) else d for d in header.descriptions]
    if count == len(sensor.bands) and sensor.name != "sentinel-2" and not all(map(sensor.find, named)):
        return sensor.band_names
    if not any(layer_name(label, sensor) for label in named):
        raise InputError(
            f"{path} does not say which {sensor.name} bands its {count} layers are; "
            "list them in order under `bands`, such as [B02, B03, B04, B08], or name its `sensor`"
        )
    return named


def _time(path: str, header: Header, settings: ImagerySettings, alone: bool) -> tuple[datetime, bool]:
    file = PurePosixPath(path.partition("?")[0])
    given = time_in(settings.date or "")
    found = (
        (given if alone else None)
        or time_in(file.name)
        or tagged_time(header)
        or given
        or time_in(file.parent.name)
        or time_in(header.tags.get("tifftag_datetime", ""))
    )
    if not found:
        raise InputError(f"{path} has no date in its name or tags; set `date`, or name it like 20230511.tif")
    return found


def tiles_from_layers(layers: Iterable[FileLayer], settings: ImagerySettings) -> list[Tile]:
    images: dict[tuple[object, ...], list[list[FileLayer]]] = defaultdict(list)
    for layer in layers:
        namesakes = images[layer.image, layer.time, layer.asset.grid.crs]
        if image := next((image for image in reversed(namesakes) if _completes(layer, image)), None):
            image.append(layer)
        else:
            namesakes.append([layer])
    return [_tile(image, settings) for namesakes in images.values() for image in namesakes]


def _completes(layer: FileLayer, image: list[FileLayer]) -> bool:
    """Whether it is a further layer, in the same folder or over the same ground to the nearest pixel."""
    grid, first = layer.asset.grid, image[0].asset.grid
    apart = max(abs(edge - other) for edge, other in zip(grid.bounds, first.bounds, strict=True))
    held = {(other.name, other.quantity, other.asset.grid.dx) for other in image}
    beside = os.path.dirname(layer.asset.href) == os.path.dirname(image[0].asset.href)
    return (beside or apart <= 2 * max(grid.dx, first.dx)) and (
        layer.name,
        layer.quantity,
        grid.dx,
    ) not in held


def _tile(layers: list[FileLayer], settings: ImagerySettings) -> Tile:
    # The last one wins: water reflectance over surface reflectance, then the finest resolution.
    water = any(layer.water for layer in layers)
    ranked = sorted(layers, key=lambda layer: -layer.asset.grid.dx)
    bands = {layer.name: layer for layer in ranked if not layer.asset.scheme and layer.water == water}
    if not bands:
        raise InputError(f"{layers[0].asset.href} is a mask with no image beside it; widen the glob")
    first = next(iter(bands.values()))
    platform = re.match(r"S2([A-D])_", first.image)
    return Tile(
        id=first.image.strip("_-. ") or f"{first.time:%Y%m%d}",
        time=first.time,
        timed=first.timed,
        bands={name: layer.asset for name, layer in bands.items()},
        classification=next((layer.asset for layer in reversed(ranked) if layer.asset.scheme), None),
        footprint=footprint_of(first.asset.grid),
        platform=f"sentinel-2{platform[1].lower()}" if platform else "",
        reflectance="water" if water or settings.reflectance in ("water", "rrs") else "surface",
        angles={str(name): angle for name, angle in settings.angles.items()},
        offset_basis=first.offset_basis,
    )
