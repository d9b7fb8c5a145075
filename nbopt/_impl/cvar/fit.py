"""One linear fit from checked arrays: choosing the solver, running it, and judging its answer."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, progress_bar
from nbopt._impl.cvar.design import Basis
from nbopt._impl.cvar.exact import count_terms, solve_exact
from nbopt._impl.cvar.multiclass_hinge import solve_multiclass_hinge
from nbopt._impl.cvar.problem import Problem, Risk, Solution, Units
from nbopt._impl.cvar.sgd import Published, solve_published, solve_sgd
from nbopt._impl.cvar.smooth import solve_smooth
from nbopt._impl.cvar.sparse import solve_sparse
from nbopt._impl.cvar.whitening import Moments, standardise, whiten, worth_decorrelating
from nbopt._types import Floats

SOLVERS = ("auto", "exact", "smooth", "sgd", "published")
STOCHASTIC = ("sgd", "published")
MOST_EXACT_COLUMNS = 4096


class SolveSettings(NamedTuple):
    """How to solve."""

    solver: str
    tol: float
    max_iter: int
    max_epochs: int | None
    published: Published
    intercept: bool
    seed: int
    progress: bool
    device: str


class Fit(NamedTuple):
    """A fitted model, in the user's units."""

    coef: Floats
    intercept: Floats
    objective: float
    gap: float
    converged: bool
    collapsed: bool
    n_iter: int
    solver: str


class Fitted(NamedTuple):
    """A fit, with what a stream needs to go on from it."""

    fit: Fit
    theta: Floats
    units: Units
    moments: Moments


def prepare_basis(
    X: Any, shares: Floats, risks: Sequence[Risk], settings: SolveSettings
) -> tuple[Basis, Moments]:
    """Whiten X as far as the solver needs, after refusing what it cannot do."""
    (n_rows, n_columns), n_outputs = X.shape, risks[0].n_outputs
    n_bytes = 8 * 16 * n_outputs * (n_rows + n_columns)
    require_memory(n_bytes, f"A model of {n_outputs} x {n_columns} weights", "Use fewer columns or classes.")
    if settings.solver == "exact" and n_outputs > 1 and (risks[0].l1 or not risks[0].kinked):
        raise ValueError(
            "solver='exact' fits more than two classes only under the hinge loss and without l1; "
            "use solver='smooth' or 'auto'"
        )
    if risks[0].l1:
        return standardise(X, shares, settings.intercept)
    if settings.solver == "exact":
        if min(X.shape) > MOST_EXACT_COLUMNS:
            raise ValueError(
                f"solver='exact' factors a dense matrix, and X has more than {MOST_EXACT_COLUMNS} rows and "
                f"columns ({n_rows} x {n_columns}). Use solver='smooth' or 'sgd'."
            )
        require_memory(32 * min(X.shape) * n_columns, "solver='exact'", "Use solver='smooth' or 'sgd'.")
    # Newton's method needs no whitening if the loss is curved and a penalty keeps its matrix regular.
    needed = settings.solver in STOCHASTIC or any(
        risk.l2 == 0 or risk.kinked or n_outputs > 1 for risk in risks
    )
    return whiten(X, shares, settings.intercept, settings.solver == "exact" or worth_decorrelating(X, needed))


def solve(problem: Problem, settings: SolveSettings) -> tuple[Fit, Floats]:
    """Return the fit, and its weights in the problem's coordinates."""
    solver, tol = settings.solver, settings.tol
    if solver == "auto":
        solver = "exact" if _suits_exact(problem) else "smooth"
    smaller, kept = problem.without_empty_columns()
    found, theta = _run(smaller, solver, settings), np.zeros_like(problem.start)
    theta[:, kept] = found.theta
    found = found._replace(theta=theta)
    baselines = [
        (constant, problem.objective(constant, np.tile(constant[:, -1], (problem.design.n_rows, 1))))
        for constant in constant_baselines(problem, theta)
    ]
    return conclude(problem, found, baselines, solver, tol)


def constant_baselines(units: Units, theta: Floats) -> list[Floats]:
    """The models without slopes that a classifier has to beat."""
    constant = np.zeros_like(theta)
    constant[:, -1] = theta[:, -1] * units.basis.bias
    return [] if units.risk.regression else [0 * constant, constant]


def conclude(
    units: Units, found: Solution, baselines: list[tuple[Floats, float]], solver: str, tol: float
) -> tuple[Fit, Floats]:
    """Judge a solution beside its `constant_baselines`. One whose objective is as good replaces it."""
    collapsed = [baseline for baseline in baselines if baseline[1] <= found.objective * (1 + 1e-9)]
    theta, objective = collapsed[0] if collapsed else found[:2]
    converged = bool(found.plateaued or units.within(tol, objective, found.bound))
    # The margin covers the rounding in both numbers, and in predictions from the user's coefficients.
    gap = max(objective - found.bound, 0) + 1e-12 * objective
    coef, intercept = units.coefficients(theta)
    judged = objective * units.unit, gap * units.unit, converged, bool(collapsed)
    return Fit(coef, intercept, *judged, found.n_iter, solver), theta


def _run(problem: Problem, solver: str, settings: SolveSettings) -> Solution:
    tol, max_iter, n_epochs = settings.tol, settings.max_iter, settings.max_epochs
    n_visits = problem.design.n_rows * n_epochs if n_epochs else None
    total, unit = (n_visits, "rows") if solver in STOCHASTIC else (None, "iterations")
    with progress_bar(settings.progress, total, unit) as advance:
        if solver == "sgd":
            return solve_sgd(problem, n_epochs, tol, settings.seed, advance)
        if solver == "published":
            return solve_published(problem, n_epochs, settings.published, tol, settings.seed, advance)
        solve_to_tol = partial(_solve_to_tol, solver == "exact", advance)
        if problem.l1 is not None:
            return solve_sparse(problem, solve_to_tol, tol, max_iter)
        return solve_to_tol(problem, problem.start, tol, max_iter)


def _solve_to_tol(
    exact: bool, advance: Advance, problem: Problem, start: Floats, tol: float, max_iter: int
) -> Solution:
    if not exact:
        return solve_smooth(problem, start, tol, max_iter, advance)
    found = (solve_exact if len(start) == 1 else solve_multiclass_hinge)(problem, tol, max_iter, advance)
    if problem.within(tol, found.objective, found.bound) or found.n_iter >= max_iter:
        return found
    # The interior point has no line search, and a strongly curved loss can defeat it.
    start = min(found.theta, problem.start, key=problem.objective_at)
    finish = solve_smooth(problem, start, tol, max_iter - found.n_iter, advance)
    best, proof = (
        min(found, finish, key=lambda each: each.objective),
        max(found, finish, key=lambda each: each.bound),
    )
    return best._replace(bound=proof.bound, duals=proof.duals, n_iter=found.n_iter + finish.n_iter)


def _suits_exact(problem: Problem) -> bool:
    """The interior point wins while its terms are few for each weight; Newton's steps, when they are many."""
    design, size = problem.design, problem.start.size
    if problem.risk.n_outputs > 1:
        small = size <= 1500 and design.n_rows <= 30 * size and design.n_rows * size**2 <= 1e10
        return small and problem.risk.kinked and problem.l1 is None
    if problem.l1 is not None:  # it works on at most about as many columns as there are terms
        return count_terms(problem, min(size, 100)) <= (2000 if size > 1000 else 5000)
    n_terms = count_terms(problem, size)
    return design.basis.matrix is not None and n_terms <= max(10_000, 100 * size) and n_terms * size <= 2e7
