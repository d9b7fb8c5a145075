"""Hypergraphs, their energies and their Laplacian systems, for nopython code."""

import math
from typing import NamedTuple

import numba
import numpy as np

from nbopt._compiler.intrinsics import as_read_only
from nbopt._compiler.jit import jit
from nbopt._impl.hypergraph.edge_kernels import ARC, ORACLE, Edges, canonicalize_pins, lovasz_extensions
from nbopt._impl.laplacian import standalone_kernels as standalone
from nbopt._impl.laplacian.descent_kernels import sweep
from nbopt._impl.laplacian.gap_kernels import Dual, VertexTerms, energy_and_gap
from nbopt._numeric.random_streams import new_stream
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Floats

__all__ = ["arrays", "energy", "smooth", "solve"]

_MAX_SWEEPS = 20_000
_OVER_RELAXATION = 1.5  # saves a quarter of the sweeps


class Solved(NamedTuple):
    x: Floats
    energy: float
    gap: float
    status: int


@jit
def arrays(starts: Array, pins: Array, weights: Array, n_vertices: int) -> Edges:
    """Build an undirected hypergraph from compressed rows, in one pass and a sort of each edge.

    The result is what `Hypergraph.arrays` would be. It shares no memory with the arguments.

    Parameters
    ----------
    starts : ndarray of shape (n_edges + 1,)
        Edge e has the pins ``starts[e]:starts[e + 1]``. The entries rise from 0 to the number of pins.
    pins : ndarray of shape (n_pins,)
        The vertices of all the edges, as numbers below `n_vertices`. One that an edge repeats counts once.
    weights : ndarray of shape (n_edges,)
        The non-negative weight of each edge.
    n_vertices : int
        How many vertices there are, isolated ones included.

    Returns
    -------
    opaque
        The hypergraph, for the other kernels. If an argument is bad, its ``n_vertices`` is -1 and they all
        report bad input.

    See Also
    --------
    nbopt.hypergraph.Hypergraph.from_edges : The same from Python, with any ids.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.laplacian import arrays, energy
    >>> @numba.njit()
    ... def window_energy(x):
    ...     pins = np.arange(len(x))
    ...     return energy(arrays(np.array([0, 3, 5]), pins, np.ones(2), len(x)), x)
    >>> window_energy(np.array([0.0, 1, 3, 0, 1]))
    10.0
    """
    copied, valid = _as_floats(weights)
    valid &= len(starts) == len(weights) + 1 and starts[0] == 0 and starts[-1] == len(pins)
    valid &= 0 <= n_vertices < 2**31 and n_vertices == numba.int64(n_vertices)
    bounds, vertices = np.zeros(len(weights) + 1, np.int64), np.empty(len(pins), np.int64)
    for e in range(len(weights) if valid else 0):
        bounds[e + 1] = starts[e + 1]
        valid &= bounds[e] <= bounds[e + 1] == starts[e + 1] and copied[e] >= 0
    for k in range(len(pins)):
        vertices[k] = pins[k]
        valid &= 0 <= vertices[k] == pins[k] and vertices[k] < n_vertices
    n, m = (numba.int64(n_vertices), len(weights)) if valid else (-1, 0)
    kinds = np.zeros(m, np.int8)
    ends, head_starts, tail_ends, distinct = canonicalize_pins(
        max(n, 0), vertices, bounds, bounds, kinds, m < 0
    )
    return Edges(
        n,
        as_read_only(ends),
        as_read_only(head_starts),
        as_read_only(tail_ends),
        as_read_only(distinct[: ends[m]]),
        as_read_only(copied[:m]),
        as_read_only(kinds),
        as_read_only(copied[:0]),
    )


@jit
def energy(arrays: Edges, x: Array) -> float:
    """Return the sum over the edges of ``w * f(x) ** 2``, in one pass over the pins.

    Here w is an edge's weight and f the Lovász extension of its cut function, as in Fujii, Soma and Yoshida
    (arXiv:1803.10923). For a hyperarc, ``f(x) = max(0, max(x[tails]) - min(x[heads]))``.

    Parameters
    ----------
    arrays : opaque
        The hypergraph, from `Hypergraph.arrays` or :func:`arrays`.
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
def smooth(arrays: Edges, a: Array, b: Array, tol: float, seed: int) -> Solved:
    """Minimise ``energy(x) / 2 + sum(a * x ** 2) / 2 - b @ x`` by dual block descent.

    The method is that of Li, He and Milenkovic (2018), over-relaxed. A sweep is linear in the pins. Some tens
    of sweeps suffice when `a` is a tenth of the degrees. A much smaller `a` needs far more, and
    :func:`solve` is then the better tool.

    Parameters
    ----------
    arrays : opaque
        The hypergraph, from `Hypergraph.arrays` or :func:`arrays`. It must have no oracle edge.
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
    x, lower, upper = np.zeros(max(n, 0)), np.empty(len(a)), np.empty(len(a))
    valid = len(a) == len(b) == n and tol >= 0
    if not (finite and also_finite):
        return Solved(x, math.nan, math.nan, NOT_FINITE)
    for kind in arrays.kinds:
        valid &= kind != ORACLE
    for each in regularization:
        valid &= each > 0
    if not valid:
        return Solved(x, math.nan, math.nan, BAD_INPUT)
    for v in range(n):
        x[v], lower[v], upper[v] = supplies[v] / regularization[v], -np.inf, np.inf
    terms = VertexTerms(regularization, supplies, lower, upper)
    stream = new_stream(numba.int64(seed), numba.int64(0))
    dual, floor = Dual(np.zeros(len(arrays.pins)), np.zeros(len(arrays.weights))), 0.0
    for v in range(n):
        floor += 1e-26 * supplies[v] * x[v]  # the gap that rounding x alone can cause
    for _ in range(_MAX_SWEEPS // 5):
        for _ in range(5):
            sweep(arrays, regularization, x, dual, _OVER_RELAXATION, stream)
        found, gap = energy_and_gap(arrays, terms, x, lovasz_extensions(arrays, x), dual)
        if not math.isfinite(gap):
            return Solved(x, math.nan, math.nan, NOT_FINITE)
        if gap <= max(tol * found / 2, floor):
            return Solved(x, found, gap, DONE)
    return Solved(x, found, gap, AT_LIMIT)


@jit
def solve(arrays: Edges, a: Array, b: Array, fixed: Array, tol: float) -> Solved:
    """Minimise ``energy(x) / 2 + sum(a * x ** 2) / 2 - b @ x``, with some entries of x fixed.

    With `a` at 0 that is the system ``L(x) ∋ b`` of Fujii, Soma and Yoshida (arXiv:1803.10923). The method is
    the interior point of :func:`nbopt.laplacian.solve` with its sparse solver. It takes 10 to 40 steps, each
    nearly linear in the pins, and one step on a graph.

    Parameters
    ----------
    arrays : opaque
        The hypergraph, from `Hypergraph.arrays` or :func:`arrays`. It must have only hyperedges and
        hyperarcs.
    a : ndarray of shape (n_vertices,)
        The regularization of each vertex, which may be 0.
    b : ndarray of shape (n_vertices,)
        The supply at each vertex, or if negative the demand. It is ignored where x is fixed.
    fixed : ndarray of shape (n_vertices,)
        The value at which each vertex is held, and NaN where it is free.
    tol : float
        It stops when the duality gap is at most ``tol * energy / 2``.

    Returns
    -------
    x : ndarray of shape (n_vertices,)
        A minimiser. It has mean 0 on a component in which no vertex is fixed or regularised.
    energy : float
        The energy at `x`.
    gap : float
        The duality gap: the objective at `x` is at most this far above its minimum.
    status : int
        0 when done. 1 if the gap stalled, as it does where the arcs let no supply reach a demand. -1 for a
        wrong length, a negative `a`, a cardinality or oracle edge, or a b that does not sum to 0 on a
        component in which no vertex is fixed or regularised. -2 if a number is not finite.

    See Also
    --------
    smooth : Faster when every vertex is strongly regularised.
    nbopt.laplacian.solve : The same from Python, for every kind of edge.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hypergraph import Hypergraph
    >>> from nbopt.kernels.laplacian import solve
    >>> H, zeros = Hypergraph.from_edges([[0, 1, 2], [2, 3]]), np.zeros(4)
    >>> found = solve(H.arrays, zeros, zeros, np.array([1, np.nan, np.nan, 0]), 1e-9)
    >>> round(float(found.x[2]), 3), found.status
    (0.5, 0)
    """
    (regularization, finite), (supplies, also_finite), (x, _) = (
        _as_floats(a),
        _as_floats(b),
        _as_floats(fixed),
    )
    valid = len(a) == len(b) == len(x) == arrays.n_vertices and tol >= 0
    for value in x:
        finite &= not math.isinf(value)
    if not (finite and also_finite):
        return Solved(x, math.nan, math.nan, NOT_FINITE)
    for kind in arrays.kinds:
        valid &= kind == ARC
    for each in regularization:
        valid &= each >= 0
    if not valid:
        return Solved(x, math.nan, math.nan, BAD_INPUT)
    edges, weight = standalone.cuttable_edges(arrays)
    problem = standalone.standardise(edges, weight, regularization, supplies, x)
    start, nodes, free, component, _, _, scale = problem
    if not scale < np.inf:
        return Solved(x, math.nan, math.nan, NOT_FINITE if scale > 0 else BAD_INPUT)
    terms = standalone.bounded_terms(edges, regularization, supplies, start, nodes, component)
    solution, found, gap, status = standalone.interior_point(edges, terms, start, nodes, free, float(tol))
    standalone.restore(problem, solution, x)
    return Solved(x, found * weight * scale * scale, gap * weight * scale * scale, status)


@jit.helper
def _as_floats(values: Array) -> tuple[Floats, bool]:
    out, finite = np.empty(len(values)), True
    for i in range(len(out)):
        out[i] = values[i]
        finite &= math.isfinite(out[i])
    return out, finite
