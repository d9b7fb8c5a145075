"""Personalised PageRank by the push method of Andersen, Chung and Lang, on the star expansion.

A vertex keeps ``1 - alpha`` of its residual and shares the rest among its edges. A pair hands its share
straight on. A larger edge collects its shares, and spreads them over its pins once they are large enough, so
a huge edge that is barely touched costs nothing.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.hypergraph.incidence_kernels import Incidence
from nbopt._types import Array, Floats, Indices


class Diffusion(NamedTuple):
    """The nodes that mass has reached, in the order of their arrival. Edge e is the node ``n_vertices + e``.

    `slots` has one more than each node's place in the other arrays, or 0. Only it is as long as the
    hypergraph from the start: the others are written as far as they are used. `volumes` are the nodes'
    degrees.
    """

    slots: Array
    nodes: Indices
    volumes: Floats
    residuals: Floats
    ranks: Floats


@jit
def push(
    edges: Edges,
    incidence: Incidence,
    degrees: Floats,
    state: Diffusion,
    count: int,
    alpha: float,
    threshold: float,
) -> int:
    """Push until no residual exceeds `threshold` times its node's volume. Return the new `count` of nodes."""
    slots, nodes, volumes, residuals, ranks = state
    starts, pins, n, place, n_idle, step = edges.starts, edges.pins, edges.n_vertices, 0, 0, 0
    while n_idle < count and not interrupted(step, 100):
        place, n_idle, step = place + 1 if place + 1 < count else 0, n_idle + 1, step + 1
        if not residuals[place] > threshold * volumes[place]:
            continue
        node, mass, residuals[place], n_idle = nodes[place], residuals[place], 0.0, 0
        if node < n:
            ranks[place] += (1 - alpha) * mass
            first, last, mass = (
                incidence.starts[node],
                incidence.starts[node + 1],
                alpha * mass / volumes[place],
            )
        else:
            first, last = starts[node - n], starts[node - n + 1]
            mass /= last - first
        for k in range(first, last):
            if node < n:
                e = incidence.edges[k]
                target, share = n + e, mass * edges.weights[e]
                if starts[e + 1] - starts[e] == 2:
                    target = np.int64(pins[starts[e]]) + np.int64(pins[starts[e] + 1]) - node
            else:
                target, share = np.int64(pins[k]), mass
            if not slots[target]:
                nodes[count], residuals[count], ranks[count] = target, 0.0, 0.0
                if target < n:
                    volumes[count] = degrees[target]
                else:
                    volumes[count] = edges.weights[target - n] * (starts[target - n + 1] - starts[target - n])
                count += 1
                slots[target] = count
            residuals[slots[target] - 1] += share
    return count
