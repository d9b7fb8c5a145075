"""A hypergraph made ready for many solves, and the choice of a method for each."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, permutations
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import warn_unconverged
from nbopt._core.progress import Advance, checkpoint, silent
from nbopt._core.random import RandomState, draw_seed
from nbopt._solvers.hypergraph.arrays import frozen, starts_of, take
from nbopt._solvers.hypergraph.oracles import MOST_ENUMERATED, Oracle
from nbopt._solvers.laplacian import descent, interior, lagrangian
from nbopt._solvers.laplacian.corral import least_cut
from nbopt._solvers.laplacian.problem import Iterate, Problem, pose
from nbopt.hypergraph import as_hypergraph
from nbopt.kernels._hypergraph import CARDINALITY, ORACLE, Edges, degrees
from nbopt.kernels._laplacian_gap import Dual
from nbopt.kernels._types import Floats

METHODS = ("auto", "interior", "descent", "lagrangian")
_TYPICAL_ITERATIONS = 16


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


class Answer(NamedTuple):
    """In the user's units, on the merged edges."""

    x: Floats
    dual: Dual
    energy: float
    gap: float
    converged: bool
    n_iter: int
    method: str


def warn_short(what: str) -> None:
    warn_unconverged(f"{what} stopped short of the tolerance. Raise max_iter, or try a larger tol.")


class System:
    def __init__(self, H: Any) -> None:
        self.H = as_hypergraph(H)
        self.edges, self.firsts, self.owners = self.H._merged
        self.n, self.degrees = self.H.n_vertices, degrees(self.H.arrays)
        self.oracles = {
            int(self.owners[e]): each for e, each in self.H._oracles().items() if self.owners[e] >= 0
        }
        for oracle in self.oracles.values():
            oracle.check()
        sizes = np.diff(self.edges.starts)
        self.is_symmetric = not self.edges.kinds.any() and bool(
            (self.edges.tail_ends - self.edges.head_starts == sizes).all()
        )
        self.is_graph = self.is_symmetric and bool((sizes == 2).all())

    @cached_property
    def skeleton(self) -> Edges:
        """Arcs that stand for the edges: each leads where its edge can, at the least cost of a cut there."""
        edges = self.edges
        if not edges.kinds.any():
            return edges
        weights, counted = edges.weights.copy(), np.flatnonzero(edges.kinds == CARDINALITY)
        weights[counted] *= (
            np.minimum(edges.gains[edges.starts[counted]], -edges.gains[edges.starts[counted + 1] - 1]) ** 2
        )
        kept = take(edges, np.flatnonzero(edges.kinds != ORACLE), weights[edges.kinds != ORACLE])
        arcs = [
            (edges.pins[edges.starts[e] + u], edges.pins[edges.starts[e] + v], weights[e] * cost**2)
            for e, oracle in self.oracles.items()
            for (u, v), cost in _separations(oracle).items()
        ]
        added, middles = np.reshape(arcs, (-1, 3)), len(kept.pins) + 2 * np.arange(len(arcs)) + 1
        return frozen(
            self.n,
            starts_of(np.append(np.diff(kept.starts), [2] * len(arcs)).astype(int)),
            np.append(kept.head_starts, middles),
            np.append(kept.tail_ends, middles),
            np.append(kept.pins, added[:, :2]),
            np.append(kept.weights, added[:, 2]),
            np.zeros(len(kept.weights) + len(arcs)),
            [],
        )

    def solve(self, a: Any, b: Any, fixed: Any, settings: Settings, advance: Advance = silent) -> Answer:
        """`fixed` is NaN where x is free. One number stands for all the vertices. It must be feasible."""
        a, b, fixed = (np.broadcast_to(np.asarray(each, float), self.n) for each in (a, b, fixed))
        problem = pose(self.edges, self.oracles, lambda: self.skeleton, a, b, fixed)
        race = _Race(problem, settings, advance)
        race.run_methods()
        (centre, scale, weight), (x, dual), floating = problem.units, race.best, problem.floating + 1
        x = centre + scale * (
            x - (floating > 0) * (np.bincount(floating, x) / np.bincount(floating).clip(1))[floating]
        )
        with np.errstate(over="ignore"):
            energy, gap = (
                float(np.float64(each) * weight * scale * scale) for each in (race.energy, race.gap)
            )
        dual = Dual(dual.flows * (weight * scale), dual.currents * (weight * scale))
        return Answer(
            np.where(np.isnan(fixed), x, fixed), dual, energy, gap, race.converged, race.n_iter, race.method
        )


def _separations(oracle: Oracle) -> dict[tuple[int, int], float]:
    """The least cost of a set with u and without v, where it is not 0. A cycle of pairs does, if none is."""

    def least(u: int, v: int) -> float:
        if oracle.size <= MOST_ENUMERATED:
            masks, values = oracle.table
            return float(values[masks[:, u] & ~masks[:, v]].min())
        return least_cut(oracle.gains, oracle.size, np.array([u]), np.array([v]))[1]

    zero, cycle = 1e-9 * oracle.scale, [(u, (u + 1) % oracle.size) for u in range(oracle.size)]
    costs = {pair: least(*pair) for pair in cycle}
    if min(costs.values()) <= zero:
        costs = {pair: least(*pair) for pair in permutations(range(oracle.size), 2)}
    return {pair: cost for pair, cost in costs.items() if cost > zero}


class _Race:
    """Runs methods on a problem, and keeps the iterate with the least gap."""

    def __init__(self, problem: Problem, settings: Settings, advance: Advance) -> None:
        self.problem, self.settings, self.advance, self.n_iter = problem, settings, advance, 0
        self.idle = Dual(np.zeros(len(problem.edges.pins)), np.zeros(len(problem.edges.weights)))
        self.best: Iterate = problem.start.clip(problem.terms.lower, problem.terms.upper), self.idle
        self.energy, self.gap = problem.judge(*self.best)

    @property
    def shortfall(self) -> float:
        return self.gap / (max(self.settings.tol, 1e-300) * max(self.energy / 2, self.problem.least_energy))

    @property
    def converged(self) -> bool:
        return self.shortfall <= 1

    def run_methods(self) -> None:
        problem, (tol, _, method, linear_solver, seed) = self.problem, self.settings
        plain = not problem.edges.kinds.any()
        if method == "interior" and not plain:
            raise ValueError('method="interior" takes no cardinality or oracle edge; use method="auto"')
        if method == "descent" and not descent.applies(problem):
            raise ValueError(
                'method="descent" needs a positive regularization at every vertex, no fixed vertex and no '
                'oracle edge; use method="auto"'
            )
        if method == "descent":
            return self._run("descent", descent.iterate(problem, seed), descent.MOST_ITERATIONS)
        costs = interior.iteration_costs(problem)
        if (
            method == linear_solver == "auto"
            and descent.applies(problem)
            and len(problem.edges.pins) > 2 * len(problem.edges.weights)
        ):
            budget = (
                _TYPICAL_ITERATIONS
                * min(costs.values())
                * (1 if plain else 5)
                / descent.iteration_cost(problem)
            )
            self._run(
                "descent",
                self._while_promising(descent.iterate(problem, seed), budget),
                descent.MOST_ITERATIONS,
            )
            if self.converged:
                return None
        if method == "lagrangian" or not plain:
            return self._run("lagrangian", lagrangian.iterate(problem), lagrangian.MOST_ITERATIONS)
        linear_solver = min(costs, key=costs.__getitem__) if linear_solver == "auto" else linear_solver
        return self._run(
            "interior", interior.iterate(problem, linear_solver, tol, seed), interior.MOST_ITERATIONS
        )

    def _while_promising(self, iterates: Iterator[Iterate], budget: float) -> Iterator[Iterate]:
        """Stop once the recent rate would need more iterations than the other method is worth."""
        logs: list[float] = []
        for found in iterates:
            yield found
            logs.append(math.log(self.shortfall))
            recent = len(logs) // 2
            if len(logs) > max(2, budget / 20) and logs[-1] * recent > budget * (
                logs[-1 - recent] - logs[-1]
            ):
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
                n_idle += 1
                if gap < self.gap:
                    self.best, self.energy, self.gap, n_idle = found, energy, gap, 0
            if self.converged or n_idle > most // 10:
                return
