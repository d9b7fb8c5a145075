"""Positive semidefinite systems, by factorization or by conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from nbopt._core.progress import checkpoint
from nbopt.kernels._types import Floats


def factorise(lower: Floats) -> Callable[[Floats], Floats]:
    """Return a solver for the matrix with this lower triangle, damped just enough for Cholesky's method."""
    diagonal = lower.diagonal()
    ridge = diagonal + 1e-3 * min(diagonal.sum(), 1.0)
    for power in range(-14, 1, 2):
        damped = lower.copy()
        damped.flat[:: len(lower) + 1] += 10.0**power * ridge
        factor, failed = lapack.dpotrf(damped.T, overwrite_a=True, clean=False)
        if not failed:
            return lambda right, factor=factor: lapack.dpotrs(factor, right)[0]  # type: ignore[misc]
    return np.zeros_like


def conjugate_gradients(
    product: Callable[[Floats], Floats], right: Floats, tol: float, max_iter: int
) -> Floats:
    """Solve until the residual has shrunk by `tol`. Every iterate is a descent direction."""
    solution, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    square = first = np.vdot(residual, residual)
    for _ in range(max_iter):
        checkpoint()
        image = product(direction)
        curvature = np.vdot(direction, image)
        if square <= tol**2 * first or curvature <= 0:
            break
        solution += square / curvature * direction
        residual -= square / curvature * image
        square, previous = np.vdot(residual, residual), square
        direction = residual + square / previous * direction
    return solution
