"""The keys that say how a table of field samples is read."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from wqscale.core.sensors import get_sensor
from wqscale.core.settings import Settings

File = Annotated[str, BeforeValidator(lambda path: str(path) if isinstance(path, PurePath) else path)]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Columns(Settings):
    """The header of each column whose name is not recognised."""

    site: str | None = None
    waterbody: str | None = None
    date: str | None = None
    time: str | None = None
    timezone: str | None = None
    lon: str | None = None
    """Longitude or easting"""
    lat: str | None = None
    """Latitude or northing"""
    depth: str | None = None
    """The depth at which the sample was taken"""
    parameter: str | None = None
    value: str | None = None
    units: str | None = None
    qualifier: str | None = None
    """Holds `<` or `>`, or words such as `not detected`"""
    limit: str | None = None
    """The detection limit"""
    wavelength: str | None = None


class SpectraSettings(Settings):
    """Field spectra. A bare string is the path."""

    path: File | None = None
    """A file of spectra, if they are not in the sample table"""
    sheet: str | None = None
    quantity: Annotated[Literal["rrs", "reflectance"] | None, AnyCase] = None
    """What the numbers are, if the headers don't say: Rrs in 1/sr, or water reflectance (pi x Rrs)"""
    rho: float = Field(default=0.028, ge=0, le=0.2)
    """The share of the sky's radiance that the surface reflects"""
    response: File | None = None
    """A file of the bands' spectral responses"""

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | PurePath) else given


class TableSettings(Settings):
    columns: Columns = Field(default_factory=Columns)
    sites: File | None = None
    """A table or point layer that gives each site's coordinates"""
    crs: str | None = None
    """Of the coordinates, if they are not WGS 84 degrees"""
    sheet: str | None = None
    """The one sheet of a workbook, or layer of a GeoPackage, to read"""
    timezone: str | None = None
    """Of clock times that name none: `Europe/Zurich` or `UTC+8`"""
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, AnyCase] = None
    """For dates such as 03/04/2021, if no other date settles it"""
    decimal: Literal[".", ","] | None = None
    """For numbers such as 1,234, if no other number settles it"""
    encoding: str | None = None
    """Of text files that are not in UTF-8, UTF-16, GB18030 or Windows-1252"""
    max_depth: float = Field(default=2.0, ge=0)
    """Samples from deeper than this, in m, are not used"""
    spectra: SpectraSettings = Field(default_factory=SpectraSettings)
    sensor: Any = None
    """Whose bands the table holds, or its spectra become. Default: the imagery's, else Sentinel-2"""

    @field_validator("sensor")
    @classmethod
    def _known_sensor(cls, sensor: Any) -> Any:
        get_sensor(sensor)
        return sensor

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(
                f"{encoding!r} is no encoding; give one such as gb18030 or windows-1251"
            ) from None
        return encoding

    @field_validator("crs", mode="before")
    @classmethod
    def _crs_as_text(cls, crs: Any) -> Any:
        return crs if isinstance(crs, str | Mapping | list) else str(crs)
