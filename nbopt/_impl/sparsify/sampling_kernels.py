"""Inclusion probabilities, stratified systematic sampling, and calibration of the sample's weights."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._numeric.random_streams import shuffle, uniform
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices


@jit
def inclusion_probabilities(scores: Floats, budget: int) -> Floats:
    """Return ``min(1, t * scores)``, with t such that the sum is `budget` if enough scores are positive.

    This is sampling with probability proportional to size. Infinite scores get 1.
    """
    threshold, out = np.inf, np.empty(len(scores))
    while True:  # each round lowers the threshold above which an edge is kept for certain
        n_left, n_fractional, largest, total = budget, 0, 0.0, 0.0
        for score in scores:
            n_left -= score >= threshold
            n_fractional += 0 < score < threshold
            largest = max(largest, score if score < threshold else 0.0)
        if n_left <= 0 or n_fractional <= n_left:
            for e in range(len(out)):
                out[e] = scores[e] >= threshold or (scores[e] > 0 and n_left > 0)
            return out
        for score in scores:
            total += score / largest if score < threshold else 0.0
        if total >= n_left:
            for e in range(len(out)):
                out[e] = 1.0 if scores[e] >= threshold else scores[e] / largest * (n_left / total)
            return out
        threshold = largest * (total / n_left)


@jit
def stratified_order(edges: Edges, degrees: Floats, stratify: bool, stream: Array) -> Indices:
    """A random order of the edges, sorted if `stratify` by the three pins of least degree in each."""
    n_edges, shift = len(edges.weights), len(degrees) - edges.n_vertices
    order = np.empty(n_edges, np.int64)
    strata = np.empty(n_edges, np.uint32)
    tie_keys = np.empty(n_edges, np.int64)
    offsets, sides, least = np.zeros(len(degrees) + 2, np.int64), np.empty(3, np.int64), np.empty(3)
    for e in range(n_edges):
        for rank in range(3):
            least[rank], sides[rank] = np.inf, 0
        for k in range(edges.starts[e], edges.starts[e + 1] if stratify else 0):
            side = edges.pins[k] + shift * (k >= edges.tail_ends[e])
            degree = degrees[side]
            for rank in range(3):
                if degree < least[rank]:
                    least[rank], sides[rank], degree, side = degree, side, least[rank], sides[rank]
        strata[e], tie_keys[e] = sides[0], sides[1] * len(degrees) + sides[2]
        offsets[sides[0] + 1] += 1
    for side in range(1, len(offsets)):
        offsets[side] += offsets[side - 1]
    for e in range(n_edges):
        order[offsets[strata[e]]] = e
        offsets[strata[e]] += 1
    keys, start = np.empty(n_edges, np.int64), 0
    for stop in offsets:
        stratum = order[start:stop]
        shuffle(stream, stratum)
        for i in range(len(stratum)):
            keys[i] = tie_keys[stratum[i]]
        sort_pairs(keys, stratum, len(stratum))
        start = int(stop)
    return order


@jit
def systematic_sample(inclusion: Floats, order: Indices, stream: Array) -> Indices:
    """Draw a systematic sample with these inclusion probabilities, and return it in ascending order.

    With one uniform U, an edge is kept if ``floor(U + cumsum(inclusion[order]))`` steps up at it.
    """
    total, n_fractional, n_kept = 0.0, 0, 0
    for probability in inclusion:
        n_kept += probability >= 1
        n_fractional += 0 < probability < 1
        total += probability if probability < 1 else 0.0
    running_sum, kept = uniform(stream), np.zeros(len(inclusion), np.bool_)
    # If the probabilities sum to an integer, exactly that many edges are kept despite rounding.
    n_wanted = int(total + (0.5 if abs(total - round(total)) < 1e-9 * total else running_sum))
    out = np.empty(n_kept + n_wanted, np.int64)
    for e in order:
        if 0 < inclusion[e] < 1:
            running_sum += inclusion[e]
            if n_wanted > 0 and (running_sum >= 1 or n_wanted == n_fractional):
                kept[e], running_sum, n_wanted = True, running_sum - 1, n_wanted - 1
            n_fractional -= 1
    n_kept = 0
    for e in range(len(inclusion)):
        if kept[e] or inclusion[e] >= 1:
            out[n_kept] = e
            n_kept += 1
    return out


@jit
def in_out_degrees(edges: Edges, weights: Floats, directed: bool) -> Floats:
    """The weighted out-degrees, followed if `directed` by the in-degrees."""
    n, out = edges.n_vertices, np.zeros(edges.n_vertices * (1 + directed))
    for e in range(len(weights)):
        weight = weights[e]
        for k in range(np.uint64(edges.starts[e]), np.uint64(edges.tail_ends[e])):
            out[edges.pins[k]] += weight
        if directed:
            for k in range(np.uint64(edges.head_starts[e]), np.uint64(edges.starts[e + 1])):
                out[n + edges.pins[k]] += weight
    return out


@jit
def calibration_step(edges: Edges, errors: Array, free: Array, weights: Floats) -> None:
    """Multiply each `free` weight by about ``exp(mean(errors))`` over its pins, as in raking.

    The result stays within a factor of 4 of the weight in `edges`.
    """
    n = edges.n_vertices
    for e in range(len(weights)):
        if free[e]:
            total, count = 0.0, edges.tail_ends[e] - edges.starts[e]
            for k in range(np.uint64(edges.starts[e]), np.uint64(edges.tail_ends[e])):
                total += errors[edges.pins[k]]
            if len(errors) > n:
                count += edges.starts[e + 1] - edges.head_starts[e]
                for k in range(np.uint64(edges.head_starts[e]), np.uint64(edges.starts[e + 1])):
                    total += errors[n + edges.pins[k]]
            updated = weights[e] * (2 * count + total) / (2 * count - total)  # the Padé approximant of exp
            weights[e] = min(max(updated, edges.weights[e] / 4), edges.weights[e] * 4)
