"""Hypergraph energies and smoothing for nopython code. Both take the `arrays` of a hypergraph."""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import ORACLE, Edges, extensions
from nbopt._impl.laplacian.descent_kernels import sweep
from nbopt._impl.laplacian.gap_kernels import Dual, Terms, energy_and_gap
from nbopt._numeric.random_streams import new_stream
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Floats

__all__ = ["energy", "smooth"]

_MOST_SWEEPS = 20_000


class Smoothed(NamedTuple):
    x: Floats
    energy: float
    gap: float
    status: int


@jit
def energy(arrays: Edges, x: Array) -> float:
    """Return the sum over the edges of ``w * f(x) ** 2``, in one pass over the pins.

    Parameters
    ----------
    arrays : opaque
        `Hypergraph.arrays`.
    x : ndarray of shape (n_vertices,)
        In the order of `Hypergraph.vertices`.

    Returns
    -------
    float
        NaN if `x` has the wrong length or is not finite, or if an edge is an oracle.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.kernels.laplacian import energy
    >>> @numba.njit()
    ... def roughness(arrays, x):
    ...     return energy(arrays, x) / (x**2).sum()
    >>> roughness(Hypergraph.from_edges([[0, 1, 2]]).arrays, np.array([1.0, 0, -1]))
    2.0
    """
    point, finite = _as_floats(x)
    if len(x) != arrays.n_vertices or not finite:
        return math.nan
    values, total = extensions(arrays, point), 0.0
    for e in range(len(values)):
        total += arrays.weights[e] * values[e] ** 2
    return total


@jit
def smooth(arrays: Edges, a: Array, b: Array, tol: float, seed: int) -> Smoothed:
    """Minimise ``energy(x) / 2 + sum(a * x ** 2) / 2 - b @ x`` by dual block descent.

    A sweep is linear in the pins. Some tens of them do when `a` is a tenth of the degrees, and far more when
    it is much smaller, where :func:`nbopt.laplacian.solve` is the better tool.

    Parameters
    ----------
    arrays : opaque
        `Hypergraph.arrays`, without oracle edges.
    a : ndarray of shape (n_vertices,)
        Positive.
    b : ndarray of shape (n_vertices,)
        To smooth a signal y, this is ``a * y``.
    tol : float
        It stops when the gap is at most this share of half the energy.
    seed : int
        Fixes the order of the edges.

    Returns
    -------
    x : ndarray of shape (n_vertices,)
        The minimiser, which is unique.
    energy : float
        The energy at `x`.
    gap : float
        The objective at `x` is at most this far above the least.
    status : int
        0 when done, 1 after 20,000 sweeps, -1 for a wrong length, an oracle edge or an `a` that is not
        positive, -2 if a number is not finite.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.kernels.laplacian import smooth
    >>> @numba.njit()
    ... def denoised(arrays, y):
    ...     return smooth(arrays, np.ones(len(y)), y, 1e-9, 0).x
    >>> denoised(Hypergraph.from_edges([[0, 1, 2]]).arrays, np.array([0.0, 1.5, 3])).round(3)
    array([1. , 1.5, 2. ])
    """
    n, (stiffness, finite), (supplies, also_finite) = arrays.n_vertices, _as_floats(a), _as_floats(b)
    x, lower, upper, valid = np.zeros(n), np.empty(n), np.empty(n), len(a) == len(b) == n and tol >= 0
    if not (finite and also_finite):
        return Smoothed(x, math.nan, math.nan, NOT_FINITE)
    for kind in arrays.kinds:
        valid &= kind != ORACLE
    for each in stiffness:
        valid &= each > 0
    if not valid:
        return Smoothed(x, math.nan, math.nan, BAD_INPUT)
    for v in range(n):
        x[v], lower[v], upper[v] = supplies[v] / stiffness[v], -np.inf, np.inf
    terms, stream = Terms(stiffness, supplies, lower, upper), new_stream(numba.int64(seed), numba.int64(0))
    dual, floor = Dual(np.zeros(len(arrays.pins)), np.zeros(len(arrays.weights))), 0.0
    for v in range(n):
        floor += 1e-26 * supplies[v] * x[v]  # the rounding in x, squared
    for _ in range(_MOST_SWEEPS // 5):
        sweep(arrays, stiffness, x, dual, numba.int64(5), stream)
        found, gap = energy_and_gap(arrays, terms, x, extensions(arrays, x), dual)
        if not math.isfinite(gap):
            return Smoothed(x, math.nan, math.nan, NOT_FINITE)
        if gap <= max(tol * found / 2, floor):
            return Smoothed(x, found, gap, DONE)
    return Smoothed(x, found, gap, AT_LIMIT)


@jit.helper
def _as_floats(values: Array) -> tuple[Floats, bool]:
    out, finite = np.empty(len(values)), True
    for i in range(len(out)):
        out[i] = values[i]
        finite &= math.isfinite(out[i])
    return out, finite
