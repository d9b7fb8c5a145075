"""Lattice maximization for nopython code. :mod:`nbopt.lattice` has the checked Python function."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.lattice.double_greedy_kernels import (
    MAX_SWEEPS,
    TOLERANCE,
    ConcaveSearch,
    double_greedy_pass,
    polish,
)
from nbopt._impl.lattice.rule_kernels import Bisection, Corner
from nbopt._impl.submodular.point_kernels import MAX_BOUND, N_GAINS, NON_FINITE_ITEM, count_gain, new_counters
from nbopt._impl.submodular.types import Objective
from nbopt._numeric.random_streams import new_stream
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Indices

__all__ = ["maximize"]


class Maximum(NamedTuple):
    x: Indices
    value: float
    n_gains: int
    status: int


@jit.generic
def maximize(objective: Objective, bounds: Array, seed: int, corners: bool = False) -> Maximum:
    """Maximize an objective over the integer vectors ``0 <= x <= bounds``.

    It runs double greedy with the bisection rule of Niazadeh, Roughgarden and Wang, and then coordinate
    ascent. If the objective is DR-submodular and not negative at `bounds`, the expected value is at least
    half the optimum. Each pass takes O(log(bound)) gains for a coordinate.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own. Its ``properties`` are not read.
    bounds : integer ndarray of shape (n,)
        The largest count of each item, from 0 to 10^18.
    seed : int
        Fixes the random choices.
    corners : bool, default=False
        Whether to use the corner rule instead. It has the guarantee if each axis has its maximum at 0 or at
        the bound, as revenue does.

    Returns
    -------
    x : ndarray of shape (n,)
        The count of each item.
    value : float
        Its value, or NaN if `status` is negative.
    n_gains : int
        The calls of ``gain``.
    status : int
        0 when done, 1 after 1,000 sweeps of the polish, -1 for bad bounds, -2 if a gain was not finite.

    See Also
    --------
    nbopt.lattice.maximize : The same from Python, with every rule and with restarts.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.kernels.lattice import maximize
    >>> from nbopt.objectives import quadratic
    >>> found = maximize(quadratic([600, 8], [[-2, 0], [0, -2]]), np.array([10**6, 2]), 0)
    >>> found.x, found.value
    (array([300,   2]), 90012.0)
    """
    n, counters = len(bounds), new_counters()
    x, limits = np.zeros(n, np.int64), np.zeros(n, np.int64)
    for e in range(n):
        if not 0 <= bounds[e] <= MAX_BOUND or int(bounds[e]) != bounds[e]:
            return Maximum(x, np.nan, 0, BAD_INPUT)
        limits[e] = bounds[e]
    if n != objective.size():
        return Maximum(x, np.nan, 0, BAD_INPUT)
    lower, upper, stream = objective.start(), objective.start(), new_stream(seed, 0)
    _move_from_zero(objective, upper, limits, counters)
    if corners:
        double_greedy_pass(objective, Corner(0), lower, upper, limits, x, 0, n, stream, counters)
    else:
        double_greedy_pass(objective, Bisection(0), lower, upper, limits, x, 0, n, stream, counters)
    status, gained = AT_LIMIT, np.inf
    for sweep in range(MAX_SWEEPS + 1):
        state = objective.start()
        value, scale = _move_from_zero(objective, state, x, counters)
        if counters[NON_FINITE_ITEM]:
            return Maximum(x, np.nan, counters[N_GAINS], NOT_FINITE)
        if gained <= TOLERANCE * scale:
            status = DONE
            break
        if sweep < MAX_SWEEPS:
            gained = polish(objective, ConcaveSearch(0), state, limits, x, 0, n, counters)
    return Maximum(x, value, counters[N_GAINS], status)


@jit.helper
def _move_from_zero(objective: Any, state: Any, x: Indices, counters: Indices) -> tuple[float, float]:
    """Move a fresh state to `x`. Return the sum of the gains, and of their sizes."""
    value = scale = 0.0
    for e in range(len(x)):
        if x[e] > 0:
            gain = count_gain(objective.gain(state, e, 0, x[e]), e, counters)
            objective.move(state, e, 0, x[e])
            value, scale = value + gain, scale + abs(gain)
    return value, scale
