"""Sensors as tables of bands."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from wqscale.core.errors import InputError, unknown

# STAC's common band names, as (centre, farthest acceptable distance) in nm. Formulas are written in
# these, so that one formula serves every sensor that has bands near enough.
ROLES = {
    "coastal": (443, 15),
    "blue": (490, 30),
    "green": (560, 25),
    "red": (665, 25),
    "rededge1": (705, 12),
    "rededge2": (740, 15),
    "rededge3": (783, 15),
    "nir": (835, 45),
    "nir08": (865, 35),
    "nir09": (945, 15),
    "swir16": (1610, 60),
    "swir22": (2190, 80),
}


@dataclass(frozen=True)
class Band:
    name: str
    centre: float
    """nm"""
    width: float
    """Full width at half maximum, nm"""


@dataclass(frozen=True)
class Sensor:
    name: str
    bands: tuple[Band, ...]
    resolution: float
    """Of the finest band, m"""

    @cached_property
    def band_names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The band that plays each role that this sensor can fill."""
        roles = {}
        for role, (centre, tolerance) in ROLES.items():
            distance, name = min((abs(band.centre - centre), band.name) for band in self.bands)
            if distance <= tolerance:
                roles[role] = name
        return roles

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return self.roles | {_spelling(name): name for name in self.band_names}

    def find(self, name: object) -> str | None:
        """The band meant by `B04`, `b4`, `SR_B4` or `red`; None when it names no band."""
        return self._spellings.get(_spelling(str(name)))

    def band(self, name: str) -> Band:
        found = self.find(name)
        if found is None:
            raise unknown(f"{self.name} band", name, self.band_names)
        return self.bands[self.band_names.index(found)]

    def locate(self, names: Iterable[Any]) -> dict[str, Any]:
        """Which of `names`, such as a table's columns, holds each band; in the sensor's order."""
        # Band codes come last and so win: a column called `red` may be a target beside B04.
        ranked = sorted(names, key=lambda name: (_spelling(str(name)) not in ROLES, name in self.band_names))
        found = {self.find(name): name for name in ranked}
        return {band: found[band] for band in self.band_names if band in found}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"bands": {band.name: [band.centre, band.width] for band in self.bands}}


def _spelling(name: str) -> str:
    return re.sub(r"^(?:sr_)?b(?:and)?[ _]?0*(\d+a?)$", r"b\1", name.strip().lower())


def _numbered(centres: Iterable[float], widths: Iterable[float]) -> tuple[Band, ...]:
    pairs = zip(centres, widths, strict=True)
    return tuple(Band(f"B{number:02}", centre, width) for number, (centre, width) in enumerate(pairs, 1))


# fmt: off
_OHS_2 = (466, 480, 500, 520, 536, 550, 566, 580, 596, 610, 626, 640, 656, 670, 686, 700,
          716, 730, 746, 760, 776, 790, 806, 820, 836, 850, 866, 880, 896, 910, 926, 940)
_OHS_3 = (443, 466, 490, 500, 510, 531, 550, 560, 580, 596, 620, 640, 665, 670, 686, 700,
          709, 730, 746, 760, 776, 780, 806, 820, 833, 850, 865, 880, 896, 910, 926, 940)
_MSI = (
    *_numbered((443, 492, 560, 665, 704, 740, 783, 833), (21, 66, 36, 31, 15, 15, 20, 106)),
    Band("B8A", 865, 21), Band("B09", 945, 20), Band("B11", 1614, 91), Band("B12", 2202, 175),
)
_OLI = _numbered((443, 482, 561, 655, 865, 1609, 2201), (16, 60, 57, 37, 28, 85, 187))
_SUPERDOVE = _numbered((442, 490, 531, 565, 610, 665, 705, 865), (21, 50, 36, 36, 20, 30, 16, 40))
# fmt: on

SENSORS = {
    sensor.name: sensor
    for sensor in (
        Sensor("sentinel-2", _MSI, 10),
        Sensor("landsat", _OLI, 30),
        Sensor("superdove", _SUPERDOVE, 3),
        Sensor("zhuhai-1", _numbered(_OHS_2, [10] * 32), 10),
        Sensor("zhuhai-1-ohs3", _numbered(_OHS_3, [10] * 32), 10),
    )
}
_OTHER_NAMES = {
    "s2": "sentinel-2",
    "sentinel2": "sentinel-2",
    "landsat-8": "landsat",
    "landsat-9": "landsat",
    "planetscope": "superdove",
    "ohs": "zhuhai-1",
}

SensorLike = str | Mapping[str, Any] | Sensor


def get_sensor(sensor: SensorLike | None = None) -> Sensor:
    """A built-in sensor by name (Sentinel-2 for None), or one declared as `Sensor.to_dict` writes it."""
    if isinstance(sensor, Sensor):
        return sensor
    if isinstance(sensor, Mapping):
        return _declared(sensor)
    name = re.sub(r"[ _]", "-", str(sensor or "sentinel-2").strip().lower())
    name = _OTHER_NAMES.get(name, name)
    if name not in SENSORS:
        raise unknown("sensor", sensor, SENSORS)
    return SENSORS[name]


def _declared(table: Mapping[str, Any]) -> Sensor:
    try:
        bands = tuple(
            Band(str(name), float(centre), float(width)) for name, (centre, width) in table["bands"].items()
        )
        sensor = Sensor(str(table["name"]), bands, float(table["resolution"]))
    except (KeyError, TypeError, ValueError, AttributeError):
        bands = ()
    if not bands or not all(band.name.isidentifier() and band.centre > band.width > 0 for band in bands):
        raise InputError(
            "declare a sensor with its resolution in m, and each band's centre and width in nm: "
            "{name: my-camera, resolution: 5, bands: {B01: [490, 50], B02: [560, 35]}}"
        )
    return sensor
