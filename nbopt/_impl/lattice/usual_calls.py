"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.lattice`."""

import numpy as np

from nbopt import lattice
from nbopt._impl.submodular.usual_calls import examples
from nbopt.kernels import lattice as kernels


def run() -> None:
    built = examples()
    for name, methods in {
        "quadratic": ("auto", "fast", "published", "hull"),
        "revenue": ("auto", "hull"),
        "features": ("auto",),
    }.items():
        for method in methods:
            lattice.maximize(built[name], 20, method=method, n_starts=2)
        kernels.maximize(built[name], np.full(8, 20), 0)
