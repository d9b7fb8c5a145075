"""The reduced basis of the box program: k active rows, k basic columns, and the inverse of their block.

``inverse[p, r]`` belongs to the p-th column and the r-th row. Every pivot first borders the block with one
row and one column. If the new row is only a variable's bound, or the new column only a row's slack variable,
`remove_pair` then eliminates it.
"""

from typing import NamedTuple

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

_getrf = fortran_routine("lapack", "dgetrf")
_getri = fortran_routine("lapack", "dgetri")


class Basis(NamedTuple):
    rows: Indices
    columns: Indices
    inverse: Floats


@jit.inline
def invert(A: Floats, basis: Basis, k: int, pivots: Array, work: Floats) -> bool:
    """Compute the inverse afresh, and say whether there is one."""
    inverse = basis.inverse
    for r in range(k):
        for p in range(k):
            stay_rolled()
            inverse[r, p] = A[basis.rows[r], basis.columns[p]]
    stride = inverse.shape[1]
    if _getrf((k, k, inverse, stride, pivots, 0)) != 0:
        return False
    return _getri((k, inverse, stride, pivots, work, len(work), 0)) == 0


@jit.inline
def border(
    basis: Basis, k: int, row: int, column: int, direction: Floats, image: Floats, pivot: float
) -> None:
    """Add a row and a column to the block, and update its inverse by the bordering formula.

    It takes ``direction = -row @ inverse``, ``image = inverse @ column`` and the Schur complement `pivot`.
    """
    inverse = basis.inverse
    basis.rows[k], basis.columns[k], direction[k], image[k] = row, column, 1.0, -1.0
    for p in range(k + 1):
        stay_rolled()
        inverse[p, k] = inverse[k, p] = 0.0
    for p in range(k + 1):
        factor = image[p] / pivot
        for r in range(k + 1):
            inverse[p, r] -= factor * direction[r]


@jit.stored_helper
def remove_pair(basis: Basis, k: int, p: int, r: int) -> None:
    """Remove the p-th of k columns and the r-th row, by a step of Gaussian elimination on the inverse.

    The last column and row take their places.
    """
    inverse = basis.inverse
    for other in range(k):
        if other != p:
            factor = inverse[other, r] / inverse[p, r]
            for j in range(k):
                inverse[other, j] -= factor * inverse[p, j]
    for j in range(k):
        stay_rolled()
        inverse[p, j] = inverse[k - 1, j]
    for j in range(k):
        stay_rolled()
        inverse[j, r] = inverse[j, k - 1]
    basis.columns[p], basis.rows[r] = basis.columns[k - 1], basis.rows[k - 1]
