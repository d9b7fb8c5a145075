"""Lattice maximization for nopython code. :mod:`nbopt.lattice` has the checked Python function."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.lattice.double_greedy_kernels import MOST_SWEEPS, TOLERANCE, Climb, polish, settle
from nbopt._impl.lattice.rule_kernels import Bisection, Corner
from nbopt._impl.submodular.point_kernels import BAD_ITEM, LARGEST_BOUND, N_GAINS, new_tally, tallied
from nbopt._numeric.random_streams import new_stream
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Indices

__all__ = ["maximize"]


class Maximum(NamedTuple):
    x: Indices
    value: float
    n_gains: int
    status: int


@jit.generic
def maximize(objective: Any, bounds: Array, seed: int, corners: bool = False) -> Maximum:
    """Maximize an objective over the integer vectors from 0 to `bounds`, by bisection and the polish.

    If the objective is DR-submodular and not negative at `bounds`, the expected value is at least half the
    optimum. Each pass takes O(log(bound)) gains for a coordinate.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own. Its ``properties`` are not read.
    bounds : integer ndarray of shape (n,)
        From 0 to 10^18.
    seed : int
        Fixes the random choices.
    corners : bool, default=False
        Use the corner rule, which has the guarantee where each axis is best at an end, as for revenue.

    Returns
    -------
    x : ndarray of shape (n,)
        The point.
    value : float
        Its value, or NaN if `status` is negative.
    n_gains : int
        The calls of ``gain``.
    status : int
        0 when done, 1 after 1,000 sweeps of the polish, -1 for bad bounds, -2 if a gain was not finite.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.kernels.lattice import maximize
    >>> from nbopt.objectives import quadratic
    >>> found = maximize(quadratic([600, 8], [[-2, 0], [0, -2]]), np.array([10**6, 2]), 0)
    >>> found.x, found.value
    (array([300,   2]), 90012.0)
    """
    n, tally = len(bounds), new_tally()
    x, limits = np.zeros(n, np.int64), np.zeros(n, np.int64)
    for e in range(n):
        if not 0 <= bounds[e] <= LARGEST_BOUND or int(bounds[e]) != bounds[e]:
            return Maximum(x, np.nan, 0, BAD_INPUT)
        limits[e] = bounds[e]
    if n != objective.size():
        return Maximum(x, np.nan, 0, BAD_INPUT)
    lower, upper, stream = objective.start(), objective.start(), new_stream(seed, 0)
    _rise(objective, upper, limits, tally)
    if corners:
        settle(objective, Corner(0), lower, upper, limits, x, 0, n, stream, tally)
    else:
        settle(objective, Bisection(0), lower, upper, limits, x, 0, n, stream, tally)
    status, gained = AT_LIMIT, np.inf
    for sweep in range(MOST_SWEEPS + 1):
        state = objective.start()
        value, scale = _rise(objective, state, x, tally)
        if tally[BAD_ITEM]:
            return Maximum(x, np.nan, tally[N_GAINS], NOT_FINITE)
        if gained <= TOLERANCE * scale:
            status = DONE
            break
        if sweep < MOST_SWEEPS:
            gained = polish(objective, Climb(0), state, limits, x, 0, n, tally)
    return Maximum(x, value, tally[N_GAINS], status)


@jit.helper
def _rise(objective: Any, state: Any, x: Indices, tally: Indices) -> tuple[float, float]:
    """Move a fresh state to `x`. Return the sum of the gains, and of their sizes."""
    value = scale = 0.0
    for e in range(len(x)):
        if x[e] > 0:
            gain = tallied(objective.gain(state, e, 0, x[e]), e, tally)
            objective.move(state, e, 0, x[e])
            value, scale = value + gain, scale + abs(gain)
    return value, scale
