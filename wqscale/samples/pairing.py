"""Which water body each sample lies in, and which passes are near enough in time. Metadata only."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, field_validator

from wqscale.core.errors import InputError
from wqscale.core.grid import LONLAT, Grid, transformer
from wqscale.core.settings import Settings
from wqscale.imagery.area import WaterBody
from wqscale.imagery.scenes import Overpass, Scenes

ANY_TIME = "any"
DAY = timedelta(days=1)
_ONE_DAY = np.timedelta64(1, "D")
NEAR_OUTLINE_DEGREES = 0.0003
"""About 30 m: a sample taken from the bank still has lake pixels in its window."""

Choice = tuple[list[Overpass], float]
"""The `candidates` and `days_to_next` of a `Pairing`."""


class MatchSettings(Settings):
    within: str = "1d"
    """How far apart a sample and a pass may be: `3h`, `0d`, `2d`, or `any` for what doesn't change."""
    window: int = Field(3, ge=1, le=15)
    """Pixels on a side, an odd number."""
    max_cv: float = Field(0.15, gt=0)
    """The most that the window's visible bands may vary, as standard deviation over mean."""

    @field_validator("within", mode="before")
    @classmethod
    def _duration(cls, given: Any) -> str:
        text = (
            f"{given / timedelta(hours=1):g}h" if isinstance(given, timedelta) else str(given).strip().lower()
        )
        _tolerance(text)
        return text

    @field_validator("window")
    @classmethod
    def _centred(cls, side: int) -> int:
        if side % 2 == 0:
            raise InputError(
                f"a window is centred on the sample, so its side is odd: use {side - 1} or {side + 1}"
            )
        return side


def _tolerance(within: str) -> timedelta | None:
    if within == ANY_TIME:
        return None
    parts = re.fullmatch(
        r"(\d{1,5}(?:\.\d+)?)\s*(d|days?|h|hours?|w|weeks?)", "0d" if within == "0" else within
    )
    if not parts:
        raise InputError(f"cannot read the time window {within!r}; write it as 3h, 1d or any")
    return timedelta(hours=float(parts[1]) * {"h": 1, "d": 24, "w": 168}[parts[2][0]])


@dataclass
class Pairing:
    """One sample's place, and the passes to try for it."""

    body: WaterBody
    grid: Grid
    row: int
    col: int
    candidates: list[Overpass]
    """Nearest in time first."""
    days_to_next: float
    """To the nearest pass beyond the time window."""


def pair(scenes: Scenes, samples: pd.DataFrame, settings: MatchSettings) -> dict[int, Pairing]:
    """By position in the table, for each usable sample that lies in a water body."""
    if not {"lon", "lat"} <= set(samples.columns):
        raise InputError("the samples have no `lon` and `lat`; read them with read_samples first")
    usable = samples.get("status", pd.Series("ok", samples.index)).eq("ok").to_numpy()
    lon, lat = (np.where(usable, samples[name].to_numpy(float), np.nan) for name in ("lon", "lat"))
    clock = _Clock(samples, settings.within, len(scenes))
    owner = _owners(scenes.waterbodies, lon, lat)
    if usable.any() and (owner < 0).all():
        raise _misplaced(scenes.waterbodies, lon, lat)
    pairings = {}
    for number in np.unique(owner[owner >= 0]):
        body, members = scenes.waterbodies[number], np.flatnonzero(owner == number)
        grid, passes = scenes.grid(body), scenes.over(body)
        rows, cols = grid.pixels(*transformer(LONLAT, grid.crs).transform(lon[members], lat[members]))
        choices = clock.choices(members, passes, body.lonlat.centroid.x)
        for member, row, col, choice in zip(members, rows, cols, choices, strict=True):
            pairings[int(member)] = Pairing(body, grid, int(row), int(col), *choice)
    return pairings


def _owners(bodies: Sequence[WaterBody], lon: Any, lat: Any) -> Any:
    owner = np.full(len(lon), -1)
    located = np.flatnonzero(np.isfinite(lon) & np.isfinite(lat))
    tree = shapely.STRtree([body.lonlat for body in bodies])
    points = shapely.points(lon[located], lat[located])
    found, body = tree.query_nearest(points, max_distance=NEAR_OUTLINE_DEGREES, all_matches=False)
    owner[located[found]] = body
    return owner


def _misplaced(bodies: Sequence[WaterBody], lon: Any, lat: Any) -> InputError:
    swap = "longitude and latitude look swapped; exchange them, with `columns: {lon: ..., lat: ...}`"
    guesses = {
        swap: (lat, lon),
        "the longitudes seem to lack their sign; west is negative": (-lon, lat),
        "the latitudes seem to lack their sign; south is negative": (lon, -lat),
        "the coordinates seem to lack their signs; west and south are negative": (-lon, -lat),
    }
    fitting = (advice for advice, moved in guesses.items() if (_owners(bodies, *moved) >= 0).any())
    centre, middle = bodies[0].lonlat.centroid, np.nanmedian([lon, lat], axis=1)
    return InputError(
        f"no sample lies in the area: they are near lon {middle[0]:.3f}, lat {middle[1]:.3f}, "
        f"and {bodies[0].name!r} is near lon {centre.x:.3f}, lat {centre.y:.3f}; "
        f"{next(fitting, 'check `area`, and the `crs` of the samples')}"
    )


class _Clock:
    """The samples' days and times, compared with passes as finely as both are known."""

    def __init__(self, samples: pd.DataFrame, within: str, passes: int) -> None:
        blank = pd.Series(pd.NaT, samples.index)
        self.days = pd.to_datetime(samples.get("date", blank)).dt.tz_localize(None).to_numpy("datetime64[D]")
        self.times = pd.to_datetime(samples.get("time", blank), utc=True).dt.tz_localize(None).to_numpy()
        self.tolerance, self.by_clock = _tolerance(within), within.rstrip("s").endswith(("h", "hour"))
        if np.isnat(self.days).all() and self.tolerance is not None:
            if passes > 1:
                raise InputError(
                    f"the samples have no dates and there are {passes} passes; add a date column, "
                    "or set `within: any` if what was measured does not change"
                )
            self.tolerance = None

    def choices(self, members: Any, passes: list[Overpass], longitude: float) -> list[Choice]:
        """For each of these samples. Those of one day and time share their list."""
        days = np.array([overpass.local_day(longitude) for overpass in passes], "datetime64[D]")
        times = np.array(
            [p.time.replace(tzinfo=None) if p.tiles[0].timed else "NaT" for p in passes], "M8[us]"
        )
        cloud = np.array([overpass.tiles[0].cloud_cover or 0 for overpass in passes])
        listed = np.fromiter(passes, object, len(passes))
        by_day = np.argsort(days, kind="stable")

        def choose(member: int, nearby: Any) -> Choice:
            days_apart = np.abs((days[nearby] - self.days[member]) / _ONE_DAY)
            exactly_apart = np.abs((times[nearby] - self.times[member]) / _ONE_DAY)
            apart = np.where(np.isnan(exactly_apart), days_apart, exactly_apart)
            near = np.ones(len(nearby), bool)
            if self.tolerance is not None:
                near = (apart if self.by_clock else days_apart) <= self.tolerance / DAY
            order = np.lexsort((nearby, cloud[nearby], np.fmax(apart, 0)))
            beyond = float(np.fmin.reduce(days_apart[~near], initial=np.inf))
            return listed[nearby[order[near[order]]]].tolist(), beyond

        known: dict[tuple[Any, Any], Choice] = {}
        keys = list(zip(self.days[members].tolist(), self.times[members].tolist(), strict=True))
        for member, key, start, stop in zip(members, keys, *self._reach(members, days[by_day]), strict=True):
            if key not in known:
                known[key] = choose(member, by_day[start:stop])
        return [known[key] for key in keys]

    def _reach(self, members: Any, sorted_days: Any) -> tuple[Any, Any]:
        """For each sample, a slice of the passes with all that may be near, and one more on each side."""
        if self.tolerance is None:
            return np.zeros(len(members), int), np.full(len(members), len(sorted_days))
        # A day for the window's fraction of one, and a day between local days and those of UTC.
        margin = np.timedelta64(self.tolerance.days + 2, "D")
        days = self.days[members], self.times[members].astype("datetime64[D]")
        start = np.searchsorted(sorted_days, np.fmin(*days) - margin, "left")
        stop = np.searchsorted(sorted_days, np.fmax(*days) + margin, "right")
        return np.maximum(start - 1, 0), stop + 1
