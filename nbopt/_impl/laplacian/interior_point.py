"""A primal-dual interior point for hyperarcs, whose Newton systems are graph Laplacians."""

from collections.abc import Iterator

import numpy as np

from nbopt._impl.hypergraph.edge_kernels import extensions
from nbopt._impl.laplacian.interior_point_kernels import Links, advance, aim, unbalanced
from nbopt._impl.laplacian.network_kernels import GROUND, read_dual, set_out, wire
from nbopt._impl.laplacian.problem import Iterate, Problem
from nbopt._numeric.elimination import SparseSolver
from nbopt._numeric.schur import DenseSolver
from nbopt._types import Array

LINEAR_SOLVERS = ("vertices", "edges", "cg")
MOST_ITERATIONS = 200
_MOST_DENSE = 6000


def iteration_costs(problem: Problem) -> dict[str, float]:
    """About how many nanoseconds an iteration takes with each linear solver."""
    edges, n_free = problem.edges, len(problem.free)
    sizes, degrees = np.diff(edges.starts), np.bincount(edges.pins, minlength=edges.n_vertices)[problem.free]
    n_links = len(sizes) + 2 * int(sizes[sizes > 2].sum())

    def dense(size: int, cliques: Array, n_links: int) -> float:
        in_time = 25 * n_links + 0.5 * float(cliques @ cliques) + 3 * size**2 + size**3 / 120
        return in_time if size <= _MOST_DENSE else np.inf

    return {
        "vertices": dense(n_free, 1.0 * sizes, n_links),
        "edges": dense(2 * len(sizes), 2.0 * degrees, len(sizes) + 2 * len(edges.pins)),
        "cg": 1e5 + 300.0 * n_links,
    }


class Network:
    """Nodes are the free vertices, the hubs and the ground. Each vertex has a spring to that."""

    def __init__(self, problem: Problem, linear_solver: str, seed: int) -> None:
        edges, terms, free = problem.edges, problem.terms, problem.free
        nodes = np.full(edges.n_vertices, GROUND, np.uint32)
        nodes[free], n_edges = np.arange(len(free)), len(edges.weights)
        n_springs = n_edges + len(free)
        self.wiring = wire(edges, terms, nodes, len(free), n_springs, linear_solver == "edges")
        ones, others, _, sides, _ = self.wiring
        ones[n_edges:n_springs], others[n_edges:n_springs] = nodes[free], GROUND
        counts = np.diff(sides)
        ground = len(free) + int(np.count_nonzero(counts))
        for ends in (ones, others):
            np.minimum(ends, ground, out=ends)
        # Until there are slacks, a side's diodes together conduct like its spring.
        conductances = np.concatenate(
            [
                edges.weights,
                terms.a[free],
                np.repeat(np.repeat(edges.weights, 2) / counts.clip(1), counts),
            ]
        )
        flows, slacks, changes = np.zeros((3, len(ones)))
        self.links = Links(ones, others, n_springs, flows, slacks, conductances, changes)
        self.supplies = np.zeros(ground + 1)
        self.supplies[: len(free)] = terms.b[free]
        self.solver: SparseSolver | DenseSolver
        if linear_solver == "cg":
            self.solver = SparseSolver(ground, ones, others, seed)
            return
        if linear_solver == "edges":
            groups = np.column_stack([np.arange(len(free)), np.full(len(free), ground)])
        else:
            hubs = np.column_stack([ones[:n_edges], others[:n_edges]]).astype(np.int64)
            groups = np.sort(np.where(hubs < len(free), ground, hubs)[counts[::2] + counts[1::2] > 0], axis=1)
        self.solver = DenseSolver(ground, ones, others, groups)


class Path:
    """The iterates. `products` is the sum over the diodes of flow times slack."""

    def __init__(self, problem: Problem, network: Network) -> None:
        self.problem, self.network, self.links, self.solver = problem, network, network.links, network.solver
        self.x, self.free, self.width = problem.start.copy(), problem.free, problem.typical_width()
        self.tethers = slice(len(problem.edges.weights), self.links.n_springs)
        self.diodes = slice(self.links.n_springs, None)
        self.n_diodes = len(self.links.ones) - self.links.n_springs
        if problem.terms.b.any() and self.n_diodes:  # only a solve can tell the scale of x
            self.solver.factor(self.links.conductances)
            self.x[self.free] = self.solver.solve(network.supplies, 1e-2)[: len(self.free)]
        self.set_out(float(problem.edges.weights @ extensions(problem.edges, self.x) ** 2))

    def set_out(self, energy: float) -> None:
        """Start from x, with margins that give every edge an equal share of this energy."""
        edges, links, diodes = self.problem.edges, self.links, self.diodes
        self.expected = max(energy, self.problem.least_energy)
        margins = np.sqrt(self.expected / max(len(edges.weights), 1) / edges.weights)
        set_out(edges, self.network.wiring, self.x, margins, links.flows, links.slacks)
        links.conductances[diodes] = links.flows[diodes] / links.slacks[diodes]
        self.products = float(links.flows[diodes] @ links.slacks[diodes])
        self.expected = max(self.expected, self.energy())
        # The barrier would push a dead end to infinity. A pull that fades with the barrier holds it.
        counts = np.bincount(edges.pins, minlength=len(self.x)) * (self.problem.terms.a == 0)
        self.pulls = counts[self.free] / (10 * np.abs(self.x).max(initial=1)) ** 2

    def energy(self) -> float:
        weights = self.problem.edges.weights
        return max(float(self.links.flows[: len(weights)] ** 2 @ (1 / weights)), self.problem.least_energy)

    def step(self) -> None:
        a, links = self.problem.terms.a[self.free], self.links
        links.flows[self.tethers] = a * self.x[self.free]
        links.conductances[self.tethers] = a + self.products / max(self.n_diodes, 1) * self.pulls
        self.solver.factor(links.conductances)
        right, n_free = unbalanced(links, self.network.supplies), len(self.free)
        if self.n_diodes:
            centre = aim(self.links, self.solver.solve(right, 1e-2), right)
            right[:n_free] -= centre * self.pulls * self.x[self.free]
            step = self.solver.solve(right, 1e-2, 0.1 * self.products / self.width)
        else:
            step = self.solver.solve(right, 1e-10)
        length, self.products = advance(self.links, step)
        self.x[self.free] += length * step[:n_free]

    def point(self) -> Iterate:
        dual = read_dual(self.problem.edges, self.network.wiring, self.links.flows)
        return self.problem.clipped(self.x), dual


def iterate(
    problem: Problem, linear_solver: str, tol: float, n_steps: int, seed: int
) -> Iterator[Iterate | None]:
    """Yield after each step: the point and its flows, or ``None`` while they are still far off."""
    path = Path(problem, Network(problem, linear_solver, seed))
    for remaining in range(n_steps, 0, -1):
        path.step()
        if not np.isfinite(path.products):
            return
        if (energy := path.energy()) > 100 * path.expected and path.n_diodes:  # one-way edges hid the scale
            path.set_out(energy)
        yield path.point() if path.products <= 10 * max(tol, 1e-9) * energy or remaining == 1 else None
