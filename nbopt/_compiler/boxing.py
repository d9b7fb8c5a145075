"""The way from a kernel back to Python, made safe for signals.

A signal that arrives during a kernel is handled at the next bytecode. Numba runs some while it boxes an array
or a named tuple, to find its class, and does not check for the ``KeyboardInterrupt``. That crashes the
interpreter. Here the classes are constants of the kernel, so the signal waits until the result is whole.
The wrapper also raises the exception with which `interrupts.interrupted` has ended a kernel.
"""

from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI


def interruptible(*arguments: Any) -> Any:
    """Numba's usual pipeline, as a ``pipeline_class``."""
    pipeline = Compiler(*arguments)
    context = pipeline.state.targetctx
    for_wrapper = context.subtarget(get_python_api=partial(_Returning, context))
    pipeline.state.targetctx = context.subtarget(create_cpython_wrapper=for_wrapper.create_cpython_wrapper)
    return pipeline


class _Returning(PythonAPI):
    def return_none(self) -> None:
        with self._if_raised():
            self.builder.ret(self.get_null_object())
        super().return_none()

    def from_native_return(self, kind: Any, value: Any, constants: Any) -> Any:
        with self._if_raised():
            if self.context.enable_nrt:
                self.context.nrt.decref(self.builder, kind, value)
            self.builder.ret(self.get_null_object())
        api = _WithoutBytecode(self.context, self.builder)
        api.constants = constants
        return api.from_native_value(kind, value, constants)

    def _if_raised(self) -> Any:
        return cgutils.if_unlikely(self.builder, cgutils.is_not_null(self.builder, self.err_occurred()))


class _WithoutBytecode(PythonAPI):
    constants: Any

    def serialize_object(self, value: Any) -> Any:
        return self.constants.add_const(value)

    def unserialize(self, index: Any) -> Any:
        value = self.constants.read_const(index)
        self.incref(value)
        return value

    def from_native_value(self, kind: Any, value: Any, constants: Any = None) -> Any:
        if not isinstance(kind, types.BaseNamedTuple):
            return super().from_native_value(kind, value, constants)
        items = super().from_native_value(types.Tuple(kind.types), value, constants)
        # A named tuple's own `__new__` is Python.
        new = constants.read_const(constants.add_const(tuple.__new__))
        cls = constants.read_const(constants.add_const(kind.instance_class))
        boxed = self.call_function_objargs(new, [cls, items])
        self.decref(items)
        return boxed
