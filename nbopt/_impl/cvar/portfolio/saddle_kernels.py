"""An interior-point method for a linear program in the form of a saddle point over two boxes.

It solves ``min_x max_y  cost @ x + y @ (matrix @ x - targets)`` with bounds on each entry of x and y. A row
whose y is in [0, cap] adds ``cap * max(row @ x - target, 0)``, which is a scenario's term in the CVaR, or a
limit with a high penalty. So bounds are never rows, and both sides always have an interior.

The steps are those of Mehrotra, "On the implementation of a primal-dual interior point method", SIAM Journal
on Optimization 2, 1992. With ``z = (x, y)`` and a positive diagonal D from the barrier, Newton's equations
are ``(D + [[0, matrix'], [-matrix, 0]]) step = right``. The longer of x and y is eliminated, so an iteration
costs the longer length times the square of the shorter.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler import blas, lapack
from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._numeric.vectors import clip, copy, dot, fill
from nbopt._types import Floats, Indices

_PANEL = 256
# A free variable has a D of nearly 0, and eliminating it would swamp the normal equations. So this share
# of its pivot is added to its D, and a small Schur complement takes that back exactly.
_REGULARISATION = 1e-2


class Saddle(NamedTuple):
    """`linear` is the cost and then the targets. It, the bounds and `sizes` have an entry for each of z's.

    `sizes` are typical distances from a bound, and are 1 for a variable that is in effect free.

    If `caps` is not empty, the CVaR is limited and not minimised.
    The last row then holds the CVaR's linear part, and the last y is the limit's multiplier. Wherever `caps`
    is positive, the upper bound is `caps` times that multiplier.
    """

    matrix: Floats
    linear: Floats
    low: Floats
    high: Floats
    sizes: Floats
    caps: Floats


class Iterate(NamedTuple):
    """A point or a step: z, its distances from its bounds, and the multipliers of those bounds."""

    z: Floats
    to_low: Floats
    to_high: Floats
    low_duals: Floats
    high_duals: Floats


class _Newton(NamedTuple):
    """`diagonal` is D, and `added` its regularisation. `factor` is that of the normal equations.

    `shifts` says how far each y moves with the multiplier of a limit on the CVaR.
    """

    gradient: Floats
    diagonal: Floats
    added: Floats
    shifts: Floats
    factor: Floats
    panel: Floats
    scratch: Floats


class _Border(NamedTuple):
    """The regularised variables, their lines of the matrix through the normal equations, and their factor."""

    variables: Indices
    lines: Floats
    solved: Floats
    factor: Floats


@jit.helper
def starting_point(saddle: Saddle, z: Floats) -> Iterate:
    """Move `z` into the interior, and give every bound a multiplier near the central path."""
    size = len(z)
    at = Iterate(z, np.empty(size), np.empty(size), np.zeros(size), np.zeros(size))
    for j in range(size - 1, -1, -1):
        scale = z[size - 1] if len(saddle.caps) and saddle.caps[j] > 0 else 1.0
        high, margin = scale * saddle.high[j], scale * 0.4 * saddle.sizes[j]
        z[j] = clip(scale * z[j], saddle.low[j] + margin, high - margin)
        at.to_low[j], at.to_high[j] = z[j] - saddle.low[j], high - z[j]
    gradient, barrier = np.empty(size), 1e-9
    _gradient(saddle, at, gradient)
    for j in range(size):
        barrier += abs(gradient[j]) * min(at.to_low[j], at.to_high[j], saddle.sizes[j]) / (2 * size)
    for j in range(size):
        near = 2 * saddle.sizes[j]
        at.low_duals[j] = (barrier + max(gradient[j], 0.0) * min(at.to_low[j], near)) / at.to_low[j]
        at.high_duals[j] = (barrier + max(-gradient[j], 0.0) * min(at.to_high[j], near)) / at.to_high[j]
    return at


@jit.helper
def iterate(saddle: Saddle, at: Iterate, allowed: float, max_iter: int, listen: bool) -> tuple[float, int]:
    """Improve `at` until its error is `allowed` or stops falling. Return that error and the iterations.

    The error is the duality gap, plus each equation's residual times the size of its variable. It is NaN
    after an interrupt.
    """
    (n_rows, n_columns), size = saddle.matrix.shape, len(at.z)
    order = min(n_rows, n_columns)
    vectors, best = np.zeros((10, size)), np.empty(size)
    step = Iterate(vectors[0], vectors[1], vectors[2], vectors[3], vectors[4])
    factor, panel = np.empty((order, order)), np.empty((_PANEL, order))
    newton = _Newton(vectors[5], vectors[6], vectors[7], vectors[8], factor, panel, vectors[9])
    risk_row = saddle.matrix[n_rows - 1].copy()
    least, last_progress, n_iter = np.inf, 0, 0
    while True:
        _gradient(saddle, at, newton.gradient)
        gap = error = 0.0
        for j in range(size):
            gap += at.to_low[j] * at.low_duals[j] + at.to_high[j] * at.high_duals[j]
            residual = newton.gradient[j] - at.low_duals[j] + at.high_duals[j]
            error += abs(residual) * (saddle.sizes[j] + abs(at.z[j]))
        error += gap
        if error < 0.9 * least or gap > 1e-7:
            last_progress = n_iter
        if error < least or n_iter == 0:
            least = error
            copy(at.z, best)
        if error <= allowed or n_iter >= min(max_iter, last_progress + 3) or not error < np.inf:
            copy(best, at.z)
            return least, n_iter
        if interrupted(n_iter, listen * size * order * (order + 50) // 16):
            return np.nan, n_iter
        n_iter += 1
        _linearise(saddle, at, newton)
        border = _factorise(saddle, newton)
        fill(step.low_duals, 0.0)
        fill(step.high_duals, 0.0)
        primal, dual = _newton_step(saddle, at, newton, border, 0.0, step)
        shrinkage = _gap_after(at, step, n_columns, min(primal, 1.0), min(dual, 1.0)) / gap
        # The gap must not outrun the residuals, or the steps jam against the boundary.
        target = max(min(shrinkage, 1.0) ** 3 * gap, min(1e-3 * (error - gap), 0.5 * gap))
        primal, dual = _newton_step(saddle, at, newton, border, target / (2 * size), step)
        damping = 1 - clip(shrinkage, 1e-4, 0.01)
        _advance(at, step, n_columns, min(damping * primal, 1.0), min(damping * dual, 1.0))
        copy(risk_row, saddle.matrix[n_rows - 1])


@jit.helper
def _gradient(saddle: Saddle, at: Iterate, out: Floats) -> None:
    """The reduced costs of x, and then the slacks of the rows."""
    n_columns, size = saddle.matrix.shape[1], len(out)
    blas.multiply_vector(saddle.matrix, at.z, out[n_columns:])
    for j in range(size):
        out[j] = saddle.linear[j] - (out[j] if j >= n_columns else 0.0)
    blas.add_combination(at.z[n_columns:], saddle.matrix, out)
    out[size - 1] -= dot(saddle.caps, at.high_duals)


@jit.helper
def _linearise(saddle: Saddle, at: Iterate, newton: _Newton) -> None:
    """Set D. Under a limit on the CVaR, also add the scenarios' part to the last row."""
    matrix, diagonal, size = saddle.matrix, newton.diagonal, len(at.z)
    n_rows, n_columns = matrix.shape
    for j in range(size):
        diagonal[j] = at.low_duals[j] / at.to_low[j] + at.high_duals[j] / at.to_high[j]
    if len(saddle.caps):
        curvature = 0.0
        for j in range(size):
            newton.shifts[j] = saddle.caps[j] * at.high_duals[j] / (at.to_high[j] * diagonal[j])
            curvature += saddle.caps[j] * newton.shifts[j] * at.low_duals[j] / at.to_low[j]
        diagonal[size - 1] += curvature
        blas.add_combination(newton.shifts[n_columns:], matrix[: n_rows - 1], matrix[n_rows - 1])


@jit.helper
def _factorise(saddle: Saddle, newton: _Newton) -> _Border:
    """Eliminate the longer of x and y. Each of its entries has a line of the matrix: a row or a column."""
    matrix, factor, panel, diagonal = saddle.matrix, newton.factor, newton.panel, newton.diagonal
    (n_rows, n_columns), order = matrix.shape, len(factor)
    tall = n_rows >= n_columns
    first, first_kept = (n_columns, 0) if tall else (0, n_columns)
    index, n_border = np.empty(len(diagonal), np.int64), 0
    fill(factor.ravel(), 0.0)
    fill(newton.added, 0.0)
    for k in range(order):
        factor[k, k] = diagonal[first_kept + k]
    for free in (False, True):
        count = 0
        for j in range(first, first + len(diagonal) - order):
            if (saddle.sizes[j] >= 1) != free:
                continue
            if free:
                _copy_line(matrix, j, 1.0, panel[count])
                added = 0.0
                for k in range(order):
                    added += _REGULARISATION * panel[count, k] ** 2 / factor[k, k]
                if added > diagonal[j]:
                    newton.added[j], index[n_border] = added, j
                    n_border += 1
            _copy_line(matrix, j, 1 / np.sqrt(diagonal[j] + newton.added[j]), panel[count])
            count += 1
            if count == _PANEL:
                blas.add_gram(panel, factor)
                count = 0
        blas.add_gram(panel[:count], factor)
    lapack.damped_cholesky(factor)
    lines, solved, schur = (
        np.empty((n_border, order)),
        np.empty((n_border, order)),
        np.empty((n_border, n_border)),
    )
    for b in range(n_border):
        _copy_line(matrix, index[b], 1.0 if tall else -1.0, lines[b])
        copy(lines[b], solved[b])
        lapack.cholesky_solve(factor, solved[b])
    blas.multiply_by_transpose(lines, solved, schur)
    for b in range(n_border):
        schur[b, b] += diagonal[index[b]] * (1 + diagonal[index[b]] / newton.added[index[b]])
    lapack.damped_cholesky(schur)
    return _Border(index[:n_border], lines, solved, schur)


@jit.helper
def _copy_line(matrix: Floats, j: int, scale: float, out: Floats) -> None:
    """Scale the column or the row that belongs to ``z[j]``."""
    if j < matrix.shape[1]:
        for k in range(len(out)):
            out[k] = scale * matrix[k, j]
    else:
        row = matrix[j - matrix.shape[1]]
        for k in range(len(out)):
            out[k] = scale * row[k]


@jit.helper
def _add_product(matrix: Floats, z: Floats, to_x: bool, out: Floats) -> None:
    """Add ``-matrix' @ y`` to the x of `out`, or else ``matrix @ x`` to its y. This spoils `z`."""
    n_columns = matrix.shape[1]
    y = z[n_columns:]
    if to_x:
        for i in range(len(y)):
            y[i] = -y[i]
        blas.add_combination(y, matrix, out)
    else:
        blas.multiply_vector(matrix, z, y)
        for i in range(len(y)):
            out[n_columns + i] += y[i]


@jit.helper
def _solve(matrix: Floats, newton: _Newton, border: _Border, right: Floats) -> None:
    """Overwrite `right` with the solution of Newton's equations."""
    n_rows, n_columns = matrix.shape
    tall, scratch, correction = n_rows >= n_columns, newton.scratch, np.empty(len(border.variables))
    kept = right[:n_columns] if tall else right[n_columns:]
    for j in range(len(right)):
        scratch[j] = right[j] / (newton.diagonal[j] + newton.added[j])
    _add_product(matrix, scratch, tall, right)
    lapack.cholesky_solve(newton.factor, kept)
    for b in range(len(correction)):
        correction[b] = -right[border.variables[b]] - dot(border.lines[b], kept)
    lapack.cholesky_solve(border.factor, correction)
    blas.add_combination(correction, border.solved, kept)
    copy(right, scratch)
    _add_product(matrix, scratch, not tall, right)
    for j in range(n_columns if tall else 0, len(right) if tall else n_columns):
        right[j] /= newton.diagonal[j]
    for b in range(len(correction)):
        j = border.variables[b]
        right[j] = -correction[b] * (1 + newton.diagonal[j] / newton.added[j])


@jit.helper
def _newton_step(
    saddle: Saddle, at: Iterate, newton: _Newton, border: _Border, barrier: float, step: Iterate
) -> tuple[float, float]:
    """Aim at this `barrier`, less the second-order terms of the `step` that is given and overwritten.

    Returns the longest primal and dual steps that stay inside.
    """
    n_columns, size = saddle.matrix.shape[1], len(at.z)
    for j in range(size):
        step.low_duals[j] = (barrier - step.to_low[j] * step.low_duals[j]) / at.to_low[j]
        step.high_duals[j] = (barrier - step.to_high[j] * step.high_duals[j]) / at.to_high[j]
        step.z[j] = step.low_duals[j] - step.high_duals[j] - newton.gradient[j]
    if len(saddle.caps):
        excess = dot(saddle.caps, step.high_duals) - dot(saddle.caps, at.high_duals)
        step.z[size - 1] += excess + dot(newton.shifts, step.z)
    _solve(saddle.matrix, newton, border, step.z)
    multiplier_step = step.z[size - 1]
    for j in range(size):
        step.to_high[j] = -step.z[j]
    for j in range(len(saddle.caps)):
        step.to_high[j] += (saddle.caps[j] - newton.shifts[j]) * multiplier_step
        step.z[j] += newton.shifts[j] * multiplier_step
    primal = dual = 1e-9
    for j in range(size):
        step.to_low[j] = step.z[j]
        low_rate, high_rate = step.z[j] / at.to_low[j], step.to_high[j] / at.to_high[j]
        step.low_duals[j] -= at.low_duals[j] * (1 + low_rate)
        step.high_duals[j] -= at.high_duals[j] * (1 + high_rate)
        own = -min(low_rate, high_rate)
        other = -min(step.low_duals[j] / at.low_duals[j], step.high_duals[j] / at.high_duals[j])
        primal = max(primal, own if j < n_columns else other)
        dual = max(dual, other if j < n_columns else own)
    return 1 / primal, 1 / dual


@jit.helper
def _gap_after(at: Iterate, step: Iterate, n_columns: int, primal: float, dual: float) -> float:
    gap = 0.0
    for j in range(len(at.z)):
        own, other = (primal, dual) if j < n_columns else (dual, primal)
        gap += (at.to_low[j] + own * step.to_low[j]) * (at.low_duals[j] + other * step.low_duals[j])
        gap += (at.to_high[j] + own * step.to_high[j]) * (at.high_duals[j] + other * step.high_duals[j])
    return gap


@jit.helper
def _advance(at: Iterate, step: Iterate, n_columns: int, primal: float, dual: float) -> None:
    """X and the multipliers of y's bounds are the primal variables, and the others the dual ones."""
    for j in range(len(at.z)):
        own, other = (primal, dual) if j < n_columns else (dual, primal)
        at.z[j] += own * step.z[j]
        at.to_low[j] += own * step.to_low[j]
        at.to_high[j] += own * step.to_high[j]
        at.low_duals[j] += other * step.low_duals[j]
        at.high_duals[j] += other * step.high_duals[j]
