"""Strong components, and bridges: the edges without which some vertex could not reach another."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nbopt._impl.hypergraph.arrays import is_symmetric, make_edges, roles_of_pins, take
from nbopt._impl.hypergraph.edge_kernels import Edges, components
from nbopt._impl.hypergraph.star_expansion import star_arcs, star_graph
from nbopt._impl.sparsify.connectivity_kernels import dominators, spanning_forest
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Indices


def incidences(edges: Edges) -> list[sparse.csr_array]:
    """The tails and the heads, each as a 0/1 matrix with a row for each edge."""
    is_tail, is_head = roles_of_pins(edges)
    sides = (
        (edges.pins[is_tail], edges.tail_ends - edges.starts[:-1]),
        (edges.pins[is_head], edges.starts[1:] - edges.head_starts),
    )
    shape = len(edges.weights), edges.n_vertices
    return [sparse.csr_array((np.ones(len(pins)), pins, starts_of(sizes)), shape) for pins, sizes in sides]


def strong_components(edges: Edges) -> Indices:
    """Label each vertex by the first vertex of its strongly connected component."""
    if is_symmetric(edges):
        return components(edges)
    labels = csgraph.connected_components(star_graph(edges), connection="strong")[1][: edges.n_vertices]
    _, representatives, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return representatives[inverse]


def bridges(edges: Edges) -> Array:
    """Flag the bridges, whose sensitivity is 1.

    One kind is missed: an arc between two strong components, where the first has another outgoing arc and the
    second another incoming one.
    """
    if not is_symmetric(edges):
        return _bridges(edges)
    out, labels = spanning_forest(edges)
    if not labels.any():
        return np.zeros_like(out)
    forest = take(edges, np.flatnonzero(out), edges.weights[out])
    # Contracting the components of the other edges leaves a much smaller problem.
    out[out.copy()] = _bridges(make_edges(*forest._replace(pins=labels[forest.pins])))
    return out


def _bridges(edges: Edges) -> Array:
    """Flag the edges whose hubs dominate a node of the star expansion, forwards or backwards."""
    n, m, strong = edges.n_vertices, len(edges.weights), strong_components(edges)
    roots, (tails, heads), symmetric = np.unique(strong), star_arcs(edges), is_symmetric(edges)
    out = np.zeros(m, bool)
    if not symmetric:
        sides = [
            side @ sparse.csr_array((np.ones(n), strong, np.arange(n + 1)), (n, n))
            for side in incidences(edges)
        ]
        node_components = np.append(strong, np.full(m, -1))
        inner, component = sides[0].multiply(sides[1]).nonzero()
        node_components[n + inner] = component
        tails, heads = (ends[node_components[tails] == node_components[heads]] for ends in (tails, heads))
        for near, far in (sides, sides[::-1]):
            edge_indices, crossed = near.nonzero()
            crosses = (np.diff(far.indptr)[edge_indices] > 1) | (
                far.indices[far.indptr[edge_indices]] != crossed
            )
            out[edge_indices[crosses & (np.bincount(crossed, crosses)[crossed] == 1)]] = True
    graph = sparse.coo_array((np.ones(len(tails), bool), (tails, heads)), (n + m, n + m)).tocsr()
    adjacencies = [
        (side.indptr.astype(np.int64), side.indices.astype(np.int32))
        for side in [graph, *([] if symmetric else [graph.tocsc()])]
    ]
    for k, forward in enumerate(adjacencies):
        out |= dominators(*forward, *adjacencies[k - 1], roots)[n:]
    return out
