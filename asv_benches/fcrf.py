"""Workloads of nbopt.fcrf. The peer has no factorial model, so it learns the concatenated labels."""

import time
import warnings
from typing import Any

import numpy as np

from asv_benches._sequences import Labelled, accuracy, by_words, crfsuite
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.fcrf import FactorialCRF

ITERATIONS = 50


def pos_and_chunks(scale: float) -> tuple[Labelled, Labelled]:
    return by_words("conll2000_train", 447 * scale), by_words("conll2000_test", 500 * scale)


def fit_for(n_iterations: int, data: Labelled, **options: Any) -> FactorialCRF:
    with warnings.catch_warnings(action="ignore"):  # it is stopped on purpose
        return FactorialCRF(max_iter=n_iterations, tol=0, **options).fit(*data)


def concatenated(y: list[Any]) -> list[Any]:
    return [[label if isinstance(label, str) else " ".join(label) for label in labels] for labels in y]


def both_right(data: tuple[Labelled, Labelled], model: Any) -> float:
    return accuracy(concatenated(data[1][1]), concatenated(model.predict(data[1][0])))


def closed(data: tuple[Labelled, Labelled], n_jobs: int | None) -> FactorialCRF:
    return fit_for(ITERATIONS, data[0], c2=0.1, n_jobs=n_jobs)


def peer(data: tuple[Labelled, Labelled]) -> Any:
    return crfsuite(data[0][0], concatenated(data[0][1]), c2=0.1, max_iterations=ITERATIONS)


def many_chains(n_chains: int, n_sequences: float) -> Labelled:
    """Binary chains that dwell on one of 20 joint labels at a time, seen through noise, for 50 positions."""
    generator = np.random.default_rng(0)
    patterns = generator.integers(2, size=(20, n_chains))
    y = patterns[generator.integers(20, size=(max(int(n_sequences), 1), 10)).repeat(5, axis=1)]
    X = np.dstack([2 * y - 1 + 1.5 * generator.standard_normal(y.shape), np.ones(y.shape[:2])])
    return X, y


def forty_chains(scale: float) -> tuple[Labelled, Labelled]:
    X, y = many_chains(40, 2 * max(20 * scale, 1))
    return (X[::2], y[::2]), (X[1::2], y[1::2])


def growth_with_chains(scale: float) -> float:
    def seconds(n_chains: int) -> float:
        data, began = many_chains(n_chains, 20 * scale), time.process_time()
        model = fit_for(5, data, mode="open", recursion="marked", n_jobs=1)
        return (time.process_time() - began) / model.n_iter_

    seconds(4)
    return float(np.log2(seconds(80) / seconds(20)) / 2)


WORKLOADS = [
    Workload(
        "pos_chunk",
        f"POS+chunk-447, closed, {ITERATIONS} iterations (both labels right, %)",
        pos_and_chunks,
        closed,
        both_right,
        [Peer("python-crfsuite", peer, 4, 5e-3)],
        maximise=True,
    ),
    Workload(
        "open_40",
        "Open, 40 binary chains, 20 joint labels, 20 sequences of 50, 10 iterations (all right, %)",
        forty_chains,
        lambda data, n_jobs: fit_for(10, data[0], mode="open", n_jobs=n_jobs),
        lambda data, model: 100 * model.score(*data[1]),
        maximise=True,
    ),
    Workload(
        "open_dense",
        "POS+chunk-447, open, 10 iterations (loss)",
        pos_and_chunks,
        lambda data, n_jobs: fit_for(10, data[0], mode="open", c2=0.1, n_jobs=n_jobs),
        lambda data, model: model.loss_,
    ),
]
FIGURES = [
    Figure(
        "both_right",
        "POS+chunk-447: both labels right, %",
        lambda scale: both_right(data := pos_and_chunks(scale), closed(data, None)),
        at_least=85.5,
    ),
    Figure(
        "open_trains",
        "Open model, 40 chains: test positions with all of them right, %",
        lambda scale: 100 * fit_for(30, (data := forty_chains(scale))[0], mode="open").score(*data[1]),
    ),
    Figure(
        "chains",
        "Open model, 20 to 80 chains: the power of their number that time grows with",
        growth_with_chains,
        at_most=1.15,
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
