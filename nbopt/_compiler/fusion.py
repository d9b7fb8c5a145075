"""A compiler pass that turns ``x @ w`` and ``out += scale * x`` in an objective's methods into loops.

Numba calls BLAS for the first and allocates a vector for the second. On a short row, either costs more than
the arithmetic.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, find_callname, guard
from numba.core.typed_passes import NopythonTypeInference
from numba.extending import register_jitable

from nbopt._compiler.options import INLINED, OPTIONS
from nbopt._types import Floats

_Call = tuple[Callable[..., Any], list[Any]]


@register_jitable(**INLINED)
def _dot(a: Floats, b: Floats) -> float:
    if len(a) != len(b):
        raise ValueError("the vectors of a product differ in length")
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@register_jitable(**OPTIONS)
def _add_through_a_copy(out: Floats, scale: float, x: Floats) -> None:
    """For vectors that overlap, and for one that is broadcast."""
    if len(x) != 1 and len(x) != len(out):
        raise ValueError("the vectors of a sum differ in length")
    x = x.copy()
    for j in range(len(out)):
        out[j] += scale * x[j % len(x)]


@register_jitable(**INLINED)
def _add_multiple(out: Floats, scale: float, x: Floats) -> Floats:
    if len(x) != len(out) or abs(np.int64(out.ctypes.data) - np.int64(x.ctypes.data)) < out.nbytes:
        _add_through_a_copy(out, scale, x)
        return out
    for j in range(len(out)):
        out[j] += scale * x[j]
    return out


@register_jitable(**INLINED)
def _subtract_multiple(out: Floats, scale: float, x: Floats) -> Floats:
    return _add_multiple(out, -float(scale), x)


_IN_PLACE = {operator.iadd: _add_multiple, operator.isub: _subtract_multiple}


@register_pass(mutates_CFG=False, analysis_only=False)
class _Fuse(FunctionPass):
    _name = "nbopt_fuse_vectors"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        changed = False
        for block in state.func_ir.blocks.values():
            body: list[Any] = []
            for statement in block.body:
                call = _product(state, statement)
                if body and (update := _update(state, body[-1], statement)):
                    call = update
                    body.pop()
                if call:
                    body.append(_replace_by_call(state, block, statement, *call))
                    changed = True
                body.append(statement)
            block.body = body
        state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return changed


class Fusing(CompilerBase):
    """Numba's usual pipeline, with the pass."""

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Fuse, NopythonTypeInference)
        passes.finalize()
        return [passes]


def _product(state: Any, statement: Any) -> _Call | None:
    """Match ``a @ b`` and ``np.dot(a, b)``."""
    if (value := _expression(statement, "binop")) and value.fn is operator.matmul:
        factors = [value.lhs, value.rhs]
    elif (value := _expression(statement, "call")) and not (value.kws or value.vararg):
        factors = value.args if guard(find_callname, state.func_ir, value) == ("dot", "numpy") else []
    else:
        return None
    return (_dot, factors) if [_is_vector(state, each) for each in factors] == [True, True] else None


def _update(state: Any, before: Any, statement: Any) -> _Call | None:
    """Match ``out += scale * x``, whose product is the statement `before`, and its variants."""
    product, update = _expression(before, "binop"), _expression(statement, "inplace_binop")
    if not (product and update and product.fn is operator.mul and update.fn in _IN_PLACE):
        return None
    if (
        update.rhs.name != before.target.name
        or not before.target.is_temp
        or not _is_vector(state, update.lhs)
    ):
        return None
    for scale, x in ((product.lhs, product.rhs), (product.rhs, product.lhs)):
        if isinstance(state.typemap[scale.name], types.Float | types.Integer) and _is_vector(state, x):
            return _IN_PLACE[update.fn], [update.lhs, scale, x]
    return None


def _expression(statement: Any, op: str) -> Any:
    value = statement.value if isinstance(statement, ir.Assign) else None
    return value if isinstance(value, ir.Expr) and value.op == op else None


def _is_vector(state: Any, variable: Any) -> bool:
    kind = state.typemap[variable.name]
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float64, 1, "C")


def _replace_by_call(state: Any, block: Any, statement: Any, function: Any, args: list[Any]) -> Any:
    """Make `statement` call the function. Return the statement that must load that first."""
    callee, place = block.scope.redefine("$fused", statement.loc), statement.loc
    kind = state.typemap[callee.name] = state.typingctx.resolve_value_type(function)
    statement.value = ir.Expr.call(callee, args, (), place)
    argument_types = tuple(state.typemap[each.name] for each in args)
    state.calltypes[statement.value] = kind.get_call_type(state.typingctx, argument_types, {})
    return ir.Assign(ir.Global(function.__name__, function, place), callee, place)
