"""Searching for a vector on which two weightings of the same edges differ most.

`deltas` are the second weights less the edges' own. The objective is the ratio
``sum(deltas * f(x)^2) / sum(weights * f(x)^2)``, whose largest magnitude is the distortion.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._types import Array, Floats, Indices


@jit.helper
def _ratio(delta: float, energy: float) -> float:
    return delta / energy if energy > 0 or delta != 0 else -np.inf


@jit
def block_cuts(edges: Edges, deltas: Floats, blocks: Indices) -> Floats:
    """The cuts of a partition. Row 2 b sums the weights and the deltas of the edges that leave block b.

    Row 2 b + 1 does the same for the edges that enter it.
    """
    out, seen = np.zeros((2 * len(blocks), 2)), np.zeros(2 * len(blocks), np.int64)
    for e in range(len(deltas)):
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
                    out[2 * block + side, 1] += deltas[e]
            near, far = far, near
    return out


@jit
def best_flip(edges: Edges, deltas: Floats, inside: Array) -> tuple[float, int]:
    """Return the ratio of a set's cuts, and the vertex whose flip would give the highest ratio."""
    n, starts, head_starts, tail_ends, pins, weights, _, _ = edges
    gains, cut, delta = np.zeros((n, 2)), 0.0, 0.0
    for e in range(len(deltas)):
        n_tails_in = n_heads_out = 0
        for k in range(np.uint64(starts[e]), np.uint64(tail_ends[e])):
            n_tails_in += inside[pins[k]]
        for k in range(np.uint64(head_starts[e]), np.uint64(starts[e + 1])):
            n_heads_out += 1 - inside[pins[k]]
        is_cut = int(n_tails_in > 0 and n_heads_out > 0)
        cut, delta = cut + is_cut * weights[e], delta + is_cut * deltas[e]
        for k in range(starts[e], starts[e + 1] if min(n_tails_in, n_heads_out) < 2 else 0):
            step = 1 - 2 * inside[pins[k]]
            tails = n_tails_in + step * (k < tail_ends[e])
            heads = n_heads_out - step * (k >= head_starts[e])
            cut_change = int(tails > 0 and heads > 0) - is_cut
            gains[pins[k], 0] += cut_change * weights[e]
            gains[pins[k], 1] += cut_change * deltas[e]
    best, vertex = -np.inf, 0
    for v in range(len(inside)):
        if cut + gains[v, 0] > 1e-12 * cut and (delta + gains[v, 1]) / (cut + gains[v, 0]) > best:
            best, vertex = (delta + gains[v, 1]) / (cut + gains[v, 0]), v
    return _ratio(delta, cut), vertex


class AscentState(NamedTuple):
    """`best` is the best x so far, with its ratio as one more entry."""

    x: Floats
    velocity: Floats
    best: Floats


@jit
def subgradient_ascent(
    edges: Edges, deltas: Floats, degrees: Floats, state: AscentState, lengths: Floats, first: int, last: int
) -> None:
    """Raise the ratio by normalised subgradient steps with momentum.

    The direction is ``(grad(delta energy) - ratio * grad(energy)) / degrees``. `lengths` are the step lengths
    in the degree-weighted norm, for an energy of 1.
    """
    n, starts, head_starts, tail_ends, pins, weights, _, _ = edges
    x, velocity, best = state
    for step in range(first, last):
        gradients, energy, delta = np.zeros((n, 2)), 0.0, 0.0
        for e in range(len(deltas)):
            top, bottom, high, low = -np.inf, np.inf, pins[0], pins[0]
            for k in range(np.uint64(starts[e]), np.uint64(tail_ends[e])):
                v = pins[k]
                top, high = (x[v], v) if x[v] > top else (top, high)
            for k in range(np.uint64(head_starts[e]), np.uint64(starts[e + 1])):
                v = pins[k]
                bottom, low = (x[v], v) if x[v] < bottom else (bottom, low)
            drop = max(top - bottom, 0.0)
            current, delta_current = weights[e] * drop, deltas[e] * drop
            energy, delta = energy + current * drop, delta + delta_current * drop
            gradients[high, 0] += current
            gradients[high, 1] += delta_current
            gradients[low, 0] -= current
            gradients[low, 1] -= delta_current
        ratio, square = _ratio(delta, energy), 0.0
        if ratio > best[n]:
            best[n] = ratio
            for v in range(n):
                best[v] = x[v]
        for v in range(n):
            gradients[v, 0] = (gradients[v, 1] - ratio * gradients[v, 0]) / degrees[v]
            square += degrees[v] * gradients[v, 0] ** 2
        if not 0 < square < np.inf:
            return
        for v in range(n):
            velocity[v] = 0.7 * velocity[v] + lengths[step] * math.sqrt(energy / square) * gradients[v, 0]
            x[v] += velocity[v]


@jit
def clique_products(edges: Edges, deltas: Floats, x: Floats) -> Floats:
    """Multiply x by the clique Laplacians of the weights and of the deltas.

    An edge of size r gives each of its pairs the weight ``w / (r - 1)``.
    """
    pins, out = edges.pins, np.zeros((len(x), 2))
    for e in range(len(deltas)):
        start, stop, total = np.uint64(edges.starts[e]), np.uint64(edges.starts[e + 1]), 0.0
        size, origin = float(stop - start), x[pins[start]]
        for k in range(start, stop):
            total += x[pins[k]] - origin
        weight, delta = edges.weights[e] / (size - 1), deltas[e] / (size - 1)
        for k in range(start, stop):
            product = size * (x[pins[k]] - origin) - total
            out[pins[k], 0] += weight * product
            out[pins[k], 1] += delta * product
    return out
