"""Running the interior-point method on threads, and on the working set that keeps its programs small."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._core.progress import Advance
from nbopt._core.threads import count_blocks, run_blocks
from nbopt._impl.cvar.interior_point_kernels import ASSEMBLE, Program, sweep
from nbopt._impl.cvar.mehrotra_kernels import FINISHED, Stopping, begin, next_phase
from nbopt._impl.cvar.working_set_kernels import first_working_set, grow_working_set
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats, Indices


class Optimum(NamedTuple):
    w: Floats
    tau: float
    duals: Floats
    n_iter: int


def interior_point(
    program: Program, w: Floats, values: Floats, stopping: Stopping, advance: Advance
) -> Optimum:
    """Solve a program from the weights `w`, at which its terms have these `values`."""
    n_terms, size = program.rows.shape
    cost = n_terms * (size * (size + 8) + 200)
    n_blocks = count_blocks(cost / 4, min(64, n_terms / (8 * size)))
    work, state = begin(program, np.array(w), values, n_blocks)
    record = state.record[0]
    while record["phase"] != FINISHED:
        phase = record["phase"], record["length"], record["barrier"]
        run_blocks(sweep, n_blocks, program, work, *phase, work=cost / 3)
        next_phase(program, work, state, stopping)
        advance(int(record["phase"] == ASSEMBLE))
    return Optimum(state.x[:-1], float(state.x[-1]), state.duals, int(record["n_iter"]))


def solve_on_working_set(
    solve: Callable[[Indices, Floats, Floats, int], Optimum],
    evaluate: Callable[[Floats], Floats],
    w: Floats,
    caps: Floats,
    tail_mass: float,
    negligible: float,
    max_iter: int,
) -> tuple[Optimum, Indices]:
    """Minimise over the terms that can reach the tail, adding others until none of them does.

    ``evaluate(w)`` gives every term's value, and ``solve(index, w, values, max_iter)`` the optimum over
    some terms. Terms left out may add up to `negligible`. Returns the last optimum and its terms.
    """
    values = evaluate(w)
    chosen, n_iter = first_working_set(values, caps, tail_mass, len(w)), 0
    best = upper_tail(values, caps, tail_mass)[1]
    while True:
        index = np.flatnonzero(chosen)
        optimum = solve(index, w, values, max_iter - n_iter)
        n_iter += max(optimum.n_iter, 1)
        if len(index) == len(chosen) or not np.isfinite(optimum.w).all():
            return optimum._replace(n_iter=n_iter), index
        found = evaluate(optimum.w)
        if n_iter >= max_iter or not grow_working_set(found, optimum.tau, caps, negligible, len(w), chosen):
            return optimum._replace(n_iter=n_iter), index
        cvar = upper_tail(found, caps, tail_mass)[1]
        if cvar < best:  # an optimum over too few terms can lie far away, and is then a poor start
            w, values, best = optimum.w, found, cvar
