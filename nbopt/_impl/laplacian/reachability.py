"""Where flow can go: bounds on a solution, and the part of a right-hand side that no flow can carry.

A vertex set is closed if no edge leaves it. These functions take `LaplacianSystem.arc_relaxation`, which has
the same closed sets as the hypergraph.
"""

import numpy as np
from scipy.sparse import csgraph

from nbopt._impl.hypergraph.edge_kernels import Edges, components
from nbopt._impl.hypergraph.star_expansion import star_graph
from nbopt._impl.laplacian.max_flow import max_weight_closure
from nbopt._types import Array, Floats


def distances_to_anchors(edges: Edges, a: Floats, is_fixed: Array) -> tuple[Floats, Floats]:
    """How far above and below the anchors' range each x may lie, per unit of supply and of demand.

    Outside that range no edge carries more than the total supply, so the resistance of a path to an anchor is
    a bound. Where there is no path, some solution has an edge across every gap between its consecutive
    values, so the sum of all resistances is a bound.
    """
    anchors = np.flatnonzero(is_fixed | (a > 0))
    lengths = np.where(is_fixed, np.finfo(float).tiny, 1 / np.where(a > 0, a, 1.0))[anchors]
    graph, longest = star_graph(edges, anchors, lengths), lengths.max() + np.sum(1 / edges.weights)
    outward, inward = (
        csgraph.dijkstra(each, indices=graph.shape[0] - 1)[: len(a)] for each in (graph.T, graph)
    )
    return outward.clip(max=longest), inward.clip(max=longest)


def infeasible_part(edges: Edges, b: Floats, anchors: Array) -> Floats:
    """The z of least 2-norm for which ``b - z`` is feasible. Anchors absorb any amount.

    It is the isotonic regression of b under ``z[u] <= z[v]`` for each arc from u to v, found by recursive
    partitioning: a minimum cut splits each block into the vertices above its mean and the rest.
    """
    graph, n = star_graph(edges, np.flatnonzero(anchors)), len(b)
    n_nodes, nodes = csgraph.connected_components(graph, connection="strong")
    tails, heads = (nodes[ends] for ends in graph.nonzero())
    tails, heads, ground = tails[tails != heads], heads[tails != heads], nodes[-1]
    scale = np.abs(b[~anchors]).max(initial=0) or 1.0
    totals = np.bincount(nodes[:n], np.where(anchors, 0, b / scale), n_nodes)
    counts = np.bincount(nodes[:n], minlength=n_nodes)
    blocks = np.empty(n_nodes, np.int64)
    blocks[nodes] = csgraph.connected_components(graph, connection="weak")[1]
    active = np.ones(n_nodes, bool)
    while True:
        means = np.bincount(blocks, totals) / np.bincount(blocks, counts).clip(1)
        means[blocks[ground]] = 0
        supplies = totals - counts * means[blocks]
        supplies[ground] -= supplies[blocks == blocks[ground]].sum()
        above = max_weight_closure(supplies * active, tails, heads)
        splits = np.bincount(blocks, supplies * above) > 1e-14 * np.bincount(blocks, np.abs(totals))
        splits &= np.bincount(blocks, ~above) > 0
        if not splits.any():
            return scale * means[blocks[nodes[:n]]]
        active = splits[blocks]
        kept = active[tails] & (above[tails] == above[heads])
        tails, heads = tails[kept], heads[kept]
        blocks = np.unique(2 * blocks + (above & active), return_inverse=True)[1]


def infeasibility_witness(edges: Edges, infeasible: Floats, anchors: Array) -> Array:
    """From a nonzero `infeasible_part`, a set whose supply cannot leave or whose demand cannot be met."""
    threshold = 1e-6 * np.abs(infeasible).max()
    if infeasible.max() > threshold:
        return infeasible > threshold
    component, unmet = components(edges), infeasible < -threshold
    whole = np.isin(component, component[unmet]) & ~np.isin(
        component, component[anchors]
    )  # no edge leaves these either
    return whole if whole.any() else unmet


def closed_set(edges: Edges, mask: Array) -> Array | None:
    """A closed set with some but not all of the vertices in `mask`, or ``None`` if there is none."""
    graph = star_graph(edges)
    n_parts, component = csgraph.connected_components(graph, connection="strong")
    tails, heads = (component[ends] for ends in graph.nonzero())
    closed, own = np.bincount(tails[tails != heads], minlength=n_parts) == 0, component[: len(mask)]
    inside = own == own[mask & closed[own]][0]
    return None if inside[mask].all() else inside
