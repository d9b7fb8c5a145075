"""The driver of the interior-point kernel, and the working set that keeps its programs small."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance, slices
from nbopt._core.threads import SMALL_WORK, run_blocks
from nbopt._solvers.cvar.design import count_blocks
from nbopt.kernels import _cvar_interior as kernel
from nbopt.kernels._cvar_interior import Program, Variables, Work
from nbopt.kernels._select import upper_tail
from nbopt.kernels._types import Array, Floats, Indices


class Optimum(NamedTuple):
    w: Floats
    tau: float
    prices: Floats
    n_iter: int
    converged: bool


def interior_point(program: Program, w: Floats, values: Floats, max_iter: int, advance: Advance) -> Optimum:
    """Solve a program from the weights `w`, at which its terms have these `values`."""
    n_terms, size = program.rows.shape
    cost = n_terms * (size * (size + 8) + 200)
    n_blocks = count_blocks(cost / 4, min(64, n_terms / (8 * size)))
    at, rooms = _starting_point(program, w, values)
    work = Work(
        np.zeros(1, kernel.CONTROL),
        at,
        Variables(*map(np.zeros_like, at)),
        rooms,
        *np.zeros((3, n_terms)),
        gradient=np.zeros(size + 1),
        factor=np.zeros((size + 1, size + 1)),
        block_matrices=np.zeros((n_blocks, size, size)),
        block_vectors=np.zeros((n_blocks, 3, size + 1)),
        block_sums=np.zeros((n_blocks, kernel.N_SUMS)),
    )
    control = work.control[0]
    control["best"] = np.inf
    for start, stop in slices(max_iter, first=max(int(2e8 / cost), 1)):
        if cost < 3 * SMALL_WORK:
            kernel.iterate(program, work, stop - start)
        else:
            for _ in range(3 * (stop - start)):
                if control["phase"] < kernel.CONVERGED:
                    run_blocks(kernel.sweep, n_blocks, program, work, work=cost / 3)
                    kernel.settle(program, work)
        advance(int(control["iterations"]) - start)
        if control["phase"] >= kernel.CONVERGED:
            break
    converged = bool(control["phase"] == kernel.CONVERGED)
    return Optimum(at.x[:-1], float(at.x[-1]), at.prices, int(control["iterations"]), converged)


def _starting_point(program: Program, w: Floats, values: Floats) -> tuple[Variables, Floats]:
    """Put tau at the quantile, and every other variable well inside its range."""
    soft, budget = np.isfinite(program.caps), program.linear[-1]
    caps = np.where(soft, program.caps, 0)
    tail_caps = caps * program.lifts
    tau, cvar = upper_tail(values, tail_caps, budget)
    excesses = values - program.lifts * tau
    margin = caps @ np.abs(excesses) / caps.sum() + 0.1 * abs(cvar) + 1e-6
    overshoots = (np.maximum(excesses, 0) + margin) * soft
    slacks = np.maximum(-excesses, 0) + margin
    prices = caps * np.where(program.lifts, min(budget / tail_caps.sum(), 0.9), 0.5)
    prices[~soft] = prices @ slacks / soft.sum() / slacks[~soft]
    return Variables(np.append(w, tau), prices, slacks, overshoots), np.where(soft, caps - prices, 1)


def first_working_set(values: Floats, caps: Floats, budget: float, size: int) -> Array:
    """Mark half again as many of the worst terms as the tail holds, and some evenly spaced ones."""
    chosen = np.zeros(len(values), bool)
    in_reach = np.count_nonzero(values >= upper_tail(values, caps, 1.5 * budget)[0])
    chosen[_worst(values, in_reach + 20 * size)] = True
    chosen[:: max(len(values) // (10 * size), 1)] = True
    return chosen | (chosen.mean() > 0.7)


def solve_on_working_set(
    solve: Callable[[Indices, Floats, Floats, int], Optimum],
    evaluate: Callable[[Floats], Floats],
    w: Floats,
    caps: Floats,
    budget: float,
    negligible: float,
    max_iter: int,
) -> tuple[Optimum, Indices]:
    """Minimise over the terms that can reach the tail, adding others until none of them does.

    ``evaluate(w)`` gives every term's value, and ``solve(index, w, values, max_iter)`` the optimum over
    some terms. Terms left out may add up to `negligible`. Returns the last optimum and its terms.
    """
    values = evaluate(w)
    chosen, n_iter = first_working_set(values, caps, budget, len(w)), 0
    best = upper_tail(values, caps, budget)[1]
    while True:
        index = np.flatnonzero(chosen)
        optimum = solve(index, w, values, max_iter - n_iter)
        n_iter += max(optimum.n_iter, 1)
        if len(index) == len(chosen) or not np.isfinite(optimum.w).all():
            return optimum._replace(n_iter=n_iter), index
        found = evaluate(optimum.w)
        outside = np.where(chosen, -np.inf, found - optimum.tau)
        complete = caps @ np.maximum(outside, 0) <= negligible
        if complete or n_iter >= max_iter:
            return optimum._replace(n_iter=n_iter, converged=optimum.converged and complete), index
        n_added = min(2 * np.count_nonzero(outside > 0) + 10 * len(w), len(index))
        chosen[_worst(outside, n_added)] = True
        cvar = upper_tail(found, caps, budget)[1]
        if cvar < best:  # an optimum over too few terms can lie far away, and is then a poor start
            w, values, best = optimum.w, found, cvar


def _worst(values: Floats, count: int) -> Indices:
    rest = max(len(values) - count, 0)
    return np.argpartition(values, rest)[rest:]
