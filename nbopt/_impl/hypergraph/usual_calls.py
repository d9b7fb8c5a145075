"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.hypergraph`."""

import numpy as np

from nbopt.hypergraph import CardinalityEdge, Hypergraph


def examples() -> list[Hypergraph]:
    """A graph, a hypergraph, a directed one, and one with a cardinality edge. Each is connected."""
    ring = [[k, (k + 1) % 8] for k in range(8)]
    triples = [[k, (k + 1) % 8, (k + 3) % 8] for k in range(8)]
    return [
        Hypergraph.from_edges(ring),
        Hypergraph.from_edges(triples),
        Hypergraph.from_arcs([(edge[:1], edge[1:]) for edge in triples + [edge[::-1] for edge in triples]]),
        Hypergraph.from_edges([*ring, CardinalityEdge([0, 2, 4, 6], [0, 1, 1.5, 1, 0])]),
    ]


def run() -> None:
    for H in examples():
        H.energy(np.arange(8))
        H.cut([0, 1])
