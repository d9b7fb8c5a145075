"""Small operations that emit LLVM code directly. Each has a twin in Python, for ``NUMBA_DISABLE_JIT=1``."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import config, extending, types

# Numba compiles a helper again for each constant that it is called with, unless the constant is cast.
variable = cast(Callable[[int], int], np.int64)


def intrinsic(twin: Callable[..., Any]) -> Callable[[Any], Any]:
    """Numba's decorator, or with compilation turned off one that gives `twin` instead."""
    return lambda definition: twin if config.DISABLE_JIT else extending.intrinsic(definition)


@intrinsic(lambda: None)
def stay_rolled(context: Any) -> Any:
    """Stop the compiler from unrolling or vectorising the loop that calls this. It emits no instruction.

    Numba optimises a helper again for each caller above it. A loop that is short, or already works on
    lanes, gains nothing from being ten times the code.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic(lambda array: array)
def as_read_only(context: Any, array: Any) -> Any:
    """The array as Python's callers type it, so that a routine is compiled once for both."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.nrt.incref(builder, array, values[0])
        return values[0]

    return array.copy(readonly=True)(array), generate


@intrinsic(np.polyval)
def polynomial(context: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule, unrolled. The highest power comes first."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = builder.extract_value(values[0], 0)
        for index in range(1, len(coefficients)):
            product = builder.fmul(total, values[1], flags=["contract"])
            total = builder.fadd(product, builder.extract_value(values[0], index), flags=["contract"])
        return total

    return types.float64(coefficients, types.float64), generate
