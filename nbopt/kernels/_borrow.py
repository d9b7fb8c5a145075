"""Arrays without reference counts, for the length of a hot loop."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def borrowed(context: Any, value: Any) -> Any:
    """Return an array, or a tuple that holds arrays, as a view that does not own its memory.

    Each ``X[i]`` or method call in a user's objective would otherwise count references, atomically, at
    more cost than a short row's arithmetic. Borrow only arguments, which outlive the call, and return
    nothing that is made from the view.
    """

    def strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, item)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if not isinstance(kind, types.BaseTuple):
            context.nrt.incref(builder, kind, item)
            return item
        for k, member in enumerate(kind):
            item = builder.insert_value(
                item, strip(context, builder, member, builder.extract_value(item, k)), k
            )
        return item

    return value(value), lambda context, builder, signature, values: strip(context, builder, value, values[0])
