"""The diagonal solver's arrays, which grow with the columns that it has seen."""

from typing import Any

import numpy as np

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._core.memory import memory_size, require_memory
from nbopt._impl.csdpp.diagonal_kernels import (
    CONSTANT_FADING,
    LAST_ROW,
    N_TOTALS,
    VARIANCE,
    DiagonalLearner,
    DiagonalRidge,
    amplitude,
    faded,
    fill_lookup,
    unseen_columns,
)
from nbopt._impl.csdpp.rows import n_entries, pack, row_slices
from nbopt._types import Floats, Indices


def new_diagonal_ridge(n_features: int, n_labels: int, settings: Any) -> DiagonalRidge:
    return DiagonalRidge(
        aligned_zeros(1, padded(n_labels)),
        np.array([[1.0, 0.0]]),
        np.zeros((2, 2), np.int64),
        np.ones(1, np.int64),
        np.zeros(N_TOTALS),
        n_features,
        settings.fit_intercept,
        settings.l2,
        settings.is_adaptive,
        settings.fading,
    )


def with_room_for(learner: DiagonalLearner, X: Any, memory_limit: float) -> DiagonalLearner:
    """Return a learner that has a free slot for each new column of X, which may be the same one."""
    ridge = learner.ridge
    capacity, n_slots = len(ridge.weights), int(ridge.n_slots[0])
    if min(n_slots + n_entries(X), ridge.n_features + 1) <= capacity:
        return learner
    n_labels, most = len(learner.label_order), _most_slots(ridge, memory_limit)
    needed = min(n_slots + n_entries(X), ridge.n_features + 1)
    if needed > most or needed * _slot_bytes(ridge) > 2**24:  # below that, counting costs more than it saves
        needed = n_slots + _count_unseen(ridge, X)
    if needed <= capacity:
        return learner
    what, advice = f"{needed - 1:,} seen features and {n_labels:,} labels", "Hash into fewer features."
    require_model_memory(needed * _slot_bytes(ridge), what, memory_limit, advice)
    return _grown(learner, max(needed, min(2 * capacity, most)))


def require_model_memory(n_bytes: int, what: str, limit: float, advice: str) -> None:
    require_memory(n_bytes, f"A model of {what}", advice)
    if n_bytes > limit * 1e9:
        raise ValueError(
            f"A model of {what} needs {n_bytes / 1e9:,.3g} GB of memory, which is above "
            f"memory_limit={limit:g}. {advice} Or raise memory_limit."
        )


def with_all_room(learner: DiagonalLearner, memory_limit: float) -> DiagonalLearner:
    """A learner for compiled code, which cannot grow one. The system gives a page only when it is written."""
    most = _most_slots(learner.ridge, min(memory_limit, memory_size() / 2e9))
    return learner if most <= len(learner.ridge.weights) else _grown(learner, most)


def without_room(learner: DiagonalLearner) -> DiagonalLearner:
    """The learner as files hold it. It shares the weights."""
    return _resized(learner, int(learner.ridge.n_slots[0]))


def _slot_bytes(ridge: DiagonalRidge) -> int:
    return 8 * ridge.weights.shape[1] + 80


def _most_slots(ridge: DiagonalRidge, memory_limit: float) -> int:
    return int(min(ridge.n_features + 1, memory_limit * 1e9 / _slot_bytes(ridge)))


def _count_unseen(ridge: DiagonalRidge, X: Any) -> int:
    found, size, n_distinct = [np.empty(0, np.int64)], 0, 0
    for part in row_slices(X, 1, 0):
        found.append(unseen_columns(ridge, pack(X, part, False)))
        size += len(found[-1])
        if size > 2 * n_distinct + 2**22 or part.stop == X.shape[0]:
            columns = np.sort(np.concatenate(found))
            found = [columns[np.diff(columns, prepend=-1) > 0]]
            size = n_distinct = len(found[0])
    return n_distinct


def _grown(learner: DiagonalLearner, capacity: int) -> DiagonalLearner:
    """A state that a user still holds keeps its own counters, so it cannot index past its shorter arrays."""
    ridge = learner.ridge._replace(n_slots=learner.ridge.n_slots.copy(), totals=learner.ridge.totals.copy())
    return _resized(learner._replace(ridge=ridge, n_rows=learner.n_rows.copy()), capacity)


def _resized(learner: DiagonalLearner, capacity: int) -> DiagonalLearner:
    ridge, n_slots = learner.ridge, int(learner.ridge.n_slots[0])
    weights, history = ridge.weights[:n_slots], ridge.history[:n_slots]
    if capacity > n_slots:
        weights, history = aligned_zeros(capacity, weights.shape[1]), np.zeros((capacity, 2))
        weights[:n_slots], history[:n_slots] = ridge.weights[:n_slots], ridge.history[:n_slots]
    lookup = np.zeros((1 << (2 * capacity - 1).bit_length(), 2), np.int64)
    fill_lookup(lookup, seen_columns(ridge))
    return learner._replace(ridge=ridge._replace(weights=weights, history=history, lookup=lookup))


def seen_columns(ridge: DiagonalRidge) -> Indices:
    """The columns of slots 1, 2 and so on."""
    columns, entries = (
        np.empty(ridge.n_slots[0] - 1, np.int64),
        ridge.lookup[np.flatnonzero(ridge.lookup[:, 0])],
    )
    columns[entries[:, 1] - 1] = entries[:, 0] - 1
    return columns


def slot_weights(learner: DiagonalLearner, slots: slice) -> Floats:
    """What the constant's slot, or the features' slots, add to the raw scores, for an input of 1."""
    ridge = learner.ridge
    history, is_constant = ridge.history[slots], slots.start == 0
    half_lives = (learner.n_rows[0] - history[:, LAST_ROW]) * ridge.fading
    factors = faded(history[:, VARIANCE], half_lives * (CONSTANT_FADING if is_constant else 1))[1]
    factors *= 1 if is_constant else amplitude(ridge)
    return factors[:, None] * ridge.weights[slots, : len(learner.label_order)]
