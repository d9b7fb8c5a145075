"""Workloads of nbopt.ksubmodular, on email-Eu-core. Quality is the share that is cut or seen."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import nbopt
from asv_benches._adversary import largest_regrets
from asv_benches._networks import arcs
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.ksubmodular import OnlineMaximizer, maximize
from nbopt.objectives import KCut, k_coverage, k_cut


def email(scale: float) -> sparse.csr_array:
    graph = arcs("email-Eu-core", scale)
    return ((graph + graph.T) > 0).astype(float)


@nbopt.objective
class Thinned(NamedTuple):
    """A graph of which each round keeps some edges."""

    graph: KCut
    edges: np.ndarray  # of each stored entry
    kept: np.ndarray  # rounds by edges

    def size(self) -> int:
        return len(self.kept)

    def at(self, t: int) -> KCut:
        weights = np.empty(len(self.edges))
        for entry in range(len(weights)):
            weights[entry] = self.kept[t, self.edges[entry]]
        return KCut(self.graph.starts, self.graph.neighbours, weights)


def thinned_email(scale: float) -> Thinned:
    graph = email(1)
    ends = np.sort(graph.nonzero(), axis=0)
    distinct, edges = np.unique(ends[0] * graph.shape[0] + ends[1], return_inverse=True)
    kept = np.random.default_rng(0).random((max(int(1000 * scale), 2), len(distinct))) < 0.5
    return Thinned(k_cut(graph), edges.astype(np.uint32), kept)


def play(sequence: Thinned, method: str = "combined") -> np.ndarray:
    return OnlineMaximizer(sequence.graph.size(), 3, method=method, random_state=0).run(sequence)


def share_of_rounds(sequence: Thinned, rewards: np.ndarray) -> float:
    return float(rewards.sum() / sequence.kept.sum())


def share_cut(graph: sparse.csr_array, labels: np.ndarray) -> float:
    tails, heads = graph.nonzero()
    return float(np.mean(labels[tails] != labels[heads]))


def local_search_in_numpy(graph: sparse.csr_array) -> np.ndarray:
    """Give each vertex in turn the label that is rarest among its neighbours, until none changes."""
    labels, neighbours = np.zeros(graph.shape[0], int), np.split(graph.indices, graph.indptr[1:-1])
    changed = True
    while changed:
        changed = False
        for vertex, around in enumerate(neighbours):
            counts = np.bincount(labels[around], minlength=4)[1:]
            if labels[vertex] == 0 or counts.min() < counts[labels[vertex] - 1]:
                labels[vertex], changed = 1 + counts.argmin(), True
    return labels


def sensors(scale: float) -> list[sparse.csr_array]:
    """Three kinds of sensor, each of which sees a random half of a vertex's neighbours."""
    graph = email(scale)
    return [
        graph.multiply(np.random.default_rng(kind).random(graph.shape) < 0.5).tocsr() for kind in range(3)
    ]


def share_seen(layers: list[sparse.csr_array], x: np.ndarray) -> float:
    return float(np.mean(sum((x == kind + 1) @ layer for kind, layer in enumerate(layers)) > 0))


def greedy_in_scipy(layers: list[sparse.csr_array]) -> np.ndarray:
    pairs, n = sparse.vstack(layers, format="csr"), layers[0].shape[0]
    x, unseen, room = np.zeros(n, int), np.ones(n), np.full(3, 20)
    for _ in range(min(room.sum(), n)):
        gains = np.where(np.outer(room > 0, x == 0).ravel(), pairs @ unseen, -1)
        kind, e = divmod(pair := gains.argmax(), n)
        x[e], room[kind] = kind + 1, room[kind] - 1
        row = slice(pairs.indptr[pair], pairs.indptr[pair + 1])
        unseen[pairs.indices[row][pairs.data[row] > 0]] = 0
    return x


WORKLOADS = [
    Workload(
        "counts",
        "Coverage by 20 sensors of each of 3 kinds",
        sensors,
        lambda layers, n_jobs: maximize(k_coverage(layers), 3, label_limits=20).x,
        share_seen,
        [Peer("greedy in SciPy", greedy_in_scipy)],
        maximise=True,
    ),
    Workload(
        "online",
        "Online cut, 3 labels, 1,000 rounds",
        thinned_email,
        lambda sequence, n_jobs: play(sequence),
        share_of_rounds,
        maximise=True,
        grows=True,
    ),
    Workload(
        "offline",
        "Offline cut, 3 labels",
        email,
        lambda graph, n_jobs: maximize(k_cut(graph), 3, random_state=0).x,
        share_cut,
        [Peer("greedy and sweeps in NumPy", local_search_in_numpy)],
        maximise=True,
    ),
]


def online_share(method: str) -> Any:
    return lambda scale: share_of_rounds(sequence := thinned_email(scale), play(sequence, method))


def games(scale: float) -> list[tuple[int, np.ndarray]]:
    return [
        (k, largest_regrets(k, monotone, direction, max(int(10**5 * scale), 1000)))
        for k, monotone in [(2, False), (3, False), (3, True)]
        for direction in ("regret-matching", "gradient")
    ]


def share_of_bound(scale: float) -> float:
    return max((each / (3 * np.sqrt(k * np.arange(1, len(each) + 1)))).max() for k, each in games(scale))


def growth_exponent(scale: float) -> float:
    return max(np.log(each.max() / each[: len(each) // 100].max()) / np.log(100) for _, each in games(scale))


FIGURES = [
    Figure(
        "cut",
        "Online cut, 3 labels, share of the edges: the default",
        online_share("combined"),
        at_least=0.73,
    ),
    Figure("published", "The same: approachability alone", online_share("approachability")),
    Figure("bound", "Against the adversary: the largest regret over 3 sqrt(kT)", share_of_bound, at_most=1),
    Figure(
        "growth",
        "The same: the largest exponent of its growth, T = 10^3 to 10^5",
        growth_exponent,
        at_most=0.55,
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
