"""Mehrotra's predictor and corrector for `interior_point_kernels`: all that happens between two sweeps.

The method is a state machine, so that Python can spread each sweep over threads, and compiled code can `run`
it. Python runs `begin` as it stands, which spares a first fit some seconds of compilation.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler import lapack
from nbopt._compiler.jit import jit
from nbopt._impl.cvar import interior_point_kernels as terms
from nbopt._impl.cvar.interior_point_kernels import (
    ASSEMBLE,
    CORRECT,
    LINEAR,
    PREDICT,
    Program,
    Variables,
    Workspace,
    sweep,
)
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import copy, dot, fill
from nbopt._types import Array, Floats, record_dtype

FINISHED = 3
RECORD = record_dtype(
    [(name, np.int64) for name in ("phase", "n_iter", "last_progress", "n_pairs")]
    + [(name, np.float64) for name in ("length", "barrier", "gap", "infeasibility", "least_error")]
)


class Stopping(NamedTuple):
    """Stop at a gap of `tol` times the objective, or times `smallest_objective` if that is more."""

    tol: float
    smallest_objective: float
    max_iter: int


class State(NamedTuple):
    """`x` and `duals` are the best so far, and `factor` is that of Newton's matrix."""

    record: Array
    x: Floats
    duals: Floats
    gradient: Floats
    factor: Floats


@jit.helper
def begin(program: Program, w: Floats, values: Floats, n_blocks: int) -> tuple[Workspace, State]:
    """Put tau at the quantile of the terms' `values`, and every other variable well inside its range."""
    n_terms, size = program.rows.shape
    by_term, by_weight, record = np.zeros((11, n_terms)), np.zeros((4, size + 1)), np.zeros(1, RECORD)
    at = Variables(by_weight[0], by_term[0], by_term[1], by_term[2])
    step = Variables(by_weight[1], by_term[3], by_term[4], by_term[5])
    blocks = (
        np.zeros((n_blocks, size, size)),
        np.zeros((n_blocks, 3, size + 1)),
        np.zeros((n_blocks, terms.N_SUMS)),
    )
    work = Workspace(at, step, by_term[6], by_term[7], by_term[8], by_term[9], *blocks)
    tail_caps = program.caps.copy()
    tail_caps[tail_caps == np.inf] = 0.0
    tail_caps *= program.tau_coefficients
    tau, cvar = upper_tail(values, tail_caps, float(program.linear[size]))
    copy(w, at.x)
    at.x[size] = tau
    n_pairs = _centre(program, at, work.upper_duals, values, tail_caps, cvar)
    record[0]["n_pairs"], record[0]["least_error"] = n_pairs, np.inf
    return work, State(record, at.x.copy(), by_term[10], by_weight[2], np.empty((size + 1, size + 1)))


@jit
def _centre(
    program: Program, at: Variables, upper_duals: Floats, values: Floats, tail_caps: Floats, cvar: float
) -> int:
    """Set the variables of each term, and return the number of complementary pairs."""
    caps, tau, tail_mass = program.caps, at.x[-1], program.linear[-1]
    n_soft, all_caps, all_tail_caps, spread, violation = 0, 0.0, 0.0, 0.0, 0.0
    for t in range(len(caps)):
        excess = values[t] - program.tau_coefficients[t] * tau
        if caps[t] < np.inf:
            n_soft, all_caps, all_tail_caps = n_soft + 1, all_caps + caps[t], all_tail_caps + tail_caps[t]
            spread += caps[t] * abs(excess)
        else:
            violation = max(violation, excess)
    margin, mean_product = 0.1 * abs(cvar) + 1e-6 + spread / all_caps + violation, 0.0
    for t in range(len(caps)):
        excess = values[t] - program.tau_coefficients[t] * tau
        at.slacks[t] = max(-excess, 0.0) + margin
        if caps[t] < np.inf:
            at.violations[t] = max(excess, 0.0) + margin
            share = min(tail_mass / all_tail_caps, 0.9) if program.tau_coefficients[t] else 0.5
            at.duals[t], upper_duals[t] = caps[t] * share, caps[t] * (1 - share)
            mean_product += at.duals[t] * at.slacks[t] / n_soft
    for t in range(len(caps)):
        if caps[t] == np.inf:
            at.duals[t], upper_duals[t] = mean_product / at.slacks[t], 1.0
    return len(caps) + n_soft


@jit.helper
def run(program: Program, work: Workspace, state: State, stopping: Stopping) -> None:
    record = state.record[0]
    while record.phase != FINISHED:
        for block in range(len(work.block_sums)):
            sweep(block, program, work, record.phase, record.length, record.barrier)
        next_phase(program, work, state, stopping)


@jit
def next_phase(program: Program, work: Workspace, state: State, stopping: Stopping) -> None:
    """Add up the blocks of the sweep that has just run, and prepare the next one."""
    record, x, step = state.record[0], work.at.x, work.step.x
    sums, vectors, inverse_step = work.block_sums[0], work.block_vectors[0], 0.5
    for block in range(len(work.block_sums)):
        inverse_step = max(inverse_step, work.block_sums[block, terms.INVERSE_STEP])
        if block > 0:
            _add(work.block_sums[block], sums)
            _add(work.block_vectors[block].ravel(), vectors.ravel())
    if record.phase == CORRECT:
        record.length, record.phase, record.n_iter = (
            min(1.0, 0.99 / inverse_step),
            ASSEMBLE,
            record.n_iter + 1,
        )
        for j in range(len(x)):
            x[j] += record.length * step[j]
        return
    if record.phase == PREDICT:
        length, gap = min(1.0, 1 / inverse_step), record.gap
        shrinkage = min(1 + length * (sums[terms.GAP_LINEAR] + length * sums[terms.GAP_QUADRATIC]) / gap, 1.0)
        # A curved loss falls off its linear model, so the barrier must not drop as fast.
        barrier = max(shrinkage**3, 0.0 if program.kind == LINEAR else 0.02) * gap
        # Nor may it outrun the infeasibility, or the steps jam against the boundary.
        record.barrier, record.phase = (
            max(barrier, min(0.1 * record.infeasibility, gap)) / record.n_pairs,
            CORRECT,
        )
        for j in range(len(x)):
            step[j] = -state.gradient[j] - vectors[0, j] - record.barrier * vectors[1, j]
    elif _finished(program, work, state, stopping):
        record.phase = FINISHED
        return
    else:
        _factorise(program, work, state.factor)
        record.phase, record.barrier = PREDICT, 0.0
        for j in range(len(x)):
            step[j] = -state.gradient[j] - vectors[1, j]
    lapack.cholesky_solve(state.factor, step)


@jit.helper
def _add(values: Floats, total: Floats) -> None:
    for j in range(len(values)):
        total[j] += values[j]


@jit.helper
def _finished(program: Program, work: Workspace, state: State, stopping: Stopping) -> bool:
    """Judge the iterate, and keep it if it is the best. Past its best, an iterate is spoiled by rounding."""
    record, x, sums = state.record[0], work.at.x, work.block_sums[0]
    objective, record.gap, record.infeasibility = (
        sums[terms.OBJECTIVE],
        sums[terms.GAP],
        sums[terms.INFEASIBILITY],
    )
    for j in range(len(x)):
        state.gradient[j] = work.block_vectors[0, 0, j] + program.linear[j] + program.penalty[j] * x[j]
        objective += x[j] * (program.linear[j] + program.penalty[j] * x[j] / 2)
    allowed = stopping.tol * max(abs(objective), stopping.smallest_objective)
    residual, error = np.sqrt(dot(state.gradient, state.gradient)), record.gap + record.infeasibility
    # Below a hundredth of the gap allowed, rounding only makes the residuals worse.
    done = error <= allowed and (residual <= 100 * stopping.tol or record.gap <= 0.01 * allowed)
    if done or error + residual <= record.least_error:
        copy(x, state.x)
        copy(work.at.duals, state.duals)
    # While a violated constraint's dual climbs, the error grows and yet the steps are useful.
    climbing = program.kind == LINEAR and record.gap > allowed and record.length > 0.02
    if error + residual < 0.98 * record.least_error or climbing:
        record.least_error, record.last_progress = min(record.least_error, error + residual), record.n_iter
    stalled = record.n_iter > record.last_progress + (20 if record.gap > allowed else 3)
    return done or stalled or record.n_iter >= stopping.max_iter or not error + residual + dot(x, x) < 1e60


@jit.helper
def _factorise(program: Program, work: Workspace, factor: Floats) -> None:
    size, trace = len(factor) - 1, 0.0
    fill(factor.ravel(), 0.0)
    for block in range(len(work.block_sums)):
        for j in range(size):
            _add(work.block_matrices[block, j], factor[j])
    copy(work.block_vectors[0, 2], factor[size])
    factor[size, size] += work.block_sums[0, terms.TAU_HESSIAN]
    for j in range(size + 1):
        trace += factor[j, j]
    for j in range(size + 1):
        factor[j, j] += program.penalty[j] + 1e-14 * factor[j, j] + 1e-17 * min(trace, 1.0)
    lapack.damped_cholesky(factor)
