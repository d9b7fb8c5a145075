"""The thin ``prange`` loop that runs a serial kernel's blocks on Numba's threads.

It calls the kernel by its address. Called by name, the kernel would be compiled three more times.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils

from nbopt._compiler.intrinsics import intrinsic
from nbopt._compiler.jit import compile_kernel

_loops: dict[tuple[Any, bytes], Callable[..., None]] = {}


def parallel_loop(kernel: Any, args: tuple[Any, ...]) -> Callable[..., None]:
    """Return ``loop(first, last, args)``, which calls ``kernel(block, *args)`` for a range of blocks.

    The kernel returns nothing, and the loop takes only arguments with the types of these.
    """
    if numba.config.DISABLE_JIT:
        return partial(_over_blocks, kernel)
    key = kernel, compute_fingerprint(args)  # as Numba's dispatchers tell types apart, without making them
    if key not in _loops:
        kinds = numba.typeof(args)
        kernel.compile((types.int64, *kinds))
        compiled = kernel.overloads[types.int64, *kinds]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        _loops[key] = partial(_over_blocks.compile((types.intp, types.int64, types.int64, kinds)), address)
    return _loops[key]


@partial(compile_kernel, modules=frozenset({__name__}), parallel=True)
def _over_blocks(kernel: Any, first: int, last: int, args: tuple[Any, ...]) -> None:
    shared = _address_of(args)  # prange cannot capture a tuple inside a tuple, but a pointer will do
    for block in numba.prange(first, last):
        _call(kernel, block, shared)


@intrinsic(lambda value: value)
def _address_of(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = context.data_model_manager[value].as_data(builder, values[0])
        return cgutils.alloca_once_value(builder, packed)

    return numba.types.CPointer(value)(value), generate


@intrinsic(lambda kernel, block, args: kernel(block, *args))
def _call(context: Any, kernel: Any, block: Any, shared: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, (types.int64, *shared.dtype)
        function = builder.inttoptr(values[0], convention.get_function_type(types.none, kinds).as_pointer())
        args = context.data_model_manager[shared.dtype].load_from_data_pointer(builder, values[2])
        arguments = [values[1], *cgutils.unpack_tuple(builder, args, len(shared.dtype))]
        status, _ = convention.call_function(builder, function, types.none, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(kernel, types.int64, shared), generate
