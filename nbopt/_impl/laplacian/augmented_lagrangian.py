"""The method of multipliers with Newton steps, for every kind of edge.

Each edge gives way to its proximal envelope, shifted by its flows. That is piecewise quadratic: it ties
some pins together, and pulls along the slope of the extension. Newton's method minimises the sum, the
flows are renewed from it, and the envelopes are made stiffer.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nbopt._impl.hypergraph.arrays import edge_of_pins
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.min_norm_point import Corral
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._impl.laplacian.prox_kernels import Curvature, step_all
from nbopt._numeric.elimination import SparseSolver
from nbopt._numeric.linear_algebra import conjugate_gradients, factorise
from nbopt._types import Floats, Indices

MOST_ITERATIONS = 1000
_MOST_DENSE = 1000
_STIFFEST = 1e6


class Point(NamedTuple):
    x: Floats
    dual: Dual
    shape: Curvature
    gradient: Floats
    corners: dict[int, Floats]  # of each oracle, with a last column for their price


class Envelopes:
    """The smooth function between two renewals of the flows. A weak pull to `origin` keeps it definite."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.edges, self.owners = problem, problem.edges, edge_of_pins(problem.edges)
        self.corrals = {
            e: Corral(each.size, each.gains, each.check_bases) for e, each in problem.oracles.items()
        }
        self.degrees = self._at_vertices(problem.strengths[self.owners])
        self.renew(problem.start, np.zeros(len(self.owners)), 1.0)

    def renew(self, origin: Floats, flows: Floats, stiffness: float) -> None:
        self.origin, self.flows, self.stiffnesses = origin, flows, stiffness * self.problem.strengths
        self.pulls = 1e-4 / stiffness * self.degrees

    def _at_vertices(self, values: Floats) -> Floats:
        return np.bincount(self.edges.pins, values, self.edges.n_vertices).astype(float, copy=False)

    def at(self, x: Floats) -> Point:
        edges, terms, n_pins, corners = self.edges, self.problem.terms, len(self.flows), {}
        dual = Dual(np.empty(n_pins), np.empty(len(edges.weights)))
        shape = Curvature(np.empty(n_pins, np.int64), np.empty(n_pins))
        step_all(edges, x, self.flows, self.stiffnesses, dual, shape)
        for e, corral in self.corrals.items():
            own, stiffness = slice(edges.starts[e], edges.starts[e + 1]), self.stiffnesses[e]
            values, price = x[edges.pins[own]], np.sqrt(stiffness / edges.weights[e])
            corral.project(values - values.mean() + self.flows[own] / stiffness, price, 0.0)
            dual.flows[own] = stiffness * corral.shares @ corral.bases
            dual.currents[e] = stiffness * corral.shares.sum()
            corners[e] = np.column_stack([corral.bases, np.full(len(corral.bases), price)])
        gradient = self._at_vertices(dual.flows) + terms.a * x - terms.b + self.pulls * (x - self.origin)
        return Point(x, dual, shape, gradient[self.problem.free], corners)

    def newton_step(self, point: Point) -> Floats:
        """The Hessian is the Laplacian of a star on each set of tied pins, plus ``slopes.T @ slopes``."""
        free, edges, (leaders, slopes) = self.problem.free, self.edges, point.shape
        stiffness, n = self.stiffnesses[self.owners], edges.n_vertices
        counts = np.bincount(leaders, minlength=len(leaders))[leaders]
        tied, sloped = np.flatnonzero(counts > 1), np.flatnonzero(slopes)
        stars = np.unique(leaders[tied], return_inverse=True)[1]
        ties = sparse.csr_array((stiffness[tied], (stars, edges.pins[tied])), (stars.max(initial=-1) + 1, n))
        squares = self.stiffnesses / edges.weights + np.bincount(self.owners, slopes**2, len(edges.weights))
        values = (slopes * np.sqrt(stiffness / squares[self.owners]))[sloped]
        rows = [sparse.csr_array((values, (self.owners[sloped], edges.pins[sloped])), (len(squares), n))]
        rows.append(self._oracle_rows(point))
        return _solve(
            ties, sparse.vstack(rows, "csr"), self.problem.terms.a + self.pulls, free, -point.gradient
        )

    def _oracle_rows(self, point: Point) -> sparse.csr_array:
        values, columns, sizes = [np.empty(0)], [np.empty(0, np.uint32)], [0]
        for e, corners in point.corners.items():
            pins = self.edges.pins[self.edges.starts[e] : self.edges.starts[e + 1]]
            frame = np.linalg.qr(corners.T)[0][:-1].T
            values.append(np.sqrt(self.stiffnesses[e]) * frame.ravel())
            columns.append(np.tile(pins, len(frame)))
            sizes += [len(pins)] * len(frame)
        parts = np.concatenate(values), np.concatenate(columns), np.cumsum(sizes)
        return sparse.csr_array(parts, (len(sizes) - 1, self.edges.n_vertices))


def _solve(
    ties: sparse.csr_array, slopes: sparse.csr_array, grounds: Floats, free: Indices, right: Floats
) -> Floats:
    diagonal, means = (grounds + ties.sum(axis=0))[free], (ties / np.sqrt(ties.sum(axis=1))[:, None]).tocsr()
    means, inner = means[:, free], slopes[:, free]
    if len(free) <= _MOST_DENSE:
        matrix = np.diag(diagonal) + (inner.T @ inner - means.T @ means).toarray()
        roots = np.sqrt(diagonal + (inner * inner).sum(axis=0))
        return factorise(matrix / roots / roots[:, None])(right / roots) / roots
    # A star whose spokes follow a row's magnitudes bounds its square, so stars make the preconditioner.
    sizes = abs(slopes)
    stars = sparse.vstack([ties, sizes * sizes.sum(axis=1)[:, None]], "coo")
    ground, nodes = len(free) + stars.shape[0], np.arange(len(free))
    places = np.full(len(grounds), ground)
    places[free] = nodes
    solver = SparseSolver(
        ground, np.append(places[stars.col], nodes), np.append(len(free) + stars.row, 0 * nodes + ground)
    )
    solver.factor(np.append(stars.data, grounds[free]))
    return conjugate_gradients(
        lambda v: diagonal * v + inner.T @ (inner @ v) - means.T @ (means @ v),
        right,
        1e-4,
        300,
        lambda v: solver.precondition(np.pad(v, (0, ground + 1 - len(v))))[: len(v)],
    )


def _search(envelopes: Envelopes, point: Point, step: Floats) -> Point:
    """Go to where the slope along the step has mostly gone. Slopes, unlike values, keep their digits."""
    first, length = float(point.gradient @ step), 1.0
    low, low_slope, high, high_slope = 0.0, first, 1.0, np.inf
    for _ in range(40):
        x = point.x.copy()
        x[envelopes.problem.free] += length * step
        found = envelopes.at(x)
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
    envelopes, stiffness = Envelopes(problem), 1.0
    point, n_steps = envelopes.at(problem.start), 0
    while True:
        decrement = 0.0
        if point.gradient.any():
            step = envelopes.newton_step(point)
            decrement, n_steps = -float(point.gradient @ step), n_steps + 1
            point = _search(envelopes, point, step) if decrement > 0 else point
        yield problem.clipped(point.x), point.dual
        changes = (point.dual.flows - envelopes.flows) ** 2 / envelopes.stiffnesses[envelopes.owners]
        if (
            decrement <= 0.1 * (changes.sum() + envelopes.pulls @ (point.x - envelopes.origin) ** 2)
            or n_steps >= 30
        ):
            stiffness = min(stiffness * (5 if n_steps <= 4 else 2 if n_steps <= 10 else 1), _STIFFEST)
            envelopes.renew(point.x, point.dual.flows, stiffness)
            point, n_steps = envelopes.at(point.x), 0
