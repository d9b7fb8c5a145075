"""Numba's libraries of LLVM code, with each function optimised once.

Numba runs LLVM's whole simplification on each function, and again on the module of every caller above it.
Here a function is only tidied, which lets its reference counts be pruned, until it is linked into a kernel.
"""

from typing import Any

from llvmlite import binding as llvm
from numba import _dynfunc
from numba.core.codegen import JITCodeLibrary


class KernelLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # the wrapper, which only unpacks Python's arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        if not hasattr(self._codegen, "_pass_builder"):  # Numba 0.61 has LLVM's older pass manager
            super()._optimize_functions(module)
            return
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())


class HelperLibrary(KernelLibrary):
    """A helper is only ever linked into its callers, so it gets no machine code of its own."""

    def _optimize_final_module(self) -> None:
        """The kernel that links this one optimises both."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def placeholder(library: Any, description: Any, environment: Any) -> Any:
    """Numba knows a compiled function by its entry point for Python, even one that has no such entry."""
    return _dynfunc.make_function(
        description.lookup_module(), description.qualname, "", 0, environment, (library,)
    )
