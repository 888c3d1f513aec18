"""Fetching from a server, in a few long ranges, what a task is about to read block by block."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np

from wqscale.core.errors import ReadError
from wqscale.core.flags import MASKING
from wqscale.imagery import masks
from wqscale.imagery.observe import Rules, StoredTile
from wqscale.imagery.pixels import Pixels
from wqscale.imagery.reader import Reader
from wqscale.imagery.scenes import Tile

LIKELY_CLOUDED = 70
"""Under this percentage of cloud, the bands are opened before the classification has been read."""


def fetch_ahead(
    reader: Reader, tile: Tile, places: Iterable[Pixels], names: Collection[str], rules: Rules
) -> None:
    """Fetch the blocks of `names` in which the classification leaves something to see at `places`.

    It only saves time: what it misses is fetched when it is read, and a failure is reported then.
    """
    if not (tile.allows_overlap and tile.classification):
        return
    held = tile.bands.keys() & names
    if (tile.cloud_cover or 0) < LIKELY_CLOUDED:
        reader.open_ahead(tile.bands[name] for name in held)
    wanted = defaultdict(list)
    with suppress(ReadError):
        for pixels in places:
            stored = StoredTile(reader, tile, pixels, rules)
            reasons = stored.classified(tile.classification, pixels, margins=False) & np.uint16(MASKING)
            is_doubtful = (reasons == np.uint16(masks.OTHER_SURFACE[rules.surface])).any()
            needed = held if is_doubtful or not reasons.all() else set()
            for name in needed | set(stored.tested.values() if is_doubtful else ()):
                if lookup := pixels.within(tile.bands[name].grid):
                    wanted[name].append(lookup.window)
    reader.fetch_ahead({tile.bands[name]: windows for name, windows in wanted.items()})
