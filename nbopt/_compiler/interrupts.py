"""Hearing Ctrl-C in a worker thread, and inside a loop that a driver cannot cut into slices."""

import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from nbopt._compiler.intrinsics import intrinsic
from nbopt._compiler.jit import jit

# Arithmetic operations between two looks: some hundredths of a second.
LISTENING_PERIOD = 2**27

# Ctrl-C reaches only the main thread, which passes it on to worker threads through this event.
stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


def checkpoint() -> None:
    """End a worker thread's task if its caller has been interrupted."""
    stop = stop_signal.get()
    if stop is not None and stop.is_set():
        raise CancelledError


binding.add_symbol("nbopt_checkpoint", id(checkpoint))


@jit.inline
def interrupted(step: int, cost: int) -> bool:
    """Now and then in a loop of about `cost` operations a step, let Python handle its signals.

    If a handler or `checkpoint` raises, this is true. The kernel must then return soon, with any value, and
    its call raises the exception. That takes nbopt's own wrapper, so a public kernel passes a `cost` of 0.
    """
    return step * cost // LISTENING_PERIOD != (step + 1) * cost // LISTENING_PERIOD and _checkpoint_raises()


@intrinsic(checkpoint)
def _checkpoint_raises(context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        api, module = context.get_python_api(builder), builder.module
        function = module.globals.get("nbopt_checkpoint") or ir.GlobalVariable(
            module, ir.IntType(8), "nbopt_checkpoint"
        )
        state = api.gil_ensure()
        with builder.if_then(cgutils.is_null(builder, api.err_occurred())):
            api.decref(api.call_function_objargs(builder.bitcast(function, api.pyobj), []))
        raised = cgutils.is_not_null(builder, api.err_occurred())
        api.gil_release(state)
        return raised

    return types.boolean(), generate
