"""Products with the clique expansion's Laplacian, in which an edge of r pins has pairs of ``w / (r - 1)``.

The cliques are never formed: each pin sends ``w r / (r - 1)`` times its excess over the edge's mean.
"""

import numpy as np

from nbopt._compiler import simd
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import LANES
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Floats


@jit
def multiply(edges: Edges, x: Floats) -> Floats:
    starts, pins, weights, out = edges.starts, edges.pins, edges.weights, np.zeros(len(x))
    for e in range(len(weights)):
        start, stop, total = np.uint64(starts[e]), np.uint64(starts[e + 1]), 0.0
        for k in range(start, stop):
            total += x[pins[k]]
        size = float(stop - start)
        weight = weights[e] / (size - 1)
        for k in range(start, stop):
            out[pins[k]] += weight * (size * x[pins[k]] - total)
    return out


@jit
def add_products(edges: Edges, x: Floats, out: Floats) -> None:
    """Add the products with the columns of x to `out`. Both have the shape (n_vertices, LANES)."""
    starts, pins = edges.starts, edges.pins
    for e in range(len(edges.weights)):
        start, stop, total = np.uint64(starts[e]), np.uint64(starts[e + 1]), simd.spread(0.0)
        for k in range(start, stop):
            total = simd.add(total, simd.load(x, LANES * pins[k]))
        size = float(stop - start)
        weight, count = simd.spread(edges.weights[e] / (size - 1)), simd.spread(size)
        for k in range(start, stop):
            row = LANES * np.int64(pins[k])
            excess = simd.minus(simd.times(count, simd.load(x, row)), total)
            simd.store(out, row, simd.multiply_add(weight, excess, simd.load(out, row)))
