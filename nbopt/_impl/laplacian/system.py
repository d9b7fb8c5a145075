"""A hypergraph made ready for many solves."""

import math
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from nbopt._core.errors import warn_unconverged
from nbopt._core.progress import Advance, silent
from nbopt._impl.hypergraph.arrays import edge_of_pins, frozen, is_symmetric, pins_of, take
from nbopt._impl.hypergraph.edge_kernels import CARDINALITY, ORACLE, Edges, components, degrees
from nbopt._impl.hypergraph.oracles import MOST_ENUMERATED, Oracle
from nbopt._impl.hypergraph.star_expansion import hub_graph
from nbopt._impl.laplacian.auto import Race, Settings
from nbopt._impl.laplacian.gap_kernels import Dual
from nbopt._impl.laplacian.min_norm_point import least_cut
from nbopt._impl.laplacian.problem import pose
from nbopt._numeric.csr import starts_of
from nbopt._types import Floats
from nbopt.hypergraph import as_hypergraph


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
    warn_unconverged(
        f"{what} stopped short of the tolerance. Try a larger tol, or raise max_iter if it was reached."
    )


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
        self.is_symmetric = not self.edges.kinds.any() and is_symmetric(self.edges)
        self.is_graph = self.is_symmetric and bool((np.diff(self.edges.starts) == 2).all())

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

    @cached_property
    def _graph(self) -> Any:
        return hub_graph(self.skeleton)

    def reaches(self, u: int, v: int) -> bool:
        if self.is_symmetric:
            parts = components(self.edges)
            return bool(parts[u] == parts[v])
        return v in csgraph.breadth_first_order(self._graph, u, return_predecessors=False)

    def unit_current(
        self, u: int, v: int, settings: Settings, advance: Advance = silent
    ) -> tuple[float, Answer | None]:
        """Return the resistance, and the solution that holds u at 1 and v at 0 if current flows in it."""
        if u == v or not self.reaches(u, v):
            return (0.0 if u == v else math.inf), None
        fixed = np.full(self.n, np.nan)
        fixed[[u, v]] = 1, 0
        answer = self.solve(0, 0, fixed, settings, advance)
        return 1 / answer.energy, answer

    def solve(self, a: Any, b: Any, fixed: Any, settings: Settings, advance: Advance = silent) -> Answer:
        """`fixed` is NaN where x is free. One number stands for all the vertices. It must be feasible."""
        a, b, fixed = (np.broadcast_to(np.asarray(each, float), self.n) for each in (a, b, fixed))
        problem = pose(self.edges, self.oracles, lambda: self.skeleton, a, b, fixed)
        race = Race(problem, settings, advance)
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

    def labelled(self, dual: Dual) -> tuple[pd.Series, pd.Series]:
        """The flows and currents of the user's edges. Copies of an edge share them by weight."""
        H, kept, (flows, currents) = self.H, np.flatnonzero(self.owners >= 0), dual
        owners = edge_of_pins(H.arrays)
        if self.edges is not H.arrays:
            copies, flows, currents = self.owners[kept], np.zeros(H.n_pins), np.zeros(H.n_edges)
            shares = np.zeros(H.n_edges)
            shares[kept] = H.weights[kept] / self.edges.weights[copies]
            currents[kept] = dual.currents[copies]
            flows[pins_of(H.arrays, kept)] = dual.flows[pins_of(self.edges, copies)]
            flows, currents = flows * shares[owners], currents * shares
        pins = pd.MultiIndex(
            [H.edge_ids, H.vertices],
            [owners, H.arrays.pins],
            names=["edge", "vertex"],
            verify_integrity=False,
        )
        by_pin = pd.Series(flows, pins, name="flow", copy=False)
        return by_pin, pd.Series(currents, H.edge_ids, name="current")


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
