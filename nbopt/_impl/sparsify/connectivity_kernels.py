"""Finding bridges: a spanning forest, and the nodes that every way from a root to some other must pass."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges, root_of
from nbopt._types import Array


@jit
def forest_and_rest(edges: Edges) -> tuple[Array, Array]:
    """Flag a spanning forest, which holds every bridge. Label the vertices by the components of the rest."""
    n, in_forest = edges.n_vertices, np.zeros(len(edges.weights), np.bool_)
    above = np.empty(n, np.int32)
    for first in (True, False):
        for v in range(n):
            above[v] = v
        for e in range(len(in_forest)):
            leader = -1
            for k in range(edges.starts[e], 0 if in_forest[e] else edges.starts[e + 1]):
                v = root_of(above, edges.pins[k])
                if leader >= 0 and v != leader:
                    above[max(v, leader)], in_forest[e] = min(v, leader), first
                leader = v if leader < 0 else min(v, leader)
    for v in range(n):
        above[v] = above[above[v]]
    return in_forest, above


@jit
def dominating(starts: Array, targets: Array, back_starts: Array, sources: Array, roots: Array) -> Array:
    """Flag them by the semidominators of Lengauer and Tarjan. No root may reach another.

    A node dominates something just if it is the semidominator of one of its children in the search.
    """
    size, count = len(starts) - 1, 0
    numbers = np.zeros(size, np.int32)
    nodes = np.empty(size + 1, np.int32)
    parents = np.zeros(size + 1, np.int32)
    nexts, semis = starts.copy(), np.empty(size + 1, np.int32)
    for root in roots:
        count += 1
        numbers[root], nodes[count], here = count, root, count
        while here > 0:
            node = nodes[here]
            if nexts[node] == starts[node + 1]:
                here = parents[here]
                continue
            target = targets[nexts[node]]
            nexts[node] += 1
            if numbers[target] == 0:
                count += 1
                numbers[target], nodes[count], parents[count], here = count, target, here, count
    out, path = np.zeros(size, np.bool_), np.empty(size + 1, np.int32)
    for here in range(count, 0, -1):  # from now on `parents` are shortcuts, and `semis` the least on them
        least = parents[here]
        for k in range(back_starts[nodes[here]], back_starts[nodes[here] + 1]):
            source = numbers[sources[k]]
            if source > here:
                depth, top = 0, source
                while parents[top] > here:
                    path[depth], top = top, parents[top]
                    depth += 1
                for d in range(depth - 1, -1, -1):
                    below = path[d]
                    semis[below], parents[below], top = min(semis[below], semis[top]), parents[top], below
                source = semis[source]
            least = min(least, source) if source > 0 else least
        semis[here] = least
        if least == parents[here] > 0:
            out[nodes[least]] = True
    return out
