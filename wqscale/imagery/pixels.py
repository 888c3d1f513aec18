"""Chosen pixels of a grid, and where they fall in a source raster.

All resampling is done by this one look-up, from map coordinates alone, so a pixel's value never
depends on which other pixels are read with it.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wqscale.core.grid import Grid, to_lonlat, transformer
from wqscale.imagery import lookups
from wqscale.imagery.lookups import Index, Lookup, Mask

NODE_SPACING = 32
"""Pixels between the points that are reprojected exactly. Between them the error is under a millimetre."""
SPARSE = 1 / 16
"""Below this share of a grid, its pixels are handled more quickly as a list than as a mask."""

Coordinates = tuple[NDArray[np.float64], NDArray[np.float64]]


class Pixels:
    """Any pixels in any order, the same one twice if need be."""

    def __init__(self, grid: Grid, rows: Index, cols: Index) -> None:
        self.grid, self.rows, self.cols = grid, rows, cols
        self._known: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Index) -> "Pixels":
        return Pixels(self.grid, self.rows.take(chosen), self.cols.take(chosen))

    def lonlat(self) -> Coordinates:
        return to_lonlat(self.grid.crs, *self.grid.centres(self.rows, self.cols))

    def extent(self) -> Grid:
        """The smallest window of the grid that holds them all."""
        return self.grid.spanning(self.rows, self.cols)

    def pick(self, values: NDArray[Any], window: Grid) -> NDArray[Any]:
        """Their values, from those of a window of the grid that holds them all."""
        top, left = window.offset_in(self.grid)
        return values[self.rows - top, self.cols - left]

    def within(self, source: Grid) -> Lookup | None:
        """Where the pixels lie in `source`; None if none does."""
        if source not in self._known:
            self._known[source] = self._locate(source, self._shifts(source)) if len(self) else None
        return self._known[source]

    def _shifts(self, source: Grid) -> NDArray[np.float64]:
        """From a pixel's centre to its samples, along one axis: one for each source pixel that it covers."""
        per_side = max(math.ceil(self.grid.metres / source.metres - 0.05), 1)
        return (np.arange(per_side) + 0.5) / per_side - 0.5

    def _locate(self, source: Grid, shifts: NDArray[np.float64]) -> Lookup | None:
        samples = [source.pixels(*self._in(source.crs, down, across)) for down in shifts for across in shifts]
        return lookups.listed(source, [rows for rows, _ in samples], [cols for _, cols in samples])

    def _in(self, crs: str, down: float, across: float) -> Coordinates:
        if crs == self.grid.crs:
            return self.grid.centres(self.rows + down, self.cols + across)
        if down or across:
            return self._reprojected(crs, down, across)
        if crs not in self._known:  # the bands of each resolution ask for the same centres
            self._known[crs] = self._reprojected(crs, 0, 0)
        return self._known[crs]

    def _reprojected(self, crs: str, down: float, across: float) -> Coordinates:
        grid = self.grid
        x, y = grid.centres(np.arange(grid.height) + down, np.arange(grid.width) + across)
        node_x, left, right_share = _nodes(x, NODE_SPACING * grid.dx)
        node_y, top, lower_share = _nodes(y, NODE_SPACING * grid.dy)

        def between(nodes: NDArray[np.float64]) -> NDArray[np.float64]:
            along = nodes[:, left] * (1 - right_share) + nodes[:, left + 1] * right_share
            return self._blend_rows(along, top, lower_share)

        moved_x, moved_y = transformer(grid.crs, crs).transform(*np.meshgrid(node_x, node_y))
        return between(moved_x), between(moved_y)

    def _blend_rows(self, along: NDArray[np.float64], top: Index, share: NDArray[np.float64]) -> Any:
        """For a pixel in row r, `share[r]` of the way from row `top[r]` of `along` to the next."""
        row, share = top[self.rows], share[self.rows]
        return along[row, self.cols] * (1 - share) + along[row + 1, self.cols] * share


class Region(Pixels):
    """The pixels of a mask, row by row. Whole rows are copied at a time, and no list of them is made."""

    def __init__(self, grid: Grid, mask: Mask | None = None) -> None:
        """Without a mask, every pixel of the grid."""
        self.grid, self.mask = grid, np.ones(grid.shape, bool) if mask is None else mask
        self._count = int(np.count_nonzero(self.mask))
        self._known = {}

    def __len__(self) -> int:
        return self._count

    @cached_property
    def rows(self) -> Index:  # type: ignore[override]
        return self._positions // self.grid.width

    @cached_property
    def cols(self) -> Index:  # type: ignore[override]
        return self._positions - self.rows * self.grid.width

    @cached_property
    def _positions(self) -> Index:
        return np.flatnonzero(self.mask)

    def take(self, chosen: Index) -> Pixels:
        if len(chosen) < SPARSE * self.mask.size or not (chosen[1:] > chosen[:-1]).all():
            return Pixels(self.grid, *np.divmod(self._positions.take(chosen), self.grid.width))
        if len(chosen) == len(self):
            return self
        kept, mask = np.zeros(len(self), bool), np.zeros_like(self.mask)
        kept[chosen] = True
        mask[self.mask] = kept
        return Region(self.grid, mask)

    def extent(self) -> Grid:
        return self.grid.spanning(np.flatnonzero(self.mask.any(1)), np.flatnonzero(self.mask.any(0)))

    def pick(self, values: NDArray[Any], window: Grid) -> NDArray[Any]:
        extent = self.extent()
        return values[extent.slices_in(window)][self.mask[extent.slices_in(self.grid)]]

    def _locate(self, source: Grid, shifts: NDArray[np.float64]) -> Lookup | None:
        if source.crs != self.grid.crs:
            return super()._locate(source, shifts)
        part = self.extent().slices_in(self.grid)
        rows, cols = (np.arange(axis.start, axis.stop) for axis in part)
        samples = [source.pixels(*self.grid.centres(rows + shift, cols + shift)) for shift in shifts]
        return lookups.by_axis(source, [r for r, _ in samples], [c for _, c in samples], self.mask[part])

    def _blend_rows(self, along: NDArray[np.float64], top: Index, share: NDArray[np.float64]) -> Any:
        share = share[:, np.newaxis]
        upper, lower = along[top], along[top + 1]
        upper *= 1 - share
        lower *= share
        upper += lower
        return upper[self.mask]


def _nodes(axis: NDArray[np.float64], spacing: float) -> tuple[Any, Index, NDArray[np.float64]]:
    """Multiples of `spacing` around the axis; for each point, the node before it and how far past it is."""
    share, node = np.modf(axis / spacing)
    node, share = node - (share < 0), share + (share < 0)
    return np.arange(node.min(), node.max() + 2) * spacing, (node - node.min()).astype(np.intp), share
