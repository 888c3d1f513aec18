"""Numba kernels. Importing this package loads Numba, so models do it when they first predict.

Kernels check no bounds: the model that calls one has checked its arrays. They pad the last pixels to a
whole vector and never reorder arithmetic, so a pixel's result does not depend on its batch.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from wqscale.core.progress import log


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result beside the source or else in the user's cache folder."""
    jit = numba.njit(function, nogil=True, error_model="numpy")
    try:
        jit.enable_caching()
    except RuntimeError:
        log.warning("no folder is writable, so every run compiles anew; set NUMBA_CACHE_DIR to one that is")
    return jit


helper = register_jitable(error_model="numpy")
"""For a function that only kernels call. It is compiled and cached within them."""
