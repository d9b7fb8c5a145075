"""The share of the mean loss that keeps a classifier clear of the zero model.

At the zero model all losses tie. Along a direction that gives the rows margins m, the objective falls at the
rate ``mean_weight * mean(m) + (1 - mean_weight) * (the mean of the lowest tail of m)``. The classifier
collapses if that is positive for no direction. A pilot fit to the mean loss gives the direction that we test.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt._impl.cvar.loss_kernels import HINGE, LOGISTIC
from nbopt._impl.cvar.problem import Risk
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

# The tail may cancel this share of the mean margin, and no more.
_CANCELLED = 0.6
_STEPS = 20


def pilot_rows(n_weights: int) -> int:
    """Enough rows that a pilot fit to them has the margins of a fit to all."""
    return max(4000, 100 * n_weights)


def choose_mean_weight(
    X: Any, y: Floats, weights: Floats, risk: Risk, pilot: Callable[[Any, Floats, Floats, Risk], Floats]
) -> float:
    """``pilot(X, y, shares, risk)`` fits a model roughly, and returns its outputs on X."""
    labels = np.maximum(y, 0).astype(int)
    totals = np.bincount(labels, checks.shares(weights))
    if risk.tail == 1 or np.count_nonzero(totals) < 2:
        return 0.5
    # With the classes balanced the intercepts gain nothing, so the margins are those of the slopes.
    shares = checks.shares(checks.shares(weights) / totals[labels])
    z = pilot(X, y, shares, risk._replace(kind=LOGISTIC, mean_weight=1.0, l1=0.0))
    if z.shape[1] == 1:
        margins = y * z[:, 0]
    else:
        z, own = z[:, np.flatnonzero(totals)], labels[:, None] == np.flatnonzero(totals)
        margins = z[own] - (np.where(own, -np.inf, z).max(axis=1) if risk.kind == HINGE else z.mean(axis=1))
    mean, lowest = shares @ margins, -upper_tail(-margins, shares, risk.tail)[1]
    if lowest >= (1 - _CANCELLED) * mean or mean <= 1e-9:
        return float(mean <= 1e-9)
    # In whole steps, so that neither rounding nor the order of the rows moves it.
    return math.ceil(_STEPS * (1 - _CANCELLED * mean / (mean - lowest))) / _STEPS
