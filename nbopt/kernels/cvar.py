"""Conditional value at risk for nopython code. :mod:`nbopt.cvar` has the checked Python functions."""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import as_read_only
from nbopt._compiler.jit import jit
from nbopt._impl.cvar import minimize_kernels as stages
from nbopt._impl.cvar.portfolio.bounded_kernels import bounds_allow_budget, solve_within_bounds
from nbopt._impl.cvar.regress_kernels import fit_squares
from nbopt._impl.cvar.sgd_kernels import descend, new_state, project
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import all_finite, copy
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Array, Floats

__all__ = ["cvar", "minimize", "portfolio", "regress"]


class Minimum(NamedTuple):
    w: Floats
    cvar: float
    status: int


class Portfolio(NamedTuple):
    weights: Floats
    cvar: float
    gap: float
    status: int


class Regression(NamedTuple):
    coef: Floats
    intercept: float
    objective: float
    gap: float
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


@jit
def portfolio(returns: Array, tail: float, lower: Any, upper: Any) -> Portfolio:
    """Find the weights of least CVaR that sum to 1 and lie within bounds.

    This is the solver of :func:`nbopt.cvar.min_cvar_portfolio`, at its cost and with its duality gap. It
    starts no thread, so a loop over windows or samples can be a ``prange``.

    Parameters
    ----------
    returns : ndarray of shape (n_scenarios, n_assets)
        Simple returns. They are copied unless they are C-ordered float64.
    tail : float
        In (0, 1].
    lower, upper : float or ndarray of shape (n_assets,)
        The bounds on each weight. They may be infinite.

    Returns
    -------
    weights : ndarray of shape (n_assets,)
        The portfolio, or NaN if `status` is negative.
    cvar : float
        Its mean loss in the tail.
    gap : float
        A bound on how far `cvar` is above its least value.
    status : int
        0 if the gap is within 1e-7 of the CVaR or of a typical return. 1 if it is not, or if the CVaR has no
        minimum. -1 for a bad argument or bounds that allow no portfolio, and -2 if a return is not finite.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.kernels.cvar import portfolio
    >>> returns = np.array([[0.04, -0.01], [-0.02, 0.02], [0.03, 0.01], [0.01, 0.02]])
    >>> best = portfolio(returns, 0.25, 0.0, 1.0)
    >>> best.weights.round(3), best.status
    (array([0.333, 0.667]), 0)
    """
    table = np.ascontiguousarray(np.asarray(returns, np.float64))
    weights = np.full(table.shape[1], np.nan)
    low, high = _per_asset(lower, len(weights)), _per_asset(upper, len(weights))
    if table.size == 0 or not 0 < tail <= 1 or not bounds_allow_budget(low, high, len(weights)):
        return Portfolio(weights, np.nan, np.nan, BAD_INPUT)
    if not all_finite(table.ravel()):
        return Portfolio(weights, np.nan, np.nan, NOT_FINITE)
    value, gap, converged = solve_within_bounds(as_read_only(table), float(tail), low, high, weights)
    return Portfolio(weights, value, gap, DONE if converged else AT_LIMIT)


@jit.helper
def _per_asset(bound: Any, n_assets: int) -> Floats:
    if isinstance(bound, (int, float)):
        return np.full(n_assets, float(bound))
    else:
        return np.asarray(bound).astype(np.float64).ravel()


@jit
def regress(X: Array, y: Array, tail: float, l2: float) -> Regression:
    """Fit the linear model that minimises ``CVaR(residuals**2) + l2 / 2 * |coef|**2``, with a free intercept.

    This is the exact solver of :class:`nbopt.cvar.CVaRRegressor`. For n rows and d columns it costs O(n d**2)
    to whiten a copy of X, and O(tail n d**2) for each of 10 to 30 iterations. It starts no thread, so a loop
    over windows or bootstrap samples can be a ``prange``.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        The rows. They need no scaling. Directions in which the standardised columns vary by less than about
        1e-7 count as exactly collinear.
    y : ndarray of shape (n_samples,)
        The targets.
    tail : float
        In (0, 1].
    l2 : float
        The penalty on the coefficients of the unscaled columns, at least 0.

    Returns
    -------
    coef : ndarray of shape (n_features,)
        The coefficients, or NaN if `status` is negative.
    intercept : float
        The intercept.
    objective : float
        The objective on these rows.
    gap : float
        A bound on how far `objective` is above the optimum.
    status : int
        0 if the gap is within 1e-7 of the objective, and 1 if it is not. -1 for a bad argument, and -2 if X
        or y is not finite.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.kernels.cvar import regress
    >>> fit = regress(np.array([[0.0], [1], [2]]), np.array([0.0, 2, 2]), 0.3, 0.0)
    >>> fit.coef.round(3), round(fit.intercept, 3), round(fit.objective, 3), fit.status
    (array([1.]), 0.5, 0.25, 0)
    """
    table, targets = (
        np.ascontiguousarray(np.asarray(X, np.float64)),
        np.ascontiguousarray(np.asarray(y, np.float64)),
    )
    coef = np.full(table.shape[1], np.nan)
    if table.size == 0 or len(targets) != len(table) or not 0 < tail <= 1 or not 0 <= l2 < np.inf:
        return Regression(coef, np.nan, np.nan, np.nan, BAD_INPUT)
    if not (all_finite(table.ravel()) and all_finite(targets)):
        return Regression(coef, np.nan, np.nan, np.nan, NOT_FINITE)
    intercept, objective, gap, converged = fit_squares(table, targets, float(tail), float(l2), coef)
    return Regression(coef, intercept, objective, gap, DONE if converged else AT_LIMIT)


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
        0 if the CVaR had stopped falling, and 1 if the epochs ran out before it did. -1 for a bad argument,
        and -2 if a loss or a gradient at `w0` is not finite.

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
    record, plateaued = search.record[0], False
    for stage in range(n_stages + 1):
        before = record.cvar
        stages.evaluate(loss, w, 0, n_rows, losses)
        finite = stages.keep_if_best(search, w, losses)
        if not finite and stage == 0:
            return Minimum(w, np.nan, NOT_FINITE)
        plateaued = finite and stage > 0 and stages.plateaued(search, before, 1e-2)
        if stage < n_stages:
            moments = stages.gradient_moments(loss, search, len(w) <= stages.MOST_ROTATED and not projects)
            if not all_finite(moments.ravel()):
                return Minimum(search.w, np.nan, NOT_FINITE)
            preconditioner, sgd_options = stages.begin_stage(
                search, moments, projects, stage, batch, n_steps, state
            )
            descend(loss, preconditioner, sgd_options, state, batch * n_steps)
            w = stages.weights_at(loss, preconditioner, state.mean)
    return Minimum(search.w, record.cvar, DONE if plateaued else AT_LIMIT)
