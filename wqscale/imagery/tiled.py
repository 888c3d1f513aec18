"""The quick way into the usual file: a tiled GeoTIFF of one layer, on a disk or a web server.

tifffile decodes a block in about half of GDAL's time, and a header takes one request where GDAL makes two.
"""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.windows import Window

from wqscale.core.errors import ReadError
from wqscale.imagery.access import direct_link, redacted

if TYPE_CHECKING:
    from tifffile import TiffPage

CACHED_BYTES = 32 << 20
"""For each file: sixteen of the providers' blocks, which is as far as a task's neighbours reach."""
AHEAD_BYTES = 48 << 20
"""For each file, as stored. Only at a coarse `resolution` does a task reach so far: over whole tiles."""
BRIDGED_BYTES = 64 << 10
"""Blocks this close together are fetched as one range."""

_LOSSLESS = ("ADOBE_DEFLATE", "DEFLATE", "ZSTD", "LZW")
_PIXEL_IS_POINT = 2

# It objects to the usual nodata of floats, which is read here from the tag itself.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class DamagedBlock(ReadError):
    """It fails its checksum. GDAL would take some such blocks for pixels."""


class TiledFile:
    """Answers as a rasterio dataset does. It raises for a file of any other kind."""

    def __init__(self, href: str) -> None:
        from tifffile import TiffFile

        self._href, self._file = href, _open(href)
        try:
            self._page = page = TiffFile(self._file, name="").pages.first
            _check_layout(page)
            self.transform = _transform(page)
            stated = page.tags.valueof("GDAL_NODATA")
            self.nodata = None if stated is None else float(stated)
        except BaseException:
            self.close()
            raise
        self.shape = page.imagelength, page.imagewidth
        self._fetched: dict[int, Any] = {}
        self._decoded: dict[int, NDArray[Any]] = {}

    def close(self) -> None:
        self._file.close()

    def read(self, layers: Any, window: Window) -> NDArray[Any]:
        if layers not in (1, None):
            raise IndexError("the file has one layer")
        values = np.empty((window.height, window.width), self._page.dtype)
        indexes = self._indexes(window)
        self._fetch(indexes)
        # Those that are decoded come first, before the others push them out.
        for index in sorted(indexes, key=self._fetched.__contains__):
            row, col = divmod(index, self._page.chunked[1])
            down = window.row_off - row * self._page.tilelength
            across = window.col_off - col * self._page.tilewidth
            part = self._block(index)[
                max(down, 0) : down + window.height, max(across, 0) : across + window.width
            ]
            values[max(-down, 0) :, max(-across, 0) :][: part.shape[0], : part.shape[1]] = part
        return values if layers == 1 else values[np.newaxis]

    def fetch(self, *windows: Window) -> None:
        """Get the bytes that reading `windows` takes, up to `AHEAD_BYTES`."""
        indexes = dict.fromkeys(index for window in windows for index in self._indexes(window))
        totals = accumulate(self._page.databytecounts[index] for index in indexes)
        self._fetch(index for index, total in zip(indexes, totals, strict=True) if total <= AHEAD_BYTES)

    def _fetch(self, indexes: Iterable[int]) -> None:
        """In as few ranges as may be."""
        starts, sizes = self._page.dataoffsets, self._page.databytecounts
        missing = {index for index in indexes if index not in self._decoded and index not in self._fetched}
        runs: list[list[int]] = []
        for index in sorted(filter(sizes.__getitem__, missing), key=starts.__getitem__):
            if runs and starts[index] - starts[runs[-1][-1]] - sizes[runs[-1][-1]] <= BRIDGED_BYTES:
                runs[-1].append(index)
            else:
                runs.append([index])
        for run in runs:
            first = self._file.seek(starts[run[0]])
            length = starts[run[-1]] + sizes[run[-1]] - first
            stored = memoryview(self._file.read(length))
            if len(stored) != length:
                raise OSError("the file, or the server's answer, is not of the stated length")
            self._fetched |= {index: stored[starts[index] - first :][: sizes[index]] for index in run}

    def _indexes(self, window: Window) -> list[int]:
        page, ((top, bottom), (left, right)) = self._page, window.toranges()
        if min(top, left) < 0 or bottom > page.imagelength or right > page.imagewidth:
            raise IndexError("the window reaches beyond the file")
        rows = range(top // page.tilelength, (bottom - 1) // page.tilelength + 1)
        cols = range(left // page.tilewidth, (right - 1) // page.tilewidth + 1)
        return [row * page.chunked[1] + col for row in rows for col in cols]

    def _block(self, index: int) -> NDArray[Any]:
        if not self._page.databytecounts[index]:
            return self._unwritten_block()
        block = self._decoded.pop(index) if index in self._decoded else self._decode(index)
        self._decoded[index] = block  # the last to be dropped
        if len(self._decoded) > max(CACHED_BYTES // block.nbytes, 1):
            del self._decoded[next(iter(self._decoded))]
        return block

    def _decode(self, index: int) -> NDArray[Any]:
        from imagecodecs import DeflateError

        for _attempt in range(2):  # it may have been damaged only on its way here
            self._fetch([index])
            with suppress(DeflateError):
                block, _, _ = self._page.decode(self._fetched.pop(index), index)
                return np.asarray(block).reshape(self._page.chunks)
        raise DamagedBlock(f"cannot read {redacted(self._href)}: it is damaged")

    def _unwritten_block(self) -> NDArray[Any]:
        blank = np.array(self.nodata or 0, self._page.dtype)
        if not np.array_equal(np.float32(blank), np.float32(self.nodata or 0), equal_nan=True):
            raise ValueError("the file's type cannot hold its nodata")
        return np.broadcast_to(blank, self._page.chunks)


def _open(href: str) -> BinaryIO:
    if not href.partition("?")[0].lower().endswith((".tif", ".tiff")) or os.path.exists(f"{href}.aux.xml"):
        raise ValueError("not a GeoTIFF that speaks for itself")
    if link := direct_link(href):
        from wqscale.imagery.ranges import RemoteFile

        return RemoteFile(link)  # type: ignore[return-value]
    return open(href, "rb")


def _check_layout(page: "TiffPage") -> None:
    is_packed = page.dtype == np.uint16 and page.predictor == 1
    has_whole_bytes = page.dtype is not None and page.bitspersample == 8 * page.dtype.itemsize
    is_lossless = getattr(page.compression, "name", None) in _LOSSLESS
    if not (page.is_tiled and page.ndim == 2 and is_lossless and (has_whole_bytes or is_packed)):
        raise ValueError("not one layer in losslessly compressed tiles")


def _transform(page: "TiffPage") -> Affine:
    stated = page.geotiff_tags or {}
    (dx, dy, _), (col, row, _, x, y, _) = stated["ModelPixelScale"], stated["ModelTiepoint"]
    shift = 0.5 if stated.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT else 0
    return Affine(dx, 0, x - (col + shift) * dx, 0, -dy, y + (row + shift) * dy)
