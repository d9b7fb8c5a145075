"""A primal-dual interior point for hyperarcs, whose Newton systems are graph Laplacians."""

from collections.abc import Iterator

import numpy as np

from nbopt._impl.hypergraph.edge_kernels import lovasz_extensions
from nbopt._impl.laplacian.interior_point_kernels import Links, corrector_rhs, predictor_rhs, take_step
from nbopt._impl.laplacian.network_kernels import GROUND, build_network, extract_dual, initialize_iterate
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._numeric.elimination import SparseSolver
from nbopt._numeric.schur import DenseSolver
from nbopt._types import Array

LINEAR_SOLVERS = ("vertices", "edges", "cg")
MAX_ITER = 200
_MAX_DENSE_SIZE = 6000


def iteration_costs(problem: Problem) -> dict[str, float]:
    """About how many nanoseconds an iteration takes with each linear solver."""
    edges, n_free = problem.edges, len(problem.free)
    sizes, degrees = np.diff(edges.starts), np.bincount(edges.pins, minlength=edges.n_vertices)[problem.free]
    n_links = len(sizes) + 2 * int(sizes[sizes > 2].sum())

    def dense_cost(size: int, cliques: Array, n_links: int) -> float:
        nanoseconds = 25 * n_links + 0.5 * float(cliques @ cliques) + 3 * size**2 + size**3 / 120
        return nanoseconds if size <= _MAX_DENSE_SIZE else np.inf

    return {
        "vertices": dense_cost(n_free, 1.0 * sizes, n_links),
        "edges": dense_cost(2 * len(sizes), 2.0 * degrees, len(sizes) + 2 * len(edges.pins)),
        "cg": 1e5 + 300.0 * n_links,
    }


class Network:
    """The quadratic program as an electrical network, with a linear solver for its Newton systems.

    The nodes are the free vertices, the hubs and the ground. The links are a resistor for each edge, one of
    conductance ``a`` from each vertex to the ground, and the inequality constraints.
    """

    def __init__(self, problem: Problem, linear_solver: str, seed: int) -> None:
        edges, terms, free = problem.edges, problem.terms, problem.free
        nodes = np.full(edges.n_vertices, GROUND, np.uint32)
        nodes[free], n_edges = np.arange(len(free)), len(edges.weights)
        n_resistors = n_edges + len(free)
        self.topology = build_network(edges, terms, nodes, len(free), n_resistors, linear_solver == "edges")
        sources, targets, _, sides, _ = self.topology
        sources[n_edges:n_resistors], targets[n_edges:n_resistors] = nodes[free], GROUND
        counts = np.diff(sides)
        ground = len(free) + int(np.count_nonzero(counts))
        for ends in (sources, targets):
            np.minimum(ends, ground, out=ends)
        # There are no slacks yet, so the constraints on each side of an edge share the edge's weight as their
        # conductance.
        conductances = np.concatenate(
            [edges.weights, terms.a[free], np.repeat(np.repeat(edges.weights, 2) / counts.clip(1), counts)]
        )
        flows, slacks, changes = np.zeros((3, len(sources)))
        self.links = Links(sources, targets, n_resistors, flows, slacks, conductances, changes)
        self.supplies = np.zeros(ground + 1)
        self.supplies[: len(free)] = terms.b[free]
        self.solver: SparseSolver | DenseSolver
        if linear_solver == "cg":
            self.solver = SparseSolver(ground, sources, targets, seed)
            return
        if linear_solver == "edges":
            groups = np.column_stack([np.arange(len(free)), np.full(len(free), ground)])
        else:
            hubs = np.column_stack([sources[:n_edges], targets[:n_edges]]).astype(np.int64)
            groups = np.sort(np.where(hubs < len(free), ground, hubs)[counts[::2] + counts[1::2] > 0], axis=1)
        self.solver = DenseSolver(ground, sources, targets, groups)


class InteriorPoint:
    """The iterate of Mehrotra's method. `complementarity` is the sum of each dual times its slack."""

    def __init__(self, problem: Problem, network: Network) -> None:
        self.problem, self.network, self.links, self.solver = problem, network, network.links, network.solver
        self.x, self.free, self.width = problem.start.copy(), problem.free, problem.median_bound_width()
        self.ground_links = slice(len(problem.edges.weights), self.links.n_resistors)
        self.constraints = slice(self.links.n_resistors, None)
        self.n_constraints = len(self.links.sources) - self.links.n_resistors
        if problem.terms.b.any() and self.n_constraints:  # only a linear solve reveals the scale of x
            self.solver.factor(self.links.conductances)
            self.x[self.free] = self.solver.solve(network.supplies, 1e-2)[: len(self.free)]
        self.initialize_iterate(float(problem.edges.weights @ lovasz_extensions(problem.edges, self.x) ** 2))

    def initialize_iterate(self, energy: float) -> None:
        """Make a strictly feasible iterate at x, with slacks that share this energy among the edges."""
        edges, links, constraints = self.problem.edges, self.links, self.constraints
        self.energy_scale = max(energy, self.problem.energy_floor)
        margins = np.sqrt(self.energy_scale / max(len(edges.weights), 1) / edges.weights)
        initialize_iterate(edges, self.network.topology, self.x, margins, links.flows, links.slacks)
        links.conductances[constraints] = links.flows[constraints] / links.slacks[constraints]
        self.complementarity = float(links.flows[constraints] @ links.slacks[constraints])
        self.energy_scale = max(self.energy_scale, self.energy())
        # The barrier would push a vertex that is constrained on one side only to infinity. A quadratic
        # damping term, which vanishes with the barrier parameter, keeps it finite.
        counts = np.bincount(edges.pins, minlength=len(self.x)) * (self.problem.terms.a == 0)
        self.damping = counts[self.free] / (10 * np.abs(self.x).max(initial=1)) ** 2

    def energy(self) -> float:
        weights = self.problem.edges.weights
        return max(float(self.links.flows[: len(weights)] ** 2 @ (1 / weights)), self.problem.energy_floor)

    def step(self) -> None:
        a, links = self.problem.terms.a[self.free], self.links
        links.flows[self.ground_links] = a * self.x[self.free]
        links.conductances[self.ground_links] = (
            a + self.complementarity / max(self.n_constraints, 1) * self.damping
        )
        self.solver.factor(links.conductances)
        rhs, n_free = predictor_rhs(links, self.network.supplies), len(self.free)
        if self.n_constraints:
            target_mu = corrector_rhs(self.links, self.solver.solve(rhs, 1e-2), rhs)
            rhs[:n_free] -= target_mu * self.damping * self.x[self.free]
            step = self.solver.solve(rhs, 1e-2, 0.1 * self.complementarity / self.width)
        else:
            step = self.solver.solve(rhs, 1e-10)
        length, self.complementarity = take_step(self.links, step)
        self.x[self.free] += length * step[:n_free]

    def point(self) -> Iterate:
        dual = extract_dual(self.problem.edges, self.network.topology, self.links.flows)
        return self.problem.clipped(self.x), dual


def iterate(
    problem: Problem, linear_solver: str, tol: float, n_steps: int, seed: int
) -> Iterator[Iterate | None]:
    """Yield after each step the point and its dual, or ``None`` while complementarity is still large."""
    path = InteriorPoint(problem, Network(problem, linear_solver, seed))
    for remaining in range(n_steps, 0, -1):
        path.step()
        if not np.isfinite(path.complementarity):
            return
        # The first solve ignored the arcs' directions and underestimated the energy, so restart.
        if (energy := path.energy()) > 100 * path.energy_scale and path.n_constraints:
            path.initialize_iterate(energy)
        yield path.point() if path.complementarity <= 10 * max(tol, 1e-9) * energy or remaining == 1 else None
