"""Passes over the coordinates: double greedy's one, and those of the polish."""

from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.lattice.line_search_kernels import AxisRestriction, golden_section, grid_point
from nbopt._types import Array, Indices

# The polish's defaults.
TOLERANCE = 1e-9
MAX_SWEEPS = 1000


@jit.generic
def double_greedy_pass(
    objective: Any,
    rule: Any,
    lower: Any,
    upper: Any,
    bounds: Indices,
    x: Indices,
    start: int,
    stop: int,
    stream: Array,
    counters: Indices,
) -> float:
    """Make the lower and the upper point agree on some coordinates. Return what the lower one gains.

    This is the double greedy of Buchbinder, Feldman, Naor and Schwartz: the points start at 0 and at the
    bounds, and `rule` chooses the level that both take.
    """
    objective, rule, lower, upper = borrowed(objective), borrowed(rule), borrowed(lower), borrowed(upper)
    counters, stream, gained = borrowed(counters), borrowed(stream), 0.0
    for e in range(start, stop):
        x[e] = 0
        if bounds[e] > 0:
            a = AxisRestriction(objective, lower, e, x[e], counters)
            b = AxisRestriction(objective, upper, e, bounds[e], counters)
            x[e] = rule.choose(a, b, bounds[e], stream)
            gained += a.gain_to(x[e])
            a.move_to(x[e])
            b.move_to(x[e])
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
    counters: Indices,
) -> float:
    """Move each of some coordinates to the best level that `search` finds. Return the gain."""
    objective, state, counters, gained = borrowed(objective), borrowed(state), borrowed(counters), 0.0
    for e in range(start, stop):
        line = AxisRestriction(objective, state, e, x[e], counters)
        best, best_gain = x[e], 0.0
        for t in (search.argmax(line, bounds[e]), 0, bounds[e]):
            gain = line.gain_to(t)
            if gain > best_gain:
                best, best_gain = t, gain
        line.move_to(best)
        x[e] = best
        gained += best_gain
    return gained


@jit.methods
class EndpointSearch(NamedTuple):
    """No search, for an axis whose maximum is at an end. `polish` tries both ends anyway."""

    unused: int = 0

    def argmax(self, line: AxisRestriction, bound: int) -> int:
        return line.current


@jit.methods
class ConcaveSearch(NamedTuple):
    """Golden-section search on a concave axis."""

    unused: int = 0

    def argmax(self, line: AxisRestriction, bound: int) -> int:
        here = line.current
        # Only a strict loss rules a side out, since a unit's gain can round to 0.
        low = here if here == 0 or line.gain_to(here - 1) < 0 else 0
        high = here if here == bound or line.gain_to(here + 1) < 0 else bound
        return golden_section(line, None, low, high, here)


@jit.methods
class GridSearch(NamedTuple):
    """Search any axis on at most `n_grid` points, then by golden sections around the best of them."""

    n_grid: int

    def argmax(self, line: AxisRestriction, bound: int) -> int:
        size = min(bound + 1, self.n_grid)
        best, best_gain = 0, line.gain_to(0)
        for index in range(1, size):
            gain = line.gain_to(grid_point(index, size, bound))
            if gain > best_gain:
                best, best_gain = index, gain
        low = grid_point(max(best - 1, 0), size, bound)
        high = grid_point(min(best + 1, size - 1), size, bound)
        return golden_section(line, None, low, high, grid_point(best, size, bound))
