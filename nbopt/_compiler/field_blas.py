"""BLAS and LAPACK for kernels that serve both fields, on C-ordered float64 or complex128 arrays."""

import numpy as np

from nbopt._compiler.blas import fortran_routine
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats

_dgemm, _zgemm = fortran_routine("blas", "dgemm"), fortran_routine("blas", "zgemm")
_sgemm, _cgemm = fortran_routine("blas", "sgemm"), fortran_routine("blas", "cgemm")
_dgesv, _zgesv = fortran_routine("lapack", "dgesv"), fortran_routine("lapack", "zgesv")
_dgesdd, _zgesdd = fortran_routine("lapack", "dgesdd"), fortran_routine("lapack", "zgesdd")
_dgesvd, _zgesvd = fortran_routine("lapack", "dgesvd"), fortran_routine("lapack", "zgesvd")

# Fortran's option letters. As NumPy integers they do not make Numba compile a routine once for each.
PLAIN, TRANSPOSED, ADJOINT, FULL, THIN, VALUES = (np.int64(ord(letter)) for letter in "NTCASN")


@jit.helper
def product(a: Array, a_form: np.int64, b: Array, b_form: np.int64, out: Array) -> None:
    """Set the matrix `out` to ``a @ b``, with each operand PLAIN, TRANSPOSED or ADJOINT."""
    m, n = out.shape
    # A real routine reads the first half of a complex scalar.
    arguments = (b_form, a_form, n, m, a.size // m, 1 + 0j, b, b.shape[1], a, a.shape[1], 0j, out, n)
    if np.iscomplexobj(out):
        _zgemm(arguments)
    else:
        _dgemm(arguments)


@jit.helper
def strided_product(
    a: Array, form: np.int64, stride: int, b: Array, out: Array, shape: tuple[int, int, int]
) -> None:
    """An m by k by n product on flat arrays. `stride` parts the rows of a."""
    m, k, n = shape
    arguments = (PLAIN, form, n, m, k, 1 + 0j, b, n, a, stride, 0j, out, n)
    if np.iscomplexobj(out):
        _zgemm(arguments)
    else:
        _dgemm(arguments)


@jit.helper
def single_product(
    is_complex: bool, a: Array, form: np.int64, stride: int, b: Array, out: Array, shape: tuple[int, int, int]
) -> None:
    """The same on float32 arrays, which hold pairs if complex."""
    m, k, n = shape
    arguments = (PLAIN, form, n, m, k, np.complex64(1), b, n, a, stride, np.complex64(0), out, n)
    if is_complex:
        _cgemm(arguments)
    else:
        _sgemm(arguments)


@jit.helper
def solve_transposed(matrix: Array, vector: Array) -> bool:
    """Overwrite `vector` with the solution of ``matrix.T @ x = vector``, and say whether there is one."""
    n = len(vector)
    pivots = np.empty(n + 1, np.int32)
    arguments = (n, 1, matrix, n, pivots, vector, n, pivots[n:])
    if np.iscomplexobj(matrix):
        _zgesv(arguments)
    else:
        _dgesv(arguments)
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
