"""Workloads of nbopt.subspace. Quality is the mean sum of ranks, measured here."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.subspace import low_rank_basis, refine_eigenvectors, separate, sparse_basis
from tests.reference.subspace import (
    PHOTOGRAPHS,
    clustered_circulant,
    least_correlation,
    photographs,
    pictures,
    planted,
    planted_sparse,
    published_basis,
    ranks_of,
    recovery_error,
    with_noise,
)

EASY = {"ones": (1,) * 5, "twos": (2,) * 5, "rising": (1, 2, 3, 4, 5)}
HARD = {"hard": (5, 5, 5, 10, 10), "harder": (5, 5, 10, 10, 15)}


def instances(ranks: tuple[int, ...], scale: float) -> list[np.ndarray]:
    return [planted(ranks, seed=seed)[0] for seed in range(max(1, int(30 * scale)))]


def ours(stacks: Any, n_jobs: int | None) -> list[np.ndarray]:
    return [low_rank_basis(stack, random_state=0, n_jobs=n_jobs).basis for stack in stacks]


def published(stacks: Any) -> list[np.ndarray]:
    generator = np.random.default_rng(0)
    return [published_basis(stack, generator) for stack in stacks]


def recovered(ranks: tuple[int, ...], scale: float) -> float:
    return 100 * float(
        np.mean([ranks_of(basis) == list(ranks) for basis in ours(instances(ranks, 10 / 3 * scale), 1)])
    )


def picture_error(scale: float) -> float:
    sources = pictures(15)
    mixtures = np.tensordot(np.random.default_rng(0).standard_normal((4, 4)), sources, 1)
    return recovery_error(separate(mixtures, random_state=0).sources, sources)


def eigenvector_error(scale: float) -> float:
    mixed, modes = clustered_circulant()
    return recovery_error(refine_eigenvectors(mixed, (20, 20), random_state=0).T, modes.T)


def photograph_correlation(scale: float) -> float:
    pool, generator = photographs(PHOTOGRAPHS), np.random.default_rng(0)
    triples = [pool[list(places)] for places in combinations(range(len(pool)), 3)][:: int(3 / scale)]
    mixtures = (np.tensordot(generator.standard_normal((3, 3)), sources, 1) for sources in triples)
    return min(map(least_correlation, (separate(each, random_state=0).sources for each in mixtures), triples))


def noisy_correlations(noise: float, n_draws: float, **options: Any) -> np.ndarray:
    draws = [planted(EASY["rising"], seed=seed) for seed in range(max(1, int(n_draws)))]
    return np.array(
        [
            least_correlation(
                separate(with_noise(mixed, noise, seed), random_state=0, **options).sources, truth
            )
            for seed, (mixed, truth) in enumerate(draws)
        ]
    )


def alternating_directions(problems: Any) -> list[np.ndarray]:
    """Soft thresholding from each column (Qu, Sun and Wright, 2014), refits, and the sparsest independent."""
    bases = []
    for mixtures, _ in problems:
        Q = np.linalg.qr(mixtures.T)[0].T
        (d, n), C = Q.shape, Q.T[np.linalg.norm(Q, axis=0) > 1e-9]
        for shrinkage in np.geomspace(1, 0.01, 100) / np.sqrt(n):
            X = C @ Q / np.linalg.norm(C, axis=1, keepdims=True)
            C = (X - X.clip(-shrinkage, shrinkage)) @ Q.T
        X = C @ Q
        small = np.abs(X) <= np.median(np.abs(X), axis=1, keepdims=True)
        X = np.linalg.eigh((Q * small[:, None]) @ Q.T)[1][..., 0] @ Q
        basis = X[:0]
        for x in X[np.argsort((np.abs(X) > 1e-7).sum(axis=1))]:
            if len(basis) < d and np.linalg.matrix_rank(longer := np.vstack([basis, x]), 1e-4) > len(basis):
                basis = longer
        bases.append(basis)
    return bases


LARGE = Workload(
    "large",
    "One space of 200 x 200, ranks (3, 3, 3, 3, 3)",
    lambda scale: [planted((3,) * 5, (max(int(200 * scale), 20),) * 2)[0]],
    ours,
    lambda stacks, bases: float(sum(ranks_of(bases[0]))),
    [Peer("the published algorithm in NumPy", published)],
)
SPARSE = Workload(
    "sparse",
    "10 spaces of ten vectors of length 200, a tenth nonzero",
    lambda scale: [planted_sparse(10, 200, 0.1, seed) for seed in range(max(1, int(10 * scale)))],
    lambda problems, n_jobs: [sparse_basis(mixtures, random_state=0).basis for mixtures, _ in problems],
    lambda problems, bases: float(np.mean([(np.abs(basis) > 1e-7).sum() for basis in bases])),
    [Peer("soft thresholding in NumPy", alternating_directions)],
)
WORKLOADS = [
    Workload(
        name,
        f"30 spaces of 20 x 20, ranks {ranks}",
        partial(instances, ranks),
        ours,
        lambda stacks, bases: float(np.mean([sum(ranks_of(basis)) for basis in bases])),
        [Peer("the published algorithm in NumPy", published, floor=20 if name in EASY else None)],
    )
    for name, ranks in (EASY | HARD).items()
] + [LARGE, SPARSE]
FIGURES = [
    *(
        Figure(
            f"{name}_recovered",
            f"Ranks {ranks} recovered, % of 100",
            partial(recovered, ranks),
            at_least=floor,
        )
        for (name, ranks), floor in zip((EASY | HARD).items(), (100, 100, 100, 90, 80), strict=True)
    ),
    Figure(
        "photographs", "Least correlation in 40 triples of photographs", photograph_correlation, at_least=0.95
    ),
    Figure(
        "noise",
        "Least correlation for ranks 1 to 5, estimated, at noise from 1e-12 to 1e-3",
        lambda scale: min(noisy_correlations(10.0**-k, 10 * scale).min() for k in range(3, 13)),
        at_least=0.999,
    ),
    Figure(
        "given",
        "Ranks 1 to 5, given, recovered to 0.99 at 1% noise, % of 100",
        lambda scale: 100 * np.mean(noisy_correlations(0.01, 100 * scale, ranks=EASY["rising"]) > 0.99),
        at_least=95,
    ),
    Figure("pictures", "Error in four mixed pictures of rank 15", picture_error, at_most=1e-10),
    Figure(
        "circulant", "Error in a circulant's five clustered eigenvectors", eigenvector_error, at_most=1e-10
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
