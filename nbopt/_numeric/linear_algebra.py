"""Positive semidefinite systems, by factorization or by conjugate gradients."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack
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
            return partial(_solve_factored, factor)
    return np.zeros_like


def _solve_factored(factor: Floats, right: Floats) -> Floats:
    if right.ndim > 1:
        return lapack.dpotrs(factor, right)[0]
    return blas.dtrsv(
        factor, blas.dtrsv(factor, right, trans=1)
    )  # for one vector, dpotrs takes three times as long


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
