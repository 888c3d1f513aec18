"""The settings under `imagery:`, which are also the keywords of `find_scenes`."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple

from dateutil.parser import parse as parse_date
from dateutil.relativedelta import relativedelta
from pydantic import BeforeValidator, Field, field_validator

from wqscale.core.errors import InputError
from wqscale.core.sensors import get_sensor
from wqscale.core.settings import Settings

_any_case = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class ImagerySettings(Settings):
    source: str | list[str]
    """earth-search, planetary-computer, cdse, a STAC API's URL, a catalog or item file, or rasters."""
    sensor: str | dict[str, Any] | None = None
    """A name from `wqscale list sensors`, or a declaration. Default: what the scenes say, else Sentinel-2."""
    collection: str | None = None
    """For a STAC API that holds several which could be meant."""
    resolution: float | None = Field(None, gt=0, le=1000)
    """Of the maps, in m. Default: the finest band's."""
    max_cloud: float = Field(100, ge=0, le=100)
    """Leave out tiles with more cloud than this, in percent of the whole tile."""
    glint: Annotated[Literal["auto", "swir", "none"], _any_case] = "auto"
    """The glint correction of targets that do not set their own."""
    surface: Annotated[Literal["water", "vegetation"], _any_case] = "water"
    """What is mapped; every other surface is masked."""
    shore: Annotated[Literal["flag", "drop"], _any_case] = "flag"
    """What happens to water within 30 m of land."""
    cloud_margin: float = Field(60, ge=0, le=1000)
    """Masked around cloud and its shadow, in m."""
    reflectance: Annotated[Literal["surface", "water", "rrs"] | None, _any_case] = None
    """What the rasters hold, where their band names do not say. Default: surface."""
    bands: list[str | None] | None = None
    """The layers of rasters that do not name theirs; null skips one."""
    scale: float | None = Field(None, gt=0)
    """Reflectance = value x scale + offset. Overrides what the imagery says."""
    offset: float | None = Field(None, ge=-1, le=1)
    """In reflectance: -0.1 for Sentinel-2 from baseline 04.00. Overrides what the imagery says."""
    date: str | None = None
    """For a raster whose name and tags hold none."""
    angles: dict[Literal["sun_zenith", "view_zenith", "relative_azimuth"], float] = Field({})
    """In degrees, for scenes that do not state them."""

    @field_validator("sensor")
    @classmethod
    def _known_sensor(cls, sensor: Any) -> Any:
        get_sensor(sensor)
        return sensor

    @field_validator("scale", "offset", mode="before")
    @classmethod
    def _in_reflectance(cls, given: Any) -> Any:
        if isinstance(given, int | float) and abs(given) >= 100:
            raise InputError(
                f"{given:g} looks like digital numbers; reflectance = value x `scale` + `offset`, "
                "so Sentinel-2 has 0.0001 and -0.1 or 0"
            )
        return given

    @field_validator("date", mode="before")
    @classmethod
    def _readable_date(cls, given: Any) -> str:
        start, end = _span(given)
        if end - start > timedelta(days=1):
            raise InputError(f"{given!r} is not one day; write it as 2016-08-08")
        return start.isoformat()


class Period(NamedTuple):
    """From `start` up to, but not including, `end`; None is open."""

    start: datetime | None = None
    end: datetime | None = None

    def holds(self, time: datetime) -> bool:
        return (self.start is None or self.start <= time) and (self.end is None or time < self.end)


def parse_period(given: Any) -> Period:
    """`2019`, `2017/2026`, `2020-06/2020-09-15`, `2017/..`, or a pair. The last year or day is included."""
    if given is None:
        return Period()
    ends = list(given) if isinstance(given, list | tuple) else _ends(str(given))
    if len(ends) not in (1, 2):
        raise InputError(f"cannot read the period {given!r}; write it as 2017/2026 or 2020-06-01/..")
    first, last = (
        None if end is None or str(end).strip() in ("", "..") else _span(end) for end in (ends[0], ends[-1])
    )
    if first and last and first[0] >= last[1]:
        raise InputError(f"the period {given!r} ends before it starts")
    return Period(first[0] if first else None, last[1] if last else None)


def _ends(text: str) -> list[str]:
    if years := re.fullmatch(r"\s*((?:19|20)\d\d)\s*[-–]\s*((?:19|20)\d\d)\s*", text):
        return list(years.groups())
    return re.sub(r"(\d{4})/(\d\d?)/(\d\d?)\b", r"\1-\2-\3", text).split("/")


def _span(given: Any) -> tuple[datetime, datetime]:
    """The start and end of the year, month, day or instant that is meant."""
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    text = re.sub("[年月]", "-", text).rstrip("日-")
    try:
        start = parse_date(text, default=datetime(2000, 1, 1))
        other = parse_date(text, default=datetime(2004, 12, 28, 23))
        swapped = start if re.match(r"\d{4}", text) else parse_date(text, default=start, dayfirst=True)
    except (ValueError, OverflowError):
        raise InputError(f"cannot read the date {given!r}; write it as 2016-08-08") from None
    if start.year != other.year or swapped != start:
        raise InputError(f"the date {given!r} is ambiguous; write it as year-month-day")
    # The first field that the text leaves to the defaults tells how precise it is.
    steps = {"month": relativedelta(years=1), "day": relativedelta(months=1), "hour": relativedelta(days=1)}
    unstated = (step for name, step in steps.items() if getattr(start, name) != getattr(other, name))
    start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    return start, start + next(unstated, relativedelta(seconds=1))
