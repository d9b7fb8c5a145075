"""Fits under an L1 penalty: either solver, on the columns whose coefficients can be nonzero."""

from collections.abc import Callable

import numpy as np

from nbopt._impl.cvar.dual_bound import lower_bound
from nbopt._impl.cvar.problem import Problem, Solution
from nbopt._impl.cvar.smooth import SmoothedObjective
from nbopt._types import Floats

_FIRST_COLUMNS = 100


def solve_sparse(
    problem: Problem, solve: Callable[[Problem, Floats, float, int], Solution], tol: float, max_iter: int
) -> Solution:
    """Add the columns whose gradient most exceeds their penalty, until the bound over all closes the gap.

    Each working set may take `max_iter` iterations.
    """
    design, theta = problem.design, problem.start.copy()
    if design.n_columns <= 2 * _FIRST_COLUMNS:
        return solve(problem, theta, tol, max_iter)
    assert problem.l1 is not None
    z = design.predict(theta)
    rows = SmoothedObjective.initial(problem, z).at(z)
    duals, chosen, n_iter, complete = (
        (rows.weights, rows.losses.slopes),
        np.zeros(design.n_columns, bool),
        0,
        False,
    )
    while True:
        gradient = np.abs(design.combine(duals[0][:, None] * duals[1])).max(axis=0)
        scores = np.where(chosen, -1, gradient[:-1] / np.maximum(problem.l1[:-1], 1e-300))
        n_wrong, n_chosen = np.count_nonzero(scores > 1), np.count_nonzero(chosen)
        if complete and not n_wrong:
            break
        complete = bool(n_chosen > 0 and n_wrong <= n_chosen // 20)
        chosen[np.argsort(-scores)[: min(2 * n_wrong + 20, max(2 * n_chosen, _FIRST_COLUMNS))]] = True
        smaller, kept = problem.on_columns(chosen)
        found = solve(smaller, theta[:, kept], tol if complete else max(tol, 1e-2), max_iter)
        theta[:, kept], duals, n_iter = found.theta, found.duals or duals, n_iter + found.n_iter
        if found.n_iter >= max_iter:
            break
    z = design.predict(theta)
    return Solution(theta, problem.objective(theta, z), lower_bound(problem, theta, z, *duals), n_iter)
