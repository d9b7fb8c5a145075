"""The star expansion: a digraph in which each edge of a hypergraph is a node of its own, its hub."""

import numpy as np
from scipy import sparse

from nbopt._impl.hypergraph.arrays import edge_of_pins, roles_of_pins
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Floats, Indices


def star_arcs(edges: Edges) -> tuple[Indices, Indices]:
    """Arcs from each edge's tails to its hub, and on to its heads. The hubs come after the vertices."""
    hubs, pins = edge_of_pins(edges) + edges.n_vertices, edges.pins.astype(np.int64)
    is_tail, is_head = roles_of_pins(edges)
    return np.concatenate([pins[is_tail], hubs[is_head]]), np.concatenate([hubs[is_tail], pins[is_head]])


def star_graph(
    edges: Edges, grounded: Indices | None = None, lengths: Floats | None = None
) -> sparse.csr_array:
    """The star expansion as a sparse matrix, in which a path through an edge has the length ``1 / w``.

    The last node is the ground. It is joined both ways to the `grounded` vertices, by arcs of these
    `lengths`.
    """
    (tails, heads), size = star_arcs(edges), edges.n_vertices + len(edges.weights) + 1
    values = 0.5 / edges.weights[np.maximum(tails, heads) - edges.n_vertices]
    if grounded is not None:
        ground = np.full(len(grounded), size - 1)
        lengths = np.ones(len(grounded)) if lengths is None else lengths
        tails, heads = np.concatenate([tails, grounded, ground]), np.concatenate([heads, ground, grounded])
        values = np.concatenate([values, lengths, lengths])
    return sparse.csr_array((values, (tails.astype(np.int32), heads.astype(np.int32))), (size, size))
