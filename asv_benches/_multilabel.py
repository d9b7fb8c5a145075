"""The public multi-label sets, prepared for the batch and the online experiments."""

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
def joined(name: str) -> tuple[Table, int]:
    """All rows, scaled to unit length, and how many of them are the given training part."""
    suffixes = _PARTS.get(name, ["-train", "-test"])
    parts = [read_arff(data_path(f"multilabel/{name}{suffix}.arff.gz")) for suffix in suffixes]
    X = (sparse.vstack if sparse.issparse(parts[0].X) else np.vstack)([part.X for part in parts])
    X = normalize(minmax_scale(X) if name in ("emotions", "cal500") else X)
    return Table(X, np.vstack([part.Y for part in parts])), len(parts[0].Y)


def train_and_test(name: str, scale: float = 1) -> tuple[Table, Table]:
    (X, Y), n_train = joined(name)
    train, test = (rows[: max(int(len(rows) * scale), 40)] for rows in np.split(np.arange(len(Y)), [n_train]))
    return Table(X[train], Y[train]), Table(X[test], Y[test])


def shuffled(name: str, seed: int = 0, scale: float = 1) -> Table:
    (X, Y), _ = joined(name)
    rows = np.random.default_rng(seed).permutation(len(Y))[: max(int(len(Y) * scale), 40)]
    return Table(X[rows], Y[rows])
