"""Who can reach whom: strong components, and the edges without which some vertex could not."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nbopt._impl.hypergraph.arrays import (
    frozen,
    is_symmetric,
    roles_of_pins,
    take,
)
from nbopt._impl.hypergraph.edge_kernels import Edges, components
from nbopt._impl.hypergraph.star_expansion import hub_arcs, hub_graph
from nbopt._impl.sparsify.connectivity_kernels import dominating, forest_and_rest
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
    """For each vertex, the first one that it both reaches and is reached by."""
    if is_symmetric(edges):
        return components(edges)
    labels = csgraph.connected_components(hub_graph(edges), connection="strong")[1][: edges.n_vertices]
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return firsts[inverse]


def bridges(edges: Edges) -> Array:
    """Flag edges of sensitivity 1. None is missed but an arc between strong components that have others."""
    if not is_symmetric(edges):
        return _bridges(edges)
    out, labels = forest_and_rest(edges)
    if not labels.any():
        return np.zeros_like(out)
    forest = take(edges, np.flatnonzero(out), edges.weights[out])
    out[out.copy()] = _bridges(frozen(*forest._replace(pins=labels[forest.pins])))  # with the rest contracted
    return out


def _bridges(edges: Edges) -> Array:
    n, m, blocks = edges.n_vertices, len(edges.weights), strong_components(edges)
    roots, (tails, heads), symmetric = np.unique(blocks), hub_arcs(edges), is_symmetric(edges)
    out = np.zeros(m, bool)
    if not symmetric:
        sides = [
            side @ sparse.csr_array((np.ones(n), blocks, np.arange(n + 1)), (n, n))
            for side in incidences(edges)
        ]
        homes = np.append(blocks, np.full(m, -1))
        inner, home = sides[0].multiply(sides[1]).nonzero()
        homes[n + inner] = home
        tails, heads = (ends[homes[tails] == homes[heads]] for ends in (tails, heads))
        for near, far in (sides, sides[::-1]):
            owners, block = near.nonzero()
            crosses = (np.diff(far.indptr)[owners] > 1) | (far.indices[far.indptr[owners]] != block)
            out[owners[crosses & (np.bincount(block, crosses)[block] == 1)]] = True
    graph = sparse.coo_array((np.ones(len(tails), bool), (tails, heads)), (n + m, n + m)).tocsr()
    lists = [
        (side.indptr.astype(np.int64), side.indices.astype(np.int32))
        for side in [graph, *([] if symmetric else [graph.tocsc()])]
    ]
    for k, forward in enumerate(lists):
        out |= dominating(*forward, *lists[k - 1], roots)[n:]
    return out
