"""Arrays without reference counts, for the length of a hot loop."""

from typing import Any

from numba import types
from numba.extending import lower_builtin, type_callable


def borrowed(value: Any) -> Any:
    """Return an array, or a tuple that holds arrays, as a view that does not own its memory.

    Each ``X[i]`` or method call in a user's objective would otherwise count references, atomically, at
    more cost than a short row's arithmetic. Borrow only arguments, which outlive the call, and return
    nothing that is made from the view.
    """
    return value


@type_callable(borrowed)
def _same_type(context: Any) -> Any:
    return lambda value: value


@lower_builtin(borrowed, types.Any)
def _generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _strip(context, builder, signature.args[0], values[0])


def _strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, item)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if not isinstance(kind, types.BaseTuple):
        context.nrt.incref(builder, kind, item)
        return item
    for k, member in enumerate(kind):
        item = builder.insert_value(item, _strip(context, builder, member, builder.extract_value(item, k)), k)
    return item
