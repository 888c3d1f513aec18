"""The water bodies of a study, from a vector file, a geometry or a box."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import shapely

from wqscale.core.errors import InputError
from wqscale.core.files import as_path, fingerprint
from wqscale.core.grid import LONLAT, transformer

log = logging.getLogger(__name__)
DEFAULT_NAME = "area"
NAME_COLUMNS = ("name", "waterbody", "lake", "lake_name", "gnis_name", "名称")


@dataclass(frozen=True, eq=False)
class WaterBody:
    name: str
    geometry: shapely.Geometry
    crs: str = LONLAT
    outlined: bool = True
    """Whether the geometry's edge is a shore, or only the edge of a box."""
    _projected: dict[str, shapely.Geometry] = field(default_factory=dict, repr=False)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(shapely.normalize(self.geometry).wkb_hex, self.crs, self.outlined)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WaterBody) and (self.name, self.fingerprint) == (
            other.name,
            other.fingerprint,
        )

    @property
    def lonlat(self) -> shapely.Geometry:
        return self.projected(LONLAT)

    def projected(self, crs: str) -> shapely.Geometry:
        if crs not in self._projected:
            self._projected[crs] = reproject(self.geometry, self.crs, crs)
        return self._projected[crs]


def reproject(geometry: shapely.Geometry, source: str, destination: str) -> shapely.Geometry:
    if source == destination:
        return geometry
    # Long straight edges bend in another projection.
    dense = shapely.segmentize(geometry, geometry.envelope.length / 64)
    move = transformer(source, destination).transform
    return shapely.transform(dense, lambda points: np.column_stack(move(*points.T)))


def merged(bodies: tuple[WaterBody, ...]) -> WaterBody:
    if len(bodies) == 1:
        return bodies[0]
    return WaterBody(DEFAULT_NAME, shapely.union_all([body.lonlat for body in bodies]))


def read_area(area: Any) -> tuple[WaterBody, ...]:
    """From a vector file, a GeoDataFrame, a geometry in lon/lat, or [west, south, east, north]."""
    if isinstance(area, tuple) and area and all(isinstance(body, WaterBody) for body in area):
        return area
    if isinstance(area, list | tuple | np.ndarray):
        return (_box(list(area)),)
    import geopandas

    if isinstance(area, shapely.Geometry):
        area = geopandas.GeoSeries([area])
    elif isinstance(area, Mapping):
        features = area.get("features") or [area if "geometry" in area else {"geometry": area}]
        area = geopandas.GeoDataFrame.from_features([{"properties": {}, **feature} for feature in features])
    if isinstance(area, geopandas.GeoSeries):
        area = geopandas.GeoDataFrame(geometry=area)
    if isinstance(area, geopandas.GeoDataFrame):
        return _outlines(area, "the area", DEFAULT_NAME)
    path = as_path(area)
    if not path.exists():
        raise InputError(f"the area file {path} does not exist")
    return _outlines(_read_polygon_layer(str(path)), str(path), path.stem)


def _read_polygon_layer(path: str) -> Any:
    import geopandas

    try:
        layers = geopandas.list_layers(path).dropna()
        layers = layers[~layers.geometry_type.str.contains("Point|Line")] if len(layers) > 1 else layers
        if len(layers) == 1:
            return geopandas.read_file(path, layer=layers.name.iloc[0], on_invalid="fix")
    except RuntimeError as error:
        raise InputError(f"{path} cannot be read as a vector file: {error}") from None
    found = ", ".join(layers.name) or "none"
    raise InputError(f"{path} should have one layer of polygons, but has: {found}; save the outlines alone")


def _box(edges: list[Any]) -> WaterBody:
    if len(edges) != 4 or not all(isinstance(edge, Real) for edge in edges):
        raise InputError(f"an area's box is four numbers, [west, south, east, north], not {edges}")
    west, south, east, north = edges
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise InputError(f"the box {edges} should be [west, south, east, north] in degrees, in that order")
    return WaterBody(DEFAULT_NAME, shapely.box(west, south, east, north), outlined=False)


def _outlines(frame: Any, origin: str, stem: str) -> tuple[WaterBody, ...]:
    blank = frame.geometry.isna() | frame.geometry.is_empty
    if blank.all():
        raise InputError(f"{origin} holds no outline that can be read")
    if blank.any():
        names = ", ".join(_names(frame[blank], "one without a name"))
        log.warning("Left out of %s, since their outlines are empty or damaged: %.500s", origin, names)
    frame = frame[~blank]
    frame = frame.to_crs(LONLAT) if frame.crs else frame
    if not (np.abs(frame.total_bounds) <= (180, 90, 180, 90)).all():
        raise InputError(
            f"the coordinates of {origin} are not degrees, and its CRS is missing or wrong; "
            "assign the right one (a shapefile keeps it in the .prj file)"
        )
    bodies = []
    for name, geometry in zip(_names(frame, stem), frame.geometry, strict=True):
        outline = shapely.make_valid(shapely.force_2d(geometry), method="structure", keep_collapsed=False)
        if outline.area == 0:
            raise InputError(f"{name!r} in {origin} is a {geometry.geom_type} with no area; use polygons")
        bodies.append(WaterBody(name, outline))
    return tuple(bodies)


def _names(frame: Any, stem: str) -> Iterable[str]:
    """Distinct names: two lakes that share one are still two lakes."""
    columns = {str(column).strip().lower(): column for column in frame.columns}
    column = next((columns[name] for name in NAME_COLUMNS if name in columns), None)
    given = [""] * len(frame) if column is None else frame[column].astype("string").fillna("").str.strip()
    seen: Counter[str] = Counter()
    for name in (name or stem for name in given):
        seen[name] += 1
        while seen[name] > 1:
            name = f"{name} ({seen[name]})"
            seen[name] += 1
        yield name
