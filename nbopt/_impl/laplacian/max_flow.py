"""Minimum cuts in digraphs."""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.laplacian.max_flow_kernels import Residual, block_one_level
from nbopt._numeric.csr import starts_of
from nbopt._types import Array, Floats, Indices


def source_side(
    n_nodes: int, tails: Indices, heads: Indices, capacities: Floats, source: int, sink: int
) -> Array:
    """Return the smallest source side of a minimum cut, as a mask. Every path must have a finite capacity."""
    ends = np.concatenate([tails, heads], dtype=np.int64)
    order, places = np.argsort(ends, kind="stable"), np.empty(len(ends), np.int64)
    places[order] = np.arange(len(ends))
    graph = Residual(
        starts_of(np.bincount(ends, minlength=n_nodes)),
        np.roll(ends, len(tails))[order],
        np.roll(places, len(tails))[order],
        np.concatenate([capacities, np.zeros(len(tails))])[order],
    )
    levels = np.empty(n_nodes, np.int64)
    while block_one_level(graph, source, sink, levels):
        checkpoint()
    return levels >= 0
