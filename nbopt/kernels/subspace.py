"""Low-rank elements of matrix spaces for nopython code. :mod:`nbopt.subspace` finds whole bases."""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler.blas import PLAIN, product
from nbopt._compiler.jit import jit
from nbopt._compiler.lapack import THIN, svd
from nbopt._impl.subspace.step_kernels import (
    MAX_IRLS_STEPS,
    element,
    enclosed_subspace,
    irls,
    numerical_rank,
    polish,
    tail_norm,
)
from nbopt._numeric.fields_kernels import normalise, random_unit_vector, scaled_copy
from nbopt._numeric.random_streams import new_stream
from nbopt._types import BAD_INPUT, DONE, NOT_FINITE, Array

__all__ = ["lowest_rank"]

_TOL = 1e-10


class Element(NamedTuple):
    matrix: Array
    rank: int
    residual: float
    status: int


@jit
def lowest_rank(matrices: Array, seed: int) -> Element:
    """Search the span of some matrices for a nonzero element of low rank.

    It minimises the rank of ``sum(c[k] * matrices[k])`` over the nonzero combinations, which is the greedy
    step of Nakatsukasa, Soma and Uschmajew (2017). From each of up to ``8 + 4 d`` random starts it runs
    nbopt's iteratively reweighted least squares on the sum of the log singular values, and then searches
    again
    among the elements that share the result's column and row spaces. The problem is NP-hard, so a lower
    rank may exist. A start takes some tens of SVDs, and the search ends at once on reaching rank one.

    Parameters
    ----------
    matrices : ndarray of shape (d, m, n)
        The d matrices that span the space, real or complex, with any stride. They may be dependent.
    seed : int
        Fixes the starts.

    Returns
    -------
    matrix : ndarray of shape (m, n)
        An element of the span, with Frobenius norm 1.
    rank : int
        Its rank, measured to 1e-10. It is 0 if `status` is negative.
    residual : float
        Its distance from the nearest matrix of that rank.
    status : int
        0 when done, -1 if the matrices are empty or all zero, -2 if an entry is not finite.

    See Also
    --------
    nbopt.subspace.low_rank_basis : Finds a whole basis, in Python.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.subspace import lowest_rank
    >>> @numba.njit()
    ... def least_rank(matrices):
    ...     return lowest_rank(matrices, 0).rank
    >>> least_rank(np.stack([np.eye(3), np.diag([2.0, 1, 1])]))
    1
    """
    d, m, n = matrices.shape
    rows = scaled_copy(matrices[:0])[0]
    best = np.zeros((m, n), rows.dtype)
    stack, total = np.empty((d, m * n), rows.dtype), 0.0
    for k in range(d):
        rows, scale = scaled_copy(matrices[k : k + 1])
        if math.isnan(scale):
            return Element(best, 0, math.nan, NOT_FINITE)
        total += normalise(rows)
        for j in range(m * n):
            stack[k, j] = rows[j]
    if total == 0:
        return Element(best, 0, math.nan, BAD_INPUT)
    _, weights, orthonormal = svd(stack, THIN)
    d = numerical_rank(weights, _TOL)
    tol = max(_TOL, 1e-14 / weights[d - 1])  # nearly dependent matrices magnify their rounding errors
    stream, best_rank, residual = new_stream(numba.int64(seed), numba.int64(0)), min(m, n) + 1, 0.0
    for _ in range(8 + 4 * d):
        Q = orthonormal[:d].reshape(d, m, n)
        while best_rank > 1:
            z = np.empty(len(Q), Q.dtype)
            random_unit_vector(stream, z)
            c, generic_rank = z.copy(), numerical_rank(svd(element(Q, z), THIN)[1], tol)
            irls(Q, z, c, 0.0, numba.int64(MAX_IRLS_STEPS), generic_rank, tol)
            rank = polish(Q, c, tol)
            if rank < best_rank:
                best, best_rank = element(Q, c), rank
                residual = tail_norm(svd(best, THIN)[1], rank)
            subspace = enclosed_subspace(Q, c, rank, tol)
            if not 1 < len(subspace) < len(Q):
                break
            smaller = np.empty((len(subspace), m * n), Q.dtype)
            product(subspace, PLAIN, Q.reshape(len(Q), m * n), PLAIN, smaller)
            Q = smaller.reshape(len(subspace), m, n)
    return Element(best, best_rank, residual, DONE)
