"""Numba's pipeline without the work that nbopt's code does not need. The machine code is as good.

`builtins` shortens the typing, `lowering` the IR, and `libraries` LLVM's work on it. Garbage collection waits
until a compilation is over, since each full one walks all that pandas and scikit-learn have imported.
"""

import gc
from functools import partial
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from nbopt._compiler.builtins import lean_typing
from nbopt._compiler.libraries import HelperLibrary, KernelLibrary, placeholder
from nbopt._compiler.lowering import LeanLower

# Our code has no ``with`` blocks or array expressions to fuse, and leaves inlining to LLVM.
_IDLE_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineInlinables,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


def make_lean(compiler: Any, *, linked_only: bool, ours: bool) -> None:
    """Change a compiler before it runs. This raises, and changes nothing, where Numba's insides differ.

    Code that is not `ours` may use any feature of Numba, and keeps its typing and its passes.
    """
    state = compiler.state
    if state.flags.debuginfo or state.flags.auto_parallel.enabled:
        return
    for owner, names in _OVERRIDDEN.items():
        for name in names:
            getattr(owner, name)
    (passes,) = compiler.define_pipelines()
    place = [each for each, _ in passes.passes].index(NativeLowering)
    passes.passes[place] = _LeanLowering, "native lowering"
    if ours:
        passes.passes[:] = [each for each in passes.passes if each[0] not in _IDLE_PASSES]
        state.typingctx = lean_typing(state.typingctx)
        state.library = (HelperLibrary if linked_only else KernelLibrary)(state.targetctx.codegen(), "nbopt")
        state.library.enable_object_caching()
    if linked_only:
        state.targetctx = state.targetctx.subtarget(get_executable=placeholder)
    compiler.define_pipelines = lambda: [passes]
    compiler.compile_extra = partial(_without_collection, compiler.compile_extra)


def _without_collection(compile: Any, function: Any) -> Any:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return compile(function)
    finally:
        if was_enabled:
            gc.enable()


@register_pass(mutates_CFG=True, analysis_only=False)
class _LeanLowering(NativeLowering):
    _name = "nbopt_lean_lowering"
    lowering_class = LeanLower


_OVERRIDDEN = {
    JITCodeLibrary: (
        "_optimize_functions",
        "_optimize_final_module",
        "_finalize_final_module",
        "_finalize_dynamic_globals",
    ),
    Lower: (
        "init",
        "lower_block",
        "lower_inst",
        "lower_expr",
        "lower_getitem",
        "lower_setitem",
        "loadvar",
        "_alloca_var",
        "_cast_var",
        "_find_singly_assigned_variable",
    ),
    NativeLowering: ("lowering_class",),
}
