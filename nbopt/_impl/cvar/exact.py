"""The exact solver for one output: the interior-point method on the rows that can reach the tail."""

from typing import Any

import numpy as np

from nbopt._core.memory import require_memory
from nbopt._core.progress import Advance, silent
from nbopt._impl.cvar.dual_bound import lower_bound
from nbopt._impl.cvar.interior_point import Optimum, interior_point, solve_on_working_set
from nbopt._impl.cvar.interior_point_kernels import LINEAR, Program
from nbopt._impl.cvar.mehrotra_kernels import Stopping
from nbopt._impl.cvar.problem import Problem, Solution
from nbopt._impl.cvar.smooth import solve_smooth
from nbopt._types import Floats, Indices


def count_terms(problem: Problem, size: int) -> float:
    """About how many rows the interior-point method would hold."""
    n_rows = problem.design.n_rows
    n_pieces = 2 * n_rows if problem.risk.two_sided else n_rows
    tail = min(1.5 * problem.tail * n_rows + 30 * size, n_pieces)
    if not 0 < problem.mean_weight < 1:
        return tail
    return tail + n_pieces if problem.risk.kinked else n_rows


def solve_exact(problem: Problem, tol: float, max_iter: int, advance: Advance) -> Solution:
    size = problem.design.size
    require_memory(
        8 * count_terms(problem, size) * (size + 20), "solver='exact'", "Use solver='smooth' or 'sgd'."
    )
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
    z, n_l1_terms = problem.design.predict(theta), len(terms.l1_columns)
    l1_duals, term_duals = np.split(np.nan_to_num(optimum.duals), [n_l1_terms])
    duals = terms.dual_guess(index, term_duals, z)
    bound = lower_bound(problem, theta, z, *duals)
    if problem.l1 is not None:
        # By complementarity, a weight is zero if its penalty's slope is inside its range.
        slopes = np.bincount(terms.l1_columns, terms.l1_signs * l1_duals, size)
        theta = np.where(np.abs(theta) * problem.l1 < 1e-4 * (problem.l1 - np.abs(slopes)), 0.0, theta)
        z = problem.design.predict(theta)
    return Solution(theta, problem.objective(theta, z), bound, optimum.n_iter, duals=duals)


class _Terms:
    """The problem as hinged terms.

    A curved loss is one piece for each row. The hinge loss is one linear piece and the absolute and
    quantile losses two, since tau is not negative. Each piece is a term above tau. The mean loss enters as a
    mean weight on a curved piece, and as one more term, above zero, for a linear one.
    """

    def __init__(self, problem: Problem, tol: float, advance: Advance) -> None:
        self.problem, self.tol, self.advance = problem, tol, advance
        self.n_rows, self.kinked = problem.design.n_rows, problem.risk.kinked
        self.signs = (
            np.repeat(problem.slope_range, self.n_rows) if problem.risk.two_sided else -problem.loss.targets
        )
        copies = len(self.signs) // self.n_rows
        # The plain mean is a tail that holds every row.
        self.mixed = 0 < problem.mean_weight < 1
        self.tail_mass = problem.tail_mass or 1.0
        self.caps = np.tile(problem.caps if problem.tail_mass else problem.shares, copies)
        self.mean_weights = np.tile(problem.mean_weights, copies) if self.mixed else np.zeros(len(self.caps))
        self.all_needed = self.mixed and not self.kinked
        self.l1 = np.zeros(0) if problem.l1 is None else problem.l1
        self.l1_columns = np.repeat(np.flatnonzero(self.l1), 2)
        self.l1_signs = np.resize([1.0, -1.0], len(self.l1_columns))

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
        values = np.concatenate([self.l1_signs * w[self.l1_columns], values[pieces], [0]])
        return interior_point(self._with_l1(program), w, values, stopping, self.advance)

    def _with_l1(self, program: Program) -> Program:
        """Put two linear terms in front for each penalised weight, one for each of its signs."""
        if not len(self.l1_columns):
            return program
        zeros = np.zeros(len(self.l1_columns))
        rows = np.eye(len(self.l1))[self.l1_columns]
        more = {"rows": rows, "targets": zeros, "signs": self.l1_signs, "tau_coefficients": zeros}
        more |= {"mean_weights": zeros, "caps": self.l1[self.l1_columns]}
        joined: dict[str, Any] = {name: np.concatenate([more[name], getattr(program, name)]) for name in more}
        return program._replace(**joined)

    def dual_guess(self, index: Indices, duals: Floats, z: Floats) -> tuple[Floats, Floats]:
        """Each row's weight and slope, from the terms' dual variables."""
        problem, pieces, n_rows = self.problem, self._pieces(index), self.n_rows
        in_tail = np.bincount(index % n_rows, duals[: len(index)], n_rows)
        weights = self.mean_weights[:n_rows] + np.clip(in_tail, 0, self.caps[:n_rows])
        if not self.kinked:
            return weights, self.problem.losses(z).slopes
        weighted_slopes = np.bincount(pieces % n_rows, duals[:-1] * self.signs[pieces], n_rows)
        return weights, np.clip(weighted_slopes / np.maximum(weights, 1e-300), *problem.slope_range)[:, None]

    def _pieces(self, index: Indices) -> Indices:
        return np.append(index, np.arange(len(self.caps))) if self.mixed and self.kinked else index
