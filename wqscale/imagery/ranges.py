"""A file on a web server, read by ranges."""

import io
from functools import cache

import requests
from requests.adapters import HTTPAdapter

from wqscale.core.resources import forget_on_fork
from wqscale.imagery.access import CONNECT_SECONDS, SILENT_SECONDS

HEADER_BYTES = 32 << 10
"""Holds the whole header of a Cloud-Optimized GeoTIFF of a Sentinel-2 tile."""


@cache
def _session() -> requests.Session:
    session = requests.Session()
    session.headers["Accept-Encoding"] = "identity"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=128))
    return session


forget_on_fork(_session)


class RemoteFile(io.RawIOBase):
    def __init__(self, link: str) -> None:
        # Once for the file: finding its proxy, login and certificates costs more than a request.
        self._request = _session().prepare_request(requests.Request("GET", link))
        self._settings = _session().merge_environment_settings(link, {}, True, None, None)
        self._header, self._size = self._fetch(0, HEADER_BYTES)
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        start, stop = self._position, self._size if size < 0 else min(self._position + size, self._size)
        self._position = stop
        return self._header[start:stop] if stop <= len(self._header) else self._fetch(start, stop)[0]

    def readinto(self, buffer: memoryview, /) -> int:  # type: ignore[override]
        content = self.read(memoryview(buffer).nbytes)
        memoryview(buffer).cast("B")[: len(content)] = content
        return len(content)

    def _fetch(self, start: int, stop: int) -> tuple[bytes, int]:
        """Those bytes, and the size of the whole file."""
        request = self._request.copy()
        request.headers["Range"] = f"bytes={start}-{stop - 1}"
        with _session().send(
            request, timeout=(CONNECT_SECONDS, SILENT_SECONDS), **self._settings
        ) as response:
            answered = response.headers.get("Content-Range", "")
            if response.status_code != 206 or not answered.startswith(f"bytes {start}-"):
                raise OSError(f"the server answered a range with status {response.status_code}")
            return response.raw.read(), int(answered.rpartition("/")[2])
