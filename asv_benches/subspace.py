"""Workloads of nbopt.subspace. Quality is the mean sum of ranks, measured here."""

from functools import partial
from typing import Any

import numpy as np

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.subspace import low_rank_basis, refine_eigenvectors, separate
from tests.reference.subspace import (
    clustered_circulant,
    pictures,
    planted,
    published_basis,
    ranks_of,
    recovery_error,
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
]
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
    Figure("pictures", "Error in four mixed pictures of rank 15", picture_error, at_most=1e-10),
    Figure(
        "circulant", "Error in a circulant's five clustered eigenvectors", eigenvector_error, at_most=1e-10
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
