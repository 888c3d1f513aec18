"""Any table of field samples as one tidy table, with a row for each sample."""

import re
from typing import Any

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.progress import log
from wqscale.core.sensors import SENSORS, Sensor, SensorLike, get_sensor
from wqscale.samples.dates import read_dates
from wqscale.samples.depths import profile_depths, sampling_depths
from wqscale.samples.files import as_text, check_size
from wqscale.samples.measurements import UNREADABLE, average, long_measurements, wide_measurements
from wqscale.samples.places import has_coordinates, read_places, site_key
from wqscale.samples.portal import is_portal, tidy_portal
from wqscale.samples.response import to_bands
from wqscale.samples.settings import TableSettings
from wqscale.samples.spectra import average_spectra, separate_spectra, take_spectra
from wqscale.samples.table import Source, Table, each, load_table

STANDARD = ("site", "waterbody", "date", "time", "local_time", "lon", "lat", "sample_depth", "status")
_ALWAYS_TEXT = ("scene", "sensor", "reflectance", "local_time", "scene_time")


def read_samples(path: Source, *, sensor: SensorLike | None = None, **keys: Any) -> pd.DataFrame:
    """Read field samples from a CSV file, workbook, Parquet file, point layer or DataFrame.

    The result has a row for each sample, with replicates averaged. Where known, it has the columns `site`,
    `waterbody`, `date` (the local day), `time` (UTC), `lon` and `lat` (WGS 84). `status` is "ok" or the
    reason why the row cannot be used. Each parameter is a float under its own name, beside `<name>_units`
    and `<name>_qualifier` where the file gave any. Field spectra become the bands of `sensor`.

    `keys` are those of `TableSettings`, such as `columns`, `sites`, `crs` and `timezone`.
    """
    settings = TableSettings.parse(keys)
    samples, spectra, table = _read(path, sensor, settings)
    if spectra is None:
        return samples
    chosen = get_sensor(sensor)
    bands = to_bands(spectra, chosen, settings).reindex(samples.index) * np.pi
    if bands.empty:
        covered = f"{spectra.columns.min():g} to {spectra.columns.max():g} nm"
        raise InputError(
            f"the spectra of {table.label} ({covered}) cover no band of {chosen.name}; check `sensor`"
        )
    samples.loc[bands.isna().all(axis=1) & (samples["status"] == "ok"), "status"] = "no_spectrum"
    bands = bands.assign(sensor=chosen.name, reflectance="water")
    return pd.concat([samples.drop(columns=[*chosen.band_names, *bands], errors="ignore"), bands], axis=1)


def read_spectra(path: Source, *, sensor: SensorLike | None = None, **keys: Any) -> pd.DataFrame:
    """Each sample's averaged field spectrum, with a row for each wavelength; empty if there are none.

    The columns are `sample` (its row in `read_samples`), `site` and `date` where known, `wavelength` (nm)
    and `rrs` (1/sr).
    """
    samples, spectra, _ = _read(path, sensor, TableSettings.parse(keys))
    if spectra is None:
        return pd.DataFrame(columns=["sample", "wavelength", "rrs"])
    tidy = spectra.rename_axis(index="sample", columns="wavelength").melt(
        value_name="rrs", ignore_index=False
    )
    tidy = samples.filter(["site", "date"]).rename_axis("sample").join(tidy.dropna(), how="inner")
    return tidy.reset_index().sort_values(["sample", "wavelength"], ignore_index=True)


def _read(
    source: Source, sensor: SensorLike | None, settings: TableSettings
) -> tuple[pd.DataFrame, pd.DataFrame | None, Table]:
    table = load_table(source, settings)
    status = (
        tidy_portal(table) if is_portal(table) else pd.Series(None, index=table.cells.index, dtype=object)
    )
    readings = take_spectra(table)
    has_bands = _name_bands(table, sensor)
    radiometric = has_bands or bool(readings) or bool(settings.spectra.path)
    if readings or settings.spectra.path:
        table.label_sites()
    if has_bands:
        status = status.where(status.notna(), _earlier_status(table))
    _fill_merged_cells(table)
    depths = sampling_depths(table)

    is_long = "value" in table
    measurements, texts = wide_measurements(table, [h for h in table.others if h not in _ALWAYS_TEXT])
    texts += [header for header in table.others if header in _ALWAYS_TEXT]
    if not (measurements or is_long or readings):
        raise table.lacks("measurements", "a list of sites goes under `sites`, beside a table of results")
    places = read_places(table)
    if not (radiometric or has_coordinates(table) or places["lon"].notna().any()):
        fix = "name them with `columns: {lon: ..., lat: ...}`, or give a list of sites with `sites`"
        raise table.lacks("coordinates", fix)
    sites = table.text("site")
    rows = pd.concat(
        [sites.where(sites != "", None).rename("site"), places, read_dates(table, places["lon"])], axis=1
    )

    visits = _visits(rows, is_long=is_long, has_bands=has_bands, has_spectra=bool(readings))
    if not is_long and "depth" not in table:
        depths = profile_depths(
            measurements, _visits(rows.assign(time=None, local_time=None), has_bands=has_bands)
        )
    reasons = {
        "no_location": rows["lon"].isna() & (not radiometric),
        "no_date": rows["date"].isna() & rows["date"].notna().any() & (not radiometric),
        "too_deep": depths > settings.max_depth,
    }
    for reason, applies in reasons.items():
        status = status.mask(status.isna() & applies, reason)
    rows = rows.assign(
        status=status.where(status.notna(), "ok"), sample_depth=depths.where(np.isfinite(depths))
    )
    ids = _number([visits, rows["status"], depths.where(reasons["too_deep"])])

    about = rows.groupby(ids).first()
    known = [
        name
        for name in STANDARD
        if about[name].notna().any() or (name == "time" and about["date"].notna().any())
    ]
    columns = dict(about[known].items())
    if is_long:
        # Other columns are kept if they describe the sample, and not one of its results.
        constant = table.cells[table.others].mask(lambda cells: cells == "").groupby(ids).nunique().max() <= 1
        texts = [header for header in texts if constant[header]]
        measurements = {name: found for name, found in measurements.items() if constant[name]}
        measurements = {name: found[~ids.duplicated()] for name, found in measurements.items()}
        measurements |= long_measurements(table)
    check_size(f"{table.label}, with a column for each parameter,", len(about), len(measurements))
    _add_measurements(columns, measurements, ids, table, count=not readings)
    for header in texts:
        cells = each(table.cells[header], lambda cell: as_text(cell) or None).groupby(ids).first()
        if header == "scene_time":
            cells = pd.to_datetime(cells, utc=True, format="ISO8601", errors="coerce")
        columns[_free_name(header, columns)] = cells
    samples = pd.DataFrame(columns).reset_index(drop=True)
    for reason, count in samples["status"][samples["status"].isin(reasons)].value_counts().items():
        log.info("%s: %d of %d samples are not used: %s", table.label, count, len(samples), reason)

    if settings.spectra.path:
        return samples, separate_spectra(samples, settings), table
    return samples, average_spectra(readings, ids, table) if readings else None, table


def _name_bands(table: Table, sensor: SensorLike | None) -> bool:
    """Give any bands the sensor's own names, and say whether there are any."""
    if sensor is None and "sensor" in table.cells:
        sensor = next((name for name in table.cells["sensor"].unique() if name in SENSORS), None)
    chosen: Sensor = get_sensor(sensor)
    found = chosen.locate(table.others)
    # A lone column called `red` or `nir` is more likely a parameter.
    if len(found) == 1 and not re.search(r"\d", next(iter(found.values()))):
        return False
    table.cells = table.cells.rename(columns={header: band for band, header in found.items()})
    return bool(found)


def _earlier_status(table: Table) -> pd.Series | None:
    """The reasons in a table of match-ups that wqscale wrote."""
    if "status" not in table.cells:
        return None
    status = table.cells["status"].astype(str)
    if not (status.str.fullmatch(r"[a-z_]+").all() and ((status == "ok").any() or "scene" in table.cells)):
        return None
    del table.cells["status"]
    return status.where(status != "ok", None)


def _fill_merged_cells(table: Table) -> None:
    """Saved as CSV, a merged cell leaves its value in the first row and blanks below."""
    filled = []
    for role in ("waterbody", "date", "site", "lon", "lat", "x", "y"):
        blank = table[role] == ""
        if role in ("lon", "lat", "x", "y") and not (
            "site" in filled or ("value" in table and "site" not in table)
        ):
            continue
        if not blank[0] and blank.sum() > 1 and (blank | blank.shift(-1, fill_value=False)).all():
            source = pd.Series(blank.index).mask(blank).ffill().astype(int)
            table.cells[table.roles[role]] = table[role].to_numpy()[source]
            filled.append(role)
    if filled:
        log.info("%s: blank cells of %s are read as repeating the one above", table.label, ", ".join(filled))


def _visits(
    rows: pd.DataFrame, *, has_bands: bool, is_long: bool = False, has_spectra: bool = False
) -> pd.Series:
    """A number that is equal for rows from one place and time."""
    placed = rows["lon"].notna() | rows["site"].notna()
    if is_long or has_spectra:
        together = placed | (is_long & rows["date"].notna())
    else:
        # Undated soundings, and rows that come with their own pixels, are not replicates.
        together = rows["lon"].notna() & rows["date"].notna() & (not has_bands)
    # The scans of one spectrum follow each other over some minutes.
    keys = ["waterbody", "lon", "lat", "date", *([] if has_spectra else ["time", "local_time"])]
    apart = pd.Series(rows.index).mask(together)
    return _number([site_key(rows["site"].fillna("")), *(rows[key] for key in keys), apart])


def _number(keys: list[pd.Series]) -> pd.Series:
    """Number the distinct combinations of `keys` in order of appearance."""
    codes = pd.DataFrame({at: pd.factorize(key)[0] for at, key in enumerate(keys)})
    return codes.groupby(list(codes), sort=False).ngroup()


def _add_measurements(
    columns: dict[str, pd.Series],
    measurements: dict[str, pd.DataFrame],
    ids: pd.Series,
    table: Table,
    count: bool,
) -> None:
    index = columns["status"].index
    replicates = pd.Series(1, index=index)
    several_sheets = len(set(table.sheets)) > 1
    for header, found in measurements.items():
        if several_sheets:
            _refuse_overlap(header, found["value"].dropna(), ids, table)
        name, mean = _free_name(header, columns), average(found, ids).reindex(index)
        columns[name] = mean["value"].astype(float)
        for kind in ("units", "qualifier"):
            stated = mean[kind].notna() & (mean[kind] != "")
            if stated.any():
                columns[f"{name}_{kind}"] = mean[kind].where(stated, None)
        replicates = np.fmax(replicates, mean["replicates"])
        mistakes = found["qualifier"][found["qualifier"].str.startswith(UNREADABLE)]
        if len(mistakes) and re.fullmatch(r"B\d\w", name):
            log.warning("%s", mistakes.iloc[0].removeprefix(UNREADABLE))
    if count and (replicates > 1).any():
        columns["replicates"] = replicates.astype(float)


def _refuse_overlap(header: str, values: pd.Series, ids: pd.Series, table: Table) -> None:
    """Sheets such as `raw` and `corrected` repeat the same samples, which are then no replicates."""
    sheets = pd.Series(table.sheets[values.index], index=values.index)
    again = sheets != sheets.groupby(ids[values.index]).transform("first")
    if again.any():
        raise InputError(
            f"{table.where(again.idxmax())} gives {header!r} for a sample that an earlier sheet also gives it for; "
            "name the sheet to read with `sheet`"
        )


def _free_name(header: str, columns: dict[str, pd.Series]) -> str:
    """A user's own `status` or `time` must not pass for ours."""
    reserved = header in STANDARD and header != "local_time"
    return f"{header}_given" if reserved or header in columns else header
