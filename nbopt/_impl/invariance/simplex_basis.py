"""The small basis of the box program: k active rows, k basic columns, and the inverse of their block.

``inverse[p, r]`` belongs to the p-th column and the r-th row. Every exchange is a `grow` by one row and one
column, and a `shrink` for each of the two that only stood for a bound.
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
def grow(basis: Basis, k: int, row: int, column: int, direction: Floats, image: Floats, pivot: float) -> None:
    """Border the block, given ``direction = -row @ inverse`` and ``image = inverse @ column``."""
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
def shrink(basis: Basis, k: int, p: int, r: int) -> None:
    """Remove the p-th of k columns and the r-th row. The last ones take their places."""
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
