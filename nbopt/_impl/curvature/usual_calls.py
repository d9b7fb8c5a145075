"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.curvature`."""

import numpy as np

from nbopt import curvature
from nbopt._impl.submodular.usual_calls import examples, many_points
from nbopt.kernels import curvature as kernels


def run() -> None:
    built = examples()
    for name in ("dense", "sparse", "coverage", "features", "laminar", "quadratic"):
        curvature.maximize(built[name], 3, method="best")
    for name in ("log_determinant", "graph_cut", "saturated", "chances", "mixture"):
        curvature.maximize(built[name], 3)
    for dtype in (np.float32, np.float64):
        curvature.maximize(many_points(dtype), 3)
    for name in ("dense", "features"):
        curvature.maximize(built[name], 3, method="stochastic")
    for name in ("dense", "coverage"):
        kernels.greedy(built[name], 3)
