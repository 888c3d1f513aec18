"""North-up pixel grids."""

import math
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from affine import Affine
    from pyproj import Transformer

LONLAT = "EPSG:4326"
Bounds = tuple[float, float, float, float]
_SLACK = 1e-6  # of a pixel: coordinates that went through text are rarely exact


class Grid(NamedTuple):
    """Pixels of `dx` by `dy` map units, from the outer corner (`west`, `north`)."""

    crs: str
    west: float
    north: float
    dx: float
    dy: float
    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> Bounds:
        return self.west, self.north - self.height * self.dy, self.west + self.width * self.dx, self.north

    @property
    def transform(self) -> "Affine":
        from affine import Affine

        return Affine(self.dx, 0, self.west, 0, -self.dy, self.north)

    @property
    def metres(self) -> float:
        """The height of a pixel on the ground."""
        return self.dy * _metres_per_unit(self.crs)

    def window(self, row: int, col: int, height: int, width: int) -> Self:
        """The same lattice over other pixels, which may lie beyond this grid."""
        west, north = self.west + int(col) * self.dx, self.north - int(row) * self.dy
        return self._replace(west=west, north=north, width=int(width), height=int(height))

    def padded(self, pixels: int) -> Self:
        return self.window(-pixels, -pixels, self.height + 2 * pixels, self.width + 2 * pixels)

    def spanning(self, rows: NDArray[np.intp], cols: NDArray[np.intp]) -> Self:
        """The smallest window that holds these rows and columns."""
        top, left = rows.min(), cols.min()
        return self.window(top, left, rows.max() - top + 1, cols.max() - left + 1)

    def covering(self, bounds: Bounds) -> Self:
        """The smallest window of this lattice that holds `bounds`."""
        west, south, east, north = bounds
        col = math.floor((west - self.west) / self.dx + _SLACK)
        row = math.floor((self.north - north) / self.dy + _SLACK)
        width = math.ceil((east - self.west) / self.dx - _SLACK) - col
        height = math.ceil((self.north - south) / self.dy - _SLACK) - row
        return self.window(row, col, max(height, 1), max(width, 1))

    def offset_in(self, other: "Grid") -> tuple[int, int]:
        """The row and column of this grid's corner in another of the same lattice."""
        return round((other.north - self.north) / other.dy), round((self.west - other.west) / other.dx)

    def slices_in(self, other: "Grid") -> tuple[slice, slice]:
        row, col = self.offset_in(other)
        return slice(row, row + self.height), slice(col, col + self.width)

    def overlap(self, other: "Grid") -> Self | None:
        """The pixels shared with another grid of the same lattice."""
        row, col = other.offset_in(self)
        top, left = max(row, 0), max(col, 0)
        bottom, right = min(row + other.height, self.height), min(col + other.width, self.width)
        return self.window(top, left, bottom - top, right - left) if top < bottom and left < right else None

    def blocks(self, size: int, anchor: "Grid") -> Iterator[Self]:
        """This grid, cut along the lines that cut `anchor` into squares of `size`."""
        top, left = self.offset_in(anchor)
        for row in range(-(top % size), self.height, size):
            for col in range(-(left % size), self.width, size):
                if block := self.overlap(self.window(row, col, size, size)):
                    yield block

    def square_of(self, row: int, col: int, size: int, anchor: "Grid") -> tuple[int, int]:
        """Which of the squares of `size` pixels, counted from the corner of `anchor`, holds a pixel."""
        top, left = self.pixels(anchor.west, anchor.north)
        return int(row - top) // size, int(col - left) // size

    def centres(self, rows: Any, cols: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The map coordinates (x, y) of pixel centres."""
        return self.west + (cols + 0.5) * self.dx, self.north - (rows + 0.5) * self.dy

    def pixels(self, x: Any, y: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows and columns that hold map coordinates."""
        rows, cols = (self.north - y) / self.dy, (x - self.west) / self.dx
        return np.floor(rows + _SLACK).astype(np.intp), np.floor(cols + _SLACK).astype(np.intp)

    def bounds_in(self, crs: str) -> Bounds:
        return self.bounds if crs == self.crs else transformer(self.crs, crs).transform_bounds(*self.bounds)


@cache
def transformer(source: str, destination: str) -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(source, destination, always_xy=True)


def to_lonlat(crs: str, x: Any, y: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return transformer(crs, LONLAT).transform(x, y)


@cache
def _metres_per_unit(crs: str) -> float:
    from pyproj import CRS

    system = CRS(crs)
    return 111_320.0 if system.is_geographic else system.axis_info[0].unit_conversion_factor
