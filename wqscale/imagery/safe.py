"""Sentinel-2 L2A as ESA ships it: a .SAFE folder, or its zip."""

import re
import zipfile
from pathlib import Path
from statistics import fmean
from typing import Any
from xml.etree import ElementTree

from wqscale.core.errors import InputError, ReadError
from wqscale.imagery.rasters import file_version

_BAND_IDS = ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12")


def is_product(path: str) -> bool:
    return path.lower().endswith((".safe", ".zip"))


def item_from_product(path: str) -> dict[str, Any]:
    """The product's metadata as a STAC item, so that it is read like any other."""
    try:
        if path.lower().endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                inner = archive.namelist()[0].partition("/")[0]
                return _item(
                    zipfile.Path(archive, f"{inner}/"), f"/vsizip/{path}/{inner}", file_version(path)
                )
        return _item(Path(path), path, None)
    except (FileNotFoundError, StopIteration, IndexError):
        raise InputError(
            f"{path} is not a Sentinel-2 L2A product: it lacks MTD_MSIL2A.xml or a granule; "
            "leave it out, and for an L1C product download its L2A"
        ) from None
    except (zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ReadError(f"cannot read {path}: {error}") from None


def _item(folder: Any, location: str, version: str | None) -> dict[str, Any]:
    product = ElementTree.fromstring((folder / "MTD_MSIL2A.xml").read_bytes())
    granule_folder = next(child for child in (folder / "GRANULE").iterdir() if child.is_dir())
    granule = ElementTree.fromstring((granule_folder / "MTD_TL.xml").read_bytes())
    quantum = _number(product, "BOA_QUANTIFICATION_VALUE")
    offsets = {
        _BAND_IDS[int(e.attrib["band_id"])]: float(e.text or 0) for e in product.iter("BOA_ADD_OFFSET")
    }
    assets = {}
    for file in product.iter("IMAGE_FILE"):
        if named := re.search(r"_(B\w\w|SCL)_(\d0)m$", file.text or ""):
            band, metres = named.groups()
            size = f"Size[@resolution='{metres}']"
            corner = f"Geoposition[@resolution='{metres}']"
            west, north = _number(granule, f"{corner}/ULX"), _number(granule, f"{corner}/ULY")
            assets[f"{band}_{metres}m"] = {
                "href": f"{location}/{file.text}.jp2",
                "proj:shape": [int(_number(granule, f"{size}/{axis}")) for axis in ("NROWS", "NCOLS")],
                "proj:transform": [int(metres), 0, west, 0, -int(metres), north],
                "raster:scale": 1 / quantum,
                "raster:offset": offsets.get(band, 0) / quantum,
                "file:checksum": version,
            }
    name = product.findtext(".//PRODUCT_URI", "")
    properties = {
        "datetime": granule.findtext(".//SENSING_TIME"),
        "platform": product.findtext(".//SPACECRAFT_NAME"),
        "proj:code": granule.findtext(".//HORIZONTAL_CS_CODE"),
        "eo:cloud_cover": _number(product, "Cloud_Coverage_Assessment"),
        "s2:product_uri": name,
        "s2:processing_baseline": product.findtext(".//PROCESSING_BASELINE"),
        "s2:generation_time": product.findtext(".//GENERATION_TIME"),
        "s2:mean_solar_zenith": _number(granule, "Mean_Sun_Angle/ZENITH_ANGLE"),
        "view:sun_azimuth": _number(granule, "Mean_Sun_Angle/AZIMUTH_ANGLE"),
        "view:incidence_angle": _number(granule, "Mean_Viewing_Incidence_Angle/ZENITH_ANGLE"),
        "view:azimuth": _number(granule, "Mean_Viewing_Incidence_Angle[@bandId='4']/AZIMUTH_ANGLE"),
    }
    return {"id": name.removesuffix(".SAFE"), "properties": properties, "assets": assets}


def _number(document: ElementTree.Element, path: str) -> float:
    """The element's number; the mean, where each band has its own."""
    values = [float(element.text or "nan") for element in document.iterfind(f".//{path}")]
    if not values:
        raise ElementTree.ParseError(f"its metadata lacks {path}")
    return fmean(values)
