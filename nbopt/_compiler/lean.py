"""Numba's pipeline without the work that nbopt's code does not need. The machine code is as good.

A helper is only ever linked into its callers, so it is optimised there and gets no machine code of its own.
The arrays inside an argument outlive the call, so they are read in place, without reference counts. Garbage
collection waits until a compilation is over, since each full one walks all that pandas and scikit-learn have
imported.
"""

import gc
from functools import partial
from typing import Any

from numba import _dynfunc, types
from numba.core import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

# An argument's place, and then the fields that lead into it.
_Path = tuple[int, ...]


def make_lean(compiler: Any, *, linked_only: bool) -> None:
    """Change a compiler before it runs. This raises, and changes nothing, where Numba's insides differ."""
    state = compiler.state
    if state.flags.debuginfo or state.flags.auto_parallel.enabled:
        return
    for owner, names in _OVERRIDDEN.items():
        for name in names:
            getattr(owner, name)
    (passes,) = compiler.define_pipelines()
    place = [each for each, _ in passes.passes].index(NativeLowering)
    passes.passes[place] = _LeanLowering, "native lowering"
    if linked_only:
        state.library = _LinkedOnly(state.targetctx.codegen(), "helper")
        state.targetctx = state.targetctx.subtarget(get_executable=_placeholder)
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


class _LinkedOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """The kernel that links this one optimises both."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _placeholder(library: Any, description: Any, environment: Any) -> Any:
    """Numba knows a compiled function by its entry point for Python, even one that has no such entry."""
    return _dynfunc.make_function(
        description.lookup_module(), description.qualname, "", 0, environment, (library,)
    )


class _Borrowing(Lower):
    def init(self) -> None:
        super().init()
        self.paths: dict[str, _Path] = {}
        if not self.func_ir.func_id.is_generator:
            self.definitions = build_definitions(self.blocks)
            self.paths = {name: path for name in self.definitions if (path := self._path(name))}

    def _path(self, name: str, depth: int = 0) -> _Path | None:
        """Where in the arguments a variable's one value lies, if it is an array or a tuple and lies there."""
        kind, values = self.typeof(name), self.definitions.get(name, ())
        if len(values) != 1 or depth > 20 or not isinstance(kind, types.Array | types.BaseTuple):
            return None
        (value,) = values
        if isinstance(value, ir.Arg):
            return (value.index,) if self.typeof(f"arg.{value.name}") == kind else None
        op = value.op if isinstance(value, ir.Expr) else "copy" if isinstance(value, ir.Var) else None
        if op not in ("copy", "exhaust_iter", "getattr", "static_getitem"):
            return None
        source = value.name if op == "copy" else value.value.name
        outer, path = self.typeof(source), self._path(source, depth + 1)
        if op in ("copy", "exhaust_iter"):
            return path if outer == kind else None
        if not path or not isinstance(outer, types.BaseTuple):
            return None
        if op == "getattr":
            field = outer.fields.index(value.attr) if value.attr in getattr(outer, "fields", ()) else None
        else:
            field = value.index % len(outer) if isinstance(value.index, int) else None
        return (*path, field) if field is not None and outer[field] == kind else None

    def lower_inst(self, statement: Any) -> None:
        assigned = statement.target.name if isinstance(statement, ir.Assign) else None
        if (statement.value if isinstance(statement, ir.Del) else assigned) not in self.paths:
            super().lower_inst(statement)

    def loadvar(self, name: str) -> Any:
        if name not in self.paths:
            return super().loadvar(name)
        place, *fields = self.paths[name]
        return self.builder.extract_value(self.fnargs[place], fields) if fields else self.fnargs[place]

    def _alloca_var(self, name: str, kind: Any) -> None:
        if name not in self.paths:
            super()._alloca_var(name, kind)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LeanLowering(NativeLowering):
    _name = "nbopt_lean_lowering"
    lowering_class = _Borrowing


_OVERRIDDEN = {
    JITCodeLibrary: ("_optimize_final_module", "_finalize_final_module", "_finalize_dynamic_globals"),
    Lower: ("init", "lower_inst", "loadvar", "_alloca_var"),
    NativeLowering: ("lowering_class",),
}
