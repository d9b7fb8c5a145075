"""Least-CVaR portfolios, as linear programs for the interior-point method."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from nbopt._core.errors import InfeasibleError, warn
from nbopt._core.labels import Axis
from nbopt._core.progress import Advance, silent
from nbopt._core.threads import run_tasks
from nbopt._impl.cvar.interior_point import Optimum, Stopping, interior_point, solve_on_working_set
from nbopt._impl.cvar.interior_point_kernels import LINEAR, Program
from nbopt._impl.cvar.portfolio_limits import Limit, limit, maximise, require_feasible, stack
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats, Indices

# In units of a typical return, a CVaR below this counts as zero.
_SMALLEST = 1e-3


class Point(NamedTuple):
    """A portfolio in the user's units. `slope` is the rise in least CVaR per unit of mean return."""

    weights: Floats
    cvar: float
    value_at_risk: float
    mean_return: float
    contributions: Floats
    gap: float
    converged: bool
    slope: float


def warn_unless_returns(table: Floats, assets: Axis) -> None:
    if table.min() > 0 and table.mean() > 0.9:
        warn("returns looks like prices, with no loss and a large mean. Pass prices.pct_change().dropna().")
    if assets.index is not None and assets.index.dtype.kind == "M" and table.shape[1] > table.shape[0]:
        warn("returns has a date for each column, and columns are taken as assets. Pass its transpose.")


class PortfolioProblem:
    """Scenarios and limits, scaled to about 1."""

    def __init__(
        self, returns: Floats, shares: Floats, tail: float, limits: list[Limit], tol: float, max_iter: int
    ) -> None:
        self.shares, self.tail, self.tol, self.max_iter = shares, tail, tol, max_iter
        self.n_assets, width = returns.shape[1], limits[0].rows.shape[1]
        self.weight_unit = _weight_unit(limits)
        self.limits = [
            each._replace(low=each.low / self.weight_unit, high=each.high / self.weight_unit)
            for each in limits
        ]
        largest = float(np.abs(returns).max()) or 1.0
        return_unit = largest * float(np.mean(shares @ np.abs(returns / largest))) or 1.0
        self.returns, self.unit = returns / return_unit, return_unit * self.weight_unit
        self.means = np.pad(shares @ self.returns, (0, width - self.n_assets))
        A, b, E, f = stack(self.limits)
        nearest = np.linalg.lstsq(E, f)[0]
        if (A @ nearest > b).any() or (np.abs(E @ nearest - f) > 1e-12).any():
            require_feasible(self.limits, self.unit)
        # The whole distribution's CVaR is its mean: one scenario, with room to spare in its cap.
        self.scenarios = self.returns if tail < 1 else self.means[None, : self.n_assets]
        self.caps = np.minimum(shares / max(tail, shares.min()), 2.0) if tail < 1 else np.array([2.0])
        self.bounds = next(each for each in self.limits if each.name == "bounds")

    def solve(
        self, targets: list[Any], n_points: int | None, max_cvar: float | None, advance: Advance
    ) -> list[Point]:
        """The portfolios for some least returns, of which a single one may be ``None``."""
        if targets != [None] and max(targets) > self.highest_return[0]:
            require_feasible(self._limits_with(max(targets)), self.unit)
        if max_cvar is not None:
            return [self.highest_return_within(max_cvar, targets[0])]
        points = []
        if n_points is not None:
            highest = self.highest_return[0]
            if highest == np.inf:
                raise ValueError(
                    "n_points needs a highest return, and there is none. Tighten bounds, or give min_return."
                )
            points.append(self.least_cvar(None))
            advance(1)
            targets = np.linspace(points[0].mean_return, highest, n_points)[1:].tolist()
        return [*points, *run_tasks(self.least_cvar, targets, advance)]

    @cached_property
    def highest_return(self) -> tuple[float, list[Limit]]:
        """The highest mean return, and the equalities that hold there."""
        highest, equalities = maximise(self.means, self.limits)
        return highest * self.unit, equalities

    def least_cvar(self, min_return: float | None) -> Point:
        """The portfolio of least CVaR. `min_return` must be within reach."""
        # At the highest return the limit on it has no finite price, so the equalities there stand in for it.
        at_highest_return = (
            min_return is not None and min_return >= self.highest_return[0] - 1e-10 * self.unit
        )
        A, b, E, f = stack(self.limits + self.highest_return[1] if at_highest_return else self.limits)
        min_return = None if at_highest_return else min_return
        # With x = offset + span @ y, only inequalities remain.
        offset, span = np.linalg.lstsq(E, f)[0], scipy.linalg.null_space(E) if len(E) else np.eye(A.shape[1])
        span = span if span.size else np.zeros((len(offset), 1))
        length = float(np.linalg.norm(self.means)) or 1.0
        if min_return is not None:
            A, b = np.vstack([A, -self.means / length]), np.append(b, -min_return / self.unit / length)
        rows, bounds_of_rows = A @ span, b - A @ offset
        binding = np.abs(rows).max(axis=1) > 1e-12  # the others were settled by the equalities
        # A hair of slack gives an interior to limits that leave a single point.
        rows, bounds_of_rows = rows[binding], bounds_of_rows[binding] + 1e-11
        free, origin = span[: self.n_assets], offset[: self.n_assets]

        def solve(index: Indices, y: Floats, losses: Floats, max_iter: int) -> Optimum:
            chosen, n_terms = self.scenarios[index], len(index) + len(rows)
            program = Program(
                kind=LINEAR,
                threshold=0.0,
                rows=np.vstack([chosen @ -free, rows]),
                targets=np.append(chosen @ origin, bounds_of_rows),
                signs=np.ones(n_terms),
                tau_coefficients=(np.arange(n_terms) < len(index)).astype(float),
                mean_weights=np.zeros(n_terms),
                caps=np.append(self.caps[index], np.full(len(rows), np.inf)),
                linear=np.append(np.zeros(len(y)), 1.0),
                penalty=np.zeros(len(y) + 1),
            )
            stopping = Stopping(1e-3 * self.tol, _SMALLEST, max_iter)
            return interior_point(
                program, y, np.append(losses[index], rows @ y - bounds_of_rows), stopping, silent
            )

        optimum, index = solve_on_working_set(
            solve,
            lambda y: self.scenarios @ -(origin + free @ y),
            np.zeros(free.shape[1]),
            self.caps,
            1.0,
            1e-3 * self.tol * _SMALLEST,
            self.max_iter,
        )
        y, duals = optimum.w, optimum.duals[len(index) :]
        widths = self.bounds.high - self.bounds.low
        if not np.abs(y).max() < 1e8 + 10 * np.linalg.norm(widths[widths < np.inf]):
            raise ValueError(
                "The CVaR has no minimum: some position gains in every bad scenario. Tighten bounds."
            )
        tail_weights = np.clip(optimum.duals[: len(index)], 0, self.caps[index])
        marginal = tail_weights / tail_weights.sum() @ -self.scenarios[index]
        # Weak duality. What slope the prices leave is charged over the longest move that is allowed.
        dual_residual = np.linalg.norm(marginal @ free + duals @ rows)
        diameter = 2 * min(np.linalg.norm(widths), 10 * (1 + np.linalg.norm(y)))
        bound = (
            marginal @ (origin + free @ y) + duals @ (rows @ y - bounds_of_rows) - dual_residual * diameter
        )
        slope = duals[-1] / length if min_return is not None and binding[-1] else 0.0
        violation = (rows @ y - bounds_of_rows).max(initial=0)
        return self._point(origin + free @ y, marginal, bound, slope, violation <= 10 * self.tol)

    def highest_return_within(self, max_cvar: float, min_return: float | None) -> Point:
        """Walk the frontier by Newton's method. It is convex, so each tangent bounds the best return."""
        safest = self.least_cvar(min_return)
        allowed = self.tol * max(abs(max_cvar), _SMALLEST * self.unit)
        if safest.cvar - safest.gap > max_cvar + 1e-3 * allowed:
            names = (*(each.name for each in self._limits_with(min_return)), "max_cvar")
            raise InfeasibleError(
                f"These limits cannot all hold: {', '.join(names)}. "
                f"The other limits allow a CVaR of no less than {safest.cvar:.6g}.",
                names,
            )
        best, ceiling = safest, self.highest_return[0]
        scale = max(abs(safest.mean_return), float(np.abs(self.means).max()) * self.unit)
        target = best.mean_return + min((ceiling - best.mean_return) / 2, scale)
        for _ in range(60):
            if ceiling - best.mean_return <= self.tol * max(scale, abs(best.mean_return)):
                return best._replace(gap=max(ceiling - best.mean_return, 0.0))
            point = self.least_cvar(target)
            if point.slope > 0:
                ceiling = min(ceiling, target + (max_cvar - point.cvar + point.gap) / point.slope)
            if point.cvar <= max_cvar + 1e-3 * allowed:
                best = max(best, point, key=lambda each: each.mean_return)
            elif point.cvar <= max_cvar + allowed:  # a trace of the best so far brings it inside
                share = (point.cvar - max_cvar) / (point.cvar - best.cvar)
                best = self._blend(point, best, min(share, 1.0))
            target = min(ceiling, best.mean_return + 100 * max(scale, abs(best.mean_return)))
            if point.slope == 0 and point.cvar > max_cvar:  # the summit has no tangent
                target = (best.mean_return + ceiling) / 2
            if target > 1e7 * scale:
                raise ValueError("The return has no maximum within max_cvar. Tighten bounds.")
        return best._replace(gap=ceiling - best.mean_return, converged=False)

    def _limits_with(self, min_return: float | None) -> list[Limit]:
        if min_return is None:
            return self.limits
        return [*self.limits, limit("min_return", self.means, min_return / self.unit, np.inf)]

    def _blend(self, point: Point, other: Point, share: float) -> Point:
        w = (point.weights + share * (other.weights - point.weights)) / self.weight_unit
        marginal = np.divide(point.contributions / self.unit, w, out=np.zeros_like(w), where=w != 0)
        return self._point(w, marginal, np.inf, point.slope, point.converged)

    def _point(self, w: Floats, marginal: Floats, bound: float, slope: float, feasible: bool) -> Point:
        """Measure the weights `w`. `marginal` is each asset's mean loss in the tail."""
        w = np.clip(w, self.bounds.low, self.bounds.high)
        value_at_risk, cvar = upper_tail(self.returns @ -w, self.shares, self.tail)
        # Scenarios tie at the optimum, and the prices are what splits the tail's edge fairly among them.
        contributions = w * marginal
        sizes = np.abs(contributions) if contributions.any() else np.ones(len(w))
        contributions += (cvar - contributions.sum()) * (sizes / sizes.sum())
        gap = max(cvar - bound, 0.0) + 1e-12 * abs(cvar)
        return Point(
            weights=w * self.weight_unit,
            cvar=cvar * self.unit,
            value_at_risk=value_at_risk * self.unit,
            mean_return=float(self.means[: self.n_assets] @ w) * self.unit,
            contributions=contributions * self.unit,
            gap=float(gap) * self.unit,
            converged=bool(feasible and gap <= self.tol * max(abs(cvar), 1.0)),
            slope=float(slope),
        )


def _weight_unit(limits: list[Limit]) -> float:
    """The size of the budget, or else of the first limit that has one."""
    for each in limits:
        sizes = np.abs(np.append(each.low, each.high))
        if size := sizes[np.isfinite(sizes)].max(initial=0):
            return float(size)
    return 1.0
