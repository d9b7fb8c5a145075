"""An objective along one coordinate, and the searches on it."""

import math
from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._impl.submodular.point_kernels import tallied
from nbopt._types import Indices

_GOLDEN = (3 - math.sqrt(5)) / 2


@jit.methods
class Line(NamedTuple):
    """The objective along coordinate `e`, through a state in which that is `anchor`."""

    objective: Any
    state: Any
    e: int
    anchor: int
    tally: Indices

    def at(self, t: int) -> float:
        """The value at `t`, less the value at the anchor."""
        if t == self.anchor:
            return 0.0
        return tallied(self.objective.gain(self.state, self.e, self.anchor, t), self.e, self.tally)

    def go(self, t: int) -> None:
        if t != self.anchor:
            self.objective.move(self.state, self.e, self.anchor, t)


@jit.helper
def turning_point(a: Line, b: Line | None, low: int, high: int, pivot: int) -> int:
    """The first t from `low` at which the next unit no longer pays, or `high`. It starts at `pivot`.

    Without `b` that is the top of a concave `a`. With it, the unit's gain on `a` counts once for each unit
    above, and its loss on `b` once for each unit up to it.

    Golden sections compare distant points until the very end. A unit's gain, as the difference of two
    values, is lost in rounding when the bound is large.
    """
    bound = high
    a_pivot, b_pivot = a.at(pivot), 0.0 if b is None else b.at(pivot)
    while low < high:
        upwards = high - pivot >= pivot - low
        step = max(int(_GOLDEN * max(high - pivot, pivot - low)), 1)
        other = pivot + step if upwards else pivot - step
        a_other, b_other = a.at(other), 0.0 if b is None else b.at(other)
        left = min(pivot, other)
        worth = a_other - a_pivot
        if b is not None:
            worth = (bound - left - 1) * worth + (left + 1) * (b_other - b_pivot)
        pays = (worth if upwards else -worth) > 0
        if pays:
            low = left + 1
        else:
            high = left + step - 1
        if pays == upwards:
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
