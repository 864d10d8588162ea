"""Telling measurements from garbage."""

import numpy as np
from numpy.typing import ArrayLike

# No signal or action is this large. `x.dot(x) < SQUARED_LIMIT` checks a vector in one call, NaN included.
LIMIT = 1e12
SQUARED_LIMIT = LIMIT**2


def worst_index(values: ArrayLike) -> int:
    """Where the first NaN lies, or else the value furthest from zero."""
    return int(np.argmax(np.abs(values)))
