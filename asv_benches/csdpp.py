"""Workloads of nbopt.csdpp."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

import nbopt
from asv_benches._multilabel import Table, as_given, shuffled, tagged_texts
from asv_benches._workload import Figure, Peer, Workload, asv_figures, asv_workloads
from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.fmeasure import decode


def online(learner: Any, X: Any, Y: np.ndarray, seed: int, **options: Any) -> np.ndarray:
    return learner(l2=1, random_state=seed, **options).predict_then_learn(X, Y)


def fixed_code(kind: str, X: Any, Y: np.ndarray, seed: int) -> np.ndarray:
    """Ridge is linear in its targets, so regressing on a fixed code projects binary relevance's scores."""
    n_components = -(-Y.shape[1] // (4 if Y.shape[1] < 20 else 10))
    code = np.random.default_rng(seed).standard_normal((n_components, Y.shape[1]))
    if kind == "principal":
        code = np.linalg.svd(2 * Y - 1, full_matrices=False).Vh[:n_components]
    scores = OnlineBinaryRelevance(l2=1).predict_then_learn(X, Y, return_scores=True)[1]
    return scores @ np.linalg.pinv(code) @ code > 0


LEARNERS = {
    "plain": partial(online, OnlineBinaryRelevance),
    "weighted": partial(online, OnlineBinaryRelevance, cost="f1"),
    "expected_f": partial(online, OnlineBinaryRelevance, decoder="expected_f"),
    "incremental": partial(online, CSDPP, pca="incremental"),
    **{f"pbt_{cost}": partial(online, CSDPP, cost=cost, variant="pbt") for cost in ("f1", "hamming")},
    **{cost: partial(online, CSDPP, cost=cost) for cost in ("f1", "hamming", "rank", "accuracy")},
    **{kind: partial(fixed_code, kind) for kind in ("principal", "random")},
}
# Each column of the table below: the loss, and the learner.
COLUMNS = [
    *(("f1", name) for name in ("plain", "hamming", "pbt_f1", "f1", "incremental", "weighted", "expected_f")),
    *(("hamming", name) for name in ("plain", "hamming", "pbt_hamming", "principal", "random")),
    *((loss, name) for loss in ("rank", "accuracy") for name in ("plain", loss)),
]
N_SHUFFLES = 10
# Progressive losses in thousandths, as the mean of 5 shuffles by an independent prototype.
REFERENCE = {
    "emotions": [521, 469, 466, 408, 402, 376, 373, 218, 277, 341, 292, 370, 302, 257, 585, 525],
    "scene": [580, 969, 728, 653, 643, 323, 353, 117, 180, 181, 179, 370, 298, 292, 588, 725],
    "yeast": [405, 428, 470, 390, 389, 382, 363, 208, 215, 253, 214, 410, 266, 249, 515, 505],
    "cal500": [668, 680, 625, 620, 607, 605, 522, 137, 153, 154, 136, 390, 396, 331, 797, 760],
    "enron": [485, 663, 597, 482, 472, 427, 411, 47, 56, 64, 49, 380, 277, 220, 592, 600],
    "medical": [411, 984, 811, 607, 560, 266, 268, 14, 29, 30, 19, 410, 208, 250, 433, 662],
    "Corel5k": [946, np.nan, 913, 896, 844, 842, 765],
}


@nbopt.objective
class F1Loss(NamedTuple):
    def cost(self, tp: int, fp: int, fn: int, tn: int) -> float:
        return (fp + fn) / max(2 * tp + fp + fn, 1)


@cache
def losses(name: str, n_shuffles: int, scale: float) -> np.ndarray:
    """The mean progressive loss for each of a set's reference values."""
    columns, found = COLUMNS[: len(REFERENCE[name])], []
    for seed in range(n_shuffles):
        X, Y = shuffled(name, seed, scale)
        predictions = {learner: LEARNERS[learner](X, Y, seed) for learner in dict(map(reversed, columns))}
        found.append([CSDPP(cost=loss).costs(Y, predictions[learner]).mean() for loss, learner in columns])
    return np.mean(found, axis=0)


def deviations(name: str, n_shuffles: int, scale: float) -> np.ndarray:
    """The gaps to the reference losses, in units of the largest deviation between shuffles."""
    hamming = 0.02 if name == "emotions" else 0.006
    noise = [0.05 if each == "random" else hamming if loss == "hamming" else 0.03 for loss, each in COLUMNS]
    gaps = losses(name, n_shuffles, scale) - np.divide(REFERENCE[name], 1000)
    return np.abs(gaps) / noise[: len(gaps)]


def sets_at(scale: float) -> list[str]:
    return list(REFERENCE) if scale == 1 else ["emotions"]


def largest_deviation(scale: float) -> float:
    return max(np.nanmax(deviations(name, N_SHUFFLES, scale)) for name in sets_at(scale))


def mean_f1_loss(learner: str, scale: float) -> float:
    column = COLUMNS.index(("f1", learner))
    return np.mean([losses(name, N_SHUFFLES, scale)[column] for name in sets_at(scale)])


class Stream(NamedTuple):
    """A table, and the same rows as river takes them, so that converting them is not timed."""

    table: Table
    dicts: list[tuple[dict[int, float], dict[int, bool]]]


def stream(name: str, scale: float) -> Stream:
    table = shuffled(name, 0, scale)
    rows = sparse.lil_array(table.X)
    features = (dict(zip(*row, strict=True)) for row in zip(rows.rows, rows.data, strict=True))
    return Stream(
        table, list(zip(features, (dict(enumerate(y)) for y in (table.Y == 1).tolist()), strict=True))
    )


def by_river(data: Stream) -> list[list[bool]]:
    from river import linear_model, multioutput, optim

    model, predictions = multioutput.PerOutputClassifier(linear_model.LogisticRegression(optim.SGD(0.5))), []
    for x, y in data.dicts:
        found = model.predict_one(x)
        predictions.append([found.get(k, False) for k in y])
        model.learn_one(x, y)
    return predictions


def one_pass(learner: Any, data: Stream, n_jobs: int | None = None) -> np.ndarray:
    return learner(random_state=0).predict_then_learn(*data.table)


def one_row_a_call(data: Stream, n_jobs: int | None) -> np.ndarray:
    model, (X, Y) = CSDPP(random_state=0), data.table
    return np.vstack([model.predict_then_learn(X[i : i + 1], Y[i : i + 1]) for i in range(len(Y))])


def f1_loss(data: Any, predictions: Any) -> float:
    predictions = predictions() if callable(predictions) else predictions
    return 1 - f1_score(data.table.Y, np.array(predictions, int), average="samples", zero_division=1)


def workload(name: str, title: str, data: str, learner: Any, *peers: Peer) -> Workload:
    return Workload(
        name, title, partial(stream, data), partial(one_pass, learner), f1_loss, peers, grows=data == "yeast"
    )


BY_EXPECTED_F = partial(OnlineBinaryRelevance, decoder="expected_f")


@dataclass
class Texts:
    table: Table

    @cached_property
    def folder(self) -> TemporaryDirectory:
        """The rows in Vowpal Wabbit's format. Its first round turns them into a binary cache."""
        folder, rows = TemporaryDirectory(), sparse.lil_array(self.table.X)
        tags = (",".join(map(str, np.flatnonzero(y))) for y in self.table.Y)
        words = (" ".join(map("{}:{:.6g}".format, *row)) for row in zip(rows.rows, rows.data, strict=True))
        Path(folder.name, "rows").write_text("".join(map("{} | {}\n".format, tags, words)))
        return folder


def by_vowpal_wabbit(options: str, data: Texts) -> Callable[[], np.ndarray]:
    """One pass of its own driver. Reading and decoding its probabilities is a second pass, and not timed."""
    from vowpalwabbit import Workspace

    n_features, n_labels, rows = data.table.X.shape[1], data.table.Y.shape[1], Path(data.folder.name, "rows")
    bits = (n_features - 1).bit_length() + (n_labels - 1).bit_length()  # a weight for each column and label
    options += f" --multilabel_oaa {n_labels} --probabilities --loss_function logistic -b {bits} --quiet"

    def predictions() -> np.ndarray:
        learner, p = Workspace(options), []
        # All are parsed first, since a recycled example would keep its earlier probabilities.
        for example in list(map(learner.parse, rows.read_text().splitlines())):
            learner.learn(example)
            p.append(example.get_scalars())
        learner.finish()
        return decode(p).labels

    Workspace(f"{options} -d {rows} --cache").finish()
    return predictions


@numba.njit(fastmath=True, error_model="numpy")
def adagrad(starts: Any, columns: Any, values: Any, Y: Any, n_columns: int, rate: float) -> np.ndarray:
    """Each CSR row's label probabilities, from logistic models that have learned the rows before it."""
    weights = np.zeros((n_columns + 1, Y.shape[1]), np.float32)
    squares, found = np.full_like(weights, 1e-3), np.empty(Y.shape)
    weights[-1] = -3
    for i in range(len(Y)):
        scores = weights[-1].copy()
        for at in range(starts[i], starts[i + 1]):
            for k in range(len(scores)):
                scores[k] += values[at] * weights[columns[at], k]
        found[i] = 1 / (1 + np.exp(-scores))
        for at in range(starts[i], starts[i + 1] + 1):
            j, value = (columns[at], values[at]) if at < starts[i + 1] else (n_columns, 0.3)
            for k in range(len(scores)):
                slope = value * (found[i, k] - Y[i, k])
                squares[j, k] += slope * slope
                weights[j, k] -= rate * slope / np.sqrt(squares[j, k])
    return found


def by_adagrad(rate: float, data: Texts) -> np.ndarray:
    X, Y = data.table
    return decode(adagrad(X.indptr, X.indices, X.data, Y, X.shape[1], float(rate)), n_jobs=1).labels


def text_workload(
    name: str, n: int, d: int, n_labels: int, rates: tuple[float, float], floor: float | None = None
) -> Workload:
    """`rates` are the best of a grid, for Vowpal Wabbit and for AdaGrad."""
    return Workload(
        name,
        f"Diagonal solver, {n:,} texts, {d:,} columns, {n_labels} labels",
        lambda scale: Texts(tagged_texts(max(int(n * scale), 40), d, n_labels)),
        partial(one_pass, BY_EXPECTED_F),
        f1_loss,
        [
            Peer("Vowpal Wabbit", partial(by_vowpal_wabbit, f"--adaptive --invariant -l {rates[0]}"), floor),
            Peer("Vowpal Wabbit, `--coin`", partial(by_vowpal_wabbit, "--coin"), floor),
            Peer("AdaGrad in Numba", partial(by_adagrad, rates[1])),
        ],
        grows=name == "hashed",
    )


def progressive_loss(X: Any, Y: np.ndarray, **options: Any) -> float:
    return CSDPP().costs(Y, BY_EXPECTED_F(**options).predict_then_learn(X, Y)).mean()


def recovery(model: Any, X: Any, Y: np.ndarray) -> float:
    """F1 in the fifth half-life after the labels are permuted, over that of those rows without a drift."""
    middle, drifted = len(Y) // 2, Y.copy()
    drifted[middle:] = Y[middle:, np.random.default_rng(0).permutation(Y.shape[1])]
    window = slice(middle + 4 * model.half_life, middle + 5 * model.half_life)
    after, before = (
        1 - CSDPP().costs(T, clone(model).predict_then_learn(X, T))[window].mean() for T in (drifted, Y)
    )
    return after / before


def text_recovery(n_features: int, scale: float) -> float:
    half_life = max(int(500 * scale), 20)
    return recovery(BY_EXPECTED_F(half_life=half_life), *tagged_texts(20 * half_life, n_features))


def vocabulary_loss(solver: str, scale: float) -> float:
    return progressive_loss(*tagged_texts(int(10_000 * scale), int(5000 * scale)), solver=solver)


def real_text_loss(solver: str, scale: float) -> float:
    names = ["enron", "medical", "Corel5k", "delicious"]
    return np.mean([progressive_loss(*shuffled(name, 0, scale), solver=solver) for name in names])


def emotions_f1(l2: Any, scale: float) -> float:
    (X, Y), n = as_given("emotions")
    predictions = OnlineBinaryRelevance(l2=l2).fit(normalize(X[:n]), Y[:n]).predict(normalize(X[n:]))
    return f1_score(Y[n:], predictions, average="samples")


WORKLOADS = [
    workload("yeast", "`CSDPP`, yeast", "yeast", CSDPP, Peer("river", by_river, 25)),
    workload("enron", "`CSDPP`, enron", "enron", CSDPP, Peer("river", by_river, 12)),
    workload(
        "expected_f",
        "Binary relevance for expected F, yeast",
        "yeast",
        BY_EXPECTED_F,
        Peer("river", by_river),
    ),
    workload(
        "users_cost",
        "`CSDPP` with a user's cost, yeast",
        "yeast",
        partial(CSDPP, cost=F1Loss()),
        Peer("the built-in cost", partial(one_pass, CSDPP), 0.834),
    ),
    Workload(
        "row_by_row",
        "`CSDPP`, yeast, one row a call",
        partial(stream, "yeast"),
        one_row_a_call,
        f1_loss,
        [Peer("river", by_river, 10)],
    ),
    workload("corel5k", "`CSDPP`, Corel5k", "Corel5k", CSDPP),
    text_workload("hashed", 10_000, 2**20, 50, (11, 2.8), 2),
    text_workload("vocabulary", 10_000, 5000, 50, (1, 1.4), 5),
    Workload(
        "narrow",
        "Exact solver, 5,000 texts, 2,000 columns, 20 labels",
        lambda scale: Texts(tagged_texts(max(int(5000 * scale), 40), 2000, 20)),
        partial(one_pass, BY_EXPECTED_F),
        f1_loss,
        [Peer("AdaGrad in Numba", partial(by_adagrad, 1.4))],
    ),
    text_workload("many_labels", 3000, 2**16, 500, (8, 2.8)),
    text_workload("few_labels", 50_000, 2**20, 5, (8, 2)),
]
FIGURES = [
    Figure(
        "losses",
        "Seven real sets: largest gap to 102 reference losses, in deviations between shuffles",
        largest_deviation,
        at_most=1,
    ),
    *(
        Figure(f"f1_loss_{learner}", f"Their mean F1 loss: {title}", partial(mean_f1_loss, learner))
        for learner, title in {
            "plain": "binary relevance",
            "f1": "`CSDPP`",
            "incremental": "`CSDPP` with incremental PCA",
            "weighted": "binary relevance, weighted for F1",
            "expected_f": "binary relevance for expected F",
        }.items()
    ),
    *(
        Figure(f"{name}_{solver}", f"{title}: {solver} solver", partial(measure, solver))
        for name, title, measure in [
            ("vocabulary", "F1 loss, 10,000 texts, 5,000 columns", vocabulary_loss),
            ("real_text", "Mean F1 loss on the four sparse sets", real_text_loss),
        ]
        for solver in ("exact", "diagonal")
    ),
    *(
        Figure(
            f"recovery_{d}",
            f"Share of F1 regained in the fifth half-life of 500 rows after a drift, {d:,} columns",
            partial(text_recovery, d),
            at_least=0.95,
        )
        for d in (1000, 5000, 2**20)
    ),
    *(
        Figure(
            f"emotions_{l2}",
            f"Test F1 on emotions, unit rows of unscaled columns, `l2={l2!r}`",
            partial(emotions_f1, l2),
        )
        for l2 in ("auto", 1)
    ),
]

Workloads = asv_workloads(__name__, WORKLOADS)
Figures = asv_figures(__name__, [figure for figure in FIGURES if figure.at_most])
