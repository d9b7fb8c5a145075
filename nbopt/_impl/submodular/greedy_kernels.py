"""Minoux's lazy greedy. By submodularity, an item's earlier gain is an upper bound on its present one."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.point_kernels import count_gain
from nbopt._types import Array, Floats, Indices

# `growth` is the most by which a gain has risen, which submodularity forbids.
_RECORD = np.dtype([("size", np.int64), ("n_seen", np.int64), ("n_picks", np.int64), ("growth", np.float64)])


class LazyHeap(NamedTuple):
    """The candidates in a max-heap by ``gain / denominator``, and the items picked from it so far."""

    items: Indices
    keys: Floats
    denominators: Floats
    first_gains: Floats  # of each item, before any pick
    gains: Floats  # as last evaluated
    timestamps: Indices  # the number of picks at that time
    picks: Indices
    record: Array


@jit
def new_heap(items: Indices, denominators: Floats) -> LazyHeap:
    """Start a heap, which takes ownership of the array of candidate `items`."""
    size, n, record = len(items), len(denominators), np.zeros(1, _RECORD)
    record[0]["size"] = size
    timestamps, picks = np.zeros(n, np.int64), np.zeros(size, np.int64)
    return LazyHeap(items, np.zeros(size), denominators, np.zeros(n), np.zeros(n), timestamps, picks, record)


@jit.generic
def lazy_greedy_steps(
    objective: Any,
    state: Any,
    x: Indices,
    remaining: Remaining,
    heap: LazyHeap,
    min_gain: float,
    n_steps: int,
    counters: Indices,
) -> bool:
    """Pick items that gain more than `min_gain`, in at most `n_steps` steps. Return whether it is done.

    Each pick maximises ``(f(S + e) - f(S)) / denominators[e]`` over the items that fit. The top of the heap
    is picked if its gain is up to date, and is otherwise evaluated again. Among equal keys the first item
    wins, as in plain greedy.
    """
    objective = borrowed(objective)
    state = borrowed(state)
    remaining = borrowed(remaining)
    heap = borrowed(heap)
    record = heap.record[0]
    for _ in range(n_steps):
        size, n_picks = record["size"], record["n_picks"]
        if size == 0 or remaining.is_full():
            return True
        is_new = record["n_seen"] < size
        position = record["n_seen"] if is_new else 0
        e = heap.items[position]
        if is_new or (heap.timestamps[e] < n_picks and remaining.fits(e)):
            gain = count_gain(objective.gain(state, e, x[e], x[e] + 1), e, counters)
            if is_new:
                heap.first_gains[e] = heap.gains[e] = gain
            record["growth"] = max(record["growth"], gain - heap.gains[e])
            heap.gains[e], heap.timestamps[e], heap.keys[position] = (
                gain,
                n_picks,
                gain / heap.denominators[e],
            )
            record["n_seen"] += is_new
            first = 0 if not is_new else size // 2 if position == size - 1 else -1
        else:
            if remaining.fits(e):
                if heap.gains[e] <= min_gain:
                    return True
                objective.move(state, e, x[e], x[e] + 1)
                remaining.take(e, 1)
                x[e], heap.picks[n_picks], record["n_picks"] = 1, e, n_picks + 1
            size = record["size"] = size - 1
            heap.items[0], heap.keys[0], first = heap.items[size], heap.keys[size], 0
        for top in range(first, -1, -1):  # heapify, once every item has its first gain
            _sift_down(heap.keys, heap.items, size, top)
    return False


@jit.inline
def _sift_down(keys: Floats, items: Indices, size: int, position: int) -> None:
    key, item = keys[position], items[position]
    while 2 * position + 1 < size:
        child, other = 2 * position + 1, min(2 * position + 2, size - 1)
        child += (keys[other] > keys[child]) | ((keys[other] == keys[child]) & (items[other] < items[child]))
        if key > keys[child] or (key == keys[child] and item < items[child]):
            break
        keys[position], items[position], position = keys[child], items[child], child
    keys[position], items[position] = key, item
