"""The thin ``prange`` loop that runs a serial kernel's blocks on Numba's threads."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba.core import cgutils

from nbopt._compiler.intrinsics import intrinsic
from nbopt._compiler.jit import compile_kernel


@cache
def parallel_twin(kernel: Any) -> Callable[..., None]:
    """Return a ``prange`` loop that calls ``kernel(block, *args)`` for a range of blocks."""
    loop = FunctionType(_over_blocks.__code__, {**globals(), "kernel": kernel})
    loop.__qualname__ = f"{kernel.__module__}.{kernel.__name__}.parallel".replace(".", "_")
    return compile_kernel(loop, frozenset({kernel.__module__, __name__}), parallel=True)


def compile_parallel_twin(kernel: Any, args: tuple[Any, ...]) -> None:
    if not numba.config.DISABLE_JIT:
        loop: Any = parallel_twin(kernel)
        loop.compile((numba.int64, numba.int64, numba.typeof(args)))


def _over_blocks(first: int, last: int, *args: Any) -> None:
    shared = _address_of(args)  # prange cannot capture a tuple inside a tuple, but a pointer will do
    for block in numba.prange(first, last):
        kernel(numba.int64(block), *_value_at(shared))  # type: ignore[name-defined]  # noqa: F821


@intrinsic(lambda value: value)
def _address_of(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = context.data_model_manager[value].as_data(builder, values[0])
        return cgutils.alloca_once_value(builder, packed)

    return numba.types.CPointer(value)(value), generate


@intrinsic(lambda value: value)
def _value_at(context: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = context.data_model_manager[pointer.dtype].load_from_data_pointer(builder, values[0])
        context.nrt.incref(builder, pointer.dtype, value)
        return value

    return pointer.dtype(pointer), generate
