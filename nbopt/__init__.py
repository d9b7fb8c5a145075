"""Compiled optimization and learning methods that general toolkits leave out.

Each module loads on first use, so ``import nbopt`` costs next to nothing.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from nbopt._core.errors import InfeasibleError

if TYPE_CHECKING:
    from nbopt import (
        csdpp,
        curvature,
        cvar,
        dictionary,
        fcrf,
        fmeasure,
        hocrf,
        hypergraph,
        invariance,
        io,
        kernels,
        ksubmodular,
        laplacian,
        lattice,
        objectives,
        plot,
        sparsify,
        subspace,
        tensor,
    )
    from nbopt import torch as torch
    from nbopt._core.objective import objective
    from nbopt._impl.precompile import precompile
    from nbopt.io._models import load, save

__version__ = "0.1.0"

__all__ = [
    "InfeasibleError",
    "csdpp",
    "curvature",
    "cvar",
    "dictionary",
    "fcrf",
    "fmeasure",
    "hocrf",
    "hypergraph",
    "invariance",
    "io",
    "kernels",
    "ksubmodular",
    "laplacian",
    "lattice",
    "load",
    "objective",
    "objectives",
    "plot",
    "precompile",
    "save",
    "sparsify",
    "subspace",
    "tensor",
]

_FUNCTION_HOMES = {
    "load": "io._models",
    "save": "io._models",
    "objective": "_core.objective",
    "precompile": "_impl.precompile",
}


def __getattr__(name: str) -> Any:
    if name in _FUNCTION_HOMES:
        return getattr(import_module(f"nbopt.{_FUNCTION_HOMES[name]}"), name)
    if name in __all__ or name == "torch":  # not in __all__, since a star import must not need PyTorch
        return import_module(f"nbopt.{name}")
    raise AttributeError(f"module 'nbopt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the command ``nbopt.precompile`` must not hide the function."""
        if not (name in _FUNCTION_HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
