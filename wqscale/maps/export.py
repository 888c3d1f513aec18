"""The series as one CF-compliant NetCDF file or Zarr store."""

import logging
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dask
import xarray as xr

from wqscale import __version__
from wqscale.core.errors import InputError, require
from wqscale.core.files import PathLike, as_path, is_remote
from wqscale.maps.index import Index
from wqscale.maps.series import series_of, stored_indexes

log = logging.getLogger(__name__)

ENGINES = {".nc": ("netcdf4", "netCDF4"), ".zarr": ("zarr", "zarr")}
"""By suffix: xarray's name for the engine, and the module that it needs."""
_MARK = "wqscale_export"
_FACTOR = r"(?:[kcdmuµn]?(?:g|m|L|l|S|mol)|sr|s|ha|%|percent|degrees?|degC|ppm|1)(?:\^?-?\d)?"
_UDUNITS = re.compile(rf"{_FACTOR}(?:[ /.]{_FACTOR})*")


def export_series(output: PathLike, destination: PathLike, waterbody: str | None = None) -> Path:
    """Write the maps in `output` to `destination`, which ends in `.nc` or `.zarr`.

    One water body lies at the root; several get a group each. The export appears whole or not at all, and
    replaces nothing but an earlier export.
    """
    path = _checked_destination(destination)
    datasets = [_as_cf(series) for series in _observed(stored_indexes(output, waterbody))]
    groups = {"/": datasets[0]}
    if len(datasets) > 1:
        about = _global_attributes(f"{len(datasets)} water bodies, one in each group")
        identifiers = _identifiers(dataset.attrs["waterbody"] for dataset in datasets)
        groups = {"/": xr.Dataset(attrs=about), **dict(zip(identifiers, datasets, strict=True))}
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the destination, so that a rename finishes it; on threads, since only this machine may see it.
    with (
        tempfile.TemporaryDirectory(".partial", ".", path.parent) as folder,
        dask.config.set(scheduler="threads"),
    ):
        partial = Path(folder, f"new{path.suffix}")
        (_write_zarr if path.suffix.lower() == ".zarr" else _write_netcdf)(groups, partial)
        if path.is_dir():
            path.rename(Path(folder, "old"))
        partial.replace(path)
    return path


def _checked_destination(destination: PathLike) -> Path:
    if is_remote(destination):
        raise InputError("an export is written to a local disk; give a local path, then upload the result")
    path = Path(str(as_path(destination)))
    if path.suffix.lower() not in ENGINES:
        raise InputError(f"{path} should end in .nc for NetCDF, or in .zarr")
    engine, module = ENGINES[path.suffix.lower()]
    require(module, "export")
    if path.exists() and not _is_export(path, engine):
        raise InputError(f"{path} exists, and is not an earlier export; choose another name, or remove it")
    return path


def _is_export(path: Path, engine: str) -> bool:
    try:
        with xr.open_dataset(path, engine=engine, decode_cf=False) as dataset:
            return _MARK in dataset.attrs
    except (OSError, ValueError, KeyError):
        return False


def _observed(indexes: Sequence[Index]) -> list[xr.Dataset]:
    finished = [index for index in indexes if index.series] or indexes
    observed = [series for series in map(series_of, finished) if series.sizes["time"]]
    missing = sorted({index.waterbody for index in indexes} - {s.attrs["waterbody"] for s in observed})
    if not observed:
        raise InputError(f"{', '.join(missing[:10])}: not observed, so there is nothing to export")
    if missing:
        log.warning("Left out, for want of any map: %s", ", ".join(missing))
    return observed


def _as_cf(series: xr.Dataset) -> xr.Dataset:
    names = dict(zip(series.data_vars, _identifiers(map(str, series.data_vars)), strict=True))
    dataset = series.rename(names)
    for variable in dataset.data_vars.values():
        about = variable.attrs
        if "ancillary_variables" in about:
            about["ancillary_variables"] = names[about["ancillary_variables"]]
        units = about.get("units")
        if units and not _UDUNITS.fullmatch(units):
            # CF knows no NTU, and counts such scales as plain numbers.
            about |= {"units": "1", "reported_units": units, "long_name": f"{about['long_name']} ({units})"}
        elif not units and "flag_masks" not in about:
            about["units"] = "1"
    dataset["time"].attrs |= {"standard_name": "time", "long_name": "time of the pass, UTC", "axis": "T"}
    dataset["time"].attrs["units_metadata"] = "leap_seconds: none"
    dataset["time"].encoding |= {"units": "seconds since 1970-01-01", "calendar": "standard", "dtype": "f8"}
    for axis in ("time", "y", "x"):
        dataset[axis].encoding["_FillValue"] = None
    return dataset.assign_attrs(_global_attributes(series.attrs["waterbody"]))


def _global_attributes(subject: str) -> dict[str, Any]:
    return {
        "Conventions": "CF-1.11",
        "title": f"Water-quality maps of {subject}",
        "source": f"Satellite retrievals by wqscale {__version__}",
        "history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} wqscale export",
        _MARK: 1,
    }


def _identifiers(names: Iterable[str]) -> list[str]:
    """Distinct names in the letters, digits and underscores that CF allows. Attributes keep the originals."""
    taken = {"time": "", "x": "", "y": "", "spatial_ref": ""}
    reserved = len(taken)
    for name in names:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        plain = re.sub(r"\W+", "_", letters).strip("_")[:200]
        unique = plain = plain if plain[:1].isalpha() else f"n_{plain}".rstrip("_")
        count = 1
        while unique.lower() in taken:
            count += 1
            unique = f"{plain}_{count}"
        taken[unique.lower()] = unique
    return list(taken.values())[reserved:]


def _write_zarr(groups: Mapping[str, xr.Dataset], path: Path) -> None:
    for number, (group, dataset) in enumerate(groups.items(), 1):
        # Format 2 is what GDAL, R and netCDF-C all read. Consolidating reads every group: do it once.
        dataset.to_zarr(path, group=group, mode="a", zarr_format=2, consolidated=number == len(groups))


def _write_netcdf(groups: Mapping[str, xr.Dataset], path: Path) -> None:
    import netCDF4

    for dataset in groups.values():
        for variable in dataset.data_vars.values():
            variable.encoding |= {"zlib": True, "complevel": 1, "chunksizes": variable.data.chunksize}
    # Chunks are written whole, and each variable of each group would keep its cache until the end.
    cache = netCDF4.get_chunk_cache()
    netCDF4.set_chunk_cache(1)
    try:
        xr.DataTree.from_dict(groups).to_netcdf(path, engine="netcdf4")
    finally:
        netCDF4.set_chunk_cache(*cache)
