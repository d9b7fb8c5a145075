"""Hyperarcs as a network of springs and diodes, which is what the interior point sees.

An arc becomes a spring of its weight between two hubs. Diodes keep the upper hub above the tails and the
lower one below the heads. A side with one pin needs no hub: the spring hangs on that pin. All fixed
vertices are the one ground node, since only changes of potential are ever solved for.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.laplacian.gap_kernels import Dual, Terms
from nbopt._types import Array, Floats, Indices

GROUND = 2**32 - 1


class Wiring(NamedTuple):
    """Link k carries flow from ``ones[k]`` to ``others[k]``. Link e is the spring of edge e.

    Side 2 e is that edge's tails and side 2 e + 1 its heads. A side's diodes are the links
    ``sides[s]:sides[s + 1]``, each at one of the `pins`; if it has none, the spring hangs on ``hooks[s]``.
    """

    ones: Array
    others: Array
    pins: Indices
    sides: Indices
    hooks: Indices


@jit
def wire(
    edges: Edges, terms: Terms, nodes: Array, first_hub: int, first_diode: int, all_hubs: bool
) -> Wiring:
    """`nodes` are the vertices'. A pin that cannot pass a fixed one on its side gets no diode."""
    n_edges, room = len(edges.weights), first_diode + 2 * len(edges.pins)
    ones, others, pins = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.int64)
    sides, hooks = np.empty(2 * n_edges + 1, np.int64), np.empty(2 * n_edges, np.int64)
    hub, link = first_hub, first_diode
    for e in range(n_edges):
        start, stop = edges.starts[e], edges.starts[e + 1]
        pair = stop - start == 2 and edges.tail_ends[e] - edges.head_starts[e] == 2 and not all_hubs
        for side in range(2):
            first, last = (edges.head_starts[e], stop) if side else (start, edges.tail_ends[e])
            sign, limits, sides[2 * e + side] = 1 - 2.0 * side, terms.lower if side else terms.upper, link
            extreme, fixed_pin, count = -np.inf, -1, 0
            for k in range(first, last):
                if nodes[edges.pins[k]] == GROUND and sign * limits[edges.pins[k]] > extreme:
                    extreme, fixed_pin = sign * limits[edges.pins[k]], k
            for k in range(first, last):
                pins[link + count] = k
                count += k == fixed_pin or sign * limits[edges.pins[k]] > extreme
            hook = start + side if pair else pins[link]
            end = nodes[edges.pins[hook]]
            # One diode is left to keep an arc from running backwards, unless both its ends are fixed.
            alone = side == 1 and sides[2 * e] == link and not (end == GROUND and ones[e] == GROUND)
            if not pair and (count > 1 or alone or (all_hubs and end != GROUND)):
                for k in range(link, link + count):
                    node = nodes[edges.pins[pins[k]]]
                    ones[k], others[k] = (hub, node) if side else (node, np.uint32(hub))
                end, hub, link = np.uint32(hub), hub + 1, link + count
            hooks[2 * e + side] = hook
            (others if side else ones)[e] = end
    sides[-1] = link
    return Wiring(ones[:link], others[:link], pins[:link], sides, hooks)


@jit
def set_out(edges: Edges, wiring: Wiring, x: Floats, margins: Floats, flows: Floats, slacks: Floats) -> None:
    """Put each hub a margin beyond its pins, and share the spring's flow evenly among its diodes."""
    pins, sides = edges.pins, wiring.sides
    for e in range(len(edges.weights)):
        high, low = x[pins[wiring.hooks[2 * e]]], x[pins[wiring.hooks[2 * e + 1]]]
        first, middle, last = sides[2 * e], sides[2 * e + 1], sides[2 * e + 2]
        for k in range(first, middle):
            high = max(high, x[pins[wiring.pins[k]]])
        for k in range(middle, last):
            low = min(low, x[pins[wiring.pins[k]]])
        margin = margins[e] + max(low - high, 0.0)
        high, low = high + margin * (middle > first), low - margin * (last > middle)
        flows[e] = edges.weights[e] * (high - low)
        for k in range(first, middle):
            flows[k], slacks[k] = flows[e] / (middle - first), high - x[pins[wiring.pins[k]]]
        for k in range(middle, last):
            flows[k], slacks[k] = flows[e] / (last - middle), x[pins[wiring.pins[k]]] - low


@jit
def read_dual(edges: Edges, wiring: Wiring, flows: Floats) -> Dual:
    """Rescale both sides of each edge to one current."""
    sides, dual = wiring.sides, Dual(np.zeros(len(edges.pins)), np.empty(len(edges.weights)))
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
            dual.flows[wiring.pins[k]] += flows[k] * (current / inflow)
        for k in range(middle, last):
            dual.flows[wiring.pins[k]] -= flows[k] * (current / outflow)
        dual.flows[wiring.hooks[2 * e]] += current * (middle == first)
        dual.flows[wiring.hooks[2 * e + 1]] -= current * (last == middle)
    return dual
