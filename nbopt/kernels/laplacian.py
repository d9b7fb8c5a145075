"""Hypergraph energies and smoothing for nopython code. Both take the `arrays` of a hypergraph."""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import ORACLE, Edges, lovasz_extensions
from nbopt._impl.laplacian.descent_kernels import sweep
from nbopt._impl.laplacian.gap_kernels import Dual, VertexTerms, energy_and_gap
from nbopt._numeric.random_streams import new_stream
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Floats

__all__ = ["energy", "smooth"]

_MAX_SWEEPS = 20_000


class Smoothed(NamedTuple):
    x: Floats
    energy: float
    gap: float
    status: int


@jit
def energy(arrays: Edges, x: Array) -> float:
    """Return the sum over the edges of ``w * f(x) ** 2``, in one pass over the pins.

    Here w is an edge's weight and f the Lovász extension of its cut function, as in Fujii, Soma and Yoshida
    (arXiv:1803.10923). For a hyperarc, ``f(x) = max(0, max(x[tails]) - min(x[heads]))``.

    Parameters
    ----------
    arrays : opaque
        The hypergraph, as `Hypergraph.arrays` gives it.
    x : ndarray of shape (n_vertices,)
        The potential of each vertex, in the order of `Hypergraph.vertices`.

    Returns
    -------
    float
        NaN if `x` has the wrong length or is not finite, or if an edge is an oracle.

    See Also
    --------
    nbopt.hypergraph.Hypergraph.energy : The same from Python, with oracle edges too.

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
    values, total = lovasz_extensions(arrays, point), 0.0
    for e in range(len(values)):
        total += arrays.weights[e] * values[e] ** 2
    return total


@jit
def smooth(arrays: Edges, a: Array, b: Array, tol: float, seed: int) -> Smoothed:
    """Minimise ``energy(x) / 2 + sum(a * x ** 2) / 2 - b @ x`` by dual block descent.

    The method is that of Li, He and Milenkovic (2018), over-relaxed. A sweep is linear in the pins. Some tens
    of sweeps suffice when `a` is a tenth of the degrees. A much smaller `a` needs far more, and
    :func:`nbopt.laplacian.solve` is then the better tool.

    Parameters
    ----------
    arrays : opaque
        The hypergraph, as `Hypergraph.arrays` gives it. It must have no oracle edge.
    a : ndarray of shape (n_vertices,)
        The positive regularization of each vertex. The larger it is, the closer x stays to ``b / a``.
    b : ndarray of shape (n_vertices,)
        The supply at each vertex. To smooth a signal y, pass ``a * y``.
    tol : float
        It stops when the duality gap is at most ``tol * energy / 2``.
    seed : int
        Fixes the order of the edges.

    Returns
    -------
    x : ndarray of shape (n_vertices,)
        The minimiser, which is unique.
    energy : float
        The energy at `x`.
    gap : float
        The duality gap: the objective at `x` is at most this far above its minimum.
    status : int
        0 when done, 1 after 20,000 sweeps, -1 for a wrong length, an oracle edge or an `a` that is not
        positive, -2 if a number is not finite.

    See Also
    --------
    nbopt.laplacian.solve : The same from Python, with any regularization and with fixed vertices.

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
    n, (regularization, finite), (supplies, also_finite) = arrays.n_vertices, _as_floats(a), _as_floats(b)
    x, lower, upper, valid = np.zeros(n), np.empty(n), np.empty(n), len(a) == len(b) == n and tol >= 0
    if not (finite and also_finite):
        return Smoothed(x, math.nan, math.nan, NOT_FINITE)
    for kind in arrays.kinds:
        valid &= kind != ORACLE
    for each in regularization:
        valid &= each > 0
    if not valid:
        return Smoothed(x, math.nan, math.nan, BAD_INPUT)
    for v in range(n):
        x[v], lower[v], upper[v] = supplies[v] / regularization[v], -np.inf, np.inf
    terms = VertexTerms(regularization, supplies, lower, upper)
    stream = new_stream(numba.int64(seed), numba.int64(0))
    dual, floor = Dual(np.zeros(len(arrays.pins)), np.zeros(len(arrays.weights))), 0.0
    for v in range(n):
        floor += 1e-26 * supplies[v] * x[v]  # the gap that rounding x alone can cause
    for _ in range(_MAX_SWEEPS // 5):
        sweep(arrays, regularization, x, dual, numba.int64(5), stream)
        found, gap = energy_and_gap(arrays, terms, x, lovasz_extensions(arrays, x), dual)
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
