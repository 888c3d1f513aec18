"""What the names of files and layers say: the band, the sensor, and how far a product was processed."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from wqscale.core.errors import InputError
from wqscale.core.sensors import Sensor
from wqscale.imagery.masks import SCHEMES
from wqscale.imagery.settings import ImagerySettings

WAVELENGTH_TOLERANCE = 25

_SENSOR_IN_NAME = {r"^L[CO]0[89]_|^L[89]_OLI": "landsat", r"_3B_(Analytic|udm2)": "superdove"}
_OLDER_LANDSAT = re.compile(r"L[EMT]0[1-7]_|L[57]_E?TM")
_UNCORRECTED = re.compile(
    r"((MSI|_|/)L1C|_L1(TP|GT|GS)|_(TOA|toar?))[_.][^/]*$"
    r"|/T\d\d[A-Z]{3}_\d{8}T\d{6}_B\w\w\.jp2$"  # L2A adds the resolution
    r"|_3B_Analytic(MS)?(?!MS|_SR)[^/]*$"
)
_WATER_BAND = re.compile(r"(rhow|rrs|rhos)_(b?\d+a?)", re.IGNORECASE)
_LAYER_IN_NAME = re.compile(
    r"(?<![a-z0-9])((?:rhow|rrs|rhos)_b?\d+a?|(?:sr_)?b(?:and)?_?\d\d?a?|scl|qa_pixel|udm2|coastal|blue|green|"
    r"red[ _-]?edge(?:[ _-]?\d)?|red|nir[ _-]?(?:0[89]|narrow)|narrow[ _-]?nir|nir|swir[ _-]?(?:16|22|1|2))"
    r"(?:_\d0m)?(?![a-z0-9])",
    re.IGNORECASE,
)
_SYNONYMS = {
    "rededge": "rededge1",
    "rededge4": "nir08",
    "nirnarrow": "nir08",
    "narrownir": "nir08",
    "swir1": "swir16",
    "swir2": "swir22",
}


def sensor_named_by(path: str) -> str | None:
    name = PurePosixPath(path).name
    return next((sensor for pattern, sensor in _SENSOR_IN_NAME.items() if re.search(pattern, name)), None)


def split_layer(stem: str) -> tuple[str, str] | None:
    """The layer that a one-layer file's name states, and the name without it."""
    *_, last = None, *_LAYER_IN_NAME.finditer(stem)
    return None if last is None else (last[1], stem[: last.start()] + stem[last.end() :])


def layer_name(label: str | None, sensor: Sensor) -> str | None:
    """The band or classification that a label such as `B4 (665 nm)`, `Red Edge 1` or `rhow_665` means."""
    if not label:
        return None
    if label.lower() in SCHEMES:
        return label.lower()
    if product := _WATER_BAND.fullmatch(label):
        return nearest_band(float(product[2]), sensor) if product[2].isdigit() else sensor.find(product[2])
    # Words may follow a code. After a colour they make it another band: red edge is not red.
    code = re.match(r"b\d+a?(?=[ ,(_])", label, re.IGNORECASE)
    word = re.sub(r"\(.*|\d{3,}.*|band|[\W_]", "", label.lower())
    return sensor.find(label) or sensor.find(code[0] if code else _SYNONYMS.get(word, word))


def quantity_of(label: str | None) -> str:
    """`rhow`, `rrs` or `rhos`, for a band that a water-specific correction wrote."""
    product = _WATER_BAND.fullmatch(label or "")
    return product[1].lower() if product else ""


def nearest_band(wavelength: float, sensor: Sensor) -> str | None:
    distance, name = min((abs(band.centre - wavelength), band.name) for band in sensor.bands)
    return name if distance <= WAVELENGTH_TOLERANCE else None


def check_product(path: str, labels: Sequence[str | None], sensor: Sensor, settings: ImagerySettings) -> None:
    """Refuse files whose numbers would pass for this sensor's surface reflectance, and are not."""
    if _OLDER_LANDSAT.match(PurePosixPath(path).name) and not isinstance(settings.sensor, dict):
        raise InputError(
            f"{path} is from Landsat 7 or earlier, whose bands differ; leave it out, or declare its `sensor`"
        )
    # Only L1C has the cirrus band.
    has_cirrus = sensor.name == "sentinel-2" and any(label in ("B10", "b10") for label in labels)
    is_corrected = settings.reflectance or any(map(quantity_of, labels))
    if (_UNCORRECTED.search(path) or has_cirrus) and not is_corrected:
        raise InputError(
            f"{path} looks like a top-of-atmosphere product, such as L1C; use surface reflectance (L2A), "
            "or set `reflectance` if its atmosphere has been corrected"
        )
