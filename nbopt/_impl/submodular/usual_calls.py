"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.objectives`."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt import objectives


def examples() -> dict[str, Any]:
    """One of each built-in objective, on eight items."""
    table = np.random.default_rng(0).integers(0, 3, (8, 8)).astype(float)
    graph = table + table.T
    return {
        "dense": objectives.exemplars(table),
        "sparse": objectives.exemplars(table, n_neighbors=3),
        "coverage": objectives.coverage(table),
        "features": objectives.feature_based(table),
        "laminar": objectives.laminar([[0, 1, 2]], [[0, 2, 3, 3]], linear=np.ones(8)),
        "quadratic": objectives.quadratic(2 * graph.sum(axis=1), sparse.csr_array(-graph)),
        "revenue": objectives.revenue(graph, p=0.1),
        "k_coverage": objectives.k_coverage([table, table.T]),
        "k_cut": objectives.k_cut(graph),
    }


def run() -> None:
    for objective in examples().values():
        objectives.value(objective, np.ones(8))
