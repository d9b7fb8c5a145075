"""A hypergraph prepared once for many solves, and the conversion of solutions to the user's units."""

import math
from functools import cached_property
from itertools import permutations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from nbopt._core.errors import warn_unconverged
from nbopt._core.progress import Advance, silent
from nbopt._impl.hypergraph.arrays import is_symmetric, make_edges, take
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, ORACLE, Edges, components, degrees
from nbopt._impl.hypergraph.oracles import MAX_ENUMERATED_SIZE, Oracle
from nbopt._impl.hypergraph.star_expansion import star_graph
from nbopt._impl.laplacian.auto import AutoSolver, SolveOutput, SolveSettings
from nbopt._impl.laplacian.gap_kernels import Dual, share_dual
from nbopt._impl.laplacian.graph import Graph
from nbopt._impl.laplacian.min_norm_point import minimize_cut_function
from nbopt._impl.laplacian.problem import scaled_problem
from nbopt._numeric.csr import starts_of
from nbopt._types import Indices
from nbopt.hypergraph import Hypergraph, as_hypergraph

# A graph's spanning forest is kept for as long as its `Hypergraph` lives.
_GRAPHS: WeakKeyDictionary[Hypergraph, Graph] = WeakKeyDictionary()


def warn_not_converged(what: str) -> None:
    warn_unconverged(
        f"{what} stopped short of the tolerance. Try a larger tol, or raise max_iter if it was reached."
    )


class LaplacianSystem:
    def __init__(self, H: Any) -> None:
        self.H = as_hypergraph(H)
        # Merging equal edges of a graph would cost more than solving with them.
        self.edges, self.inverse = self.H.arrays, np.empty(0, np.int64)
        if not (is_plain := is_plain_graph(self.H)):
            self.edges, _, self.inverse = self.H._merged
        self.n, self.degrees = self.H.n_vertices, self.H._degrees
        self.oracles = {
            int(self.inverse[e]): each for e, each in self.H._oracles().items() if self.inverse[e] >= 0
        }
        for oracle in self.oracles.values():
            oracle.check()
        self.is_symmetric = is_plain or (not self.edges.kinds.any() and is_symmetric(self.edges))
        self.is_graph = self.is_symmetric and len(self.edges.pins) == 2 * len(self.edges.weights)

    @cached_property
    def components(self) -> Indices:
        """The first vertex of each vertex's weakly connected component."""
        return self.graph.forest.components if self.is_graph else components(self.arc_relaxation)

    @cached_property
    def graph(self) -> Graph:
        if self.H not in _GRAPHS:
            _GRAPHS[self.H] = Graph(
                self.edges, self.degrees if self.edges is self.H.arrays else degrees(self.edges)
            )
        return _GRAPHS[self.H]

    @cached_property
    def arc_relaxation(self) -> Edges:
        """The hypergraph with each submodular edge replaced by arcs, for reachability and bounds.

        The arcs join the same pairs of vertices as their edge, and none has more energy than that edge.
        """
        edges = self.edges
        if not edges.kinds.any():
            return edges
        weights, cardinality = edges.weights.copy(), np.flatnonzero(edges.kinds == CARDINALITY)
        weights[cardinality] *= (
            np.minimum(
                edges.gains[edges.starts[cardinality]], -edges.gains[edges.starts[cardinality + 1] - 1]
            )
            ** 2
        )
        kept = take(edges, np.flatnonzero(edges.kinds != ORACLE), weights[edges.kinds != ORACLE])
        arcs = [
            (edges.pins[edges.starts[e] + u], edges.pins[edges.starts[e] + v], weights[e] * cost**2)
            for e, oracle in self.oracles.items()
            for (u, v), cost in _separation_costs(oracle).items()
        ]
        added, middles = np.reshape(arcs, (-1, 3)), len(kept.pins) + 2 * np.arange(len(arcs)) + 1
        return make_edges(
            self.n,
            starts_of(np.append(np.diff(kept.starts), [2] * len(arcs)).astype(int)),
            np.append(kept.head_starts, middles),
            np.append(kept.tail_ends, middles),
            np.append(kept.pins, added[:, :2]),
            np.append(kept.weights, added[:, 2]),
            np.zeros(len(kept.weights) + len(arcs)),
            [],
        )

    @cached_property
    def _star_graph(self) -> Any:
        return star_graph(self.arc_relaxation)

    def reaches(self, u: int, v: int) -> bool:
        if self.is_symmetric:
            return bool(self.components[u] == self.components[v])
        return v in csgraph.breadth_first_order(self._star_graph, u, return_predecessors=False)

    def unit_current(
        self, u: int, v: int, settings: SolveSettings, advance: Advance = silent
    ) -> tuple[float, SolveOutput | None]:
        """Return the resistance from u to v, and the solution with u at 1 and v at 0 if any current flows."""
        if u == v or not self.reaches(u, v):
            return (0.0 if u == v else math.inf), None
        fixed = np.full(self.n, np.nan)
        fixed[[u, v]] = 1, 0
        output = self.solve(0, 0, fixed, settings, advance)
        return 1 / output.energy, output

    def solve(
        self, a: Any, b: Any, fixed: Any, settings: SolveSettings, advance: Advance = silent
    ) -> SolveOutput:
        """Solve a feasible system. `fixed` is NaN where x is free, and scalars are broadcast."""
        a, b, fixed = (np.broadcast_to(np.asarray(each, float), self.n) for each in (a, b, fixed))
        if self.is_graph and len(self.edges.weights) and settings.method == settings.linear_solver == "auto":
            return self.graph.solve(a, b, fixed, settings, advance)
        problem = scaled_problem(self.edges, self.oracles, lambda: self.arc_relaxation, a, b, fixed)
        solver = AutoSolver(problem, settings, advance)
        solver.run_methods()
        (centre, scale, weight), (x, dual), floating = problem.units, solver.best, problem.floating + 1
        x = centre + scale * (
            x - (floating > 0) * (np.bincount(floating, x) / np.bincount(floating).clip(1))[floating]
        )
        with np.errstate(over="ignore"):
            energy, gap = (
                float(np.float64(each) * weight * scale * scale) for each in (solver.energy, solver.gap)
            )
        return SolveOutput(
            np.where(np.isnan(fixed), x, fixed),
            lambda: Dual(dual.flows * (weight * scale), dual.currents * (weight * scale)),
            energy,
            gap,
            solver.converged,
            solver.n_iter,
            solver.method,
        )

    def labelled(self, dual: Dual) -> tuple[pd.Series, pd.Series]:
        """The flows and currents of the user's edges. Copies of an edge share them by weight."""
        H, (flows, currents) = self.H, dual
        if self.edges is not H.arrays:
            flows, currents = shared = Dual(np.zeros(H.n_pins), np.zeros(H.n_edges))
            share_dual(self.edges, dual, H.arrays, self.inverse, shared)
        by_pin = pd.Series(flows, H._pins.view(), name="flow", copy=False)
        return by_pin, pd.Series(currents, H.edge_ids, name="current", copy=False)


def is_plain_graph(H: Hypergraph) -> bool:
    """Whether every edge is an undirected pair of positive weight."""
    return (
        H.n_pins == 2 * H.n_edges
        and not (H.directed or H._data.submodular_edges)
        and bool(H.weights.min(initial=1) > 0)
        and H._max_edge_size == 2
    )


def _separation_costs(oracle: Oracle) -> dict[tuple[int, int], float]:
    """For pairs (u, v), the least cost of a set with u and without v, where that is not 0.

    If it is positive all around one cycle, every vertex reaches every other, and that cycle is enough.
    """

    def min_cost(u: int, v: int) -> float:
        if oracle.size <= MAX_ENUMERATED_SIZE:
            masks, values = oracle.table
            return float(values[masks[:, u] & ~masks[:, v]].min())
        return minimize_cut_function(oracle.greedy_base, oracle.size, np.array([u]), np.array([v]))[1]

    zero, cycle = 1e-9 * oracle.scale, [(u, (u + 1) % oracle.size) for u in range(oracle.size)]
    costs = {pair: min_cost(*pair) for pair in cycle}
    if min(costs.values()) <= zero:
        costs = {pair: min_cost(*pair) for pair in permutations(range(oracle.size), 2)}
    return {pair: cost for pair, cost in costs.items() if cost > zero}
