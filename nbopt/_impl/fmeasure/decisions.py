"""The driver of decision-theoretic decoding, which splits a table of probabilities into decisions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeGuard

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.indicators import canonical_csr
from nbopt._core.lazy import require_in_memory
from nbopt._core.memory import require_memory
from nbopt._core.threads import run_blocks
from nbopt._impl.fmeasure.decisions_kernels import DecodeSettings, decode_groups
from nbopt._impl.fmeasure.quadrature_kernels import LARGEST_BETA
from nbopt._types import Array, Floats

AVERAGES = ("samples", "macro", "micro")


def check_beta(beta: Any) -> float:
    return checks.number(beta, "beta", at_least=0, at_most=LARGEST_BETA)


def check_zero_division(zero_division: Any) -> float:
    return checks.number(zero_division, "zero_division", at_least=0, at_most=1)


def check_settings(
    beta: Any, zero_division: Any, min_labels: Any = 0, max_labels: Any = None
) -> DecodeSettings:
    min_size = checks.integer(min_labels, "min_labels")
    max_size = 2**62 if max_labels is None else checks.integer(max_labels, "max_labels")
    if min_size > max_size:
        raise InfeasibleError(
            f"min_labels={min_size} is above max_labels={max_size}", witness=("min_labels", "max_labels")
        )
    return DecodeSettings(check_beta(beta), check_zero_division(zero_division), min_size, max_size)


def require_enough_items(settings: DecodeSettings, n_items: int) -> None:
    if settings.min_labels > n_items:
        raise InfeasibleError(
            f"min_labels={settings.min_labels}, but there are only {n_items} to choose from",
            witness=("min_labels",),
        )


def probabilities(value: Any, name: str) -> Floats:
    p = checks.real_array(value, name, allow_empty=True)
    if p.size and not (p.min() >= 0 and p.max() <= 1):
        raise ValueError(
            f"{name} must hold probabilities, from 0 to 1; got values from {p.min()} to {p.max()}. "
            "For other scores use best_threshold"
        )
    return p


def is_list_of_tables(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple) and len(value) > 0 and getattr(value[0], "ndim", 0) == 2


def positive_columns(tables: Sequence[Any], classes: Sequence[Any] | None, name: str) -> Floats:
    """Turn a multi-output ``predict_proba``, which has a table for each label, into one table."""
    if classes is not None and (not hasattr(classes, "__len__") or len(classes) != len(tables)):
        raise ValueError(f"classes must have an entry for each of the {len(tables)} labels of {name}")
    columns = []
    for k, given in enumerate(tables):
        table = checks.real_array(given, f"{name}[{k}]", shape=(len(tables[0]), None), allow_empty=True)
        if table.shape[1] not in (1, 2):
            raise ValueError(f"{name}[{k}] has {table.shape[1]} classes, but a label is either on or off")
        if table.shape[1] == 2:
            columns.append(table[:, 1])
        elif classes is None:
            raise ValueError(
                f"{name}[{k}] has one column, so that label was always on or always off in training. "
                "Pass classes=model.classes_ to say which"
            )
        else:
            columns.append(np.full(len(table), float(np.ravel(classes[k])[0] == 1)))
    return np.column_stack(columns)


def decode_dense(p: Floats, average: str, settings: DecodeSettings) -> tuple[Array, Floats]:
    """Decode a matrix, with the limits on each decision. Return labels of its shape, and the expected Fs."""
    groups = (
        p.reshape(1, -1) if average == "micro" else np.ascontiguousarray(p.T if average == "macro" else p)
    )
    labels, f = decode_segments(groups.ravel(), np.arange(len(groups) + 1) * groups.shape[1], settings)
    return labels.reshape(groups.shape).T if average == "macro" else labels.reshape(p.shape), f


def decode_lazily(p: Any, average: str, settings: DecodeSettings) -> list[Any]:
    """`decode_dense` for the rows of a Dask matrix."""
    from nbopt._core.dask.arrays import Output, as_table, map_batch

    if average != "samples" or getattr(p, "ndim", 2) < 2:
        require_in_memory(p, "p", "a decision that is not a row of a matrix")
    table = as_table(p, "p")
    require_enough_items(settings, table.shape[1])
    return map_batch(
        partial(_decode_rows, settings), [table], 1, [Output(bool, table.shape[1:]), Output(float)]
    )


def _decode_rows(settings: DecodeSettings, p: Array) -> tuple[Array, Floats]:
    return decode_dense(probabilities(p, "p"), "samples", settings)


def decode_sparse(p: Any, average: str, settings: DecodeSettings) -> tuple[Any, Floats]:
    """`decode_dense` for a sparse matrix, at the cost of its stored entries."""
    groups = canonical_csr(p.T if average == "macro" else p, "p")
    groups = sparse.csr_array((probabilities(groups.data, "p"), groups.indices, groups.indptr), groups.shape)
    is_micro = average == "micro"
    if settings.min_labels:
        groups = with_stored_zeros(groups, np.arange(settings.min_labels))
    selected, f = decode_segments(
        groups.data, np.array([0, groups.nnz]) if is_micro else groups.indptr, settings
    )
    labels = sparse.csr_array((selected, groups.indices, groups.indptr), groups.shape, copy=True)
    labels.eliminate_zeros()
    return labels.T.tocsr() if average == "macro" else labels, f


def with_stored_zeros(matrix: Any, filling: Array) -> Any:
    """Store the columns `filling` in each row that has fewer positive entries than that."""
    entries, count = matrix.tocoo(), len(filling)
    short = np.flatnonzero(np.bincount(entries.row[entries.data > 0], minlength=matrix.shape[0]) < count)
    require_memory(40 * len(short) * count, f"min_labels={count}", "Lower it.")
    rows, columns = np.repeat(short, count), np.tile(filling, len(short))
    coordinates = np.append(entries.row, rows), np.append(entries.col, columns)
    return sparse.csr_array((np.append(entries.data, np.zeros(len(rows))), coordinates), matrix.shape)


def decode_segments(p: Floats, starts: Array, settings: DecodeSettings) -> tuple[Array, Floats]:
    labels, f = np.empty(len(p), bool), np.empty(len(starts) - 1)
    work = 30.0 * len(p) + 2000.0 * len(f)
    n_blocks = count_decision_blocks(len(f), work)
    given = checks.read_only(p), starts.astype(np.int64, copy=False)
    run_blocks(decode_groups, n_blocks, n_blocks, *given, settings, labels, f, work=work)
    return labels, f


def count_decision_blocks(n_decisions: int, work: float) -> int:
    return min(n_decisions, math.ceil(work / 2e6))
