"""The duality gap of a Laplacian system, as a sum of terms that are never negative."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Floats, Indices


class Dual(NamedTuple):
    """Each edge's `flows`, one for each pin, are its current times a point of its base polytope."""

    flows: Floats
    currents: Floats


class VertexTerms(NamedTuple):
    """Vertex v adds ``a x^2 / 2 - b x`` to the objective. Some solution lies within `lower` and `upper`."""

    a: Floats
    b: Floats
    lower: Floats
    upper: Floats


@jit
def energy_and_gap(
    edges: Edges, terms: VertexTerms, x: Floats, values: Floats, dual: Dual
) -> tuple[float, float]:
    """Return the energy ``sum(w f^2)`` and the duality gap, given the edges' extensions f in `values`.

    An edge with the current c and the flows y adds ``(w f - c)^2 / (2 w) + c f - y @ x`` to the gap. A vertex
    with the residual ``r = b - sum(y)`` adds ``q(x) - min(q)``, where ``q(t) = a t^2 / 2 - r t`` and t ranges
    over its bounds. These are Fenchel-Young gaps, so none is negative and their sum has no cancellation.
    """
    residuals, energy, gap = terms.b.copy(), 0.0, 0.0
    for e in range(len(values)):
        weight, current, inner_product = edges.weights[e], dual.currents[e], 0.0
        if current > 0:
            origin = x[edges.pins[edges.starts[e]]]
            for k in range(np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1])):
                residuals[edges.pins[k]] -= dual.flows[k]
                inner_product += dual.flows[k] * (x[edges.pins[k]] - origin)
        energy += weight * values[e] ** 2
        if weight > 0:
            gap += (weight * values[e] - current) ** 2 / (2 * weight) + max(
                current * values[e] - inner_product, 0.0
            )
    for v in range(len(x)):
        a, residual = terms.a[v], residuals[v]
        minimizer = min(
            max(residual / a if a > 0 else residual * np.inf if residual else x[v], terms.lower[v]),
            terms.upper[v],
        )
        gap += abs((x[v] - minimizer) * (a * (x[v] + minimizer) / 2 - residual))
    return energy, gap


@jit
def share_dual(merged: Edges, dual: Dual, edges: Edges, inverse: Indices, out: Dual) -> None:
    """Share each merged edge's flows among its copies by weight. `inverse` is -1 for edges that take none."""
    for e in range(len(inverse)):
        if inverse[e] >= 0:
            share, shift = (
                edges.weights[e] / merged.weights[inverse[e]],
                merged.starts[inverse[e]] - edges.starts[e],
            )
            out.currents[e] = share * dual.currents[inverse[e]]
            for k in range(edges.starts[e], edges.starts[e + 1]):
                stay_rolled()
                out.flows[k] = share * dual.flows[k + shift]
