"""Typing for nbopt's own code: the built-ins that it calls most are emitted in place.

Numba compiles ``max`` or ``np.empty`` as a function of its own for each type and constant that it
meets. It also resolves each operator anew, against dozens of templates, in every round of type inference.
Here ``max`` and ``min`` take only numbers.
"""

import copy
import operator
from functools import cache, reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl, _parse_shape


def _extreme(beats: Any) -> Any:
    def define(context: Any, *given: Any) -> Any:
        kind = context.unify_types(*map(types.unliteral, given))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            items = cgutils.unpack_tuple(builder, values[0])
            return reduce(lambda a, b: builder.select(compare(builder, (b, a)), b, a), items)

        if not isinstance(kind, types.Number | types.Boolean):
            return None
        return kind(types.StarArgTuple.from_types([kind] * len(given))), generate

    return intrinsic(define)


def _allocator(*, zeroed: bool) -> Any:
    def define(context: Any, shape: Any, dtype: Any = None) -> Any:
        item = types.float64 if cgutils.is_nonelike(dtype) else parse_dtype(dtype)
        kind = types.Array(item, parse_shape(shape), "C")

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def allocate(builder: Any, function: Any, signature: Any, values: Any) -> Any:
                return context.nrt.meminfo_alloc_aligned(builder, *values[1:])

            sides = _parse_shape(context, builder, shape, values[0])
            array = _empty_nd_impl(context.subtarget(compile_internal=allocate), builder, kind, sides)
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        return kind(shape, dtype or types.none), generate

    return intrinsic(define)


_IN_PLACE = {
    id(max): _extreme(operator.gt),
    id(min): _extreme(operator.lt),
    id(np.empty): _allocator(zeroed=False),
    id(np.zeros): _allocator(zeroed=True),
}


def _is_plain(kind: Any) -> bool:
    if isinstance(kind, types.BaseAnonymousTuple):
        return all(map(_is_plain, kind))
    return isinstance(kind, types.Number | types.Boolean | types.Array | types.SliceType)


@cache
def lean_typing(context: Any) -> Any:
    """A view of Numba's typing context. It shares all that is registered there, now or later."""
    context.refresh()  # it has not yet seen the intrinsics above
    remembered = cache(lambda function, args: context.resolve_function_type(function, args, {}))

    def resolve_function_type(function: Any, args: Any, kws: Any) -> Any:
        is_operator = getattr(getattr(function, "typing_key", function), "__module__", None) == "_operator"
        if is_operator and not kws and all(map(_is_plain, args)):
            return remembered(function, tuple(args))
        return context.resolve_function_type(function, args, kws)

    view = copy.copy(context)
    view.resolve_function_type = resolve_function_type
    view.resolve_value_type = lambda value: context.resolve_value_type(_IN_PLACE.get(id(value), value))
    return view
