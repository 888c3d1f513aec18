"""The quick way into the usual file: a tiled GeoTIFF of one layer, on a disk or a web server.

tifffile decodes a block in about half of GDAL's time, and a header takes one request where GDAL makes two.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.windows import Window
from tifffile import COMPRESSION, TiffFile, TiffPage

from wqscale.core.errors import ReadError
from wqscale.imagery.access import direct_link, redacted

CACHED_BYTES = 32 << 20
"""For each file: sixteen of the providers' blocks, which is as far as a task's neighbours reach."""
BRIDGED_BYTES = 64 << 10
"""Blocks this close together are fetched as one range."""

_LOSSLESS = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.ZSTD, COMPRESSION.LZW)
_PIXEL_IS_POINT = 2

# It objects to the usual nodata of floats, which is read here from the tag itself.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class DamagedBlock(ReadError):
    """It fails its checksum. GDAL would take some such blocks for pixels."""


class TiledFile:
    """Answers as a rasterio dataset does. It raises for a file of any other kind."""

    def __init__(self, href: str) -> None:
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
        self._blocks: dict[int, NDArray[Any]] = {}

    def close(self) -> None:
        self._file.close()

    def read(self, layers: Any, window: Window) -> NDArray[Any]:
        page, ((top, bottom), (left, right)) = self._page, window.toranges()
        if (
            layers not in (1, [1], None)
            or min(top, left) < 0
            or bottom > self.shape[0]
            or right > self.shape[1]
        ):
            raise IndexError("the file has no such layer or window")
        height, width = page.chunks
        rows = range(top // height, (bottom - 1) // height + 1)
        cols = range(left // width, (right - 1) // width + 1)
        values = np.empty((window.height, window.width), page.dtype)
        for index, block in self._decoded(row * page.chunked[1] + col for row, col in product(rows, cols)):
            row, col = divmod(index, page.chunked[1])
            down, across = top - row * height, left - col * width
            part = block[max(down, 0) : down + window.height, max(across, 0) : across + window.width]
            values[max(-down, 0) :, max(-across, 0) :][: part.shape[0], : part.shape[1]] = part
        return values if layers == 1 else values[np.newaxis]

    def _decoded(self, indexes: Iterable[int]) -> Iterator[tuple[int, NDArray[Any]]]:
        page, missing = self._page, []
        for index in indexes:
            if not page.databytecounts[index]:
                yield index, np.broadcast_to(np.array(self.nodata or 0, page.dtype), page.chunks)
            elif index in self._blocks:
                self._blocks[index] = self._blocks.pop(index)  # the last to be dropped
                yield index, self._blocks[index]
            else:
                missing.append(index)
        for index, stored in self._fetched(missing):
            block = self._blocks[index] = self._decode(stored, index)
            if len(self._blocks) * block.nbytes > CACHED_BYTES:
                del self._blocks[next(iter(self._blocks))]
            yield index, block

    def _decode(self, stored: Any, index: int) -> NDArray[Any]:
        try:
            return np.asarray(self._page.decode(stored, index)[0]).reshape(self._page.chunks)
        except imagecodecs.DeflateError:
            raise DamagedBlock(redacted(f"cannot read {self._href}: it is damaged or cut short")) from None

    def _fetched(self, indexes: list[int]) -> Iterator[tuple[int, Any]]:
        starts, sizes = self._page.dataoffsets, self._page.databytecounts
        runs: list[list[int]] = []
        for index in sorted(indexes, key=starts.__getitem__):
            if runs and starts[index] - starts[runs[-1][-1]] - sizes[runs[-1][-1]] <= BRIDGED_BYTES:
                runs[-1].append(index)
            else:
                runs.append([index])
        for run in runs:
            first = self._file.seek(starts[run[0]])
            stored = memoryview(self._file.read(starts[run[-1]] + sizes[run[-1]] - first))
            yield from ((index, stored[starts[index] - first :][: sizes[index]]) for index in run)


def _open(href: str) -> BinaryIO:
    if not href.partition("?")[0].lower().endswith((".tif", ".tiff")) or os.path.exists(f"{href}.aux.xml"):
        raise ValueError("not a GeoTIFF that speaks for itself")
    if link := direct_link(href):
        from wqscale.imagery.ranges import RemoteFile

        return RemoteFile(link)  # type: ignore[return-value]
    return open(href, "rb")


def _check_layout(page: TiffPage) -> None:
    is_packed = page.dtype == np.uint16 and page.predictor == 1
    has_whole_bytes = page.dtype is not None and page.bitspersample == 8 * page.dtype.itemsize
    if not (
        page.is_tiled and page.ndim == 2 and page.compression in _LOSSLESS and (has_whole_bytes or is_packed)
    ):
        raise ValueError("not one layer in losslessly compressed tiles")


def _transform(page: TiffPage) -> Affine:
    stated = page.geotiff_tags or {}
    (dx, dy, _), (col, row, _, x, y, _) = stated["ModelPixelScale"], stated["ModelTiepoint"]
    shift = 0.5 if stated.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT else 0
    return Affine(dx, 0, x - (col + shift) * dx, 0, -dy, y + (row + shift) * dy)
