"""Chosen pixels of a grid, and where they fall in a source raster.

All resampling is done by this one look-up, from map coordinates alone, so a pixel's value never
depends on which other pixels are read with it.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wqscale.core.grid import Grid, to_lonlat, transformer

Index = NDArray[np.intp]
NODE_SPACING = 32
"""Pixels between the points that are reprojected exactly. Between them the error is under a millimetre."""


class Lookup(NamedTuple):
    window: Grid
    """The part of the source that is needed."""
    positions: Index
    """`(sample, pixel)` positions in the flattened window. A pixel coarser than the source has several."""
    beyond: NDArray[np.bool_] | None
    """Where samples fall off the source; None if nowhere."""


class Pixels:
    def __init__(self, grid: Grid, rows: Index, cols: Index) -> None:
        self.grid, self.rows, self.cols = grid, rows, cols
        self._lookups: dict[Grid, Lookup | None] = {}

    @classmethod
    def everywhere(cls, grid: Grid) -> Self:
        return cls(
            grid, np.arange(grid.height).repeat(grid.width), np.tile(np.arange(grid.width), grid.height)
        )

    @classmethod
    def where(cls, grid: Grid, mask: NDArray[np.bool_]) -> Self:
        # Several times faster than np.nonzero.
        rows = np.arange(grid.height).repeat(np.count_nonzero(mask, axis=1))
        return cls(grid, rows, np.flatnonzero(mask) - rows * grid.width)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Index) -> "Pixels":
        if len(chosen) == len(self) and (chosen[1:] > chosen[:-1]).all():
            return self
        return Pixels(self.grid, self.rows.take(chosen), self.cols.take(chosen))

    def lonlat(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return to_lonlat(self.grid.crs, *self.grid.centres(self.rows, self.cols))

    def within(self, source: Grid) -> Lookup | None:
        """Where the pixels lie in `source`; None if none does."""
        if source not in self._lookups:
            self._lookups[source] = self._locate(source) if len(self) else None
        return self._lookups[source]

    def _locate(self, source: Grid) -> Lookup | None:
        per_side = math.ceil(self.grid.metres / source.metres - 0.05)
        if per_side <= 1 and source.crs == self.grid.crs and (lookup := self._by_axis(source)):
            return lookup
        shifts = (np.arange(max(per_side, 1)) + 0.5) / max(per_side, 1) - 0.5
        samples = [self._sample(source, down, across) for down in shifts for across in shifts]
        rows, cols = (
            np.stack(axis) if per_side > 1 else axis[0][None] for axis in zip(*samples, strict=True)
        )
        top, left = rows.min(), cols.min()
        reach = source.window(top, left, rows.max() - top + 1, cols.max() - left + 1)
        window = source.overlap(reach)
        if window is None:
            return None
        top, left = window.offset_in(source)
        rows -= top
        cols -= left
        beyond = None
        if window.shape != reach.shape:
            beyond = (rows < 0) | (rows >= window.height) | (cols < 0) | (cols >= window.width)
            rows[beyond] = cols[beyond] = 0
        rows *= window.width
        rows += cols
        return Lookup(window, rows, beyond)

    def _by_axis(self, source: Grid) -> Lookup | None:
        """The usual case, in a third of the passes over the pixels: None if any lies off the source."""
        rows, cols = source.pixels(
            *self.grid.centres(np.arange(self.grid.height), np.arange(self.grid.width))
        )
        (top, bottom), (left, right) = rows[self._extent[0]], cols[self._extent[1]]
        if top < 0 or left < 0 or bottom >= source.height or right >= source.width:
            return None
        window = source.window(top, left, bottom - top + 1, right - left + 1)
        positions = ((rows - top) * window.width - left).take(self.rows)
        positions += cols.take(self.cols)
        return Lookup(window, positions[np.newaxis], None)

    @cached_property
    def _extent(self) -> list[list[int]]:
        return [[axis.min(), axis.max()] for axis in (self.rows, self.cols)]

    def _sample(self, source: Grid, down: float, across: float) -> tuple[Index, Index]:
        grid = self.grid
        x, y = grid.centres(np.arange(grid.height) + down, np.arange(grid.width) + across)
        if grid.crs == source.crs:
            rows, cols = source.pixels(x, y)
            return rows.take(self.rows), cols.take(self.cols)
        return source.pixels(*self._reprojected(x, y, source.crs))

    def _reprojected(self, x: NDArray[np.float64], y: NDArray[np.float64], crs: str) -> list[Any]:
        node_x, left, across = _nodes(x, NODE_SPACING * self.grid.dx)
        node_y, top, down = _nodes(y, NODE_SPACING * self.grid.dy)
        moved = []
        for nodes in transformer(self.grid.crs, crs).transform(*np.meshgrid(node_x, node_y)):
            along = nodes[:, left] * (1 - across) + nodes[:, left + 1] * across
            row, share = top[self.rows], down[self.rows]
            moved.append(along[row, self.cols] * (1 - share) + along[row + 1, self.cols] * share)
        return moved


def _nodes(axis: NDArray[np.float64], spacing: float) -> tuple[Any, Index, NDArray[np.float64]]:
    """Multiples of `spacing` around the axis; for each point, the node before it and how far past it is."""
    share, node = np.modf(axis / spacing)
    node, share = node - (share < 0), share + (share < 0)
    return np.arange(node.min(), node.max() + 2) * spacing, (node - node.min()).astype(np.intp), share
