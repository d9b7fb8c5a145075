"""The set with the largest expected F, among independent items.

It is the k likeliest, for some k. With c(k) their sum and mu the sum of all items, its expected F over
1 + b lies between ``c(k) / (k + b (mu + 1))`` and ``c(k) / (k + b max(1, mu - 1))``. That leaves a short
window of candidates for k, and only the items in the window are ever sorted.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._impl.fmeasure.quadrature_kernels import (
    Quadrature,
    blocked_sum,
    chance_of_none,
    new_quadrature,
    sweep,
)
from nbopt._numeric.random_streams import mix
from nbopt._numeric.vectors import block_range, copy
from nbopt._types import Array, Floats, Indices, record_dtype

# A larger set must beat a smaller one by more than rounding.
TIE = 1 + 1e-14
_SAFELY = 1 - 1e-9
_SHORT = 16
# Items `start` to `stop` lie between `low` and `high`. `before` and `after` are c(start) and c(stop).
_SEGMENT = record_dtype(
    [("start", np.int64), ("stop", np.int64)]
    + [(name, np.float64) for name in ("low", "high", "before", "after")]
)


class Goal(NamedTuple):
    beta: float
    zero_division: float
    min_labels: int
    max_labels: int


class Workspace(NamedTuple):
    rule: Quadrature
    items: Floats
    f: Floats
    stack: Array


@jit.helper
def new_workspace(n_items: int, beta: float) -> Workspace:
    stack = np.empty(min(n_items + 2, 256), _SEGMENT)
    return Workspace(new_quadrature(n_items, beta), np.empty(n_items), np.empty(n_items + 1), stack)


@jit
def decode_groups(
    block: int, n_blocks: int, p: Floats, starts: Indices, goal: Goal, labels: Array, f: Floats
) -> None:
    """Make a decision for each group ``p[starts[g] : starts[g + 1]]`` of a block."""
    first, last = block_range(block, n_blocks, len(f))
    longest = 0
    for g in range(first, last):
        stay_rolled()
        longest = max(longest, starts[g + 1] - starts[g])
    decode_each(new_workspace(longest, goal.beta), p, starts[first:], goal, labels, f[first:last])


@jit.stored_helper
def decode_each(space: Workspace, p: Floats, starts: Indices, goal: Goal, labels: Array, f: Floats) -> None:
    for g in range(len(f)):
        given, chosen = p[starts[g] : starts[g + 1]], labels[starts[g] : starts[g + 1]]
        items = space.items[: len(given)]
        copy(given, items)
        total, size, best = blocked_sum(items), 0, -1.0
        least, most = max(goal.min_labels, 1), min(goal.max_labels, len(items))
        if least <= most:
            behind, ahead = space.rule.b * (total + 1), space.rule.b * max(1.0, total - 1)
            most = most if total > 0 else least
            first, last = sort_window(items, total, least, most, behind, ahead, space.stack)
            sweep(space.rule, items, total, first, last, space.f)
            for k in range(first, last + 1):
                stay_rolled()
                if space.f[k] > best * TIE:
                    size, best = k, space.f[k]
        if goal.min_labels == 0 and goal.zero_division * math.exp(-total) >= best * _SAFELY:
            empty = goal.zero_division * chance_of_none(items)
            if best <= empty * TIE:
                size, best = 0, empty
        mark_largest(given, items[size - 1] if size else np.inf, size, chosen)
        f[g] = best


@jit.helper
def mark_largest(values: Floats, edge: float, count: int, chosen: Array) -> None:
    """Mark the `count` largest values, none of which is below `edge`. Of equal ones the first are taken."""
    excess = -count
    for i in range(len(values)):
        chosen[i] = values[i] >= edge
        excess += values[i] >= edge
    i = len(values)
    while excess > 0:
        i -= 1
        if values[i] == edge:
            chosen[i] = False
            excess -= 1


@jit.helper
def sort_window(
    items: Floats, total: float, least: int, most: int, behind: float, ahead: float, stack: Array
) -> tuple[int, int]:
    """Quicksort into falling order, leaving out the parts that cannot hold the best k.

    Returns the first and last candidates, between `least` and `most`. ``c(k) / (k + behind)`` and
    ``c(k) / (k + ahead)`` are the bounds. With `behind` infinite, everything is sorted.
    """
    _set(stack, 0, 0, len(items), 0.0, np.inf, 0.0, total)
    depth, reached = 1, 0.0
    first, last, sum_before = len(items), 0, 0.0
    while depth:
        depth -= 1
        part = stack[depth]
        start, stop, before, after = part.start, part.stop, part.before, part.after
        low, high, bar = part.low, part.high, reached * _SAFELY
        if start == stop or stop < least or start >= most:
            continue
        # The upper bound is below the bar at one end, and moves away from it from there on.
        if (low >= bar and after < bar * (stop + ahead)) or (high <= bar and before < bar * (start + ahead)):
            continue
        segment = items[start:stop]
        if low == high or len(segment) <= _SHORT or depth + 2 > len(stack):
            _insertion_sort(segment)
            if start <= first:
                first, sum_before = start, before
            last = max(last, min(stop, most))
            continue
        pivot = _median_of_three(segment, start + depth)
        # A pivot at the top splits off its equals, which need no more work.
        middle = start + _partition(segment, np.nextafter(pivot, -1.0) if pivot == high else pivot)
        between = before + blocked_sum(items[start:middle])
        if least <= middle <= most:
            reached = max(reached, between / (middle + behind))
        # The side where the bounds peak goes on top, since it raises the bar for the other.
        peak_is_later = middle < least or (middle < most and pivot * (middle + ahead) > between)
        _set(stack, depth + (not peak_is_later), start, middle, pivot, high, before, between)
        _set(stack, depth + peak_is_later, middle, stop, low, pivot, between, after)
        depth += 2
    running = sum_before
    for k in range(first + 1, last + 1):
        stay_rolled()
        running += items[k - 1]
        if k >= least:
            reached = max(reached, running / (k + behind))
    lowest, highest, running = most, least, sum_before
    for k in range(first + 1, last + 1):
        stay_rolled()
        running += items[k - 1]
        if k >= least and running / (k + ahead) >= reached * _SAFELY:
            lowest, highest = min(lowest, k), k
    return lowest, highest


@jit.inline
def _set(
    stack: Array, at: int, start: int, stop: int, low: float, high: float, before: float, after: float
) -> None:
    part = stack[at]
    part.start, part.stop, part.low, part.high = start, stop, low, high
    part.before, part.after = before, after


@jit.inline
def _median_of_three(items: Floats, salt: int) -> float:
    bits, length = mix(np.uint64(salt + 977 * len(items))), np.uint64(len(items))
    a = items[(bits & np.uint64(0xFFFFF)) * length >> np.uint64(20)]
    b = items[(bits >> np.uint64(20) & np.uint64(0xFFFFF)) * length >> np.uint64(20)]
    c = items[(bits >> np.uint64(44)) * length >> np.uint64(20)]
    return max(min(a, b), min(max(a, b), c))


@jit.inline
def _partition(items: Floats, pivot: float) -> int:
    """Move the items above `pivot` to the front, and count them. No branch depends on the data."""
    count = np.uint64(0)
    for i in range(len(items)):
        stay_rolled()
        item = items[i]
        items[i] = items[count]
        items[count] = item
        count += np.uint64(item > pivot)
    return np.int64(count)  # type: ignore[return-value]


@jit.inline
def _insertion_sort(items: Floats) -> None:
    for i in range(1, len(items)):
        stay_rolled()
        item, j = items[i], i
        while j > 0 and items[j - 1] < item:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
