"""Bounds on the largest resistance across each edge: from stars, a sketch, or paths of two arcs."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges, max_edge_size
from nbopt._numeric.csr import Csr
from nbopt._numeric.elimination_kernels import Factor
from nbopt._numeric.random_streams import mix
from nbopt._types import Floats

N_PROJECTIONS = 32


@jit
def resistance_diameters(
    edges: Edges, resistances: Floats, shares: Floats, out: Floats, first: int, last: int
) -> None:
    """Write each edge's largest resistance ``max(R(u, v))``, and update the `shares` of its pins.

    Resistances are squared distances. Each share is multiplied by its pin's squared distance from the pins'
    weighted mean, over the weighted variance. The caller normalises the shares.
    """
    pins, means = edges.pins, np.empty(max_edge_size(edges))
    for e in range(first, last):
        start, stop, largest, variance = np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1]), 0.0, 0.0
        for i in range(start, stop):
            row, mean = pins[i], 0.0
            for j in range(start, stop):
                resistance = resistances[row, pins[j]]
                mean += shares[j] * resistance
                largest = resistance if resistance > largest else largest
            means[i - start] = mean
            variance += shares[i] * mean / 2
        out[e] = largest
        for i in range(start, stop):
            shares[i] *= max(means[i - start] / variance - 1, 1e-3)


@jit
def sketch_embedding(factor: Factor, seed: int, points: Floats, offset: int, first: int, last: int) -> None:
    """Embed the nodes so that expected squared distances are the factor's resistances.

    This is a Johnson-Lindenstrauss sketch: random signs times ``sqrt(resistances)``, back-substituted through
    the factor from node `last` down to `first`. Node i has the row ``i - offset``.
    """
    starts, columns, multipliers, resistances = factor
    point = np.empty(N_PROJECTIONS)
    for i in range(last - 1, first - 1, -1):
        signs, step = np.int64(mix(np.uint64(seed + i))), np.sqrt(resistances[i] / N_PROJECTIONS)
        for c in range(N_PROJECTIONS):
            point[c] = step * (2 * (signs >> c & 1) - 1)
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row, multiplier = np.uint64(columns[k] - offset), multipliers[k]
            for c in range(N_PROJECTIONS):
                point[c] += multiplier * points[row, c]
        for c in range(N_PROJECTIONS):
            points[i - offset, c] = point[c]


@jit
def sketched_diameters(edges: Edges, points: Floats, out: Floats, first: int, last: int) -> None:
    """Estimate each edge's largest squared distance by going twice to the farthest pin.

    That finds at least half the diameter, and usually all of it.
    """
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
def apply_walk(edges: Edges, x: Floats) -> Floats:
    """Multiply x by the unnormalised two-step walk on the star expansion.

    Each pin receives its edge's mean of x times the spoke's conductance ``4 w / r``, where r is the edge's
    size.
    """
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
def sum_of_two_largest(edges: Edges, values: Floats) -> Floats:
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
def two_hops(rows: Csr, transposed: Csr, max_paths: int, out: Floats, first: int, last: int) -> None:
    """For each entry (u, v), sum the series conductances ``1 / (1 / c[u, k] + 1 / c[k, v])`` over k.

    It handles the entries whose column is no longer than their row. A call on the transpose does the others.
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
                for j in range(np.uint64(begin), np.uint64(min(end, begin + max_paths))):
                    first_hop, second_hop = leaving[transposed.columns[j]], transposed.values[j]
                    if first_hop > 0:
                        total += first_hop * (second_hop / (first_hop + second_hop))
                out[i] = total
        for i in range(start, stop):
            leaving[rows.columns[i]] = 0.0


@jit
def min_pair_conductances(edges: Edges, pairs: Csr, arcs: Csr, out: Floats, first: int, last: int) -> None:
    """Lower each arc's `out` to the least entry of `pairs` from one of its tails to another head.

    Row u of `arcs` lists the arcs with the tail u.
    """
    row = np.empty(edges.n_vertices)
    for u in range(first, last):
        for i in range(pairs.starts[u], pairs.starts[u + 1]):
            row[pairs.columns[i]] = pairs.values[i]
        row[u] = np.inf
        for i in range(arcs.starts[u], arcs.starts[u + 1]):
            e = arcs.columns[i]
            for k in range(edges.head_starts[e], edges.starts[e + 1]):
                out[e] = min(out[e], row[edges.pins[k]])
