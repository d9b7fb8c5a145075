"""The exact solver for the squared loss, from whitening to certificate, in compiled code."""

import numpy as np

from nbopt._compiler import blas, lapack
from nbopt._compiler.intrinsics import variable
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.interior_point_kernels import Program
from nbopt._impl.cvar.loss_kernels import SQUARED
from nbopt._impl.cvar.mehrotra_kernels import Stopping, begin, run
from nbopt._impl.cvar.working_set_kernels import first_working_set, grow_working_set, make_admissible
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import copy, dot, fill
from nbopt._types import Array, Floats

_TOL, _MAX_ITER, _SMALLEST = 1e-7, 500, 1e-3


@jit.helper
def fit_squares(
    X: Floats, y: Floats, tail: float, l2: float, coef: Floats
) -> tuple[float, float, float, bool]:
    """Fill in `coef`. Return the intercept, the objective, its gap, and whether that is within tolerance."""
    n_rows, size = len(X), X.shape[1] + 1
    rows, centre, directions, penalty = _whiten(X, l2)
    by_row, by_weight = np.zeros((4, n_rows)), np.zeros((2, size))
    targets, losses, weights, caps = by_row[0], by_row[1], by_row[2], by_row[3]
    ridge, theta = by_weight[0], by_weight[1]
    # Start at ridge regression, and measure y in that fit's residuals.
    fill(weights, 1 / n_rows)
    spread = y_centre = 0.0
    for i in range(n_rows):
        y_centre += (y[i] - y[0]) / n_rows
    for i in range(n_rows):
        targets[i] = y[i] - y[0] - y_centre
        spread += targets[i] ** 2 / n_rows
    scale = np.sqrt(max(_weighted_ridge(rows, targets, weights, penalty, ridge), 1e-10 * spread)) or 1.0
    for i in range(n_rows):
        targets[i] /= scale
    for j in range(size):
        theta[j] = ridge[j] / scale
    fill(caps, min(1 / (tail * n_rows), 2.0))
    _square_residuals(rows, targets, theta, losses)
    chosen, n_iter = first_working_set(losses, caps, 1.0, size), 0
    while True:
        tau, n_steps = _solve_chosen(rows, targets, caps[0], penalty, chosen, losses, theta, weights)
        n_iter += max(n_steps, 1)
        _square_residuals(rows, targets, theta, losses)
        if n_iter >= _MAX_ITER or not grow_working_set(
            losses, tau, caps, 1e-3 * _TOL * _SMALLEST, size, chosen
        ):
            break
    objective = upper_tail(losses, caps, 1.0)[1]
    for j in range(size):
        objective += penalty[j] * theta[j] ** 2 / 2
    # The CVaR is at least any admissible mean of the losses, whose least value is a weighted ridge
    # regression.
    make_admissible(caps, weights)
    gap = max(objective - _weighted_ridge(rows, targets, weights, penalty, ridge), 0.0) + 1e-12 * objective
    fill(coef, 0.0)
    blas.add_combination(theta, directions, coef)
    for j in range(len(coef)):
        coef[j] *= scale
    intercept = y[0] + y_centre + scale * theta[size - 1] - dot(coef, centre)
    return intercept, objective * scale**2, gap * scale**2, gap <= _TOL * max(objective, _SMALLEST)


@jit.helper
def _whiten(X: Floats, l2: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Find directions in which the covariance plus the penalty is the identity, and the penalty is diagonal.

    Returns the rows in those coordinates with a column of ones, their centre, the directions and the penalty.
    """
    n_rows, width = X.shape
    centred, vectors, square = np.empty((n_rows, width)), np.zeros((2, width)), np.zeros((3, width, width))
    centre, scales, gram, turn = vectors[0], vectors[1], square[0], square[1]
    for i in range(n_rows):
        for j in range(width):
            centre[j] += (X[i, j] - X[0, j]) / n_rows
    for i in range(n_rows):
        for j in range(width):
            centred[i, j] = X[i, j] - X[0, j] - centre[j]
    blas.add_gram(centred, gram)
    for j in range(width):
        centre[j] += X[0, j]
        gram[j, j] += n_rows * l2
        scales[j] = 1 / np.sqrt(gram[j, j]) if gram[j, j] > 0 else 0.0
        for k in range(j + 1):
            gram[j, k] *= scales[j] * scales[k]
    variances = lapack.eigh(gram)
    for k in range(width):
        stretch = np.sqrt(n_rows / variances[k]) if variances[k] > 1e-14 * width else 0.0
        for j in range(width):
            gram[k, j] *= stretch * scales[j]
    directions = gram
    if l2 > 0:
        blas.multiply_by_transpose(gram, gram, turn)
        lapack.eigh(turn)
        directions = square[2]
        blas.multiply(turn, gram, directions)
    rotated, rows, penalty = np.empty((n_rows, width)), np.ones((n_rows, width + 1)), np.zeros(width + 1)
    blas.multiply_by_transpose(centred, directions, rotated)
    for i in range(n_rows):
        copy(rotated[i], rows[i])
    for k in range(width):  # a weight that meets only zeros gets a penalty, so that no matrix is singular
        penalty[k] = l2 * dot(directions[k], directions[k]) if dot(directions[k], directions[k]) > 0 else 1.0
    return rows, centre, directions, penalty


@jit.helper
def _square_residuals(rows: Floats, targets: Floats, theta: Floats, out: Floats) -> None:
    blas.multiply_vector(rows, theta, out)
    for i in range(len(out)):
        out[i] = (out[i] - targets[i]) ** 2


@jit.helper
def _weighted_ridge(rows: Floats, targets: Floats, weights: Floats, penalty: Floats, theta: Floats) -> float:
    """Minimise ``weights @ residuals**2 + penalty @ theta**2 / 2``, and return the least value."""
    size, count = len(theta), 0
    scaled, matrix, losses = np.empty(rows.shape), np.zeros((size, size)), np.empty(len(rows))
    fill(theta, 0.0)
    for i in range(len(rows)):
        for j in range(size if weights[i] > 0 else 0):
            scaled[count, j] = np.sqrt(weights[i]) * rows[i, j]
            theta[j] += weights[i] * targets[i] * rows[i, j]
        count += weights[i] > 0
    blas.add_gram(scaled[:count], matrix)
    for j in range(size):
        matrix[j, j] += penalty[j] / 2
    lapack.damped_cholesky(matrix)
    lapack.cholesky_solve(matrix, theta)
    _square_residuals(rows, targets, theta, losses)
    value = dot(weights, losses)
    for j in range(size):
        value += penalty[j] * theta[j] ** 2 / 2
    return value


@jit.helper
def _solve_chosen(
    rows: Floats,
    targets: Floats,
    cap: float,
    penalty: Floats,
    chosen: Array,
    losses: Floats,
    theta: Floats,
    weights: Floats,
) -> tuple[float, int]:
    """Move `theta` to the optimum over the chosen rows, and set `weights`. Return tau and the iterations."""
    size, n_terms = len(theta), 1
    for i in range(len(rows)):
        n_terms += chosen[i]
    matrix, by_term, by_weight, t = (
        np.zeros((n_terms, size)),
        np.zeros((6, n_terms)),
        np.zeros((2, size + 1)),
        0,
    )
    for i in range(len(rows)):
        if chosen[i]:
            copy(rows[i], matrix[t])
            by_term[0, t], by_term[2, t], by_term[4, t], by_term[5, t] = targets[i], 1.0, cap, losses[i]
            t += 1
    # The last term, on a row of zeros, is the constraint that tau is not negative.
    by_term[2, t], by_term[4, t], by_weight[0, size] = 1.0, np.inf, 1.0
    copy(penalty, by_weight[1])
    terms = by_term[0], by_term[1], by_term[2], by_term[3], by_term[4]
    program = Program(variable(SQUARED), 0.0, matrix, *terms, by_weight[0], by_weight[1])
    work, state = begin(program, theta, by_term[5], variable(1))
    run(program, work, state, Stopping(1e-3 * _TOL, _SMALLEST, variable(_MAX_ITER)))
    copy(state.x[:size], theta)
    t = 0
    for i in range(len(rows)):
        weights[i] = state.duals[t] if chosen[i] else 0.0
        t += chosen[i]
    return state.x[size], state.record[0].n_iter
