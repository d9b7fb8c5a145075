"""Named tuples that nopython code sees as one sealed value.

A ``prange`` loop cannot capture a tuple that holds a tuple, so a state with parts would be of no use there.
"""

from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, models, register_model, typeof_impl, unbox

from nbopt._compiler.intrinsics import intrinsic

C = TypeVar("C", bound=type)


class _Sealed(types.Type):
    def __init__(self, contents: Any) -> None:
        self.contents = contents
        super().__init__(f"Sealed({contents})")

    @property
    def key(self) -> Any:
        return self.contents


@register_model(_Sealed)
class _Model(models.StructModel):
    """The same in memory as in registers, which ``prange`` assumes and a boolean field would break."""

    def __init__(self, manager: Any, kind: _Sealed) -> None:
        super().__init__(manager, kind, [("contents", kind.contents)])

    def get_data_type(self) -> Any:
        return self.get_value_type()

    def as_data(self, builder: Any, value: Any) -> Any:
        return value

    from_data = as_data

    def load_from_data_pointer(self, builder: Any, pointer: Any, align: int | None = None) -> Any:
        return builder.load(pointer, align=align)


def opaque(cls: C) -> C:
    """Seal this ``NamedTuple`` class. Kernels reach its fields through `opened`."""
    as_tuple = typeof_impl.dispatch(tuple)
    typeof_impl.register(cls)(lambda value, context: _Sealed(as_tuple(value, context)))
    return cls


@intrinsic(lambda sealed: sealed)
def opened(context: Any, sealed: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        contents = builder.extract_value(values[0], 0)
        context.nrt.incref(builder, sealed.contents, contents)
        return contents

    return (sealed.contents(sealed), generate) if isinstance(sealed, _Sealed) else None


@unbox(_Sealed)
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    native = c.unbox(kind.contents, value)
    return NativeValue(cgutils.pack_struct(c.builder, [native.value]), native.is_error, native.cleanup)


@box(_Sealed)
def _box(kind: Any, value: Any, c: Any) -> Any:
    return c.box(kind.contents, c.builder.extract_value(value, 0))
