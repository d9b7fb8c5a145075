"""Workloads of nbopt.hocrf. Unless stated, both sides stop by their default rule, which is the same."""

import subprocess
import sys
import warnings
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asv_benches._data import MissingDataError
from asv_benches._sequences import Labelled, accuracy, by_words, chunking, crfsuite, handwriting
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.hocrf import CRF, SemiMarkovCRF, span_f1

PEER = "python-crfsuite"
# The fewest iterations with which each trainer reaches that span F1 on CoNLL-2000.
ITERATIONS_TO_93_4, PASSES_TO_93_4 = 26, 6
PENALTIES = {"L2": {}, "L1": {"c1": 0.1, "c2": 0.1}}


def chunk_1k(scale: float) -> Labelled:
    return chunking("train", 1000 * scale)


def fit(name: str, title: str, floor: float, threads: int | None = None, **options: float) -> Workload:
    def ours(data: Labelled, n_jobs: int | None) -> CRF:
        with warnings.catch_warnings(action="ignore"):  # max_iterations stops it on purpose
            return CRF(n_jobs=threads or n_jobs, **options).fit(*data)

    peer = Peer(PEER, lambda data: crfsuite(*data, **options), floor, 1e-4)
    return Workload(name, title, chunk_1k, ours, lambda data, model: model.loss_, [peer], grows=not threads)


class Tagging:
    """The test set, and the Chunk-1k models with their encodings of it."""

    def __init__(self, scale: float) -> None:
        self.train, (self.X, self.y) = chunk_1k(scale), chunking("test", 2012 * scale)
        self.model = CRF(n_jobs=1).fit(*self.train)
        self.encoded = self.model.encode(self.X)
        try:
            from pycrfsuite import ItemSequence
        except ImportError:
            return
        self.suite, self.items = crfsuite(*self.train), list(map(ItemSequence, self.X))

    def peer(self, encoded: bool) -> Any:
        import pycrfsuite  # noqa: F401  (without it the row is skipped)

        return self.suite.predict(self.items if encoded else self.X)


def tagging(name: str, title: str, encoded: bool, floor: float) -> Workload:
    return Workload(
        name,
        title,
        Tagging,
        lambda data, n_jobs: data.model.set_params(n_jobs=n_jobs).predict(
            data.encoded if encoded else data.X
        ),
        lambda data, predicted: accuracy(data.y, predicted),
        [Peer(PEER, lambda data: data.peer(encoded), floor, 1e-3)],
        maximise=True,
    )


def serving(name: str, title: str, n_words: int | None, floor: float) -> Workload:
    def sentences(scale: float) -> Tagging:
        data = Tagging(scale)
        data.X, data.y = ([each[:n_words] for each in part] for part in (data.X, data.y))
        return data

    return Workload(
        name,
        title,
        sentences,
        lambda data, n_jobs: list(map(data.model.predict_single, data.X)),
        lambda data, predicted: accuracy(data.y, predicted),
        [Peer(PEER, lambda data: data.peer(False), floor, 1e-3)],
        maximise=True,
    )


def chains(name: str, n_sequences: int, length: int, n_labels: int) -> Workload:
    """Labels that drift along a ring, and five attributes that each hint at the label 30% of the time."""

    def data(scale: float) -> Labelled:
        generator, shape = np.random.default_rng(0), (n_sequences, max(int(length * scale), 2), 5)
        labels = generator.integers(3, size=shape[:2]).cumsum(axis=1) % n_labels
        hints = np.where(
            generator.random(shape) < 0.3, labels[..., None], generator.integers(n_labels, size=shape)
        )
        X = [[[f"{j}={hint}" for j, hint in enumerate(row)] for row in rows] for rows in hints.tolist()]
        return X, labels.astype(str).tolist()

    return Workload(
        name,
        f"{n_sequences:,} synthetic sequences of {length:,}, {n_labels} labels, fit (loss)",
        data,
        lambda data, n_jobs: CRF(n_jobs=n_jobs).fit(*data),
        lambda data, model: model.loss_,
        [Peer(PEER, lambda data: crfsuite(*data), slack=1e-4)],
    )


def conll(scale: float) -> tuple[Labelled, Labelled]:
    return chunking("train", 8936 * scale), chunking("test", 2012 * scale)


def stopped_early(data: tuple[Labelled, Labelled], n_jobs: int | None) -> CRF:
    with warnings.catch_warnings(action="ignore"):  # max_iter stops it on purpose
        return CRF(max_iter=ITERATIONS_TO_93_4, n_jobs=n_jobs).fit(*data[0])


class Layers:
    """A batch of 32 x 60 x 17 scores, for our layer and for pytorch-crf's with the same weights."""

    def __init__(self, scale: float) -> None:
        try:
            import torch

            from nbopt.torch import CRF
        except ImportError as error:
            raise MissingDataError("PyTorch is not installed") from error
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.scores = torch.randn(32, 60, 17, requires_grad=True)
        self.labels, self.ours = torch.randint(17, (32, 60)), CRF(17)
        self.mask, self.n_steps = torch.ones(32, 60, dtype=torch.bool), max(int(20 * scale), 1)
        for parameter in self.ours.parameters():
            torch.nn.init.normal_(parameter)

    @cached_property
    def peer(self) -> Any:
        from torchcrf import CRF

        layer, ours = CRF(17, batch_first=True), self.ours
        weights = {"transitions": ours.weights.view(17, 17)}
        layer.load_state_dict(
            weights | {"start_transitions": ours.first_weights, "end_transitions": ours.last_weights}
        )
        return layer

    def train(self, layer: Any) -> float:
        for _ in range(self.n_steps):
            loss = -layer(self.scores, self.labels, self.mask).sum()
            loss.backward()
        return loss.item()

    def decode(self, layer: Any) -> Any:
        import torch

        with torch.no_grad():
            return [layer.decode(self.scores, self.mask) for _ in range(self.n_steps)][-1]


def ocr_data(scale: float) -> tuple[Labelled, Labelled, list[Any], list[Any]]:
    """The peer takes the pixels as names, which are made outside the timing."""
    train, test = handwriting(scale)
    names = np.array([str(k) for k in range(128)], object)
    return train, test, *([[names[row > 0].tolist() for row in word] for word in X] for X, _ in (train, test))


def ocr_accuracy(data: Any, model: Any) -> float:
    return accuracy(data[1][1], model.predict(data[1][0] if isinstance(model, CRF) else data[3]))


WORKLOADS = [
    fit("chunk_l2", "Chunk-1k, fit from dicts (loss)", 3),
    fit("chunk_threads", "The same, ours on two threads (loss)", 4.5, threads=2),
    fit("chunk_l1", "Chunk-1k, c1 = c2 = 0.1, 60 iterations (loss)", 3, max_iterations=60, **PENALTIES["L1"]),
    chains("chains_short", 100, 2, 10),
    chains("chains_long", 2, 20_000, 10),
    chains("chains_many_labels", 200, 20, 100),
    tagging("tag_dicts", "Tag the CoNLL-2000 test set from dicts (accuracy)", False, 1.3),
    tagging("tag_encoded", "The same, already encoded (accuracy)", True, 6),
    serving("single", "The same from dicts, one sentence a call (accuracy)", None, 1.5),
    serving("single_short", "The same, the first five words (accuracy)", 5, 0.7),
    Workload(
        "time_to_f1",
        "All of CoNLL-2000, to a span F1 of 93.4 (span F1)",
        conll,
        stopped_early,
        lambda data, model: 100 * span_f1(data[1][1], model.predict(data[1][0])),
        [
            Peer(
                f"{PEER}, passive-aggressive",
                lambda data: crfsuite(*data[0], "pa", max_iterations=PASSES_TO_93_4),
                3,
                2e-3,
            )
        ],
        maximise=True,
    ),
    Workload(
        "layer",
        "PyTorch layer, 20 forward and backward passes (loss)",
        Layers,
        lambda data, n_jobs: data.train(data.ours),
        lambda data, loss: loss,
        [Peer("pytorch-crf", lambda data: data.train(data.peer), 5, 1e-5)],
    ),
    Workload(
        "layer_decode",
        "PyTorch layer, 20 decodings (accuracy on random labels)",
        Layers,
        lambda data, n_jobs: data.decode(data.ours),
        lambda data, decoded: accuracy(data.labels.tolist(), decoded),
        [Peer("pytorch-crf", lambda data: data.decode(data.peer), 10)],
        maximise=True,
    ),
    Workload(
        "pattern_attributes",
        "Chunk-1k, transitions weighed by the part of speech (loss)",
        chunk_1k,
        lambda data, n_jobs: CRF(pattern_attributes=["pos[0]"], n_jobs=n_jobs).fit(*data),
        lambda data, model: model.loss_,
    ),
    Workload(
        "ocr",
        "OCR fold 0, our order 5 beside the peer's order 1 (accuracy)",
        ocr_data,
        lambda data, n_jobs: CRF(5, c2=0.5, n_jobs=n_jobs).fit(*data[0]),
        ocr_accuracy,
        [Peer(PEER, lambda data: crfsuite(data[2], data[0][1], c2=0.5), 0.334)],
        maximise=True,
    ),
    Workload(
        "segments",
        "Cora references, semi-Markov fit (loss)",
        lambda scale: by_words("cora_refs_train", 300 * scale),
        lambda data, n_jobs: SemiMarkovCRF(n_jobs=n_jobs).fit(*data),
        lambda data, model: model.loss_,
    ),
]

# The peak is that of the whole process, with its imports and its feature dicts.
WHOLE_RUN = """
from asv_benches._sequences import chunking, crfsuite
X, y = chunking("train", {count})
if {ours}:
    from nbopt.hocrf import CRF, span_f1
    model = CRF(n_jobs=1).fit(X, y)
else:
    crfsuite(X, y, max_iterations=8)  # all its memory is in use once L-BFGS holds its six pairs
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
if {ours}:
    X, y = chunking("test", {count})
    print(100 * span_f1(y, model.predict(X)))
"""


@cache
def whole_run(scale: float, ours: bool) -> list[float]:
    if not Path("/proc/self/status").exists():
        raise NotImplementedError("peak memory is read from Linux's /proc")
    CRF(n_jobs=1).fit(*chunking("train", 1))  # so that the child compiles nothing
    code = WHOLE_RUN.format(count=8936 * scale, ours=ours)
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1])
    return list(map(float, printed.split()))


@cache
def beside_the_peer(scale: float, penalty: str) -> tuple[float, float, float]:
    train, (X, _) = chunk_1k(scale), chunking("test", 2012 * scale)
    ours, peer = CRF(**PENALTIES[penalty]).fit(*train), crfsuite(*train, **PENALTIES[penalty])
    same_tags = accuracy(peer.predict(X), ours.predict(X))
    return abs(ours.n_weights_ - peer.n_weights_), abs(ours.loss_ / peer.loss_ - 1), same_tags


def agreement(penalty: str, tolerance: float) -> list[Figure]:
    def figure(index: int, name: str, title: str, **floor: float) -> Figure:
        name, title = f"{penalty.lower()}_{name}", f"Chunk-1k, {penalty}, converged: {title}"
        return Figure(name, title, lambda scale: beside_the_peer(scale, penalty)[index], **floor)

    return [
        figure(0, "weights", "difference from the peer's number of weights", at_most=0),
        figure(1, "loss", "relative difference from the peer's loss", at_most=tolerance),
        figure(2, "tags", "test tags equal to the peer's, %", at_least=99.8),
    ]


def order_5_accuracy(scale: float) -> float:
    train, test = handwriting(scale)
    return 100 * CRF(5, c2=0.5).fit(*train).score(*test)


def segment_gain(scale: float) -> float:
    train, (X, y) = by_words("cora_refs_train", 300 * scale), by_words("cora_refs_test", 200 * scale)
    semi, plain = (span_f1(y, model.fit(*train).predict(X)) for model in (SemiMarkovCRF(), CRF()))
    return 100 * (semi - plain)


FIGURES = [
    *agreement("L2", 1e-4),
    *agreement("L1", 1e-3),
    Figure("conll_f1", "All of CoNLL-2000: span F1", lambda scale: whole_run(scale, True)[1], at_least=93.5),
    Figure(
        "conll_memory",
        "All of CoNLL-2000: peak memory of the process, over the peer's",
        lambda scale: whole_run(scale, True)[0] / whole_run(scale, False)[0],
        at_most=1.5,
    ),
    Figure("ocr_accuracy", "OCR, order 5: accuracy, %", order_5_accuracy, at_least=96.1),
    Figure("cora", "Cora: semi-Markov segment F1 less that of order 1, points", segment_gain, at_least=0),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, FIGURES)
