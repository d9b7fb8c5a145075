"""Dinic's maximum flow, for real capacities."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices


class Residual(NamedTuple):
    """Node i has the arcs ``starts[i]:starts[i + 1]``. Each leads to a head, and has room and a reverse."""

    starts: Indices
    heads: Indices
    reverses: Indices
    room: Floats


@jit
def block_one_level(graph: Residual, source: int, sink: int, levels: Indices) -> bool:
    """Fill the shortest paths, and say if there was one. If not, `levels` is -1 beyond the minimum cut."""
    starts, heads, reverses, room = graph
    queue, n_queued = np.empty(len(levels), np.int64), 1
    for node in range(len(levels)):
        levels[node] = -1
    queue[0], levels[source] = source, 0
    for position in range(len(levels)):
        if position == n_queued or levels[sink] >= 0:
            break
        for arc in range(starts[queue[position]], starts[queue[position] + 1]):
            if room[arc] > 0 and levels[heads[arc]] < 0:
                levels[heads[arc]], queue[n_queued] = levels[queue[position]] + 1, heads[arc]
                n_queued += 1
    if levels[sink] < 0:
        return False
    path, untried, depth = queue, starts.copy(), 0
    while depth >= 0:
        node = source
        if depth:
            node = heads[path[depth - 1]]
        arc = untried[node]
        if node == sink:
            amount = np.inf
            for step in range(depth):
                amount = min(amount, room[path[step]])
            for step in range(depth - 1, -1, -1):
                room[path[step]] -= amount
                room[reverses[path[step]]] += amount
                depth = step if room[path[step]] == 0 else depth
        elif arc == starts[node + 1]:
            levels[node], depth = -1, depth - 1
        elif room[arc] > 0 and levels[heads[arc]] == depth + 1:
            path[depth], depth = arc, depth + 1
        else:
            untried[node] += 1
    return True
