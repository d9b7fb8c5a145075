"""Choosing a method, and running it until the gap closes."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.progress import Advance
from nbopt._core.random import RandomState, draw_seed
from nbopt._impl.laplacian import descent, augmented_lagrangian
from nbopt._impl.laplacian import interior_point as interior
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.problem import Iterate, Problem

METHODS = ("auto", "interior", "descent", "lagrangian")
_TYPICAL_STEPS = 16
_FEWEST_DESCENTS = 6


class Settings(NamedTuple):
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
    ) -> "Settings":
        return cls(
            checks.number(tol, "tol", at_least=0),
            None if max_iter is None else checks.integer(max_iter, "max_iter", at_least=1),
            checks.option(method, "method", METHODS),
            checks.option(linear_solver, "linear_solver", ("auto", *interior.LINEAR_SOLVERS)),
            draw_seed(0 if random_state is None else random_state),
        )


class Race:
    """Runs methods on a problem, and keeps the iterate with the least gap."""

    def __init__(self, problem: Problem, settings: Settings, advance: Advance) -> None:
        self.problem, self.settings, self.advance, self.n_iter = problem, settings, advance, 0
        self.idle = Dual(np.zeros(len(problem.edges.pins)), np.zeros(len(problem.edges.weights)))
        self.best: Iterate = problem.clipped(problem.start), self.idle
        self.energy, self.gap = problem.judge(*self.best)

    @property
    def shortfall(self) -> float:
        return (
            self.gap / max(self.energy / 2, float(self.problem.least_energy)) / max(self.settings.tol, 1e-30)
        )

    @property
    def converged(self) -> bool:
        return self.shortfall <= 1

    def run_methods(self) -> None:
        problem, (tol, max_iter, method, linear_solver, seed) = self.problem, self.settings
        plain, costs = not problem.edges.kinds.any(), interior.iteration_costs(problem)
        if method == "interior" and not plain:
            raise ValueError('method="interior" takes no cardinality or oracle edge; use method="auto"')
        if method == "descent":
            if not descent.applies(problem):
                raise ValueError(
                    'method="descent" needs a positive regularization at every vertex, no fixed vertex and '
                    'no oracle edge; use method="auto"'
                )
            self._run("descent", descent.iterate(problem, seed), descent.MOST_ITERATIONS)
            return
        # What the other method would cost, in iterations of block descent. A graph takes it one step.
        n_steps = 1 if plain and len(problem.edges.pins) == 2 * len(problem.edges.weights) else _TYPICAL_STEPS
        budget = n_steps * min(costs.values()) * (1 if plain else 5) / descent.iteration_cost(problem)
        if method == linear_solver == "auto" and descent.applies(problem) and budget > _FEWEST_DESCENTS:
            iterates = self._while_promising(descent.iterate(problem, seed), budget)
            self._run("descent", iterates, descent.MOST_ITERATIONS)
            if self.converged:
                return
        if method == "lagrangian" or not plain:
            self._run("lagrangian", augmented_lagrangian.iterate(problem), augmented_lagrangian.MOST_ITERATIONS)
            return
        linear_solver = min(costs, key=costs.__getitem__) if linear_solver == "auto" else linear_solver
        n_steps = max_iter or interior.MOST_ITERATIONS
        self._run(
            "interior", interior.iterate(problem, linear_solver, tol, n_steps, seed), interior.MOST_ITERATIONS
        )

    def _while_promising(self, iterates: Iterator[Iterate], budget: float) -> Iterator[Iterate]:
        """Stop once the recent rate would need more iterations than the other method is worth."""
        logs: list[float] = []
        for found in iterates:
            yield found
            logs.append(math.log(self.shortfall))
            recent = len(logs) // 2
            gained = logs[-1 - recent] - logs[-1]
            if len(logs) > max(2, budget / 20) and logs[-1] * recent > budget * gained:
                return

    def _run(self, method: str, iterates: Iterator[Iterate | None], most: int) -> None:
        self.method, n_idle = method, 0
        if self.converged:
            return
        for found in islice(iterates, self.settings.max_iter or most):
            checkpoint()
            self.advance(1)
            self.n_iter += 1
            if found is not None:
                energy, gap = self.problem.judge(*found)
                if energy == 0 and (without := self.problem.judge(found[0], self.idle)[1]) < gap:
                    found, gap = (found[0], self.idle), without
                n_idle += 1
                if gap < self.gap:
                    self.best, self.energy, self.gap, n_idle = found, energy, gap, 0
            if self.converged or n_idle > most // 10:
                return
