"""Keeping compiled code small, so that it compiles fast."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# Numba compiles a helper again for each constant that it is called with, unless the constant is cast.
variable = cast(Callable[[int], int], np.int64)


@intrinsic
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
