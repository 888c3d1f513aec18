"""Names for the kinds of array that training passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Values = NDArray[np.float64]
"""A number for each row."""
Index = NDArray[np.intp]
Folds = list[tuple[Index, Index]]
"""The training rows and the test rows of each fold."""
