"""Workloads of nbopt.curvature. Quality is the value of the chosen set, computed by NumPy."""

import heapq
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import euclidean_distances

import nbopt
from asv_benches._networks import P_MEDIAN_NUMBERS, arcs, p_median
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt import objectives
from nbopt.curvature import maximize
from tests.reference.submodular import greedy_trap

N_SELECT = 100
IN_NUMPY = "lazy greedy in NumPy"


def similarity_of(points: np.ndarray) -> np.ndarray:
    distances = euclidean_distances(points, squared=True)
    return np.subtract(distances.max(), distances, out=distances)


def digits(scale: float) -> np.ndarray:
    return similarity_of(load_digits().data[: max(int(1797 * scale**0.5), 120)])


def blobs(scale: float) -> np.ndarray:
    return similarity_of(make_blobs(max(int(10_000 * scale**0.5), 120), 20, centers=50, random_state=0)[0])


def served(similarity: np.ndarray, selected: Any) -> float:
    return float(similarity[selected].max(axis=0).sum())


def submodlib(similarity: np.ndarray) -> list[int]:
    from submodlib import FacilityLocationFunction

    function = FacilityLocationFunction(len(similarity), "dense", False, sijs=similarity)
    return [item for item, _ in function.maximize(N_SELECT, "LazyGreedy", show_progress=False)]


@cache
def apricot_kernel() -> Any:
    """Apricot compiles this again in every fit."""
    from apricot.functions import facilityLocation

    return facilityLocation.calculate_gains(facilityLocation.dtypes, False, True, False)


def apricot_loop(similarity: np.ndarray) -> np.ndarray:
    """Its optimizer alone, without the checks, the copies and the compilation of a fit."""
    from apricot import FacilityLocationSelection
    from apricot.functions.base import BaseGraphSelection
    from apricot.optimizers import LazyGreedy

    selector = FacilityLocationSelection(N_SELECT, metric="precomputed", optimizer="lazy")
    BaseGraphSelection._initialize(selector, similarity)
    selector.current_values_sum, selector.calculate_gains_ = 0.0, apricot_kernel()
    LazyGreedy(selector).select(similarity, N_SELECT)
    return np.array(selector.ranking)


def lazy_greedy(gains: np.ndarray, gain: Any, take: Any, count: int) -> list[int]:
    heap, chosen = sorted(zip((-gains).tolist(), range(len(gains)), strict=True)), []
    while len(chosen) < count and heap:
        key = -gain(e := heapq.heappop(heap)[1])
        if not heap or key <= heap[0][0]:
            chosen.append(e)
            take(e)
        else:
            heapq.heappush(heap, (key, e))
    return chosen


def location_in_numpy(similarity: np.ndarray, count: int = N_SELECT) -> list[int]:
    best = np.zeros(similarity.shape[1])
    return lazy_greedy(
        similarity.sum(axis=1),
        lambda e: np.maximum(similarity[e] - best, 0).sum(),
        lambda e: np.maximum(best, similarity[e], out=best),
        count,
    )


def cover_in_numpy(incidence: sparse.csr_array) -> list[int]:
    unseen, starts = np.ones(incidence.shape[1]), incidence.indptr
    return lazy_greedy(
        np.diff(starts),
        lambda e: unseen[incidence.indices[starts[e] : starts[e + 1]]].sum(),
        lambda e: unseen.put(incidence.indices[starts[e] : starts[e + 1]], 0),
        N_SELECT,
    )


def location(
    name: str, title: str, data: Any, method: str, peers: list[Peer], count: int = N_SELECT, **more: Any
) -> Workload:
    def ours(similarity: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return maximize(
            objectives.facility_location(similarity),
            min(count, len(similarity)),
            method=method,
            n_jobs=n_jobs,
        ).selected

    peers = [*peers, Peer(IN_NUMPY, partial(location_in_numpy, count=count))]
    return Workload(name, title, data, ours, served, peers, maximise=True, **more)


@nbopt.objective
class Nearest(NamedTuple):
    """Facility location as a user would write it for greedy alone."""

    similarity: np.ndarray

    def size(self) -> int:
        return len(self.similarity)

    def start(self) -> np.ndarray:
        return np.zeros(self.similarity.shape[1])

    def gain(self, best: np.ndarray, e: int, old: int, new: int) -> float:
        total = 0.0
        for client in range(len(best)):
            total += max(self.similarity[e, client] - best[client], 0.0)
        return total

    def move(self, best: np.ndarray, e: int, old: int, new: int) -> None:
        for client in range(len(best)):
            best[client] = max(best[client], self.similarity[e, client])


def neighbourhoods(scale: float) -> sparse.csr_array:
    graph = arcs("ca-GrQc", max(scale, 0.03))
    return graph + sparse.eye_array(graph.shape[0], format="csr")


def submodlib_cover(incidence: sparse.csr_array) -> list[int]:
    from submodlib import SetCoverFunction

    n, sets = incidence.shape[0], np.split(incidence.indices, incidence.indptr[1:-1])
    function = SetCoverFunction(n, [set(each.tolist()) for each in sets], n)
    return [item for item, _ in function.maximize(N_SELECT, "LazyGreedy", show_progress=False)]


GREEDY_PEERS = [Peer("submodlib", submodlib, floor=15), Peer("apricot's loop alone", apricot_loop, floor=3)]
DEFAULT_PEERS = [Peer("submodlib's greedy", submodlib, floor=1)]
WORKLOADS = [
    location("digits_greedy", "Lazy greedy, digits", digits, "greedy", GREEDY_PEERS),
    location("blobs_greedy", "Lazy greedy, 10,000 blobs", blobs, "greedy", GREEDY_PEERS, grows=True),
    location("digits", "The default, digits", digits, "auto", DEFAULT_PEERS),
    location("blobs", "The default, 10,000 blobs", blobs, "auto", DEFAULT_PEERS, grows=True),
    location("few", "The default, 5 of the digits", digits, "auto", [], 5),
    location("most", "The default, 1,400 of the digits", digits, "auto", [], 1400),
    Workload(
        "cover",
        "The default, coverage of ca-GrQc",
        neighbourhoods,
        lambda incidence, n_jobs: maximize(objectives.coverage(incidence), N_SELECT, n_jobs=n_jobs).selected,
        lambda incidence, selected: np.count_nonzero(incidence[selected].sum(axis=0)),
        [Peer("submodlib's greedy", submodlib_cover), Peer(IN_NUMPY, cover_in_numpy)],
        maximise=True,
    ),
    Workload(
        "own",
        "Lazy greedy, digits, a user's class",
        digits,
        lambda similarity, n_jobs: maximize(Nearest(similarity), N_SELECT, method="greedy").selected,
        served,
        [Peer("built in", lambda data: WORKLOADS[0].ours(data, 1), floor=round(1 / 1.2, 3))],
        maximise=True,
    ),
]


def p_median_excess(method: str) -> Any:
    def measure(scale: float) -> float:
        excesses = []
        for number in P_MEDIAN_NUMBERS[: max(int(21 * scale), 1)]:
            distances, p, optimum = p_median(number)
            found = maximize(
                objectives.facility_location(distances.max() - distances), p, method=method, random_state=0
            )
            excesses.append(distances[found.selected].min(axis=0).sum() / optimum - 1)
        return 100 * float(np.mean(excesses))

    return measure


def trap_share(method: str) -> Any:
    def measure(scale: float) -> float:
        incidence, weights = greedy_trap(20)
        return (
            maximize(objectives.coverage(incidence, weights=weights), 20, method=method, polish=False).value
            / 20
        )

    return measure


def digits_share(scale: float) -> float:
    found = maximize(objectives.facility_location(digits(scale)), N_SELECT)
    return found.value / found.upper_bound


FIGURES = [
    Figure("p_median_greedy", "21 p-median instances, mean excess in %: greedy", p_median_excess("greedy")),
    Figure("p_median", "The same: the default", p_median_excess("auto"), at_most=0.3),
    Figure("p_median_best", "The same: `best`", p_median_excess("best"), at_most=0.1),
    Figure("trap_greedy", "The greedy trap, share of the optimum: greedy", trap_share("greedy")),
    Figure("trap", "The same: `curvature`, without swaps", trap_share("curvature"), at_least=0.99),
    Figure("bound", "The default's value over its upper bound, digits", digits_share),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
