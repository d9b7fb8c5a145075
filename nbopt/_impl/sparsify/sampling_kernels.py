"""From scores to probabilities, from those to a sample, and from its weights to better ones."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._numeric.random_streams import shuffle, uniform
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices


@jit
def probabilities(scores: Floats, budget: int) -> Floats:
    """Return ``min(1, t * scores)``, adding up to `budget` if enough are positive. Infinite scores get 1."""
    limit, out = np.inf, np.empty(len(scores))
    while True:  # each round lowers the score from which an edge is certain
        n_left, n_open, largest, total = budget, 0, 0.0, 0.0
        for score in scores:
            n_left -= score >= limit
            n_open += 0 < score < limit
            largest = max(largest, score if score < limit else 0.0)
        if n_left <= 0 or n_open <= n_left:
            for e in range(len(out)):
                out[e] = scores[e] >= limit or (scores[e] > 0 and n_left > 0)
            return out
        for score in scores:
            total += score / largest if score < limit else 0.0
        if total >= n_left:
            for e in range(len(out)):
                out[e] = 1.0 if scores[e] >= limit else scores[e] / largest * (n_left / total)
            return out
        limit = largest * (total / n_left)


@jit
def shuffled(edges: Edges, degrees: Floats, stratify: bool, stream: Array) -> Indices:
    """A random order of the edges, sorted if `stratify` by the three pins of least degree in each."""
    n_edges, shift = len(edges.weights), len(degrees) - edges.n_vertices
    order = np.empty(n_edges, np.int64)
    strata = np.empty(n_edges, np.uint32)
    ties = np.empty(n_edges, np.int64)
    places, sides, least = np.zeros(len(degrees) + 2, np.int64), np.empty(3, np.int64), np.empty(3)
    for e in range(n_edges):
        for rank in range(3):
            least[rank], sides[rank] = np.inf, 0
        for k in range(edges.starts[e], edges.starts[e + 1] if stratify else 0):
            side = edges.pins[k] + shift * (k >= edges.tail_ends[e])
            degree = degrees[side]
            for rank in range(3):
                if degree < least[rank]:
                    least[rank], sides[rank], degree, side = degree, side, least[rank], sides[rank]
        strata[e], ties[e] = sides[0], sides[1] * len(degrees) + sides[2]
        places[sides[0] + 1] += 1
    for side in range(1, len(places)):
        places[side] += places[side - 1]
    for e in range(n_edges):
        order[places[strata[e]]] = e
        places[strata[e]] += 1
    keys, start = np.empty(n_edges, np.int64), 0
    for stop in places:
        stratum = order[start:stop]
        shuffle(stream, stratum)
        for i in range(len(stratum)):
            keys[i] = ties[stratum[i]]
        sort_pairs(keys, stratum, len(stratum))
        start = int(stop)
    return order


@jit
def systematic(chances: Floats, order: Indices, stream: Array) -> Indices:
    """Keep an edge whenever the running sum of the chances, from a random start, passes a whole number."""
    total, n_open, n_kept = 0.0, 0, 0
    for chance in chances:
        n_kept += chance >= 1
        n_open += 0 < chance < 1
        total += chance if chance < 1 else 0.0
    level, kept = uniform(stream), np.zeros(len(chances), np.bool_)
    # A whole sum must give just so many edges, whatever the rounding.
    n_wanted = int(total + (0.5 if abs(total - round(total)) < 1e-9 * total else level))
    out = np.empty(n_kept + n_wanted, np.int64)
    for e in order:
        if 0 < chances[e] < 1:
            level += chances[e]
            if n_wanted > 0 and (level >= 1 or n_wanted == n_open):
                kept[e], level, n_wanted = True, level - 1, n_wanted - 1
            n_open -= 1
    n_kept = 0
    for e in range(len(chances)):
        if kept[e] or chances[e] >= 1:
            out[n_kept] = e
            n_kept += 1
    return out


@jit
def side_degrees(edges: Edges, weights: Floats, directed: bool) -> Floats:
    """The weight of the edges with each vertex for a tail, and then if `directed` for a head."""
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
def rescale(edges: Edges, errors: Array, free: Array, weights: Floats) -> None:
    """Move each `free` weight by the mean of its pins' errors, within a factor of 4 of the edge's own."""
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
            moved = weights[e] * (2 * count + total) / (2 * count - total)  # about exp(mean)
            weights[e] = min(max(moved, edges.weights[e] / 4), edges.weights[e] * 4)
