"""Kernels for finding bridges: a spanning forest, and the dominators of a flow graph."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges, find_root
from nbopt._types import Array


@jit
def spanning_forest(edges: Edges) -> tuple[Array, Array]:
    """Flag a spanning forest, which holds every bridge, and label the components of the other edges."""
    n, in_forest = edges.n_vertices, np.zeros(len(edges.weights), np.bool_)
    parents = np.empty(n, np.int32)
    for first in (True, False):
        for v in range(n):
            parents[v] = v
        for e in range(len(in_forest)):
            root = -1
            for k in range(edges.starts[e], 0 if in_forest[e] else edges.starts[e + 1]):
                v = find_root(parents, edges.pins[k])
                if root >= 0 and v != root:
                    parents[max(v, root)], in_forest[e] = min(v, root), first
                root = v if root < 0 else min(v, root)
    for v in range(n):
        parents[v] = parents[parents[v]]
    return in_forest, parents


@jit
def dominators(starts: Array, targets: Array, back_starts: Array, sources: Array, roots: Array) -> Array:
    """Flag the nodes that lie on every path from a root to some other node. No root may reach another.

    It computes the semidominators of Lengauer and Tarjan. A node dominates another exactly if it is the
    semidominator of one of its children in the depth-first search.
    """
    size, count = len(starts) - 1, 0
    preorder = np.zeros(size, np.int32)
    nodes = np.empty(size + 1, np.int32)
    parents = np.zeros(size + 1, np.int32)
    next_arcs, semidominators = starts.copy(), np.empty(size + 1, np.int32)
    for root in roots:
        count += 1
        preorder[root], nodes[count], current = count, root, count
        while current > 0:
            node = nodes[current]
            if next_arcs[node] == starts[node + 1]:
                current = parents[current]
                continue
            target = targets[next_arcs[node]]
            next_arcs[node] += 1
            if preorder[target] == 0:
                count += 1
                preorder[target], nodes[count], parents[count], current = count, target, current, count
    out, path = np.zeros(size, np.bool_), np.empty(size + 1, np.int32)
    # From here on, paths are compressed: `parents` holds shortcuts, and `semidominators` the minimum along
    # each.
    for current in range(count, 0, -1):
        least = parents[current]
        for k in range(back_starts[nodes[current]], back_starts[nodes[current] + 1]):
            source = preorder[sources[k]]
            if source > current:
                depth, top = 0, source
                while parents[top] > current:
                    path[depth], top = top, parents[top]
                    depth += 1
                for d in range(depth - 1, -1, -1):
                    below = path[d]
                    semidominators[below] = min(semidominators[below], semidominators[top])
                    parents[below] = parents[top]
                    top = below
                source = semidominators[source]
            least = min(least, source) if source > 0 else least
        semidominators[current] = least
        if least == parents[current] > 0:
            out[nodes[least]] = True
    return out
