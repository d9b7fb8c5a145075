"""Searching for a vector on which two weightings of the same edges differ most.

`changes` are the second weights less the edges' own. The ratio is their energy over the edges' own.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Array, Floats, Indices


@jit.helper
def _ratio(change: float, energy: float) -> float:
    return change / energy if energy > 0 or change != 0 else -np.inf


@jit
def block_cuts(edges: Edges, changes: Floats, blocks: Indices) -> Floats:
    """Row 2 b has the weight and the change that leave block b, and the next row those that enter it."""
    out, seen = np.zeros((2 * len(blocks), 2)), np.zeros(2 * len(blocks), np.int64)
    for e in range(len(changes)):
        near, far = (edges.starts[e], edges.tail_ends[e]), (edges.head_starts[e], edges.starts[e + 1])
        for side in range(2):
            only = blocks[edges.pins[far[0]]]
            for k in range(far[0], far[1]):
                only = only if blocks[edges.pins[k]] == only else -1
            for k in range(near[0], near[1]):
                block = blocks[edges.pins[k]]
                if block != only and seen[2 * block + side] <= e:
                    seen[2 * block + side] = e + 1
                    out[2 * block + side, 0] += edges.weights[e]
                    out[2 * block + side, 1] += changes[e]
            near, far = far, near
    return out


@jit
def best_flip(edges: Edges, changes: Floats, inside: Array) -> tuple[float, int]:
    """Return a set's ratio, and the vertex whose move promises the highest."""
    n, starts, head_starts, tail_ends, pins, weights, _, _ = edges
    gains, cut, change = np.zeros((n, 2)), 0.0, 0.0
    for e in range(len(changes)):
        n_tails_in = n_heads_out = 0
        for k in range(np.uint64(starts[e]), np.uint64(tail_ends[e])):
            n_tails_in += inside[pins[k]]
        for k in range(np.uint64(head_starts[e]), np.uint64(starts[e + 1])):
            n_heads_out += 1 - inside[pins[k]]
        is_cut = int(n_tails_in > 0 and n_heads_out > 0)
        cut, change = cut + is_cut * weights[e], change + is_cut * changes[e]
        for k in range(starts[e], starts[e + 1] if min(n_tails_in, n_heads_out) < 2 else 0):
            step = 1 - 2 * inside[pins[k]]
            tails = n_tails_in + step * (k < tail_ends[e])
            heads = n_heads_out - step * (k >= head_starts[e])
            rise = int(tails > 0 and heads > 0) - is_cut
            gains[pins[k], 0] += rise * weights[e]
            gains[pins[k], 1] += rise * changes[e]
    best, vertex = -np.inf, 0
    for v in range(len(inside)):
        if cut + gains[v, 0] > 1e-12 * cut and (change + gains[v, 1]) / (cut + gains[v, 0]) > best:
            best, vertex = (change + gains[v, 1]) / (cut + gains[v, 0]), v
    return _ratio(change, cut), vertex


class Climb(NamedTuple):
    """`best` is the best x so far, with its ratio as one more entry."""

    x: Floats
    velocity: Floats
    best: Floats


@jit
def climb(
    edges: Edges, changes: Floats, degrees: Floats, state: Climb, lengths: Floats, first: int, last: int
) -> None:
    """Take subgradient steps with momentum. `lengths` are in the degrees' norm, for an energy of 1."""
    n, starts, head_starts, tail_ends, pins, weights, _, _ = edges
    x, velocity, best = state
    for step in range(first, last):
        slopes, energy, change = np.zeros((n, 2)), 0.0, 0.0
        for e in range(len(changes)):
            top, bottom, high, low = -np.inf, np.inf, pins[0], pins[0]
            for k in range(np.uint64(starts[e]), np.uint64(tail_ends[e])):
                v = pins[k]
                top, high = (x[v], v) if x[v] > top else (top, high)
            for k in range(np.uint64(head_starts[e]), np.uint64(starts[e + 1])):
                v = pins[k]
                bottom, low = (x[v], v) if x[v] < bottom else (bottom, low)
            drop = max(top - bottom, 0.0)
            current, extra = weights[e] * drop, changes[e] * drop
            energy, change = energy + current * drop, change + extra * drop
            slopes[high, 0] += current
            slopes[high, 1] += extra
            slopes[low, 0] -= current
            slopes[low, 1] -= extra
        ratio, square = _ratio(change, energy), 0.0
        if ratio > best[n]:
            best[n] = ratio
            for v in range(n):
                best[v] = x[v]
        for v in range(n):
            slopes[v, 0] = (slopes[v, 1] - ratio * slopes[v, 0]) / degrees[v]
            square += degrees[v] * slopes[v, 0] ** 2
        if not 0 < square < np.inf:
            return
        for v in range(n):
            velocity[v] = 0.7 * velocity[v] + lengths[step] * math.sqrt(energy / square) * slopes[v, 0]
            x[v] += velocity[v]


@jit
def clique_products(edges: Edges, changes: Floats, x: Floats) -> Floats:
    """Multiply x by the Laplacians of the weights and the changes, spread over pairs as ``w / (r - 1)``."""
    pins, out = edges.pins, np.zeros((len(x), 2))
    for e in range(len(changes)):
        start, stop, total = np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1]), 0.0
        size, origin = float(stop - start), x[pins[start]]
        for k in range(start, stop):
            total += x[pins[k]] - origin
        weight, change = edges.weights[e] / (size - 1), changes[e] / (size - 1)
        for k in range(start, stop):
            pull = size * (x[pins[k]] - origin) - total
            out[pins[k], 0] += weight * pull
            out[pins[k], 1] += change * pull
    return out
