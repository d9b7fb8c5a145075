"""Solving a stack of box programs, in slices."""

from typing import NamedTuple

import numpy as np

from nbopt._core.checks import read_only
from nbopt._core.errors import warn_unconverged
from nbopt._core.threads import run_blocks
from nbopt._impl.invariance.simplex_kernels import (
    ITERATIONS,
    PAUSED,
    STATUS,
    BoxProgram,
    SimplexState,
    dual_simplex,
)
from nbopt._types import AT_LIMIT, NOT_FINITE, Floats, Indices

_WORK_PER_SLICE = 5e8


class Solutions(NamedTuple):
    x: Floats
    multipliers: Floats
    statuses: Indices
    n_iter: Indices


def solve_programs(A: Floats, b: Floats, upper: Floats, cost: Floats) -> Solutions:
    count, m, n = A.shape
    programs = BoxProgram(read_only(A), read_only(b), read_only(upper), read_only(cost))
    x, y, basis_indices = (
        np.zeros((count, n)),
        np.zeros((count, m)),
        np.empty((count, 2, min(m, n) + 1), np.int64),
    )
    counters = np.zeros((count, 3), np.int64)
    state, statuses = SimplexState(x, y, basis_indices, counters), counters[:, STATUS]
    statuses[:] = PAUSED
    while statuses.max() == PAUSED:
        run_blocks(dual_simplex, count, programs, state, _WORK_PER_SLICE, work=50 * A.size + 1)
    if NOT_FINITE in statuses:
        raise ValueError("The products of A and upper are too large for float64; rescale them")
    if AT_LIMIT in statuses:
        warn_unconverged("The simplex method stalled on rounding errors. Try columns of more similar scales.")
    return Solutions(x, y, statuses, counters[:, ITERATIONS])
