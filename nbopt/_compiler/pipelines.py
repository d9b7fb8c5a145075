"""The compiler pipelines, as values of Numba's ``pipeline_class``.

Their optimisations rest on Numba's insides, so each is loaded late, and skipped where those differ.
"""

from contextlib import suppress
from typing import Any

from numba.core.compiler import Compiler

from nbopt._compiler.boxing import interruptible

_INSIDES_DIFFER = ImportError, AttributeError, TypeError, ValueError


def kernel_pipeline(*arguments: Any) -> Any:
    return _lean(interruptible(*arguments), linked_only=False)


def helper_pipeline(*arguments: Any) -> Any:
    return _lean(Compiler(*arguments), linked_only=True)


def method_pipeline(*arguments: Any) -> Any:
    """A user's method may print or use object mode, for which it needs machine code of its own."""
    owner = arguments[3][0].instance_class
    if owner.__module__.startswith("nbopt."):
        return helper_pipeline(*arguments)
    try:
        from nbopt._compiler.fusion import Fusing

        compiler = Fusing(*arguments)
        compiler.define_pipelines()
    except _INSIDES_DIFFER:
        compiler = Compiler(*arguments)
    return _lean(compiler, linked_only=False, ours=False)


def _lean(compiler: Any, *, linked_only: bool, ours: bool = True) -> Any:
    with suppress(*_INSIDES_DIFFER):
        from nbopt._compiler.lean import make_lean

        make_lean(compiler, linked_only=linked_only, ours=ours)
    return compiler
