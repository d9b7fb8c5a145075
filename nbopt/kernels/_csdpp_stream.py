"""Predicting and learning rows in turn.

Only the short outer loop sees the cost, so a user's cost compiles that and loads the rest from disk.
"""

from typing import Any, NamedTuple

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._borrow import borrowed
from nbopt.kernels._csdpp_basis import Basis, BasisSpace, move, new_basis_space, transform
from nbopt.kernels._csdpp_costs import weigh
from nbopt.kernels._csdpp_products import add_multiple, add_rows, clear, project, sparse_dot
from nbopt.kernels._csdpp_ridge import Ridge, Rows, add_row, add_waiting, multiply_panel
from nbopt.kernels._types import Array, Floats, Indices
from nbopt.kernels._vectors import copy

# These numbers are stored in model files.
CORRECTION, TRANSFORM, NAIVE = range(3)


class Learner(NamedTuple):
    """Basis correction regresses on all labels, in `ridge`. The other variants regress on the code.

    Their weights are `code_weights`, with a row for each direction, and zeros for the dropped one.
    """

    ridge: Ridge
    basis: Basis
    variant: int
    code_weights: Floats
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
    basis: BasisSpace
    panel: Floats
    products: Floats
    ready: Indices
    target: Floats
    moved_weights: Floats


@jit.helper
def _new_reading(learner: Learner) -> Reading:
    block, (n_directions, width) = len(learner.ridge.waiting), learner.basis.directions.shape
    ordinals = np.empty(max(block, n_directions), np.int64)
    for i in range(len(ordinals)):
        ordinals[i] = i
    return Reading(np.empty(block), np.empty(len(learner.basis.spectrum)), np.empty(width), ordinals)


@jit
def score_rows(learner: Learner, rows: Rows, out: Floats) -> None:
    """Score rows, to the same bits as `learn_rows` would before learning them."""
    _score_each(learner, rows, _new_reading(learner), out)


@jit.helper
def _score_each(learner: Learner, rows: Rows, reading: Reading, out: Floats) -> None:
    learner, rows, reading = borrowed(learner), borrowed(rows), borrowed(reading)
    ridge = learner.ridge
    n_waiting, raw = learner.n_rows[0] % len(ridge.waiting), reading.scores
    for i in range(len(out)):
        values, columns = _row(rows, i)
        if learner.variant == CORRECTION:
            clear(raw)
            add_rows(values, columns, ridge.table, len(ridge.table), raw)
            add_waiting(ridge, n_waiting, values, columns, reading.overlaps, reading.ordinals, raw)
        _read(learner, values, columns, raw, reading, out[i])


@jit.inline
def _row(rows: Rows, i: int) -> tuple[Floats, Indices]:
    start, stop = rows.starts[i], rows.starts[i + 1]
    return rows.values[start:stop], rows.columns[start:stop]


@jit.helper
def _read(learner: Learner, values: Floats, columns: Indices, raw: Floats, reading: Reading, out: Floats) -> None:
    """Turn the regression's output into scores of the labels, and leave the code in `reading`."""
    basis, code = learner.basis, reading.code
    if len(code):
        if learner.variant == CORRECTION:
            project(basis.directions, raw, code)
        else:
            for m in range(len(code)):
                code[m] = sparse_dot(values, columns, learner.code_weights[m])
        code[basis.dropped[0]] = 0.0
        raw = reading.scores
        clear(raw)
        add_rows(code, reading.ordinals, basis.directions, np.int64(0), raw)
    copy(raw[: len(out)], out)


@jit.generic
def learn_rows(learner: Learner, cost: Any, rows: Rows, truth: Array, space: Workspace, scores: Floats) -> int:
    """Score each row and then learn it. Returns how many were learned before a cost was not finite."""
    learner, cost, rows, space = borrowed(learner), borrowed(cost), borrowed(rows), borrowed(space)
    for i in range(len(scores)):
        score_next(learner, rows, i, space, scores[i])
        if not weigh(cost, scores[i], truth[i], learner.order, space.target):
            return i
        learn_next(learner, rows, i, space)
    return len(scores)


@jit
def new_workspace(learner: Learner, n_rows: int) -> Workspace:
    reading, (n_inputs, width) = _new_reading(learner), learner.ridge.table.shape
    n_panel = min(n_rows, len(learner.ridge.waiting))
    return Workspace(
        reading,
        new_basis_space(learner.basis, reading.ordinals),
        np.empty((n_panel, n_inputs)),
        np.empty((n_panel, width)),
        np.zeros(2, np.int64),
        np.zeros(len(reading.scores)),
        np.empty(learner.code_weights.shape),
    )


@jit
def score_next(learner: Learner, rows: Rows, i: int, space: Workspace, out: Floats) -> None:
    """Score row `i`, which is the first or follows the one last learned."""
    ridge, reading, ready = learner.ridge, space.reading, space.ready
    n_waiting = learner.n_rows[0] % len(ridge.waiting)
    if i == 0 or i == ready[1]:
        most = min(len(rows.starts) - 1 - i, len(ridge.waiting) - n_waiting)
        ready[0], ready[1] = i, i + multiply_panel(ridge, rows, i, most, space.panel, space.products)
    product, (values, columns) = space.products[i - ready[0]], _row(rows, i)
    add_waiting(ridge, n_waiting, values, columns, reading.overlaps, reading.ordinals, product)
    _read(learner, values, columns, product[len(ridge.table) :], reading, out)


@jit
def learn_next(learner: Learner, rows: Rows, i: int, space: Workspace) -> None:
    """Learn ``space.target`` for the row that was just scored."""
    ridge, basis = learner.ridge, learner.basis
    product, (values, columns) = space.products[i - space.ready[0]], _row(rows, i)
    shrink = add_row(ridge, learner.n_rows[0] % len(ridge.waiting), values, columns, product, space.target)
    learner.n_rows[0] += 1
    if len(basis.spectrum):
        dropped_before = basis.dropped[0]
        move(basis, space.target, learner.n_rows[0], space.basis)
        if learner.variant != CORRECTION:
            _regress_on_code(learner, dropped_before, shrink, product[: len(ridge.table)], space)


@jit.helper
def _regress_on_code(learner: Learner, dropped_before: int, shrink: float, gain: Floats, space: Workspace) -> None:
    weights, rotation, old_code = learner.code_weights, space.basis.rotation, space.reading.code
    n, dropped, wanted = len(old_code), learner.basis.dropped[0], space.basis.code
    for m in range(n):
        if learner.variant == NAIVE or m == dropped:  # naive weights keep their places in the projection
            place = m - (m > dropped)
            for other in range(n):
                rotation[m, other] = m != dropped and other == place + (place >= dropped_before)
    transform(rotation, weights, n, space.moved_weights)
    project(learner.basis.directions, space.target, wanted)
    for m in range(n):
        if m != dropped:
            residual = wanted[m]
            for other in range(n):
                residual -= rotation[m, other] * old_code[other]
            add_multiple(shrink * residual, gain, weights[m])
