"""A sparse matrix as kernels take it."""

from typing import NamedTuple

from nbopt._types import Array, Floats, Indices


class Csr(NamedTuple):
    """Row i has the entries ``starts[i]:starts[i + 1]``."""

    starts: Indices
    columns: Array
    values: Floats
