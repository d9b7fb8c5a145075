"""Lazy greedy for nopython code. :mod:`nbopt.curvature` has the checked Python function, with swaps."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.submodular.greedy_kernels import lazy_greedy_steps, new_heap
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.point_kernels import NON_FINITE_ITEM, new_counters
from nbopt._impl.submodular.types import Objective
from nbopt._types import BAD_INPUT, DONE, NOT_FINITE, Floats, Indices

__all__ = ["greedy"]


class Greedy(NamedTuple):
    selected: Indices
    gains: Floats
    value: float
    status: int


@jit.generic
def greedy(objective: Objective, n_select: int) -> Greedy:
    """Choose items one at a time, each with the largest gain ``f(S + e) - f(S)``.

    This is Minoux's lazy greedy. On a monotone submodular objective the value is at least 1 - 1/e of the
    optimum, as Nemhauser, Wolsey and Fisher showed. It takes at most n gains for each choice, and usually a
    few times n in all. Among equal gains the first item wins.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own. It is only ever moved from 0 to 1.
    n_select : int
        How many to choose. More than there are gives all.

    Returns
    -------
    selected : ndarray of shape (min(n_select, n),)
        The items, in the order of their choice.
    gains : ndarray of the same shape
        What each added.
    value : float
        Their sum, or NaN if `status` is negative.
    status : int
        0 when done, -1 if `n_select` is negative, -2 if a gain was not finite.

    See Also
    --------
    nbopt.curvature.maximize : The same from Python, with swaps, budgets, quotas and an upper bound.

    Examples
    --------
    >>> from nbopt.kernels.curvature import greedy
    >>> from nbopt.objectives import coverage
    >>> found = greedy(coverage([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]]), 2)
    >>> found.selected, found.value
    (array([1, 2]), 4.0)
    """
    n, counters = max(objective.size(), 0), new_counters()
    items, denominators, quota = np.empty(n, np.int64), np.empty(n), np.empty(2, np.int64)
    for e in range(n):
        items[e], denominators[e] = e, 1.0
    quota[0] = quota[1] = min(n_select, n)
    heap = new_heap(items, denominators)
    remaining = Remaining(np.zeros(n), np.zeros(n, np.int64), quota, np.zeros(1))
    lazy_greedy_steps(
        objective, objective.start(), np.zeros(n, np.int64), remaining, heap, -np.inf, 2**62, counters
    )
    n_picks = heap.record[0]["n_picks"]
    gains, value = np.empty(n_picks), 0.0
    for position in range(n_picks):
        gains[position] = heap.gains[heap.picks[position]]
        value += gains[position]
    status = BAD_INPUT if n_select < 0 else NOT_FINITE if counters[NON_FINITE_ITEM] else DONE
    return Greedy(heap.picks[:n_picks], gains, value if status == DONE else np.nan, status)
