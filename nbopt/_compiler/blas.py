"""Matrix products from kernels, on C-ordered arrays. The ``gemm`` ones serve both fields."""

import numpy as np

from nbopt._compiler.fortran import fortran_routine
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats

_gemm = fortran_routine("blas", "?gemm")
_sgemm, _cgemm = fortran_routine("blas", "sgemm"), fortran_routine("blas", "cgemm")
_gemv = fortran_routine("blas", "dgemv")
_syrk = fortran_routine("blas", "dsyrk")

# Fortran's option letters. As NumPy integers they do not make Numba compile a routine once for each.
PLAIN, TRANSPOSED, ADJOINT = (np.int64(ord(letter)) for letter in "NTC")

# Fortran sees a C-ordered matrix transposed, so operands swap places and "U" is our lower triangle.
# A real routine reads the first half of a complex scalar.


@jit.helper
def product(a: Array, a_form: np.int64, b: Array, b_form: np.int64, out: Array) -> None:
    """Set the matrix `out` to ``a @ b``, with each operand PLAIN, TRANSPOSED or ADJOINT."""
    m, n = out.shape
    _gemm((b_form, a_form, n, m, a.size // m, 1 + 0j, b, b.shape[1], a, a.shape[1], 0j, out, n))


@jit.helper
def strided_product(
    a: Array, form: np.int64, stride: int, b: Array, out: Array, shape: tuple[int, int, int]
) -> None:
    """An m by k by n product on flat arrays. `stride` parts the rows of a."""
    m, k, n = shape
    _gemm((PLAIN, form, n, m, k, 1 + 0j, b, n, a, stride, 0j, out, n))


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
def multiply(a: Array, b: Array, out: Array) -> None:
    """Set ``out = a @ b``."""
    (m, k), n = a.shape, b.shape[1]
    _gemm(("N", "N", n, m, k, 1 + 0j, b, max(n, 1), a, max(k, 1), 0j, out, max(n, 1)))


@jit.helper
def multiply_by_transpose(a: Array, b: Array, out: Array) -> None:
    """Set ``out = a @ b.T``."""
    (m, k), n = a.shape, b.shape[0]
    _gemm(("T", "N", n, m, k, 1 + 0j, b, max(k, 1), a, max(k, 1), 0j, out, max(n, 1)))


@jit.helper
def multiply_transposed(a: Array, b: Array, out: Array) -> None:
    """Set ``out = a.T @ b``."""
    (k, m), n = a.shape, b.shape[1]
    _gemm(("N", "T", n, m, k, 1 + 0j, b, max(n, 1), a, max(m, 1), 0j, out, max(n, 1)))


@jit.helper
def multiply_vector(a: Floats, x: Floats, out: Floats) -> None:
    """Set ``out = a @ x``."""
    m, n = a.shape
    _gemv(("T", n, m, 1.0, a, max(n, 1), x, 1, 0.0, out, 1))


@jit.helper
def add_combination(x: Floats, rows: Floats, out: Floats) -> None:
    """Add ``x @ rows`` to `out`."""
    m, n = rows.shape
    _gemv(("N", n, m, 1.0, rows, max(n, 1), x, 1, 1.0, out, 1))


@jit.helper
def add_gram(rows: Floats, out: Floats) -> None:
    """Add ``rows.T @ rows`` to the lower triangle of `out`."""
    k, n = rows.shape
    _syrk(("U", "N", n, k, 1.0, rows, max(n, 1), 1.0, out, max(n, 1)))
