"""Predicting and learning rows in turn.

Only the short outer loop sees the cost, so a user's cost compiles that and loads the rest from disk. The
basis is passed beside the learner that holds it, since Numba drops the code for an argument that is None.
"""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.csdpp.costs_kernels import weigh
from nbopt._impl.csdpp.pca_kernels import CORRECTION, Basis, move, new_basis_space, regress_on_code
from nbopt._impl.csdpp.product_kernels import TILE, add_rows, clear, project, sparse_dot
from nbopt._impl.csdpp.ridge_kernels import Ridge, add_row, add_waiting, multiply_panel
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices


class Learner(NamedTuple):
    """`order` is that in which labels are weighted, and ``n_rows[0]`` counts the rows learned."""

    ridge: Ridge
    basis: Basis | None
    order: Indices
    n_rows: Indices


class Reading(NamedTuple):
    """Scratch space for a row's scores."""

    overlaps: Floats
    code: Floats
    scores: Floats
    ordinals: Indices


class Workspace(NamedTuple):
    """`products` holds those of the rows from ``ready[0]`` to ``ready[1]`` with the ridge's table."""

    reading: Reading
    basis: Any  # a BasisSpace, or None without a basis
    panel: Floats
    products: Floats
    ready: Indices
    target: Floats


@jit.helper
def _new_reading(learner: Learner, basis: Basis | None) -> Reading:
    block, width = len(learner.ridge.waiting), (len(learner.order) + TILE - 1) // TILE * TILE
    n_directions = 0 if basis is None else len(basis.spectrum)
    ordinals = np.empty(max(block, n_directions), np.int64)
    for i in range(len(ordinals)):
        stay_rolled()
        ordinals[i] = i
    return Reading(np.empty(block), np.empty(n_directions), np.empty(width), ordinals)


@jit
def new_workspace(learner: Learner, basis: Basis | None, n_rows: int) -> Workspace:
    reading, (n_inputs, width) = _new_reading(learner, basis), learner.ridge.table.shape
    n_panel, target = min(n_rows, len(reading.overlaps)), np.empty(len(reading.scores))
    clear(target)
    if basis is None:
        basis_space = None
    else:
        basis_space = new_basis_space(
            len(reading.code), len(target), basis.code_weights.shape, reading.ordinals
        )
    panel, products = np.empty((n_panel, n_inputs)), np.empty((n_panel, width))
    return Workspace(reading, basis_space, panel, products, np.empty(2, np.int64), target)


@jit
def score_rows(learner: Learner, rows: Csr, out: Floats) -> None:
    """Score rows, to the same bits as `learn_rows` would before learning them."""
    _score_each(learner, rows, _new_reading(learner, learner.basis), out)


@jit.stored_helper
def _score_each(learner: Learner, rows: Csr, reading: Reading, out: Floats) -> None:
    ridge, n_inputs = learner.ridge, len(learner.ridge.table)
    n_waiting, raw = learner.n_rows[0] % len(ridge.waiting), reading.scores
    for i in range(len(out)):
        values, columns = _row(rows, i)
        if ridge.table.shape[1] > n_inputs:
            clear(raw)
            add_rows(values, columns, ridge.table, n_inputs, raw)
            add_waiting(ridge, n_waiting, values, columns, reading.overlaps, reading.ordinals, raw)
        _read(learner.basis, values, columns, raw, reading, out[i])


@jit.inline
def _row(rows: Csr, i: int) -> tuple[Floats, Indices]:
    start, stop = rows.starts[i], rows.starts[i + 1]
    return rows.values[start:stop], rows.columns[start:stop]


@jit.helper
def _read(
    basis: Basis | None, values: Floats, columns: Indices, raw: Floats, reading: Reading, out: Floats
) -> None:
    """Turn the regression's output into scores of the labels, and leave the code in `reading`."""
    if basis is not None:
        code = reading.code
        if basis.variant == CORRECTION:
            project(basis.directions, raw, code)
        else:
            for m in range(len(code)):
                code[m] = sparse_dot(values, columns, basis.code_weights[m])
        code[basis.dropped[0]] = 0.0
        raw = reading.scores
        clear(raw)
        add_rows(code, reading.ordinals, basis.directions, variable(0), raw)
    for k in range(len(out)):
        stay_rolled()
        out[k] = raw[k]


@jit.generic
def learn_rows(learner: Learner, cost: Any, rows: Csr, truth: Array, space: Workspace, scores: Floats) -> int:
    """Score each row and then learn it. Returns how many were learned before a cost was not finite."""
    learner, cost, space = borrowed(learner), borrowed(cost), borrowed(space)
    rows, truth, scores = borrowed(rows), borrowed(truth), borrowed(scores)
    for i in range(len(scores)):
        score_next(learner, rows, i, space, scores[i])
        if not weigh(cost, scores[i], truth[i], learner.order, space.target):
            return i
        learn_next(learner, learner.basis, rows, i, space)
    return len(scores)


@jit.stored_helper
def score_next(learner: Learner, rows: Csr, i: int, space: Workspace, out: Floats) -> None:
    """Score row `i`, which is the first or follows the one last learned."""
    ridge, reading, ready = learner.ridge, space.reading, space.ready
    n_waiting = learner.n_rows[0] % len(ridge.waiting)
    if i == 0 or i == ready[1]:
        most = min(len(rows.starts) - 1 - i, len(ridge.waiting) - n_waiting)
        ready[0], ready[1] = i, i + multiply_panel(ridge, rows, i, most, space.panel, space.products)
    product, (values, columns) = space.products[i - ready[0]], _row(rows, i)
    add_waiting(ridge, n_waiting, values, columns, reading.overlaps, reading.ordinals, product)
    _read(learner.basis, values, columns, product[len(ridge.table) :], reading, out)


@jit.stored_helper
def learn_next(learner: Learner, basis: Basis | None, rows: Csr, i: int, space: Workspace) -> None:
    """Learn ``space.target`` for the row that was just scored."""
    ridge, product, (values, columns) = learner.ridge, space.products[i - space.ready[0]], _row(rows, i)
    shrink = add_row(ridge, learner.n_rows[0] % len(ridge.waiting), values, columns, product, space.target)
    learner.n_rows[0] += 1
    if basis is not None:
        dropped_before = basis.dropped[0]
        move(basis, space.target, learner.n_rows[0], space.basis)
        if basis.variant != CORRECTION:
            regress_on_code(
                basis, dropped_before, space.reading.code, space.target, shrink, product, space.basis
            )
