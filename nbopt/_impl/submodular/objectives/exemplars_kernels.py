"""From a tile of inner products to squared distances, and to each row's nearest columns."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

_CHUNK = 64


@jit
def to_distances(products: Array, row_squares: Array, column_squares: Array, is_root: bool) -> None:
    """Overwrite the products with squared distances, or their roots, in the arrays' own precision."""
    zero = products.dtype.type(0)
    for i in range(len(row_squares)):
        row, own = products[i], row_squares[i]
        for j in range(len(column_squares)):
            square = own + column_squares[j] - (row[j] + row[j])
            row[j] = square if square > zero else zero
        for j in range(len(column_squares) if is_root else 0):
            row[j] = np.sqrt(row[j])


@jit
def keep_nearest(
    products: Floats,
    row_squares: Floats,
    column_squares: Floats,
    first: int,
    distances: Floats,
    nearest: Indices,
) -> None:
    """Insert a tile's distances into each row's sorted nearest. Its columns are numbered from `first`."""
    last = distances.shape[1] - 1
    for i in range(len(row_squares)):
        for start in range(0, len(column_squares), _CHUNK):
            row, squares = products[i, start : start + _CHUNK], column_squares[start : start + _CHUNK]
            limit, n_nearer = distances[i, last] - row_squares[i], 0
            for j in range(len(squares)):  # this loop vectorises, and seldom finds anything
                n_nearer += squares[j] - 2 * row[j] < limit
            for j in range(len(squares) if n_nearer else 0):
                distance, rank = max(row_squares[i] + squares[j] - 2 * row[j], 0.0), last
                if distance < distances[i, last]:
                    while rank > 0 and distances[i, rank - 1] > distance:
                        distances[i, rank] = distances[i, rank - 1]
                        nearest[i, rank] = nearest[i, rank - 1]
                        rank -= 1
                    distances[i, rank], nearest[i, rank] = distance, first + start + j
