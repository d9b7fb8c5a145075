"""A sparse matrix as kernels take it."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._types import Array, Floats, Indices


class Csr(NamedTuple):
    """Row i has the entries ``starts[i]:starts[i + 1]``."""

    starts: Indices
    columns: Array
    values: Floats


def starts_of(sizes: Any) -> Indices:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
