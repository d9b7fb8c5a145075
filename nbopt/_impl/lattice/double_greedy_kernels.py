"""Passes over the coordinates: double greedy's one, and those of the polish."""

from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.lattice.line_search_kernels import Line, grid_point, turning_point
from nbopt._types import Array, Indices

# The polish's defaults.
TOLERANCE = 1e-9
MOST_SWEEPS = 1000


@jit.generic
def settle(
    objective: Any,
    rule: Any,
    lower: Any,
    upper: Any,
    bounds: Indices,
    x: Indices,
    start: int,
    stop: int,
    stream: Array,
    tally: Indices,
) -> float:
    """Bring the lower and the upper state together on some coordinates. Return what the lower one gains."""
    objective, rule, lower, upper = borrowed(objective), borrowed(rule), borrowed(lower), borrowed(upper)
    tally, stream, gained = borrowed(tally), borrowed(stream), 0.0
    for e in range(start, stop):
        x[e] = 0
        if bounds[e] > 0:
            a, b = Line(objective, lower, e, x[e], tally), Line(objective, upper, e, bounds[e], tally)
            x[e] = rule.choose(a, b, bounds[e], stream)
            gained += a.at(x[e])
            a.go(x[e])
            b.go(x[e])
    return gained


@jit.generic
def polish(
    objective: Any,
    search: Any,
    state: Any,
    bounds: Indices,
    x: Indices,
    start: int,
    stop: int,
    tally: Indices,
) -> float:
    """Move each of some coordinates to the best level that `search` finds. Return the gain."""
    objective, state, tally, gained = borrowed(objective), borrowed(state), borrowed(tally), 0.0
    for e in range(start, stop):
        line = Line(objective, state, e, x[e], tally)
        best, most = x[e], 0.0
        for t in (search.summit(line, bounds[e]), 0, bounds[e]):
            gain = line.at(t)
            if gain > most:
                best, most = t, gain
        line.go(best)
        x[e] = best
        gained += most
    return gained


@jit.methods
class Ends(NamedTuple):
    """No search, for an axis that is best at one of its ends."""

    unused: int = 0

    def summit(self, line: Line, bound: int) -> int:
        return line.anchor


@jit.methods
class Climb(NamedTuple):
    """The search of a concave axis."""

    unused: int = 0

    def summit(self, line: Line, bound: int) -> int:
        here = line.anchor
        # Only a strict loss rules a side out, since rounding can swallow a unit's gain.
        low = here if here == 0 or line.at(here - 1) < 0 else 0
        high = here if here == bound or line.at(here + 1) < 0 else bound
        return turning_point(line, None, low, high, here)


@jit.methods
class Scan(NamedTuple):
    """The search of any axis: at most `n_grid` points, and a climb between the best one's neighbours."""

    n_grid: int

    def summit(self, line: Line, bound: int) -> int:
        size = min(bound + 1, self.n_grid)
        best, most = 0, line.at(0)
        for index in range(1, size):
            gain = line.at(grid_point(index, size, bound))
            if gain > most:
                best, most = index, gain
        low = grid_point(max(best - 1, 0), size, bound)
        high = grid_point(min(best + 1, size - 1), size, bound)
        return turning_point(line, None, low, high, grid_point(best, size, bound))
