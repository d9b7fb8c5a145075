"""Expected F-measures for nopython code. :mod:`nbopt.fmeasure` has the checked Python functions."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import variable
from nbopt._compiler.jit import jit
from nbopt._impl.fmeasure.decisions_kernels import (
    DecodeSettings,
    decode_each,
    new_workspace,
    sort_candidate_window,
)
from nbopt._impl.fmeasure.quadrature_kernels import LARGEST_BETA as LARGEST_BETA
from nbopt._impl.fmeasure.quadrature_kernels import blocked_sum, expected_f_of_prefixes
from nbopt._numeric.vectors import copy, fill
from nbopt._types import BAD_INPUT, DONE, Array, Floats

__all__ = ["decode", "expected_f"]


class Decision(NamedTuple):
    labels: Array
    expected_f: float
    status: int


@jit
def expected_f(p: Array, beta: float, zero_division: float) -> Floats:
    """Return the expected F of predicting the 0, 1, ..., n likeliest of independent items.

    With b = beta^2, entry k is ``E[(1 + b) tp / (b n_true + k)]``, the quantity of Ye, Chai, Lee and Chieu
    (ICML 2012). It is computed by quadrature, in the time of a sort and about 50 n further steps, with an
    error below 1e-12.

    Parameters
    ----------
    p : ndarray of shape (n,)
        Each item's probability of being true, in any order and with any stride.
    beta : float
        From 0 to 1e100. Recall counts `beta` times as much as precision.
    zero_division : float
        From 0 to 1: the value of F when nothing is true and nothing is predicted.

    Returns
    -------
    ndarray of shape (n + 1,)
        All NaN if an argument is out of range.

    See Also
    --------
    nbopt.fmeasure.expected_f : The Python function, which checks its input.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.fmeasure import expected_f
    >>> @numba.njit()
    ... def best_size(p):
    ...     return expected_f(p, 2.0, 0.0).argmax()
    >>> best_size(np.array([0.4, 0.9, 0.1]))
    2
    """
    workspace = new_workspace(len(p), 1.0)
    items = workspace.items
    copy(p, items)
    if not _in_range(items, float(beta), float(zero_division)):
        fill(workspace.f, np.nan)
        return workspace.f
    sort_candidate_window(items, blocked_sum(items), variable(0), len(items), np.inf, 1.0, workspace.stack)
    return expected_f_of_prefixes(items, len(items), float(beta), float(zero_division))


@jit
def decode(p: Array, beta: float, zero_division: float) -> Decision:
    """Return the set of independent items with the largest expected F.

    It is the k likeliest items, for the smallest k that maximizes `expected_f`: the decision-theoretic
    approach of Ye, Chai, Lee and Chieu (ICML 2012). The result is exact. The expected time is about linear,
    since only the items near the cut are sorted.

    Parameters
    ----------
    p : ndarray of shape (n,)
        Each item's probability of being true, in any order and with any stride.
    beta : float
        From 0 to 1e100. Recall counts `beta` times as much as precision.
    zero_division : float
        From 0 to 1: the value of F when nothing is true and nothing is predicted.

    Returns
    -------
    labels : ndarray of bool of shape (n,)
        True for the items to predict.
    expected_f : float
        Its expected F, or NaN if `status` is negative.
    status : int
        0 when done, -1 if an argument is out of range.

    See Also
    --------
    nbopt.fmeasure.decode : The Python function, which also takes matrices and limits on the size.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.kernels.fmeasure import decode
    >>> @numba.njit()
    ... def tags(p):
    ...     return decode(p, 1.0, 0.0).labels
    >>> tags(np.array([0.3, 0.35, 0.05]))
    array([ True,  True, False])
    """
    given, labels, f = np.empty(len(p)), np.zeros(len(p), np.bool_), np.empty(1)
    copy(p, given)
    settings = DecodeSettings(float(beta), float(zero_division), 0, len(p))
    if not _in_range(given, settings.beta, settings.zero_division):
        return Decision(labels, np.nan, BAD_INPUT)
    starts = np.empty(2, np.int64)
    starts[0], starts[1] = 0, len(p)
    decode_each(new_workspace(len(p), settings.beta), given, starts, settings, labels, f)
    return Decision(labels, f[0], DONE)


@jit.helper
def _in_range(p: Floats, beta: float, zero_division: float) -> bool:
    n_inside = 0
    for i in range(len(p)):
        n_inside += (p[i] >= 0) & (p[i] <= 1)
    return n_inside == len(p) and 0 <= beta <= LARGEST_BETA and 0 <= zero_division <= 1
