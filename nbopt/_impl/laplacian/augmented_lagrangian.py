"""The proximal method of multipliers with semismooth Newton steps, for every kind of edge.

Each edge's energy is replaced by its Moreau envelope, shifted by its flows, which are the multipliers. The
envelope is piecewise quadratic, so Newton's method minimises the sum. The multipliers are then updated from
the minimiser, and the penalty is raised.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nbopt._impl.hypergraph.arrays import edge_of_pins
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.min_norm_point import Corral
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._impl.laplacian.prox_kernels import GeneralizedHessian, prox_all_edges
from nbopt._numeric.elimination import SparseSolver
from nbopt._numeric.linear_algebra import conjugate_gradients, factorise
from nbopt._types import Floats, Indices

MAX_ITER = 1000
_MAX_DENSE_SIZE = 1000
_MAX_PENALTY = 1e6


class Point(NamedTuple):
    x: Floats
    dual: Dual
    hessian: GeneralizedHessian
    gradient: Floats
    active_bases: dict[int, Floats]  # for each oracle edge, with a last column for the cone's scale


class AugmentedLagrangian:
    """The smooth subproblem for fixed multipliers.

    A weak proximal term around `origin` makes it strongly convex.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.edges, self.pin_edges = problem, problem.edges, edge_of_pins(problem.edges)
        self.corrals = {
            e: Corral(each.size, each.greedy_base, each.check_bases) for e, each in problem.oracles.items()
        }
        self.degrees = self._sum_by_vertex(problem.edge_scales[self.pin_edges])
        self.update_multipliers(problem.start, np.zeros(len(self.pin_edges)), 1.0)

    def update_multipliers(self, origin: Floats, flows: Floats, penalty: float) -> None:
        self.origin, self.flows, self.penalties = origin, flows, penalty * self.problem.edge_scales
        self.proximal_weights = 1e-4 / penalty * self.degrees

    def _sum_by_vertex(self, values: Floats) -> Floats:
        return np.bincount(self.edges.pins, values, self.edges.n_vertices).astype(float, copy=False)

    def evaluate(self, x: Floats) -> Point:
        edges, terms, n_pins, active_bases = self.edges, self.problem.terms, len(self.flows), {}
        dual = Dual(np.empty(n_pins), np.empty(len(edges.weights)))
        hessian = GeneralizedHessian(np.empty(n_pins, np.int64), np.empty(n_pins))
        prox_all_edges(edges, x, self.flows, self.penalties, dual, hessian)
        for e, corral in self.corrals.items():
            pin_slice, penalty = slice(edges.starts[e], edges.starts[e + 1]), self.penalties[e]
            values, cone_scale = x[edges.pins[pin_slice]], np.sqrt(penalty / edges.weights[e])
            corral.project(values - values.mean() + self.flows[pin_slice] / penalty, cone_scale, 0.0)
            dual.flows[pin_slice] = penalty * corral.coefficients @ corral.bases
            dual.currents[e] = penalty * corral.coefficients.sum()
            active_bases[e] = np.column_stack([corral.bases, np.full(len(corral.bases), cone_scale)])
        gradient = (
            self._sum_by_vertex(dual.flows)
            + terms.a * x
            - terms.b
            + self.proximal_weights * (x - self.origin)
        )
        return Point(x, dual, hessian, gradient[self.problem.free], active_bases)

    def newton_step(self, point: Point) -> Floats:
        """The Hessian is the Laplacian of a star on each set of tied pins, plus ``slopes.T @ slopes``."""
        free, edges, (representatives, slopes) = self.problem.free, self.edges, point.hessian
        penalty, n = self.penalties[self.pin_edges], edges.n_vertices
        counts = np.bincount(representatives, minlength=len(representatives))[representatives]
        tied, sloped = np.flatnonzero(counts > 1), np.flatnonzero(slopes)
        stars = np.unique(representatives[tied], return_inverse=True)[1]
        ties = sparse.csr_array((penalty[tied], (stars, edges.pins[tied])), (stars.max(initial=-1) + 1, n))
        squares = self.penalties / edges.weights + np.bincount(self.pin_edges, slopes**2, len(edges.weights))
        values = (slopes * np.sqrt(penalty / squares[self.pin_edges]))[sloped]
        rows = [sparse.csr_array((values, (self.pin_edges[sloped], edges.pins[sloped])), (len(squares), n))]
        rows.append(self._oracle_rows(point))
        return _solve_newton_system(
            ties,
            sparse.vstack(rows, "csr"),
            self.problem.terms.a + self.proximal_weights,
            free,
            -point.gradient,
        )

    def _oracle_rows(self, point: Point) -> sparse.csr_array:
        values, columns, sizes = [np.empty(0)], [np.empty(0, np.uint32)], [0]
        for e, active_bases in point.active_bases.items():
            pins = self.edges.pins[self.edges.starts[e] : self.edges.starts[e + 1]]
            basis = np.linalg.qr(active_bases.T)[0][:-1].T
            values.append(np.sqrt(self.penalties[e]) * basis.ravel())
            columns.append(np.tile(pins, len(basis)))
            sizes += [len(pins)] * len(basis)
        csr_arrays = np.concatenate(values), np.concatenate(columns), np.cumsum(sizes)
        return sparse.csr_array(csr_arrays, (len(sizes) - 1, self.edges.n_vertices))


def _solve_newton_system(
    ties: sparse.csr_array, slopes: sparse.csr_array, ground_conductances: Floats, free: Indices, rhs: Floats
) -> Floats:
    diagonal = (ground_conductances + ties.sum(axis=0))[free]
    means = (ties / np.sqrt(ties.sum(axis=1))[:, None]).tocsr()
    means, inner = means[:, free], slopes[:, free]
    if len(free) <= _MAX_DENSE_SIZE:
        matrix = np.diag(diagonal) + (inner.T @ inner - means.T @ means).toarray()
        roots = np.sqrt(diagonal + (inner * inner).sum(axis=0))
        return factorise(matrix / roots / roots[:, None])(rhs / roots) / roots
    # A star with conductances in proportion to a row's magnitudes bounds that row's square from above, so the
    # Laplacian of these stars serves as the preconditioner.
    sizes = abs(slopes)
    stars = sparse.vstack([ties, sizes * sizes.sum(axis=1)[:, None]], "coo")
    ground, nodes = len(free) + stars.shape[0], np.arange(len(free))
    indices = np.full(len(ground_conductances), ground)
    indices[free] = nodes
    solver = SparseSolver(
        ground, np.append(indices[stars.col], nodes), np.append(len(free) + stars.row, 0 * nodes + ground)
    )
    solver.factor(np.append(stars.data, ground_conductances[free]))
    return conjugate_gradients(
        lambda v: diagonal * v + inner.T @ (inner @ v) - means.T @ (means @ v),
        rhs,
        1e-4,
        300,
        lambda v: solver.precondition(np.pad(v, (0, ground + 1 - len(v))))[: len(v)],
    )


def _line_search(lagrangian: AugmentedLagrangian, point: Point, step: Floats) -> Point:
    """Search for a step at which the directional derivative has mostly vanished.

    It compares derivatives, because differences of values are lost to rounding near the minimum.
    """
    first, length = float(point.gradient @ step), 1.0
    low, low_slope, high, high_slope = 0.0, first, 1.0, np.inf
    for _ in range(40):
        x = point.x.copy()
        x[lagrangian.problem.free] += length * step
        found = lagrangian.evaluate(x)
        slope = float(found.gradient @ step)
        if slope <= -0.1 * first and (length == 1 or slope >= 0.3 * first):
            break
        low, low_slope, high, high_slope = (
            (low, low_slope, length, slope) if slope > 0 else (length, slope, high, high_slope)
        )
        length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.02), 0.5)
        length = length if slope > 0 else max(length, (low + high) / 2)
    return found


def iterate(problem: Problem) -> Iterator[Iterate]:
    """Yield after each Newton step."""
    lagrangian, penalty = AugmentedLagrangian(problem), 1.0
    point, n_steps = lagrangian.evaluate(problem.start), 0
    while True:
        decrement = 0.0
        if point.gradient.any():
            step = lagrangian.newton_step(point)
            decrement, n_steps = -float(point.gradient @ step), n_steps + 1
            point = _line_search(lagrangian, point, step) if decrement > 0 else point
        yield problem.clipped(point.x), point.dual
        changes = (point.dual.flows - lagrangian.flows) ** 2 / lagrangian.penalties[lagrangian.pin_edges]
        if (
            decrement
            <= 0.1 * (changes.sum() + lagrangian.proximal_weights @ (point.x - lagrangian.origin) ** 2)
            or n_steps >= 30
        ):
            penalty = min(penalty * (5 if n_steps <= 4 else 2 if n_steps <= 10 else 1), _MAX_PENALTY)
            lagrangian.update_multipliers(point.x, point.dual.flows, penalty)
            point, n_steps = lagrangian.evaluate(point.x), 0
