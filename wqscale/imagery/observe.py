"""From the tiles of a pass to masked reflectance. Match-ups, the cube and the maps all come through here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wqscale.core.flags import MASKING, Flag, flag_where, has_flag, is_clear
from wqscale.core.grid import Grid
from wqscale.core.sensors import Sensor
from wqscale.features.preparation import Layer, shows_glint, swir_bands
from wqscale.imagery import masks, spectral
from wqscale.imagery.area import WaterBody
from wqscale.imagery.lookups import Index
from wqscale.imagery.masks import Flags, outline_flags
from wqscale.imagery.pixels import Pixels, Region
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Asset, Scenes, Tile

PIXEL_LOGIC = 1
"""Raise this when a change alters pixels or flags: stored match-ups and maps then count as stale."""

BLOCK = 1024
"""Pixels on a side that are read at once: the block size of the providers' files."""
BLOCK_BYTES = 2 * BLOCK**2

DARKEST = 0.00015
"""Earth Search stores negative reflectance as 0.0001. In a visible band, either means a failed correction."""
BRIGHTEST = 1.5


class Rules(NamedTuple):
    """All that masking depends on, apart from the pixels."""

    sensor: Sensor
    surface: str
    cloud_margin: float
    shore: str
    outlined: bool

    @classmethod
    def of(cls, scenes: Scenes) -> "Rules":
        settings, outlined = scenes.settings, all(body.outlined for body in scenes.waterbodies)
        return cls(scenes.sensor, settings.surface, settings.cloud_margin, settings.shore, outlined)


class Observation(NamedTuple):
    flags: Flags
    """For every pixel that was asked for."""
    clear: Index
    """The positions of the pixels that have reflectance."""
    bands: dict[str, Layer]
    """Reflectance at those positions."""

    def spread(self, band: str) -> Layer:
        """One band for every pixel, NaN where it is masked."""
        values = np.full(len(self.flags), np.nan, np.float32)
        values[self.clear] = self.bands[band]
        return values


def observe(
    reader: Reader, tiles: Iterable[Tile], pixels: Pixels, outline: Flags, names: Sequence[str], rules: Rules
) -> Observation:
    """Masked reflectance of one pass at `pixels`, whose outline flags are given.

    Each pixel is taken from the first tile that has it. A tile's flags are read first, and its bands only
    where those leave something to see.
    """
    outside = has_flag(outline, Flag.OUTSIDE)
    flags = outline | flag_where(~outside, Flag.NO_DATA)
    pending = np.flatnonzero(~outside)
    found: list[tuple[Index, list[Layer]]] = []
    for tile in (StoredTile(reader, tile, pixels, rules) for tile in tiles):
        if not len(pending):
            break
        whole = len(pending) == len(flags)  # as for a map's first tile, where indexing would only copy
        place = slice(None) if whole else pending
        seen = tile.flags(pending) | outline[place]
        if rules.surface == "vegetation":
            seen &= ~np.uint16(Flag.SHORE)
        elif rules.shore == "drop":
            seen |= flag_where(has_flag(seen, Flag.SHORE), Flag.OUTSIDE)
        if len(unmasked := np.flatnonzero(is_clear(seen))):
            positions = unmasked if whole else pending[unmasked]
            layers = tile.bands(names, positions)
            verdict = _radiometry_flags(dict(zip(names, layers, strict=True)), len(positions), rules)
            if verdict.any():
                seen[unmasked] |= verdict
            good = is_clear(verdict)
            found.append((positions, layers) if good.all() else (positions[good], [v[good] for v in layers]))
        missing = has_flag(seen, Flag.NO_DATA)
        flags[place] = np.where(missing, flags[place], seen)
        pending = pending[missing]
    if len(found) == 1:
        return Observation(flags, found[0][0], dict(zip(names, found[0][1], strict=True)))
    clear = np.concatenate([np.empty(0, np.intp), *(positions for positions, _ in found)])
    nothing = np.empty(0, np.float32)
    bands = {name: np.concatenate([nothing, *(part[i] for _, part in found)]) for i, name in enumerate(names)}
    return Observation(flags, clear, bands)


def observe_window(
    reader: Reader, tiles: Iterable[Tile], body: WaterBody, window: Grid, names: Sequence[str], rules: Rules
) -> tuple[Region, Observation]:
    """The water body's pixels in a window of its grid, and what one pass saw of them."""
    inside = pixels_of(body, window)
    return inside, observe(reader, tiles, inside, outline_flags(body, window)[inside.mask], names, rules)


def pixels_of(body: WaterBody, window: Grid) -> Region:
    return Region(window, ~has_flag(outline_flags(body, window), Flag.OUTSIDE))


def _radiometry_flags(bands: dict[str, Layer], size: int, rules: Rules) -> Flags:
    brightest, darkest = np.zeros(size, np.float32), np.ones(size, np.float32)
    for name, values in bands.items():
        np.maximum(brightest, values, out=brightest)
        if 470 < rules.sensor.band(name).centre < 690:
            np.minimum(darkest, values, out=darkest)
    flags = flag_where(np.isnan(brightest), Flag.NO_DATA)
    flags |= flag_where(brightest > BRIGHTEST, Flag.SATURATED) | flag_where(darkest < DARKEST, Flag.DARK)
    if rules.surface == "water" and (swir := swir_bands(rules.sensor, bands)):
        flags |= flag_where(shows_glint([bands[name] for name in swir]), Flag.GLINT)
    return flags


class StoredTile:
    """One tile's flags and bands, at chosen positions among some pixels."""

    def __init__(self, reader: Reader, tile: Tile, pixels: Pixels, rules: Rules) -> None:
        self.reader, self.tile, self.pixels, self.rules = reader, tile, pixels, rules
        self.tested = spectral.bands_to_test(rules.sensor, tile.bands, rules.surface)

    def bands(self, names: Sequence[str], chosen: Index) -> list[Layer]:
        if not set(names) <= set(self.tile.bands):
            return [np.full(len(chosen), np.nan, np.float32) for _ in names]
        return self.reader.read_layers([self.tile.bands[name] for name in names], self.pixels.take(chosen))

    def flags(self, chosen: Index) -> Flags:
        pixels = self.pixels.take(chosen)
        if self.tile.classification is None:
            return self._from_spectra(pixels)
        flags = self.classified(self.tile.classification, pixels)
        # Classifications take blooms for plants and turbid water for soil, so those get a second look.
        other = np.uint16(masks.OTHER_SURFACE[self.rules.surface])
        doubtful = np.flatnonzero(flags & np.uint16(MASKING) == other)
        if self.tested and len(doubtful):
            verdict = spectral.surface_flags(self._test_layers(pixels.take(doubtful)), self.rules.surface)
            flags[doubtful] = flags[doubtful] & ~other | verdict
        elif self.rules.outlined and self.rules.surface == "water":
            # With no bands for that, the outline is believed: or every bloom would be left out of the mean.
            flags[doubtful] = flags[doubtful] & ~other | np.uint16(Flag.SHORE)
        return flags

    def classified(self, asset: Asset, pixels: Pixels, *, margins: bool = True) -> Flags:
        asset, lookup = self.reader.locate(asset, pixels)
        if lookup is None:
            return np.full(len(pixels), Flag.NO_DATA, np.uint16)
        margin = self.rules.cloud_margin
        window = asset.grid.overlap(lookup.window.padded(masks.surroundings(asset.grid, margin)))
        assert window and asset.scheme
        classes, _ = self.reader.read_window(asset, window, None if asset.scheme == "udm2" else asset.layer)
        dense = masks.SCHEMES[asset.scheme](classes, self.rules.surface)
        if margins:
            dense = masks.add_margins(dense, window, margin)
        samples = lookup.pick(dense[lookup.window.slices_in(window)])
        if lookup.beyond is not None:
            samples[lookup.beyond] = Flag.NO_DATA
        return np.bitwise_or.reduce(samples) if len(samples) > 1 else samples[0]

    def _from_spectra(self, pixels: Pixels) -> Flags:
        if not self.tested:
            return np.zeros(len(pixels), np.uint16)
        grid, margin = pixels.grid, self.rules.cloud_margin
        reach = spectral.context(grid) + masks.surroundings(grid, margin)
        window = pixels.extent().padded(reach)
        layers = self._test_layers(Region(window))
        dense = {part: values.reshape(window.shape) for part, values in layers.items()}
        flags = masks.add_margins(spectral.classify(dense, window, self.rules.surface), window, margin)
        return pixels.pick(flags, window)

    def _test_layers(self, pixels: Pixels) -> dict[str, Layer]:
        assets = [self.tile.bands[band] for band in self.tested.values()]
        return dict(zip(self.tested, self.reader.read_layers(assets, pixels), strict=True))


def source_blocks(window: Grid, tiles: Iterable[Tile]) -> Iterable[Grid]:
    """A window in pieces, cut where the tiles' own blocks end, so that a masked block is never decoded."""
    alike = (tile.grid for tile in tiles if (tile.grid.crs, tile.grid.dx) == (window.crs, window.dx))
    return window.blocks(BLOCK, next(alike, window))
