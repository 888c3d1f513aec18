"""Where chosen pixels lie in a source raster: listed one by one, or by row and column."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wqscale.core.grid import Grid

Index = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Lookup(Protocol):
    @property
    def window(self) -> Grid:
        """The part of the source that is needed."""

    @property
    def beyond(self) -> Mask | None:
        """Where samples fall off the source; None if nowhere."""

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        """From the window's values, `(sample, pixel)`. A pixel coarser than the source has several."""


@dataclass(frozen=True)
class _Listed:
    window: Grid
    beyond: Mask | None
    positions: Index

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.take(self.positions)


@dataclass(frozen=True)
class _ByAxis:
    window: Grid
    beyond: Mask | None
    rows: Index
    cols: Index
    mask: Mask

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        across = [_along(values, cols, 1) for cols in self.cols]
        return _stacked([_along(part, rows, 0)[self.mask] for rows in self.rows for part in across])


def listed(source: Grid, rows: list[Index], cols: list[Index]) -> Lookup | None:
    """From the row and the column in `source` of each sample of each pixel. None if none lies on it."""
    if not (found := _windowed(source, _stacked(rows), _stacked(cols))):
        return None
    window, down, across, off = found
    down *= window.width
    down += across
    return _Listed(window, off and off[0] | off[1], down)


def by_axis(source: Grid, rows: list[Index], cols: list[Index], mask: Mask) -> Lookup | None:
    """From the rows and columns in `source` of the samples of each row and column of `mask`."""
    if not (found := _windowed(source, _stacked(rows), _stacked(cols))):
        return None
    window, down, across, off = found
    beyond = off and _stacked([(row[:, np.newaxis] | col)[mask] for row in off[0] for col in off[1]])
    return _ByAxis(window, beyond, down, across, mask)


def _windowed(source: Grid, rows: Index, cols: Index) -> tuple[Grid, Index, Index, Any] | None:
    """The part of `source` that they reach, the two counted from its corner, and which of each are off it."""
    reach = source.spanning(rows, cols)
    if not (window := source.overlap(reach)):
        return None
    top, left = window.offset_in(source)
    rows -= top
    cols -= left
    if window.shape == reach.shape:
        return window, rows, cols, None
    down, across = rows.clip(0, window.height - 1), cols.clip(0, window.width - 1)
    return window, down, across, (down != rows, across != cols)


def _along(values: NDArray[Any], places: Index, axis: int) -> NDArray[Any]:
    return values if np.array_equal(places, np.arange(values.shape[axis])) else values.take(places, axis)


def _stacked(samples: list[NDArray[Any]]) -> NDArray[Any]:
    return np.stack(samples) if len(samples) > 1 else samples[0][np.newaxis]
