"""The value at risk and the CVaR of each row of an array in memory."""

from typing import Any

import numpy as np

from nbopt._core import checks
from nbopt._core.progress import slices
from nbopt._numeric.selection import upper_tail, upper_tails
from nbopt._types import Floats


def row_tails(rows: Floats, tail: float, sample_weight: Any) -> tuple[Floats, Floats]:
    """Return the value at risk and the CVaR along the last axis."""
    shape, length = rows.shape[:-1], rows.shape[-1]
    rows = checks.read_only(np.ascontiguousarray(rows).reshape(-1, length))
    weights, mass = None, tail * length
    if sample_weight is not None:
        given = checks.sample_weights(sample_weight, length)
        weights = given / given.max()
        mass = max(tail * weights.sum(), 1e-300)
    out = np.empty((2, len(rows)))
    if len(rows) == 1 and length <= 4096:  # in the form that every fit has compiled already
        out[:, 0] = upper_tail(rows[0].astype(float), np.ones(length) if weights is None else weights, mass)
    else:
        for start, stop in slices(len(rows), first=max(2**16 // length, 1)):
            upper_tails(rows, weights, mass, start, stop, out)
    return out[0].reshape(shape), out[1].reshape(shape)
