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
