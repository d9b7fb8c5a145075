"""Portfolios of least CVaR, highest return or best ratio, from one linear program in standard units."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.checks import read_only
from nbopt._core.errors import InfeasibleError, warn
from nbopt._core.labels import Axis
from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.cvar.portfolio.feasibility import minimise, require_feasible
from nbopt._impl.cvar.portfolio.generation_kernels import SMALLEST, Solution, solve
from nbopt._impl.cvar.portfolio.limits import Book, Limit
from nbopt._impl.cvar.portfolio.program_kernels import REACH, Program, typical_return
from nbopt._impl.cvar.portfolio.segments import Segments
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

# Limits that allow this multiple of a portfolio leave its size free.
_FAR = 1e9


class Allocation(NamedTuple):
    """The fields of `nbopt.cvar.Portfolio`, for one portfolio."""

    weights: Floats
    cvar: float
    value_at_risk: float
    mean_return: float
    contributions: Floats
    gap: float
    converged: bool
    n_iter: int


class _Outcome(NamedTuple):
    """If the program is `unbounded`, the allocation is a point far along a ray."""

    allocation: Allocation
    unbounded: bool


def warn_unless_returns(table: Floats, assets: Axis) -> None:
    if table[0].min() > 0 and table.min() > 0 and table.mean() > 0.9:
        warn("returns looks like prices, with no loss and a large mean. Pass prices.pct_change().dropna().")
    if assets.index is not None and assets.index.dtype.kind == "M" and table.shape[1] > table.shape[0]:
        warn("returns has a date for each column, and columns are taken as assets. Pass its transpose.")


class PortfolioProblem:
    """Scenarios and limits, in units of a typical return and of the budget. The returns are not copied."""

    def __init__(
        self,
        returns: Floats,
        shares: Floats,
        means: Floats,
        tail: float,
        book: Book,
        tol: float,
        max_iter: int,
    ) -> None:
        self.returns, self.shares, self.tail, self.tol, self.max_iter = returns, shares, tail, tol, max_iter
        self.weight_unit, self.return_unit = book.size, typical_return(read_only(returns))
        self.unit = self.weight_unit * self.return_unit
        self.book = book.in_units(self.weight_unit, self.return_unit)
        if not (book.lower <= book.upper).all() or book.lower.max() == np.inf or book.upper.min() == -np.inf:
            require_feasible(self.book, self.unit)
        self.segments = Segments.of(self.book)
        self.mean_loss = self.book.costs._replace(linear=-means / self.return_unit)
        # The whole distribution's CVaR is its mean: one scenario, with room to spare in its cap.
        self.scenarios = read_only(returns if tail < 1 else (shares @ returns)[None])
        self.caps = np.minimum(shares / max(tail, 1e-300), 2.0) if tail < 1 else np.array([2.0])

    def frontier(self, targets: list[Any], n_points: int | None, advance: Advance) -> list[Allocation]:
        """The portfolios of least CVaR for some least returns, of which a single one may be ``None``."""
        allocations = []
        if len(targets) > 1 and max(targets) > self.highest_return:
            require_feasible(self._book_with(max(targets)), self.unit)
        if n_points is not None:
            if self.highest_return == np.inf:
                raise ValueError(
                    "n_points needs a highest return, and there is none. Tighten bounds, or give min_return."
                )
            allocations.append(self.least_cvar(None))
            advance(1)
            targets = np.linspace(allocations[0].mean_return, self.highest_return, n_points)[1:].tolist()
        return [*allocations, *run_tasks(self.least_cvar, targets, advance)]

    @cached_property
    def highest_return(self) -> float:
        return -minimise(self.mean_loss, self.book) * self.unit

    def least_cvar(self, min_return: float | None) -> Allocation:
        outcome = self._solve(self._book_with(min_return), 0.0)
        if outcome.unbounded:
            raise ValueError(
                "The CVaR has no minimum: some position gains in every bad scenario. Tighten bounds."
            )
        return outcome.allocation

    def highest_return_within(self, max_cvar: float, min_return: float | None) -> Allocation:
        outcome = self._solve(self._book_with(min_return), 1.0, max_cvar / self.unit)
        if outcome.unbounded:
            raise ValueError("The return has no maximum within max_cvar. Tighten bounds.")
        return outcome.allocation

    def best_ratio(self, max_cvar: float | None, min_return: float | None) -> Allocation:
        """Dinkelbach's method: a portfolio with ``cvar - mean / ratio < 0`` has a better ratio."""
        book = self._book_with(min_return)
        best, unbounded = self._solve(book, 0.0)
        least_cvar, n_iter, negligible = best.cvar - best.gap, best.n_iter, self.tol * self.unit
        if best.cvar < -negligible or (best.cvar <= negligible < best.mean_return):
            raise ValueError(
                "The ratio has no maximum, since a portfolio within the limits loses nothing in its tail. "
                "Subtract the risk-free rate from returns and leave out cash, or use more scenarios."
            )
        if min(best.mean_return, best.cvar) <= negligible:
            if self.highest_return <= 0:
                raise ValueError("max_ratio needs a positive mean return, and the limits allow none")
            largest = float(np.abs(self.mean_loss.linear).max()) * self.unit
            best = self.least_cvar(max(min(self.highest_return, largest) / 2, min_return or 0.0))
        while True:
            ratio = best.mean_return / best.cvar
            found, at_edge = self._solve(book, 1 / ratio, start=None if unbounded else best.weights)
            n_iter += found.n_iter
            # For every portfolio, mean / cvar <= ratio * (1 + shortfall / cvar).
            shortfall = max(found.mean_return / ratio - found.cvar + found.gap, 0.0)
            gap = ratio * shortfall / max(least_cvar, SMALLEST * best.cvar)
            improved = (
                found.cvar > negligible and found.mean_return > (1 + 1e-3 * self.tol) * ratio * found.cvar
            )
            if improved:
                best, unbounded = found, at_edge
            if not improved or gap <= 1e-2 * self.tol * ratio or n_iter >= 4 * self.max_iter:
                break
        converged = found.converged and shortfall <= self.tol * max(best.cvar, self.unit)
        if not book.costs.at(0 * best.weights, book.previous):  # so multiples have the same ratio
            best, is_free = self._sized(best, book, max_cvar)
            if is_free:  # the shortfall is then that of a portfolio as large as the reach
                unbounded, feasible = False, book.excess(best.weights / self.weight_unit) <= self.tol
                converged = feasible and shortfall <= self.tol * REACH * max(best.cvar, self.unit)
        if max_cvar is not None and best.cvar > (1 + 1e-12) * max_cvar:
            # Along the frontier, the ratio rises to its peak.
            best = self.highest_return_within(max_cvar, min_return)
            return best._replace(gap=best.gap / best.cvar)
        if unbounded:
            raise ValueError("The ratio has no maximum: it keeps rising with leverage. Tighten bounds.")
        return best._replace(gap=gap, converged=converged, n_iter=n_iter)

    def _sized(self, best: Allocation, book: Book, max_cvar: float | None) -> tuple[Allocation, bool]:
        """The largest multiple within the limits. If the size is free, aim at a leverage of 1 and say so."""
        w = best.weights / self.weight_unit
        factor = book.multiple_towards(w, _FAR)
        if is_free := factor == _FAR:
            factor = book.multiple_towards(w, 1 / float(np.abs(best.weights).sum()))
        if max_cvar is not None and max_cvar > 0 and (is_free or factor * best.cvar > max_cvar):
            factor = book.multiple_towards(w, max_cvar / best.cvar)
        if abs(factor - 1) < self.tol:
            return best, is_free
        sized = ("weights", "cvar", "value_at_risk", "mean_return", "contributions")
        return best._replace(**{name: factor * getattr(best, name) for name in sized}), is_free

    def _book_with(self, min_return: float | None) -> Book:
        if min_return is None:
            return self.book
        limit = Limit("min_return", self.mean_loss, -np.inf, -min_return / self.unit)
        return self.book._replace(limits=[*self.book.limits, limit])

    def _solve(
        self, book: Book, reward: float, max_risk: float = np.inf, start: Floats | None = None
    ) -> _Outcome:
        """Minimise ``cvar - reward * mean``, or maximise the mean within `max_risk`.

        Limits have a finite penalty and open bounds a finite reach. Each is raised if it proves to matter.
        """
        segments, n_iter = self.segments, 0
        rows, targets, equal = segments.stack(book.limits)
        if np.isinf(targets).any():
            require_feasible(book, self.unit)
        costs, fixed_cost = segments.linearise(book.costs)
        losses, fixed_loss = segments.linearise(self.mean_loss)
        if max_risk < np.inf:
            reward /= np.abs(losses).max(initial=0) or 1.0
        rest, guess = segments.at(book.previous), segments.at(book.spread_weights())
        if start is not None:
            rest = guess = segments.at(start / self.weight_unit)
        penalty, reach = REACH, REACH * (1 + np.abs(rest).max(initial=0))
        while True:
            low, high = np.maximum(segments.low, -reach), np.minimum(segments.high, reach)
            program = Program(
                self.scenarios,
                1 / self.return_unit,
                self.caps,
                segments.anchors,
                segments.assets,
                low,
                high,
                costs,
                -reward * losses,
                rows,
                targets,
                equal,
                max_risk - fixed_cost,
                penalty,
            )
            is_open = (low > segments.low) | (high < segments.high)
            # The lower bound multiplies a reduced cost's error by the reach.
            tol = self.tol * (0.1 / REACH if is_open.any() else 1e-3)
            solution = solve(program, rest, guess, tol, self.max_iter - n_iter, True)
            x, n_iter = solution.point.x, n_iter + solution.n_iter
            excess = rows @ x - targets
            violation = max(
                np.where(equal, np.abs(excess), excess).max(initial=0), solution.risk - program.max_risk
            )
            feasible = violation <= max(1e-2 * self.tol, 1e-9) * max(np.abs(x).max(initial=0), 1)
            farthest = float(np.abs(x[is_open]).max(initial=0))
            at_edge = farthest > 0.99 * reach
            if not feasible and not at_edge and penalty == REACH:
                self._require_feasible(book, max_risk)
            unbounded = farthest > 0.01 * reach and self._has_ray(program, segments)
            if (
                unbounded
                or (feasible and not at_edge)
                or n_iter >= self.max_iter
                or max(penalty, reach) > REACH**3
            ):
                break
            penalty, reach = penalty * (1 if feasible else REACH), reach * (REACH if at_edge else 1)
        allocation = self._measure(solution._replace(n_iter=n_iter))
        objective = -reward * allocation.mean_return / self.unit
        bound = solution.bound + reward * fixed_loss
        if max_risk == np.inf:
            objective, bound = objective + allocation.cvar / self.unit, bound + fixed_cost
        gap = max(objective - bound, 0.0) + 1e-12 * abs(objective)
        converged = bool(feasible and gap <= self.tol * max(abs(objective), 1.0))
        gap *= self.unit / (reward if max_risk < np.inf else 1.0)
        return _Outcome(allocation._replace(gap=float(gap), converged=converged), unbounded)

    def _has_ray(self, program: Program, segments: Segments) -> bool:
        """Whether the objective falls along a direction in which no limit is ever met."""
        limited, zeros = program.max_risk < np.inf, np.zeros(len(program.low))
        cone = program._replace(
            anchors=0 * program.anchors,
            low=-1.0 * (segments.low == -np.inf) - 1e-12,
            high=1.0 * (segments.high == np.inf) + 1e-12,
            targets=0 * program.targets,
            max_risk=0.0 if limited else np.inf,
        )
        found = solve(cone, zeros, zeros, 1e-9, self.max_iter, True)
        return bool((0 if limited else found.risk) - program.gains @ found.point.x < -1e-6)

    def _require_feasible(self, book: Book, max_risk: float) -> None:
        require_feasible(book, self.unit)
        if max_risk < np.inf:
            safest = self._solve(book, 0.0).allocation
            if safest.cvar - safest.gap > (max_risk + 1e-3 * self.tol * SMALLEST) * self.unit:
                names = (*book.names, "max_cvar")
                raise InfeasibleError(
                    f"These limits cannot all hold: {', '.join(names)}. "
                    f"The other limits allow a CVaR of no less than {safest.cvar:.6g}.",
                    names,
                )

    def _measure(self, solution: Solution) -> Allocation:
        point, book = solution.point, self.book
        w = np.clip(point.weights, book.lower, book.upper)
        losses = point.losses if self.tail < 1 else self.returns @ w / -self.return_unit
        cost = book.costs.at(w, book.previous)
        value_at_risk, cvar = upper_tail(losses, self.shares, self.tail)
        # Scenarios tie at the optimum, and the duals are what splits the tail's edge fairly among them.
        contributions = w * point.marginals + book.costs.per_trade * np.abs(w - book.previous)
        # What is left is rounding, and the cost of forced sales.
        sizes = np.abs(contributions) if contributions.any() else np.ones(len(w))
        contributions += (cvar + cost - contributions.sum()) * (sizes / sizes.sum())
        return Allocation(
            weights=w * self.weight_unit,
            cvar=(cvar + cost) * self.unit,
            value_at_risk=(value_at_risk + cost) * self.unit,
            mean_return=-self.mean_loss.at(w, book.previous) * self.unit,
            contributions=contributions * self.unit,
            gap=np.inf,
            converged=False,
            n_iter=solution.n_iter,
        )
