"""Tensor spectral norms for nopython code. :mod:`nbopt.tensor` has the checked Python functions."""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.lapack import THIN, svd
from nbopt._impl.tensor.start_kernels import N_FINALISTS, ROUND_SWEEPS, random_starts, starts_block
from nbopt._impl.tensor.sweeps_kernels import lay_out, sweep_block
from nbopt._numeric.fields_kernels import scaled_copy
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Floats, Indices

__all__ = ["spectral_norm"]

_TOL = 1e-13
_MAX_SWEEPS = 10_000


class RankOne(NamedTuple):
    value: float
    vectors: Array
    status: int


@jit
def spectral_norm(X: Array, n_starts: int, seed: int) -> RankOne:
    """Find the best rank-one approximation of a tensor, by the higher-order power method from many starts.

    It maximises ``|<X, outer(u_1, ..., u_d)>|`` over unit vectors, with the iteration of De Lathauwer, De
    Moor and Vandewalle (2000). The worse half of the starts is dropped every few sweeps. The value is
    attained, so it never exceeds the spectral norm, and it equals the norm for vectors and matrices. A sweep
    takes about ``3 * X.size`` operations for each start. `X` is copied once.

    Parameters
    ----------
    X : ndarray
        The tensor, of any order and stride. The vectors are complex if it is.
    n_starts : int
        The number of starting points, at least 1. More make a poor local maximum less likely. The default of
        :func:`nbopt.tensor.spectral_norm` is 256.
    seed : int
        Fixes the random starts.

    Returns
    -------
    value : float
        NaN if `status` is negative.
    vectors : ndarray of shape (X.ndim, max(X.shape))
        ``vectors[k, :X.shape[k]]`` is the unit vector of mode k, and the rest is zero. The approximation
        is `value` times their outer product.
    status : int
        0 when converged, 1 after 10,000 sweeps, -1 for an empty tensor or no starts, -2 if an entry or
        the value is not finite.

    See Also
    --------
    nbopt.tensor.spectral_norm : The Python function, which also gives an upper bound.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.tensor import spectral_norm
    >>> @numba.njit()
    ... def entanglement(state):
    ...     return 1 - spectral_norm(state, 32, 0).value ** 2
    >>> ghz = np.zeros((2, 2, 2))
    >>> ghz[0, 0, 0] = ghz[1, 1, 1] = 0.5**0.5
    >>> round(entanglement(ghz), 12)
    0.5
    """
    x, scale = scaled_copy(X)
    shape, order, longest = np.empty(X.ndim + 2, np.int64), 0, 0
    for n in X.shape:
        shape[order], longest = n, max(longest, n)
        order += n > 1
    vectors = np.zeros((X.ndim, longest), x.dtype)
    if len(x) == 0 or n_starts < 1:
        return RankOne(math.nan, vectors, BAD_INPUT)
    if math.isnan(scale):
        return RankOne(math.nan, vectors, NOT_FINITE)
    if order > 2:
        value, found, converged = _successive_halving(
            x, shape[:order], numba.int64(n_starts), numba.int64(seed)
        )
    else:
        m = shape[0] if order else 1
        u, sigma, vh = svd(x.reshape(m, len(x) // m), THIN)
        value, found, converged = sigma[0], np.empty(m + len(x) // m, x.dtype), True
        phase = vh[0, 0] if order < 2 else 1.0
        for i in range(len(found)):
            found[i] = u[i, 0] * phase if i < m else vh[0, i - m]
    offset = 0
    for mode, n in enumerate(X.shape):
        if n == 1 and (order or mode):
            vectors[mode, 0] = 1
        else:
            for i in range(n):
                vectors[mode, i] = found[offset + i]
            offset += n
    if math.isinf(value * scale):
        return RankOne(math.nan, vectors, NOT_FINITE)
    return RankOne(value * scale, vectors, DONE if converged else AT_LIMIT)


@jit.helper
def _successive_halving(x: Array, shape: Indices, n_starts: int, seed: int) -> tuple[float, Array, bool]:
    layout = lay_out(shape, numba.boolean(False))
    tensors, block, n_blocks = x.reshape(1, len(x)), numba.int64(0), numba.int64(1)
    length, tensors32 = layout.vectors[-1], np.empty((0, 0), np.float32)
    random_vectors, vectors = np.empty((n_starts, length), x.dtype), np.empty((1, n_starts, length), x.dtype)
    random_starts(shape, seed, random_vectors)
    starts_block(block, n_blocks, tensors, shape, random_vectors, vectors)
    while True:
        final = n_starts <= N_FINALISTS
        values, converged = np.zeros((1, n_starts)), np.zeros((1, n_starts), np.bool_)
        n_iter = np.zeros((1, n_starts), np.int64)
        n_sweeps, asvd = _MAX_SWEEPS if final else ROUND_SWEEPS, numba.boolean(False)
        sweep_block(
            block,
            n_blocks,
            tensors,
            tensors32,
            layout,
            asvd,
            n_sweeps,
            _TOL,
            final,
            vectors,
            values,
            converged,
            n_iter,
        )
        n_starts = 1 if final else max(n_starts // 2, N_FINALISTS)
        kept = np.empty((1, n_starts, length), x.dtype)
        for place in range(n_starts):
            best = _argmax(values[0])
            if final:
                return values[0, best], vectors[0, best], converged[0, best]
            values[0, best] = -1
            for row in range(length):
                kept[0, place, row] = vectors[0, best, row]
        vectors = kept


@jit.inline
def _argmax(values: Floats) -> int:
    best = 0
    for j in range(len(values)):
        if values[j] > values[best]:
            best = j
    return best
