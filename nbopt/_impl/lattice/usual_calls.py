"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.lattice`."""

from typing import Any

import numpy as np

from nbopt import lattice
from nbopt._impl.submodular.usual_calls import examples
from nbopt.kernels import lattice as kernels


def run() -> None:
    built = examples()
    rules: dict[str, tuple[Any, ...]] = {
        "quadratic": ("auto", "published", "hull"),
        "revenue": ("auto", "hull"),
        "features": ("auto",),
    }
    for name, methods in rules.items():
        for method in methods:
            lattice.maximize(built[name], 20, method=method, n_starts=2)
        kernels.maximize(built[name], np.full(8, 20), 0)
    for name in ("chances", "features"):
        lattice.maximize(built[name], 20, budget=30)
