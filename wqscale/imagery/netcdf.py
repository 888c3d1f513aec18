"""The bands of a NetCDF file, as links that GDAL opens."""

import threading

from wqscale.core.errors import InputError, require
from wqscale.core.sensors import Sensor
from wqscale.imagery.access import TOP_DOWN_NETCDF
from wqscale.imagery.naming import layer_name
from wqscale.imagery.reader import Reader, crs_name

_LIBRARY = threading.Lock()  # the netCDF library serves one thread at a time


def band_links(path: str, sensor: Sensor) -> dict[str, str]:
    """An href for each variable that is named as a band."""
    with Reader() as reader:
        names = [name.rpartition(":")[2] for name in reader.use(path, lambda file: file.subdatasets)]
        links = {name: f'NETCDF:"{path}":{name}' for name in names if layer_name(name, sensor)}
        if not links:
            raise InputError(f"{path} has no variables named as bands, such as B04, rhow_665 or Rrs_B4")
        steps, crs = reader.use(next(iter(links.values())), lambda file: (file.count, file.crs))
    if steps > 1:
        raise InputError(f"{path} holds {steps} times or levels of each band; save one file for each pass")
    if crs is None and (placing := _snap_placing(path)):
        return {
            name: f"{TOP_DOWN_NETCDF}{link.removeprefix('NETCDF:')}?{placing}" for name, link in links.items()
        }
    return links


def _snap_placing(path: str) -> str | None:
    """SNAP, and so C2RCC, keeps the CRS and the image-to-map matrix where GDAL does not look."""
    with _LIBRARY, require("netCDF4", "export").Dataset(path) as file:
        stated = file["crs"].__dict__ if "crs" in file.variables else {}
    if not {"wkt", "i2m"} <= set(stated):
        return None
    dx, shear_y, shear_x, dy, west, north = map(float, stated["i2m"].split(","))
    return f"a_srs={crs_name(stated['wkt'])}&a_gt={west},{dx},{shear_x},{north},{shear_y},{dy}"
