"""Choosing a method, and running it until the gap closes."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.progress import Advance
from nbopt._core.random import RandomState, draw_seed
from nbopt._impl.laplacian import augmented_lagrangian, descent
from nbopt._impl.laplacian import interior_point as interior
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._types import Floats

Method: TypeAlias = Literal["auto", "interior", "descent", "lagrangian"]
LinearSolver: TypeAlias = Literal["auto", "vertices", "edges", "cg"]
METHODS = ("auto", "interior", "descent", "lagrangian")
_TYPICAL_NEWTON_STEPS = 16
_MIN_DESCENT_ITERATIONS = 6
_MAX_STALLED_ITERATIONS = 100


class SolveSettings(NamedTuple):
    tol: float
    max_iter: int | None = None
    method: str = "auto"
    linear_solver: str = "auto"
    seed: int = 0

    @classmethod
    def read(
        cls,
        tol: Any,
        max_iter: Any,
        random_state: RandomState = None,
        method: Any = "auto",
        linear_solver: Any = "auto",
    ) -> "SolveSettings":
        return cls(
            checks.number(tol, "tol", at_least=0),
            None if max_iter is None else checks.integer(max_iter, "max_iter", at_least=1),
            checks.option(method, "method", METHODS),
            checks.option(linear_solver, "linear_solver", ("auto", *interior.LINEAR_SOLVERS)),
            draw_seed(0 if random_state is None else random_state),
        )


class SolveOutput(NamedTuple):
    """The outcome of one solve, in the user's units and on the merged edges."""

    x: Floats
    dual: Callable[[], Dual]  # few callers need the flows
    energy: float
    gap: float
    converged: bool
    n_iter: int
    method: str


class AutoSolver:
    """Runs one or more methods on a problem, and keeps the iterate with the least duality gap."""

    def __init__(self, problem: Problem, settings: SolveSettings, advance: Advance) -> None:
        self.problem, self.settings, self.advance, self.n_iter = problem, settings, advance, 0
        self.zero_dual = Dual(np.zeros(len(problem.edges.pins)), np.zeros(len(problem.edges.weights)))
        self.best: Iterate = problem.clipped(problem.start), self.zero_dual
        self.energy, self.gap = problem.energy_and_gap(*self.best)

    @property
    def gap_over_tolerance(self) -> float:
        return self._excess(self.energy, self.gap)

    def _excess(self, energy: float, gap: float) -> float:
        return gap / max(energy / 2, float(self.problem.energy_floor)) / max(self.settings.tol, 1e-30)

    @property
    def converged(self) -> bool:
        return self.gap_over_tolerance <= 1

    def run_methods(self) -> None:
        problem, (tol, max_iter, method, linear_solver, seed) = self.problem, self.settings
        only_arcs, costs = not problem.edges.kinds.any(), interior.iteration_costs(problem)
        if method == "interior" and not only_arcs:
            raise ValueError('method="interior" takes no cardinality or oracle edge; use method="auto"')
        if method == "descent":
            if not descent.applies(problem):
                raise ValueError(
                    'method="descent" needs a positive regularization at every vertex, no fixed vertex and '
                    'no oracle edge; use method="auto"'
                )
            self._run("descent", self._descend(np.inf), descent.MAX_ITER)
            return
        # The budget is the expected cost of the Newton method, counted in iterations of block descent. On a
        # graph the problem is linear, so one Newton step solves it.
        n_steps = (
            1
            if only_arcs and len(problem.edges.pins) == 2 * len(problem.edges.weights)
            else _TYPICAL_NEWTON_STEPS
        )
        budget = n_steps * min(costs.values()) * (1 if only_arcs else 5) / descent.iteration_cost(problem)
        if (
            method == linear_solver == "auto"
            and descent.applies(problem)
            and budget > _MIN_DESCENT_ITERATIONS
        ):
            self._run("descent", self._descend(budget), descent.MAX_ITER)
            if self.converged:
                return
        if method == "lagrangian" or not only_arcs:
            self._run("lagrangian", augmented_lagrangian.iterate(problem), augmented_lagrangian.MAX_ITER)
            return
        linear_solver = min(costs, key=costs.__getitem__) if linear_solver == "auto" else linear_solver
        n_steps = max_iter or interior.MAX_ITER
        self._run("interior", interior.iterate(problem, linear_solver, tol, n_steps, seed), interior.MAX_ITER)

    def _descend(self, budget: float) -> Iterator[Iterate | None]:
        """Run block descent until it stalls, or at its recent rate needs over `budget` more iterations."""
        method = descent.Descent(self.problem, self.settings.seed)
        log_gaps: list[float] = []
        for remaining in range(self.settings.max_iter or descent.MAX_ITER, 0, -1):
            excess = max(self._excess(*method.iterate()), 1e-300)
            log_gaps.append(min([math.log(excess), *log_gaps[-1:]]))
            window = len(log_gaps) // 2
            decrease = log_gaps[-1 - window] - log_gaps[-1]
            is_slow = len(log_gaps) > max(2, budget / 20) and log_gaps[-1] * window > budget * decrease
            is_over = is_slow or (window > _MAX_STALLED_ITERATIONS and not decrease)
            yield method.point() if excess <= 1 or is_over or remaining == 1 else None
            if is_over:
                return

    def _run(self, method: str, iterates: Iterator[Iterate | None], default_max_iter: int) -> None:
        self.method, n_stalled = method, 0
        if self.converged:
            return
        for iterate in islice(iterates, self.settings.max_iter or default_max_iter):
            checkpoint()
            self.advance(1)
            self.n_iter += 1
            if iterate is not None:
                energy, gap = self.problem.energy_and_gap(*iterate)
                if (
                    energy == 0
                    and (zero_dual_gap := self.problem.energy_and_gap(iterate[0], self.zero_dual)[1]) < gap
                ):
                    iterate, gap = (iterate[0], self.zero_dual), zero_dual_gap
                n_stalled += 1
                if gap < self.gap:
                    self.best, self.energy, self.gap, n_stalled = iterate, energy, gap, 0
            if self.converged or n_stalled > default_max_iter // 10:
                return
