"""The smoothing solver: Newton's method on a smoothed objective, for any loss and any table.

The kinks of CVaR and of the loss are smoothed over a width. Each round minimises that function, then
narrows the width and re-centres the smoothing on the tail weights and slopes just found. Re-centring
makes this the method of multipliers, which reaches the optimum while the width is still finite. X is
only read, and only rows that carry weight take part in a Newton step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.cvar.dual_bound import lower_bound, tangents
from nbopt._impl.cvar.loss_kernels import HINGE
from nbopt._impl.cvar.problem import Problem, Solution
from nbopt._impl.cvar.smooth_kernels import Losses, tail_fractions
from nbopt._numeric.linear_algebra import conjugate_gradients, factorise
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

NARROWING = 5
STEPS_PER_ROUND = 30
_CG_TOL = 0.1
_EASY_ROWS = 1.5
# The L1 penalty is smoothed over this share of the width.
_L1_WIDTH = 0.1


class RowState(NamedTuple):
    """The smoothed objective's parts at some outputs."""

    losses: Losses
    fractions: Floats
    weights: Floats


def solve_smooth(problem: Problem, start: Floats, tol: float, max_iter: int, advance: Advance) -> Solution:
    design, theta = problem.design, start
    z = design.predict(theta)
    smoothed = SmoothedObjective.initial(problem, z)
    best = Solution(theta, problem.objective(theta, z), 0.0, 0)
    point, n_iter, steps_in_round, last_error = smoothed.at(z), 0, 0, np.inf
    while n_iter < max_iter and not problem.within(tol, best.objective, best.bound):
        checkpoint()
        gradient, step = newton_step(problem, smoothed, point, theta)
        decrement = -float(np.vdot(gradient, step))
        if decrement > 0:
            change = design.predict(step)
            length, point = line_search(smoothed, theta, step, z, change, decrement)
            theta, z = theta + length * step, z + length * change
        n_iter, steps_in_round = n_iter + 1, steps_in_round + 1
        advance(1)
        objective = problem.objective(theta, z)
        dual_value = float(point.weights @ tangents(problem, z, point.losses.slopes))
        dual_value += np.sum(problem.penalty * theta**2) / 2
        candidate = theta
        if problem.l1 is not None:
            l1_slopes = smoothed.l1_slopes(theta)
            dual_value += np.vdot(l1_slopes, theta)
            candidate = np.where(np.abs(l1_slopes) < problem.l1, 0.0, theta)
            objective = max(objective, reached := problem.objective_at(candidate))
        if (reached := objective if candidate is theta else reached) < best.objective:
            best = best._replace(theta=candidate, objective=reached)
        smoothing_error, allowed = objective - dual_value, tol * max(objective, problem.smallest_objective)
        fine_enough, stuck = smoothing_error <= allowed / 2, steps_in_round >= STEPS_PER_ROUND
        # While many rows share the smoothed edge, a narrower one costs Newton's method next to nothing.
        easy = np.count_nonzero((point.fractions > 0) & (point.fractions < 1)) > _EASY_ROWS * theta.size
        # At a width that will do, steps go on until the gradient vanishes, which the bound needs.
        wanted = 1e-10 * allowed if fine_enough else max(smoothing_error, allowed) * (1.0 if easy else 0.05)
        next_round = stuck or decrement <= wanted
        if (fine_enough and decrement <= allowed) or stuck or n_iter == max_iter:
            duals = point.weights, point.losses.slopes
            if (bound := lower_bound(problem, theta, z, *duals)) >= best.bound:
                best = best._replace(bound=bound, duals=duals)
        if next_round:
            if fine_enough:  # a narrow width magnifies rounding, which may be what holds the gradient up
                factor = float(NARROWING)
            else:
                factor = 1 / NARROWING if easy else 1.0 if smoothing_error < 0.65 * last_error else 1 / 3
            smoothed.recentre(point, 1.0 if stuck else factor, theta)
            point, steps_in_round, last_error = smoothed.at(z), 0, smoothing_error
    return best._replace(n_iter=n_iter)


class SmoothedObjective:
    """The objective with its kinks smoothed, plus ``sum(gradient_correction * theta)``."""

    def __init__(self, problem: Problem, tau: float, width: float) -> None:
        self.problem, self.caps, self.tail_mass = problem, problem.caps, problem.tail_mass
        self.tau, self.width, self.least_width = tau, width, 1e-9 * width
        self.gradient_correction, self.l1_centres = np.zeros((2, *problem.start.shape))
        self.preconditioner: Callable[[Floats], Floats] = np.asarray
        self.fraction_centres = np.full(len(self.caps), min(problem.tail, 0.5))
        self.slope_centres = (
            np.zeros((len(self.caps), len(self.gradient_correction))) if problem.risk.kinked else None
        )

    @classmethod
    def initial(cls, problem: Problem, z: Floats) -> "SmoothedObjective":
        tau, cvar = upper_tail(problem.losses(z).values, problem.shares, problem.tail)
        return cls(problem, tau, max(2 * (cvar - tau), cvar, 1e-9))

    def at(self, z: Floats, *, move_tau: bool = True) -> RowState:
        """Tau moves to where the rows' weights fill the tail, unless they are only a part of the table."""
        problem, fractions = self.problem, np.zeros(len(z))
        losses = problem.losses(z, self.slope_centres, self.width)
        if self.tail_mass and not move_tau:
            np.clip(self.fraction_centres + (losses.values - self.tau) * (1 / self.width), 0, 1, fractions)
        elif self.tail_mass:
            self.tau = tail_fractions(
                losses.values,
                self.fraction_centres,
                self.caps,
                self.tail_mass,
                self.width,
                self.tau,
                fractions,
            )
        weights = self.caps * fractions
        if problem.mean_weight:
            weights += problem.mean_weights
        return RowState(losses, fractions, weights)

    def l1_slopes(self, theta: Floats) -> Floats:
        """The smoothed L1 penalty's gradient. Where it is inside its range, the weight belongs at zero."""
        l1 = self.problem.l1
        return (
            0 * theta
            if l1 is None
            else np.clip(self.l1_centres + l1 * theta / (_L1_WIDTH * self.width), -l1, l1)
        )

    def recentre(self, point: RowState, factor: float, theta: Floats) -> None:
        self.l1_centres = self.l1_slopes(theta)
        self.fraction_centres = point.fractions
        if self.slope_centres is not None:
            self.slope_centres = point.losses.slopes
        self.width = max(self.width * factor, self.least_width)


def newton_step(
    problem: Problem, smoothed: SmoothedObjective, point: RowState, theta: Floats
) -> tuple[Floats, Floats]:
    """Return the gradient, and Newton's step with a little damping for the flat parts of a loss."""
    hessian = _Hessian(problem, smoothed, point)
    gradient = problem.design.combine(hessian.weights[:, None] * hessian.slopes, hessian.index)
    gradient += (
        problem.penalty * theta + smoothed.gradient_correction + (l1_slopes := smoothed.l1_slopes(theta))
    )
    norm = float(np.linalg.norm(gradient))
    diagonal = problem.penalty + 0.1 * norm / (1 + np.linalg.norm(theta - problem.start))
    held = (
        np.zeros_like(theta)
        if problem.l1 is None
        else (np.abs(l1_slopes) < problem.l1) * problem.l1 / (_L1_WIDTH * smoothed.width)
    )
    diagonal = diagonal + held
    if hessian.n_outputs == 1 and problem.design.worth_copying(hessian.index) and problem.l1 is None:
        # An earlier step's factor is a good preconditioner, so try for as long as a new one would take.
        product, n_products = hessian.single_precision_product(diagonal), problem.design.size // 8
        step = conjugate_gradients(product, gradient, _CG_TOL, n_products, smoothed.preconditioner)
        if np.linalg.norm(product(step) - gradient) <= 2 * _CG_TOL * norm:
            return gradient, -step
    if hessian.affordable:
        matrix = hessian.matrix()
        matrix.flat[:: len(matrix) + 1] += diagonal.ravel()
        solve = factorise(matrix)
        smoothed.preconditioner = lambda v: solve(v.ravel()).reshape(v.shape)
        return gradient, -smoothed.preconditioner(gradient)
    return gradient, -conjugate_gradients(
        lambda v: hessian.times(v) + diagonal * v, gradient, _CG_TOL, 200, lambda v: v / (1 + held)
    )


class _Hessian:
    """The second derivative of the smoothed risk, from the rows that carry weight.

    In its outputs, a row's Hessian is ``diag(curvatures) - coupling coupling'`` through its loss. Rows on the
    tail's smoothed edge add ``edge_curvatures * slopes slopes'``, less what tau absorbs by moving.
    """

    def __init__(self, problem: Problem, smoothed: SmoothedObjective, point: RowState) -> None:
        self.design = design = problem.design
        self.index = index = np.flatnonzero(point.weights > 0)
        self.weights, self.slopes = point.weights[index], point.losses.slopes[index]
        fractions = point.fractions[index]
        self.edge_curvatures = smoothed.caps[index] * ((fractions > 0) & (fractions < 1)) / smoothed.width
        self.n_outputs = self.slopes.shape[1]
        self.coupling = None
        if self.n_outputs == 1:
            self.curvatures = (self.weights * point.losses.curvatures[index])[:, None]
        else:
            mass = np.maximum(self.slopes + problem.own_class()[index], 0)
            if problem.loss.kind == HINGE:
                mass = (mass > 1e-15) / smoothed.width
            self.curvatures = self.weights[:, None] * mass
            self.coupling = self.curvatures / np.sqrt(self.curvatures.sum(axis=1, keepdims=True))
        size = self.n_outputs * design.size
        self.affordable = design.factorable and (self.n_outputs == 1 or size <= 1500)

    def single_precision_product(self, diagonal: Floats) -> Callable[[Floats], Floats]:
        """Products with the Hessian plus `diagonal`, from a copy of the rows that is half as large."""
        slopes = self.slopes[:, 0]
        coupling = self.edge_curvatures * slopes
        curvatures, total = self.curvatures[:, 0] + coupling * slopes, self.edge_curvatures.sum() or 1

        return self.design.single_precision_product(
            self.index, lambda change: curvatures * change - coupling * (coupling @ change / total), diagonal
        )

    def times(self, step: Floats) -> Floats:
        change = self.design.predict(step, self.index)
        loss_change = np.einsum("ij,ij->i", self.slopes, change)
        loss_change -= self.edge_curvatures @ loss_change / (self.edge_curvatures.sum() or 1)
        factors = self.curvatures * change + (self.edge_curvatures * loss_change)[:, None] * self.slopes
        if self.coupling is not None:
            factors -= self.coupling * np.einsum("ij,ij->i", self.coupling, change)[:, None]
        return self.design.combine(factors, self.index)

    def matrix(self) -> Floats:
        design, edge = self.design, self.edge_curvatures > 0
        tau_coupling = design.combine(
            self.edge_curvatures[edge, None] * self.slopes[edge], self.index[edge]
        ).ravel()
        total = -np.outer(tau_coupling, tau_coupling) / (self.edge_curvatures.sum() or 1)
        if self.coupling is None:
            weights = self.curvatures[:, 0] + self.edge_curvatures * self.slopes[:, 0] ** 2
            return total + design.gram(weights[weights != 0], self.index[weights != 0])
        blocks = total.reshape(self.n_outputs, design.size, self.n_outputs, design.size)
        for part in design.chunks(len(self.index), self.n_outputs):
            checkpoint()
            rows, curvatures, edge_curvatures = (
                design.dense(self.index[part]),
                self.curvatures[part],
                self.edge_curvatures[part],
            )
            curved, edge = np.count_nonzero(curvatures, axis=1) > 1, edge_curvatures > 0
            for k in range(self.n_outputs):
                blocks[k, :, k] += (rows[curved].T * curvatures[curved, k]) @ rows[curved]
            total -= _outer_gram(self.coupling[part][curved], rows[curved])
            total += _outer_gram(self.slopes[part][edge] * np.sqrt(edge_curvatures[edge, None]), rows[edge])
        return total


def _outer_gram(factors: Floats, rows: Floats) -> Floats:
    """The Gram matrix of the rows' outer products with their factors."""
    outer = (factors[:, :, None] * rows[:, None, :]).reshape(len(rows), factors.shape[1] * rows.shape[1])
    return outer.T @ outer


def line_search(
    smoothed: SmoothedObjective, theta: Floats, step: Floats, z: Floats, change: Floats, decrement: float
) -> tuple[float, RowState]:
    """Find a length at which most of the slope is gone. Slopes stay accurate where values no longer do."""
    penalty_slope, sparse = smoothed.problem.penalty * step, smoothed.problem.l1 is not None
    low, low_slope, high, high_slope, length = 0.0, -decrement, np.inf, np.inf, 1.0
    for attempt in range(70):
        point = smoothed.at(z + length * change)
        slope = np.einsum("i,ij,ij->", point.weights, point.losses.slopes, change)
        slope += np.vdot(penalty_slope, theta + length * step) + np.vdot(smoothed.gradient_correction, step)
        slope += np.vdot(smoothed.l1_slopes(theta + length * step), step) if sparse else 0.0
        if -0.4 * decrement <= slope <= 0.1 * decrement or decrement < 1e-24:
            return length, point
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if high == np.inf:
            length *= 3
        else:  # by secants, and by halving once the slope proves to be nearly a step
            part = low_slope / (low_slope - high_slope) if attempt < 6 else 0.5
            length = low + (high - low) * float(np.clip(part, 0.1, 0.9))
        if length > 1e6:
            break
    return low, smoothed.at(z + low * change)
