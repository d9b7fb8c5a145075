"""An objective along one coordinate, and the searches on it."""

import math
from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._impl.submodular.point_kernels import count_gain
from nbopt._types import Indices

_GOLDEN = (3 - math.sqrt(5)) / 2


@jit.methods
class AxisRestriction(NamedTuple):
    """The objective as a function of coordinate `e`, from a state in which that is at `current`."""

    objective: Any
    state: Any
    e: int
    current: int
    counters: Indices

    def gain_to(self, t: int) -> float:
        """The value at level `t` minus the value at the current level."""
        if t == self.current:
            return 0.0
        return count_gain(self.objective.gain(self.state, self.e, self.current, t), self.e, self.counters)

    def move_to(self, t: int) -> None:
        if t != self.current:
            self.objective.move(self.state, self.e, self.current, t)


@jit.helper
def golden_section(a: AxisRestriction, b: AxisRestriction | None, low: int, high: int, pivot: int) -> int:
    """The first t from `low` at which the next unit's gain is not positive, or else `high`.

    Without `b` the gain is ``a(t + 1) - a(t)``, so the result maximises a concave `a`. With `b` it is
    ``(high - t - 1) * (a(t + 1) - a(t)) + (t + 1) * (b(t + 1) - b(t))``, whose root the bisection rule needs.
    The search starts at `pivot`.

    Golden sections compare distant points until the very end. That matters because a single unit's gain, as a
    difference of two values, is lost to rounding when the bound is large.
    """
    bound = high
    a_pivot, b_pivot = a.gain_to(pivot), 0.0 if b is None else b.gain_to(pivot)
    while low < high:
        upwards = high - pivot >= pivot - low
        step = max(int(_GOLDEN * max(high - pivot, pivot - low)), 1)
        other = pivot + step if upwards else pivot - step
        a_other, b_other = a.gain_to(other), 0.0 if b is None else b.gain_to(other)
        left = min(pivot, other)
        slope = a_other - a_pivot
        if b is not None:
            slope = (bound - left - 1) * slope + (left + 1) * (b_other - b_pivot)
        is_rising = (slope if upwards else -slope) > 0
        if is_rising:
            low = left + 1
        else:
            high = left + step - 1
        if is_rising == upwards:
            pivot, a_pivot, b_pivot = other, a_other, b_other
    return low


@jit.inline
def grid_point(index: int, size: int, bound: int) -> int:
    """One of `size` rising points from 0 to `bound`: all of them, or a grid that is finest at both ends."""
    if size > bound:
        return index
    from_end = min(index, size - 1 - index)
    share = 1 / (1 + float(bound) ** (1 - 2 * from_end / (size - 1)))
    distance = int(share * bound) if from_end else 0
    return distance if from_end == index else bound - distance
