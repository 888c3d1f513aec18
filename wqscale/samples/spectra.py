"""Field spectra: Rrs, given or from a radiometer's three channels, averaged for each sample."""

import re

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.progress import log
from wqscale.samples.dates import read_dates
from wqscale.samples.files import as_text
from wqscale.samples.names import squash
from wqscale.samples.numbers import read_numbers, refuse_unreadable
from wqscale.samples.places import site_key
from wqscale.samples.settings import TableSettings
from wqscale.samples.table import Table, each, load_table

Readings = dict[str, pd.DataFrame]
"""For each channel, columns `row` (of the table), `wavelength` and `value`"""

_CHANNELS = {
    **dict.fromkeys(("rrs", "remotesensingreflectance", "遥感反射率"), "rrs"),
    **dict.fromkeys(("rhow", "rw", "waterreflectance"), "reflectance"),
    **dict.fromkeys(("lt", "lu", "lsw", "lwater", "lsea"), "Lt"),
    **dict.fromkeys(("lsky", "ls", "li", "ld"), "Lsky"),
    **dict.fromkeys(("ed", "es"), "Ed"),
}
_RADIOMETER = ("Lt", "Lsky", "Ed")
_UNNAMED = ""
_WAVELENGTH_HEADER = re.compile(r"(?i)(.*?)[\s_(\[]*(\d{3,4}(?:[.,]\d+)?)[\s_]*(?:nm)?[)\]]?")
_PLAIN_PREFIXES = ("", "x", "nm", "wl", "r")
MIN_WAVELENGTHS = 10
"""Fewer columns with a wavelength in their name are ordinary parameters"""
MAX_RRS = 1 / np.pi
"""That of a white surface"""


def _channel(name: object) -> str | None:
    return _CHANNELS.get(squash(re.sub(r"[(\[].*|[\s_]sr-?1?$", "", str(name))))


def take_spectra(table: Table) -> Readings:
    """Remove any spectra from a table's cells, and return them."""
    readings = _take_long(table) if "wavelength" in table else _take_wide(table)
    unnamed = readings.pop(_UNNAMED, None)
    if unnamed is not None:
        readings |= _name_channels(unnamed, table)
    if readings and not readings.keys() & {"rrs", "reflectance"}:
        missing = " and ".join(channel for channel in _RADIOMETER if channel not in readings)
        if missing:
            raise InputError(f"{table.label} has no {missing}; give Rrs, or all of Lt, Lsky and Ed")
    return readings


def numbers(table: Table, header: str) -> pd.Series:
    """A column in which every cell must be a plain number or a gap."""
    cells = table.cells[header]
    if "," not in table.marks and table.settings.decimal != ",":
        try:
            # Spectra are many and nearly always clean, so this spares them the reading cell by cell.
            given = cells.to_numpy()
            values = pd.Series(np.where(given == "", np.nan, given).astype(float), cells.index)
            return values.where(values.between(-90, 1e12))
        except ValueError:
            pass
    found = read_numbers(cells, table.settings.decimal, table.marks)
    refuse_unreadable(found, cells, header, table.where)
    return found["value"]


def wavelengths(table: Table) -> pd.Series:
    """The table's column of wavelengths in nm, even if it is written in µm."""
    values = numbers(table, table.roles["wavelength"])
    return values * 1000 if values.max() < 20 else values


def _tidy(rows: object, wavelength: object, values: object) -> pd.DataFrame:
    return pd.DataFrame({"row": rows, "wavelength": wavelength, "value": values}).dropna()


def _take_wide(table: Table) -> Readings:
    """A column for each wavelength, such as `Rrs_443`, `Lt_443` or `443`."""
    by_channel: dict[str, dict[str, float]] = {}
    for header in table.others:
        if match := _WAVELENGTH_HEADER.fullmatch(header):
            channel = _UNNAMED if squash(match[1]) in _PLAIN_PREFIXES else _channel(match[1])
            wavelength = float(match[2].replace(",", "."))
            if channel is not None and 250 <= wavelength <= 2600:
                by_channel.setdefault(channel, {})[header] = wavelength
    readings: Readings = {}
    taken: list[str] = []
    for channel, headers in by_channel.items():
        if len(headers) >= MIN_WAVELENGTHS:
            values = np.column_stack([numbers(table, header) for header in headers])
            rows = np.repeat(table.cells.index, len(headers))
            readings[channel] = _tidy(rows, np.tile(list(headers.values()), len(values)), values.ravel())
            taken += headers
    table.cells = table.cells.drop(columns=taken)
    return readings


def _take_long(table: Table) -> Readings:
    """A row for each wavelength, and a column for each channel."""
    headers: dict[str, str] = {}
    for header in table.others:
        if (channel := _channel(header)) and headers.setdefault(channel, header) != header:
            raise InputError(
                f"{table.label}: the spectrum could be in {headers[channel]!r} or in {header!r}; "
                "remove or rename the other"
            )
    if not headers and "value" in table:
        headers = {_UNNAMED: table.roles.pop("value")}
        for role in ("parameter", "units"):
            table.roles.pop(role, None)
    elif not headers:
        plain = [header for header in table.others if squash(header) in ("value", "reflectance", "反射率")]
        headers = {_UNNAMED: plain[0]} if plain else {}
    if not headers:
        return {}
    at = wavelengths(table)
    readings = {channel: _tidy(at.index, at, numbers(table, header)) for channel, header in headers.items()}
    table.cells = table.cells.drop(columns=[*headers.values(), table.roles.pop("wavelength")])
    return readings


def _name_channels(unnamed: pd.DataFrame, table: Table) -> Readings:
    """Find what bare numbers are: from a column that names each row's channel, or from the settings."""
    for header in table.others:
        if _channel(table.cells[header].iloc[0]):
            channels = each(table.cells[header], _channel)
            table.roles["channel"] = header
            table.refuse(channels.isna(), "channel", "is no channel; write Rrs, Lt, Lsky or Ed")
            return dict(list(unnamed.groupby(channels[unnamed["row"]].to_numpy())))
    if table.settings.spectra.quantity is None:
        raise InputError(
            f"{table.label} does not say what its spectra are; set `spectra: {{quantity: rrs}}` for Rrs in "
            "1/sr, or `spectra: {quantity: reflectance}` for water reflectance (pi x Rrs)"
        )
    return {table.settings.spectra.quantity: unnamed}


def average_spectra(readings: Readings, samples: pd.Series, table: Table) -> pd.DataFrame:
    """Rrs with a row for each sample and a column for each wavelength. `samples` numbers the table's rows."""

    def mean(channel: pd.DataFrame) -> pd.DataFrame:
        owners = samples[channel["row"]].to_numpy()
        return channel.groupby([owners, "wavelength"])["value"].mean().unstack().sort_index(axis=1)

    rho = table.settings.spectra.rho
    if "rrs" in readings:
        rrs = mean(readings["rrs"])
    elif "reflectance" in readings:
        rrs = mean(readings["reflectance"]) / np.pi
    else:
        channels = [readings[name] for name in _RADIOMETER]
        scans = pd.concat(
            [c.groupby(["row", "wavelength"])["value"].mean() for c in channels], axis=1
        ).dropna()
        if len(scans) > len(channels[0]) / 2:
            # Scans made together share their light, so each gives an Rrs of its own.
            total, sky, down = (scans.iloc[:, at] for at in range(3))
            rrs = mean(((total - rho * sky) / down.where(down > 0)).rename("value").reset_index())
        else:
            total, sky, down = map(mean, channels)
            sky, down = (_resample(other, total.columns) for other in (sky, down))
            rrs = (total - rho * sky) / down.where(down > 0)
    rrs = rrs.dropna(how="all")
    if rrs.empty:
        raise InputError(f"{table.label} holds no whole spectrum; each needs Rrs, or all of Lt, Lsky and Ed")
    typical = rrs.loc[:, 400:900].median(axis=1)
    if (typical > MAX_RRS).any():
        row = int((samples == typical.idxmax()).idxmax())
        raise InputError(
            f"{table.where(row)}: an Rrs of {typical.max():.3g} per sr is brighter than white; give it as a "
            "fraction, not in percent, and Lt, Lsky and Ed in matching units"
        )
    return rrs


def _resample(spectra: pd.DataFrame, at: pd.Index) -> pd.DataFrame:
    """Each of a radiometer's three sensors has wavelengths of its own."""
    both = spectra.reindex(columns=spectra.columns.union(at))
    return both.T.interpolate(method="index", limit_area="inside").T[at]


def separate_spectra(samples: pd.DataFrame, settings: TableSettings) -> pd.DataFrame:
    """The spectra of another file, joined to the samples by site and, where both have one, by date."""
    own = settings.model_copy(update={"sheet": settings.spectra.sheet})
    table = load_table(str(settings.spectra.path), own, strict=False)
    readings = take_spectra(table)
    if not readings and "wavelength" in table:
        table, readings = _turned(table, samples)
    if not readings:
        raise table.lacks("spectra", "name their columns like Rrs_443, or give a column `wavelength`")
    table.label_sites()
    if "site" not in table or "site" not in samples:
        raise InputError(f"{table.label} and the samples both need a site column; name it with `columns`")

    theirs = pd.DataFrame({"site": site_key(table.text("site"))})
    ours = pd.DataFrame({"site": site_key(samples["site"].fillna(""))})
    lon = theirs["site"].map(samples["lon"].groupby(ours["site"]).first()) if "lon" in samples else np.nan
    dates = read_dates(table, pd.Series(lon, index=theirs.index, dtype=float))["date"]
    if dates.notna().any() and "date" in samples:
        theirs["date"], ours["date"] = dates, samples["date"]
    else:
        days = samples["date"].groupby(ours["site"]) if "date" in samples else dates.groupby(theirs["site"])
        revisited = theirs["site"].map(days.nunique()) > 1
        table.refuse(revisited, "site", "was visited on several days; give both files a date column")
    theirs["spectrum"] = theirs.groupby(list(ours), dropna=False, sort=False).ngroup()
    rrs = average_spectra(readings, theirs["spectrum"], table)
    chosen = ours.merge(theirs[theirs["site"] != ""].drop_duplicates(), how="left")["spectrum"]
    unused = ~theirs["spectrum"].isin(chosen)
    if unused.all():
        table.refuse(
            unused, "site", f"matches no sample by {' and '.join(ours)}, nor does any other spectrum"
        )
    if unused.any():
        count = theirs["spectrum"][unused].nunique()
        log.warning("%d spectra match no sample; the first is in %s", count, table.where(unused.idxmax()))
    return rrs.reindex(chosen).set_axis(samples.index).dropna(how="all")


def _turned(table: Table, samples: pd.DataFrame) -> tuple[Table, Readings]:
    """A column for each site, as spectrometers export it. `S1_2` is a further scan at `S1`."""
    headers, at = table.others, wavelengths(table)
    known = set(site_key(samples["site"].dropna())) if "site" in samples else set()
    names = pd.Series([as_text(header) for header in headers], dtype=object)
    sites = names.where(
        site_key(names).isin(known), names.str.replace(r"[-_. ]\d+$| \(column \d+\)$", "", regex=True)
    )
    values = pd.concat([_tidy(row, at, numbers(table, header)) for row, header in enumerate(headers)])
    labels, rows = np.full(len(headers), table.label), np.full(len(headers), table.rows[0] - 1)
    turned = Table(table.label, sites.to_frame("site"), {"site": "site"}, labels, rows, table.settings)
    return turned, _name_channels(values, turned)
