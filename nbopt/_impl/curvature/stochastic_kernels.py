"""Stochastic greedy, by Mirzasoleiman, Badanidiyuru, Karbasi, Vondrak and Krause, with lazy gains."""

from typing import Any

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.greedy_kernels import LazyHeap
from nbopt._impl.submodular.point_kernels import count_gain
from nbopt._numeric.random_streams import below
from nbopt._types import Array, Indices


@jit.generic
def stochastic_greedy_steps(
    objective: Any,
    state: Any,
    x: Indices,
    heap: LazyHeap,
    sample_size: int,
    n_steps: int,
    stream: Array,
    counters: Indices,
) -> None:
    """Make picks, each the best of a fresh sample of the candidates, which `heap` holds in no order.

    A sampled item is skipped if its last gain is below the best so far. That is infinite until it has one.
    """
    objective, state, heap = borrowed(objective), borrowed(state), borrowed(heap)
    record, items = heap.record[0], heap.items
    for _ in range(n_steps):
        size, n_picks = record["size"], record["n_picks"]
        best, best_gain = 0, -np.inf
        for position in range(min(sample_size, size)):
            other = position + below(stream, size - position)
            items[position], items[other] = items[other], items[position]
            e = items[position]
            if heap.gains[e] > best_gain:
                gain = count_gain(objective.gain(state, e, x[e], x[e] + 1), e, counters)
                record["growth"] = max(record["growth"], gain - heap.gains[e])
                heap.gains[e], heap.timestamps[e] = gain, n_picks
                if gain > best_gain:
                    best, best_gain = position, gain
        e = items[best]
        objective.move(state, e, x[e], x[e] + 1)
        x[e], heap.picks[n_picks], items[best] = 1, e, items[size - 1]
        record["size"], record["n_picks"] = size - 1, n_picks + 1
