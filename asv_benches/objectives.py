"""Workloads of nbopt.objectives: exemplars of many points, and the objectives that peers have too."""

import tracemalloc
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from asv_benches.curvature import apricot_kernel
from nbopt import objectives
from nbopt.curvature import maximize

N_SELECT, N_TARGETS, CAP = 100, 20, 0.02


def embeddings(n: float, d: int = 64) -> np.ndarray:
    """Unit rows of float32, in 300 overlapping clusters of unequal size."""
    generator, n = np.random.default_rng(0), max(int(n), 120)
    shares = 1 / (np.arange(300) + 10.0)
    latent = generator.standard_normal((300, 24))[generator.choice(300, n, p=shares / shares.sum())]
    latent += 0.7 * generator.standard_normal((n, 24))
    rows = np.tanh(latent @ generator.standard_normal((24, d)) / 5)
    return normalize(rows + 0.1 * generator.standard_normal((n, d))).astype(np.float32)


def pixels(n: float) -> np.ndarray:
    from skimage import data

    return np.random.default_rng(0).choice(data.astronaut().reshape(-1, 3), int(n), replace=False) / 255


def patches(n: float) -> np.ndarray:
    from skimage import data

    windows = np.lib.stride_tricks.sliding_window_view(data.camera() / 255, (8, 8))
    return windows[*np.random.default_rng(0).integers(0, len(windows), (2, int(n)))].reshape(-1, 64)


def nearest_to_means(data: tuple[np.ndarray, int]) -> np.ndarray:
    points = data[0].astype(np.float32)
    centres = KMeans(data[1], n_init=1, max_iter=20, random_state=0).fit(points).cluster_centers_
    return pairwise_distances_argmin(centres, points)


def mean_square_distance(data: tuple[np.ndarray, int], selected: np.ndarray) -> float:
    return float(np.mean(pairwise_distances_argmin_min(data[0], data[0][selected])[1] ** 2, dtype=float))


def exemplars(name: str, make: Callable[[float], np.ndarray], n: int, k: int, **more: Any) -> Workload:
    def data(scale: float) -> tuple[np.ndarray, int]:
        points = make(max(n * scale, 3100))
        return points, min(k, len(points) // 10)

    def ours(data: tuple[np.ndarray, int], n_jobs: int | None) -> np.ndarray:
        return maximize(objectives.exemplars(data[0], n_jobs=n_jobs), data[1], n_jobs=n_jobs).selected

    peers = more.pop("peers", [Peer("KMeans, then the nearest points", nearest_to_means, 1.5, 0.04)])
    return Workload(
        name, f"{k:,} exemplars of {n:,} {make.__name__}", data, ours, mean_square_distance, peers, **more
    )


def kernel(scale: float) -> np.ndarray:
    return rbf_kernel(embeddings(5000 * scale**0.5).astype(float), gamma=2)


def submodlib(name: str, arguments: Callable[[np.ndarray], dict[str, Any]]) -> Peer:
    def run(similarity: np.ndarray) -> list[int]:
        import submodlib

        function = getattr(submodlib, name)(n=len(similarity), **arguments(similarity))
        return [item for item, _ in function.maximize(N_SELECT, "LazyGreedy", show_progress=False)]

    return Peer("submodlib", run, floor=3)


@cache
def apricot_location() -> type:
    from apricot import FacilityLocationSelection
    from apricot.functions.base import BaseGraphSelection

    class CompiledOnce(FacilityLocationSelection):
        def _initialize(self, similarity: np.ndarray) -> None:
            BaseGraphSelection._initialize(self, similarity)
            self.current_values_sum, self.calculate_gains_ = 0.0, apricot_kernel()

    return CompiledOnce


def apricot(*, mixed: bool) -> Peer:
    def run(similarity: np.ndarray) -> np.ndarray:
        from apricot import MixtureSelection, SaturatedCoverageSelection

        options = {"metric": "precomputed", "optimizer": "lazy"}
        selector = SaturatedCoverageSelection(N_SELECT, alpha=CAP, **options)
        if mixed:
            selector = MixtureSelection(
                N_SELECT, [apricot_location()(N_SELECT, **options), selector], **options
            )
        return selector.fit(similarity).ranking

    return Peer("apricot", run, floor=3)


def saturated(similarity: np.ndarray, chosen: Any) -> float:
    return np.minimum(similarity[chosen].sum(axis=0), CAP * similarity.sum(axis=0)).sum()


def to_targets(similarity: np.ndarray) -> np.ndarray:
    return similarity[:, :N_TARGETS].max(axis=1)


def versus(name: str, title: str, build: Any, quality: Any, peer: Peer, data: Any = kernel) -> Workload:
    def ours(similarity: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return maximize(build(similarity), N_SELECT, n_jobs=n_jobs).selected

    return Workload(name, title, data, ours, quality, [peer], maximise=True)


WORKLOADS = [
    exemplars("pixels", pixels, 100_000, 100),
    exemplars("patches", patches, 50_000, 100),
    exemplars("embeddings", embeddings, 100_000, 1000),
    exemplars("million", embeddings, 1_000_000, 1000, peers=[], grows=True),
    versus(
        "log_determinant",
        "Log-determinant",
        objectives.log_determinant,
        lambda K, S: np.linalg.slogdet(np.eye(len(S)) + K[np.ix_(S, S)])[1],
        submodlib("LogDeterminantFunction", lambda K: {"mode": "dense", "lambdaVal": 1, "sijs": K}),
    ),
    versus(
        "graph_cut",
        "Graph cut",
        objectives.graph_cut,
        lambda K, S: K[S].sum() - K[np.ix_(S, S)].sum() / 2,
        submodlib(
            "GraphCutFunction",
            lambda K: {"mode": "dense", "lambdaVal": 0.5, "separate_rep": False, "ggsijs": K},
        ),
    ),
    versus(
        "saturated",
        "Saturated coverage",
        lambda K: objectives.saturated_coverage(K, cap=CAP),
        saturated,
        apricot(mixed=False),
    ),
    versus(
        "probabilistic",
        "Probabilistic coverage of 1,000 points",
        objectives.probabilistic_coverage,
        lambda P, S: (1 - (1 - P[S]).prod(axis=0)).sum(),
        submodlib(
            "ProbabilisticSetCoverFunction", lambda P: {"probs": P.tolist(), "num_concepts": P.shape[1]}
        ),
        lambda scale: np.ascontiguousarray(kernel(scale)[:, :1000] / 5),
    ),
    versus(
        "targeted",
        "Targeted facility location",
        lambda K: objectives.facility_location(K, caps=to_targets(K)),
        lambda K, S: np.minimum(K[S].max(axis=0), to_targets(K)).sum(),
        submodlib(
            "FacilityLocationMutualInformationFunction",
            lambda K: {"num_queries": N_TARGETS, "data_sijs": K, "query_sijs": K[:, :N_TARGETS].copy()},
        ),
    ),
    versus(
        "conditional",
        "Conditional facility location",
        lambda K: objectives.facility_location(K, given=to_targets(K)),
        lambda K, S: (K[S].max(axis=0) - to_targets(K)).clip(0).sum(),
        submodlib(
            "FacilityLocationConditionalGainFunction",
            lambda K: {"num_privates": N_TARGETS, "data_sijs": K, "private_sijs": K[:, :N_TARGETS].copy()},
        ),
    ),
    versus(
        "mixture",
        "Facility location plus saturated coverage",
        lambda K: objectives.mixture(
            [objectives.facility_location(K), objectives.saturated_coverage(K, cap=CAP)]
        ),
        lambda K, S: K[S].max(axis=0).sum() + saturated(K, S),
        apricot(mixed=True),
    ),
    Workload(
        "stochastic",
        "Stochastic greedy, 1,000 of 100,000 rows by their features",
        lambda scale: np.abs(embeddings(100_000 * scale)),
        lambda X, n_jobs: (
            maximize(objectives.feature_based(X), 1000, method="stochastic", random_state=0).selected
        ),
        lambda X, S: np.sqrt(X[S].sum(axis=0, dtype=float)).sum(),
        [
            Peer(
                "our lazy greedy",
                lambda X: maximize(objectives.feature_based(X), 1000, method="greedy").selected,
                slack=0.02,
            )
        ],
        maximise=True,
    ),
]


def feature_memory(scale: float) -> float:
    X = np.abs(embeddings(100_000 * scale))
    objectives.feature_based(X[:2])
    tracemalloc.start()
    objectives.feature_based(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


FIGURES = [
    Figure("features", "Extra memory of `feature_based` over its float32 input", feature_memory, at_most=1)
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
