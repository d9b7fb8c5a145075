"""Workloads of nbopt.lattice, on Advogato. Quality is the value, computed by SciPy."""

import heapq
import math
import random
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import nbopt
from asv_benches._networks import arcs
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt import objectives
from nbopt.lattice import maximize

P, BOUND = 1e-4, 10**4
# The maximum of the quadratic over real vectors, by L-BFGS-B.
QUADRATIC_OPTIMUM = 23_433.98


def advogato(scale: float) -> sparse.csr_array:
    return arcs("advogato", scale)


def with_revenue(scale: float) -> tuple[sparse.csr_array, objectives.Revenue]:
    return (graph := advogato(scale)), objectives.revenue(graph, p=P)


def revenue(data: Any, x: Any) -> float:
    refusals = (1 - P) ** np.asarray(x)
    return float((1 - refusals) @ data[0] @ refusals)


def plain_double_greedy(data: Any) -> list[int]:
    """A unit at a time, in Python, with the same O(1) gains."""
    graph, q, toss = data[0], 1 - P, random.Random(0).random
    both, x = (graph + graph.T).tocsr(), []
    lower = graph.sum(axis=1)
    upper = lower - (1 - q**BOUND) * both.sum(axis=1)
    for e in range(graph.shape[0]):
        low, high, low_stake, high_stake = 0, BOUND, float(lower[e]) * P, float(upper[e]) * P
        while low < high:
            up, down = max(low_stake * q**low, 0.0), max(-high_stake * q ** (high - 1), 0.0)
            if down == 0 or toss() * (up + down) < up:
                low += 1
            else:
                high -= 1
        row = slice(both.indptr[e], both.indptr[e + 1])
        lower[both.indices[row]] -= (1 - q**low) * both.data[row]
        upper[both.indices[row]] += (q**low - q**BOUND) * both.data[row]
        x.append(low)
    return x


def quadratic(graph: sparse.csr_array, bound: int) -> objectives.Quadratic:
    """A directed cut of ``z = x / bound``, plus half of each degree times ``z * (1 - z)``."""
    both = graph + graph.T
    degrees = both.sum(axis=1)
    return objectives.quadratic(
        (graph.sum(axis=1) + degrees / 2) / bound, -(both + sparse.diags_array(degrees)) / bound**2
    )


def quadratic_value(data: Any, x: np.ndarray) -> float:
    graph, z = data[0], x / 10**9
    return float(z @ graph @ (1 - z) + (graph + graph.T).sum(axis=1) @ (z * (1 - z)) / 2)


@nbopt.objective
class OwnQuadratic(NamedTuple):
    linear: np.ndarray
    diagonal: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray

    def size(self) -> int:
        return len(self.linear)

    def start(self) -> np.ndarray:
        return self.linear.copy()

    def gain(self, slopes: np.ndarray, e: int, old: int, new: int) -> float:
        return (new - old) * (slopes[e] + self.diagonal[e] * (old + new) / 2)

    def move(self, slopes: np.ndarray, e: int, old: int, new: int) -> None:
        for entry in range(self.starts[e], self.starts[e + 1]):
            slopes[self.neighbours[entry]] += (new - old) * self.weights[entry]


def with_quadratic(scale: float) -> tuple[sparse.csr_array, objectives.Quadratic]:
    return (graph := advogato(scale)), quadratic(graph, 10**9)


def channels(budget: int, scale: float) -> tuple[sparse.csr_array, np.ndarray, float]:
    """The chance that a unit spent on a person reaches each neighbour, the units' costs, and the budget."""
    graph, generator = advogato(scale).astype(float), np.random.default_rng(0)
    graph.data = generator.uniform(0, 0.02, graph.nnz)
    return graph, generator.uniform(1, 3, graph.shape[0]), max(budget * scale, 10)


def reached(data: Any, x: np.ndarray) -> float:
    return float(-np.expm1(x @ (-data[0]).log1p()).sum())


def unit_greedy(data: Any) -> np.ndarray:
    """Lazy greedy by gain for each unit of cost, a unit at a time."""
    (chances, costs, left), x = data, np.zeros(len(data[1]), int)
    missed = np.ones(chances.shape[1])
    heap = sorted(zip((-chances.sum(axis=1) / costs).tolist(), range(len(x)), strict=True))
    while heap:
        e = heapq.heappop(heap)[1]
        if costs[e] <= left:
            row = slice(chances.indptr[e], chances.indptr[e + 1])
            key = -float(chances.data[row] @ missed[chances.indices[row]]) / costs[e]
            if not heap or key <= heap[0][0]:
                missed[chances.indices[row]] *= 1 - chances.data[row]
                x[e], left = x[e] + 1, left - costs[e]
            heapq.heappush(heap, (key, e))
    return x


def allocation(name: str, budget: int) -> Workload:
    return Workload(
        name,
        f"Probabilistic coverage, with costs and a budget of {budget:,}",
        partial(channels, budget),
        lambda data, n_jobs: (
            maximize(
                objectives.probabilistic_coverage(data[0]),
                10**6,
                costs=data[1],
                budget=data[2],
                n_jobs=n_jobs,
            ).x
        ),
        reached,
        [Peer("lazy greedy by units in NumPy", unit_greedy)],
        maximise=True,
    )


WORKLOADS = [
    allocation("budget", 50_000),
    allocation("small_budget", 500),
    Workload(
        "revenue",
        "Revenue, B = 10^4, without polish",
        with_revenue,
        lambda data, n_jobs: maximize(data[1], BOUND, polish=False, random_state=0, n_jobs=n_jobs).x,
        revenue,
        [Peer("plain double greedy in Python", plain_double_greedy, floor=5000)],
        maximise=True,
    ),
    Workload(
        "quadratic",
        "The quadratic, B = 10^9, a user's class",
        with_quadratic,
        lambda data, n_jobs: maximize(OwnQuadratic(*data[1]), 10**9, random_state=0, n_jobs=n_jobs).x,
        quadratic_value,
        [Peer("built in", lambda data: maximize(data[1], 10**9, random_state=0).x, floor=round(1 / 1.2, 3))],
        maximise=True,
    ),
]


def polished_revenue(scale: float) -> float:
    objective = with_revenue(scale)[1]
    return min(maximize(objective, BOUND, random_state=seed).value for seed in range(5))


def quadratic_shortfall(scale: float) -> float:
    graph = advogato(scale)
    values = [
        maximize(quadratic(graph, bound), bound, random_state=0).value for bound in (10**6, 10**9, 10**18)
    ]
    return 100 * max(abs(value / QUADRATIC_OPTIMUM - 1) for value in values)


def growth_in_time(scale: float) -> float:
    graph, least = advogato(scale), {10**6: math.inf, 10**9: math.inf}
    problems = {bound: quadratic(graph, bound) for bound in least}
    for bound in list(least) * 15:
        began = time.perf_counter()
        maximize(problems[bound], bound, polish=False, random_state=0)
        least[bound] = min(least[bound], time.perf_counter() - began)
    return least[10**9] / least[10**6]


FIGURES = [
    Figure(
        "polished", "Revenue, B = 10^4, with polish: the least of 5 runs", polished_revenue, at_least=15_300
    ),
    Figure(
        "optimum", "The quadratic, B = 10^6, 10^9, 10^18: % from 23,433.98", quadratic_shortfall, at_most=0.01
    ),
    Figure("growth", "Its time at B = 10^9 over that at 10^6, without polish", growth_in_time, at_most=2),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
