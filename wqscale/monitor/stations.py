"""Named places whose own series are wanted."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from wqscale.core.errors import InputError
from wqscale.imagery.area import WaterBody
from wqscale.samples.places import has_coordinates, read_places
from wqscale.samples.settings import TableSettings
from wqscale.samples.table import load_table

log = logging.getLogger(__name__)
COLUMNS = ["station", "lon", "lat"]
REACH = 0.001
"""Degrees, about 100 m: a station on a pier may lie just outside the outline."""


def read_stations(given: str | Mapping[str, Any], bodies: Sequence[WaterBody]) -> pd.DataFrame:
    """`station`, `lon`, `lat` and `waterbody`, from a table, a point layer or `{name: [lon, lat]}`."""
    if isinstance(given, str):
        stations = _from_file(given)
    else:
        stations = pd.DataFrame([(name, *place) for name, place in given.items()], columns=COLUMNS)
    placed = in_waterbodies(stations, bodies)
    if len(stations) and placed.empty:
        raise InputError("no station lies in a water body; check that longitude and latitude are not swapped")
    if (twice := placed.duplicated(["waterbody", "station"])).any():
        raise InputError(f"station {placed['station'][twice].iloc[0]!r} is listed at two places; keep one")
    if outside := list(stations["station"].drop(placed.index)):
        log.warning("%d stations lie in no water body: %s", len(outside), ", ".join(outside[:10]))
    return placed


def revisited_sites(samples: pd.DataFrame, bodies: Sequence[WaterBody]) -> pd.DataFrame:
    """The named sites that were sampled on three days or more, as stations."""
    visits = in_waterbodies(samples.reindex(columns=["site", "date", "lon", "lat"]).dropna(), bodies)
    sites = visits.groupby(["waterbody", "site"], as_index=False).agg(
        lon=("lon", "median"), lat=("lat", "median"), days=("date", "nunique")
    )
    return sites[sites["days"] >= 3].rename(columns={"site": "station"})[[*COLUMNS, "waterbody"]]


def in_waterbodies(places: pd.DataFrame, bodies: Sequence[WaterBody]) -> pd.DataFrame:
    """The rows whose `lon` and `lat` are in or beside a water body, with its name as `waterbody`."""
    places = places.dropna(subset=["lon", "lat"])
    tree = shapely.STRtree([body.lonlat for body in bodies])
    points = shapely.points(places[["lon", "lat"]].to_numpy(float))
    rows, nearest = tree.query_nearest(points, REACH, all_matches=False)
    return places.iloc[rows].assign(waterbody=np.array([body.name for body in bodies], object)[nearest])


def _from_file(path: str) -> pd.DataFrame:
    table = load_table(path, TableSettings())
    table.label_sites()
    if "site" not in table or not has_coordinates(table):
        raise InputError(f"{table.label} should have the columns station, lon and lat; rename its headers")
    stations = read_places(table).assign(station=table.text("site"))[COLUMNS]
    return stations[stations["station"] != ""].drop_duplicates()
