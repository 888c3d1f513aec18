"""From raster files, however their bands are spread among them, to tiles."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from wqscale.core.errors import InputError
from wqscale.core.files import as_path, is_remote
from wqscale.core.sensors import Sensor
from wqscale.imagery.masks import SCHEMES
from wqscale.imagery.offsets import encode_as
from wqscale.imagery.rasters import Header, file_version, footprint_of, read_header, tagged_time, time_in
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Asset, Tile
from wqscale.imagery.settings import ImagerySettings

_RASTERS = (".tif", ".tiff", ".jp2", ".dat", ".img", ".bsq", ".bil", ".bip", ".nc", ".vrt", ".safe", ".zip")
_COMPANIONS = (".hdr", ".xml", ".ovr", ".msk", ".tfw", ".prj", ".json", ".txt", ".csv", ".md", ".png", ".jpg")
_SENSOR_IN_NAME = {r"^L[CO]0[89]_|^L[89]_OLI": "landsat", r"_3B_(Analytic|udm2)": "superdove"}
_WATER_BAND = re.compile(r"(rhow|rrs|rhos)_(b?\d+a?)", re.IGNORECASE)
_LAYER_IN_NAME = re.compile(
    r"(?<![a-z0-9])((?:rhow|rrs|rhos)_b?\d+a?|(?:sr_)?b(?:and)?_?\d\d?a?|scl|qa_pixel|udm2|coastal|blue|green|"
    r"red|rededge[123]|nir0[89]|nir|swir16|swir22)(?:_\d0m)?(?![a-z0-9])",
    re.IGNORECASE,
)
_PLANET_PRODUCT = re.compile(r"(AnalyticMS(_SR)?(_8b)?(_harmonized)?|udm2).*", re.IGNORECASE)
WAVELENGTH_TOLERANCE = 25


class FileLayer(NamedTuple):
    """One layer of a file, with what groups it with others into a tile."""

    name: str
    asset: Asset
    offset_basis: str
    water: bool
    image: str
    """The file's name without its band."""
    time: datetime
    timed: bool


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


def sensor_named_by(path: str) -> str | None:
    name = PurePosixPath(path).name
    return next((sensor for pattern, sensor in _SENSOR_IN_NAME.items() if re.search(pattern, name)), None)


def layers_of(path: str, sensor: Sensor, settings: ImagerySettings, alone: bool) -> list[FileLayer]:
    """The bands and classification in one file. `alone` says that it is the study's only one."""
    stem = PurePosixPath(path.partition("?")[0]).stem
    version = "" if is_remote(path) else file_version(path)
    layers = []
    for href, header, labels, image in _rasters_in(path, stem, sensor, settings):
        time, timed = _time(path, header, settings, alone)
        for number, label in enumerate(labels, 1):
            name = _layer_name(label, sensor)
            if name is None:
                continue
            asset = Asset(href, header.grid, number, version=version)
            kind = product[1].lower() if (product := _WATER_BAND.fullmatch(label or "")) else ""
            if name in SCHEMES:
                asset, basis = asset._replace(scheme=name), ""
            else:
                encoding = header.encoding(number)._replace(rrs=kind == "rrs")
                asset, basis = encode_as(asset, encoding, sensor, settings)
            layers.append(FileLayer(name, asset, basis, kind in ("rhow", "rrs"), image, time, timed))
    return layers


def _rasters_in(
    path: str, stem: str, sensor: Sensor, settings: ImagerySettings
) -> Iterator[tuple[str, Header, Sequence[str | None], str]]:
    """Each raster's href, header, layer labels, and the image that it is part of."""
    if path.lower().endswith(".nc"):
        with Reader() as reader:
            variables = [name.rpartition(":")[2] for name in reader.use(path, lambda file: file.subdatasets)]
        if not (variables := [variable for variable in variables if _layer_name(variable, sensor)]):
            raise InputError(f"{path} has no variable named as a band, such as B04, rhow_665 or Rrs_B4")
        for variable in variables:
            href = f'NETCDF:"{path}":{variable}'
            yield href, read_header(href), [variable], stem
        return
    header = read_header(path)
    in_name = list(_LAYER_IN_NAME.finditer(stem))
    if "udm2" in stem.lower():
        yield path, header, ["udm2"], _PLANET_PRODUCT.sub("", stem)
    elif len(header.descriptions) == 1 and in_name:
        yield path, header, [in_name[-1][1]], stem[: in_name[-1].start()] + stem[in_name[-1].end() :]
    elif not re.search(r"_(TCI|AOT|WVP|QA_\w+|ST_\w+|rho[t]_\d+|l2_flags)(_\d0m)?$", stem, re.IGNORECASE):
        yield path, header, _labels(path, header, sensor, settings), _PLANET_PRODUCT.sub("", stem)


def _labels(path: str, header: Header, sensor: Sensor, settings: ImagerySettings) -> Sequence[str | None]:
    count = len(header.descriptions)
    if settings.bands:
        if len(settings.bands) != count:
            raise InputError(
                f"{path} has {count} layers, but `bands` lists {len(settings.bands)}; null skips a layer"
            )
        names = [_layer_name(label, sensor) or sensor.band(label).name for label in settings.bands if label]
        if len(set(names)) < len(names):
            raise InputError(f"`bands` names a band twice: {', '.join(names)}")
        return settings.bands
    if all(header.wavelengths):
        return [_nearest_band(wavelength or 0, sensor) for wavelength in header.wavelengths]
    # "Band 4" is a position, which GDAL and ENVI write for any file, and not the sensor's fourth band.
    named = [
        None if re.fullmatch(r"band[ _]?\d+", d or "", re.IGNORECASE) else d for d in header.descriptions
    ]
    if count == len(sensor.bands) and sensor.name != "sentinel-2" and not all(map(sensor.find, named)):
        return sensor.band_names
    if not any(_layer_name(label, sensor) for label in named):
        raise InputError(
            f"{path} does not say which {sensor.name} bands its {count} layers are; "
            "list them in order under `bands`, such as [B02, B03, B04, B08]"
        )
    return named


def _layer_name(label: str | None, sensor: Sensor) -> str | None:
    if not label:
        return None
    if label.lower() in SCHEMES:
        return label.lower()
    if product := _WATER_BAND.fullmatch(label):
        return _nearest_band(float(product[2]), sensor) if product[2].isdigit() else sensor.find(product[2])
    return sensor.find(label) or sensor.find(re.split(r"[ ,(_]", label)[0])


def _nearest_band(wavelength: float, sensor: Sensor) -> str | None:
    distance, name = min((abs(band.centre - wavelength), band.name) for band in sensor.bands)
    return name if distance <= WAVELENGTH_TOLERANCE else None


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
    images: dict[tuple[object, ...], list[FileLayer]] = defaultdict(list)
    for layer in layers:
        # Files of one name in two folders are one image only if they cover the same ground.
        grid = layer.asset.grid
        images[layer.image, layer.time, grid.crs, round(grid.west, 2), round(grid.north, 2)].append(layer)
    return [_tile(group, settings) for group in images.values()]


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
