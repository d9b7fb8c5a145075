"""Labelling the items one by one: their gains, the offline rules and the relabelling sweep.

Labels run from 1, and label i has entry i - 1 of a vector of gains or probabilities.
"""

from typing import Any

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.point_kernels import NOISE, tallied
from nbopt._numeric.random_streams import pick
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

# What a pass has seen: the scale of the gains, and the first item whose gains the formulas do not allow.
WATCH = np.dtype([("scale", np.float64), ("refused", np.int64), ("least", np.float64), ("next", np.float64)])

_label_gains = jit.optional_method("label_gains")


@jit.helper
def new_watch() -> Array:
    watch = np.zeros(1, WATCH)
    watch[0]["refused"] = -1
    return watch


@jit.inline
def find_gains(objective: Any, state: Any, e: int, old: int, gains: Floats, tally: Indices) -> None:
    """Write the gain of each label for an item that has the label `old`."""
    if not _label_gains(objective, state, e, old, gains):
        for i in range(len(gains)):
            gains[i] = objective.gain(state, e, old, i + 1) if i + 1 != old else 0.0
    for i in range(len(gains)):
        gains[i] = tallied(gains[i], e, tally)


@jit.inline
def two_least(values: Floats) -> tuple[int, float]:
    """The place of the least value, and the least of the others."""
    place, second = 0, np.inf
    for i in range(1, len(values)):
        second = min(second, max(values[i], values[place]))
        place = i if values[i] < values[place] else place
    return place, second


@jit.inline
def largest(values: Floats) -> int:
    place = 0
    for i in range(1, len(values)):
        place = i if values[i] > values[place] else place
    return place


@jit.inline
def inspect(gains: Floats, e: int, value: float, monotone: bool, watch: Array) -> None:
    """Note an unlabelled item whose gains are negative: one of them if `monotone`, else the sum of two."""
    seen = watch[0]
    place, second = two_least(gains)
    seen["scale"] = max(seen["scale"], abs(value), gains[largest(gains)])
    if gains[place] + (0.0 if monotone else second) < -NOISE * seen["scale"] and seen["refused"] < 0:
        seen["refused"], seen["least"], seen["next"] = e, gains[place], second


@jit.helper
def offline_law(gains: Floats, monotone: bool, p: Floats, keys: Floats, order: Indices) -> None:
    """Write Iwata, Tanigawa and Yoshida's probabilities to `p`. The last two arrays are scratch."""
    k, top = len(gains), largest(gains)
    n_positive = 0
    for i in range(k):
        p[i] = 0.0
        if gains[i] > 0:
            keys[n_positive], order[n_positive] = -gains[i], i
            n_positive += 1
    if n_positive <= 1:
        p[top] = 1.0
    elif monotone or n_positive == 2:
        total = 0.0
        for i in order[:n_positive]:
            p[i] = (gains[i] / gains[top]) ** (k - 1 if monotone else 1)
            total += p[i]
        for i in range(k):
            p[i] /= total
    else:
        sort_pairs(keys, order, n_positive)
        for rank in range(n_positive):
            p[order[rank]] = 0.5 ** min(rank + 1, n_positive - 1)


@jit.generic
def label(
    objective: Any,
    state: Any,
    x: Indices,
    n_labels: int,
    monotone: bool,
    greedy: bool,
    value: float,
    start: int,
    stop: int,
    stream: Array,
    watch: Array,
    tally: Indices,
) -> float:
    """Label some items, by the largest gain or at random. Return the new `value`."""
    objective, state = borrowed(objective), borrowed(state)
    gains, p, keys = np.empty(n_labels), np.empty(n_labels), np.empty(n_labels)
    order = np.empty(n_labels, np.int64)
    for e in range(start, stop):
        find_gains(objective, state, e, x[e], gains, tally)
        inspect(gains, e, value, monotone, watch)
        if greedy:
            choice = largest(gains)
        else:
            offline_law(gains, monotone, p, keys, order)
            choice = pick(stream, p)
        objective.move(state, e, x[e], choice + 1)
        x[e] = choice + 1
        value += gains[choice]
    return value


@jit.generic
def relabel(
    objective: Any, state: Any, x: Indices, n_labels: int, least: float, start: int, stop: int, tally: Indices
) -> float:
    """Give some items their best labels, where that gains more than `least`. Return the gain."""
    objective, state = borrowed(objective), borrowed(state)
    gains, gained = np.empty(n_labels), 0.0
    for e in range(start, stop):
        find_gains(objective, state, e, x[e], gains, tally)
        choice = largest(gains)
        if gains[choice] > least and choice + 1 != x[e]:
            objective.move(state, e, x[e], choice + 1)
            x[e] = choice + 1
            gained += gains[choice]
    return gained
