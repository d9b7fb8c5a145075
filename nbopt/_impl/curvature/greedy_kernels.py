"""Lazy greedy: a heap of old gains, which submodularity makes upper bounds on the present ones."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.curvature.limits_kernels import Room
from nbopt._impl.submodular.point_kernels import tallied
from nbopt._types import Array, Floats, Indices

# `growth` is the most by which a gain has risen, which submodularity forbids.
_RECORD = np.dtype([("size", np.int64), ("n_seen", np.int64), ("n_picks", np.int64), ("growth", np.float64)])


class Queue(NamedTuple):
    """The candidates in a heap by gain over price, and what has been picked from it."""

    items: Indices
    keys: Floats
    prices: Floats
    first_gains: Floats  # of each item, before any pick
    gains: Floats  # when it was last looked at
    ages: Indices  # the number of picks at that time
    picks: Indices
    record: Array


@jit
def new_queue(items: Indices, prices: Floats) -> Queue:
    """Start a queue, which takes over the array of candidate `items`."""
    size, n, record = len(items), len(prices), np.zeros(1, _RECORD)
    record[0]["size"] = size
    ages, picks = np.zeros(n, np.int64), np.zeros(size, np.int64)
    return Queue(items, np.zeros(size), prices, np.zeros(n), np.zeros(n), ages, picks, record)


@jit.generic
def pick_lazily(
    objective: Any,
    state: Any,
    x: Indices,
    room: Room,
    queue: Queue,
    least: float,
    n_steps: int,
    tally: Indices,
) -> bool:
    """Pick items that gain more than `least`, with at most `n_steps` calls. Return whether that is done.

    Among equal keys the first item wins, as in plain greedy.
    """
    objective, state, room, queue = borrowed(objective), borrowed(state), borrowed(room), borrowed(queue)
    record = queue.record[0]
    for _ in range(n_steps):
        size, n_picks = record["size"], record["n_picks"]
        if size == 0 or room.is_full():
            return True
        is_new = record["n_seen"] < size
        place = record["n_seen"] if is_new else 0
        e = queue.items[place]
        if is_new or (queue.ages[e] < n_picks and room.fits(e)):
            gain = tallied(objective.gain(state, e, x[e], x[e] + 1), e, tally)
            if is_new:
                queue.first_gains[e] = queue.gains[e] = gain
            record["growth"] = max(record["growth"], gain - queue.gains[e])
            queue.gains[e], queue.ages[e], queue.keys[place] = gain, n_picks, gain / queue.prices[e]
            record["n_seen"] += is_new
            first = 0 if not is_new else size // 2 if place == size - 1 else -1
        else:
            if room.fits(e):
                if queue.gains[e] <= least:
                    return True
                objective.move(state, e, x[e], x[e] + 1)
                room.take(e, 1)
                x[e], queue.picks[n_picks], record["n_picks"] = 1, e, n_picks + 1
            size = record["size"] = size - 1
            queue.items[0], queue.keys[0], first = queue.items[size], queue.keys[size], 0
        for top in range(first, -1, -1):  # the whole heap, once every item has been seen
            _sink(queue.keys, queue.items, size, top)
    return False


@jit.inline
def _sink(keys: Floats, items: Indices, size: int, place: int) -> None:
    key, item = keys[place], items[place]
    while 2 * place + 1 < size:
        child, other = 2 * place + 1, min(2 * place + 2, size - 1)
        child += (keys[other] > keys[child]) | ((keys[other] == keys[child]) & (items[other] < items[child]))
        if key > keys[child] or (key == keys[child] and item < items[child]):
            break
        keys[place], items[place], place = keys[child], items[child], child
    keys[place], items[place] = key, item
