"""How each kind of link is opened. Credentials are looked up at the moment of reading, and go no further."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rasterio.env import get_gdal_config

from wqscale.core.errors import InputError, require
from wqscale.core.files import is_remote

TOP_DOWN_NETCDF = "vrt://NETCDF:"
"""Starts the link to a variable with no y axis, which GDAL would otherwise turn upside down."""

CONNECT_SECONDS, SILENT_SECONDS = 30, 60

_REMOTE_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_HTTP_CONNECTTIMEOUT": str(CONNECT_SECONDS),
    "GDAL_HTTP_LOW_SPEED_TIME": str(SILENT_SECONDS),
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MAX_RETRY": "2",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
}
_GDAL_ACCESS_SETTINGS = {
    "GDAL_HTTPS_PROXY",
    *(f"GDAL_HTTP_{name}" for name in ("PROXY", "AUTH", "USERPWD", "HEADERS", "HEADER_FILE", "COOKIEFILE")),
}


def _planetary_computer(href: str, renew: bool) -> str:
    sas = require("planetary_computer.sas", "planetary-computer")
    if renew:
        sas.TOKEN_CACHE.clear()
    return str(sas.sign_url(href.partition("?")[0]))


@dataclass(frozen=True)
class Store:
    pattern: str
    sign: Callable[[str, bool], str] | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    keys: str | None = None
    """Whose S3 keys it needs."""
    connections: int | None = None


STORES = (
    Store(r"https://(sentinel2l2a\d*|landsateuwest)\.blob\.core\.windows\.net/", sign=_planetary_computer),
    Store(
        "s3://eodata/",
        options={
            "AWS_S3_ENDPOINT": "eodata.dataspace.copernicus.eu",
            "AWS_VIRTUAL_HOSTING": "FALSE",
            "AWS_HTTPS": "YES",
        },
        keys="Copernicus Data Space",
        connections=4,
    ),
    Store(
        "s3://usgs-landsat/",
        options={"AWS_REQUEST_PAYER": "requester", "AWS_REGION": "us-west-2"},
        keys="AWS (the requester pays for this bucket)",
    ),
    Store(TOP_DOWN_NETCDF, options={"GDAL_NETCDF_BOTTOMUP": "NO"}),
    Store(""),
)


def store_of(href: str) -> Store:
    return next(store for store in STORES if re.match(store.pattern, href))


def allows_overlap(href: str) -> bool:
    """Whether reading it means waiting on a server that will take several requests at once."""
    return is_remote(href) and not store_of(href).connections


def direct_link(href: str) -> str | None:
    """The signed web link of a file that may be fetched without GDAL; None if it may not."""
    # A proxy or a login that was given to GDAL must not be bypassed.
    if not href.startswith(("http://", "https://")) or any(map(get_gdal_config, _GDAL_ACCESS_SETTINGS)):
        return None
    store = store_of(href)
    return store.sign(href, False) if store.sign else href


def for_gdal(href: str, *, retry: bool = False) -> tuple[str, dict[str, str]]:
    """The path and configuration with which GDAL opens `href`."""
    if not is_remote(href):
        return href, {}
    store = store_of(href)
    if store.keys and not {"AWS_ACCESS_KEY_ID", "AWS_PROFILE"} & set(os.environ):
        raise InputError(
            f"these scenes need S3 keys for {store.keys}; "
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY wherever the workers run"
        )
    link = store.sign(href, retry) if store.sign else href
    options = dict(_REMOTE_OPTIONS)
    if link.startswith("s3://"):
        path = f"/vsis3/{link.removeprefix('s3://')}"
        options |= _own_endpoint()
    else:
        path = f"/vsicurl/{link}" if link.startswith("http") else link
    if "Signature=" in link:
        options["CPL_VSIL_CURL_USE_HEAD"] = "NO"  # a presigned link is good for GET alone
    if retry:
        options["CPL_VSIL_CURL_NON_CACHED"] = path  # GDAL remembers failed opens and truncated bodies
    return path, options | dict(store.options)


def _own_endpoint() -> dict[str, str]:
    """GDAL's spelling of AWS_ENDPOINT_URL, so that one variable serves reading and writing."""
    endpoint = urlsplit(os.environ.get("AWS_ENDPOINT_URL", ""))
    if not endpoint.netloc:
        return {}
    secure = "YES" if endpoint.scheme == "https" else "NO"
    return {"AWS_S3_ENDPOINT": endpoint.netloc, "AWS_HTTPS": secure, "AWS_VIRTUAL_HOSTING": "FALSE"}


def redacted(text: object) -> str:
    """Text without the query strings and passwords of its links, which is where secrets are."""
    return re.sub(r"\?[^\s'\"]*=[^\s'\",]*|(?<=://)[^/\s@]+@", "", str(text))


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


for _name in (
    *("rasterio._base", "rasterio._env", "rasterio._err", "rasterio.env"),
    *("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"),
):
    logging.getLogger(_name).addFilter(_redact_record)
