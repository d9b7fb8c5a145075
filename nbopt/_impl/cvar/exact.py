"""The exact solver for one output: the interior-point method on the rows that can reach the tail."""

import numpy as np

from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, silent
from nbopt._impl.cvar.dual_bound import lower_bound
from nbopt._impl.cvar.interior_point import Optimum, Stopping, interior_point, solve_on_working_set
from nbopt._impl.cvar.interior_point_kernels import LINEAR, Program
from nbopt._impl.cvar.loss_kernels import ABSOLUTE
from nbopt._impl.cvar.problem import Problem, Solution
from nbopt._impl.cvar.smooth import solve_smooth
from nbopt._types import Floats, Indices


def count_terms(problem: Problem) -> float:
    """About how many rows the interior-point method would hold."""
    n_rows = problem.design.n_rows
    n_pieces = 2 * n_rows if problem.loss.kind == ABSOLUTE else n_rows
    tail = min(1.5 * problem.tail * n_rows + 30 * problem.design.size, n_pieces)
    if not 0 < problem.mean_weight < 1:
        return tail
    return tail + n_pieces if problem.risk.kinked else n_rows


def solve_exact(problem: Problem, tol: float, max_iter: int, advance: Advance) -> Solution:
    size = problem.design.size
    require_memory(8 * count_terms(problem) * (size + 20), "solver='exact'", "Use solver='smooth' or 'sgd'.")
    terms = _Terms(problem, tol, advance)
    start = problem.start[0]
    if not problem.risk.regression:  # from zero, where all losses tie, it would take twice the iterations
        start = solve_smooth(problem, problem.start, 1e-2, min(max_iter, 4), silent).theta[0]
    if terms.all_needed:
        index = problem.design.everything
        optimum = terms.solve(index, start, terms.evaluate(start), max_iter)
    else:
        start = terms.pilot(start)
        negligible = 1e-3 * tol * problem.smallest_objective
        optimum, index = solve_on_working_set(
            terms.solve, terms.evaluate, start, terms.caps, terms.tail_mass, negligible, max_iter
        )
    theta = optimum.w[None] if np.isfinite(optimum.w).all() else problem.start
    z = problem.design.predict(theta)
    bound = lower_bound(problem, theta, z, *terms.dual_guess(index, np.nan_to_num(optimum.duals), z))
    return Solution(theta, problem.objective(theta, z), bound, optimum.n_iter)


class _Terms:
    """The problem as hinged terms.

    A curved loss is one piece for each row. The hinge loss is one linear piece and the absolute loss
    two, r and -r, since tau is not negative. Each piece is a term above tau. The mean loss enters as a
    mean weight on a curved piece, and as one more term, above zero, for a linear one.
    """

    def __init__(self, problem: Problem, tol: float, advance: Advance) -> None:
        self.problem, self.tol, self.advance = problem, tol, advance
        self.n_rows, self.kinked = problem.design.n_rows, problem.risk.kinked
        self.signs = (
            np.repeat([1.0, -1.0], self.n_rows) if problem.loss.kind == ABSOLUTE else -problem.loss.targets
        )
        copies = len(self.signs) // self.n_rows
        # The plain mean is a tail that holds every row.
        self.mixed = 0 < problem.mean_weight < 1
        self.tail_mass = problem.tail_mass or 1.0
        self.caps = np.tile(problem.caps if problem.tail_mass else problem.shares, copies)
        self.mean_weights = np.tile(problem.mean_weights, copies) if self.mixed else np.zeros(len(self.caps))
        self.all_needed = self.mixed and not self.kinked

    def evaluate(self, w: Floats) -> Floats:
        z = self.problem.design.predict(w[None])
        if not self.kinked:
            return self.problem.losses(z).values
        return (self.signs.reshape(-1, self.n_rows) * (z[:, 0] - self.problem.loss.targets)).ravel()

    def pilot(self, start: Floats) -> Floats:
        """A start from a sample of the rows, good enough that one working set usually does."""
        problem = self.problem
        stride = int(
            min(problem.tail * self.n_rows / (10 * len(start)), 0.3 / problem.tail * self.n_rows**0.34)
        )
        if stride * problem.tail < 2 or self.mixed:
            return start
        index = np.flatnonzero(np.arange(len(self.caps)) % self.n_rows % stride == 0)
        boost = self.caps.sum() / self.caps[index].sum()
        values = self.evaluate(start)
        found = self.solve(index, start, values, 40, boost=boost, tol=1e-3).w[None]
        return min(found, start[None], key=problem.objective_at)[0] if np.isfinite(found).all() else start

    def solve(
        self, index: Indices, w: Floats, values: Floats, max_iter: int, boost: float = 1.0, tol: float = 0.0
    ) -> Optimum:
        problem, pieces = self.problem, self._pieces(index)
        rows = np.append(pieces % self.n_rows, 0)
        # The last term, on a row of zeros, is the constraint that tau is not negative.
        matrix = problem.design.dense(rows)
        matrix[-1] = 0
        program = Program(
            kind=LINEAR if self.kinked else problem.loss.kind,
            threshold=problem.loss.threshold,
            rows=matrix,
            targets=problem.loss.targets[rows],
            signs=np.append(self.signs[pieces], 0),
            tau_coefficients=np.append(np.arange(len(pieces)) < len(index), 1.0),
            mean_weights=np.append(self.mean_weights[pieces] * self.all_needed, 0),
            caps=np.concatenate(
                [boost * self.caps[index], self.mean_weights[pieces[len(index) :]], [np.inf]]
            ),
            linear=np.append(np.zeros(len(w)), self.tail_mass),
            penalty=np.append(problem.penalty, 0),
        )
        stopping = Stopping(tol or 1e-3 * self.tol, problem.smallest_objective, max_iter)
        return interior_point(program, w, np.append(values[pieces], 0), stopping, self.advance)

    def dual_guess(self, index: Indices, duals: Floats, z: Floats) -> tuple[Floats, Floats]:
        """Each row's weight and slope, from the terms' dual variables."""
        pieces, n_rows = self._pieces(index), self.n_rows
        in_tail = np.bincount(index % n_rows, duals[: len(index)], n_rows)
        weights = self.mean_weights[:n_rows] + np.clip(in_tail, 0, self.caps[:n_rows])
        if not self.kinked:
            return weights, self.problem.losses(z).slopes
        weighted_slopes = np.bincount(pieces % n_rows, duals[:-1] * self.signs[pieces], n_rows)
        return weights, np.clip(weighted_slopes / np.maximum(weights, 1e-300), -1, 1)[:, None]

    def _pieces(self, index: Indices) -> Indices:
        return np.append(index, np.arange(len(self.caps))) if self.mixed and self.kinked else index
