"""Dinic's maximum flow, for real capacities."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices


class ResidualGraph(NamedTuple):
    """Node i has the arcs ``starts[i]:starts[i + 1]``, each with a head, a reverse and a capacity left."""

    starts: Indices
    heads: Indices
    reverses: Indices
    capacities: Floats


@jit
def push_blocking_flow(graph: ResidualGraph, source: int, sink: int, levels: Indices) -> bool:
    """Run one phase of Dinic's algorithm: build the level graph, and saturate its shortest paths.

    Return whether the sink was reachable. If it was not, `levels` is -1 just on the sink's side of a minimum
    cut.
    """
    starts, heads, reverses, capacities = graph
    queue, n_queued = np.empty(len(levels), np.int64), 1
    for node in range(len(levels)):
        levels[node] = -1
    queue[0], levels[source] = source, 0
    for position in range(len(levels)):
        if position == n_queued or levels[sink] >= 0:
            break
        for arc in range(starts[queue[position]], starts[queue[position] + 1]):
            if capacities[arc] > 0 and levels[heads[arc]] < 0:
                levels[heads[arc]], queue[n_queued] = levels[queue[position]] + 1, heads[arc]
                n_queued += 1
    if levels[sink] < 0:
        return False
    path, current_arcs, depth = queue, starts.copy(), 0
    while depth >= 0:
        node = source
        if depth:
            node = heads[path[depth - 1]]
        arc = current_arcs[node]
        if node == sink:
            bottleneck = np.inf
            for step in range(depth):
                bottleneck = min(bottleneck, capacities[path[step]])
            for step in range(depth - 1, -1, -1):
                capacities[path[step]] -= bottleneck
                capacities[reverses[path[step]]] += bottleneck
                depth = step if capacities[path[step]] == 0 else depth
        elif arc == starts[node + 1]:
            levels[node], depth = -1, depth - 1
        elif capacities[arc] > 0 and levels[heads[arc]] == depth + 1:
            path[depth], depth = arc, depth + 1
        else:
            current_arcs[node] += 1
    return True
