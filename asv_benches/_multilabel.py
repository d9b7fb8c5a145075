"""The public multi-label sets, prepared for the batch and the online experiments, and generated text."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import minmax_scale, normalize

from asv_benches._data import data_path
from nbopt.io import read_arff

_PARTS = {"cal500": [""], "Corel5k": ["-train-sparse", "-test-sparse"]}


class Table(NamedTuple):
    X: Any
    Y: np.ndarray


@cache
def as_given(name: str) -> tuple[Table, int]:
    """All rows, and how many of them are for training: the given part, or else two thirds."""
    suffixes = _PARTS.get(name, ["-train", "-test"])
    parts = [read_arff(data_path(f"multilabel/{name}{suffix}.arff.gz")) for suffix in suffixes]
    X = (sparse.vstack if sparse.issparse(parts[0].X) else np.vstack)([part.X for part in parts])
    Y = np.vstack([part.Y for part in parts])
    return Table(X, Y), len(parts[0].Y) if len(parts) > 1 else 2 * len(Y) // 3


@cache
def joined(name: str) -> tuple[Table, int]:
    """The same with rows of unit length."""
    (X, Y), n_train = as_given(name)
    return Table(normalize(minmax_scale(X) if name in ("emotions", "cal500") else X), Y), n_train


def train_and_test(name: str, scale: float = 1) -> tuple[Table, Table]:
    (X, Y), n_train = joined(name)
    train, test = (rows[: max(int(len(rows) * scale), 40)] for rows in np.split(np.arange(len(Y)), [n_train]))
    return Table(X[train], Y[train]), Table(X[test], Y[test])


def shuffled(name: str, seed: int = 0, scale: float = 1) -> Table:
    (X, Y), _ = joined(name)
    rows = np.random.default_rng(seed).permutation(len(Y))[: max(int(len(Y) * scale), 40)]
    return Table(X[rows], Y[rows])


def tagged_texts(n: int, d: int, n_labels: int = 50, seed: int = 0) -> Table:
    """Unit rows of 80 words, of which 25 come from the topics of the row's labels."""
    rng = np.random.default_rng(seed)
    common, popular = 1 / (np.arange(d) + 10.0), 1 / (np.arange(n_labels) + 3.0)
    topics, words = rng.integers(d, size=(n_labels, 200)), rng.choice(d, (n, 80), p=common / common.sum())
    Y = np.zeros((n, n_labels), int)
    for i in range(n):
        tags = rng.choice(n_labels, 1 + rng.poisson(1.5), p=popular / popular.sum())
        Y[i, tags] = 1
        words[i, :25] = topics[rng.choice(tags, 25), (200 * rng.random(25) ** 2).astype(int)]
    X = sparse.csr_array((np.ones(80 * n), words.ravel(), np.arange(0, 80 * n + 1, 80)), (n, d))
    X.sum_duplicates()
    X.data[:] = 1
    return Table(normalize(X), Y)
