"""From scores to probabilities, from those to a sample, and from its weights to better ones."""

import math

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._hypergraph import Edges
from nbopt.kernels._random import shuffle, uniform
from nbopt.kernels._types import Array, Floats, Indices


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
    """A random order of the edges. If `stratify`, those with the same vertex of least degree are together."""
    n_edges = len(edges.weights)
    order, owners, places = (
        np.empty(n_edges, np.int64),
        np.zeros(n_edges, np.int64),
        np.zeros(2 * edges.n_vertices + 2, np.int64),
    )
    for e in range(n_edges):
        least = np.inf
        for k in range(edges.starts[e], edges.starts[e + 1] if stratify else 0):
            side = 2 * np.int64(edges.pins[k]) + (k >= edges.tail_ends[e])
            if degrees[side] < least:
                least, owners[e] = degrees[side], side
        places[owners[e] + 1] += 1
    for side in range(1, len(places)):
        places[side] += places[side - 1]
    for e in range(n_edges):
        order[places[owners[e]]] = e
        places[owners[e]] += 1
    for side in range(len(places) - 1):
        shuffle(stream, order[places[side - 1] if side else 0 : places[side]])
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
def side_degrees(edges: Edges, weights: Floats) -> Floats:
    """Entry 2 v is the weight of the edges with v for a tail, and the next of those with v for a head."""
    out = np.zeros(2 * edges.n_vertices)
    for e in range(len(weights)):
        for k in range(np.uint64(edges.starts[e]), np.uint64(edges.tail_ends[e])):
            out[2 * edges.pins[k]] += weights[e]
        for k in range(np.uint64(edges.head_starts[e]), np.uint64(edges.starts[e + 1])):
            out[2 * edges.pins[k] + 1] += weights[e]
    return out


@jit
def calibrate(edges: Edges, targets: Floats, free: Array, weights: Floats, n_rounds: int) -> None:
    """Move the `free` weights, within a factor of 4 of the edges' own, to bring the degrees to `targets`."""
    for _ in range(n_rounds):
        errors, worst = side_degrees(edges, weights), 0.0
        for side in range(len(errors)):
            errors[side] = max(1 - errors[side] / targets[side], -1.0) if targets[side] > 0 else 0.0
            worst = max(worst, abs(errors[side]))
        if worst < 0.01:
            return
        for e in range(len(weights)):
            if free[e]:
                total, start, stop = 0.0, edges.starts[e], edges.starts[e + 1]
                for k in range(np.uint64(start), np.uint64(edges.tail_ends[e])):
                    total += errors[2 * edges.pins[k]]
                for k in range(np.uint64(edges.head_starts[e]), np.uint64(stop)):
                    total += errors[2 * edges.pins[k] + 1]
                moved = weights[e] * math.exp(
                    total / (edges.tail_ends[e] - start + stop - edges.head_starts[e])
                )
                weights[e] = min(max(moved, edges.weights[e] / 4), edges.weights[e] * 4)
