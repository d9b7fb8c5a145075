"""The set with the largest expected F, among independent items.

The optimum is the k most probable items for some k (Ye, Chai, Lee and Chieu, ICML 2012). Let c(k) be the sum
of their probabilities, mu the sum over all items, and b = beta^2. Then the expected F, divided by 1 + b, lies
between ``c(k) / (k + b (mu + 1))`` and ``c(k) / (k + b max(1, mu - 1))``. These bounds leave a short window
of candidates for k, and only the items in the window are ever sorted.
"""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._impl.fmeasure.quadrature_kernels import (
    Quadrature,
    blocked_sum,
    expected_f_range,
    new_quadrature,
    probability_all_false,
)
from nbopt._numeric.random_streams import mix
from nbopt._numeric.vectors import block_range, copy
from nbopt._types import Array, Floats, Indices, record_dtype

# A larger set is preferred only if its F is greater by this factor, so rounding errors do not break ties.
TIE_FACTOR = 1 + 1e-14
_ROUNDING_MARGIN = 1 - 1e-9
_INSERTION_SORT_SIZE = 16
# Items `start` to `stop` lie between `low` and `high`. `sum_to_start` and `sum_to_stop` are c(start) and
# c(stop).
_SEGMENT = record_dtype(
    [("start", np.int64), ("stop", np.int64)]
    + [(name, np.float64) for name in ("low", "high", "sum_to_start", "sum_to_stop")]
)


class DecodeSettings(NamedTuple):
    """The definition of F, and the limits on the size of a predicted set."""

    beta: float
    zero_division: float
    min_labels: int
    max_labels: int


class Workspace(NamedTuple):
    quadrature: Quadrature
    items: Floats
    f: Floats
    stack: Array


@jit.helper
def new_workspace(n_items: int, beta: float) -> Workspace:
    stack = np.empty(min(n_items + 2, 256), _SEGMENT)
    return Workspace(new_quadrature(n_items, beta), np.empty(n_items), np.empty(n_items + 1), stack)


@jit
def decode_groups(
    block: int, n_blocks: int, p: Floats, starts: Indices, settings: DecodeSettings, labels: Array, f: Floats
) -> None:
    """Make a decision for each group ``p[starts[g] : starts[g + 1]]`` of a block."""
    first, last = block_range(block, n_blocks, len(f))
    longest = 0
    for g in range(first, last):
        stay_rolled()
        longest = max(longest, starts[g + 1] - starts[g])
    decode_each(new_workspace(longest, settings.beta), p, starts[first:], settings, labels, f[first:last])


@jit.stored_helper
def decode_each(
    workspace: Workspace, p: Floats, starts: Indices, settings: DecodeSettings, labels: Array, f: Floats
) -> None:
    """For each group, select the top k items that maximize the expected F, and write that value to `f`.

    The empty set has the expected F ``zero_division * prod(1 - p)``.
    """
    for g in range(len(f)):
        given, selected = p[starts[g] : starts[g + 1]], labels[starts[g] : starts[g + 1]]
        items = workspace.items[: len(given)]
        copy(given, items)
        total, size, best = blocked_sum(items), 0, -1.0
        min_size, max_size = max(settings.min_labels, 1), min(settings.max_labels, len(items))
        if min_size <= max_size:
            lower_offset, upper_offset = (
                workspace.quadrature.b * (total + 1),
                workspace.quadrature.b * max(1.0, total - 1),
            )
            max_size = max_size if total > 0 else min_size
            first, last = sort_candidate_window(
                items, total, min_size, max_size, lower_offset, upper_offset, workspace.stack
            )
            expected_f_range(workspace.quadrature, items, total, first, last, workspace.f)
            for k in range(first, last + 1):
                stay_rolled()
                if workspace.f[k] > best * TIE_FACTOR:
                    size, best = k, workspace.f[k]
        if settings.min_labels == 0 and settings.zero_division * math.exp(-total) >= best * _ROUNDING_MARGIN:
            empty = settings.zero_division * probability_all_false(items)
            if best <= empty * TIE_FACTOR:
                size, best = 0, empty
        mark_top_k(given, items[size - 1] if size else np.inf, size, selected)
        f[g] = best


@jit.helper
def mark_top_k(values: Floats, threshold: float, count: int, selected: Array) -> None:
    """Mark the `count` largest values, of which the least is `threshold`. Ties go to the lower index."""
    excess = -count
    for i in range(len(values)):
        selected[i] = values[i] >= threshold
        excess += values[i] >= threshold
    i = len(values)
    while excess > 0:
        i -= 1
        if values[i] == threshold:
            selected[i] = False
            excess -= 1


@jit.helper
def sort_candidate_window(
    items: Floats,
    total: float,
    min_size: int,
    max_size: int,
    lower_offset: float,
    upper_offset: float,
    stack: Array,
) -> tuple[int, int]:
    """Partially quicksort into descending order, skipping the segments that cannot hold the best k.

    ``c(k) / (k + lower_offset)`` and ``c(k) / (k + upper_offset)`` are the lower and upper bounds on the
    expected F. Return the first and last candidates for k, between `min_size` and `max_size`. With an
    infinite `lower_offset`, nothing is pruned and everything is sorted.
    """
    _set_segment(stack, 0, 0, len(items), 0.0, np.inf, 0.0, total)
    depth, best_lower_bound = 1, 0.0
    first, last, sum_to_first = len(items), 0, 0.0
    while depth:
        depth -= 1
        part = stack[depth]
        start, stop, sum_to_start, sum_to_stop = part.start, part.stop, part.sum_to_start, part.sum_to_stop
        low, high, cutoff = part.low, part.high, best_lower_bound * _ROUNDING_MARGIN
        if start == stop or stop < min_size or start >= max_size:
            continue
        # Prune if the upper bound is below the cutoff at one end, and stays so towards the other end.
        if (low >= cutoff and sum_to_stop < cutoff * (stop + upper_offset)) or (
            high <= cutoff and sum_to_start < cutoff * (start + upper_offset)
        ):
            continue
        segment = items[start:stop]
        if low == high or len(segment) <= _INSERTION_SORT_SIZE or depth + 2 > len(stack):
            _insertion_sort(segment)
            if start <= first:
                first, sum_to_first = start, sum_to_start
            last = max(last, min(stop, max_size))
            continue
        pivot = _median_of_three(segment, start + depth)
        # If the pivot is the segment's maximum, split off the items equal to it, which are already sorted.
        middle = start + _partition(segment, np.nextafter(pivot, -1.0) if pivot == high else pivot)
        sum_to_middle = sum_to_start + blocked_sum(items[start:middle])
        if min_size <= middle <= max_size:
            best_lower_bound = max(best_lower_bound, sum_to_middle / (middle + lower_offset))
        # Visit the side where the bounds peak first, since it raises the cutoff that prunes the other side.
        peak_is_right = middle < min_size or (
            middle < max_size and pivot * (middle + upper_offset) > sum_to_middle
        )
        _set_segment(
            stack, depth + (not peak_is_right), start, middle, pivot, high, sum_to_start, sum_to_middle
        )
        _set_segment(stack, depth + peak_is_right, middle, stop, low, pivot, sum_to_middle, sum_to_stop)
        depth += 2
    running = sum_to_first
    for k in range(first + 1, last + 1):
        stay_rolled()
        running += items[k - 1]
        if k >= min_size:
            best_lower_bound = max(best_lower_bound, running / (k + lower_offset))
    lowest, highest, running = max_size, min_size, sum_to_first
    for k in range(first + 1, last + 1):
        stay_rolled()
        running += items[k - 1]
        if k >= min_size and running / (k + upper_offset) >= best_lower_bound * _ROUNDING_MARGIN:
            lowest, highest = min(lowest, k), k
    return lowest, highest


@jit.inline
def _set_segment(
    stack: Array,
    at: int,
    start: int,
    stop: int,
    low: float,
    high: float,
    sum_to_start: float,
    sum_to_stop: float,
) -> None:
    part = stack[at]
    part.start, part.stop, part.low, part.high = start, stop, low, high
    part.sum_to_start, part.sum_to_stop = sum_to_start, sum_to_stop


@jit.inline
def _median_of_three(items: Floats, seed: int) -> float:
    bits, length = mix(np.uint64(seed + 977 * len(items))), np.uint64(len(items))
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
