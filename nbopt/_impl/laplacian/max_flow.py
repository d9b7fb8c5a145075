"""Minimum cuts in digraphs."""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.laplacian.max_flow_kernels import ResidualGraph, push_blocking_flow
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Floats, Indices


def min_cut_source_side(
    n_nodes: int, tails: Indices, heads: Indices, capacities: Floats, source: int, sink: int
) -> Array:
    """Return the smallest source side of a minimum cut, as a mask. Every path must have a finite capacity."""
    ends = np.concatenate([tails, heads], dtype=np.int64)
    order, indices = np.argsort(ends, kind="stable"), np.empty(len(ends), np.int64)
    indices[order] = np.arange(len(ends))
    graph = ResidualGraph(
        starts_of(np.bincount(ends, minlength=n_nodes)),
        np.roll(ends, len(tails))[order],
        np.roll(indices, len(tails))[order],
        np.concatenate([capacities, np.zeros(len(tails))])[order],
    )
    levels = np.empty(n_nodes, np.int64)
    while push_blocking_flow(graph, source, sink, levels):
        checkpoint()
    return levels >= 0
