"""Positive semidefinite systems, by factorization or by conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from nbopt._compiler.interrupts import checkpoint
from nbopt._types import Floats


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
    product: Callable[[Floats], Floats],
    right: Floats,
    tol: float,
    max_iter: int,
    precondition: Callable[[Floats], Floats] = np.asarray,
) -> Floats:
    """Solve until the residual has shrunk by `tol`. The functions map arrays of the shape of `right`."""

    def operator(function: Callable[[Floats], Floats]) -> LinearOperator:
        return LinearOperator(
            (right.size,) * 2, lambda v: function(v.reshape(right.shape)).ravel(), dtype=float
        )

    options = {"rtol": tol, "maxiter": max_iter, "callback": lambda _: checkpoint()}
    return cg(operator(product), right.ravel(), M=operator(precondition), **options)[0].reshape(right.shape)
