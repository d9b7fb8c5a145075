"""Steps towards low-rank elements of a matrix space.

The space is an orthonormal stack Q of shape (d, m, n), and an element is a unit vector c of
coefficients, which each step moves in place.
"""

import math

import numpy as np

from nbopt._compiler.blas import ADJOINT, PLAIN, product
from nbopt._compiler.jit import jit
from nbopt._compiler.lapack import FULL, THIN, VALUES, solve_transposed, svd
from nbopt._numeric.fields_kernels import abs_squared, normalise
from nbopt._types import Array, Floats, Indices

MAX_IRLS_STEPS = 40
MAX_POLISH_STEPS = 8
# The least distance of a new element from the span of the others, unless noise could move it further.
INDEPENDENCE_TOL = 1e-4
# A numerical rank is unambiguous when its last singular value is this many times the tolerance.
RANK_GAP = 1e4
# The published algorithm drops singular values below the first, and soft-thresholds by the second.
NOISE_LEVEL, SHRINKAGE = 1e-3, 0.1


@jit.helper
def element(Q: Array, c: Array) -> Array:
    d, m, n = Q.shape
    out = np.empty((m, n), Q.dtype)
    product(c.reshape(1, d), PLAIN, Q.reshape(d, m * n), PLAIN, out.reshape(1, m * n))
    return out


@jit.helper
def numerical_rank(sigma: Floats, tol: float) -> int:
    """The fewest singular values, and at least one, that leave a tail of at most `tol`."""
    rank, total = len(sigma), 0.0
    while rank > 1 and (total := total + sigma[rank - 1] ** 2) <= tol * tol:
        rank -= 1
    return rank


@jit.helper
def tail_norm(sigma: Floats, rank: int) -> float:
    total = 0.0
    for j in range(rank, len(sigma)):
        total += sigma[j] ** 2
    return math.sqrt(total)


@jit
def ranks_and_residuals(Q: Array, coefficients: Array, tol: float) -> tuple[Indices, Floats]:
    """Return the rank of each row's element, and its tail beyond that rank."""
    ranks, residuals = np.empty(len(coefficients), np.int64), np.empty(len(coefficients))
    for row in range(len(coefficients)):
        sigma = svd(element(Q, coefficients[row]), VALUES)[1]
        ranks[row] = numerical_rank(sigma, tol)
        residuals[row] = tail_norm(sigma, ranks[row])
    return ranks, residuals


@jit
def independent_rows(pool: Array, ranks: Indices, tol: float) -> Indices:
    """Run the matroid greedy algorithm: choose independent unit rows in order of rank.

    Among rows of equal rank the one furthest from the span so far is taken, as in pivoted Gram-Schmidt.
    """
    (count, d), rest = pool.shape, pool.copy()
    chosen = np.empty(d, np.int64)
    for position in range(d):
        best, furthest = -1, 0.0
        for row in range(count):
            distance = 0.0
            for k in range(d):
                distance += abs_squared(rest[row, k])
            if distance > max(INDEPENDENCE_TOL, min(10 * tol, 0.2)) ** 2 and (
                best < 0
                or ranks[row] < ranks[best]
                or (ranks[row] == ranks[best] and distance > 1.01 * furthest)
            ):
                best, furthest = row, distance
        if best < 0:
            return chosen[:position]
        chosen[position], new = best, rest[best].copy()
        for row in range(count):
            overlap = new[0] * 0
            for k in range(d):
                overlap += rest[row, k] * new[k].conjugate()
            for k in range(d):
                rest[row, k] -= overlap * (1 / furthest) * new[k]
    return chosen


@jit
def rotate_to_singular_frame(Q: Array, c: Array) -> tuple[Floats, Array]:
    """Return the singular values of the element ``U S V^H``, and the stack of ``U^H Q[k] V``."""
    d, m, n = Q.shape
    u, sigma, vh = svd(element(Q, c), FULL)
    half, rotated = np.empty((d, m, n), Q.dtype), np.empty((d, m, n), Q.dtype)
    product(Q.reshape(d * m, n), PLAIN, vh, ADJOINT, half.reshape(d * m, n))
    for k in range(d):
        product(u, ADJOINT, half[k], PLAIN, rotated[k])
    return sigma, rotated


@jit.helper
def _weighted_least_squares(rotated: Array, weights: Floats, z: Array, c: Array) -> None:
    """Minimise the entrywise weighted Frobenius norm of the element, for a fixed inner product with z.

    Entry (i, j) has the weight ``weights[i] * weights[m + j]``. With H the Gram matrix of the weighted stack,
    c becomes ``H^-1 z``, normalised.
    """
    d, m, n = rotated.shape
    for k in range(d):
        for i in range(m):
            for j in range(n):
                rotated[k, i, j] *= weights[i] * weights[m + j]
    rows, gram = rotated.reshape(d, m * n), np.empty((d, d), rotated.dtype)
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
def irls_step(sigma: Floats, rotated: Array, smoothing: float, z: Array, c: Array) -> None:
    """Take a step of iteratively reweighted least squares (IRLS) on the smoothed ``sum(log(sigma))``.

    In the frame of the singular vectors, entry (i, j) is divided by
    ``sqrt(max(sigma_i, smoothing) * max(sigma_j, smoothing))``. Reweighting for low rank follows Mohan and
    Fazel (2012), and its use here is nbopt's own.
    """
    _, m, n = rotated.shape
    weights = np.empty(m + n)
    for j in range(m + n):
        index = j if j < m else j - m
        weights[j] = 1 / math.sqrt(max(sigma[index] if index < len(sigma) else 0.0, smoothing))
    _weighted_least_squares(rotated, weights, z, c)


@jit
def gauss_newton_step(rotated: Array, rank: int, z: Array, c: Array) -> None:
    """Minimise ``|U2^H X V2|``, where U2 and V2 are the current singular vectors beyond `rank`.

    That is the linearised distance of X from the matrices of that rank, so the convergence is quadratic near
    one. This step is nbopt's own replacement for the paper's alternating projections.
    """
    _, m, n = rotated.shape
    weights = np.empty(m + n)
    for j in range(m + n):
        weights[j] = 1.0 if (j if j < m else j - m) >= rank else 0.0
    _weighted_least_squares(rotated, weights, z, c)


@jit
def irls(
    Q: Array, z: Array, c: Array, smoothing: float, n_steps: int, generic_rank: int, tol: float
) -> tuple[float, bool]:
    """Take up to `n_steps` IRLS steps while the smoothing decreases. Return it, and whether to stop.

    A `smoothing` of 0 starts the schedule. IRLS stops at a rank below `generic_rank`, which is that of a
    random element, or at a fixed point.
    """
    for _ in range(n_steps):
        sigma, rotated = rotate_to_singular_frame(Q, c)
        rank = numerical_rank(sigma, tol)
        if rank < generic_rank and sigma[rank - 1] > min(RANK_GAP * tol, math.sqrt(tol)):
            return smoothing, True
        smoothing = 0.6 * smoothing if smoothing > 0 else 0.3 * sigma[0]
        least_ratio, after_gap = 0.05, math.inf
        for j in range(1, generic_rank):
            if sigma[j] < least_ratio * sigma[j - 1]:
                least_ratio, after_gap = sigma[j] / sigma[j - 1], sigma[j]
        smoothing = max(min(smoothing, after_gap), 0.1 * tol, 1e-13)
        before, movement = c.copy(), 0.0
        irls_step(sigma, rotated, smoothing, z, c)
        for k in range(len(c)):
            movement += abs_squared(c[k] - before[k])
        # This is a fixed point, and less smoothing would not change the weights.
        if movement < 1e-8 and smoothing < 0.1 * sigma[generic_rank - 1]:
            return smoothing, True
    return smoothing, False


@jit.helper
def _gauss_newton_correction(sigma: Floats, rotated: Array, rank: int, c: Array) -> Array:
    """Return c after a Gauss-Newton step in correction form, whose rounding error shrinks with the tail."""
    d, m, n = rotated.shape
    rows, step = np.empty((d, (m - rank) * (n - rank)), c.dtype), np.zeros(d, c.dtype)
    for k in range(d):
        for i in range(rank, m):
            for j in range(rank, n):
                rows[k, (i - rank) * (n - rank) + j - rank] = rotated[k, i, j]
        for j in range(rank, len(sigma)):
            step[k] += rotated[k, j, j].conjugate() * sigma[j]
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
    """Return the element's numerical rank, after Gauss-Newton steps that take its tail norm to rounding."""
    sigma, rotated = rotate_to_singular_frame(Q, c)
    rank = numerical_rank(sigma, tol)
    tail = tail_norm(sigma, rank)
    for _ in range(MAX_POLISH_STEPS):
        if tail < 1e-15:
            break
        trial, movement = _gauss_newton_correction(sigma, rotated, rank, c), 0.0
        sigma, rotated = rotate_to_singular_frame(Q, trial)
        for k in range(len(c)):
            movement += abs_squared(trial[k] - c[k])
        if not tail_norm(sigma, rank) < 0.5 * tail or movement > tol:  # a long step leaves this element
            break
        tail = tail_norm(sigma, rank)
        for k in range(len(c)):
            c[k] = trial[k]
    return rank


@jit
def enclosed_subspace(Q: Array, c: Array, rank: int, tol: float) -> Array:
    """Return orthonormal coefficients for all elements within this one's column and row spaces.

    They are the null space of the map from coefficients to the entries of ``U^H X V`` outside the leading
    `rank` by `rank` block.
    """
    d, m, n = Q.shape
    rotated = rotate_to_singular_frame(Q, c)[1]
    for k in range(d):
        for i in range(rank):
            for j in range(rank):
                rotated[k, i, j] = 0
    u, outside, _ = svd(rotated.reshape(d, m * n), THIN)
    count = 0
    for value in outside:
        count += value <= min(100 * tol, math.sqrt(tol))
    rows = np.empty((count, d), Q.dtype)
    for row in range(count):
        for k in range(d):
            rows[row, k] = u[k, d - 1 - row].conjugate()
    return rows


@jit
def published_step(Q: Array, c: Array, rank: int, shrink: bool) -> tuple[int, float]:
    """Take one step of Nakatsukasa, Soma and Uschmajew (2017): reduce the rank, and project back.

    With `shrink` it is phase I: the s singular values above NOISE_LEVEL are scaled to unit norm, and
    soft-thresholded by ``SHRINKAGE / sqrt(s)``. Otherwise it is phase II, which truncates to `rank`. The
    result Y is projected by ``c[k] = <Q[k], Y>`` and normalised. Return how many singular values were kept,
    and the norm of the others.
    """
    d, m, n = Q.shape
    u, sigma, vh = svd(element(Q, c), THIN)
    if shrink:
        count, total = 0, 0.0
        for value in sigma:
            if value > NOISE_LEVEL or count == 0:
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
    return rank, tail_norm(sigma, rank)
