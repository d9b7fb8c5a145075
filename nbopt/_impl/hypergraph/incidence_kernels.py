"""The edges of each vertex, for searches that move from vertex to vertex."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Indices


class Incidence(NamedTuple):
    """Vertex v is a pin of ``edges[starts[v]:starts[v + 1]]``. Edges of weight 0 are left out."""

    starts: Indices
    edges: Indices


@jit
def incidence(edges: Edges) -> Incidence:
    starts = np.zeros(edges.n_vertices + 2, np.int64)
    for e in range(len(edges.weights)):
        for k in range(edges.starts[e], edges.starts[e + 1]):
            starts[edges.pins[k] + 2] += edges.weights[e] > 0
    for v in range(2, len(starts)):
        starts[v] += starts[v - 1]
    owners = np.zeros(starts[-1], np.int64)
    for e in range(len(edges.weights)):
        if edges.weights[e] > 0:
            for k in range(edges.starts[e], edges.starts[e + 1]):
                owners[starts[edges.pins[k] + 1]] = e
                starts[edges.pins[k] + 1] += 1
    return Incidence(starts[:-1], owners)
