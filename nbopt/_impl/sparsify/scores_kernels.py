"""Bounds on the largest resistance across each edge: from stars, a sketch, or paths of two arcs."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges, largest_size
from nbopt._numeric.csr import Csr
from nbopt._numeric.elimination_kernels import Factor
from nbopt._numeric.random_streams import mix
from nbopt._types import Floats

N_PROJECTIONS = 32


@jit
def diameters(edges: Edges, resistances: Floats, shares: Floats, out: Floats, first: int, last: int) -> None:
    """Write each edge's largest resistance, and move its pins' `shares` to those far from its hub."""
    pins, means = edges.pins, np.empty(largest_size(edges))
    for e in range(first, last):
        start, stop, largest, spread = np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1]), 0.0, 0.0
        for i in range(start, stop):
            row, mean = pins[i], 0.0
            for j in range(start, stop):
                resistance = resistances[row, pins[j]]
                mean += shares[j] * resistance
                largest = resistance if resistance > largest else largest
            means[i - start] = mean
            spread += shares[i] * mean / 2
        out[e] = largest
        for i in range(start, stop):
            shares[i] *= max(means[i - start] / spread - 1, 1e-3)


@jit
def project(factor: Factor, seed: int, points: Floats, offset: int, first: int, last: int) -> None:
    """Give the nodes random points whose mean squared distances are the factor's resistances.

    It goes from `last` down to `first`. Node i has the row ``i - offset``.
    """
    starts, fars, shares, resistances = factor
    point = np.empty(N_PROJECTIONS)
    for i in range(last - 1, first - 1, -1):
        signs, step = np.int64(mix(np.uint64(seed + i))), np.sqrt(resistances[i] / N_PROJECTIONS)
        for c in range(N_PROJECTIONS):
            point[c] = step * (2 * (signs >> c & 1) - 1)
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row, share = np.uint64(fars[k] - offset), shares[k]
            for c in range(N_PROJECTIONS):
                point[c] += share * points[row, c]
        for c in range(N_PROJECTIONS):
            points[i - offset, c] = point[c]


@jit
def sketched_diameters(edges: Edges, points: Floats, out: Floats, first: int, last: int) -> None:
    """Go to the farthest pin twice. That finds at least half the diameter, and mostly all of it."""
    pins = edges.pins
    for e in range(first, last):
        start, stop, largest = np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1]), 0.0
        farthest = pins[start]
        for _ in range(2):
            origin = farthest
            for k in range(start, stop):
                square, v = 0.0, pins[k]
                for c in range(N_PROJECTIONS):
                    square += (points[v, c] - points[origin, c]) ** 2
                if square > largest:
                    largest, farthest = square, v
        out[e] = largest


@jit
def walk(edges: Edges, x: Floats) -> Floats:
    """Each pin gets its edge's mean of x, times the spoke ``4 w / r``."""
    pins, out = edges.pins, np.zeros(len(x))
    for e in range(len(edges.weights)):
        start, stop, total = np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1]), 0.0
        for k in range(start, stop):
            total += x[pins[k]]
        total *= 4 * edges.weights[e] / float(stop - start) ** 2
        for k in range(start, stop):
            out[pins[k]] += total
    return out


@jit
def two_largest(edges: Edges, values: Floats) -> Floats:
    """For each edge, the sum of the two largest values of its pins."""
    out = np.empty(len(edges.weights))
    for e in range(len(out)):
        first = second = 0.0
        for k in range(np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1])):
            value = values[edges.pins[k]]
            first, second = max(first, value), max(second, min(first, value))
        out[e] = first + second
    return out


@jit
def two_hops(rows: Csr, transposed: Csr, most_paths: int, out: Floats, first: int, last: int) -> None:
    """For each entry (u, v), add up the conductances of the paths u, k, v.

    Only those are done whose column is no longer than their row. A call on the transpose does the others.
    """
    leaving = np.zeros(len(rows.starts))
    for u in range(first, last):
        start, stop = rows.starts[u], rows.starts[u + 1]
        for i in range(start, stop):
            leaving[rows.columns[i]] = rows.values[i]
        for i in range(start, stop):
            begin, end = transposed.starts[rows.columns[i]], transposed.starts[rows.columns[i] + 1]
            if end - begin <= stop - start:
                total = 0.0
                for j in range(np.uint64(begin), np.uint64(min(end, begin + most_paths))):
                    one, other = leaving[transposed.columns[j]], transposed.values[j]
                    if one > 0:
                        total += one * (other / (one + other))
                out[i] = total
        for i in range(start, stop):
            leaving[rows.columns[i]] = 0.0


@jit
def weakest_pairs(edges: Edges, pairs: Csr, arcs: Csr, out: Floats, first: int, last: int) -> None:
    """Lower `out` to the least entry of `pairs` from a tail to another head. `arcs` lists each tail's."""
    row = np.empty(edges.n_vertices)
    for u in range(first, last):
        for i in range(pairs.starts[u], pairs.starts[u + 1]):
            row[pairs.columns[i]] = pairs.values[i]
        row[u] = np.inf
        for i in range(arcs.starts[u], arcs.starts[u + 1]):
            e = arcs.columns[i]
            for k in range(edges.head_starts[e], edges.starts[e + 1]):
                out[e] = min(out[e], row[edges.pins[k]])
