"""The quadratic program that the interior point solves, as a network of resistors and constraints.

An arc of weight w gets two variables u and l, its hubs, with the cost ``w (u - l)^2 / 2`` and the constraints
``x[tails] <= u`` and ``l <= x[heads]``. The cost is a resistor between the hubs. A side with one pin needs no
hub, and the resistor ends at that pin. All fixed vertices are merged into the ground node, since only changes
of potential are ever solved for.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.laplacian.gap_kernels import Dual, VertexTerms
from nbopt._types import Array, Floats, Indices

GROUND = 2**32 - 1


class Topology(NamedTuple):
    """Link k carries flow from ``sources[k]`` to ``targets[k]``. Link e is the resistor of edge e.

    Side 2 e is that edge's tails and side 2 e + 1 its heads. The constraints of side s are the links
    ``sides[s]:sides[s + 1]``, each at one of the `pins`. If it has none, the resistor ends at the pin
    ``endpoints[s]``.
    """

    sources: Array
    targets: Array
    pins: Indices
    sides: Indices
    endpoints: Indices


@jit
def build_network(
    edges: Edges, terms: VertexTerms, nodes: Array, first_hub: int, first_constraint: int, all_hubs: bool
) -> Topology:
    """Make the links, given the node of each vertex in `nodes`.

    A pin whose bounds keep it from passing a fixed pin on its side is never extreme, so it gets no
    constraint.
    """
    n_edges, capacity = len(edges.weights), first_constraint + 2 * len(edges.pins)
    sources = np.empty(capacity, np.uint32)
    targets = np.empty(capacity, np.uint32)
    pins = np.empty(capacity, np.int64)
    sides, endpoints = np.empty(2 * n_edges + 1, np.int64), np.empty(2 * n_edges, np.int64)
    hub, link = first_hub, first_constraint
    for e in range(n_edges):
        start, stop = edges.starts[e], edges.starts[e + 1]
        pair = stop - start == 2 and edges.tail_ends[e] - edges.head_starts[e] == 2 and not all_hubs
        for side in range(2):
            first, last = (edges.head_starts[e], stop) if side else (start, edges.tail_ends[e])
            sign, bounds, sides[2 * e + side] = 1 - 2.0 * side, terms.lower if side else terms.upper, link
            extreme, fixed_pin, count = -np.inf, -1, 0
            for k in range(first, last):
                if nodes[edges.pins[k]] == GROUND and sign * bounds[edges.pins[k]] > extreme:
                    extreme, fixed_pin = sign * bounds[edges.pins[k]], k
            for k in range(first, last):
                pins[link + count] = k
                count += k == fixed_pin or sign * bounds[edges.pins[k]] > extreme
            endpoint = start + side if pair else pins[link]
            end = nodes[edges.pins[endpoint]]
            # Keep one constraint so that no flow runs against an arc, unless both its ends are fixed.
            needs_constraint = (
                side == 1 and sides[2 * e] == link and not (end == GROUND and sources[e] == GROUND)
            )
            if not pair and (count > 1 or needs_constraint or (all_hubs and end != GROUND)):
                for k in range(link, link + count):
                    node = nodes[edges.pins[pins[k]]]
                    sources[k], targets[k] = (hub, node) if side else (node, np.uint32(hub))
                end, hub, link = np.uint32(hub), hub + 1, link + count
            endpoints[2 * e + side] = endpoint
            (targets if side else sources)[e] = end
    sides[-1] = link
    return Topology(sources[:link], targets[:link], pins[:link], sides, endpoints)


@jit
def initialize_iterate(
    edges: Edges, topology: Topology, x: Floats, margins: Floats, flows: Floats, slacks: Floats
) -> None:
    """Put each hub a margin beyond its pins, and share each resistor's flow evenly among its constraints."""
    pins, sides = edges.pins, topology.sides
    for e in range(len(edges.weights)):
        high, low = x[pins[topology.endpoints[2 * e]]], x[pins[topology.endpoints[2 * e + 1]]]
        first, middle, last = sides[2 * e], sides[2 * e + 1], sides[2 * e + 2]
        for k in range(first, middle):
            high = max(high, x[pins[topology.pins[k]]])
        for k in range(middle, last):
            low = min(low, x[pins[topology.pins[k]]])
        margin = margins[e] + max(low - high, 0.0)
        high, low = high + margin * (middle > first), low - margin * (last > middle)
        flows[e] = edges.weights[e] * (high - low)
        for k in range(first, middle):
            flows[k], slacks[k] = flows[e] / (middle - first), high - x[pins[topology.pins[k]]]
        for k in range(middle, last):
            flows[k], slacks[k] = flows[e] / (last - middle), x[pins[topology.pins[k]]] - low


@jit
def extract_dual(edges: Edges, topology: Topology, flows: Floats) -> Dual:
    """Return feasible dual flows, by rescaling each edge's inflow and outflow to their mean."""
    sides, dual = topology.sides, Dual(np.zeros(len(edges.pins)), np.empty(len(edges.weights)))
    for e in range(len(edges.weights)):
        first, middle, last = sides[2 * e], sides[2 * e + 1], sides[2 * e + 2]
        inflow = outflow = 0.0
        for k in range(first, middle):
            inflow += flows[k]
        for k in range(middle, last):
            outflow += flows[k]
        if last > first:
            current = (inflow + outflow) / (1 + (first < middle < last))
        else:
            both_ways = edges.tail_ends[e] - edges.head_starts[e] == edges.starts[e + 1] - edges.starts[e]
            current = flows[e] if both_ways else max(flows[e], 0.0)
        dual.currents[e] = abs(current)
        for k in range(first, middle):
            dual.flows[topology.pins[k]] += flows[k] * (current / inflow)
        for k in range(middle, last):
            dual.flows[topology.pins[k]] -= flows[k] * (current / outflow)
        dual.flows[topology.endpoints[2 * e]] += current * (middle == first)
        dual.flows[topology.endpoints[2 * e + 1]] -= current * (last == middle)
    return dual
