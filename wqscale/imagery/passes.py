"""Gathering tiles into overpasses, each observation once."""

from collections.abc import Iterable

import shapely

from wqscale.imagery.offsets import UNCHECKED
from wqscale.imagery.scenes import SAME_PASS, Overpass, Tile


def gather_passes(tiles: Iterable[Tile]) -> list[Overpass]:
    """By nearness in time, since copies differ by milliseconds and a pass can span midnight."""
    groups: list[list[Tile]] = []
    for tile in sorted(tiles, key=lambda tile: (tile.platform, tile.time)):
        last = groups[-1][-1] if groups else None
        if last and last.platform == tile.platform and tile.time - last.time < SAME_PASS:
            groups[-1].append(tile)
        else:
            groups.append([tile])
    return sorted((Overpass(_without_copies(group)) for group in groups), key=lambda p: (p.time, p.platform))


def _without_copies(tiles: list[Tile]) -> tuple[Tile, ...]:
    kept: list[Tile] = []
    for tile in sorted(sorted(tiles, key=lambda tile: tile.id), key=_merit, reverse=True):
        if not _is_superseded(tile, kept):
            kept.append(tile)
    return tuple(kept)


def _merit(tile: Tile) -> tuple[str, str, bool, float]:
    # Of two copies of one product, that which keeps ESA's offset also keeps negative reflectance.
    return (
        tile.baseline.zfill(5),
        tile.generated[:19],
        tile.offset_basis != UNCHECKED,
        -tile.first_band.offset,
    )


def _is_superseded(tile: Tile, better: list[Tile]) -> bool:
    """The same product, or an older processing of the same ground. Halves of a strip both stay."""
    if tile.product and any(other.product == tile.product for other in better):
        return True
    newer = [o.footprint for o in better if o.place == tile.place and o.baseline != tile.baseline]
    return (
        bool(newer) and tile.footprint.difference(shapely.union_all(newer)).area < 0.02 * tile.footprint.area
    )
