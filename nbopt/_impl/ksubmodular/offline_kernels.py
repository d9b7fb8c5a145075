"""Labelling the items one by one: their gains, the offline rules and the relabelling sweep.

Labels run from 1, and label i has entry i - 1 of a vector of gains or probabilities.
"""

from typing import Any

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.submodular.point_kernels import RELATIVE_NOISE, count_gain
from nbopt._numeric.random_streams import pick
from nbopt._numeric.sort import sort_pairs
from nbopt._types import Array, Floats, Indices

# The scale of the gains so far, and the first item whose gains contradict k-submodularity or monotonicity, or
# -1, with its two smallest gains.
VIOLATION = np.dtype(
    [("scale", np.float64), ("item", np.int64), ("smallest", np.float64), ("second", np.float64)]
)

_label_gains = jit.optional_method("label_gains")


@jit.helper
def new_violation() -> Array:
    violation = np.zeros(1, VIOLATION)
    violation[0]["item"] = -1
    return violation


@jit.inline
def all_label_gains(objective: Any, state: Any, e: int, old: int, gains: Floats, counters: Indices) -> None:
    """Write the gain of each label for an item that has the label `old`."""
    if not _label_gains(objective, state, e, old, gains):
        for i in range(len(gains)):
            gains[i] = objective.gain(state, e, old, i + 1) if i + 1 != old else 0.0
    for i in range(len(gains)):
        gains[i] = count_gain(gains[i], e, counters)


@jit.inline
def two_smallest(values: Floats) -> tuple[int, float]:
    """Return the index of the smallest value, and the second smallest value."""
    index, second = 0, np.inf
    for i in range(1, len(values)):
        second = min(second, max(values[i], values[index]))
        index = i if values[i] < values[index] else index
    return index, second


@jit.inline
def argmax(values: Floats) -> int:
    index = 0
    for i in range(1, len(values)):
        index = i if values[i] > values[index] else index
    return index


@jit.inline
def check_gains(gains: Floats, e: int, value: float, monotone: bool, violation: Array) -> None:
    """Record an unlabelled item with a negative gain if `monotone`, or else with a negative sum of two."""
    record = violation[0]
    index, second = two_smallest(gains)
    record["scale"] = max(record["scale"], abs(value), gains[argmax(gains)])
    if (
        gains[index] + (0.0 if monotone else second) < -RELATIVE_NOISE * record["scale"]
        and record["item"] < 0
    ):
        record["item"], record["smallest"], record["second"] = e, gains[index], second


@jit.helper
def label_probabilities(gains: Floats, monotone: bool, p: Floats, keys: Floats, order: Indices) -> None:
    """Write Iwata, Tanigawa and Yoshida's probabilities to `p`. The last two arrays are scratch.

    If `monotone`, they are proportional to ``gains ** (k - 1)``. Otherwise one positive gain is certain, two
    share in proportion, and more get 1/2, 1/4, ... in descending order, with the last two equal.
    """
    k, top = len(gains), argmax(gains)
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
def assign_labels(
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
    violation: Array,
    counters: Indices,
) -> float:
    """Label some items, by the largest gain or at random. Return the new `value`."""
    objective, state = borrowed(objective), borrowed(state)
    gains, p, keys = np.empty(n_labels), np.empty(n_labels), np.empty(n_labels)
    order = np.empty(n_labels, np.int64)
    for e in range(start, stop):
        all_label_gains(objective, state, e, x[e], gains, counters)
        check_gains(gains, e, value, monotone, violation)
        if greedy:
            choice = argmax(gains)
        else:
            label_probabilities(gains, monotone, p, keys, order)
            choice = pick(stream, p)
        objective.move(state, e, x[e], choice + 1)
        x[e] = choice + 1
        value += gains[choice]
    return value


@jit.generic
def relabel(
    objective: Any,
    state: Any,
    x: Indices,
    n_labels: int,
    min_gain: float,
    start: int,
    stop: int,
    counters: Indices,
) -> float:
    """Give some items their best labels, where that gains more than `min_gain`. Return the gain."""
    objective, state = borrowed(objective), borrowed(state)
    gains, gained = np.empty(n_labels), 0.0
    for e in range(start, stop):
        all_label_gains(objective, state, e, x[e], gains, counters)
        choice = argmax(gains)
        if gains[choice] > min_gain and choice + 1 != x[e]:
            objective.move(state, e, x[e], choice + 1)
            x[e] = choice + 1
            gained += gains[choice]
    return gained
