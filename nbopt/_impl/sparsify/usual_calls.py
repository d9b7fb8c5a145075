"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.sparsify`."""

import numpy as np

from nbopt import sparsify
from nbopt.hypergraph import Hypergraph
from nbopt.kernels import sparsify as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    triples = [generator.choice(10, 3, replace=False).tolist() for _ in range(100)]
    for H in (
        Hypergraph.from_edges(triples),
        Hypergraph.from_arcs([(each[:1], each[1:]) for each in triples]),
    ):
        for method in ("auto", "published"):
            found = sparsify.sparsify(H, n_edges=40, method=method)
        sparsify.distortion(H, found.hypergraph)
        kernels.sample(H.arrays, np.ones(len(H.arrays.weights)), 40, 0)
    for sketch in (None, True):
        sparsify.sparsify(Hypergraph.from_edges(triples), n_edges=40, method="leverage", sketch=sketch)
    sets = generator.random((12, 4)) < 0.5
    sparsify.fit_cut_function(sets, sets.sum(axis=1) * (4 - sets.sum(axis=1)))
