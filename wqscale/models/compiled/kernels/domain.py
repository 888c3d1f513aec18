"""Whether pixels lie near any of a model's training points."""

import numpy as np

from wqscale.models.arrays import Array
from wqscale.models.compiled.kernels import helper, kernel
from wqscale.models.compiled.kernels.lanes import LANES, anywhere, load, spread, store, where

POINTS_AT_ONCE = 64
RECENT = 32
SURELY = 0.999
"""Of the squared radius. Nearer than this, no difference in rounding could put a pixel outside."""


def in_groups(points: Array) -> tuple[Array, Array]:
    """The points as `(group, axis, point)`, and the edges of the groups along the first axis."""
    points = points[points[:, 0].argsort(kind="stable")]
    padded = np.pad(points, ((0, -len(points) % POINTS_AT_ONCE), (0, 0)), constant_values=np.inf)
    grouped = padded.reshape(-1, POINTS_AT_ONCE, points.shape[1]).swapaxes(1, 2).copy()
    return grouped, np.append(grouped[:, 0, 0], points[-1, 0])


@kernel
def beyond_radius(
    features: Array,
    columns: Array,
    centre: Array,
    scale: Array,
    grouped: Array,
    edges: Array,
    radius: float,
    out: Array,
) -> None:
    """Whether each pixel is farther than `radius` from all the points that `in_groups` arranged.

    Neighbouring pixels are alike, so the points that served the last ones are tried on a vector of pixels
    at once. Only those that they miss are searched for, one by one.
    """
    sure = np.float32(SURELY * radius * radius)
    block, nearest = np.zeros((len(columns), LANES), np.float32), np.empty(LANES, np.float32)
    distances = np.empty(POINTS_AT_ONCE, np.float32)
    recent, found = np.zeros(RECENT, np.int64), 0
    for start in range(0, len(out), LANES):
        count = min(LANES, len(out) - start)
        for axis in range(len(columns)):
            column, shift, factor = np.uint64(columns[axis]), centre[axis], scale[axis]
            for i in range(count):
                block[axis, i] = (features[column, np.uint64(start + i)] - shift) * factor
        least = spread(np.float32(np.inf))
        for age in range(min(found, RECENT)):
            group, point = divmod(recent[(found - 1 - age) % RECENT], POINTS_AT_ONCE)
            distance = spread(np.float32(0))
            for axis in range(len(columns)):
                gap = load(block, axis * LANES) - grouped[group, axis, point]
                distance = distance + gap * gap
            least = where(distance < least, distance, least)
            if not anywhere(least > sure):
                break
        store(nearest, 0, least)
        for i in range(count):
            if not nearest[i] < sure:
                point = _search(block[:, i], grouped, edges, radius, distances)
                out[start + i] = point < 0
                if point >= 0:
                    recent[found % RECENT], found = point, found + 1


@helper
def _search(pixel: Array, grouped: Array, edges: Array, radius: float, distances: Array) -> int:
    """A point within `radius` of the pixel, or -1. Groups are tried outward from the pixel's own."""
    limit, reach = np.float32(radius * radius), 1.001 * radius
    below, above = 0, len(grouped)
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (middle, above) if edges[middle] <= pixel[0] else (below, middle)
    while True:
        down = pixel[0] - edges[below + 1] if below >= 0 else np.inf
        up = edges[above] - pixel[0] if above < len(grouped) else np.inf
        if not min(down, up) <= reach:
            return -1
        if down <= up:
            group, below = below, below - 1
        else:
            group, above = above, above + 1
        distances[:] = 0
        for axis in range(len(pixel)):
            value = pixel[axis]
            for point in range(POINTS_AT_ONCE):
                step = value - grouped[group, axis, point]
                distances[point] += step * step
        near = False
        for point in range(POINTS_AT_ONCE):
            near |= distances[point] <= limit
        if near:
            best, least = 0, limit
            for point in range(POINTS_AT_ONCE):
                best, least = (point, distances[point]) if distances[point] <= least else (best, least)
            return group * POINTS_AT_ONCE + best
