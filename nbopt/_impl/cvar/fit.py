"""One linear fit from checked arrays: choosing the solver, running it, and judging its answer."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._core.memory import require_memory
from nbopt._core.progress import progress_bar
from nbopt._impl.cvar.design import Basis
from nbopt._impl.cvar.exact import count_terms, solve_exact
from nbopt._impl.cvar.problem import Problem, Solution, Units
from nbopt._impl.cvar.sgd import Published, solve_published, solve_sgd
from nbopt._impl.cvar.smooth import solve_smooth
from nbopt._impl.cvar.whitening import Moments, whiten, worth_decorrelating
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


def prepare_basis(X: Any, shares: Floats, n_outputs: int, settings: SolveSettings) -> tuple[Basis, Moments]:
    """Whiten X as far as the solver needs, after refusing what it cannot do."""
    n_rows, n_columns = X.shape
    n_bytes = 8 * 16 * n_outputs * (n_rows + n_columns)
    require_memory(n_bytes, f"A model of {n_outputs} x {n_columns} weights", "Use fewer columns or classes.")
    if settings.solver == "exact":
        if n_outputs > 1:
            raise ValueError("solver='exact' fits two classes; for more use solver='smooth' or 'auto'")
        if min(X.shape) > MOST_EXACT_COLUMNS:
            raise ValueError(
                f"solver='exact' factors a dense matrix, and X has more than {MOST_EXACT_COLUMNS} rows and "
                f"columns ({n_rows} x {n_columns}). Use solver='smooth' or 'sgd'."
            )
        require_memory(32 * min(X.shape) * n_columns, "solver='exact'", "Use solver='smooth' or 'sgd'.")
    return whiten(X, shares, settings.intercept, settings.solver == "exact" or worth_decorrelating(X))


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
        if solver == "smooth":
            return solve_smooth(problem, problem.start, tol, max_iter, advance)
        found = solve_exact(problem, tol, max_iter, advance)
        if problem.within(tol, found.objective, found.bound) or found.n_iter >= max_iter:
            return found
        # The interior point has no line search, and a strongly curved loss can defeat it.
        start = min(found.theta, problem.start, key=problem.objective_at)
        finish = solve_smooth(problem, start, tol, max_iter - found.n_iter, advance)
        return finish._replace(bound=max(found.bound, finish.bound), n_iter=found.n_iter + finish.n_iter)


def _suits_exact(problem: Problem) -> bool:
    """The interior point wins while its terms are few for each weight; Newton's steps, when they are many."""
    size = problem.design.size
    if problem.risk.n_outputs > 1 or problem.design.basis.matrix is None:
        return False
    return count_terms(problem) <= max(10_000, 100 * size) and count_terms(problem) * size <= 2e7
