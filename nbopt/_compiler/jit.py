"""How nbopt compiles: the one place that calls ``numba.njit``.

``@jit`` marks a kernel that Python calls, ``@jit.helper`` a routine that only kernels call, and
``@jit.generic`` a kernel that takes an objective, which may be a user's.
"""

from collections.abc import Callable
from functools import cache, wraps
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

from nbopt._compiler.cache import keep_on_disk
from nbopt._compiler.digest import source_digest
from nbopt._compiler.methods import has_methods, methods_of, optional_method, register, with_methods
from nbopt._compiler.options import OPTIONS
from nbopt._compiler.pipelines import helper_pipeline, kernel_pipeline

F = TypeVar("F", bound=Callable[..., Any])


class _Jit:
    methods = staticmethod(with_methods)
    optional_method = staticmethod(optional_method)

    def __call__(self, function: F) -> F:
        """Compile on first use, without the GIL, and keep the result on disk."""
        return cast(F, compile_kernel(function, frozenset({function.__module__})))

    def helper(self, function: F) -> F:
        """Compile into the kernels that call it. Called from Python, it stays Python."""
        return _expose(function, function)

    def stored_helper(self, function: F) -> F:
        """A large helper that is kept on disk, so that a user's objective does not compile it again.

        Only kernels may call it. It counts no references, so it and its callees must allocate nothing.
        """
        modules = frozenset({function.__module__})
        return cast(F, compile_kernel(function, modules, no_cpython_wrapper=True, _nrt=False))

    def inline(self, function: F) -> F:
        """A helper that is always inlined, so that the caller's loop can vectorise."""
        return _expose(function, function, forceinline=True)

    def strict(self, function: F) -> F:
        """A helper whose arithmetic is never reordered, as compensated sums need."""
        return _expose(function, function, fastmath=False)

    def generic(self, function: F) -> F:
        """Compile a kernel that takes objectives.

        Only built-in objectives are cached on disk. A cached user class would hide edits to its
        methods, and would break the cache for everyone once its module is gone. Given an objective
        that holds a Python function, the kernel runs as the Python that it is written in.
        """

        @cache
        def compiled(modules: frozenset[str]) -> Any:
            return compile_kernel(function, modules)

        @cache
        def runner(classes: frozenset[type]) -> Any:
            marked = list(filter(has_methods, classes))
            if any(hasattr(cls, "runs_as_python") for cls in marked):
                return _as_python(function)
            for cls in marked:
                register(cls)
            return compiled(frozenset({function.__module__}).union(*map(_source_modules, classes - {tuple})))

        @wraps(function)
        def launch(*args: Any, **kwargs: Any) -> Any:
            return runner(_tuple_classes((*args, *kwargs.values())))(*args, **kwargs)

        vars(launch)["runner"] = runner
        return _expose(cast(F, launch), function)


jit = _Jit()


def entry_point(kernel: F, *args: Any) -> F:
    """A generic kernel's code for arguments like these, which skips the typing of each call's tuples.

    Nothing checks that later arguments have the same types, layouts included.
    """
    run = vars(kernel)["runner"](_tuple_classes(args))
    return cast(F, run.compile(tuple(map(numba.typeof, args))) if hasattr(run, "compile") else run)


def compile_kernel(function: Any, modules: frozenset[str], **options: Any) -> Any:
    """The result is kept on disk until one of the `modules`, or anything that they import, changes."""
    if numba.config.DISABLE_JIT:
        return _as_python(function)
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__doc__ = function.__doc__
    twin.__qualname__ = f"{function.__qualname__}_{source_digest(modules)}"
    dispatcher = numba.njit(
        twin, nogil=True, no_cfunc_wrapper=True, pipeline_class=kernel_pipeline, **OPTIONS, **options
    )
    dispatcher.__qualname__ = function.__qualname__
    if all(module.startswith("nbopt.") for module in modules):
        keep_on_disk(dispatcher)
    return dispatcher


def _as_python(function: Any) -> Any:
    """Compiled code wraps round, overflows and divides by zero without a warning, and kernels rely on it."""
    return np.errstate(all="ignore")(function)


def _source_modules(cls: type) -> set[str]:
    """A public class reports its public module, but its methods know the file that they are in."""
    if not cls.__module__.startswith("nbopt."):
        return {cls.__module__}
    return {getattr(cls, name).__module__ for name in methods_of(cls)} or {cls.__module__}


def _expose(handle: F, body: Any, **options: Any) -> F:
    """Make nopython calls of `handle` compile `body`."""
    overload(
        handle,
        strict=False,
        jit_options={**OPTIONS, "no_cfunc_wrapper": True, "pipeline_class": helper_pipeline, **options},
    )(lambda *args, **kwargs: body)
    return handle


def _tuple_classes(values: tuple[Any, ...]) -> frozenset[type]:
    """The classes of the tuples among `values`, at any depth, which include those of the objectives."""
    found = [values]
    for outer in found:
        for value in outer:
            if isinstance(value, tuple):
                found.append(value)
    return frozenset(map(type, found))
