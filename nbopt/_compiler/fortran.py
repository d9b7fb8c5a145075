"""Calling the Fortran routines of SciPy's BLAS and LAPACK from kernels.

Numba's own ``np.dot`` and ``np.linalg`` take seconds to compile and allocate their results. These
calls compile at once, work in place, and can be cached because the routines are linked by name.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from nbopt._compiler.intrinsics import intrinsic


def fortran_routine(library: str, name: str) -> Callable[[tuple[Any, ...]], int]:
    """Return a nopython function that calls a routine of "blas" or "lapack" on a tuple of arguments.

    An array passes its data, and a number or a one-letter string the address of a copy. Integers are
    passed in 64 bits, which a 32-bit library reads just as well on every machine that Numba runs on.
    The function returns what is left in a last integer argument, which for LAPACK is ``info``.

    A leading "?" in `name` stands for "z" if the first array is complex, and otherwise for "d".
    """
    real, complex_ = (name.replace("?", letter) for letter in "dz")
    addresses = {
        each: get_cython_function_address(f"scipy.linalg.cython_{library}", each) for each in (real, complex_)
    }
    for each, address in addresses.items():
        binding.add_symbol(f"nbopt_{each}", address)

    def in_python(arguments: tuple[Any, ...]) -> int:
        is_complex = np.iscomplexobj(next(each for each in arguments if isinstance(each, np.ndarray)))
        held = [np.asarray(ord(each) if isinstance(each, str) else each) for each in arguments]
        routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(held))
        routine(addresses[complex_ if is_complex else real])(*(each.ctypes.data for each in held))
        return int(held[-1].astype(np.int32)) if isinstance(arguments[-1], int | np.integer) else 0

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = signature.args[0]
        is_complex = isinstance(
            next(each for each in kinds if isinstance(each, types.Array)).dtype, types.Complex
        )
        arguments = zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
        pointers = [_pointer_to(context, builder, kind, value) for kind, value in arguments]
        routine_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        symbol = f"nbopt_{complex_ if is_complex else real}"
        builder.call(cgutils.get_or_insert_function(builder.module, routine_type, symbol), pointers)
        if isinstance(kinds[-1], types.Integer):
            return builder.load(builder.bitcast(pointers[-1], cgutils.int32_t.as_pointer()))
        return cgutils.int32_t(0)

    @intrinsic(in_python)
    def call(context: Any, arguments: Any) -> Any:
        return types.int32(arguments), generate

    return call


def _pointer_to(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        pointer = context.make_array(kind)(context, builder, value).data
    elif isinstance(kind, types.StringLiteral):
        pointer = context.insert_const_string(builder.module, kind.literal_value)
    elif kind == types.unicode_type:
        pointer = cgutils.create_struct_proxy(kind)(context, builder, value).data
    else:
        pointer = cgutils.alloca_once_value(builder, value)
    return builder.bitcast(pointer, cgutils.voidptr_t)
