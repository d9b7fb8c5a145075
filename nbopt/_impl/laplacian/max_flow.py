"""Minimum cuts in digraphs, and the digraph that has the cut function of a hypergraph."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nbopt._core.checks import read_only
from nbopt._core.memory import require_memory
from nbopt._impl.hypergraph.arrays import edge_of_pins, pins_of, roles_of_pins, take
from nbopt._impl.hypergraph.edge_kernels import ARC, Edges
from nbopt._impl.laplacian.max_flow_kernels import push_maximum_flow, residual_graph
from nbopt._types import Array, Floats, Indices

_MAX_LINKS = 2**31 - 2
# Links from the first nodes to the second, with their capacities forwards and backwards.
_Links = tuple[Any, Any, Any, Any]


def max_weight_closure(supplies: Floats, tails: Indices, heads: Indices) -> Array:
    """The smallest set of the largest total supply that no arc leaves, as a mask."""
    return _source_side(
        np.zeros(len(supplies), np.int8), supplies.copy(), *_joined([(tails, heads, np.inf, 0.0)])
    )


def min_cut_source_side(edges: Edges, is_graph: bool, sources: Indices, sinks: Indices) -> Array:
    """The smallest source side of a minimum cut, as a mask. `is_graph` says that all edges are pairs."""
    n_nodes = edges.n_vertices
    if is_graph:
        links = edges.pins, edges.weights, edges.weights
    else:
        links = _joined(
            [*_hyperarc_links(edges), *_cardinality_links(edges, n_nodes + 2 * len(edges.weights))]
        )
        n_nodes = max(n_nodes, int(links[0].max(initial=0)) + 1)
    roles = np.zeros(n_nodes, np.int8)
    roles[sources], roles[sinks] = 1, -1
    return _source_side(roles, np.zeros(n_nodes), *links)[: edges.n_vertices]


def _source_side(roles: Array, supplies: Floats, pins: Array, forward: Floats, backward: Floats) -> Array:
    if max(len(forward), len(roles)) > _MAX_LINKS:
        raise ValueError(f"H needs a flow network of {len(forward):,} links, and the most is {_MAX_LINKS:,}")
    return (push_maximum_flow(residual_graph(roles, supplies, pins, forward, backward)) > 0) | (roles > 0)


def _joined(groups: list[_Links]) -> tuple[Array, Floats, Floats]:
    tails, heads, forward, backward = map(
        np.concatenate, zip(*(np.broadcast_arrays(*each) for each in groups), strict=True)
    )
    pins = np.empty(2 * len(tails), np.uint32)
    pins[::2], pins[1::2] = tails, heads
    return read_only(pins), read_only(forward), read_only(backward)


def _hyperarc_links(edges: Edges) -> Iterator[_Links]:
    """A pair is one link, and a hyperedge of three pins is a triangle of half its weight.

    Any other hyperarc is two hubs joined by an arc of its weight, one after its tails and one before its
    heads.
    """
    starts, sizes, is_arc = edges.starts[:-1], np.diff(edges.starts), edges.kinds == ARC
    n_tails, n_heads = edges.tail_ends - starts, edges.starts[1:] - edges.head_starts
    is_cut = is_arc & (n_tails > 0) & (n_heads > 0)
    is_pair, is_triangle = is_cut & (sizes == 2), is_arc & (sizes == 3) & (n_tails + n_heads == 6)
    firsts, weights = starts[is_pair], edges.weights[is_pair]
    yield edges.pins[firsts], edges.pins[firsts + 1], weights, weights * ((n_tails + n_heads)[is_pair] == 4)
    firsts, weights = starts[is_triangle], edges.weights[is_triangle] / 2
    for one, other in [(0, 1), (0, 2), (1, 2)]:
        yield edges.pins[firsts + one], edges.pins[firsts + other], weights, weights
    others = np.flatnonzero(is_cut & (sizes > 2) & ~is_triangle)
    edges = take(edges, others, edges.weights[others])
    (is_tail, is_head), owners = roles_of_pins(edges), edge_of_pins(edges)
    hubs = edges.n_vertices + 2 * np.arange(len(others))
    yield hubs, hubs + 1, edges.weights, 0.0
    yield edges.pins[is_tail], hubs[owners[is_tail]], np.inf, 0.0
    yield hubs[owners[is_head]] + 1, edges.pins[is_head], np.inf, 0.0


def _cardinality_links(edges: Edges, first_node: int) -> Iterator[_Links]:
    """Concave costs are a sum of tent functions, one for each breakpoint, and each tent is one more node."""
    if not len(edges.gains):
        return
    owners = edge_of_pins(edges)
    breakpoints = np.flatnonzero((np.diff(edges.gains) < 0) & (np.diff(owners) == 0))
    owners, sizes = owners[breakpoints], np.diff(edges.starts)[owners[breakpoints]]
    require_memory(
        120.0 * sizes.sum(), "The network of the cardinality edges", "Use values with fewer breakpoints."
    )
    heights = edges.weights[owners] * (edges.gains[breakpoints] - edges.gains[breakpoints + 1])
    peaks, pins = (breakpoints + 1 - edges.starts[owners]) / sizes, edges.pins[pins_of(edges, owners)]
    nodes = np.repeat(first_node + np.arange(len(breakpoints)), sizes)
    yield pins, nodes, np.repeat(heights * (1 - peaks), sizes), np.repeat(heights * peaks, sizes)
