"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.laplacian`."""

import numpy as np

from nbopt import laplacian
from nbopt._impl.hypergraph.usual_calls import examples
from nbopt.hypergraph import Hypergraph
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
        laplacian.classify(H, {0: "a", 1: "a", 4: "b", 5: "b"})
        laplacian.cluster(H, 2)
        laplacian.local_cluster(H, 0)
        laplacian.sweep_cut(H, laplacian.pagerank(H, {0: 1}).scores)
        laplacian.centrality(H, n_pairs=2)
        kernels.energy(H.arrays, b)
        kernels.smooth(H.arrays, np.ones(8), b, 1e-6, 0)
    for H in examples()[:2]:
        laplacian.min_cut(H, 0, 4)
        laplacian.second_eigenpair(H)
    kernels.solve(examples()[0].arrays, np.ones(8), b, np.full(8, np.nan), 1e-6)
    kernels.arrays(np.array([0, 2]), np.array([0, 1]), np.ones(1), 2)
    # Multigrid needs a graph on which Jacobi's iteration is slow, and lanes need edges that seldom meet.
    path = Hypergraph.from_edges(np.arange(4000)[:, None] + np.arange(2))
    laplacian.solve(path, {0: 1, 4000: -1})
    laplacian.solve(path, {0: 1}, regularization=1.0, method="descent")
