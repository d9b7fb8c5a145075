"""Array annotations and status codes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]

DONE = 0
AT_LIMIT = 1
BAD_INPUT = -1
NOT_FINITE = -2


def record_dtype(fields: list[tuple[str, Any]]) -> np.dtype[Any]:
    """A structured dtype whose fields are attributes of an element in Python too, as in compiled code."""
    return np.dtype((np.record, fields))
