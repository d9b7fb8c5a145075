"""Workloads of nbopt.dictionary, on 8 x 8 patches. A dictionary's quality is its error on other pictures."""

from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.image import reconstruct_from_patches_2d

from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.dictionary import Average, DictionarySelection, OnlineDictionarySelection, omp, patch_candidates
from tests.reference.dictionary import error, patches

CANDIDATES = patch_candidates(constant=False)
SIGMA = 25
MAX_ERROR = 64 * (1.15 * SIGMA) ** 2


@cache
def training(scale: float) -> np.ndarray:
    return patches(max(int(10_000 * scale), 200))


def error_on_others(signals: np.ndarray, atoms: np.ndarray) -> float:
    """All dictionaries are judged by one coder, the classical OMP."""
    others = patches(len(signals), test=True)
    return error(others, omp(others, atoms, 5, rule="correlation", n_jobs=1), atoms)


def select(signals: np.ndarray, n_jobs: int | None, **options: Any) -> np.ndarray:
    model = DictionarySelection(100, candidates=CANDIDATES, random_state=0, n_jobs=n_jobs, **options)
    return model.fit(signals).components_


def select_online(signals: np.ndarray, n_jobs: int | None) -> np.ndarray:
    return OnlineDictionarySelection(100, candidates=CANDIDATES, random_state=0).fit(signals).components_


def scikit_learn(signals: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import MiniBatchDictionaryLearning

    model = MiniBatchDictionaryLearning(100, alpha=0.1, batch_size=256, max_iter=1, random_state=0)
    return model.fit(signals).components_


def spams_learning(signals: np.ndarray, n_batches: int) -> np.ndarray:
    import spams

    options = {"mode": 3, "lambda1": 5, "batchsize": 512, "numThreads": 1, "verbose": False}
    return spams.trainDL(signals.T, K=100, iter=n_batches, **options).T


def signals_and_atoms(scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Every other candidate, and five more."""
    return training(scale), CANDIDATES[np.r_[0:189:2, 1:11:2]]


def spams_coding(data: Any) -> Any:
    import spams

    return spams.omp(data[0].T, data[1].T, L=5, numThreads=1).T


def scikit_learn_coding(data: Any) -> np.ndarray:
    from sklearn.linear_model import orthogonal_mp_gram

    signals, atoms = data
    return orthogonal_mp_gram(atoms @ atoms.T, atoms @ signals.T, n_nonzero_coefs=5).T


def selection_error(scale: float, **options: Any) -> float:
    return error_on_others(training(scale), select(training(scale), None, **options))


def average_error(scale: float) -> float:
    model = DictionarySelection(100, candidates=CANDIDATES, n_nonzero=20, constraint=Average(5))
    others = patches(len(training(scale)), test=True)
    return error(others, model.fit(training(scale)).transform(others), model.components_)


def cosines() -> np.ndarray:
    """The overcomplete DCT: 256 atoms for patches of 8 x 8."""
    lines = np.cos(np.outer(np.arange(16), np.arange(8)) * np.pi / 16)
    lines[1:] -= lines[1:].mean(axis=1, keepdims=True)
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    return np.kron(lines, lines)


def noisy_camera(scale: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every patch of the noisy picture less its mean, those means, and the clean picture."""
    from skimage import data

    clean = data.camera()[: max(int(512 * scale), 16)]
    noisy = clean + SIGMA * np.random.default_rng(0).standard_normal(clean.shape)
    signals = np.lib.stride_tricks.sliding_window_view(noisy, (8, 8)).reshape(-1, 64)
    means = signals.mean(axis=1, keepdims=True)
    return signals - means, means, clean


def decibels(data: Any, codes: Any) -> float:
    picture = reconstruct_from_patches_2d((codes @ cosines() + data[1]).reshape(-1, 8, 8), data[2].shape)
    return float(10 * np.log10(255**2 / np.mean((picture.clip(0, 255) - data[2]) ** 2)))


def spams_call(name: str, *tables: np.ndarray, **options: Any) -> Any:
    import spams

    return getattr(spams, name)(*(table.T for table in tables), numThreads=1, **options).T


def half_observed(scale: float) -> tuple[np.ndarray, np.ndarray]:
    return (signals := training(2 * scale)), np.random.default_rng(0).random(signals.shape) < 0.5


def gaussian(scale: float) -> tuple[np.ndarray, np.ndarray]:
    rows = np.random.default_rng(0).standard_normal((1024 + max(int(2000 * scale), 8), 256))
    return rows[1024:], rows[:1024] / np.linalg.norm(rows[:1024], axis=1, keepdims=True)


def large_patches(scale: float) -> tuple[np.ndarray, int]:
    signals = patches(max(int(40_000 * scale), 200), size=16).astype(np.float32)
    return signals, min(512, len(signals) // 10)


def large_error(data: Any, atoms: np.ndarray) -> float:
    others = patches(len(data[0]) // 4, test=True, size=16)
    return error(others, omp(others, atoms, 10, rule="correlation", n_jobs=1), atoms)


WORKLOADS = [
    Workload(
        "select",
        "Selecting 100 of 189 atoms for 10,000 patches",
        training,
        select,
        error_on_others,
        # Selection alone is known to fit worse than learning. Its own floor is among the figures.
        [
            Peer("MiniBatchDictionaryLearning", scikit_learn, floor=15, slack=0.25),
            Peer("SPAMS trainDL, 20 batches", partial(spams_learning, n_batches=20), slack=0.25),
        ],
        grows=True,
    ),
    Workload(
        "refine",
        "The same with refinement",
        training,
        partial(select, refine=True),
        error_on_others,
        [Peer("SPAMS trainDL, 200 batches", partial(spams_learning, n_batches=200), floor=1.3)],
    ),
    Workload(
        "refine_briefly",
        "The same with 20 batches of refinement",
        training,
        partial(select, refine=True, refine_steps=20),
        error_on_others,
        [Peer("SPAMS trainDL, 20 batches", partial(spams_learning, n_batches=20), slack=0.01)],
    ),
    Workload(
        "code",
        "Coding 10,000 patches by 5 of 100 atoms",
        signals_and_atoms,
        lambda data, n_jobs: omp(*data, 5, n_jobs=n_jobs),
        lambda data, codes: error(data[0], codes, data[1]),
        [
            Peer("SPAMS omp", spams_coding, floor=2, slack=1e-4),
            Peer("orthogonal_mp_gram", scikit_learn_coding, floor=100),
        ],
        grows=True,
    ),
    Workload(
        "few",
        "Coding 100 of those patches",
        lambda scale: (training(0.02)[:100], signals_and_atoms(0.02)[1]),
        lambda data, n_jobs: omp(*data, 5, n_jobs=n_jobs),
        lambda data, codes: error(data[0], codes, data[1]),
        [Peer("SPAMS omp", spams_coding, slack=1e-4)],
    ),
    Workload(
        "denoise",
        "Denoising the camera picture at sigma 25",
        noisy_camera,
        lambda data, n_jobs: omp(data[0], cosines(), max_error=MAX_ERROR, sparse_output=True, n_jobs=n_jobs),
        decibels,
        [Peer("SPAMS omp", lambda data: spams_call("omp", data[0], cosines(), eps=MAX_ERROR), 2, 1e-4)],
        maximise=True,
    ),
    Workload(
        "mask",
        "Coding 20,000 half-observed patches by 10 of 256 atoms",
        half_observed,
        lambda data, n_jobs: omp(data[0], cosines(), 10, mask=data[1], sparse_output=True, n_jobs=n_jobs),
        lambda data, codes: error(data[0], codes, cosines()),
        [Peer("SPAMS ompMask", lambda data: spams_call("ompMask", data[0], cosines(), data[1], L=10), 1.5)],
    ),
    Workload(
        "long",
        "Coding 2,000 signals by 40 of 1,024 atoms in 256 dimensions",
        gaussian,
        lambda data, n_jobs: omp(*data, 40, sparse_output=True, n_jobs=n_jobs),
        lambda data, codes: error(data[0], codes, data[1]),
        [Peer("SPAMS omp", lambda data: spams_call("omp", *data, L=40), 2, 1e-4)],
    ),
    Workload(
        "learn",
        "Learning 512 atoms for 40,000 patches of 16 x 16",
        large_patches,
        lambda data, n_jobs: (
            DictionarySelection(data[1], n_nonzero=10, refine=True, random_state=0, n_jobs=n_jobs)
            .fit(data[0])
            .components_
        ),
        large_error,
        [
            Peer(
                "SPAMS trainDL in float32, 200 batches",
                lambda data: spams_call(
                    "trainDL", data[0], K=data[1], iter=200, mode=3, lambda1=10, batchsize=512, verbose=False
                ),
                floor=1.5,
            )
        ],
    ),
]
METHODS = {
    "replacement_omp": ("Replacement OMP", {"method": "replacement-omp"}),
    "coherence": ("Replacement OMP with the theory's constant", {"smoothness": "coherence"}),
    "decay": ("Replacement OMP with that constant decaying", {"smoothness": "coherence", "decay": True}),
    "sds_ma": ("SDS_MA", {"method": "sds-ma"}),
}
FIGURES = [
    Figure("selected", "Test error of the default selection", selection_error, at_most=0.237),
    Figure("refined", "Test error with refinement", partial(selection_error, refine=True), at_most=0.192),
    *(
        Figure(name, f"Test error of {title}", partial(selection_error, **options))
        for name, (title, options) in METHODS.items()
    ),
    Figure(
        "online",
        "Test error after one online pass",
        lambda scale: error_on_others(training(scale), select_online(training(scale), 1)),
    ),
    Figure("average", "Test error under `Average(5)`, coded by `transform`", average_error),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
