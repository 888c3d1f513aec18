"""Any table of field samples as one tidy table, with a row for each sample."""

import re
from typing import Any

import numpy as np
import pandas as pd

from wqscale.core.progress import log
from wqscale.core.sensors import SENSORS, SensorLike, get_sensor
from wqscale.core.words import counted
from wqscale.samples.dates import read_dates
from wqscale.samples.depths import profile_depths, sampling_depths
from wqscale.samples.files import as_text, check_size
from wqscale.samples.measurements import UNREADABLE, long_measurements, wide_measurements
from wqscale.samples.names import SAMPLE_LABELS, squash
from wqscale.samples.numbers import REJECTED
from wqscale.samples.places import has_coordinates, read_places
from wqscale.samples.portal import is_portal, tidy_portal
from wqscale.samples.replicates import (
    average,
    number,
    refuse_repeated_sheets,
    results_of_one_sample,
    scans_of_one_spectrum,
    visits,
)
from wqscale.samples.response import to_bands
from wqscale.samples.settings import TableSettings
from wqscale.samples.spectra import average_spectra, separate_spectra, take_spectra
from wqscale.samples.table import Source, Table, each, load_table

STANDARD = ("site", "waterbody", "date", "time", "local_time", "lon", "lat", "sample_depth", "status")
_NOT_AVERAGED = (*SAMPLE_LABELS, "split", "set", "fold", "train", "test", "rep", "replicate")
_ALWAYS_TEXT = ("scene", "sensor", "reflectance", "local_time", "scene_time")


def read_samples(path: Source, **keys: Any) -> pd.DataFrame:
    """Read field samples from a CSV file, workbook, Parquet file, point layer or DataFrame.

    The result has a row for each sample, with replicates averaged. Where known, it has the columns `site`,
    `waterbody`, `date` (the local day), `time` (UTC), `lon` and `lat` (WGS 84). `status` is "ok" or the
    reason why the row cannot be used. Each parameter is a float under its own name, beside `<name>_units`
    and `<name>_qualifier` where the file gave any. Field spectra become the bands of `sensor`.

    `keys` are those of `TableSettings`, such as `columns`, `sites`, `crs` and `timezone`.
    """
    settings = TableSettings.parse(keys)
    samples, spectra = _read(path, settings)
    if spectra is not None:
        chosen = get_sensor(settings.sensor)
        bands = to_bands(spectra, chosen, settings).reindex(samples.index) * np.pi
        samples.loc[bands.isna().all(axis=1) & (samples["status"] == "ok"), "status"] = "no_spectrum"
        bands = bands.assign(sensor=chosen.name, reflectance="water")
        samples = samples.drop(columns=[*chosen.band_names, *bands], errors="ignore").join(bands)
    unused = samples["status"][samples["status"] != "ok"].value_counts()
    if len(unused):
        reasons = ", ".join(f"{count} {reason}" for reason, count in unused.items())
        log.info("%d of %d samples cannot be used: %s", unused.sum(), len(samples), reasons)
    # A band's unreadable cell is a gap, which no later step could explain.
    for header in samples.filter(regex=r"^B\d\w_qualifier$"):
        for note in samples[header][samples[header].str.startswith(UNREADABLE, na=False)][:1]:
            log.warning("%s", note.removeprefix(UNREADABLE))
    return samples


def read_spectra(path: Source, **keys: Any) -> pd.DataFrame:
    """Each sample's averaged field spectrum, with a row for each wavelength; empty if there are none.

    The columns are `sample` (its row in `read_samples`), `site` and `date` where known, `wavelength` (nm)
    and `rrs` (1/sr).
    """
    samples, spectra = _read(path, TableSettings.parse(keys))
    if spectra is None:
        return pd.DataFrame(columns=["sample", "wavelength", "rrs"])
    tidy = spectra.rename_axis(index="sample", columns="wavelength").melt(
        value_name="rrs", ignore_index=False
    )
    tidy = samples.filter(["site", "date"]).rename_axis("sample").join(tidy.dropna(), how="inner")
    return tidy.reset_index().sort_values(["sample", "wavelength"], ignore_index=True)


def _read(source: Source, settings: TableSettings) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The samples, and any spectra of theirs."""
    table = load_table(source, settings)
    status = tidy_portal(table) if is_portal(table) else pd.Series(None, table.cells.index, dtype=object)
    status = status.mask(each(table.text("qualifier"), REJECTED.fullmatch).notna(), "rejected")
    readings = take_spectra(table)
    table.roles.pop("wavelength", None)
    has_bands = _name_bands(table, settings.sensor)
    has_spectra = bool(readings or settings.spectra.path)
    if has_spectra:
        table.label_sites()
    if has_bands:
        status = status.where(status.notna(), _earlier_status(table))
    else:
        table.fill_merged_cells()

    depths = sampling_depths(table)
    measurements, texts = wide_measurements(table, [h for h in table.others if h not in _ALWAYS_TEXT])
    texts += [header for header in table.others if header in _ALWAYS_TEXT]
    if not (measurements or readings or "value" in table):
        raise table.lacks("measurements", "a list of sites goes under `sites`, beside a table of results")
    needs_imagery = not (has_bands or has_spectra)
    rows = _where_and_when(table, needs_imagery)
    if "value" not in table and "depth" not in table:
        depths = profile_depths(measurements, visits(rows, by_clock=False, apart=has_bands))
    too_deep = depths > settings.max_depth
    reasons = {"no_location": rows["lon"].isna(), "no_date": rows["date"].isna() & rows["date"].notna().any()}
    for reason, applies in ((reasons if needs_imagery else {}) | {"too_deep": too_deep}).items():
        status = status.mask(status.isna() & applies, reason)
    rows["status"] = status.where(status.notna(), "ok")
    rows["sample_depth"] = depths.where(np.isfinite(depths))

    if readings:
        same = scans_of_one_spectrum(rows, measurements)
    else:
        same = results_of_one_sample(rows) if "value" in table else visits(rows, apart=has_bands)
    ids = number([same, rows["status"], depths.where(too_deep)])
    samples = _assemble(table, rows, ids, measurements, texts, count_replicates=not readings)
    if settings.spectra.path:
        return samples, separate_spectra(samples, settings)
    return samples, average_spectra(readings, ids, table) if readings else None


def _name_bands(table: Table, sensor: SensorLike | None) -> bool:
    """Give any bands the sensor's own names, and say whether there are any."""
    if sensor is None and "sensor" in table.cells:
        sensor = next((name for name in table.cells["sensor"].unique() if name in SENSORS), None)
    found = get_sensor(sensor).locate(table.others)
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
    if not (status.str.fullmatch(r"[a-z0-9_]+").all() and ((status == "ok").any() or "scene" in table.cells)):
        return None
    del table.cells["status"]
    return status.where(status != "ok", None)


def _where_and_when(table: Table, needs_imagery: bool) -> pd.DataFrame:
    places = read_places(table)
    if needs_imagery and not has_coordinates(table) and places["lon"].isna().all():
        fix = "name them with `columns: {lon: ..., lat: ...}`, or give a list of sites with `sites`"
        raise table.lacks("coordinates", fix)
    sites = table.text("site").rename("site")
    return pd.concat([sites.where(sites != "", None), places, read_dates(table, places["lon"])], axis=1)


def _assemble(
    table: Table,
    rows: pd.DataFrame,
    ids: pd.Series,
    measurements: dict[str, pd.DataFrame],
    texts: list[str],
    count_replicates: bool,
) -> pd.DataFrame:
    """One row for each of `ids`."""
    about = rows.groupby(ids).first()
    dated = ["time"] if about["date"].notna().any() else []
    columns = {name: about[name] for name in STANDARD if name in dated or about[name].notna().any()}
    if "value" in table:
        # Other columns are kept if they describe the sample, and not one of its results.
        kept = table.cells[table.others].mask(lambda cells: cells == "").groupby(ids).nunique().max() <= 1
        texts = [header for header in texts if kept[header]]
        measurements = {name: _once(found, ids) for name, found in measurements.items() if kept[name]}
        measurements |= long_measurements(table)
    check_size(f"{table.label}, with a column for each parameter,", len(about), len(measurements))

    replicates = pd.Series(1.0, index=about.index)
    for header, found in measurements.items():
        refuse_repeated_sheets(table, header, found, ids)
        if squash(header) in _NOT_AVERAGED:
            found = _once(found, ids)
        name, mean = _free_name(header, columns), average(found, ids).reindex(about.index)
        columns[name] = mean["value"].astype(float)
        for kind in ("units", "qualifier"):
            if (stated := mean[kind].notna() & (mean[kind] != "")).any():
                columns[f"{name}_{kind}"] = mean[kind].where(stated, None)
        replicates = np.fmax(replicates, mean["replicates"])
    if count_replicates and (replicates > 1).any():
        columns["replicates"] = replicates
        log.info("%s: replicates are averaged in %s", table.label, counted((replicates > 1).sum(), "sample"))
    for header in texts:
        cells = each(table.cells[header], lambda cell: as_text(cell) or None).groupby(ids).first()
        if header == "scene_time":
            cells = pd.to_datetime(cells, utc=True, format="ISO8601", errors="coerce")
        columns[_free_name(header, columns)] = cells
    return pd.DataFrame(columns).reset_index(drop=True)


def _once(found: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    stated = found[found["value"].notna()]
    return stated[~ids[stated.index].duplicated()]


def _free_name(header: str, columns: dict[str, pd.Series]) -> str:
    """A user's own `status` or `time` must not pass for ours."""
    reserved = header in STANDARD and header != "local_time"
    return f"{header}_given" if reserved or header in columns else header
