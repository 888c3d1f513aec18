"""From a STAC item of any provider to a tile."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import shapely
from shapely.geometry import shape

from wqscale.core.errors import InputError
from wqscale.core.grid import Grid
from wqscale.core.sensors import SENSORS, Sensor
from wqscale.imagery.masks import SCHEMES
from wqscale.imagery.offsets import Encoding, encode_as, offset_of_baseline
from wqscale.imagery.rasters import file_version, footprint_of, read_header
from wqscale.imagery.reader import crs_name
from wqscale.imagery.scenes import Asset, Tile
from wqscale.imagery.settings import ImagerySettings

Json = Mapping[str, Any]


def sensor_named_by(item: Json) -> str | None:
    platform = _platform(item["properties"])
    return next((name for name in SENSORS if platform.startswith(name)), None)


def is_older_landsat(item: Json) -> bool:
    """Landsat 4 to 7 share a collection with 8 and 9, but not their bands."""
    instruments = {name.lower() for name in item["properties"].get("instruments") or ()}
    platform = _platform(item["properties"])
    return bool({"tm", "etm+", "etm"} & instruments or re.fullmatch("landsat-?0?[1-7]", platform))


def item_time(item: Json) -> datetime:
    stamp = item["properties"].get("datetime") or item["properties"].get("start_datetime")
    try:
        time = datetime.fromisoformat(stamp)
    except (TypeError, ValueError):
        raise InputError(f"the item {item['id']} has no readable datetime: {stamp!r}") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def item_footprint(item: Json) -> shapely.Geometry | None:
    return shapely.make_valid(shape(item["geometry"])) if item.get("geometry") else None


def is_self_describing(item: Json, sensor: Sensor) -> bool:
    """Whether `tile_from_item` can do without opening a file, as far as the first band tells."""
    layers = _layers(item, sensor)
    return not layers or _stated_grid(next(iter(layers.values()))[0], item["properties"]) is not None


def tile_from_item(item: Json, sensor: Sensor, settings: ImagerySettings) -> Tile:
    properties = item["properties"]
    if _is_uncorrected(item) and not settings.reflectance:
        raise InputError("it is top-of-atmosphere reflectance (L1C); use L2A")
    layers = _layers(item, sensor)
    baseline = str(_first(properties, "s2:processing_baseline", "processing:version") or "")
    bands: dict[str, Asset] = {}
    classification, basis = None, "metadata"
    for name, (fields, number) in layers.items():
        grid, encoding = (
            _stated_grid(fields, properties),
            _encoding(fields, number, properties, baseline, sensor),
        )
        if grid is None or (encoding.scale is None and name not in SCHEMES and not settings.scale):
            header = read_header(fields["href"])
            grid, encoding = header.grid, encoding if encoding.scale else header.encoding(number)
        asset = Asset(fields["href"], grid, number, version=_version(fields))
        if name in SCHEMES:
            classification = asset._replace(scheme=name)
        else:
            bands[name], basis = encode_as(asset, encoding, sensor, settings)
    if not bands:
        raise InputError(f"it has no {sensor.name} band among its assets ({', '.join(item['assets'])})")
    return Tile(
        id=item["id"],
        time=item_time(item),
        bands=bands,
        classification=classification,
        footprint=item_footprint(item) or footprint_of(next(iter(bands.values())).grid),
        platform=_platform(properties),
        reflectance="surface" if settings.reflectance in (None, "surface") else "water",
        cloud_cover=properties.get("eo:cloud_cover"),
        angles={str(name): angle for name, angle in settings.angles.items()} | _angles(properties),
        place=_place(item),
        product=str(properties.get("s2:product_uri") or item["id"]),
        baseline=baseline,
        generated=str(_first(properties, "s2:generation_time", "processing:datetime") or ""),
        offset_basis=basis,
    )


def _is_uncorrected(item: Json) -> bool:
    stated = _first(item["properties"], "s2:product_type", "product:type", "landsat:correction")
    names = stated or f"{item.get('collection')} {item['id']}"
    return bool(re.search(r"S2MSI1C|(MSI|\b|_)L1(C|TP|GT|GS)(\b|_)", str(names), re.IGNORECASE))


def _first(fields: Json, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _platform(properties: Json) -> str:
    return re.sub(r"[\W_]+", "-", str(properties.get("platform") or "").lower(), flags=re.ASCII)[:40]


def _place(item: Json) -> str:
    properties = item["properties"]
    if "landsat:wrs_path" in properties:
        return f"{properties['landsat:wrs_path']}{properties.get('landsat:wrs_row')}"
    in_name = re.search(r"_T?(\d\d[A-Z]{3})_", item["id"])
    code = _first(properties, "grid:code", "s2:mgrs_tile") or (in_name[1] if in_name else "")
    return str(code).removeprefix("MGRS-")


def _layers(item: Json, sensor: Sensor) -> dict[str, tuple[Json, int]]:
    """The asset and layer number of each band and of the classification, at its finest resolution."""
    found: dict[str, tuple[Json, int]] = {}
    assets = sorted(item["assets"].items(), key=lambda entry: _asset_key(entry[0], sensor)[1])
    for key, fields in assets:
        if name := _asset_key(key, sensor)[0]:
            found.setdefault(name, (fields, 1))
    if set(found) - set(SCHEMES):
        return found
    for _, fields in assets:  # keys that say nothing, or one file with every band
        if not {"visual", "thumbnail", "overview"} & set(fields.get("roles", ())):
            for number, band in enumerate(_first(fields, "eo:bands", "bands") or (), 1):
                common = _first(band, "common_name", "eo:common_name")
                if name := _asset_key(str(band.get("name")), sensor)[0] or sensor.find(common):
                    found.setdefault(name, (fields, number))
    return found


@lru_cache(maxsize=1024)
def _asset_key(key: str, sensor: Sensor) -> tuple[str | None, int]:
    """The layer that a key such as `red`, `B04_10m` or `SCL` names, and the resolution in it."""
    stem, _, metres = re.sub(r"_(\d+)m$", r"|\1", key).partition("|")
    name = stem.lower() if stem.lower() in SCHEMES else sensor.find(stem)
    return name, int(metres) if metres.isdigit() else 0


def _stated_grid(fields: Json, properties: Json) -> Grid | None:
    def stated(key: str) -> Any:
        return fields.get(key) or properties.get(key)

    crs = None
    for owner in (fields, properties):
        crs = crs or owner.get("proj:code") or (owner.get("proj:epsg") and f"EPSG:{owner['proj:epsg']}")
    crs = crs or (stated("proj:wkt2") and crs_name(stated("proj:wkt2")))
    if not crs or not stated("proj:shape"):
        return None
    height, width = stated("proj:shape")
    if step := stated("proj:transform"):
        if step[1] or step[3] or step[4] >= 0:
            return None
        return Grid(crs, float(step[2]), float(step[5]), float(step[0]), -float(step[4]), width, height)
    if box := stated("proj:bbox"):
        west, south, east, north = map(float, box)
        return Grid(crs, west, north, (east - west) / width, (north - south) / height, width, height)
    return None


def _encoding(fields: Json, number: int, properties: Json, baseline: str, sensor: Sensor) -> Encoding:
    listed = _first(fields, "raster:bands", "bands") or ()
    stated = {**fields, **(listed[number - 1] if len(listed) >= number else {})}
    scale, offset = _first(stated, "scale", "raster:scale"), _first(stated, "offset", "raster:offset")
    nodata = None if stated.get("nodata") is None else float(stated["nodata"])
    by_baseline = offset_of_baseline(baseline) if re.fullmatch(r"\d\d?\.\d\d", baseline) else None
    if sensor.name == "sentinel-2" and by_baseline is not None:
        scale = scale or 1e-4
        offset = by_baseline if offset is None else offset
    elif scale and offset is None and sensor.name != "sentinel-2":
        offset = 0
    # Earth Search's older collection declares an offset that it has often removed already. Its flag is
    # to be believed when true; when false, only the pixels can tell.
    removed = properties.get("earthsearch:boa_offset_applied")
    if removed is not None and not fields["href"].endswith(".jp2"):
        offset = 0 if removed or by_baseline == 0 else None
    return Encoding(scale, offset, nodata)


def _version(fields: Json) -> str:
    href = fields["href"]
    return file_version(href) if os.path.exists(href) else str(fields.get("file:checksum") or "")


def _angles(properties: Json) -> dict[str, float]:
    elevation = properties.get("view:sun_elevation")
    sun_azimuth = _first(properties, "view:sun_azimuth", "s2:mean_solar_azimuth")
    view_azimuth = properties.get("view:azimuth")
    angles = {
        "sun_zenith": properties.get("s2:mean_solar_zenith") if elevation is None else 90 - elevation,
        "view_zenith": _first(properties, "view:incidence_angle", "view:off_nadir"),
        "relative_azimuth": None if None in (sun_azimuth, view_azimuth) else sun_azimuth - view_azimuth,
    }
    return {name: float(angle) for name, angle in angles.items() if angle is not None}
