"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.tensor`."""

import numpy as np

from nbopt import tensor
from nbopt.kernels import tensor as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    X = generator.standard_normal((3, 3, 3))
    for field in ("real", "complex"):
        tensor.spectral_norm(X, field=field)
    tensor.spectral_norm(generator.standard_normal((26, 26, 26)), bound=False)
    kernels.spectral_norm(X, 4, 0)
