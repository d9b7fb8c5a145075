"""Choosing the terms that can reach the tail, and their weights in it.

Python runs the choices in NumPy, so only compiled callers wait for them to compile.
"""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import clip
from nbopt._types import Array, Floats


@jit.helper
def first_working_set(values: Floats, caps: Floats, tail_mass: float, size: int) -> Array:
    """Mark half again as many of the worst terms as the tail holds, and some evenly spaced ones."""
    count = (values >= upper_tail(values, caps, 1.5 * tail_mass)[0]).sum()
    chosen = _worst(values, count + 20 * size)
    chosen[:: max(len(values) // (10 * size), 1)] = True
    if chosen.sum() > 0.7 * len(values):
        chosen[:] = True
    return chosen


@jit.helper
def grow_working_set(
    values: Floats, tau: float, caps: Floats, negligible: float, size: int, chosen: Array
) -> bool:
    """Add the worst terms if those left out add more than `negligible` above `tau`, and say if they do."""
    outside = values - tau
    outside[chosen] = -np.inf
    if not (caps * np.maximum(outside, 0.0)).sum() > negligible:
        return False
    chosen[_worst(outside, min(2 * (outside > 0).sum() + 10 * size, chosen.sum()))] = True
    return True


@jit.helper
def _worst(values: Floats, count: int) -> Array:
    # With weights, this is the form of `upper_tail` that every fit has compiled already.
    return values >= upper_tail(values, np.ones(len(values)), float(count))[0]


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
