"""Steps towards low-rank elements of a matrix space.

The space is an orthonormal stack Q of shape (d, m, n), and an element is a unit vector c of
coefficients, which each step moves in place.
"""

import math

import numpy as np

from nbopt._compiler.blas import ADJOINT, PLAIN, product
from nbopt._compiler.jit import jit
from nbopt._compiler.lapack import FULL, THIN, VALUES, solve_transposed, svd
from nbopt._numeric.fields_kernels import normalise, square
from nbopt._types import Array, Floats, Indices

MOST_REWEIGHTINGS = 40
MOST_POLISHINGS = 8
# The least distance of a new element from the span of the others.
INDEPENDENCE = 1e-4
# A rank is clear when its last singular value is this many times the tolerance.
CLEAR_GAP = 1e4
# The published algorithm's level of noise and its shrinkage.
NOISE, SHRINKAGE = 1e-3, 0.1


@jit.helper
def element(Q: Array, c: Array) -> Array:
    d, m, n = Q.shape
    out = np.empty((m, n), Q.dtype)
    product(c.reshape(1, d), PLAIN, Q.reshape(d, m * n), PLAIN, out.reshape(1, m * n))
    return out


@jit.helper
def measured_rank(sigma: Floats, tol: float) -> int:
    """The fewest singular values, and at least one, that leave a tail of at most `tol`."""
    rank, total = len(sigma), 0.0
    while rank > 1 and (total := total + sigma[rank - 1] ** 2) <= tol * tol:
        rank -= 1
    return rank


@jit.helper
def tail_beyond(sigma: Floats, rank: int) -> float:
    total = 0.0
    for j in range(rank, len(sigma)):
        total += sigma[j] ** 2
    return math.sqrt(total)


@jit
def measure(Q: Array, coefficients: Array, tol: float) -> tuple[Indices, Floats]:
    """Return the rank of each row's element, and its tail beyond that rank."""
    ranks, residuals = np.empty(len(coefficients), np.int64), np.empty(len(coefficients))
    for row in range(len(coefficients)):
        sigma = svd(element(Q, coefficients[row]), VALUES)[1]
        ranks[row] = measured_rank(sigma, tol)
        residuals[row] = tail_beyond(sigma, ranks[row])
    return ranks, residuals


@jit
def independent_rows(pool: Array, ranks: Indices) -> Indices:
    """Choose independent unit rows greedily: the least rank first, and then the furthest from the span."""
    (count, d), rest = pool.shape, pool.copy()
    chosen = np.empty(d, np.int64)
    for place in range(d):
        best, furthest = -1, 0.0
        for row in range(count):
            distance = 0.0
            for k in range(d):
                distance += square(rest[row, k])
            if distance > INDEPENDENCE**2 and (
                best < 0
                or ranks[row] < ranks[best]
                or (ranks[row] == ranks[best] and distance > 1.01 * furthest)
            ):
                best, furthest = row, distance
        if best < 0:
            return chosen[:place]
        chosen[place], new = best, rest[best].copy()
        for row in range(count):
            share = new[0] * 0
            for k in range(d):
                share += rest[row, k] * new[k].conjugate()
            for k in range(d):
                rest[row, k] -= share * (1 / furthest) * new[k]
    return chosen


@jit
def align(Q: Array, c: Array) -> tuple[Floats, Array]:
    """Return the element's singular values, and the whole stack in the frame of its singular vectors."""
    d, m, n = Q.shape
    u, sigma, vh = svd(element(Q, c), FULL)
    half, aligned = np.empty((d, m, n), Q.dtype), np.empty((d, m, n), Q.dtype)
    product(Q.reshape(d * m, n), PLAIN, vh, ADJOINT, half.reshape(d * m, n))
    for k in range(d):
        product(u, ADJOINT, half[k], PLAIN, aligned[k])
    return sigma, aligned


@jit.helper
def _least_weighted(aligned: Array, weights: Floats, z: Array, c: Array) -> None:
    """Find the element of least weighted norm among those whose inner product with z is fixed."""
    d, m, n = aligned.shape
    for k in range(d):
        for i in range(m):
            for j in range(n):
                aligned[k, i, j] *= weights[i] * weights[m + j]
    rows, gram = aligned.reshape(d, m * n), np.empty((d, d), aligned.dtype)
    product(rows, PLAIN, rows, ADJOINT, gram)
    trace, solution = 0.0, z.copy()
    for k in range(d):
        trace += gram[k, k].real
    for k in range(d):
        gram[k, k] += 1e-15 * trace
    if solve_transposed(gram, solution) and 0 < normalise(solution) < math.inf:
        for k in range(d):
            c[k] = solution[k]


@jit
def reweighted_step(sigma: Floats, aligned: Array, floor: float, z: Array, c: Array) -> None:
    """Lower the sum of the logarithms of the singular values, with those under `floor` smoothed."""
    _, m, n = aligned.shape
    weights = np.empty(m + n)
    for j in range(m + n):
        index = j if j < m else j - m
        weights[j] = 1 / math.sqrt(max(sigma[index] if index < len(sigma) else 0.0, floor))
    _least_weighted(aligned, weights, z, c)


@jit
def gauss_newton_step(aligned: Array, rank: int, z: Array, c: Array) -> None:
    """Lower the tail beyond `rank`. Near an element of that rank the convergence is quadratic."""
    _, m, n = aligned.shape
    weights = np.empty(m + n)
    for j in range(m + n):
        weights[j] = 1.0 if (j if j < m else j - m) >= rank else 0.0
    _least_weighted(aligned, weights, z, c)


@jit
def reweight(
    Q: Array, z: Array, c: Array, floor: float, n_steps: int, generic_rank: int, tol: float
) -> tuple[float, bool]:
    """Take reweighted steps under a falling floor, which is 0 at first. Return it, and whether to stop."""
    for _ in range(n_steps):
        sigma, aligned = align(Q, c)
        rank = measured_rank(sigma, tol)
        if rank < generic_rank and sigma[rank - 1] > min(CLEAR_GAP * tol, math.sqrt(tol)):
            return floor, True
        floor = 0.6 * floor if floor > 0 else 0.3 * sigma[0]
        steepest, below = 0.05, math.inf
        for j in range(1, generic_rank):
            if sigma[j] < steepest * sigma[j - 1]:
                steepest, below = sigma[j] / sigma[j - 1], sigma[j]
        floor = max(min(floor, below), 1e-13)
        before, movement = c.copy(), 0.0
        reweighted_step(sigma, aligned, floor, z, c)
        for k in range(len(c)):
            movement += square(c[k] - before[k])
        # At rest, and no value is near the floor.
        if movement < 1e-8 and floor < 0.1 * sigma[generic_rank - 1]:
            return floor, True
    return floor, False


@jit.helper
def _corrected(sigma: Floats, aligned: Array, rank: int, c: Array) -> Array:
    """A Gauss-Newton step as a correction to c, so that its rounding errors shrink with the tail."""
    d, m, n = aligned.shape
    rows, step = np.empty((d, (m - rank) * (n - rank)), c.dtype), np.zeros(d, c.dtype)
    for k in range(d):
        for i in range(rank, m):
            for j in range(rank, n):
                rows[k, (i - rank) * (n - rank) + j - rank] = aligned[k, i, j]
        for j in range(rank, len(sigma)):
            step[k] += aligned[k, j, j].conjugate() * sigma[j]
    gram = np.empty((d, d), c.dtype)
    product(rows, PLAIN, rows, ADJOINT, gram)
    for k in range(d):
        gram[k, k] += 1e-15 * d
        for j in range(d):
            gram[k, j] += c[k].conjugate() * c[j]  # no step along c itself
    solve_transposed(gram, step)
    for k in range(d):
        step[k] = c[k] - step[k]
    normalise(step)
    return step


@jit
def polish(Q: Array, c: Array, tol: float) -> int:
    """Measure the element's rank, and drive its tail down to rounding. Return the rank."""
    sigma, aligned = align(Q, c)
    rank = measured_rank(sigma, tol)
    tail = tail_beyond(sigma, rank)
    for _ in range(MOST_POLISHINGS):
        if tail < 1e-15:
            break
        trial, movement = _corrected(sigma, aligned, rank, c), 0.0
        sigma, aligned = align(Q, trial)
        for k in range(len(c)):
            movement += square(trial[k] - c[k])
        if not tail_beyond(sigma, rank) < 0.5 * tail or movement > tol:  # a long step is to another element
            break
        tail = tail_beyond(sigma, rank)
        for k in range(len(c)):
            c[k] = trial[k]
    return rank


@jit
def enclosed(Q: Array, c: Array, rank: int, tol: float) -> Array:
    """Orthonormal coefficients of all elements whose columns and rows lie in the spaces of this one's."""
    d, m, n = Q.shape
    aligned = align(Q, c)[1]
    for k in range(d):
        for i in range(rank):
            for j in range(rank):
                aligned[k, i, j] = 0
    u, outside, _ = svd(aligned.reshape(d, m * n), THIN)
    count = 0
    for value in outside:
        count += value <= 100 * tol
    rows = np.empty((count, d), Q.dtype)
    for row in range(count):
        for k in range(d):
            rows[row, k] = u[k, d - 1 - row].conjugate()
    return rows


@jit
def published_step(Q: Array, c: Array, rank: int, shrink: bool) -> tuple[int, float]:
    """Soft-threshold the element or truncate it to `rank`, and project it back on the space.

    Return how many singular values were kept, and the norm of those beyond them.
    """
    d, m, n = Q.shape
    u, sigma, vh = svd(element(Q, c), THIN)
    if shrink:
        count, total = 0, 0.0
        for value in sigma:
            if value > NOISE or count == 0:
                count, total = count + 1, total + value * value
        rank = 0
        for j in range(count):
            sigma[j] = sigma[j] / math.sqrt(total) - SHRINKAGE / math.sqrt(count)
            rank += sigma[j] > 0
    left, target = np.empty((m, rank), Q.dtype), np.empty((m, n), Q.dtype)
    for i in range(m):
        for j in range(rank):
            left[i, j] = u[i, j] * sigma[j]
    product(left, PLAIN, vh[:rank], PLAIN, target)
    product(target.reshape(1, m * n), PLAIN, Q.reshape(d, m * n), ADJOINT, c.reshape(1, d))
    normalise(c)
    return rank, tail_beyond(sigma, rank)
