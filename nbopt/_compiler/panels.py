"""The inner block of a float32 matrix product, held in registers, for a left operand that is packed once.

BLAS packs that operand again in every call, which costs as much as a product with a few dozen columns.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nbopt._compiler.intrinsics import intrinsic
from nbopt._types import Array

ROWS, COLUMNS = 8, 32
# How many entries of the panels are fetched ahead.
_AHEAD = 1024
_INT = ir.IntType(32)


def _in_numpy(panel: Array, right: Array, out: Array) -> None:
    np.matmul(panel.T, right, out=out)


@intrinsic(_in_numpy)
def panel_product(context: Any, panel: Any, right: Any, out: Any) -> Any:
    """Set ``out = panel.T @ right``, for C-ordered shapes (n, ROWS), (n, COLUMNS) and (ROWS, COLUMNS)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, weights, target = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        n = builder.extract_value(left.shape, 0)
        # The sums must fit in the registers, which hold four times as much with AVX-512.
        width = COLUMNS if "+avx512f" in context.codegen().magic_tuple()[2] else COLUMNS // 4
        vector = ir.VectorType(ir.FloatType(), width)
        fetch = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INT] * 3]),
            "llvm.prefetch.p0",
        )

        def entry(array: Any, row: Any, length: int, column: int) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, n.type(length)), n.type(column))])

        for column in range(0, COLUMNS, width):
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROWS)]
            with cgutils.for_range(builder, n) as loop:
                ahead = builder.bitcast(entry(left, loop.index, ROWS, _AHEAD), cgutils.voidptr_t)
                builder.call(fetch, [ahead, *map(_INT, (0, 3, 1))])
                pointer = builder.bitcast(entry(weights, loop.index, COLUMNS, column), vector.as_pointer())
                weight = builder.load(pointer, align=4)
                for row, total in enumerate(sums):
                    number = builder.load(entry(left, loop.index, ROWS, row))
                    first = builder.insert_element(vector(ir.Undefined), number, _INT(0))
                    spread = builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))
                    product = builder.fmul(spread, weight, flags=["contract"])
                    builder.store(builder.fadd(product, builder.load(total), flags=["contract"]), total)
            for row, total in enumerate(sums):
                pointer = builder.bitcast(entry(target, n.type(row), COLUMNS, column), vector.as_pointer())
                builder.store(builder.load(total), pointer, align=4)
        return context.get_dummy_value()

    is_valid = all(each.dtype == types.float32 and each.layout == "C" for each in (panel, right, out))
    return (types.void(panel, right, out), generate) if is_valid else None
