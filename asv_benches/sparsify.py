"""Workloads of nbopt.sparsify. No peer is known, so the baseline is uniform sampling."""

import tracemalloc
import warnings
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from asv_benches._hypergraphs import fresh, random_edges, real
from asv_benches._workload import Figure, Workload, asv_figures, asv_workloads
from nbopt.hypergraph import Hypergraph
from nbopt.sparsify import Sparsifier, distortion, fit_cut_function, sparsify

PLAIN: dict[str, Any] = {"calibrate": False, "stratify": False}


def sampled(H: Hypergraph, share: float, seed: int = 0, **options: Any) -> Sparsifier:
    """That share of the distinct edges."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # some samples are meant to be poor
        return sparsify(H, n_edges=int(share * len(H._merged.representatives)), random_state=seed, **options)


def halved(H: Hypergraph, n_jobs: int | None) -> Sparsifier:
    return sampled(fresh(H), 0.5)


def degree_error(H: Hypergraph, found: Sparsifier) -> float:
    return float((found.hypergraph.degrees / H.degrees - 1).abs().max())


def random_hypergraph(scale: float) -> Hypergraph:
    return Hypergraph.from_edges(random_edges(scale))


def random_arcs(scale: float) -> Hypergraph:
    return Hypergraph.from_arcs([(edge[:1], edge[1:]) for edge in random_edges(scale)])


def ring(scale: float) -> Hypergraph:
    """Each edge lies within 100 neighbours on a ring, so that every arc of the ring is a thin cut."""
    edges = random_edges(scale)
    return Hypergraph.from_edges([[(e[0] + v % 100) % (len(edges) // 10) for v in e] for e in edges])


def senate(scale: float) -> tuple[Hypergraph, Sparsifier]:
    H = real("senate-bills")[0]
    return H, sampled(H, 0.1)


def set_values(scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The cuts of 40 random arcs on 20 vertices, with noise."""
    generator, n = np.random.default_rng(0), 20 if scale == 1 else 5
    H = Hypergraph.from_arcs(generator.integers(n, size=(40, 2, 2)), vertices=range(n))
    sets = generator.integers(2, size=(50 * n, n))
    return sets, np.array([H.cut(np.flatnonzero(row)) for row in sets]) + generator.normal(0, 0.1, len(sets))


WORKLOADS = [
    Workload(
        "large",
        "Halving 1,000,000 random edges on 100,000 vertices",
        random_hypergraph,
        halved,
        degree_error,
        grows=True,
    ),
    Workload("ring", "The same along a ring, which needs the sketch", ring, halved, degree_error, grows=True),
    Workload(
        "directed",
        "Halving 100,000 random arcs",
        lambda scale: random_arcs(max(scale / 10, 0.001)),
        halved,
        degree_error,
    ),
    Workload(
        "senate",
        "senate-bills to 10%",
        lambda scale: real("senate-bills")[0],
        lambda H, n_jobs: sampled(fresh(H), 0.1),
        lambda data, found: found.pin_share,
    ),
    Workload(
        "search",
        "`distortion` of that",
        senate,
        lambda data, n_jobs: distortion(*data, n_jobs=n_jobs),
        lambda data, found: found.value,
        maximise=True,
    ),
    Workload(
        "fit",
        "`fit_cut_function`, 1,000 sets of 20 vertices",
        set_values,
        lambda data, n_jobs: fit_cut_function(*data),
        lambda data, found: found.error,
    ),
]


def typical_distortion(name: str, share: float, options: dict[str, Any], scale: float) -> float:
    H = real(name)[0]
    if scale < 1:
        H = H._select(np.arange(0, H.n_edges, 10), H.weights[::10])
    return median(
        distortion(H, sampled(H, share if scale == 1 else 0.9, seed, **options)).value
        for seed in range(3 if scale == 1 else 1)
    )


def search_quality(scale: float) -> float:
    from tests.reference.sparsify import arcs_of, exact_distortion
    from tests.sparsify.instances import KINDS, draw

    shares = []
    for seed in range(max(int(24 * scale), 1)):
        H = draw(KINDS[seed % 4], seed, n=6, m=14)
        other = sampled(H, 0.8, seed, method="uniform").hypergraph
        shares.append(distortion(H, other).value / exact_distortion(arcs_of(H), arcs_of(other), 6))
    return 100 * min(shares)


def peak_gigabytes(scale: float) -> float:
    edges = random_edges(scale)
    tracemalloc.start()
    try:
        halved(Hypergraph.from_edges(edges), 1)
        return tracemalloc.get_traced_memory()[1] / 1e9
    finally:
        tracemalloc.stop()


def distortions(name: str, share: float, floor: float | None) -> list[Figure]:
    rows = {
        "": (f"Distortion, {name} at {share:.0%}", {}, floor),
        "-uniform": ("The same, by plain uniform sampling", PLAIN | {"method": "uniform"}, None),
        "-published": (
            "The same, by plain sampling on the published scores",
            PLAIN | {"method": "soma-yoshida"},
            None,
        ),
    }
    return [
        Figure(name + suffix, title, partial(typical_distortion, name, share, options), at_most=most)
        for suffix, (title, options, most) in rows.items()
    ]


FIGURES = [
    *distortions("senate-bills", 0.1, 0.3),
    *distortions("congress-bills", 0.1, 0.3),
    *distortions("email-eu", 0.5, 0.32),
    Figure(
        "exact", "`distortion` on 6 vertices: % of the exact value, least of 24", search_quality, at_least=99
    ),
    Figure("memory", "Building and halving the 1,000,000 random edges: GB", peak_gigabytes, at_most=2),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
