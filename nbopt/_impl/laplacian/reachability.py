"""Where flow can go: distances, and the part of a supply that it cannot carry.

These work on a skeleton, a hypergraph of arcs with the same closed sets and no more energy on any one edge.
"""

import numpy as np
from scipy.sparse import csgraph

from nbopt._impl.hypergraph.edge_kernels import Edges, components
from nbopt._impl.hypergraph.star_expansion import hub_graph
from nbopt._impl.laplacian.max_flow import source_side
from nbopt._types import Array, Floats, Indices


def distances_to_anchors(edges: Edges, a: Floats, held: Array) -> tuple[Floats, Floats]:
    """How far above and below the anchors' range each x may lie, for each unit of supply and of demand.

    Beyond that range no edge carries more than the whole supply, so a path's resistance is a bound. Where
    there is no path, some solution still has an edge across every gap between its levels.
    """
    anchors = np.flatnonzero(held | (a > 0))
    lengths = np.where(held, np.finfo(float).tiny, 1 / np.where(a > 0, a, 1.0))[anchors]
    graph, longest = hub_graph(edges, anchors, lengths), lengths.max() + np.sum(1 / edges.weights)
    outward, inward = (
        csgraph.dijkstra(each, indices=graph.shape[0] - 1)[: len(a)] for each in (graph.T, graph)
    )
    return outward.clip(max=longest), inward.clip(max=longest)


def excess(edges: Edges, b: Floats, anchors: Array) -> Floats:
    """The least z, in the 2-norm, that leaves ``b - z`` feasible. Anchors take up any amount.

    It is the regression of b on vectors that never fall along an arc. A block of vertices is split by a
    minimum cut into those above its mean and the others, until none splits.
    """
    graph, n = hub_graph(edges, np.flatnonzero(anchors)), len(b)
    n_nodes, nodes = csgraph.connected_components(graph, connection="strong")
    tails, heads = (nodes[ends] for ends in graph.nonzero())
    tails, heads, ground = tails[tails != heads], heads[tails != heads], nodes[-1]
    scale = np.abs(b[~anchors]).max(initial=0) or 1.0
    totals = np.bincount(nodes[:n], np.where(anchors, 0, b / scale), n_nodes)
    counts = np.bincount(nodes[:n], minlength=n_nodes)
    blocks = np.empty(n_nodes, np.int64)
    blocks[nodes] = csgraph.connected_components(graph, connection="weak")[1]
    unsettled = np.ones(n_nodes, bool)
    while True:
        means = np.bincount(blocks, totals) / np.bincount(blocks, counts).clip(1)
        means[blocks[ground]] = 0
        supplies = totals - counts * means[blocks]
        supplies[ground] -= supplies[blocks == blocks[ground]].sum()
        above = _heaviest_closed_set(supplies * unsettled, tails, heads)
        splits = np.bincount(blocks, supplies * above) > 1e-14 * np.bincount(blocks, np.abs(totals))
        splits &= np.bincount(blocks, ~above) > 0
        if not splits.any():
            return scale * means[blocks[nodes[:n]]]
        unsettled = splits[blocks]
        going_on = unsettled[tails] & (above[tails] == above[heads])
        tails, heads = tails[going_on], heads[going_on]
        blocks = np.unique(2 * blocks + (above & unsettled), return_inverse=True)[1]


def _heaviest_closed_set(supplies: Floats, tails: Indices, heads: Indices) -> Array:
    nodes, source, sink = np.arange(len(supplies)), len(supplies), len(supplies) + 1
    tails = np.concatenate([tails, np.where(supplies > 0, source, nodes)])
    heads = np.concatenate([heads, np.where(supplies > 0, nodes, sink)])
    capacities = np.concatenate([np.full(len(tails) - len(nodes), np.inf), np.abs(supplies)])
    return source_side(sink + 1, tails, heads, capacities, source, sink)[:source]


def obstacle(edges: Edges, stuck: Floats, anchors: Array) -> Array:
    """From a nonzero `excess`, a set whose supply has no way out or whose demand has no way in."""
    least = 1e-6 * np.abs(stuck).max()
    if stuck.max() > least:
        return stuck > least
    parts, short = components(edges), stuck < -least
    whole = np.isin(parts, parts[short]) & ~np.isin(parts, parts[anchors])  # no edge leaves these either
    return whole if whole.any() else short


def closed_part(edges: Edges, counted: Array) -> Array | None:
    """Some but not all of the `counted` vertices, that no edge leaves; or ``None`` if there are none such."""
    graph = hub_graph(edges)
    n_parts, parts = csgraph.connected_components(graph, connection="strong")
    tails, heads = (parts[ends] for ends in graph.nonzero())
    closed, own = np.bincount(tails[tails != heads], minlength=n_parts) == 0, parts[: len(counted)]
    inside = own == own[counted & closed[own]][0]
    return None if inside[counted].all() else inside
