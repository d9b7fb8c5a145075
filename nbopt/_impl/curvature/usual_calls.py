"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.curvature`."""

from nbopt import curvature
from nbopt._impl.submodular.usual_calls import examples
from nbopt.kernels import curvature as kernels


def run() -> None:
    built = examples()
    for name in ("dense", "sparse", "coverage", "features", "laminar", "quadratic"):
        curvature.maximize(built[name], 3, method="best")
    for name in ("dense", "coverage"):
        kernels.greedy(built[name], 3)
