"""From a tile of inner products to squared distances, and to each row's nearest columns."""

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices

_STRETCH = 64


@jit
def to_distances(products: Floats, row_squares: Floats, column_squares: Floats) -> float:
    """Overwrite the products with squared distances, and return the largest."""
    largest = 0.0
    for i in range(len(row_squares)):
        n_larger = 0
        for j in range(len(column_squares)):
            products[i, j] = max(row_squares[i] + column_squares[j] - 2 * products[i, j], 0.0)
            n_larger += products[i, j] > largest
        for j in range(len(column_squares) if n_larger else 0):
            largest = max(largest, products[i, j])
    return largest


@jit
def keep_nearest(
    products: Floats,
    row_squares: Floats,
    column_squares: Floats,
    first: int,
    distances: Floats,
    nearest: Indices,
) -> None:
    """Merge a tile whose columns are numbered from `first` into each row's rising `distances`."""
    last = distances.shape[1] - 1
    for i in range(len(row_squares)):
        for start in range(0, len(column_squares), _STRETCH):
            row, squares = products[i, start : start + _STRETCH], column_squares[start : start + _STRETCH]
            limit, n_nearer = distances[i, last] - row_squares[i], 0
            for j in range(len(squares)):  # this loop vectorises, and seldom finds anything
                n_nearer += squares[j] - 2 * row[j] < limit
            for j in range(len(squares) if n_nearer else 0):
                distance, place = max(row_squares[i] + squares[j] - 2 * row[j], 0.0), last
                if distance < distances[i, last]:
                    while place > 0 and distances[i, place - 1] > distance:
                        distances[i, place] = distances[i, place - 1]
                        nearest[i, place] = nearest[i, place - 1]
                        place -= 1
                    distances[i, place], nearest[i, place] = distance, first + start + j
