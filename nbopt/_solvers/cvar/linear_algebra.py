"""Positive semidefinite systems, by factorization or by conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from nbopt._core.progress import checkpoint
from nbopt.kernels._types import Floats


def solve_semidefinite(matrix: Floats, right: Floats) -> Floats:
    """Solve with the least damping that lets Cholesky's method through."""
    ridge = np.diag(np.diag(matrix) + 1e-3 * np.diag(matrix).mean())
    for damping in np.geomspace(1e-14, 1, 8):
        factor, failed = lapack.dpotrf(matrix + damping * ridge, overwrite_a=True)
        if not failed:
            return lapack.dpotrs(factor, right)[0]
    return np.zeros_like(right)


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
