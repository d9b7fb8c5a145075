"""Workloads of nbopt.tensor. Quality is the value that the returned vectors attain."""

import tracemalloc
from typing import Any

import numpy as np

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.tensor import spectral_norm
from tests.reference.tensor import contract, known_norms, rotated


def cubes(count: float, n: float, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((max(1, int(count)), *[max(4, round(n))] * 3))


def sweeps(
    name: str, title: str, data: Any, n_starts: int, n_sweeps: int, floor: float, **more: Any
) -> Workload:
    def ours(tensors: np.ndarray, n_jobs: int | None) -> Any:
        options = {"n_starts": n_starts, "n_sweeps": n_sweeps, "bound": False, "random_state": 0}
        return spectral_norm(tensors, batch_ndim=1, n_jobs=n_jobs, **options).vectors

    def tensorly(tensors: np.ndarray) -> Any:
        from tensorly.decomposition import power_iteration

        np.random.seed(0)  # noqa: NPY002  (it draws from the global state)
        # Its refinement of the best start counts as one more start.
        return list(zip(*(power_iteration(X, n_starts - 1, n_sweeps)[1] for X in tensors), strict=True))

    def attained(tensors: np.ndarray, modes: Any) -> float:
        return float(
            np.mean([abs(contract(X, vectors)) for X, *vectors in zip(tensors, *modes, strict=True)])
        )

    # The two draw different starts, and the best of a few dozen varies by some percent.
    peer = Peer("tensorly's `power_iteration`", tensorly, floor=floor, slack=0.03)
    return Workload(name, title, data, ours, attained, [peer], maximise=True, **more)


WORKLOADS = [
    sweeps(
        "large", "100^3, 64 starts, 50 sweeps", lambda s: cubes(1, 100 * s ** (1 / 3)), 64, 50, 15, grows=True
    ),
    sweeps("medium", "20^3, 64 starts, 50 sweeps", lambda s: cubes(1, 20 * s ** (1 / 3)), 64, 50, 50),
    sweeps(
        "batch",
        "1,000 of 8^3, 32 starts, 30 sweeps",
        lambda s: cubes(1000 * s, 8),
        32,
        30,
        400,
        grows=True,
        thread_floor=1.7,
    ),
    Workload(
        "default",
        "100^3 by default, with the bound",
        lambda scale: cubes(1, 100 * scale ** (1 / 3))[0],
        lambda X, n_jobs: spectral_norm(X, random_state=0, n_jobs=n_jobs),
        lambda X, found: found.value,
        maximise=True,
    ),
]


def known_error(scale: float) -> float:
    """Infinite if a norm lies above its bound."""
    generator, errors = np.random.default_rng(0), []
    for _, X, field, norm in list(known_norms()) * max(1, int(10 * scale)):
        found = spectral_norm(rotated(X, generator, field), random_state=generator)
        errors.append(abs(found.value - norm) if max(norm, found.value) <= found.upper_bound else np.inf)
    return max(errors)


def share_of_best(scale: float) -> float:
    hits = []
    for seed, X in enumerate(cubes(100 * scale, 30)):
        full = spectral_norm(X, n_starts=1024, n_sweeps=300, bound=False, random_state=1000 + seed)
        hits.append(spectral_norm(X, bound=False, random_state=seed).value >= full.value * (1 - 1e-9))
    return 100 * float(np.mean(hits))


def copies_of_x(scale: float) -> float:
    [X] = cubes(1, 300 * scale ** (1 / 3))
    spectral_norm(X[:9, :9, :9])
    tracemalloc.start()
    spectral_norm(X, n_sweeps=4, random_state=0, n_jobs=1)  # all 256 starts, where the default peaks too
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


FIGURES = [
    Figure("known", "Worst error on the known norms, in random rotations", known_error, at_most=1e-10),
    Figure(
        "best", "Gaussian 30^3: the default matches 1,024 full starts, % of 100", share_of_best, at_least=95
    ),
    Figure("memory", "Extra memory on 300^3, with the bound, in copies of X", copies_of_x, at_most=2),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
