"""Random hypergraphs, each as a `Hypergraph` and as the reference's list of edges."""

import numpy as np

from nbopt.hypergraph import CardinalityEdge, Hypergraph, OracleEdge, mutual_information_edge
from tests.reference.laplacian import Edge, arc

PLAIN = ["graph", "digraph", "hyperedges", "hyperarcs"]
KINDS = [*PLAIN, "cardinality", "oracle", "information"]


def draw(kind, seed, n=7, m=8, spread=1):
    """Weights range over ``10 ** ±spread``. Kinds beyond `PLAIN` have some hyperedges too."""
    generator = np.random.default_rng([seed, KINDS.index(kind)])
    weights, given, edges = 10 ** generator.uniform(-spread, spread, m), [], []

    def some(least, most):
        return generator.choice(n, generator.integers(least, most + 1), replace=False).tolist()

    for e, weight in enumerate(weights):
        if kind in ("digraph", "hyperarcs"):
            given.append([some(1, 1 if kind == "digraph" else 3) for _ in range(2)])
            edges.append(arc(*given[-1], weight))
        elif kind in PLAIN or e % 4 == 3:
            given.append(some(2, 2 if kind == "graph" else 4))
            edges.append(arc(given[-1], given[-1], weight))
        else:
            special, cost = _special(kind, some(2, 4), generator)
            given.append(special)
            edges.append(Edge(list(special.vertices), weight, cost))
    make = Hypergraph.from_arcs if kind in ("digraph", "hyperarcs") else Hypergraph.from_edges
    return make(given, weights=weights, vertices=range(n)), edges


def posed(setting, seed, n):
    """Return a, b and the fixed values."""
    generator = np.random.default_rng(seed)
    a, b, fixed = generator.uniform(0.05, 2, n), generator.standard_normal(n), {0: 1.5, 1: -1.0, 2: 0.25}
    return {
        "system": (0 * a, b, {}),
        "boundary": (0 * a, 0 * b, fixed),
        "smooth": (a, b, {}),
        "mixed": (a * (np.arange(n) == 3), b, {0: 1.5}),
    }[setting]


def _special(kind, pins, generator):
    size = len(pins)
    if kind == "cardinality":
        gains = -np.sort(generator.integers(0, 4, size))
        values = np.append(0, np.cumsum(gains - gains.mean()))
        return CardinalityEdge(pins, values), lambda mask: values[mask.sum()]
    if kind == "oracle":  # the cut function of a small digraph, which has closed sets
        capacities = generator.integers(0, 4, (size, size)) * (generator.random((size, size)) < 0.5)
        cost = lambda mask: float(mask @ capacities @ ~mask)  # noqa: E731
        return OracleEdge(pins, cost), cost
    roots = generator.standard_normal((size, size + 2))
    covariance = roots @ roots.T

    def information(mask):
        inside, outside, whole = (
            np.linalg.slogdet(covariance[m][:, m])[1] for m in (mask, ~mask, mask | True)
        )
        return (inside + outside - whole) / 2

    return mutual_information_edge(pins, covariance=covariance), information
