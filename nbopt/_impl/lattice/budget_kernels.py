"""Spending a budget: threshold greedy, and transfers from one coordinate to another."""

import math
from typing import Any, NamedTuple

from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.lattice.line_search_kernels import AxisRestriction
from nbopt._types import Floats, Indices

# A step is at least this power of 2 of the way, since a single unit's gain can be lost to rounding.
_RESOLUTION = 30


@jit.methods
class Purse(NamedTuple):
    bounds: Indices
    costs: Floats
    divisors: Floats  # the same, but negligible and not 0 for a free item
    left: Floats  # one entry

    def affordable(self, e: int, level: int) -> int:
        """How many more units an item at this level can have."""
        units = max(self.left[0], 0.0) / self.costs[e] if self.costs[e] else math.inf
        return self.bounds[e] - level if units > 2e18 else min(int(units), self.bounds[e] - level)

    def move(self, objective: Any, state: Any, x: Indices, e: int, level: int) -> None:
        objective.move(state, e, x[e], level)
        self.left[0] -= (level - x[e]) * self.costs[e]
        x[e] = level


@jit.methods
class Surplus(NamedTuple):
    """What t more units gain beyond their price, as a line for the searches."""

    line: AxisRestriction
    price: float
    current: int

    def gain_to(self, t: int) -> float:
        return self.line.gain_to(self.line.current + t) - self.price * t


@jit.inline
def _best_rate(line: AxisRestriction, reach: int, is_concave: bool) -> tuple[float, int]:
    """The most gain for each unit, and the step that has it, among steps that double."""
    best, best_step, step = 0.0, 0, min(max(reach >> _RESOLUTION, 1), reach)
    while step > 0:
        rate = line.gain_to(line.current + step) / step
        if rate > best:
            best, best_step = rate, step
        step = 0 if is_concave or step == reach else min(2 * step, reach)
    return best, best_step


@jit.generic
def threshold_pass(
    objective: Any,
    search: Any,
    state: Any,
    x: Indices,
    purse: Purse,
    densities: Floats,
    threshold: float,
    is_concave: bool,
    items: Indices,
    counters: Indices,
) -> float:
    """Raise each item for as long as its gain for each unit of cost is above `threshold`. Return the gain.

    `densities` are upper bounds on that ratio, by submodularity. Each is left below the threshold.
    """
    objective, state, purse, counters = (
        borrowed(objective),
        borrowed(state),
        borrowed(purse),
        borrowed(counters),
    )
    gained = 0.0
    for e in items:
        while densities[e] >= threshold:
            line, reach = AxisRestriction(objective, state, e, x[e], counters), purse.affordable(e, x[e])
            rate, step = _best_rate(line, reach, is_concave)
            densities[e] = rate / purse.divisors[e]
            if densities[e] >= threshold:
                surplus = Surplus(line, threshold * purse.divisors[e], 0 * step)
                further = search.argmax(surplus, reach)
                step = further if surplus.gain_to(further) > surplus.gain_to(step) else step
                gained += line.gain_to(x[e] + step)
                purse.move(objective, state, x, e, x[e] + step)
                if is_concave or step < reach:
                    densities[e] = threshold * (1 - 1e-12)
    return gained


@jit.generic
def transfer(
    objective: Any,
    state: Any,
    x: Indices,
    purse: Purse,
    amount: float,
    donors: Indices,
    recipients: Indices,
    window: int,
    cursor: Indices,
    min_gain: float,
    counters: Indices,
) -> float:
    """Take about `amount` from each donor, where the best of a few recipients, or none, then gains more.

    The recipients come in order of promise, and their window moves on with each transfer. Return the gain.
    """
    objective, state, purse, counters = (
        borrowed(objective),
        borrowed(state),
        borrowed(purse),
        borrowed(counters),
    )
    gained = 0.0
    for r in donors:
        before, left = x[r], purse.left[0]
        lower = max(before - max(int(min(amount / purse.divisors[r] + 0.5, 2e18)), 1), 0)
        if lower == before:
            continue
        loss = -AxisRestriction(objective, state, r, before, counters).gain_to(lower)
        purse.move(objective, state, x, r, lower)
        best, best_level, best_gain = r, lower, 0.0
        for position in range(min(window, len(recipients))):
            e = recipients[(cursor[0] + position) % len(recipients)]
            step = min(purse.affordable(e, x[e]), max(int(min(2 * amount / purse.divisors[e], 2e18)), 1))
            gain = AxisRestriction(objective, state, e, x[e], counters).gain_to(x[e] + step * (e != r))
            if gain > best_gain:
                best, best_level, best_gain = e, x[e] + step, gain
        if best_gain > loss + min_gain:
            gained, cursor[0] = gained + best_gain - loss, cursor[0] + 1
        else:
            best, best_level = r, before
        if best_level != x[best]:
            purse.move(objective, state, x, best, best_level)
        purse.left[0] = left if x[r] == before else purse.left[0]
    return gained
