"""Where each sample was taken, in WGS 84 degrees."""

import math
import re
import unicodedata
from typing import Any

import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.grid import to_lonlat
from wqscale.samples.files import Cell
from wqscale.samples.names import squash
from wqscale.samples.numbers import is_gap, read_numbers, refuse_unreadable
from wqscale.samples.table import Table, each, load_table

_HEMISPHERES = {"北纬": "N", "南纬": "S", "东经": "E", "西经": "W"}
_PART = r"(\d+(?:\.\d+)?)"
_ANGLE = re.compile(
    rf"([NSEW]?) ?([+-]?){_PART}(?:[°OD度: -]+{_PART}(?:['′’‘M分: -]+{_PART})?)?[°O度'′’\"”“分秒 ]*([NSEW]?)"
)
AREA_MARGIN = 3
"""Degrees by which points may lie outside the area that a projection is meant for"""


def has_coordinates(table: Table) -> bool:
    return ("lon" in table and "lat" in table) or "x" in table


def site_key(sites: pd.Series) -> pd.Series:
    """Site names as two files can be expected to share them: a spreadsheet drops leading zeros."""
    return each(sites, lambda name: re.sub(r"^0+(?=\d+$)", "", " ".join(name.casefold().split())))


def read_places(table: Table) -> pd.DataFrame:
    """Columns `lon` and `lat`, and any `waterbody`, from the table and then from its site list."""
    places = _own_places(table)
    listed = _site_list(table)
    if listed is None:
        return places
    table.label_sites()
    listed.label_sites()
    for one in (table, listed):
        if "site" not in one:
            raise one.lacks("site column to join the site list by", "name it with `columns: {site: ...}`")
    if not has_coordinates(listed):
        raise listed.lacks("coordinates", "name them with `columns: {lon: ..., lat: ...}`")
    known = _own_places(listed).assign(key=site_key(listed.text("site"))).dropna(subset=["lon", "lat"])
    known = known[known["key"] != ""].drop_duplicates(["key", "lon", "lat"])
    keys = site_key(table.text("site"))
    repeated = known["key"].duplicated() & known["key"].isin(keys)
    listed.refuse(repeated, "site", "is listed before, at another place; keep one")
    if not keys.isin(known["key"]).any() and places["lon"].isna().all():
        table.refuse(keys == keys, "site", f"is not in {listed.label}, nor is any other site; check `sites`")
    found = known.drop_duplicates("key").set_index("key").reindex(keys).set_axis(places.index)
    return places.where(places.notna(), found)


def _site_list(table: Table) -> Table | None:
    if table.settings.sites:
        return load_table(
            table.settings.sites, table.settings.model_copy(update={"sheet": None}), strict=False
        )
    sheets = [sheet for sheet in table.beside if "site" in sheet and has_coordinates(sheet)]
    return sheets[0] if len(sheets) == 1 and not has_coordinates(table) else None


def _own_places(table: Table) -> pd.DataFrame:
    names = table.text("waterbody")
    places = pd.DataFrame({"lon": math.nan, "lat": math.nan, "waterbody": names.where(names != "", None)})
    if not has_coordinates(table):
        return places
    roles = ("x", "y") if "x" in table else ("lon", "lat")
    crs = _crs(table)
    projected = crs is not None and not crs.is_geographic
    x, y = (_metres(table, role) if projected else _degrees(table, role) for role in roles)
    absent = x.isna() | y.isna() | ((x == 0) & (y == 0))
    x, y = x.mask(absent), y.mask(absent)
    if projected:
        x, y = _unproject(table, roles, x, y, crs)
    else:
        _check_degrees(table, roles, x, y)
        x = x.where(x <= 180, x - 360)
        if crs is not None:
            x, y = to_wgs84(x, y, crs)
    return places.assign(lon=x, lat=y)


def _crs(table: Table) -> Any:
    if table.crs is not None or not table.settings.crs:
        return table.crs
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_user_input(table.settings.crs)
    except CRSError:
        raise InputError(
            f"crs: {table.settings.crs!r:.60} is not known; give a code like EPSG:32633"
        ) from None


def to_wgs84(x: pd.Series, y: pd.Series, crs: Any) -> tuple[pd.Series, pd.Series]:
    lon, lat = to_lonlat(str(crs), x.tolist(), y.tolist())
    return pd.Series(lon, index=x.index).where(x.notna()), pd.Series(lat, index=y.index).where(x.notna())


def _metres(table: Table, role: str) -> pd.Series:
    numbers = read_numbers(table[role], table.settings.decimal, table.marks)
    refuse_unreadable(numbers, table[role], table.roles[role], table.where)
    return numbers["value"]


def _degrees(table: Table, role: str) -> pd.Series:
    hemispheres = "EW" if role in ("lon", "x") else "NS"
    angles = each(table[role], lambda cell: _angle(cell, hemispheres)).astype(float)
    fix = f"write it as 47.3667 or 47°22'00\"{hemispheres[0]}, or set `crs` if it is projected"
    table.refuse(angles.abs() == math.inf, role, f"is no angle {' or '.join(hemispheres)}; {fix}")
    degrees = angles.mask(angles.isin([-999, -9999, -99999]))
    # A header such as `Longitude (°W)` stands for the sign; `(E/W)` and `(d m s)` don't.
    letters = re.findall(r"(?<=[\W_])[NSEWDM](?![A-Z])", table.roles[role].upper())
    return -degrees.abs() if letters == [hemispheres[1]] else degrees


def _angle(cell: Cell, hemispheres: str) -> float:
    """Decimal degrees, or degrees with minutes and seconds. NaN for a gap, infinite for anything else."""
    if not isinstance(cell, str):
        return cell
    if is_gap(cell):
        return math.nan
    text = unicodedata.normalize("NFKC", cell[:60]).upper().replace(",", ".").replace("−", "-")
    for word, letter in _HEMISPHERES.items():
        text = text.replace(word, letter)
    if re.fullmatch(r"[+-]?\d*\.?\d+(E[+-]?\d+)?", text):
        return float(text)
    match = _ANGLE.fullmatch(text)
    if match is None:
        return math.inf
    before, sign, degrees, minutes, seconds, after = match.groups(default="")
    letter = before or after
    sixtieths = float(minutes or 0), float(seconds or 0)
    if letter not in hemispheres or (minutes and "." in degrees) or max(sixtieths) > 60:
        return math.inf
    angle = float(degrees) + sixtieths[0] / 60 + sixtieths[1] / 3600
    return -angle if sign == "-" or letter == hemispheres[1] else angle


def _check_degrees(table: Table, roles: tuple[str, str], lon: pd.Series, lat: pd.Series) -> None:
    for role, values in zip(roles, (lon, lat), strict=True):
        fix = (
            "is not in degrees; correct it, or if the coordinates are projected set `crs`, such as EPSG:32633"
        )
        table.refuse((values > 360) | (values < -180), role, fix)
    swap = f"columns: {{lon: {table.roles[roles[1]]}, lat: {table.roles[roles[0]]}}}"
    table.refuse(
        lat.abs() > 90, roles[1], f"is no latitude; correct it, or if the two are swapped set `{swap}`"
    )


def _unproject(
    table: Table, roles: tuple[str, str], x: pd.Series, y: pd.Series, crs: Any
) -> tuple[pd.Series, pd.Series]:
    """Degrees from projected coordinates. In Gauss-Krüger grids, surveyors call the northing X."""
    if table.crs is None and x.notna().any() and x.abs().max() <= 180 and y.abs().max() <= 90:
        table.refuse(x.notna(), roles[0], f"is in degrees, but {crs.name} is projected; remove `crs`")
    for header in table.others:
        zones = set(table.cells[header]) - {""}
        if table.crs is None and squash(header) in ("utmzone", "带号") and len(zones) > 1:
            raise InputError(f"{table.label} mixes zones in {header!r}; give the coordinates in degrees")
    given = to_wgs84(x, y, crs)
    outside = _outside(*given, crs)
    if roles == ("x", "y") and x.notna().any():
        swapped = to_wgs84(y, x, crs)
        if not _outside(*swapped, crs).any():
            if outside.any():
                return swapped
            if crs.axis_info[0].direction == "north":
                fix = "name the easting and the northing with `columns: {lon: ..., lat: ...}`"
                table.refuse(x.notna(), "x", f"could be an easting or a northing in {crs.name}; {fix}")
    if table.crs is None:
        table.refuse(outside, roles[0], f"and its northing lie outside {crs.name}; correct them, or `crs`")
    return given


def _outside(lon: pd.Series, lat: pd.Series, crs: Any) -> pd.Series:
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    width = (east - west) % 360 or 360
    within = (lon - west + AREA_MARGIN) % 360 <= width + 2 * AREA_MARGIN
    return lon.notna() & ~(within & lat.between(south - AREA_MARGIN, north + AREA_MARGIN))
