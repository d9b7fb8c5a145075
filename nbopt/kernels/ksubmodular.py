"""k-submodular maximization for nopython code. :mod:`nbopt.ksubmodular` has the checked Python function."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.ksubmodular.offline_kernels import assign_labels, new_violation, relabel
from nbopt._impl.submodular.point_kernels import NON_FINITE_ITEM, RELATIVE_NOISE, new_counters
from nbopt._impl.submodular.types import Objective
from nbopt._numeric.random_streams import new_stream
from nbopt._types import AT_LIMIT, BAD_INPUT, DONE, NOT_FINITE, Indices

__all__ = ["maximize"]

MAX_LABELS = 10**6
MAX_SWEEPS = 1000


class Labelling(NamedTuple):
    x: Indices
    value: float
    status: int


@jit.generic
def maximize(objective: Objective, n_labels: int, monotone: bool, seed: int) -> Labelling:
    """Label every item: the better of the randomized and the greedy rule, each with relabelling sweeps.

    The randomized rule is Iwata, Tanigawa and Yoshida's, which draws each label with probabilities that
    depend on the k gains. On a k-submodular objective the expected value is at least 1/2 of the optimum, or
    ``k / (2k - 1)`` if it is monotone. A pass takes k gains for each item.

    Parameters
    ----------
    objective : objective
        From :mod:`nbopt.objectives`, or your own. It must be able to change an item's label.
    n_labels : int
        The number k of labels, at most a million. It must be at least 2, or 1 if `monotone`.
    monotone : bool
        Whether no gain is negative.
    seed : int
        Fixes the random choices.

    Returns
    -------
    x : ndarray of shape (n,)
        Labels from 1 to k.
    value : float
        Their value, or NaN if `status` is negative.
    status : int
        0 when done, 1 after 1,000 sweeps, -1 for a bad argument or gains that the objective's kind does not
        allow, -2 if a gain was not finite.

    See Also
    --------
    nbopt.ksubmodular.maximize : The same from Python, with a choice of rule.

    Examples
    --------
    >>> from nbopt.kernels.ksubmodular import maximize
    >>> from nbopt.objectives import k_cut
    >>> found = maximize(k_cut([[0, 1, 1], [1, 0, 1], [1, 1, 0]]), 3, False, 0)
    >>> sorted(found.x.tolist()), found.value
    ([1, 2, 3], 3.0)
    """
    n, violation, counters = objective.size(), new_violation(), new_counters()
    best = Labelling(np.zeros(max(n, 0), np.int64), np.nan, BAD_INPUT)
    if n < 0 or not (1 if monotone else 2) <= n_labels <= MAX_LABELS:
        return best
    for greedy in (False, True):
        state, x, stream = objective.start(), np.zeros(n, np.int64), new_stream(seed, 0)
        value = assign_labels(
            objective, state, x, n_labels, monotone, greedy, 0.0, 0, n, stream, violation, counters
        )
        status = AT_LIMIT
        for _ in range(MAX_SWEEPS):
            if counters[NON_FINITE_ITEM] or violation[0]["item"] >= 0:
                return Labelling(x, np.nan, NOT_FINITE if counters[NON_FINITE_ITEM] else BAD_INPUT)
            if status == DONE:
                break
            gained = relabel(objective, state, x, n_labels, RELATIVE_NOISE * abs(value), 0, n, counters)
            value, status = value + gained, AT_LIMIT if gained else DONE
        if not value <= best.value:
            best = Labelling(x, value, status)
    return best
