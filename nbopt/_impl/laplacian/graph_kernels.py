"""A graph's Laplacian as a list of pairs, and the spanning forest that certifies a solution.

Edge e joins ``pins[2 e]`` and ``pins[2 e + 1]``. Currents are computed from differences, so they lose nothing
to an offset in x.
"""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import find_root
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._types import Array, Floats, Indices


@jit
def multiply(pins: Array, weights: Floats, a: Floats, x: Floats, out: Floats) -> float:
    """Set `out` to ``L x + a x``, and return the energy ``x @ L x``."""
    for v in range(len(x)):
        out[v] = a[v] * x[v]
    energy, quarter = 0.0, np.uint64(len(weights) // 4)
    # Consecutive edges often share a vertex. Four quarters in turn keep its sums from waiting on each other.
    for e in range(quarter):
        first, second = _link(pins, weights, x, e), _link(pins, weights, x, e + quarter)
        third = _link(pins, weights, x, e + np.uint64(2) * quarter)
        fourth = _link(pins, weights, x, e + np.uint64(3) * quarter)
        energy += _send(first, out) + _send(second, out) + _send(third, out) + _send(fourth, out)
    for e in range(np.uint64(4) * quarter, np.uint64(len(weights))):
        energy += _send(_link(pins, weights, x, e), out)
    return energy


@jit.inline
def _link(pins: Array, weights: Floats, x: Floats, e: Any) -> tuple[int, int, float, float]:
    u, v = pins[e + e], pins[e + e + np.uint64(1)]
    return u, v, weights[e], x[u] - x[v]


@jit.inline
def _send(link: tuple[int, int, float, float], out: Floats) -> float:
    u, v, weight, drop = link
    out[u] += weight * drop
    out[v] -= weight * drop
    return weight * drop * drop


class Forest(NamedTuple):
    """Step k joins ``children[k]`` to ``parents[k]`` by the edge ``links[k]``, of the weight ``weights[k]``.

    Children come before their parents. `components` has the first vertex of each vertex's tree.
    """

    children: Array
    parents: Array
    links: Indices
    weights: Floats
    components: Indices


@jit
def spanning_forest(n: int, pins: Array, weights: Floats, order: Indices) -> Forest:
    """Kruskal's algorithm on the edges in this `order`, or if that is empty in their own."""
    roots, components = np.empty(n, np.uint32), np.empty(n, np.int64)
    # A vertex has its degree in the forest and the xor of its links, which for a leaf is its only link.
    stars = np.zeros((n, 2), np.int64)
    for v in range(n):
        roots[v] = v
    for k in range(len(weights)):
        e = order[k] if len(order) else k
        u, v = pins[2 * e], pins[2 * e + 1]
        if roots[u] == roots[v]:
            continue
        one, other = find_root(roots, u), find_root(roots, v)
        if one != other:
            roots[max(one, other)] = min(one, other)
            for end in (u, v):
                stars[end, 0] += 1
                stars[end, 1] ^= e
    children, parents, count = np.empty(n, np.uint32), np.empty(n, np.uint32), 0
    links, conductances = np.empty(n, np.int64), np.empty(n)
    for first in range(n):
        components[first] = first if roots[first] == first else components[roots[first]]
        leaf = first
        while leaf <= first and stars[leaf, 0] == 1:
            e = stars[leaf, 1]
            parent = pins[2 * e + (pins[2 * e] == leaf)]
            children[count], parents[count], links[count], conductances[count] = leaf, parent, e, weights[e]
            stars[leaf, 0] = 0
            stars[parent, 0] -= 1
            stars[parent, 1] ^= e
            leaf, count = parent, count + 1
    return Forest(children[:count], parents[:count], links[:count], conductances[:count], components)


@jit
def eliminate_forest(forest: Forest, grounds: Floats, residuals: Floats) -> float:
    """Return the duality gap: half the least energy that drains the residuals through the forest.

    `grounds` are the conductances to the ground, infinite at a fixed vertex. Each leaf in turn passes them
    and its residual on to its parent, so both arrays are overwritten.
    """
    energy = 0.0
    for k in range(len(forest.links)):
        child, parent, weight = forest.children[k], forest.parents[k], forest.weights[k]
        resistance = 1 / (weight + grounds[child])
        residuals[parent] += weight * resistance * residuals[child]
        grounds[parent] += weight * resistance * grounds[child] if resistance > 0 else weight
        energy += residuals[child] * resistance * residuals[child]
        # The child's own potential, and the share of its parent's that it lacks.
        residuals[child], grounds[child] = (
            residuals[child] * resistance,
            -grounds[child] * resistance if resistance > 0 else -1.0,
        )
    for v in range(len(grounds)):
        if grounds[v] > 0:  # only roots are left with any
            potential = residuals[v] / grounds[v]
            energy += potential * residuals[v]
            residuals[v] = potential
    return energy / 2


@jit
def write_flows(
    pins: Array,
    weights: Floats,
    x: Floats,
    forest: Forest,
    shares: Floats,
    potentials: Floats,
    scale: float,
    dual: Dual,
) -> None:
    """Write the flows of x and those that drain its residuals, from what `eliminate_forest` left."""
    flows, currents = dual
    for e in range(len(weights)):
        flow = weights[e] * (x[pins[2 * e]] - x[pins[2 * e + 1]]) * scale
        flows[2 * e], flows[2 * e + 1], currents[e] = flow, -flow, abs(flow)
    for k in range(len(forest.links) - 1, -1, -1):
        child, parent, e = forest.children[k], forest.parents[k], forest.links[k]
        drop = potentials[child] + shares[child] * potentials[parent]
        potentials[child] = potentials[parent] + drop
        flow = flows[2 * e] + forest.weights[k] * drop * (scale if pins[2 * e] == child else -scale)
        flows[2 * e], flows[2 * e + 1], currents[e] = flow, -flow, abs(flow)
