"""An edge's proximal step: the z that minimises ``w f(z)^2 / 2 + sum(penalty * (z - values)^2) / 2``."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import ARC, CARDINALITY, Edges, max_edge_size
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Floats, Indices


class IsotonicBlocks(NamedTuple):
    """A cardinality edge's pins in descending `order`, pooled into blocks that share one value of z.

    Block i is ``ends[i]:ends[i + 1]``. `values` and `gains` hold the sums over each block.
    """

    order: Indices
    keys: Floats
    ends: Indices
    values: Floats
    gains: Floats


@jit.helper
def new_blocks(size: int) -> IsotonicBlocks:
    return IsotonicBlocks(
        np.empty(size, np.int64), np.empty(size), np.zeros(size + 1, np.int64), np.empty(size), np.empty(size)
    )


@jit.inline
def arc_prox(
    values: Floats, penalty: Floats, bounds: tuple[Any, ...], weight: float, levels: tuple[float, ...]
) -> tuple[float, float, float]:
    """Return a hyperarc's current, and the levels to which z clips its tails and its heads.

    Let the clipped tails and heads have the total penalties A and B, and the weighted mean values s and t.
    The current is ``c = (s - t) / (1 / w + 1 / A + 1 / B)``, and the levels are ``s - c / A`` and
    ``t + c / B``. Any choice of clipped pins gives at most the true current, and clipping at its levels gives
    a better choice, so the first round that gains nothing is the last.

    `bounds` are where the heads start, the tails end and the heads end. `levels` are the largest tail, the
    smallest head, and first guesses of the two levels.
    """
    (head_start, tail_end, size), (top, bottom, high, low), current = bounds, levels, -1.0
    while True:
        high, low = min(high, top), max(low, bottom)
        tail_mass = tail_sum = head_mass = head_sum = 0.0
        for i in range(np.uint64(tail_end)):
            mass = penalty[i] if values[i] >= high else 0.0
            tail_mass += mass
            tail_sum += mass * (top - values[i])
        for i in range(np.uint64(head_start), np.uint64(size)):
            mass = penalty[i] if values[i] <= low else 0.0
            head_mass += mass
            head_sum += mass * (values[i] - bottom)
        tail_inverse, head_inverse = 1 / tail_mass, 1 / head_mass
        drop = top - bottom - tail_sum * tail_inverse - head_sum * head_inverse
        candidate = max(drop, 0.0) * weight / (1 + weight * (tail_inverse + head_inverse))
        if not candidate > current:
            return current, high, low
        current, high, low = candidate, top, bottom
        if candidate > 0:
            high = top - (tail_sum + candidate) * tail_inverse
            low = bottom + (head_sum + candidate) * head_inverse


@jit.helper
def cardinality_prox(
    values: Floats, gains: Floats, penalty_ratio: float, blocks: IsotonicBlocks
) -> tuple[float, int]:
    """Solve a cardinality edge's step by pooling adjacent violators. Return t and the number of blocks.

    With the values in descending order, z(t) is the decreasing isotonic regression of ``values - t * gains``,
    and t solves ``penalty_ratio * t = gains @ z(t)``. `penalty_ratio` is the penalty over the weight, and the
    current is ``penalty * t``. Blocks only merge as t rises, so Newton's method reaches the root from below.
    """
    order, keys, ends, value_sums, gain_sums = blocks
    n_blocks, t = len(gains), 0.0
    for i in range(n_blocks):
        keys[i], order[i] = -values[i], i
    sort_pairs(keys, order, n_blocks)
    for i in range(n_blocks):
        ends[i + 1], value_sums[i], gain_sums[i] = i + 1, keys[0] - keys[i], gains[i]
    while True:
        count = 0
        for block in range(n_blocks):
            ends[count + 1] = ends[block + 1]
            value_sums[count] = value_sums[block]
            gain_sums[count] = gain_sums[block]
            while count and block_value(blocks, count, t) >= block_value(blocks, count - 1, t):
                count -= 1
                ends[count + 1] = ends[count + 2]
                value_sums[count] += value_sums[count + 1]
                gain_sums[count] += gain_sums[count + 1]
            count += 1
        if count == 1 or (t > 0 and count == n_blocks):
            return t, count
        n_blocks, product, square = count, 0.0, penalty_ratio
        for block in range(n_blocks):
            product += gain_sums[block] * value_sums[block] / (ends[block + 1] - ends[block])
            square += gain_sums[block] ** 2 / (ends[block + 1] - ends[block])
        t = product / square
        if not t > 0:
            return 0.0, n_blocks


@jit.inline
def block_value(blocks: IsotonicBlocks, block: int, t: float) -> float:
    """A block's z, less the edge's largest value."""
    return (blocks.values[block] - t * blocks.gains[block]) / (blocks.ends[block + 1] - blocks.ends[block])


class GeneralizedHessian(NamedTuple):
    """What the Hessian of the edges' Moreau envelopes is built from.

    Pins that the proximal step ties at one value have the same entry in `representatives`. `slopes` has the
    derivative of the edge's extension along each pin, shared evenly among tied pins.
    """

    representatives: Indices
    slopes: Floats


@jit
def prox_all_edges(
    edges: Edges, x: Floats, flows: Floats, penalties: Floats, out: Dual, hessian: GeneralizedHessian
) -> None:
    """Take the proximal step z from ``c = x + flows / penalty`` on every edge but the oracles.

    `out` receives the flows ``penalty * (c - z)``, which are the gradients of the Moreau envelopes.
    """
    size = max_edge_size(edges)
    values, pin_penalties, blocks = np.empty(size), np.empty(size), new_blocks(size)
    for e in range(len(penalties)):
        start, size, penalty = edges.starts[e], edges.starts[e + 1] - edges.starts[e], penalties[e]
        head_start, tail_end = edges.head_starts[e] - start, edges.tail_ends[e] - start
        top, bottom = -np.inf, np.inf
        for i in range(size):
            values[i] = (x[edges.pins[start + i]] - x[edges.pins[start]]) + flows[start + i] / penalty
            pin_penalties[i], out.flows[start + i], hessian.slopes[start + i] = penalty, 0.0, 0.0
            hessian.representatives[start + i] = start + i
            top = max(top, values[i]) if i < tail_end else top
            bottom = min(bottom, values[i]) if i >= head_start else bottom
        out.currents[e] = 0.0
        if edges.kinds[e] == ARC and top > bottom:
            bounds, levels = (head_start, tail_end, size), (top, bottom, top, bottom)
            out.currents[e], high, low = arc_prox(values, pin_penalties, bounds, edges.weights[e], levels)
            for sign, level, first, last in ((1.0, high, 0, tail_end), (-1.0, low, head_start, size)):
                representative, count = -1, 0
                for i in range(first, last):
                    if sign * (values[i] - level) >= 0:
                        representative, count = start + i, count + 1
                for i in range(first, last):
                    if sign * (values[i] - level) >= 0:
                        out.flows[start + i] += penalty * (values[i] - level)
                        hessian.representatives[start + i] = representative
                        hessian.slopes[start + i] = sign / count
        elif edges.kinds[e] == CARDINALITY:
            t, n_blocks = cardinality_prox(
                values, edges.gains[start : start + size], penalty / edges.weights[e], blocks
            )
            out.currents[e] = penalty * t
            for block in range(n_blocks):
                for i in range(blocks.ends[block], blocks.ends[block + 1]):
                    k = start + blocks.order[i]
                    out.flows[k] = penalty * (blocks.keys[0] - blocks.keys[i] - block_value(blocks, block, t))
                    hessian.representatives[k] = start + blocks.order[blocks.ends[block]]
                    hessian.slopes[k] = blocks.gains[block] / (blocks.ends[block + 1] - blocks.ends[block])
