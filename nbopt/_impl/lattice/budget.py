"""The driver of :func:`nbopt.lattice.maximize` under a total budget."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.progress import Advance, slices
from nbopt._impl.lattice.budget_kernels import Purse, threshold_pass, transfer
from nbopt._impl.lattice.double_greedy import RunOutput, Structure
from nbopt._impl.lattice.double_greedy_kernels import ConcaveSearch, GridSearch
from nbopt._impl.submodular.objectives.matrices import nonnegative_vector
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._impl.submodular.point_kernels import N_GAINS, RELATIVE_NOISE, new_counters
from nbopt._impl.submodular.protocol import CheckedObjective
from nbopt._types import Floats, Indices

# Each threshold is this share of the largest gain for each unit of cost.
THRESHOLD_RATIO = 0.98
_N_GRID = 64
# Donors are tried this many at a time, cheapest first, until none gives. Each meets this many recipients.
_N_DONORS, _N_RECIPIENTS = 32, 32
# Smaller transfers than this share of the largest spending gain only its square.
_FINEST_TRANSFER = 2.0**-20


class Budget(NamedTuple):
    costs: Floats
    total: float

    @classmethod
    def read(cls, checked: CheckedObjective, costs: Any, budget: Any) -> "Budget":
        if budget is None:
            raise ValueError("costs need a budget")
        n, total = checked.size, checks.number(budget, "budget", at_least=0)
        prices = np.ones(n) if costs is None else nonnegative_vector(costs, "costs", checked.items, n)
        if (prices == prices.round()).all():
            # Whole costs add up exactly as far as float64 counts. Beyond that, rounding must not overspend.
            return cls(prices, float(math.floor(total)) if total <= 2**53 else total * (1 - 1e-12))
        # Costs of 0.1 and 0.2 fit a budget of 0.3.
        return cls(prices, total * (1 + 1e-13))

    def clip(self, bounds: Indices) -> Indices:
        """Lower each bound to what the item could have alone."""
        with np.errstate(over="ignore"):
            units = np.divide(self.total, self.costs, out=np.full(len(bounds), np.inf), where=self.costs > 0)
        return np.minimum(bounds, np.minimum(units, 2e18).astype(np.int64))

    def allows(self, x: Indices) -> bool:
        return bool(self.costs @ x <= self.total)


def is_monotone(checked: CheckedObjective, bounds: Indices, structure: Structure) -> bool:
    """A DR-submodular objective is monotone if every item's last step gains beside all the others."""
    if "monotone" in checked.properties or not (structure.submodular and structure.concave):
        return "monotone" in checked.properties
    point, items = Point(checked.objective), np.flatnonzero(bounds)
    scale = np.abs(point.move(items, bounds[items])).max(initial=0)
    steps = np.maximum(bounds[items] >> 20, 1)
    losses = point.gains(items, bounds[items] - steps) * (bounds[items] / steps)
    return bool(losses.max(initial=0) <= RELATIVE_NOISE * scale)


def budget_guarantee(budget: Budget, bounds: Indices) -> float:
    """For a monotone DR-submodular objective, whose units are the items of a set function."""
    costs = budget.costs[(bounds > 0) & (budget.costs > 0)]
    return (1 - math.exp(-THRESHOLD_RATIO)) / (1 if len(np.unique(costs)) <= 1 else 2)


class ThresholdGreedy:
    """Soma and Yoshida's greedy with falling thresholds, and then transfers."""

    def __init__(
        self, objective: Any, bounds: Indices, budget: Budget, is_concave: bool, n_sweeps: int, tol: float
    ) -> None:
        self.objective, self.bounds, self.budget, self.is_concave = objective, bounds, budget, is_concave
        self.n_sweeps, self.tol, self.items = n_sweeps, tol, np.flatnonzero(bounds)
        self.costs = np.where(
            budget.costs > 0, budget.costs, 1e-20 * budget.costs[budget.costs > 0].min(initial=1.0)
        )
        self.free_spending = float((self.costs - budget.costs) @ bounds)

    def starts(self) -> list[Indices]:
        """Zero, and the best item alone, without which a cheap item could block a far better one."""
        alone = np.zeros((2, len(self.bounds)), np.int64)
        if self.is_concave and len(np.unique(self.costs[self.items])) <= 1:
            return [alone[0]]
        best = self.items[Point(self.objective).gains(self.items, self.bounds[self.items]).argmax()]
        alone[1, best] = self.bounds[best]
        return list(alone)

    def run(self, start: Indices, advance: Advance) -> RunOutput:
        counters, x, budget = new_counters(), start, self.budget
        for sweep in range(self.n_sweeps + 1):
            # Each sweep starts from a fresh state, so rounding errors do not accumulate.
            point = Point(self.objective, counters)
            scale = float(np.abs(point.move(self.items, x[self.items])).sum())
            purse = Purse(
                self.bounds, np.array(budget.costs), self.costs, np.array([budget.total - budget.costs @ x])
            )
            gained = self._transfers(point, purse, scale) if sweep else 0.0
            gained += self._spend(point, purse, scale)
            x = point.x
            advance(len(x))
            if converged := not self.n_sweeps or (sweep > 0 and gained <= self.tol * scale):
                break
        value = float(Point(self.objective, counters).move(self.items, x[self.items]).sum())
        return RunOutput(x, value, int(counters[N_GAINS]), False, bool(converged), sweep)

    def _spend(self, point: Point, purse: Purse, scale: float) -> float:
        search = ConcaveSearch() if self.is_concave else GridSearch(_N_GRID)
        densities, threshold, gained = np.where(self.bounds > 0, np.inf, 0.0), np.inf, 0.0
        while threshold > 0:
            items = np.flatnonzero(densities >= threshold)
            for first, last in slices(len(items), first=64):
                gained += threshold_pass(
                    self.objective,
                    search,
                    point.state,
                    point.x,
                    purse,
                    densities,
                    threshold,
                    self.is_concave,
                    items[first:last],
                    point.counters,
                )
                require_finite_gains(point.counters)
            threshold = THRESHOLD_RATIO * densities.max()
            if threshold * (max(purse.left[0], 0.0) + self.free_spending) <= 1e-13 * (scale + gained):
                break
        return gained

    def _transfers(self, point: Point, purse: Purse, scale: float) -> float:
        """Move money between pairs of items, in amounts that halve from the largest spending down."""
        x, costs, gained = point.x, self.costs, 0.0
        amount = float((costs * x).max())
        finest = max(amount * _FINEST_TRANSFER, costs[x > 0].min(initial=np.inf) / 2)
        while amount > finest:
            steps = np.clip(amount / costs, 1, 2e18).astype(np.int64)
            donors, recipients = np.flatnonzero(x), np.flatnonzero(x < self.bounds)
            down, up = np.minimum(steps, x)[donors], np.minimum(steps, self.bounds - x)[recipients]
            donors = donors[np.argsort(-point.gains(donors, x[donors] - down) / (down * costs[donors]))]
            rates = point.gains(recipients, x[recipients] + up) / np.maximum(
                up * costs[recipients], amount / 2
            )
            recipients, cursor = recipients[np.argsort(-rates)], np.zeros(1, np.int64)
            for first in range(0, len(donors), _N_DONORS):
                checkpoint()
                tried = donors[first : first + _N_DONORS], recipients, _N_RECIPIENTS, cursor
                found = transfer(
                    point.objective, point.state, x, purse, amount, *tried, 1e-13 * scale, point.counters
                )
                require_finite_gains(point.counters)
                gained += found
                if not found:
                    break
            amount /= 2
        return gained
