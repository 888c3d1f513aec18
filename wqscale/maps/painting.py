"""From one pass's observed pixels to a finished raster of values, one of flags, and their statistics."""

from collections import Counter
from typing import Any

import numpy as np

from wqscale.core.flags import Flag
from wqscale.core.grid import Grid
from wqscale.features.featureset import ANGLES, COORDINATES
from wqscale.features.preparation import Layer
from wqscale.imagery.masks import Flags
from wqscale.imagery.observe import Observation
from wqscale.imagery.pixels import Region
from wqscale.imagery.scenes import Overpass
from wqscale.maps.statistics import Statistics
from wqscale.models.model import Model

PIXELS_PER_BATCH = 1 << 17
"""Bounds the memory that features take, and keeps them in the processor's cache."""


class Canvas:
    """One target's map of a window, as it is filled block by block."""

    def __init__(self, model: Model, overpass: Overpass, window: Grid) -> None:
        self.model, self.overpass, self.window = model, overpass, window
        self.values = np.full(window.shape, np.nan, np.float32)
        self.flags = np.full(window.shape, Flag.OUTSIDE, np.uint16)
        self._found = [np.empty(0, np.float32)]
        self._counts: Counter[int] = Counter()

    def paint(self, pixels: Region, seen: Observation) -> None:
        values, flags = self._predict(pixels, seen)
        place = pixels.grid.slices_in(self.window)
        self.values[place][pixels.mask] = values
        self.flags[place][pixels.mask] = flags
        self._found.append(values[~np.isnan(values)])
        flagged = flags[flags != 0]
        counts = np.bincount(flagged, minlength=1)
        counts[0] = len(flags) - len(flagged)
        self._counts.update({int(value): int(counts[value]) for value in np.flatnonzero(counts)})

    def statistics(self, *, to_merge: bool) -> Statistics:
        return Statistics.of(np.concatenate(self._found), self._counts, to_merge=to_merge)

    def _predict(self, pixels: Region, seen: Observation) -> tuple[Layer, Flags]:
        """Values and flags for every one of `pixels`."""
        values, flags = np.full(len(pixels), np.nan, np.float32), seen.flags.copy()
        inputs = set(self.model.features.inputs)
        for start in range(0, len(seen.clear), PIXELS_PER_BATCH):
            batch = slice(start, start + PIXELS_PER_BATCH)
            positions = seen.clear[batch]
            layers: dict[str, Any] = {band: layer[batch] for band, layer in seen.bands.items()}
            if inputs.intersection(COORDINATES):
                layers.update(zip(COORDINATES, pixels.take(positions).lonlat(), strict=True))
            for angle in inputs.intersection(ANGLES):
                layers[angle] = np.full(len(positions), self.overpass.angles.get(angle, np.nan))
            values[positions], model_flags = self.model.predict_pixels(layers)
            if model_flags.any():
                flags[positions] |= model_flags
        return values, flags
