"""Conditional value at risk for nopython code. :mod:`nbopt.cvar` has the checked Python functions."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.cvar import minimize_kernels as stages
from nbopt._impl.cvar.sgd_kernels import descend, new_state, project
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import all_finite, copy
from nbopt._types import BAD_INPUT, DONE, NOT_FINITE, Array, Floats

__all__ = ["cvar", "minimize"]


class Minimum(NamedTuple):
    w: Floats
    cvar: float
    status: int


@jit
def cvar(losses: Array, tail: float) -> float:
    """Return the mean of the worst share `tail` of the losses.

    It is exact: the row on the tail's edge counts in part. It selects and does not sort, so the expected
    time is O(n).

    Parameters
    ----------
    losses : ndarray of shape (n,)
        Real numbers, with any stride.
    tail : float
        In (0, 1].

    Returns
    -------
    float
        NaN if `losses` is empty or not finite, or if `tail` is out of range.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.cvar import cvar
    >>> @numba.njit()
    ... def worst_quarter(losses):
    ...     return cvar(losses, 0.25)
    >>> round(worst_quarter(np.arange(5.0)), 12)
    3.8
    """
    if len(losses) == 0 or not 0 < tail <= 1 or not all_finite(losses):
        return np.nan
    return upper_tail(losses, None, max(tail * len(losses), 1.0))[1]


@jit.generic
def minimize(loss: Any, w0: Array, tail: float, n_epochs: int, seed: int) -> Minimum:
    """Minimize the CVaR of a loss by stochastic gradient descent that needs no tuning.

    This is the default method of :func:`nbopt.cvar.minimize`. It returns the best weights at which it
    evaluated the CVaR, so they are never worse than `w0`. An epoch calls ``loss`` once for each row and
    ``add_gradient`` once for each row in the tail.

    Parameters
    ----------
    loss : objective
        Marked with :func:`nbopt.objective`, with the methods that :func:`nbopt.cvar.minimize` lists.
    w0 : ndarray of shape (d,)
        The start.
    tail : float
        In (0, 1].
    n_epochs : int
        Passes over the rows, at least 1.
    seed : int
        Fixes the order of the rows.

    Returns
    -------
    w : ndarray of shape (d,)
        The weights.
    cvar : float
        Their CVaR, or NaN if `status` is negative.
    status : int
        0 when done, -1 for a bad argument, -2 if a loss or a gradient at `w0` is not finite.

    Examples
    --------
    >>> from typing import NamedTuple
    >>> import numpy as np
    >>> import nbopt
    >>> from nbopt.kernels.cvar import minimize
    >>> @nbopt.objective
    ... class Distance(NamedTuple):
    ...     points: np.ndarray
    ...     def size(self): return len(self.points)
    ...     def loss(self, w, i): return (w[0] - self.points[i]) ** 2
    ...     def add_gradient(self, w, i, scale, out): out[0] += scale * 2 * (w[0] - self.points[i])
    >>> found = minimize(Distance(np.array([0.0, 1, 2, 10])), np.zeros(1), 0.5, 2000, 0)
    >>> round(float(found.w[0])), found.status
    (5, 0)
    """
    n_rows, w = loss.size(), np.empty(len(w0))
    copy(w0, w)
    if n_rows < 1 or len(w) == 0 or not 0 < tail <= 1 or n_epochs < 1 or not all_finite(w):
        return Minimum(w, np.nan, BAD_INPUT)
    search = stages.new_search(w, n_rows, float(tail), 0.0, np.inf)
    state = new_state(n_rows, len(w), True, seed)
    losses = np.empty(n_rows)
    projects = project(loss, w)
    batch, n_stages, n_steps = stages.schedule(search, n_epochs)
    for stage in range(n_stages + 1):
        stages.evaluate(loss, w, 0, n_rows, losses)
        if not stages.keep_if_best(search, w, losses) and stage == 0:
            return Minimum(w, np.nan, NOT_FINITE)
        if stage < n_stages:
            moments = stages.gradient_moments(loss, search, len(w) <= stages.MOST_ROTATED and not projects)
            if not all_finite(moments.ravel()):
                return Minimum(search.w, np.nan, NOT_FINITE)
            preconditioner, sgd_options = stages.begin_stage(
                search, moments, projects, stage, batch, n_steps, state
            )
            descend(loss, preconditioner, sgd_options, state, batch * n_steps)
            w = stages.weights_at(loss, preconditioner, state.mean)
    return Minimum(search.w, search.record[0].cvar, DONE)
