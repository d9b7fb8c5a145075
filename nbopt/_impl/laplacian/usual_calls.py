"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.laplacian`."""

import numpy as np

from nbopt import laplacian
from nbopt._impl.hypergraph.usual_calls import examples
from nbopt.kernels import laplacian as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    b = generator.standard_normal(8)
    for H in examples():
        for linear_solver in ("auto", "cg"):
            laplacian.solve(H, b - b.mean(), linear_solver=linear_solver)
            laplacian.solve(H, b, regularization=1.0, method="lagrangian", linear_solver=linear_solver)
        laplacian.solve(H, b, regularization=1.0, method="descent")
        laplacian.solve(H, fixed={0: 0.0, 4: 1.0})
        laplacian.classify(H, {0: "a", 4: "b"})
        laplacian.sweep_cut(H, laplacian.pagerank(H, {0: 1}).scores)
        laplacian.centrality(H, n_pairs=2)
        kernels.energy(H.arrays, b)
        kernels.smooth(H.arrays, np.ones(8), b, 1e-6, 0)
    for H in examples()[:2]:
        laplacian.min_cut(H, 0, 4)
        laplacian.second_eigenpair(H)
