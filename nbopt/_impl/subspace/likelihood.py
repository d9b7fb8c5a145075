"""The most likely basis of a space whose elements have unknown ranks and unknown noise.

If each source is Gaussian with row and column covariances of its own, then minus the log-likelihood is the
sum of the elements' mean log singular values, less ``log |det C|`` for their coefficients C. This is
independent component analysis, with fast decay of the singular values in the place of sparsity. IRLS steps on
one element at a time descend it. Each element's lower singular values are levelled, since they are noise.
"""

import math

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._impl.subspace.matrix_space import MatrixSpace, Solution, normal_to_others, normalised, thin_svd
from nbopt._impl.subspace.step_kernels import irls_step, rotate_to_singular_frame
from nbopt._types import Array, Floats

MAX_PASSES = 200
STEP_TOL = 1e-3
# The singular values are levelled from this share of the way down.
_LEVELLED = 0.6


def centred(space: MatrixSpace) -> MatrixSpace:
    """Shrink the mean row and the mean column to the size of the other rows and columns.

    No rank changes. Pictures share their brightness, and would otherwise be made orthogonal by subtracting
    one from another. The stack is left unnormalised, so that coefficients keep their meaning.
    """
    Q = space.Q
    for axis in (1, 2):
        means = Q.mean(axis=axis, keepdims=True)
        length, rest = Q.shape[axis], np.linalg.norm(Q - means)
        if 0 < rest < (size := length * np.linalg.norm(means)):
            Q = Q - (1 - rest / size) * means
    return MatrixSpace(Q, space.tol, space.weights)


def cost(space: MatrixSpace, basis: Array) -> float:
    sigma = thin_svd(space.elements(basis), vectors=False)
    levelled = np.maximum(sigma, np.array([[_level(space, each)] for each in sigma]))
    return float(np.log(levelled).mean(axis=1).sum() - np.linalg.slogdet(basis)[1])


def descend(space: MatrixSpace, start: Array) -> tuple[float, Solution]:
    """Return the cost, and the basis, at a local minimum."""
    orthonormal, triangle = np.linalg.qr(space.Q.reshape(len(space), -1).T)
    Q = np.ascontiguousarray(orthonormal.T).reshape(space.Q.shape)
    basis = normalised(start @ triangle.T)
    n_iter, movement = 0, math.inf
    while n_iter < MAX_PASSES and movement >= STEP_TOL:
        n_iter, movement = n_iter + 1, 0.0
        for index, c in enumerate(basis):
            checkpoint()
            previous, (sigma, rotated) = c.copy(), rotate_to_singular_frame(Q, c)
            level = _level(space, sigma)
            irls_step(sigma, rotated, level, normal_to_others(basis, index), c)
            # Near a gap, a step is small only if it is also small beside the noise.
            step = np.linalg.norm(c - previous * np.vdot(previous, c))
            movement = max(movement, min(step / min(1, 100 * level), step / 1e-7))
    basis = np.ascontiguousarray(normalised(np.linalg.solve(triangle, basis.T).T))
    return cost(space, basis), Solution(basis, movement < STEP_TOL, n_iter)


def _level(space: MatrixSpace, sigma: Floats) -> float:
    return max(sigma[int(_LEVELLED * len(sigma))], space.tol, 1e-13)
