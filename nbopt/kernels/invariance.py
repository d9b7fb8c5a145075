"""The box program for nopython code. :mod:`nbopt.invariance` builds it from a model."""

import math
from typing import NamedTuple

import numpy as np

from nbopt._compiler.blas import add_combination
from nbopt._compiler.intrinsics import as_read_only, stay_rolled, variable
from nbopt._compiler.jit import jit
from nbopt._impl.invariance.simplex_kernels import PAUSED, STATUS, BoxProgram, SimplexState, dual_simplex
from nbopt._types import BAD_INPUT, Array, Floats

__all__ = ["largest_box"]


class Box(NamedTuple):
    x: Floats
    value: float
    prices: Floats
    multipliers: Floats
    status: int


@jit
def largest_box(A: Array, b: Array, upper: Array) -> Box:
    """Maximise ``sum(x)`` with ``A @ x <= b`` and ``0 <= x <= upper``, by a dual simplex method.

    This is the linear program of Hara, Ikeno, Soma and Maehara (2018), for any `A`. The solver, with bound
    flipping and row generation, is nbopt's own, and is fastest when few rows bind. It copies `A` unless
    that is C-ordered float64.

    Parameters
    ----------
    A : ndarray of shape (m, n)
        The constraints' coefficients, a row for each constraint. They may have any sign.
    b : ndarray of shape (m,)
        The constraints' right-hand sides.
    upper : ndarray of shape (n,)
        The variables' upper bounds, which must be finite and not negative.

    Returns
    -------
    x : ndarray of shape (n,)
        An optimal vertex.
    value : float
        Its sum, or NaN if `status` is negative.
    prices : ndarray of shape (n,)
        ``(multipliers @ A) * upper``.
    multipliers : ndarray of shape (m,)
        The rows' dual values.
    status : int
        0 when done, 1 at the limit of iterations, -1 if the shapes do not match or a bound is negative, -2
        if an entry is not finite, and -3 if the program is infeasible.

    See Also
    --------
    nbopt.invariance.largest_box : The Python function, which also gives the duality gap.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.invariance import largest_box
    >>> @numba.njit()
    ... def box_size(A, b):
    ...     return largest_box(A, b, np.ones(A.shape[1])).value
    >>> box_size(np.array([[1.0, 2, 4]]), np.array([2.0]))
    1.5
    """
    m, n = A.shape
    x, prices, y = np.zeros((1, n)), np.zeros(n), np.zeros((1, m))
    if len(b) != m or len(upper) != n or n == 0:
        return Box(x[0], math.nan, prices, y[0], BAD_INPUT)
    limits, bounds, cost = np.empty((1, m)), np.empty((1, n)), np.empty((1, n))
    for i in range(m):
        stay_rolled()
        limits[0, i] = b[i]
    for j in range(n):
        stay_rolled()
        if upper[j] < 0:
            return Box(x[0], math.nan, prices, y[0], BAD_INPUT)
        bounds[0, j], cost[0, j] = upper[j], 1.0
    stack = np.ascontiguousarray(np.asarray(A, np.float64)).reshape(1, m, n)
    program = BoxProgram(as_read_only(stack), as_read_only(limits), as_read_only(bounds), as_read_only(cost))
    counters, basis_indices = np.zeros((1, 3), np.int64), np.empty((1, 2, min(m, n) + 1), np.int64)
    counters[0, STATUS] = PAUSED
    dual_simplex(variable(0), program, SimplexState(x, y, basis_indices, counters), math.inf)
    add_combination(y[0], stack[0], prices)
    value = 0.0 if counters[0, STATUS] >= 0 else math.nan
    for j in range(n):
        stay_rolled()
        prices[j] *= upper[j]
        value += x[0, j]
    return Box(x[0], value, prices, y[0], counters[0, STATUS])
