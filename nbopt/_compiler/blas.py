"""SciPy's BLAS and LAPACK from kernels, on C-ordered float64 matrices.

Numba's own ``np.dot`` and ``np.linalg`` take seconds to compile and allocate their results. These
calls compile at once, work in place, and can be cached because the routines are linked by name.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from nbopt._compiler.jit import jit
from nbopt._types import Floats


def fortran_routine(library: str, name: str) -> Callable[[tuple[Any, ...]], int]:
    """Return a nopython function that calls a routine of "blas" or "lapack" on a tuple of arguments.

    An array passes its data, and a number or a one-letter string the address of a copy. Integers are
    passed in 64 bits, which a 32-bit library reads just as well on every machine that Numba runs on.
    The function returns what is left in a last integer argument, which for LAPACK is ``info``.
    """
    symbol = f"nbopt_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def pointer_to(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            pointer = context.make_array(kind)(context, builder, value).data
        elif isinstance(kind, types.StringLiteral):
            pointer = context.insert_const_string(builder.module, kind.literal_value)
        elif kind == types.unicode_type:
            pointer = cgutils.create_struct_proxy(kind)(context, builder, value).data
        else:
            pointer = cgutils.alloca_once_value(builder, value)
        return builder.bitcast(pointer, cgutils.voidptr_t)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        pointers = [pointer_to(context, builder, kind, value) for kind, value in arguments]
        routine_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, routine_type, symbol), pointers)
        if isinstance(signature.args[0][-1], types.Integer):
            return builder.load(builder.bitcast(pointers[-1], cgutils.int32_t.as_pointer()))
        return cgutils.int32_t(0)

    @intrinsic
    def call(context: Any, arguments: Any) -> Any:
        return types.int32(arguments), generate

    return call


_gemm = fortran_routine("blas", "dgemm")
_gemv = fortran_routine("blas", "dgemv")
_syrk = fortran_routine("blas", "dsyrk")
_syev = fortran_routine("lapack", "dsyev")

# Fortran sees a C-ordered matrix transposed, so operands swap places and "U" is our lower triangle.


@jit.helper
def multiply(a: Floats, b: Floats, out: Floats) -> None:
    """Set ``out = a @ b``."""
    (m, k), n = a.shape, b.shape[1]
    _gemm(("N", "N", n, m, k, 1.0, b, max(n, 1), a, max(k, 1), 0.0, out, max(n, 1)))


@jit.helper
def multiply_by_transpose(a: Floats, b: Floats, out: Floats) -> None:
    """Set ``out = a @ b.T``."""
    (m, k), n = a.shape, b.shape[0]
    _gemm(("T", "N", n, m, k, 1.0, b, max(k, 1), a, max(k, 1), 0.0, out, max(n, 1)))


@jit.helper
def multiply_transposed(a: Floats, b: Floats, out: Floats) -> None:
    """Set ``out = a.T @ b``."""
    (k, m), n = a.shape, b.shape[1]
    _gemm(("N", "T", n, m, k, 1.0, b, max(n, 1), a, max(m, 1), 0.0, out, max(n, 1)))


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


@jit.helper
def eigh(matrix: Floats) -> Floats:
    """Return the rising eigenvalues of the lower triangle, and leave the eigenvectors in the rows."""
    size = len(matrix)
    values, work = np.empty(size), np.empty(66 * size)
    _syev(("V", "U", size, matrix, size, values, work, len(work), 0))
    return values
