"""The duality gap of a Laplacian system, as a sum of terms that are never negative."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Floats


class Dual(NamedTuple):
    """Each edge's `flows`, one for each pin, are its current times a point of its base polytope."""

    flows: Floats
    currents: Floats


class Terms(NamedTuple):
    """Vertex v adds ``a x^2 / 2 - b x`` to the objective, and some solution lies within the limits."""

    a: Floats
    b: Floats
    lower: Floats
    upper: Floats


@jit
def energy_and_gap(edges: Edges, terms: Terms, x: Floats, values: Floats, dual: Dual) -> tuple[float, float]:
    """`values` are the edges' extensions at x."""
    unbalanced, energy, gap = terms.b.copy(), 0.0, 0.0
    for e in range(len(values)):
        weight, current, work = edges.weights[e], dual.currents[e], 0.0
        if current > 0:
            origin = x[edges.pins[edges.starts[e]]]
            for k in range(np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1])):
                unbalanced[edges.pins[k]] -= dual.flows[k]
                work += dual.flows[k] * (x[edges.pins[k]] - origin)
        energy += weight * values[e] ** 2
        if weight > 0:
            gap += (weight * values[e] - current) ** 2 / (2 * weight) + max(current * values[e] - work, 0.0)
    for v in range(len(x)):
        a, pull = terms.a[v], unbalanced[v]
        best = min(
            max(pull / a if a > 0 else pull * np.inf if pull else x[v], terms.lower[v]), terms.upper[v]
        )
        gap += abs((x[v] - best) * (a * (x[v] + best) / 2 - pull))
    return energy, gap
