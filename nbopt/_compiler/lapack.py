"""Factorisations from kernels, on C-ordered arrays. `svd` and `solve_transposed` serve both fields."""

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats

_gesv, _syev = fortran_routine("lapack", "?gesv"), fortran_routine("lapack", "dsyev")
_potrf, _trsv = fortran_routine("lapack", "dpotrf"), fortran_routine("blas", "dtrsv")
# The complex ones take one more work array.
_dgesdd, _zgesdd = fortran_routine("lapack", "dgesdd"), fortran_routine("lapack", "zgesdd")
_dgesvd, _zgesvd = fortran_routine("lapack", "dgesvd"), fortran_routine("lapack", "zgesvd")

# How much of U and V to compute, as Fortran's option letters.
FULL, THIN, VALUES = (np.int64(ord(letter)) for letter in "ASN")


@jit.helper
def damped_cholesky(matrix: Floats) -> None:
    """Overwrite the lower triangle with its Cholesky factor, after raising the diagonal just enough."""
    size, info, given, ridge = len(matrix), np.empty(1, np.int32), matrix.copy(), 1e-15
    while ridge < 100:
        for i in range(size):
            for j in range(i):
                matrix[i, j] = given[i, j]
            matrix[i, i] = given[i, i] * (1 + ridge) + 1e-300
        _potrf(("U", size, matrix, max(size, 1), info))
        if info[0] == 0:
            return
        ridge *= 30


@jit.helper
def cholesky_solve(factor: Floats, vector: Floats) -> None:
    """Overwrite `vector` with the solution of the system that `damped_cholesky` factored."""
    size = len(factor)
    _trsv(("U", "T", "N", size, factor, max(size, 1), vector, 1))
    _trsv(("U", "N", "N", size, factor, max(size, 1), vector, 1))


@jit.helper
def eigh(matrix: Floats) -> Floats:
    """Return the rising eigenvalues of the lower triangle, and leave the eigenvectors in the rows."""
    size = len(matrix)
    values, work = np.empty(size), np.empty(66 * size)
    _syev(("V", "U", size, matrix, size, values, work, len(work), 0))
    return values


@jit.helper
def solve_transposed(matrix: Array, vector: Array) -> bool:
    """Overwrite `vector` with the solution of ``matrix.T @ x = vector``, and say whether there is one."""
    n = len(vector)
    pivots = np.empty(n + 1, np.int32)
    _gesv((n, 1, matrix, n, pivots, vector, n, pivots[n:]))
    return pivots[n] == 0


@jit.helper
def svd(matrix: Array, extent: np.int64) -> tuple[Array, Floats, Array]:
    """Return U, the singular values and the adjoint of V, FULL or THIN. VALUES leaves U and V unset."""
    m, n = matrix.shape
    k = min(m, n)
    width, height = (m, n) if extent == FULL else (k, k)
    u, vh, a = np.empty((m, width), matrix.dtype), np.empty((height, n), matrix.dtype), matrix.copy()
    sigma, integers = np.empty(k), np.empty(8 * k + 1, np.int32)
    info = integers[8 * k :]
    size = 5 * k * k + 70 * (m + n)
    work = np.empty(size, matrix.dtype)
    reals = np.empty(k * (3 * k + 2 * (m + n) + 7) if np.iscomplexobj(a) else 0)
    if np.iscomplexobj(a):
        _zgesdd((extent, n, m, a, n, sigma, vh, n, u, width, work, size, reals, integers, info))
    else:
        _dgesdd((extent, n, m, a, n, sigma, vh, n, u, width, work, size, integers, info))
    if info[0] != 0:  # divide and conquer can fail on finite matrices, where QR iteration does not
        a = matrix.copy()
        if np.iscomplexobj(a):
            _zgesvd((extent, extent, n, m, a, n, sigma, vh, n, u, width, work, size, reals, info))
        else:
            _dgesvd((extent, extent, n, m, a, n, sigma, vh, n, u, width, work, size, info))
    return u, sigma, vh
