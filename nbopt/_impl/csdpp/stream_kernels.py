"""Predicting and learning rows in turn, by exact ridge.

Only the short outer loop sees the cost, so a user's cost compiles that and loads the rest from disk. The
basis is passed beside the learner that holds it, since Numba drops the code for an argument that is None.
"""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.csdpp.costs_kernels import weighted_targets
from nbopt._impl.csdpp.pca_kernels import (
    BASIS_CORRECTION,
    Basis,
    new_pca_workspace,
    project,
    regress_on_code,
    update_basis,
)
from nbopt._impl.csdpp.penalty_kernels import fade_penalties, record_row, renew_penalty
from nbopt._impl.csdpp.product_kernels import (
    TILE_COLUMNS,
    add_rows,
    axpy,
    clear,
    matvec,
    set_scaled,
    sparse_dot,
)
from nbopt._impl.csdpp.ridge_kernels import (
    OnlineRidge,
    add_pending_updates,
    apply_pending_updates,
    multiply_panel,
    rank_one_update,
)
from nbopt._impl.csdpp.rows_kernels import row_of
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices


@jit.methods
class Learner(NamedTuple):
    """What learning updates. Labels are weighted in `label_order`, and ``n_rows[0]`` counts the rows."""

    ridge: OnlineRidge
    basis: Basis | None
    label_order: Indices
    n_rows: Indices

    def has_room(self, rows: Csr) -> bool:
        return True

    def score(self, rows: Csr, out: Floats) -> None:
        score_rows(self, rows, out)

    def learn(self, cost: Any, rows: Csr, truth: Array, scores: Floats) -> int:
        return learn_rows(self, cost, rows, truth, new_workspace(self, self.basis, len(scores)), scores)


class ScoreWorkspace(NamedTuple):
    """Scratch space for a row's scores."""

    gain_products: Floats
    code: Floats
    scores: Floats
    identity: Indices


class Workspace(NamedTuple):
    """Scratch space. `products` caches ``x @ table`` for the rows ``cached_rows[0]:cached_rows[1]``."""

    scoring: ScoreWorkspace
    basis: Any  # a PCAWorkspace, or None without a basis
    panel: Floats
    products: Floats
    cached_rows: Indices
    target: Floats


@jit.helper
def _new_score_workspace(learner: Learner, basis: Basis | None) -> ScoreWorkspace:
    block, width = (
        len(learner.ridge.pending),
        (len(learner.label_order) + TILE_COLUMNS - 1) // TILE_COLUMNS * TILE_COLUMNS,
    )
    n_directions = 0 if basis is None else len(basis.eigenvalues)
    identity = np.empty(max(block, n_directions), np.int64)
    for i in range(len(identity)):
        stay_rolled()
        identity[i] = i
    return ScoreWorkspace(np.empty(block), np.empty(n_directions), np.empty(width), identity)


@jit
def new_workspace(learner: Learner, basis: Basis | None, n_rows: int) -> Workspace:
    scoring, (n_inputs, width) = _new_score_workspace(learner, basis), learner.ridge.table.shape
    n_panel, target = min(n_rows, len(scoring.gain_products)), np.empty(len(scoring.scores))
    clear(target)
    if basis is None:
        pca_workspace = None
    else:
        pca_workspace = new_pca_workspace(
            len(scoring.code), len(target), basis.code_weights.shape, scoring.identity
        )
    panel, products = np.empty((n_panel, n_inputs)), np.empty((n_panel, width))
    return Workspace(scoring, pca_workspace, panel, products, np.empty(2, np.int64), target)


@jit
def score_rows(learner: Learner, rows: Csr, out: Floats) -> None:
    """Score rows, to the same bits as `learn_rows` would before learning them."""
    _score_each(learner, rows, _new_score_workspace(learner, learner.basis), out)


@jit.stored_helper
def _score_each(learner: Learner, rows: Csr, scoring: ScoreWorkspace, out: Floats) -> None:
    ridge, n_inputs = learner.ridge, len(learner.ridge.table)
    n_pending, raw = learner.n_rows[0] % len(ridge.pending), scoring.scores
    for i in range(len(out)):
        values, columns = row_of(rows, i)
        if ridge.table.shape[1] > n_inputs:
            clear(raw)
            add_rows(values, columns, ridge.table, n_inputs, raw)
            add_pending_updates(
                ridge, n_pending, values, columns, scoring.gain_products, scoring.identity, raw
            )
        _decode_scores(learner.basis, values, columns, raw, scoring, out[i])


@jit.helper
def _decode_scores(
    basis: Basis | None, values: Floats, columns: Indices, raw: Floats, scoring: ScoreWorkspace, out: Floats
) -> None:
    """Set `out` to the labels' scores ``P.T @ code``, and leave the predicted code in `scoring`.

    The code is ``P @ raw`` under basis correction, and ``code_weights @ x`` otherwise. Without a basis, the
    scores are `raw` itself.
    """
    if basis is not None:
        code = scoring.code
        if basis.variant == BASIS_CORRECTION:
            matvec(basis.directions, raw, code)
        else:
            for m in range(len(code)):
                code[m] = sparse_dot(values, columns, basis.code_weights[m])
        raw = scoring.scores
        project(basis, code, scoring.identity, raw)
    for k in range(len(out)):
        stay_rolled()
        out[k] = raw[k]


@jit.generic
def learn_rows(
    learner: Learner, cost: Any, rows: Csr, truth: Array, workspace: Workspace, scores: Floats
) -> int:
    """Run the loop of Chu, Huang and Lin (2019): score each row, weight its labels, and learn it.

    Return the number of rows that were learned, which is short of all only if a cost was not finite.
    """
    learner, cost, workspace = borrowed(learner), borrowed(cost), borrowed(workspace)
    rows, truth, scores = borrowed(rows), borrowed(truth), borrowed(scores)
    for i in range(len(scores)):
        score_next(learner, rows, i, workspace, scores[i])
        if not weighted_targets(cost, scores[i], truth[i], learner.label_order, workspace.target):
            return i
        learn_next(learner, learner.basis, rows, i, workspace)
    return len(scores)


@jit.stored_helper
def score_next(learner: Learner, rows: Csr, i: int, workspace: Workspace, out: Floats) -> None:
    """Score row `i`, which is the first or follows the one last learned."""
    ridge, scoring, cached_rows = learner.ridge, workspace.scoring, workspace.cached_rows
    n_pending = learner.n_rows[0] % len(ridge.pending)
    if i == 0 or i == cached_rows[1]:
        max_rows = min(len(rows.starts) - 1 - i, len(ridge.pending) - n_pending)
        cached_rows[0], cached_rows[1] = (
            i,
            i + multiply_panel(ridge, rows, i, max_rows, workspace.panel, workspace.products),
        )
    product, (values, columns) = workspace.products[i - cached_rows[0]], row_of(rows, i)
    add_pending_updates(ridge, n_pending, values, columns, scoring.gain_products, scoring.identity, product)
    _decode_scores(learner.basis, values, columns, product[len(ridge.table) :], scoring, out)


@jit.stored_helper
def learn_next(learner: Learner, basis: Basis | None, rows: Csr, i: int, workspace: Workspace) -> None:
    """Learn ``workspace.target`` for the row that was just scored."""
    ridge, product, (values, columns) = (
        learner.ridge,
        workspace.products[i - workspace.cached_rows[0]],
        row_of(rows, i),
    )
    n_pending = learner.n_rows[0] % len(ridge.pending)
    weight = 2.0 ** ((n_pending + 1) * ridge.fading)
    scale = rank_one_update(ridge, n_pending, product, sparse_dot(values, columns, product), weight)
    axpy(scale, workspace.target, ridge.pending[n_pending, len(ridge.table) :])
    if ridge.penalties.is_adaptive:
        record_row(ridge.penalties, values, columns)
    learner.n_rows[0] += 1
    if basis is not None:
        previous_dropped = basis.dropped[0]
        update_basis(basis, workspace.target, learner.n_rows[0], ridge.fading, workspace.basis)
        if basis.variant != BASIS_CORRECTION:
            regress_on_code(
                basis,
                previous_dropped,
                workspace.scoring.code,
                workspace.target,
                scale * scale,
                product,
                workspace.basis,
            )
    if n_pending + 1 == len(ridge.pending):
        _end_block(ridge, basis, learner.n_rows[0], product, workspace.scoring.identity)


@jit.helper
def _end_block(
    ridge: OnlineRidge, basis: Basis | None, n_rows: int, product: Floats, identity: Indices
) -> None:
    """Apply the block's updates, fade the past, and change the penalties that are due."""
    block, n_inputs, n_pending = len(ridge.pending), len(ridge.table), variable(0)
    apply_pending_updates(ridge, block)
    if ridge.fading:
        growth = 2.0 ** (block * ridge.fading)
        fade_penalties(ridge.penalties, 1 / growth)
        for j in range(n_inputs):
            stay_rolled()
            set_scaled(growth, ridge.table[j, :n_inputs], ridge.table[j])
    n_penalties = ridge.penalties.table.shape[1]
    for j in range(n_penalties):
        change = renew_penalty(ridge.penalties, j, n_rows - block, n_rows, ridge.fading)
        if change:
            set_scaled(1.0, ridge.table[j], product)
            add_rows(ridge.gains[j, :n_pending], identity, ridge.pending, variable(0), product)
            scale = rank_one_update(ridge, n_pending, product, product[j], change)
            n_pending += 1
            if basis is not None:
                for m in range(len(basis.code_weights)):
                    stay_rolled()
                    axpy(-scale * abs(scale) * basis.code_weights[m, j], product, basis.code_weights[m])
        if n_pending == block or (n_pending and j == n_penalties - 1):
            apply_pending_updates(ridge, n_pending)
            n_pending = 0
