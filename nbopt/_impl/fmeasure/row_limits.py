"""The largest expected macro or micro F, under limits on the labels of each row."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.checks import read_only
from nbopt._core.indicators import canonical_csr
from nbopt._core.memory import require_memory
from nbopt._core.progress import slices
from nbopt._impl.fmeasure import decisions
from nbopt._impl.fmeasure.decisions_kernels import TIE_FACTOR, DecodeSettings
from nbopt._impl.fmeasure.quadrature_kernels import expected_f_of_prefixes, quadrature_table
from nbopt._impl.fmeasure.row_limits_kernels import (
    ALL_FALSE,
    N_SUMMARY_ROWS,
    VALUE,
    Ascent,
    ascend,
    enter_rows,
    summarize,
)
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats


def decode_table(p: Any, average: str, settings: DecodeSettings) -> tuple[Any, Floats]:
    """Decode a dense or sparse matrix. Return labels of its shape, and the expected F of each decision."""
    decode_freely = decisions.decode_sparse if sparse.issparse(p) else decisions.decode_dense
    decisions.require_enough_items(settings, p.shape[1])
    if average == "samples":
        return decode_freely(p, average, settings)
    labels, f = decode_freely(p, average, settings._replace(min_labels=0, max_labels=2**62))
    if settings.min_labels == 0 and settings.max_labels >= p.shape[1]:
        return labels, f
    sizes = labels.sum(axis=1)
    if ((sizes >= settings.min_labels) & (sizes <= settings.max_labels)).all():
        return labels, f
    if sparse.issparse(p):
        p = _with_room(p, settings.min_labels)
        rows = Csr(p.indptr.astype(np.int64), p.indices.astype(np.int64), read_only(p.data))
        selected = labels[p.tocoo().coords]
    else:
        require_memory(
            30 * p.size, "Decoding under limits", "Pass each row's largest entries, as a sparse p."
        )
        columns = np.tile(np.arange(p.shape[1]), len(p))
        rows, selected = (
            Csr(np.arange(len(p) + 1) * p.shape[1], columns, read_only(p.ravel())),
            labels.flatten(),
        )
    if average == "micro":
        selected, f = _best_for_micro(rows, settings)
    else:
        _ascend_for_macro(rows, selected, f, settings)
    if not sparse.issparse(p):
        return selected.reshape(p.shape), f
    labels = sparse.csr_array((selected, p.indices, p.indptr), p.shape, copy=True)
    labels.eliminate_zeros()
    return labels, f


def _with_room(p: Any, min_labels: int) -> Any:
    """Give short rows stored zeros in the least likely labels, whose F has the least to lose."""
    p = canonical_csr(p, "p").astype(np.float64, copy=False)
    if min_labels == 0:
        return p
    return decisions.with_stored_zeros(p, np.argsort(p.sum(axis=0), kind="stable")[:min_labels])


def _best_for_micro(p: Csr, settings: DecodeSettings) -> tuple[Array, Floats]:
    """Exact: the best set of any size has each row's first labels, and the likeliest of those allowed."""
    selected = _likeliest(p, settings.min_labels)
    allowed = _likeliest(p, settings.max_labels)
    optional = np.flatnonzero(allowed & ~selected)
    optional = optional[np.argsort(-p.values[optional], kind="stable")]
    ordered = np.concatenate([p.values[selected], p.values[optional], p.values[~allowed]])
    n_forced = int(np.count_nonzero(selected))
    f = expected_f_of_prefixes(ordered, n_forced + len(optional), settings.beta, settings.zero_division)
    n_optional = np.argmax(f[n_forced:] * TIE_FACTOR >= f[n_forced:].max())
    selected[optional[:n_optional]] = True
    return selected, f[[n_forced + n_optional]]


def _likeliest(p: Csr, count: int) -> Array:
    lengths = np.diff(p.starts)
    is_short = np.repeat(lengths <= count, lengths)
    if count == 0 or is_short.all():
        return is_short
    return is_short | decisions.decode_segments(p.values, p.starts, DecodeSettings(1.0, 0.0, count, count))[0]


def _ascend_for_macro(p: Csr, selected: Array, f: Floats, settings: DecodeSettings) -> None:
    """Go from the optimum without limits to a local one within them, in `selected` and `f`."""
    counts, n_rows = np.bincount(p.columns), len(p.starts) - 1
    present = np.flatnonzero(counts)
    if len(present) < len(counts):
        p = p._replace(columns=np.searchsorted(present, p.columns))
    nodes = quadrature_table(int(counts.max()), settings.beta)
    shape = len(present), nodes.shape[1]
    require_memory(24 * shape[0] * shape[1], "Decoding under limits", "Drop the least likely labels.")
    sizes, summary = np.zeros(len(present), np.int64), np.zeros((N_SUMMARY_ROWS, len(present)))
    summary[ALL_FALSE] = 1
    ascent = Ascent(nodes, np.ones(shape), np.zeros(shape), np.empty(shape), sizes, summary)
    step = max(10**5 * n_rows // len(p.values), 1)
    for first, last in slices(n_rows, first=step):
        enter_rows(ascent, p, selected, first, last)
    summarize(ascent, 0, len(present), settings.zero_division)
    while sum(ascend(ascent, p, selected, *rows, settings) for rows in slices(n_rows, first=step)):
        pass
    f[present] = summary[VALUE].clip(0, 1)
