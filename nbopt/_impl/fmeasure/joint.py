"""The driver of the general F-measure maximizer, which turns weighted label sets into CSR arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.indicators import canonical_csr
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._core.threads import run_blocks
from nbopt._impl.fmeasure.decisions import count_decision_blocks, require_enough_items
from nbopt._impl.fmeasure.decisions_kernels import DecodeSettings
from nbopt._impl.fmeasure.joint_kernels import WeightedLabelSets, decode_samples
from nbopt._types import Array, Floats


def weighted_sets(given: Any, shape: tuple[int, ...], sets: Axis) -> tuple[Floats, Array, Array, bool]:
    """Return the CSR parts of a row of weights for each decision, and whether there is a batch of them.

    `shape` is that of the label sets, without the axis of the labels.
    """
    n_sets, stacked = shape[-1], len(shape) == 2
    if not (given is None or isinstance(given, Mapping) or sparse.issparse(given)):
        ndim = checks.numeric_array(given, "sample_weight").ndim
    else:
        ndim = getattr(given, "ndim", 1)
    if ndim < 2:
        n_decisions = shape[0] if stacked else 1
        weights = np.tile(checks.sample_weights(sets.align(given, "sample_weight"), n_sets), n_decisions)
        return weights, np.arange(len(weights)), np.arange(n_decisions + 1) * n_sets, stacked
    table = _weight_table(sets.align(given, "sample_weight", axis=1), n_sets)
    if not stacked:
        return table.data, table.indices, table.indptr, True
    if table.shape != shape:
        raise ValueError(f"sample_weight must have shape {shape}; got {table.shape}")
    offsets = np.repeat(np.arange(shape[0]) * n_sets, np.diff(table.indptr))
    return table.data, table.indices + offsets, table.indptr, True


def _weight_table(given: Any, n_sets: int) -> Any:
    if sparse.issparse(given):
        weights = canonical_csr(given, "sample_weight")
    else:
        weights = sparse.csr_array(checks.real_array(given, "sample_weight", shape=(None, n_sets)))
    if weights.shape[1] != n_sets:
        raise ValueError(f"sample_weight must have a column for each of {n_sets} sets; got {weights.shape}")
    values = checks.real_array(weights.data, "sample_weight", allow_empty=True)
    if values.size and values.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {values.min():g}")
    weights = sparse.csr_array((values, weights.indices, weights.indptr), weights.shape, copy=True)
    weights.eliminate_zeros()
    if not (counts := np.diff(weights.indptr)).all():
        raise ValueError(f"sample_weight is all zero in row {counts.argmin()}")
    return weights


def decode_sets(
    sets: Any, weights: Floats, members: Array, starts: Array, settings: DecodeSettings
) -> tuple[Array, Floats]:
    """Make a decision for each CSR row of weights over the rows of `sets`."""
    n_decisions, n_labels = len(starts) - 1, sets.shape[1]
    require_enough_items(settings, n_labels)
    if sparse.issparse(sets):
        columns, set_starts = sets.indices, sets.indptr
    else:
        flat_indices = np.flatnonzero(sets)
        columns = flat_indices % max(n_labels, 1)
        set_starts = np.searchsorted(flat_indices, np.arange(len(sets) + 1) * n_labels)
    sizes = np.diff(set_starts)
    tables = 16 * np.count_nonzero(np.bincount(sizes)) * min(n_labels, len(columns))
    require_memory(
        (n_decisions + 32) * n_labels + tables, "Decoding label_sets", "Pass fewer decisions or labels."
    )
    labels, f = np.zeros((n_decisions, n_labels), bool), np.empty(n_decisions)
    columns, set_starts, members, starts = (
        checks.read_only(np.ascontiguousarray(part, np.int64))
        for part in (columns, set_starts, members, starts)
    )
    samples = WeightedLabelSets(columns, set_starts, checks.read_only(weights), members, starts)
    work = 100.0 * len(members) * (1 + sizes.mean()) + 1e4 * n_decisions
    n_blocks = count_decision_blocks(n_decisions, work)
    run_blocks(decode_samples, n_blocks, n_blocks, samples, settings, labels, f, work=work)
    return labels, f
