"""Online regression at the cost of a row's entries: recursive least squares with a diagonal covariance.

Each input has a weight for each label, and one variance v that the labels share. With ``c = 1 + sum(v x^2)``,
a row x with the residual r adds ``v x r / c`` to an input's weights and takes ``(v x)^2 / c`` from its
variance, as in the diagonal form of AROW (Crammer, Kulesza and Dredze, NIPS 2009). Two things are added.

- Without a projection, a score beyond its target has no residual. That is the squared hinge loss, whose
  minimizer for targets of -1 and 1 is still ``2 p - 1``.
- Inputs that were seen only a few times have shrunken weights. So the features' part of each score is
  multiplied by one `amplitude`, the least-squares fit to recent rows from before they were learned.

An input is faded when it is next met, by the rows that have passed since.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES, load, multiply_add, prefetch, spread, store, times
from nbopt._impl.csdpp.costs_kernels import weighted_targets
from nbopt._impl.csdpp.pca_kernels import (
    BASIS_CORRECTION,
    NAIVE,
    Basis,
    new_pca_workspace,
    project,
    update_basis,
)
from nbopt._impl.csdpp.product_kernels import TILE_COLUMNS, add_rows, clear, matvec, set_scaled
from nbopt._impl.csdpp.rows_kernels import row_of
from nbopt._numeric.csr import Csr
from nbopt._numeric.random_streams import mix
from nbopt._types import Array, Floats, Indices

# The columns of `DiagonalRidge.history`, and the entries of `DiagonalRidge.totals`.
VARIANCE, LAST_ROW = range(2)
_ROWS, _LOG_LENGTHS, _CROSS, _SQUARE, _LARGEST_TARGET, N_TOTALS = range(6)
# The amplitude is fitted to about the last 500 rows.
_AMPLITUDE_DECAY = 0.998
# The constant is in every row, so its variance is far below the features' and it would be the last to follow
# a drift. It forgets this many times faster.
CONSTANT_FADING = 16.0


class DiagonalRidge(NamedTuple):
    """The inputs that have been seen, in the first ``n_slots[0]`` rows of `weights` and `history`.

    Slot 0 is the constant's. `lookup` is a hash table of ``[column + 1, slot]`` with linear probing, and at
    most half full. A variance is a share of the prior one, which is ``1 / l2``, or follows the rows' length
    if `is_adaptive`. `fading` is one over the half-life.
    """

    weights: Floats
    history: Floats
    lookup: Indices
    n_slots: Indices
    totals: Floats
    n_features: int
    fit_intercept: bool
    l2: float
    is_adaptive: bool
    fading: float


class DiagonalWorkspace(NamedTuple):
    """Scratch space. The first four have an item for each entry of a row, and `slots` is 0 if it is new."""

    slots: Indices
    factors: Floats
    variances: Floats
    shrinkages: Floats
    sums: Floats
    raw: Floats
    target: Floats
    code: Floats
    identity: Indices


@jit.methods
class DiagonalLearner(NamedTuple):
    """`Learner` for the diagonal solver."""

    ridge: DiagonalRidge
    basis: Basis | None
    label_order: Indices
    n_rows: Indices

    def has_room(self, rows: Csr) -> bool:
        return len(unseen_columns(self.ridge, rows)) <= len(self.ridge.weights) - self.ridge.n_slots[0]

    def score(self, rows: Csr, out: Floats) -> None:
        score_rows(self, rows, out)

    def learn(self, cost: Any, rows: Csr, truth: Array, scores: Floats) -> int:
        return learn_rows(self, cost, rows, truth, new_pca_scratch(self, self.basis), scores)


@jit.inline
def _position(lookup: Indices, column: int) -> int:
    """The row of the hash table that holds a column, or else the empty one where it belongs."""
    at = np.int64(mix(np.uint64(column)) >> np.uint64(1)) & (len(lookup) - 1)
    while lookup[at, 0] != column + 1 and lookup[at, 0] != 0:
        at = (at + 1) & (len(lookup) - 1)
    return at  # type: ignore[return-value]


@jit
def fill_lookup(lookup: Indices, columns: Indices) -> None:
    """Enter the columns of slots 1, 2 and so on into an empty hash table."""
    for i in range(len(columns)):
        at = _position(lookup, columns[i])
        lookup[at, 0], lookup[at, 1] = columns[i] + 1, i + 1


@jit
def unseen_columns(ridge: DiagonalRidge, rows: Csr) -> Indices:
    """The column of each entry that has no slot yet."""
    found, count = np.empty(rows.starts[-1], np.int64), 0
    for e in range(len(found)):
        column = found[count] = rows.columns[e]
        count += column < ridge.n_features and ridge.lookup[_position(ridge.lookup, column), 0] == 0
    return found[:count]


@jit.inline
def amplitude(ridge: DiagonalRidge) -> float:
    totals = ridge.totals
    prior = totals[_LARGEST_TARGET] + 1e-300  # as if one label of one row had asked for 1
    return min(max((totals[_CROSS] + prior) / (totals[_SQUARE] + prior), 0.25), 64.0)


@jit.inline
def faded(variance: Any, half_lives: Any) -> tuple[Any, Any]:
    """An input's variance, and the factor on its weights, once its rows' share of the precision has faded."""
    kept = 0.5**half_lives
    precision = variance + kept * (1 - variance)
    return variance / precision, kept / precision


@jit.helper
def _new_workspace(learner: DiagonalLearner, basis: Basis | None, rows: Csr) -> DiagonalWorkspace:
    longest, width = 0, (len(learner.label_order) + TILE_COLUMNS - 1) // TILE_COLUMNS * TILE_COLUMNS
    for i in range(len(rows.starts) - 1):
        stay_rolled()
        longest = max(longest, rows.starts[i + 1] - rows.starts[i])
    identity = _identity(0 if basis is None else len(basis.eigenvalues))
    by_entry, by_label = np.empty((3, longest)), np.empty((3, width))
    clear(by_label)
    slots, code = np.empty(longest, np.int64), np.empty(len(identity))
    return DiagonalWorkspace(
        slots, by_entry[0], by_entry[1], by_entry[2], by_label[0], by_label[1], by_label[2], code, identity
    )


@jit.helper
def _identity(n: int) -> Indices:
    identity = np.empty(n, np.int64)
    for i in range(n):
        stay_rolled()
        identity[i] = i
    return identity


@jit
def new_pca_scratch(learner: DiagonalLearner, basis: Basis | None) -> Any:
    if basis is None:
        return None
    n = len(basis.eigenvalues)
    return new_pca_workspace(n, basis.directions.shape[1], basis.code_weights.shape, _identity(n))


@jit
def score_rows(learner: DiagonalLearner, rows: Csr, out: Floats) -> None:
    workspace = _new_workspace(learner, learner.basis, rows)
    for i in range(len(out)):
        _score_row(learner, learner.basis, rows, i, workspace, out[i])


@jit.generic
def learn_rows(
    learner: DiagonalLearner, cost: Any, rows: Csr, truth: Array, pca_workspace: Any, scores: Floats
) -> int:
    """As `stream_kernels.learn_rows`. The rows' new columns must fit in the free slots."""
    workspace = _new_workspace(learner, learner.basis, rows)
    learner, cost, rows, truth = borrowed(learner), borrowed(cost), borrowed(rows), borrowed(truth)
    for i in range(len(scores)):
        _score_row(learner, learner.basis, rows, i, workspace, scores[i])
        if not weighted_targets(cost, scores[i], truth[i], learner.label_order, workspace.target):
            return i
        _learn_row(learner, learner.basis, rows, i, workspace, pca_workspace)
    return len(scores)


@jit.stored_helper
def _score_row(
    learner: DiagonalLearner,
    basis: Basis | None,
    rows: Csr,
    i: int,
    workspace: DiagonalWorkspace,
    out: Floats,
) -> None:
    """Score a row. The workspace keeps what was looked up, the features' `sums`, and the `raw` scores."""
    ridge, (values, columns), slots = learner.ridge, row_of(rows, i), workspace.slots
    n_features, width = len(values) - ridge.fit_intercept, ridge.weights.shape[1]
    for e in range(len(values)):
        stay_rolled()
        slots[e] = ridge.lookup[_position(ridge.lookup, columns[e]), 1]
        prefetch(ridge.weights, slots[e] * width)
    for e in range(len(values)):
        stay_rolled()
        variance, shrinkage = ridge.history[slots[e], VARIANCE], 1.0
        if slots[e] == 0 and e < n_features:
            variance, shrinkage = 1.0, 0.0
        elif ridge.fading:
            age = learner.n_rows[0] - ridge.history[slots[e], LAST_ROW]
            variance, shrinkage = faded(
                variance, age * ridge.fading * (1.0 if e < n_features else CONSTANT_FADING)
            )
        workspace.variances[e], workspace.shrinkages[e] = variance, shrinkage
        workspace.factors[e] = values[e] * shrinkage
    sums, raw = workspace.sums[:width], workspace.raw
    clear(sums)
    add_rows(workspace.factors[:n_features], slots, ridge.weights, variable(0), sums)
    clear(raw)
    set_scaled(amplitude(ridge), sums, raw)
    add_rows(
        workspace.factors[n_features : len(values)],
        slots[n_features:],
        ridge.weights,
        variable(0),
        raw[:width],
    )
    if basis is not None:
        code = workspace.code
        if basis.variant == NAIVE:
            for m in range(len(code)):
                stay_rolled()
                code[m] = raw[m]
        else:
            matvec(basis.directions, raw, code)
        raw = workspace.target
        project(basis, code, workspace.identity, raw)
    for k in range(len(out)):
        stay_rolled()
        out[k] = raw[k]


@jit.stored_helper
def _learn_row(
    learner: DiagonalLearner,
    basis: Basis | None,
    rows: Csr,
    i: int,
    workspace: DiagonalWorkspace,
    pca_workspace: Any,
) -> None:
    """Learn ``workspace.target`` for the row that was just scored."""
    ridge, (values, columns), target = learner.ridge, row_of(rows, i), workspace.target
    learner.n_rows[0] += 1
    if basis is not None:
        update_basis(basis, target, learner.n_rows[0], ridge.fading, pca_workspace)
        if basis.variant != BASIS_CORRECTION:
            _encode_target(basis, workspace)
    _set_residuals(ridge, workspace, len(learner.label_order), basis is None)
    n_features, width = len(values) - ridge.fit_intercept, ridge.weights.shape[1]
    prior, innovation = _prior_variance(ridge, values[:n_features]), 1.0
    for e in range(len(values)):
        stay_rolled()
        workspace.factors[e] = (
            values[e] * workspace.variances[e] * (prior if e < n_features else 1 / ridge.l2)
        )
        innovation = multiply_add(values[e], workspace.factors[e], innovation)
    for e in range(len(values)):
        slot = workspace.slots[e]
        if slot == 0 and e < n_features:
            slot, at = ridge.n_slots[0], _position(ridge.lookup, columns[e])
            ridge.lookup[at, 0], ridge.lookup[at, 1] = columns[e] + 1, slot
            ridge.n_slots[0] += 1
        others = max(multiply_add(-values[e], workspace.factors[e], innovation), 1.0)
        ridge.history[slot, VARIANCE] = max(workspace.variances[e] * others / innovation, 1e-100)
        ridge.history[slot, LAST_ROW] = learner.n_rows[0] - 1
        gain, shrinkage = spread(workspace.factors[e] / innovation), spread(workspace.shrinkages[e])
        for k in range(0, width, LANES):
            stay_rolled()
            kept = times(shrinkage, load(ridge.weights, slot * width + k))
            store(ridge.weights, slot * width + k, multiply_add(gain, load(target, k), kept))


@jit.helper
def _encode_target(basis: Basis, workspace: DiagonalWorkspace) -> None:
    """Keep only the target's part in the basis: in label space, or as a code for the naive variant.

    Rotating every input's weights would cost more than the row's entries, and in label space none need it.
    """
    matvec(basis.directions, workspace.target, workspace.code)
    project(basis, workspace.code, workspace.identity, workspace.target)
    if basis.variant == NAIVE:
        for k in range(len(workspace.target)):
            stay_rolled()
            workspace.target[k] = workspace.code[k] if k < len(workspace.code) else 0.0


@jit.strict
def _set_residuals(ridge: DiagonalRidge, workspace: DiagonalWorkspace, n_labels: int, hinged: bool) -> None:
    """Replace the target by the residual of the weights without the amplitude, and refit the amplitude."""
    totals, scale, cross, square, largest = ridge.totals, amplitude(ridge), 0.0, 0.0, 0.0
    for k in range(n_labels):
        stay_rolled()
        target, features, score = workspace.target[k], workspace.sums[k], workspace.raw[k]
        wanted = target - (score - scale * features)
        counted = 0.0 if hinged and target * score >= target * target else features
        cross, square, largest = (
            cross + counted * wanted,
            square + counted * counted,
            max(largest, target * target),
        )
        workspace.target[k] = 0.0 if hinged and target * (wanted - features) <= 0 else wanted - features
    decay = min(_AMPLITUDE_DECAY, 0.5**ridge.fading)
    totals[_CROSS], totals[_SQUARE] = decay * totals[_CROSS] + cross, decay * totals[_SQUARE] + square
    totals[_LARGEST_TARGET] = max(totals[_LARGEST_TARGET], largest)


@jit.strict
def _prior_variance(ridge: DiagonalRidge, values: Floats) -> float:
    """``1 / l2``, or one over the typical squared length of the rows, with this one.

    Both the mean over a row's squares and that over the rows are geometric, so that a few large columns or
    long rows do not move it.
    """
    totals = ridge.totals
    if not ridge.is_adaptive or len(values) == 0:
        return 1 / ridge.l2
    logs, decay = 0.0, 0.5**ridge.fading
    for e in range(len(values)):
        stay_rolled()
        logs += math.log(abs(values[e]))
    totals[_ROWS] = decay * totals[_ROWS] + 1
    totals[_LOG_LENGTHS] = decay * totals[_LOG_LENGTHS] + math.log(len(values)) + 2 * logs / len(values)
    return math.exp(min(-totals[_LOG_LENGTHS] / totals[_ROWS], 200.0))
