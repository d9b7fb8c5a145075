"""Workloads of nbopt.tensor. Quality is the value that the returned vectors attain."""

import math
import timeit
import tracemalloc
from functools import partial, reduce
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.tensor import spectral_norm
from tests.reference.tensor import cluster_state, contract, known_norms, rotated


def cubes(count: float, n: float, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((max(1, int(count)), *[max(4, round(n))] * 3))


def attained(tensors: np.ndarray, modes: Any) -> float:
    return float(np.mean([abs(contract(X, vectors)) for X, *vectors in zip(tensors, *modes, strict=True)]))


def by_halves(tensors: np.ndarray, n_starts: int = 64, n_sweeps: int = 50) -> Any:
    """All starts in float32, with one product for each half of the modes of the only tensor."""
    shape, generator = tensors.shape[1:], np.random.default_rng(0)
    vectors = [generator.standard_normal((n, n_starts), np.float32) for n in shape]
    middle = min(range(1, len(shape)), key=lambda k: math.prod(shape[:k]) + math.prod(shape[k:]))
    unfolded, ones = (
        tensors.astype(np.float32).reshape(math.prod(shape[:middle]), -1),
        np.ones_like(vectors[0][:1]),
    )
    halves = range(middle), range(middle, len(shape))

    def kronecker(modes: range) -> np.ndarray:
        return reduce(lambda left, k: (left[:, None] * vectors[k]).reshape(-1, n_starts), modes, ones)

    for _ in range(n_sweeps):
        for matrix, modes, others in ((unfolded, *halves), (unfolded.T, *halves[::-1])):
            rest = matrix @ kronecker(others)
            for k in modes:
                rest = rest.reshape(shape[k], -1, n_starts)
                gradient = np.einsum("ijs,js->is", rest, kronecker(range(k + 1, modes.stop)))
                vectors[k] = gradient / (values := np.linalg.norm(gradient, axis=0))
                rest = np.einsum("ijs,is->js", rest, vectors[k])
    return [each[None, :, values.argmax()].astype(float) for each in vectors]


def uneven(name: str, shape: tuple[int, ...]) -> Workload:
    options = {"n_starts": 64, "n_sweeps": 50, "bound": False, "random_state": 0}
    return Workload(
        name,
        f"{' x '.join(f'{n:,}' for n in shape)}, 64 starts, 50 sweeps",
        lambda scale: np.random.default_rng(0).standard_normal(
            (1, max(int(shape[0] * scale), 2), *shape[1:])
        ),
        lambda tensors, n_jobs: spectral_norm(tensors, batch_ndim=1, n_jobs=n_jobs, **options).vectors,
        attained,
        [Peer("batched NumPy", by_halves, slack=0.03)],
        maximise=True,
    )


def sweeps(
    name: str, title: str, data: Any, n_starts: int, n_sweeps: int, floor: float | None, **more: Any
) -> Workload:
    def ours(tensors: np.ndarray, n_jobs: int | None) -> Any:
        options = {"n_starts": n_starts, "n_sweeps": n_sweeps, "bound": False, "random_state": 0}
        return spectral_norm(tensors, batch_ndim=1, n_jobs=n_jobs, **options).vectors

    def tensorly(tensors: np.ndarray) -> Any:
        from tensorly.decomposition import power_iteration

        np.random.seed(0)  # noqa: NPY002  (it draws from the global state)
        # Its refinement of the best start counts as one more start.
        return list(zip(*(power_iteration(X, n_starts - 1, n_sweeps)[1] for X in tensors), strict=True))

    def pytorch(tensors: np.ndarray) -> Any:
        """All starts in one float32 product. The first product of a sweep serves two updates."""
        import torch

        torch.set_num_threads(1)
        X, (count, n, _, _) = torch.from_numpy(tensors).float(), tensors.shape
        unit = partial(torch.nn.functional.normalize, dim=1)
        u, v, w = map(unit, torch.randn(3, count, n, n_starts, generator=torch.Generator().manual_seed(0)))
        for _ in range(n_sweeps):
            matrices = (X.view(count, -1, n) @ w).view(count, n, n, -1)
            u = unit((matrices * v[:, None]).sum(2))
            v = unit((matrices * u[:, :, None]).sum(1))
            gradient = X.view(count, -1, n).mT @ (u[:, :, None] * v[:, None]).view(count, n * n, -1)
            w = unit(gradient)
        best = gradient.norm(dim=1).argmax(dim=1)
        return [each[range(count), :, best].double().numpy() for each in (u, v, w)]

    # The two draw different starts, and the best of a few dozen varies by some percent.
    peers = [Peer("batched PyTorch", pytorch, floor=1, slack=0.03)]
    if len(data(0.1)) == 1:
        peers.append(
            Peer("batched NumPy", partial(by_halves, n_starts=n_starts, n_sweeps=n_sweeps), slack=0.03)
        )
    peers += [Peer("tensorly's `power_iteration`", tensorly, floor=floor, slack=0.03)] if floor else []
    return Workload(name, title, data, ours, attained, peers, maximise=True, **more)


WORKLOADS = [
    sweeps("huge", "200^3, 64 starts, 50 sweeps", lambda s: cubes(1, 200 * s ** (1 / 3)), 64, 50, None),
    sweeps("stack", "100 of 32^3, 32 starts, 30 sweeps", lambda s: cubes(100 * s, 32), 32, 30, None),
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
        None,
        grows=True,
        thread_floor=1.7,
    ),
    uneven("picture", (500, 500, 3)),
    uneven("long", (1000, 30, 30)),
    uneven("order_4", (20, 20, 20, 20)),
    uneven("order_10", (3,) * 10),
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


def share_of_gemm(scale: float) -> float:
    """The whole call, at 3 operations an entry for each start and sweep, against a square float32 product."""
    [X], square = cubes(1, 200 * scale ** (1 / 3)), np.ones((side := int(2000 * scale) + 1, side), np.float32)
    search = partial(spectral_norm, X, n_starts=64, n_sweeps=50, bound=False, n_jobs=1)
    with threadpool_limits(1):
        ours, gemm = (
            min(timeit.repeat(each, number=1, repeat=5)) for each in (search, lambda: square @ square)
        )
    return 100 * (3 * X.size * 64 * 50 / ours) / (2 * side**3 / gemm)


def cluster_excess(scale: float) -> float:
    orders = map(np.random.default_rng(0).permutation, [16] * 10 + [20] * 3 if scale > 0.5 else [10])
    results = (spectral_norm(cluster_state(order), field="complex", random_state=0) for order in orders)
    return max(found.upper_bound / found.value - 1 for found in results)


FIGURES = [
    Figure("gemm", "Share of the machine's float32 GEMM rate on 200^3, %", share_of_gemm, at_least=70),
    Figure(
        "cluster",
        "Bound over value, less 1, on shuffled chains of 16 and 20 qubits",
        cluster_excess,
        at_most=0.01,
    ),
    Figure("known", "Worst error on the known norms, in random rotations", known_error, at_most=1e-10),
    Figure(
        "best", "Gaussian 30^3: the default matches 1,024 full starts, % of 100", share_of_best, at_least=95
    ),
    Figure("memory", "Extra memory on 300^3, with the bound, in copies of X", copies_of_x, at_most=2),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
