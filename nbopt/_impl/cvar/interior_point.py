"""Mehrotra's predictor and corrector, and the working set that keeps its programs small."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance
from nbopt._core.threads import count_blocks, run_blocks
from nbopt._impl.cvar import interior_point_kernels as kernel
from nbopt._impl.cvar.interior_point_kernels import Program, Variables, Workspace
from nbopt._numeric.linear_algebra import factorise
from nbopt._numeric.selection import upper_tail
from nbopt._types import Array, Floats, Indices


class Optimum(NamedTuple):
    w: Floats
    tau: float
    duals: Floats
    n_iter: int


class Stopping(NamedTuple):
    """Stop at a gap of `tol` times the objective, or times `smallest_objective` if that is more."""

    tol: float
    smallest_objective: float
    max_iter: int


def interior_point(
    program: Program, w: Floats, values: Floats, stopping: Stopping, advance: Advance
) -> Optimum:
    """Solve a program from the weights `w`, at which its terms have these `values`."""
    work, cost = _allocate(program, w, values)
    x, step = work.at.x, work.step.x
    n_pairs = len(program.caps) + np.isfinite(program.caps).sum()

    def sweep(phase: int, length: float = 0.0, barrier: float = 0.0) -> tuple[Floats, list[float]]:
        run_blocks(kernel.sweep, len(work.block_sums), program, work, phase, length, barrier, work=cost / 3)
        sums = work.block_sums.sum(axis=0).tolist()
        sums[kernel.INVERSE_STEP] = max(work.block_sums[:, kernel.INVERSE_STEP].max(), 0.5)
        return work.block_vectors.sum(axis=0), sums

    length, best, last_progress, kept = 0.0, np.inf, 0, (x, work.at.duals)
    for n_iter in range(stopping.max_iter + 1):
        (gradient, rhs, coupling), sums = sweep(kernel.ASSEMBLE, length)
        penalty_gradient = program.penalty * x
        gradient += program.linear + penalty_gradient
        objective = float(sums[kernel.OBJECTIVE] + x @ (program.linear + penalty_gradient / 2))
        allowed = stopping.tol * max(abs(objective), stopping.smallest_objective)
        gap, residual = sums[kernel.GAP], math.hypot(*gradient)
        error = gap + sums[kernel.INFEASIBILITY]
        # While a violated constraint's dual climbs, the error grows and yet the steps are useful.
        climbing = program.kind == kernel.LINEAR and gap > allowed and length > 0.02
        if error + residual <= best:
            kept = x.copy(), work.at.duals.copy()
        if error + residual < 0.98 * best or climbing:
            best, last_progress = min(best, error + residual), n_iter
        # Below a hundredth of the gap allowed, rounding only makes the residuals worse.
        done = error <= allowed and (residual <= 100 * stopping.tol or gap <= 0.01 * allowed)
        patience = 20 if gap > allowed else 3
        stalled = n_iter > last_progress + patience or not error + residual + np.abs(x).max() < 1e30
        if done or stalled or n_iter == stopping.max_iter:
            break
        matrix = np.diag(program.penalty)
        matrix[:-1, :-1] += work.block_matrices.sum(axis=0)
        matrix[-1] += coupling
        matrix[-1, -1] += sums[kernel.TAU_HESSIAN]
        solve = factorise(matrix)
        step[:] = solve(-gradient - rhs)
        (rhs, centring, _), sums = sweep(kernel.PREDICT)
        length = min(1.0, 1 / sums[kernel.INVERSE_STEP])
        shrinkage = min(
            1 + length * (sums[kernel.GAP_LINEAR] + length * sums[kernel.GAP_QUADRATIC]) / gap, 1.0
        )
        # A curved loss falls off its linear model, so the barrier must not drop as fast.
        barrier = max(shrinkage**3, 0.0 if program.kind == kernel.LINEAR else 0.02) * gap
        # Nor may it outrun the infeasibility, or the steps jam against the boundary.
        barrier = max(barrier, min(0.1 * sums[kernel.INFEASIBILITY], gap)) / n_pairs
        step[:] = solve(-gradient - rhs - barrier * centring)
        length = min(1.0, 0.99 / sweep(kernel.CORRECT, barrier=barrier)[1][kernel.INVERSE_STEP])
        x += length * step
        advance(1)
    # Past its best, an iterate is spoiled by rounding, unless it is running off to infinity.
    x, duals = (x, work.at.duals) if done or np.abs(x).max() > 1e8 else kept
    return Optimum(x[:-1], float(x[-1]), duals, n_iter)


def _allocate(program: Program, w: Floats, values: Floats) -> tuple[Workspace, float]:
    """Return the working arrays, and the cost of an iteration."""
    n_terms, size = program.rows.shape
    cost = n_terms * (size * (size + 8) + 200)
    n_blocks = count_blocks(cost / 4, min(64, n_terms / (8 * size)))
    at, upper_duals = _starting_point(program, w, values)
    blocks = (np.zeros((n_blocks, *shape)) for shape in [(size, size), (3, size + 1), (kernel.N_SUMS,)])
    return Workspace(
        at, Variables(*map(np.zeros_like, at)), upper_duals, *np.zeros((3, n_terms)), *blocks
    ), cost


def _starting_point(program: Program, w: Floats, values: Floats) -> tuple[Variables, Floats]:
    """Put tau at the quantile, and every other variable well inside its range."""
    soft, tail_mass = np.isfinite(program.caps), program.linear[-1]
    caps = np.where(soft, program.caps, 0)
    tail_caps = caps * program.tau_coefficients
    tau, cvar = upper_tail(values, tail_caps, tail_mass)
    excesses = values - program.tau_coefficients * tau
    margin = caps @ np.abs(excesses) / caps.sum() + 0.1 * abs(cvar) + 1e-6
    margin += excesses[~soft].max(initial=0)
    violations = (np.maximum(excesses, 0) + margin) * soft
    slacks = np.maximum(-excesses, 0) + margin
    duals = caps * np.where(program.tau_coefficients, min(tail_mass / tail_caps.sum(), 0.9), 0.5)
    duals[~soft] = duals @ slacks / soft.sum() / slacks[~soft]
    return Variables(np.append(w, tau), duals, slacks, violations), np.where(soft, caps - duals, 1)


def first_working_set(values: Floats, caps: Floats, tail_mass: float, size: int) -> Array:
    """Mark half again as many of the worst terms as the tail holds, and some evenly spaced ones."""
    chosen = np.zeros(len(values), bool)
    in_reach = int(np.count_nonzero(values >= upper_tail(values, caps, 1.5 * tail_mass)[0]))
    chosen[_worst(values, in_reach + 20 * size)] = True
    chosen[:: max(len(values) // (10 * size), 1)] = True
    return chosen | (chosen.mean() > 0.7)


def solve_on_working_set(
    solve: Callable[[Indices, Floats, Floats, int], Optimum],
    evaluate: Callable[[Floats], Floats],
    w: Floats,
    caps: Floats,
    tail_mass: float,
    negligible: float,
    max_iter: int,
) -> tuple[Optimum, Indices]:
    """Minimise over the terms that can reach the tail, adding others until none of them does.

    ``evaluate(w)`` gives every term's value, and ``solve(index, w, values, max_iter)`` the optimum over
    some terms. Terms left out may add up to `negligible`. Returns the last optimum and its terms.
    """
    values = evaluate(w)
    chosen, n_iter = first_working_set(values, caps, tail_mass, len(w)), 0
    best = upper_tail(values, caps, tail_mass)[1]
    while True:
        index = np.flatnonzero(chosen)
        optimum = solve(index, w, values, max_iter - n_iter)
        n_iter += max(optimum.n_iter, 1)
        if len(index) == len(chosen) or not np.isfinite(optimum.w).all():
            return optimum._replace(n_iter=n_iter), index
        found = evaluate(optimum.w)
        outside = np.where(chosen, -np.inf, found - optimum.tau)
        if caps @ np.maximum(outside, 0) <= negligible or n_iter >= max_iter:
            return optimum._replace(n_iter=n_iter), index
        n_added = min(2 * int(np.count_nonzero(outside > 0)) + 10 * len(w), len(index))
        chosen[_worst(outside, n_added)] = True
        cvar = upper_tail(found, caps, tail_mass)[1]
        if cvar < best:  # an optimum over too few terms can lie far away, and is then a poor start
            w, values, best = optimum.w, found, cvar


def _worst(values: Floats, count: int) -> Indices:
    rest = max(len(values) - count, 0)
    return np.argpartition(values, rest)[rest:]
