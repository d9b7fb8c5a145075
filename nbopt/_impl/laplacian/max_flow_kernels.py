"""The maximum flow of Boykov and Kolmogorov, for real capacities.

Two search forests grow from the nodes with a supply and from those with a demand. Where they touch, flow is
pushed, and the nodes that this cuts off are adopted elsewhere in their forest, so that no search starts over.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._types import Array, Floats

_ROOT, _ORPHAN = 2**32 - 1, 2**32 - 2


class ResidualGraph(NamedTuple):
    """Node i has the arcs ``starts[i]:starts[i + 1]``, each with a head, a reverse and a capacity left.

    `supplies` is what the source can still send to each node, or if negative what it can send to the sink.
    """

    starts: Array
    heads: Array
    reverses: Array
    capacities: Floats
    supplies: Floats


class _Trees(NamedTuple):
    """`sides` is 1 in the source's forest, -1 in the sink's and 0 elsewhere.

    `links` are the arcs between nodes and their `parents`, in the direction of the flow. `depths` were right
    at the times in `stamps`. `queue` is a ring of the active nodes, and `cursors` has its two ends.
    """

    sides: Array
    parents: Array
    links: Array
    depths: Array
    stamps: Array
    is_active: Array
    queue: Array
    cursors: Array
    orphans: Array


@jit
def residual_graph(
    roles: Array, supplies: Floats, pins: Array, forward: Floats, backward: Floats
) -> ResidualGraph:
    """Link k joins ``pins[2 k]`` to ``pins[2 k + 1]``, with a capacity each way.

    Nodes whose role is 1 or -1 are merged into the source or the sink, and their links add to `supplies`.
    """
    starts = np.zeros(len(roles) + 2, np.uint32)
    for k in range(len(forward)):
        u, v = pins[2 * k], pins[2 * k + 1]
        if roles[u] == roles[v] == 0:
            starts[u + 2] += 1
            starts[v + 2] += 1
        elif roles[u] == 0:
            supplies[u] += backward[k] if roles[v] > 0 else -forward[k]
        elif roles[v] == 0:
            supplies[v] += forward[k] if roles[u] > 0 else -backward[k]
    for v in range(2, len(starts)):
        starts[v] += starts[v - 1]
    heads, reverses = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint32)
    capacities = np.empty(starts[-1])
    for k in range(len(forward)):
        u, v = pins[2 * k], pins[2 * k + 1]
        if roles[u] == roles[v] == 0:
            arc, reverse = starts[u + 1], starts[v + 1]
            starts[u + 1], starts[v + 1] = arc + 1, reverse + 1
            heads[arc], reverses[arc], capacities[arc] = v, reverse, forward[k]
            heads[reverse], reverses[reverse], capacities[reverse] = u, arc, backward[k]
    return ResidualGraph(starts[:-1], heads, reverses, capacities, supplies)


@jit
def push_maximum_flow(graph: ResidualGraph) -> Array:
    """Return each node's side, which is 1 just where the source still reaches it."""
    n = len(graph.supplies)
    words, flags = np.zeros((5, n + 1), np.uint32), np.zeros((2, n), np.int8)
    parents, links, depths, queue, orphans = words[0], words[1], words[2], words[3], words[4]
    stamps, cursors = np.zeros(n, np.int64), np.zeros(2, np.int64)
    trees = _Trees(flags[0], parents, links, depths, stamps, flags[1], queue, cursors, orphans)
    _search(graph, trees)
    return flags[0]


@jit.helper
def _search(graph: ResidualGraph, trees: _Trees) -> None:
    _grow(borrowed(graph), borrowed(trees))  # only arguments may be borrowed


@jit.inline
def _grow(graph: ResidualGraph, trees: _Trees) -> None:
    starts, heads, reverses, capacities, supplies = graph
    sides, parents, links, depths, stamps, is_active, queue, cursors, _ = trees
    for v in range(len(supplies)):
        if supplies[v] != 0:
            sides[v], parents[v] = 1 if supplies[v] > 0 else -1, _ROOT
            _activate(trees, np.uint32(v))
    time = 0
    while cursors[0] != cursors[1]:
        node = queue[cursors[0]]
        cursors[0], is_active[node] = cursors[0] + 1 if cursors[0] < len(sides) else 0, 0
        side, arc = sides[node], np.uint64(starts[node])
        while arc < starts[node + 1] and side != 0 and sides[node] == side:
            link, other = arc if side > 0 else np.uint64(reverses[arc]), heads[arc]
            if capacities[link] > 0:
                if sides[other] == -side:
                    time += 1
                    if interrupted(time, 2000):
                        return
                    _adopt(graph, trees, _augment(graph, trees, link), time)
                    continue
                if sides[other] == 0:
                    _activate(trees, other)
                if sides[other] == 0 or (stamps[other] <= stamps[node] and depths[other] > depths[node] + 1):
                    sides[other], parents[other], links[other] = side, node, link
                    stamps[other], depths[other] = stamps[node], depths[node] + 1
            arc += np.uint64(1)


@jit.inline
def _activate(trees: _Trees, node: np.uint32) -> None:
    if not trees.is_active[node]:
        end = trees.cursors[1]
        trees.is_active[node], trees.queue[end] = 1, node
        trees.cursors[1] = end + 1 if end < len(trees.sides) else 0


@jit.inline
def _augment(graph: ResidualGraph, trees: _Trees, bridge: np.uint64) -> int:
    """Push what fits along the path through an arc between the forests. Return the number of orphans."""
    _, heads, reverses, capacities, supplies = graph
    ends, flow, count = (heads[reverses[bridge]], heads[bridge]), capacities[bridge], 0
    for node in ends:
        while trees.parents[node] != _ROOT:
            flow, node = min(flow, capacities[trees.links[node]]), trees.parents[node]
        flow = min(flow, abs(supplies[node]))
    capacities[bridge] -= flow
    capacities[reverses[bridge]] += flow
    for node in ends:
        while True:
            parent, link = trees.parents[node], trees.links[node]
            if parent == _ROOT:
                supplies[node] = left = supplies[node] - trees.sides[node] * flow
            else:
                capacities[link] = left = capacities[link] - flow
                capacities[reverses[link]] += flow
            if left == 0:
                trees.parents[node], trees.orphans[count] = _ORPHAN, node
                count += 1
            if parent == _ROOT:
                break
            node = parent
    return count


@jit.inline
def _adopt(graph: ResidualGraph, trees: _Trees, count: int, time: int) -> None:
    """Give each orphan its shallowest rooted neighbour. One without any leaves, and orphans its children."""
    starts, heads, reverses, capacities, _ = graph
    sides, parents, links, depths, stamps, _, _, _, orphans = trees
    while count:
        count -= 1
        node = orphans[count]
        side, least, first, last = sides[node], _ORPHAN, np.uint64(starts[node]), np.uint64(starts[node + 1])
        parent = np.uint32(_ORPHAN)
        for arc in range(first, last):
            link, other = np.uint64(reverses[arc]) if side > 0 else arc, heads[arc]
            if sides[other] == side and capacities[link] > 0:
                depth = _depth(trees, other, time)
                if depth < least:
                    least, parent, links[node] = depth, other, link
                    if depth == 0:
                        break
        if least < _ORPHAN:
            parents[node], stamps[node], depths[node] = parent, time, least + 1
            continue
        sides[node] = 0
        for arc in range(first, last):
            other = heads[arc]
            if sides[other] == side:
                if capacities[np.uint64(reverses[arc]) if side > 0 else arc] > 0:
                    _activate(trees, other)
                if parents[other] == node:
                    parents[other], orphans[count] = _ORPHAN, other
                    count += 1


@jit.inline
def _depth(trees: _Trees, start: np.uint32, time: int) -> int:
    """A node's distance to its root, which is noted along the path; or `_ORPHAN` if it has no root."""
    parents, depths, stamps, node, depth = trees.parents, trees.depths, trees.stamps, start, 0
    while stamps[node] != time:
        if parents[node] == _ORPHAN:
            return _ORPHAN
        if parents[node] == _ROOT:
            stamps[node], depths[node] = time, 0
        else:
            node, depth = parents[node], depth + 1
    depth += depths[node]
    node, left = start, depth
    while stamps[node] != time:
        stamps[node], depths[node] = time, left
        node, left = parents[node], left - 1
    return depth
