"""Matrices in one layout for dense and sparse input: CSR, in which dense rows list no columns."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Indices

_TILE = 32


@jit.inline
def row_of(starts: Indices, columns: Array, values: Array, e: int) -> tuple[Array, Array]:
    return columns[starts[e] : starts[e + 1]], values[starts[e] : starts[e + 1]]


@jit.inline
def column_of(columns: Array, entry: int) -> np.uint64:
    """The column of a row's entry. The compiler makes a loop for each case, and the dense one vectorises."""
    return np.uint64(columns[entry]) if len(columns) else np.uint64(entry)


@jit
def is_symmetric(matrix: Array, tolerance: float) -> bool:
    """Whether each entry is within this share of its mirror image. Tiles keep the columns in the cache."""
    n, n_unequal = len(matrix), 0
    for top in range(0, n, _TILE):
        for left in range(top, n, _TILE):
            for i in range(top, min(top + _TILE, n)):
                for j in range(left, min(left + _TILE, n)):
                    scale = abs(matrix[i, j]) + abs(matrix[i, i])
                    n_unequal += abs(matrix[i, j] - matrix[j, i]) > tolerance * scale
        if n_unequal:
            return False
    return True
