"""Handing a kernel's result to Python without running any Python code.

A signal that arrives during a kernel is handled at the next bytecode. Numba runs some while it boxes an array
or a named tuple, to find its class, and does not check for the ``KeyboardInterrupt``. That crashes the
interpreter. Here the classes are constants of the kernel, so the signal waits until the result is whole.
"""

from copy import copy
from functools import partial
from typing import Any

from numba import types
from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI
from numba.extending import box, register_model


def interruptible(*arguments: Any) -> Any:
    """Numba's usual pipeline, as a ``pipeline_class``."""
    pipeline = Compiler(*arguments)
    context = pipeline.state.targetctx
    pipeline.state.targetctx = context.subtarget(create_cpython_wrapper=partial(_create_wrapper, context))
    return pipeline


def _create_wrapper(context: Any, library: Any, description: Any, *args: Any, **kwargs: Any) -> None:
    if not isinstance(description.restype, types.Number | types.Boolean | types.NoneType | types.Optional):
        description = copy(description)
        description.restype = _Returned(description.restype)
    context.create_cpython_wrapper(library, description, *args, **kwargs)


class _Returned(types.Type):
    """A result as the wrapper sees it: the same bits, with another way to box them."""

    def __init__(self, actual: Any) -> None:
        self.actual = actual
        super().__init__(f"Returned({actual})")

    @property
    def key(self) -> Any:
        return self.actual


register_model(_Returned)(lambda manager, kind: manager.lookup(kind.actual))


@box(_Returned)
def _box(kind: _Returned, value: Any, c: Any) -> Any:
    api = _WithoutBytecode(c.context, c.builder)
    api.constants = c.env_manager
    return api.from_native_value(kind.actual, value, c.env_manager)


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
        new, cls = (
            constants.read_const(constants.add_const(each)) for each in (tuple.__new__, kind.instance_class)
        )
        boxed = self.call_function_objargs(new, [cls, items])
        self.decref(items)
        return boxed
