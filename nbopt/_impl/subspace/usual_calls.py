"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.subspace`."""

import numpy as np

from nbopt import subspace
from nbopt.kernels import subspace as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    left, right = generator.standard_normal((2, 3, 5, 2))
    for field in (1, 1 + 1j):
        matrices = np.einsum("ab,bir,bjr->aij", generator.standard_normal((3, 3)) * field, left, right)
        for method in ("auto", "published"):
            subspace.low_rank_basis(matrices[:, :, :4], method=method, patience=1)
        subspace.low_rank_basis(
            matrices + 0.01 * generator.random(matrices.shape), ranks=(2, 2, 2), patience=1
        )
    kernels.lowest_rank(matrices.real.copy(), 0)
