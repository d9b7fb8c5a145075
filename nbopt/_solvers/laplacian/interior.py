"""A primal-dual interior point for hyperarcs, whose Newton systems are graph Laplacians."""

from collections.abc import Iterator

import numpy as np

from nbopt._solvers.elimination import SparseSolver
from nbopt._solvers.laplacian.problem import Iterate, Problem
from nbopt._solvers.laplacian.schur import DenseSolver
from nbopt.kernels._hypergraph import extensions
from nbopt.kernels._laplacian_interior import Links, advance, aim, unbalanced
from nbopt.kernels._laplacian_network import GROUND, read_dual, set_out, wire
from nbopt.kernels._types import Floats

LINEAR_SOLVERS = ("vertices", "edges", "cg")
MOST_ITERATIONS = 200
_MOST_DENSE = 6000


def iteration_costs(problem: Problem) -> dict[str, float]:
    """About how many nanoseconds an iteration takes with each linear solver."""
    edges, n_free = problem.edges, len(problem.free)
    sizes, degrees = np.diff(edges.starts), np.bincount(edges.pins, minlength=edges.n_vertices)[problem.free]
    n_links = len(sizes) + 2 * int(sizes[sizes > 2].sum())

    def dense(size: int, cliques: Floats, n_links: int) -> float:
        in_time = 25 * n_links + 0.5 * float(cliques @ cliques) + 3 * size**2 + size**3 / 120
        return in_time if size <= _MOST_DENSE else np.inf

    return {
        "vertices": dense(n_free, 1.0 * sizes, n_links),
        "edges": dense(2 * len(sizes), 2.0 * degrees, len(sizes) + 2 * len(edges.pins)),
        "cg": 1e5 + 300.0 * n_links,
    }


class Network:
    """Nodes are the free vertices, the hubs and the ground, to which regularization is a spring."""

    def __init__(self, problem: Problem, linear_solver: str, seed: int) -> None:
        edges, terms, free = problem.edges, problem.terms, problem.free
        nodes, tethered = np.full(edges.n_vertices, GROUND, np.uint32), np.flatnonzero(terms.a)
        nodes[free], n_edges = np.arange(len(free)), len(edges.weights)
        n_springs = n_edges + len(tethered)
        self.wiring = wire(edges, terms, nodes, len(free), n_springs, linear_solver == "edges")
        ones, others, _, sides, _ = self.wiring
        ones[n_edges:n_springs], others[n_edges:n_springs] = nodes[tethered], GROUND
        counts = np.diff(sides)
        ground = len(free) + int(np.count_nonzero(counts))
        for ends in (ones, others):
            np.minimum(ends, ground, out=ends)
        # Until there are slacks, a side's diodes together conduct like its spring.
        conductances = np.concatenate(
            [
                edges.weights,
                terms.a[tethered],
                np.repeat(np.repeat(edges.weights, 2) / counts.clip(1), counts),
            ]
        )
        flows, slacks, changes = np.zeros((3, len(ones)))
        self.links = Links(ones, others, n_springs, flows, slacks, conductances, changes)
        self.supplies, self.tethered = np.zeros(ground + 1), tethered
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


def iterate(problem: Problem, linear_solver: str, tol: float, seed: int) -> Iterator[Iterate | None]:
    """Yield after each step: the point and its flows, or ``None`` while they are still far off."""
    network, edges, terms, free = (
        Network(problem, linear_solver, seed),
        problem.edges,
        problem.terms,
        problem.free,
    )
    links, solver, n_edges = network.links, network.solver, len(problem.edges.weights)
    x, linear = problem.start.copy(), links.n_springs == len(links.ones)
    if terms.b.any() and not linear:  # only a solve can tell the scale of x
        solver.factor(links.conductances)
        x[free] = solver.solve(network.supplies, 1e-2)[: len(free)]
    energy = max(float(edges.weights @ extensions(edges, x) ** 2), problem.least_energy)
    set_out(
        edges, network.wiring, x, np.sqrt(energy / max(n_edges, 1) / edges.weights), links.flows, links.slacks
    )
    links.flows[n_edges : links.n_springs] = (terms.a * x)[network.tethered]
    diodes = slice(links.n_springs, None)
    links.conductances[diodes] = links.flows[diodes] / links.slacks[diodes]
    products, width = float(links.flows[diodes] @ links.slacks[diodes]), problem.typical_width()
    while True:
        solver.factor(links.conductances)
        right = unbalanced(links, network.supplies)
        if linear:
            step = solver.solve(right, 1e-10)
        else:
            aim(links, solver.solve(right, 1e-2), right)
            step = solver.solve(right, 1e-2, 0.1 * products / width)
        length, energy, products = advance(links, step)
        if not np.isfinite(products + energy):
            return
        x[free] += length * step[: len(free)]
        near = products <= 10 * tol * max(energy, problem.least_energy)
        yield (
            (x.clip(terms.lower, terms.upper), read_dual(edges, network.wiring, links.flows))
            if near
            else None
        )
