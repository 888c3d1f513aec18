"""The Numba kernel of `Domain`, apart so that loading a model does not import Numba."""

import numba
import numpy as np
from numpy.typing import NDArray

from wqscale.models.compiled.kernels import kernel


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
    outside = np.ones(features.shape[1], np.bool_)
    pixel = np.empty(len(columns), np.float32)
    leading = points[:, 0].copy()
    last_hit = 0
    for index in range(features.shape[1]):
        for axis in range(len(columns)):
            pixel[axis] = (features[columns[axis], index] - centre[axis]) * scale[axis]
        # Neighbouring pixels are alike, so the point that served the last one usually serves this one.
        if _within(pixel, points, last_hit, radius):
            outside[index] = False
            continue
        for point in range(np.searchsorted(leading, pixel[0] - 1.001 * radius), len(points)):
            if leading[point] > pixel[0] + 1.001 * radius:
                break
            if _within(pixel, points, point, radius):
                outside[index], last_hit = False, point
                break
    return outside


@numba.njit(inline="always")
def _within(pixel: NDArray[np.float32], points: NDArray[np.float32], point: int, radius: float) -> bool:
    left = radius * radius
    for axis in range(len(pixel)):
        left -= (pixel[axis] - points[point, axis]) ** 2
        if left < 0:
            return False
    return True
