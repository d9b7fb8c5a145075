"""Dual block coordinate descent, after Li, He and Milenkovic (2018). Each edge's flows are one block."""

from typing import Any

import numba
import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, Edges, max_edge_size
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.prox_kernels import (
    IsotonicBlocks,
    arc_prox,
    block_value,
    cardinality_prox,
    new_blocks,
)
from nbopt._numeric.random_streams import shuffle
from nbopt._types import Array, Floats

# Edges are shuffled in contiguous batches, so that their arrays still stream through the cache.
_MAX_BATCHES = 4096


@jit
def sweep(edges: Edges, a: Floats, x: Floats, dual: Dual, relaxation: float, stream: Array) -> None:
    """Update every edge's flows y, in a random order.

    With ``c = x + y / p`` on the edge's pins, z minimises ``w f(z)^2 / 2 + sum(p * (z - c)^2) / 2``, and the
    new flows are ``p * (c - z)``. The published step has the penalty ``p = a``, and hyperarcs here take
    `relaxation` times that. Any factor below 2 still raises the dual objective. Throughout, x is kept at
    ``(b - sum of flows) / a``.
    """
    size, n_edges = max_edge_size(edges), len(edges.weights)
    scratch = (np.empty(size), np.empty(size), new_blocks(size))
    batches = np.arange(min(n_edges, _MAX_BATCHES))
    shuffle(stream, batches)
    for position in range(len(batches)):
        batch = int(batches[position])
        bounds = batch * n_edges // len(batches), (batch + 1) * n_edges // len(batches)
        _update_edges(
            borrowed(edges), borrowed(a), borrowed(x), borrowed(dual), borrowed(scratch), bounds, relaxation
        )


@jit.helper
def _update_edges(
    edges: Edges,
    a: Floats,
    x: Floats,
    dual: Dual,
    scratch: tuple[Any, ...],
    batch: tuple[int, int],
    relaxation: float,
) -> None:
    (values, penalty, blocks), starts, pins, flows = scratch, edges.starts, edges.pins, dual.flows
    for e in range(np.uint64(batch[0]), np.uint64(batch[1])):
        start, size = np.uint64(starts[e]), np.uint64(starts[e + np.uint64(1)] - starts[e])
        if edges.kinds[e] == CARDINALITY:
            _update_cardinality_edge(edges, numba.int64(e), a, x, dual, values, blocks)
            continue
        head_start, tail_end = np.uint64(edges.head_starts[e]) - start, np.uint64(edges.tail_ends[e]) - start
        top, bottom, high, low = -np.inf, np.inf, -np.inf, np.inf
        for i in range(size):
            potential, penalty[i] = x[pins[start + i]], relaxation * a[pins[start + i]]
            values[i] = value = potential + flows[start + i] / penalty[i]
            if i < tail_end:
                top, high = max(top, value), max(high, potential)
            if i >= head_start:
                bottom, low = min(bottom, value), min(low, potential)
        if top > bottom:
            bounds, levels = (head_start, tail_end, size), (top, bottom, high, low)
            dual.currents[e], high, low = arc_prox(values, penalty, bounds, edges.weights[e], levels)
        else:
            dual.currents[e], high, low = 0.0, top, bottom
        for i in range(size):
            z = min(values[i], high) if i < tail_end else values[i]
            z = max(z, low) if i >= head_start else z
            flows[start + i] = penalty[i] * (values[i] - z)
            x[pins[start + i]] += relaxation * (z - x[pins[start + i]])


@jit.helper
def _update_cardinality_edge(
    edges: Edges, e: int, a: Floats, x: Floats, dual: Dual, values: Floats, blocks: IsotonicBlocks
) -> None:
    """Take the step of `sweep` with the least of the pins' `a` as the penalty of all.

    Unequal penalties would change the pins' order, on which the isotonic regression relies. The smaller
    penalty gives a shorter step, which is safe.
    """
    start, stop, penalty = edges.starts[e], edges.starts[e + 1], np.inf
    for k in range(start, stop):
        penalty = min(penalty, a[edges.pins[k]])
    for k in range(start, stop):
        values[k - start] = x[edges.pins[k]] + dual.flows[k] / penalty
    t, n_blocks = cardinality_prox(values, edges.gains[start:stop], penalty / edges.weights[e], blocks)
    dual.currents[e] = penalty * t
    for block in range(n_blocks):
        for i in range(blocks.ends[block], blocks.ends[block + 1]):
            k = start + blocks.order[i]
            flow = penalty * (blocks.keys[0] - blocks.keys[i] - block_value(blocks, block, t))
            x[edges.pins[k]] -= (flow - dual.flows[k]) / a[edges.pins[k]]
            dual.flows[k] = flow
