"""Dual block descent, after Li, He and Milenkovic: each edge in turn takes its proximal step."""

from typing import Any

import numba
import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, Edges, largest_size
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.prox_kernels import Pools, clip, level_of, new_pools, pool
from nbopt._numeric.random_streams import shuffle
from nbopt._types import Array, Floats

# Edges are shuffled in runs, so that their arrays still stream through the cache.
_MOST_RUNS = 4096
# A step of up to twice the exact one still raises the dual. This one saves a quarter of the sweeps.
_OVERSHOOT = 1.5


@jit
def sweep(edges: Edges, a: Floats, x: Floats, dual: Dual, n_sweeps: int, stream: Array) -> None:
    """It keeps ``a x = b - flows`` at every vertex."""
    size, n_edges = largest_size(edges), len(edges.weights)
    scratch, runs = (np.empty(size), np.empty(size), new_pools(size)), np.arange(min(n_edges, _MOST_RUNS))
    for _ in range(n_sweeps):
        shuffle(stream, runs)
        for place in range(len(runs)):
            run = int(runs[place])
            first, last = run * n_edges // len(runs), (run + 1) * n_edges // len(runs)
            _visit(borrowed(edges), borrowed(a), borrowed(x), borrowed(dual), borrowed(scratch), first, last)


@jit.helper
def _visit(
    edges: Edges, a: Floats, x: Floats, dual: Dual, scratch: tuple[Any, ...], first: int, last: int
) -> None:
    (values, stiffness, pools), starts, pins, flows = scratch, edges.starts, edges.pins, dual.flows
    for e in range(np.uint64(first), np.uint64(last)):
        start, size = np.uint64(starts[e]), np.uint64(starts[e + np.uint64(1)] - starts[e])
        if edges.kinds[e] == CARDINALITY:
            _step_cardinality(edges, numba.int64(e), a, x, dual, values, pools)
            continue
        head_start, tail_end = np.uint64(edges.head_starts[e]) - start, np.uint64(edges.tail_ends[e]) - start
        top, bottom, high, low = -np.inf, np.inf, -np.inf, np.inf
        for i in range(size):
            own, stiffness[i] = x[pins[start + i]], _OVERSHOOT * a[pins[start + i]]
            values[i] = value = own + flows[start + i] / stiffness[i]
            if i < tail_end:
                top, high = max(top, value), max(high, own)
            if i >= head_start:
                bottom, low = min(bottom, value), min(low, own)
        if top > bottom:
            runs, ends = (head_start, tail_end, size), (top, bottom, high, low)
            dual.currents[e], high, low = clip(values, stiffness, runs, edges.weights[e], ends)
        elif dual.currents[e] > 0:
            dual.currents[e], high, low = 0.0, top, bottom
        else:
            continue
        for i in range(size):
            z = min(values[i], high) if i < tail_end else values[i]
            z = max(z, low) if i >= head_start else z
            flows[start + i] = stiffness[i] * (values[i] - z)
            x[pins[start + i]] += _OVERSHOOT * (z - x[pins[start + i]])


@jit.helper
def _step_cardinality(
    edges: Edges, e: int, a: Floats, x: Floats, dual: Dual, values: Floats, pools: Pools
) -> None:
    """Unequal stiffness would reorder the pins, so all get the least, which is a safe step."""
    start, stop, stiffness = edges.starts[e], edges.starts[e + 1], np.inf
    for k in range(start, stop):
        stiffness = min(stiffness, a[edges.pins[k]])
    for k in range(start, stop):
        values[k - start] = x[edges.pins[k]] + dual.flows[k] / stiffness
    t, n_runs = pool(values, edges.gains[start:stop], stiffness / edges.weights[e], pools)
    dual.currents[e] = stiffness * t
    for run in range(n_runs):
        for i in range(pools.ends[run], pools.ends[run + 1]):
            k = start + pools.order[i]
            flow = stiffness * (pools.keys[0] - pools.keys[i] - level_of(pools, run, t))
            x[edges.pins[k]] -= (flow - dual.flows[k]) / a[edges.pins[k]]
            dual.flows[k] = flow
