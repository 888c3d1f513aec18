"""The Numba kernel of `Domain`, apart so that loading a model does not import Numba."""

import numpy as np
from numpy.typing import NDArray

from wqscale.models.compiled.kernels import kernel

POINTS_AT_ONCE = 64


@kernel
def beyond_radius(
    features: NDArray[np.float32],
    columns: NDArray[np.int64],
    centre: NDArray[np.float32],
    scale: NDArray[np.float32],
    points: NDArray[np.float32],
    radius: float,
) -> NDArray[np.bool_]:
    """Whether each pixel is farther than `radius` from all `points`, sorted by their first column."""
    groups = -(-len(points) // POINTS_AT_ONCE)
    grouped = np.full((groups, len(columns), POINTS_AT_ONCE), np.inf, np.float32)
    for point in range(len(points)):
        grouped[point // POINTS_AT_ONCE, :, point % POINTS_AT_ONCE] = points[point]
    lowest, highest = points[::POINTS_AT_ONCE, 0] - 1.001 * radius, np.full(groups, np.inf)
    highest[:-1] = points[POINTS_AT_ONCE::POINTS_AT_ONCE, 0] + 1.001 * radius
    limit = np.float32(radius * radius)
    outside = np.ones(features.shape[1], np.bool_)
    pixel, distances = np.empty(len(columns), np.float32), np.empty(POINTS_AT_ONCE, np.float32)
    group = 0
    for index in range(features.shape[1]):
        for axis in range(len(columns)):
            pixel[axis] = (features[columns[axis], index] - centre[axis]) * scale[axis]
        # Neighbouring pixels are alike, so the group that served the last one usually serves this one.
        for _ in range(groups):
            if lowest[group] <= pixel[0] <= highest[group]:
                distances[:] = 0
                for axis in range(len(columns)):
                    value = pixel[axis]
                    for point in range(POINTS_AT_ONCE):
                        step = value - grouped[group, axis, point]
                        distances[point] += step * step
                near = False
                for point in range(POINTS_AT_ONCE):
                    near |= distances[point] <= limit
                if near:
                    outside[index] = False
                    break
            group = group + 1 if group + 1 < groups else 0
    return outside
