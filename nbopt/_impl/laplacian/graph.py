"""The linear systems of an undirected graph: conjugate gradients, with a forest for the certificate."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.blas import daxpy

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.hypergraph.edge_kernels import Edges
from nbopt._impl.laplacian import graph_kernels as kernels
from nbopt._impl.laplacian import multigrid
from nbopt._impl.laplacian.auto import SolveOutput, SolveSettings
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.problem import component_ranges, power_of_two
from nbopt._types import Floats

MAX_ITER = 2000
# A preconditioner is given up once it would need more iterations than this: about the cost of the next one.
_JACOBI_BUDGET, _MULTIGRID_BUDGET = 70, 80
# With fewer edges, going on to the limit of rounding takes no time that anyone would notice.
_SMALL = 2000
_STRONG = 0.02


class Graph:
    """What all systems on one graph share."""

    def __init__(self, edges: Edges, degrees: Floats) -> None:
        self.pins, self.weights, self.degrees = edges.pins, edges.weights, degrees
        self.min_weight = float(self.weights.min(initial=np.inf))

    @cached_property
    def forest(self) -> kernels.Forest:
        order = np.empty(0, np.int64)
        if self.weights.max(initial=0) > 8 * self.min_weight:  # the forest should have the heavy edges
            order = np.argsort(-np.frexp(self.weights)[1].astype(np.int16), kind="stable")
        return kernels.spanning_forest(len(self.degrees), self.pins, self.weights, order)

    def solve(
        self, a: Floats, b: Floats, fixed: Floats, settings: SolveSettings, advance: Advance
    ) -> SolveOutput:
        """Solve a feasible system. `fixed` is NaN where x is free."""
        solver = _Solver(self, a, b, fixed, settings, advance)
        for precondition, budget in solver.preconditioners():
            while solver.descend(precondition, budget):
                pass
            if solver.meets(solver.aim) or solver.n_iter == solver.max_iter:
                break
        return solver.output()


class _Solver:
    """The best point so far. The user's x is ``centre + scale * x``."""

    def __init__(
        self, graph: Graph, a: Floats, b: Floats, fixed: Floats, settings: SolveSettings, advance: Advance
    ) -> None:
        self.graph, self.fixed, self.settings, self.advance = graph, fixed, settings, advance
        self.n_iter, self.max_iter = 0, settings.max_iter or MAX_ITER
        self.aim = min(settings.tol, 1e-20) if len(graph.weights) < _SMALL else settings.tol
        self.is_fixed, self.a, b = ~np.isnan(fixed), np.array(a), np.array(b)
        held = np.flatnonzero(self.is_fixed)
        self.a[held] = b[held] = 0
        # Strong regularization absorbs any residual where it is, and needs no forest.
        is_strong = not len(held) and (self.a > _STRONG * graph.degrees).all()
        self.forest = _no_forest() if is_strong else graph.forest
        masses, diagonal = self.sums(self.a), self.a + graph.degrees
        self.is_floating = masses == 0
        self.centre = self.sums(b) / np.where(self.is_floating, np.inf, masses)
        diagonal[held], x = np.inf, np.zeros(len(a))
        if len(held):
            lower, upper = component_ranges(fixed, self.is_fixed, self.forest.components)
            self.is_floating = self.is_floating & (lower > upper)
            self.centre = np.where(
                lower > upper, self.centre, np.nan_to_num(lower) / 2 + np.nan_to_num(upper) / 2
            )
            x[held] = fixed[held] - self.centre[held]
        b -= self.a * self.centre
        self.resistances = np.divide(1, diagonal, out=diagonal, where=diagonal > 0)
        with np.errstate(over="ignore"):
            largest = np.abs(b * self.resistances + x).max(initial=0)
        if not np.isfinite(largest):
            raise ValueError("b is so large beside the weights and the regularization that x overflows")
        self.scale = power_of_two(largest)
        self.b, x = b / self.scale, x / self.scale
        self.grounds = np.where(self.is_fixed, np.inf, self.a)
        self.energy_floor = 1e-6 * min(graph.min_weight, self.a.min(initial=np.inf, where=self.a > 0))
        self.limits = (x.min(), x.max()) if len(held) and not self.b.any() and not masses.any() else None
        self.gap = np.inf
        self.certify(x)

    def sums(self, values: Floats) -> Floats:
        """The sum over each vertex's component, or just one sum if the forest knows of only one."""
        component = self.forest.components
        if len(self.forest.links) >= len(component) - 1:
            return values.sum(keepdims=True)
        return np.bincount(component, values).astype(float, copy=False)[component]

    def certify(self, x: Floats) -> float:
        """Return the gap at x, and keep x if that is the least so far."""
        graph, residuals, shares = self.graph, np.zeros(len(x)), self.grounds.copy()
        x = x.copy() if self.limits is None else x.clip(*self.limits)  # the maximum principle
        energy = kernels.multiply(graph.pins, graph.weights, self.a, x, residuals) if x.any() else 0.0
        potentials = np.subtract(self.b, residuals, out=residuals).copy()
        if (gap := kernels.eliminate_forest(self.forest, shares, potentials)) < self.gap:
            self.x, self.residuals, self.energy, self.gap = x, residuals, energy, gap
            self.shares, self.potentials = shares, potentials
        return gap

    def meets(self, tol: float) -> bool:
        return bool(self.gap <= max(tol, 1e-30) * max(self.energy / 2, self.energy_floor))

    def preconditioners(self) -> Iterator[tuple[multigrid.Preconditioner, float]]:
        """Yield ever costlier ones, each with its budget."""
        graph, seed = self.graph, self.settings.seed
        yield self.resistances.__mul__, _JACOBI_BUDGET
        level = multigrid.finest_level(graph.pins, graph.weights, self.a, self.is_fixed)
        if len(level.weights) >= multigrid.MIN_LINKS:
            yield _without_ground(multigrid.multigrid(level, seed)), _MULTIGRID_BUDGET
        yield _without_ground(multigrid.cholesky(level, seed)), np.inf

    def descend(self, precondition: multigrid.Preconditioner, budget: float) -> bool:
        """Run flexible conjugate gradients from the best point. Return whether to restart them from there.

        The gap is computed only when the preconditioned residual, times their last ratio, says that it is
        due.
        """
        if self.meets(self.aim):
            return False
        graph, x, residuals, first_gap = self.graph, self.x.copy(), self.residuals.copy(), self.gap
        direction, product = precondition(residuals), np.empty(len(x))
        square, energy, last_gap, log_excesses = float(residuals @ direction), self.energy, np.inf, []
        ratio = min(2 * first_gap / square, 30.0) if square > 0 else 0.0
        while self.n_iter < self.max_iter:
            checkpoint()
            kernels.multiply(graph.pins, graph.weights, self.a, direction, product)
            if not (curvature := float(direction @ product)) > 0 or not square > 0:
                break
            self.advance(1)
            self.n_iter += 1
            step = square / curvature
            x, residuals = daxpy(direction, x, a=step), daxpy(product, residuals, a=-step)
            search = precondition(residuals)
            # Supplies raise the energy by what the objective falls, and boundary values lower it by that.
            energy += step * square * (1 if self.limits is None else -1)
            square = float(residuals @ search)
            direction = daxpy(direction, search, a=-(search @ product) / curvature)
            target = max(self.aim, 1e-30) * max(energy / 2, self.energy_floor)
            if 0 < ratio * square <= target:  # the forest alone is much cheaper than a product
                estimate = kernels.eliminate_forest(self.forest, self.grounds.copy(), residuals.copy())
                ratio = max(ratio, estimate / square)
            if ratio * square <= target:
                gap = self.certify(x)
                if self.meets(self.aim):
                    return False
                if not (gap < min(last_gap / 1.2, 1e15 * square)):  # rounding has parted the residuals from x
                    return bool(self.gap < first_gap / 4)
                energy, ratio, last_gap = self.energy, 2 * gap / square, gap
                continue
            log_excesses.append(math.log(ratio * square / target))
            if (window := len(log_excesses) // 2) >= 5:
                decrease = max(log_excesses[-1 - window :][:window]) - min(log_excesses[-window:])
                if log_excesses[-1] * window > budget * max(decrease, 1e-9):
                    break
        self.certify(x)
        return False

    def dual(self) -> Dual:
        pins, weights = self.graph.pins, self.graph.weights
        dual = Dual(np.empty(len(pins)), np.empty(len(weights)))
        kernels.write_flows(
            pins, weights, self.x, self.forest, self.shares, self.potentials.copy(), self.scale, dual
        )
        return dual

    def output(self) -> SolveOutput:
        x, scale = self.x, self.scale
        if self.is_floating.any():
            x = x - self.is_floating * self.sums(x) / self.sums(np.ones(len(x)))
        x = np.where(self.is_fixed, self.fixed, self.centre + scale * x)
        energy, gap = self.energy * scale * scale, self.gap * scale * scale
        return SolveOutput(x, self.dual, energy, gap, self.meets(self.settings.tol), self.n_iter, "linear")


def _without_ground(precondition: multigrid.Preconditioner) -> multigrid.Preconditioner:
    return lambda rhs: precondition(np.append(rhs, 0.0))[:-1]


def _no_forest() -> kernels.Forest:
    vertices, indices = np.empty(0, np.uint32), np.empty(0, np.int64)
    return kernels.Forest(vertices, vertices, indices, np.empty(0), indices)
