"""Methods on named tuples, callable from nopython code.

This is how a loss, a cost or a table of rows reaches a kernel: the call costs nothing, and unlike a
jitted function or a jitclass, the argument's type is the same in the next process.
"""

from collections.abc import Callable
from functools import cache
from inspect import isfunction, signature
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import errors
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload

from nbopt._compiler.options import INLINED, OPTIONS
from nbopt._compiler.pipelines import method_pipeline

C = TypeVar("C", bound=type)

_MARK = "_nbopt_has_methods"
_compilable: set[tuple[Any, ...]] = set()


_METHOD_OPTIONS = {**INLINED, "no_cfunc_wrapper": True, "pipeline_class": method_pipeline}


def with_methods(cls: C) -> C:
    """Let nopython code call the methods of this ``NamedTuple`` class."""
    setattr(cls, _MARK, True)
    register(cls)
    return cls


def has_methods(cls: type) -> bool:
    return getattr(cls, _MARK, False)


@cache
def methods_of(cls: type) -> list[str]:
    inherited = ("_asdict", "_replace")
    return [
        name
        for base in cls.__mro__
        for name, value in vars(base).items()
        if isfunction(value) and not name.startswith("__") and name not in inherited
    ]


@cache
def register(cls: type) -> None:
    """Teach Numba a marked class's method names. A class that was unpickled needs this again."""
    for name in methods_of(cls):
        _register_name(name)


@cache
def _register_name(name: str) -> None:
    def choose(self: Any, *args: Any) -> Any:
        return getattr(self.instance_class, name)

    # A plain overload_method would claim the name on every named tuple, and break other people's
    # tuples that have a field of that name.
    plain: Any = make_overload_method_template(types.BaseNamedTuple, name, choose, inline="never")

    class OnMarkedClasses(plain):
        def _resolve(self, tuple_type: Any, attribute: str) -> Any:
            cls = tuple_type.instance_class
            if not (attribute == name and has_methods(cls) and isfunction(getattr(cls, name, None))):
                return None

            # With the method's own parameters, no forwarding function has to be compiled in between.
            class Direct(super()._resolve(tuple_type, attribute).template):  # type: ignore[misc]
                def generic(self, args: Any, kwargs: Any) -> Any:
                    unbound = super().generic(args, kwargs).as_function()
                    return unbound.replace(pysig=signature(getattr(cls, name))).as_method()

            return types.BoundFunction(Direct, tuple_type)

    infer_getattr(OnMarkedClasses)
    overload(choose, strict=False, jit_options=_METHOD_OPTIONS)(choose)


@cache
def _jitable(method: Any) -> Any:
    overload(method, strict=False, jit_options=_METHOD_OPTIONS)(lambda *args, **kwargs: method)
    return method


def optional_method(name: str) -> Callable[..., bool]:
    """Return ``call(objective, *args)``, which runs the method if there is one and says so."""

    def call(objective: Any, *args: Any) -> bool:
        if hasattr(objective, name):
            getattr(objective, name)(*args)
        return hasattr(objective, name)

    @overload(call, strict=False, jit_options=INLINED)
    def choose(objective: Any, *args: Any) -> Any:
        if not hasattr(objective.instance_class, name):
            return lambda objective, *args: False
        method = _jitable(getattr(objective.instance_class, name))

        def run(objective: Any, *args: Any) -> bool:
            method(objective, *args)
            return True

        return run

    return call


def require_compilable(function: Any, title: str, args: tuple[Any, ...]) -> None:
    if numba.config.DISABLE_JIT:
        return
    signature = tuple(numba.typeof(argument) for argument in args)
    if (function, signature) in _compilable:
        return
    try:
        numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS).compile(signature)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        raise TypeError(f"{title} does not compile with Numba:\n{error}") from None
    _compilable.add((function, signature))
