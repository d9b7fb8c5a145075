"""Choosing the terms that can reach the tail, and their weights in it."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import clip
from nbopt._types import Array, Floats


@jit
def first_working_set(values: Floats, caps: Floats, tail_mass: float, size: int) -> Array:
    """Mark half again as many of the worst terms as the tail holds, and some evenly spaced ones."""
    chosen, edge, count = np.zeros(len(values), np.bool_), upper_tail(values, caps, 1.5 * tail_mass)[0], 0
    for i in range(len(values)):
        count += values[i] >= edge
    edge, stride = upper_tail(values, None, count + 20.0 * size)[0], max(len(values) // (10 * size), 1)
    for i in range(0, len(values), stride):
        chosen[i] = True
    count = 0
    for i in range(len(values)):
        chosen[i] |= values[i] >= edge
        count += chosen[i]
    for i in range(len(values) if count > 0.7 * len(values) else 0):
        chosen[i] = True
    return chosen


@jit
def grow_working_set(
    values: Floats, tau: float, caps: Floats, negligible: float, size: int, chosen: Array
) -> bool:
    """Add the worst terms if those left out add more than `negligible` above `tau`, and say if they do."""
    outside, total, n_above, n_chosen = np.empty(len(values)), 0.0, 0, 0
    for i in range(len(values)):
        outside[i] = -np.inf if chosen[i] else values[i] - tau
        total += caps[i] * max(outside[i], 0.0)
        n_above += outside[i] > 0
        n_chosen += chosen[i]
    if not total > negligible:
        return False
    edge = upper_tail(outside, None, float(min(2 * n_above + 10 * size, n_chosen)))[0]
    for i in range(len(values)):
        chosen[i] |= outside[i] >= edge
    return True


@jit.helper
def make_admissible(caps: Floats, tail_weights: Floats) -> None:
    """Make the weights sum to 1 within their caps, so that their mean of any losses is at most the CVaR."""
    total = room = whole_room = 0.0
    for i in range(len(caps)):
        tail_weights[i] = clip(tail_weights[i], 0.0, caps[i])
        total += tail_weights[i]
        room += min(caps[i] - tail_weights[i], tail_weights[i])
        whole_room += caps[i] - tail_weights[i]
    for i in range(len(caps)):
        if total >= 1:
            tail_weights[i] /= total
        elif room >= 1 - total:  # this leaves the zeros as they are
            tail_weights[i] += min(caps[i] - tail_weights[i], tail_weights[i]) * (1 - total) / room
        else:
            tail_weights[i] += (caps[i] - tail_weights[i]) * (1 - total) / whole_room
