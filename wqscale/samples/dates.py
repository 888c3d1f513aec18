"""Dates, clock times and time zones, as the local day and the instant in UTC."""

import datetime as dt
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd
from dateutil import parser

from wqscale.core.errors import InputError, unknown
from wqscale.samples.numbers import is_gap
from wqscale.samples.table import Table, each

_CLOCK = re.compile(
    r"(?i)(?:^|(?<=[\st,]))(\d\d?)[:h](\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"((?:utc|gmt)?[+-]\d\d?:?(?:\d\d)?|[a-z]{1,5})?(?= \d{4}$|$)"
)
_THREE_NUMBERS = re.compile(r"(\d{1,4})[-/._ ]+(\d\d?)[-/._ ]+(\d{1,4})\.?")
_BEFORE_CLOCK = re.compile(r"(?<=\d)[Tt]$|( at|,)? $")
_COMPACT = re.compile(r"^(\d{8})T?(\d\d)(\d\d)(\d\d)?(?!\d)")
_NO_DATE = re.compile(r"-9{3,}")
_EXCEL_SERIAL = re.compile(r"([2-6]\d{4})(?:[.,](\d+))?")
_EXCEL_EPOCH = dt.date(1899, 12, 30)
# CST and IST are missing because each names several zones.
_HOURS_FROM_UTC = {
    "Z": 0, "UTC": 0, "GMT": 0, "ETC/UTC": 0, "ETC/GMT": 0,
    "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6,
    "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip


class _Stamp(NamedTuple):
    day: str = ""
    seconds: float | None = None
    zone: str = ""


def read_dates(table: Table, lon: pd.Series) -> pd.DataFrame:
    """Columns `date` (the local day), `time` (UTC) and `local_time` (a clock time whose zone is unknown)."""
    if "year" in table:
        parts = [table.text(role) for role in ("year", "month", "day")]
        table.cells[table.roles["day"]] = (parts[0] + "-" + parts[1] + "-" + parts[2]).replace("--", "")
        table.roles["date"] = table.roles["day"]
    dated, timed = _stamps(table.text("date"), _split), _stamps(table.text("time"), _split_time)
    day, own_day = _days(table, "date", dated["day"]), _days(table, "time", timed["day"])
    stamps = timed.where(timed["seconds"].notna(), dated)
    seconds = stamps["seconds"].astype(float)
    # Spreadsheets and databases write midnight for "no time".
    seconds = seconds.mask((seconds == 0) & ((stamps["zone"] == "") | ~(seconds > 0).any()))
    clock = own_day.fillna(day) + pd.to_timedelta(seconds, unit="s")

    default = _zone(table.settings.timezone or "")
    if table.settings.timezone and default is None:
        raise InputError(f"timezone: {unknown('time zone', table.settings.timezone, available_timezones())}")
    in_header = _zone_in_header(table.roles.get("time", "")) or _zone_in_header(table.roles.get("date", ""))
    names = stamps["zone"].where(stamps["zone"] != "", table.text("timezone"))
    time = pd.Series(pd.NaT, index=clock.index, dtype="datetime64[ns, UTC]")
    local = day.fillna(own_day)
    for name, rows in clock.dropna().groupby(names):
        zone = _zone(name) or in_header or default
        if zone is None:
            continue
        instants = rows.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").dt.tz_convert("UTC")
        time[rows.index] = instants
        if zone is dt.UTC:
            # A day written beside a whole time stamp, as in matchups.csv, is already the local one.
            derived = rows.index[(day.isna() | own_day.isna())[rows.index]]
            local[derived] = _local_days(instants[derived], default, lon[derived])
    return pd.DataFrame({"date": local, "time": time, "local_time": _clock_text(seconds.where(time.isna()))})


def _clock_text(seconds: pd.Series) -> pd.Series:
    return each(
        seconds, lambda s: None if s != s else f"{s // 3600:02.0f}:{s // 60 % 60:02.0f}:{s % 60 // 1:02.0f}"
    )


def _local_days(instants: pd.Series, zone: dt.tzinfo | None, lon: pd.Series) -> pd.Series:
    if zone not in (None, dt.UTC):
        return instants.dt.tz_convert(zone).dt.tz_localize(None).dt.normalize()
    return (instants.dt.tz_localize(None) + pd.to_timedelta(lon.fillna(0) / 15, unit="h")).dt.normalize()


def _zone_in_header(header: str) -> dt.tzinfo | None:
    """As in `time_utc`, `Time (UTC+8)` or `Time [CET]`."""
    header = unicodedata.normalize("NFKC", header).replace("−", "-")
    if universal := re.search(r"(?i)(?:utc|gmt)(?: ?([+-]) ?([\d:]+))?", header):
        return _zone("".join(universal.groups(default="")) or "UTC")
    bracket = re.search(r"[(\[]([A-Z]{3,4}|\w+/\w+)[)\]]", header)
    return _zone(bracket[1]) if bracket else None


def _zone(name: str) -> dt.tzinfo | None:
    name = name.strip()
    if name.upper() in _HOURS_FROM_UTC:
        return dt.timezone(dt.timedelta(hours=_HOURS_FROM_UTC[name.upper()]))
    if offset := re.fullmatch(r"(?i)(?:utc|gmt)? ?([+-]?)(1[0-4]|0?\d):?([0-5]\d)?", name):
        ahead = dt.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return dt.timezone(-ahead if offset[1] == "-" else ahead)
    try:
        return ZoneInfo(name) if "/" in name else None
    except (KeyError, ValueError, OSError):
        return None


def _stamps(texts: pd.Series, split: Callable[[str], _Stamp]) -> pd.DataFrame:
    codes, distinct = pd.factorize(texts)
    stamps = pd.DataFrame(map(split, distinct.tolist()), columns=list(_Stamp._fields))
    return stamps.iloc[codes].set_axis(texts.index)


def _without_chinese(text: str) -> str:
    """`2022年6月7日 下午3点05分` as `2022-6-7 3:05 pm`."""
    text = re.sub(r"[时点](?=\d)|分(?=\d)", ":", re.sub(r"\s*[年月]\s*", "-", text))
    text = re.sub(r"([上下])午 ?([\d:]+)", lambda m: f" {m[2]} {'am' if m[1] == '上' else 'pm'}", text)
    return re.sub(r"[日号分秒]", " ", text)


def _split(text: str) -> _Stamp:
    """Part the day from the clock time and the zone."""
    text = unicodedata.normalize("NFKC", text)[:80]
    if is_gap(text) or _NO_DATE.fullmatch(text):
        return _Stamp()
    text = " ".join((text if text.isascii() else _without_chinese(text)).split())
    text = _COMPACT.sub(lambda m: f"{m[1]} {m[2]}:{m[3]}:{m[4] or '00'}", text)
    if serial := _EXCEL_SERIAL.fullmatch(text):
        day = _EXCEL_EPOCH + dt.timedelta(days=int(serial[1]))
        return _Stamp(day.isoformat(), round(float(f"0.{serial[2] or 0}") * 86400))
    clock = _CLOCK.search(text)
    if clock is None:
        return _Stamp(text)
    hour, minute, second = int(clock[1]), int(clock[2]), float(clock[3] or 0)
    if clock[4]:
        hour = hour % 12 + 12 * (clock[4].lower() == "p")
    if hour > 24 or minute > 59 or second > 60:
        return _Stamp(text)
    day_text = (_BEFORE_CLOCK.sub("", text[: clock.start()]) + text[clock.end() :]).strip()
    return _Stamp(day_text, hour * 3600 + minute * 60 + second, clock[5] or "")


def _split_time(text: str) -> _Stamp:
    """As `_split`, for a column in which 930 and 0.396 are clock times, and words such as `noon` are none."""
    if re.fullmatch(r"0[.,]\d{3,}|0[.,][6-9]\d?|0[.,]5", text):
        return _Stamp("", round(float(text.replace(",", ".")) * 86400))
    stamp = _split(re.sub(r"^([01]?\d|2[0-3])\.?([0-5]\d)$", r"\1:\2", text))
    holds_day = re.search(r"\d\D+\d+\D+\d|\d{8}|[a-z]{3}.* \d{4}", stamp.day)
    # A spreadsheet files a bare clock time under the first day of its calendar.
    is_clock = re.match(r"1899-12-3|1900-01-0|\d\d?:", stamp.day)
    return stamp if holds_day and not is_clock else stamp._replace(day="")


def _days(table: Table, role: str, texts: pd.Series) -> pd.Series:
    """Read every day of a column in the one order of day, month and year that fits them all."""
    orders = [table.settings.date_order] if table.settings.date_order else ["dmy", "mdy", "ymd"]
    read = partial(_day, named_months_year_first=orders == ["ymd"])
    readings = {order: pd.to_datetime(each(texts, partial(read, order=order))) for order in orders}
    stated = texts != ""
    fitting = {order: days for order, days in readings.items() if not (days.isna() & stated).any()}
    if not fitting:
        best = max(readings.values(), key=lambda days: days.count())
        fix = "is not a date, or not in the order of the others; write it year first, such as 2021-06-07"
        table.refuse(best.isna() & stated, role, fix)
    # 15/06/21 could be in 2015, but that is only worth asking if it brings the dates closer together.
    spans = {order: days.max() - days.min() for order, days in fitting.items()}
    if (
        len(fitting) > 1
        and "ymd" in fitting
        and not all(spans["ymd"] < spans[o] for o in spans if o != "ymd")
    ):
        del fitting["ymd"]
    (order, days), *rivals = fitting.items()
    for other_order, other in rivals:
        differs = days.notna() & (days != other)
        row = differs.idxmax()
        if differs.any():
            either = f"could be {days[row]:%d %B %Y} or {other[row]:%d %B %Y}"
            table.refuse(differs, role, f"{either}; set `date_order` to {order} or {other_order}")
    return days


def _day(text: str, order: str, named_months_year_first: bool) -> dt.datetime | None:
    numbers = _THREE_NUMBERS.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)
    try:
        if numbers:
            parts = dict(
                zip("ymd" if len(numbers[1]) == 4 else order, map(int, numbers.groups()), strict=True)
            )
            century = 0 if parts["y"] > 99 else 2000 if parts["y"] < 69 else 1900
            day = dt.datetime(parts["y"] + century, parts["m"], parts["d"])
        elif re.search(r"[A-Za-z]{3}", text):
            # Two defaults show whether the text leaves out the day, the month or the year.
            parse = partial(parser.parse, text, yearfirst=named_months_year_first, ignoretz=True)
            day, again = (parse(default=dt.datetime(n, n, n)) for n in (1, 2))
            if day != again:
                return None
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return day if 1800 <= day.year <= 2200 else None
