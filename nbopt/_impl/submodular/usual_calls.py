"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.objectives`."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt import objectives
from nbopt._impl.submodular.objectives.exemplars import MAX_DENSE_POINTS


def examples() -> dict[str, Any]:
    """One of each built-in objective, on eight items."""
    table = np.random.default_rng(0).integers(0, 3, (8, 8)).astype(float)
    graph = table + table.T
    built: dict[str, Any] = {
        "dense": objectives.exemplars(table),
        "sparse": objectives.exemplars(table, n_neighbors=6),
        "coverage": objectives.coverage(table),
        "features": objectives.feature_based(table),
        "log_determinant": objectives.log_determinant(table @ table.T),
        "graph_cut": objectives.graph_cut(graph),
        "saturated": objectives.saturated_coverage(table),
        "chances": objectives.probabilistic_coverage(table / 2),
        "laminar": objectives.laminar([[0, 1, 2]], [[0, 2, 3, 3]], linear=np.ones(8)),
        "quadratic": objectives.quadratic(2 * graph.sum(axis=1), sparse.csr_array(-graph)),
        "revenue": objectives.revenue(graph, p=0.1),
        "k_coverage": objectives.k_coverage([table, table.T]),
        "k_cut": objectives.k_cut(graph),
    }
    return built | {"mixture": objectives.mixture([built["dense"], built["log_determinant"]])}


def many_points(dtype: Any) -> Any:
    """Exemplars that hold their points, and no matrix."""
    return objectives.exemplars(np.random.default_rng(0).random((MAX_DENSE_POINTS + 1, 2), dtype))


def run() -> None:
    for objective in examples().values():
        objectives.value(objective, np.ones(8))
