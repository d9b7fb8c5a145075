"""Mehrotra's interior-point method for a sum of hinged terms.

Over ``x = (w, tau)``, with ``l_t`` a convex function of ``rows[t] @ w``, it minimises ::

    linear @ x + penalty @ x**2 / 2 + sum_t bases[t] l_t + caps[t] max(l_t - lifts[t] tau, 0)

An infinite cap makes the term a constraint. Each term has an overshoot and a slack, whose difference
is ``l_t - lifts[t] tau``, a price, and the room between that price and its cap. These are eliminated
from Newton's equations, which leaves one matrix of the size of ``x``.

An iteration is three sweeps over the terms. `sweep` does one block of a sweep, and `settle` adds up
the blocks and takes the decision that the next sweep needs.
"""

from typing import NamedTuple

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels import _blas
from nbopt.kernels._cvar_losses import scalar_loss
from nbopt.kernels._table import PANEL
from nbopt.kernels._types import Array, Floats
from nbopt.kernels._vectors import add_scaled, block_range, copy, dot, fill

# The kind of term for which l = signs * (rows @ w - targets). Others are kinds of `scalar_loss`.
LINEAR = -1

ASSEMBLE, PREDICT, CORRECT, CONVERGED, STALLED = range(5)
CONTROL = np.dtype(
    [(name, np.int64) for name in ("phase", "iterations", "idle")]
    + [(name, np.float64) for name in ("step", "barrier", "gap", "pairs", "objective", "best")]
)
# What a block sums. The last three describe a step: the new gap is quadratic in its length.
_GAP, _PAIRS, _INFEASIBILITY, _OBJECTIVE, _STIFFNESS, _SLOPE, _BEND, _BLOCKING = range(8)
N_SUMS = 8


class Program(NamedTuple):
    kind: int
    threshold: float
    rows: Floats
    targets: Floats
    signs: Floats
    lifts: Floats
    bases: Floats
    caps: Floats
    linear: Floats
    penalty: Floats
    tolerance: float
    smallest_objective: float


class Variables(NamedTuple):
    """A value, or a step, for each variable. The room moves against the price, and has no step."""

    x: Floats
    prices: Floats
    slacks: Floats
    overshoots: Floats


class Work(NamedTuple):
    control: Array
    at: Variables
    step: Variables
    rooms: Floats
    excesses: Floats
    slopes: Floats
    stiffnesses: Floats
    gradient: Floats
    factor: Floats
    block_matrices: Floats
    block_vectors: Floats
    block_sums: Floats


@jit
def iterate(program: Program, work: Work, n_iterations: int) -> None:
    """Run whole iterations on this thread."""
    for _ in range(3 * n_iterations):
        for block in range(len(work.block_sums)):
            sweep(block, program, work)
        settle(program, work)
        if work.control[0].phase >= CONVERGED:
            return


@jit
def sweep(block: int, program: Program, work: Work) -> None:
    phase = work.control[0].phase
    matrix, vectors, sums = work.block_matrices[block], work.block_vectors[block], work.block_sums[block]
    fill(sums, 0.0)
    fill(vectors.ravel(), 0.0)
    if phase == ASSEMBLE:
        fill(matrix.ravel(), 0.0)
    size = len(matrix)
    outputs, factors, panel = np.empty(PANEL), np.zeros((4, PANEL)), np.empty((PANEL, size))
    start, stop = block_range(block, len(work.block_sums), len(program.rows))
    for first in range(start, stop, PANEL):
        rows = program.rows[first : min(first + PANEL, stop)]
        _blas.multiply_vector(rows, work.at.x if phase == ASSEMBLE else work.step.x, outputs)
        if phase == ASSEMBLE:
            _linearise(program, work, first, outputs[: len(rows)], factors, vectors, sums)
            for t in range(len(rows)):
                for j in range(size):
                    panel[t, j] = factors[3, t] * rows[t, j]
            _blas.add_gram(panel[: len(rows)], matrix)
        else:
            _expand_step(program, work, first, outputs[: len(rows)], factors, vectors, sums)
        for k in range(3 if phase == ASSEMBLE else 2 if phase == PREDICT else 0):
            _blas.add_combination(factors[k], rows, vectors[k])


@jit.helper
def _linearise(
    program: Program, work: Work, first: int, outputs: Floats, factors: Floats, vectors: Floats, sums: Floats
) -> None:
    """Take the pending step, then give each term's part of the gradient, right side and matrix."""
    at, step, length = work.at, work.step, work.control[0].step
    tau = at.x[len(at.x) - 1]
    gap = pairs = infeasibility = objective = tau_stiffness = tau_gradient = tau_pull = 0.0
    for k in range(len(outputs)):
        t = np.uint64(first + k)
        at.prices[t] = price = at.prices[t] + length * step.prices[t]
        at.slacks[t] = slack = at.slacks[t] + length * step.slacks[t]
        at.overshoots[t] = overshoot = at.overshoots[t] + length * step.overshoots[t]
        soft = program.caps[t] < np.inf
        work.rooms[t] = room = work.rooms[t] - length * step.prices[t] if soft else 1.0
        if program.kind == LINEAR or not soft:
            slope, curvature = program.signs[t], 0.0
            value = slope * (outputs[k] - program.targets[t])
        else:
            value, slope, curvature = scalar_loss(
                program.kind, outputs[k], program.targets[t], program.threshold
            )
        lift, weight = program.lifts[t], program.bases[t] + price
        work.excesses[t] = excess = value - lift * tau
        work.slopes[t] = slope
        work.stiffnesses[t] = stiffness = price * room / (slack * room + overshoot * price)
        factors[0, k] = weight * slope
        factors[1, k] = stiffness * excess * slope
        factors[2, k] = -stiffness * lift * slope
        factors[3, k] = np.sqrt(stiffness * slope * slope + weight * curvature)
        tau_gradient -= price * lift
        tau_pull -= stiffness * excess * lift
        tau_stiffness += stiffness * lift
        gap += price * slack + room * overshoot
        pairs += 1.0 + soft
        cap = program.caps[t] if soft else 1.0
        infeasibility += cap * max(excess - overshoot, 0.0) + price * abs(excess - overshoot + slack)
        objective += program.bases[t] * value + cap * overshoot
    vectors[0, len(at.x) - 1] += tau_gradient
    vectors[1, len(at.x) - 1] += tau_pull
    sums[_GAP] += gap
    sums[_PAIRS] += pairs
    sums[_INFEASIBILITY] += infeasibility
    sums[_OBJECTIVE] += objective
    sums[_STIFFNESS] += tau_stiffness


@jit.helper
def _expand_step(
    program: Program, work: Work, first: int, outputs: Floats, factors: Floats, vectors: Floats, sums: Floats
) -> None:
    """From the step in x, find each term's step and how far it can go.

    The corrector's right side is linear in the barrier, so both of its parts are gathered here,
    before the barrier is chosen.
    """
    at, step = work.at, work.step
    barrier = work.control[0].barrier
    second_order = 1.0 if work.control[0].phase == CORRECT else 0.0
    tau_step = step.x[len(at.x) - 1]
    slope = bend = blocking = tau_pull = tau_centring = 0.0
    for k in range(len(outputs)):
        t = np.uint64(first + k)
        price, slack, overshoot, room = at.prices[t], at.slacks[t], at.overshoots[t], work.rooms[t]
        soft = program.caps[t] < np.inf
        by_price, by_room = 1 / price, 1 / room if soft else 0.0
        slack_aim = (barrier - second_order * step.prices[t] * step.slacks[t]) * by_price
        overshoot_aim = (barrier + second_order * step.prices[t] * step.overshoots[t]) * by_room
        stiffness, lift = work.stiffnesses[t], program.lifts[t]
        change = work.slopes[t] * outputs[k] - lift * tau_step
        step.prices[t] = d_price = stiffness * (work.excesses[t] + slack_aim - overshoot_aim + change)
        step.slacks[t] = d_slack = slack_aim - slack * (1 + d_price * by_price)
        step.overshoots[t] = d_overshoot = overshoot_aim - overshoot * (1 - d_price * by_room) * soft
        blocking = max(blocking, -d_price * by_price, d_price * by_room, -d_slack / slack)
        blocking = max(blocking, -d_overshoot / overshoot if soft else 0.0)
        slope += price * d_slack + room * d_overshoot + d_price * (slack - overshoot)
        bend += d_price * (d_slack - d_overshoot)
        pull = stiffness * (work.excesses[t] - d_price * (d_slack * by_price + d_overshoot * by_room))
        centring = stiffness * (by_price - by_room)
        factors[0, k], factors[1, k] = pull * work.slopes[t], centring * work.slopes[t]
        tau_pull -= pull * lift
        tau_centring -= centring * lift
    vectors[0, len(at.x) - 1] += tau_pull
    vectors[1, len(at.x) - 1] += tau_centring
    sums[_SLOPE] += slope
    sums[_BEND] += bend
    sums[_BLOCKING] = max(sums[_BLOCKING], blocking)


@jit
def settle(program: Program, work: Work) -> None:
    control, sums, vectors = work.control[0], work.block_sums[0], work.block_vectors[0]
    for block in range(1, len(work.block_sums)):
        blocking = max(sums[_BLOCKING], work.block_sums[block, _BLOCKING])
        add_scaled(1.0, work.block_sums[block], sums)
        sums[_BLOCKING] = blocking
        add_scaled(1.0, work.block_vectors[block].ravel(), vectors.ravel())
        if control.phase == ASSEMBLE:
            add_scaled(1.0, work.block_matrices[block].ravel(), work.block_matrices[0].ravel())
    if control.phase == CORRECT:
        control.step = min(1.0, 0.99 / sums[_BLOCKING])
        add_scaled(control.step, work.step.x, work.at.x)
        control.iterations += 1
        control.phase = ASSEMBLE
        return
    if control.phase == ASSEMBLE:
        control.phase = _judge(program, work)
        if control.phase == PREDICT and not _factorise(program, work):
            control.phase = STALLED
        if control.phase != PREDICT:
            return
        control.step, control.barrier = 0.0, 0.0
        control.pairs = sums[_PAIRS]
        copy(vectors[1], work.step.x)
    else:
        length = min(1.0, 1 / sums[_BLOCKING])
        shrinkage = 1 + length * (sums[_SLOPE] + length * sums[_BEND]) / control.gap
        # A curved loss falls off its linear model, so the barrier must not drop as fast.
        control.barrier = (
            max(shrinkage**3, 0.0 if program.kind == LINEAR else 0.02) * control.gap / control.pairs
        )
        copy(vectors[0], work.step.x)
        add_scaled(control.barrier, vectors[1], work.step.x)
        control.phase = CORRECT
    for j in range(len(work.gradient)):
        work.step.x[j] = -work.step.x[j] - work.gradient[j]
    _blas.cholesky_solve(work.factor, work.step.x)


@jit.helper
def _judge(program: Program, work: Work) -> int:
    """Complete the gradient and the objective, and return the next phase."""
    control, sums, x = work.control[0], work.block_sums[0], work.at.x
    control.gap, control.objective = sums[_GAP], sums[_OBJECTIVE]
    for j in range(len(x)):
        work.gradient[j] = work.block_vectors[0, 0, j] + program.linear[j] + program.penalty[j] * x[j]
        control.objective += x[j] * (program.linear[j] + program.penalty[j] * x[j] / 2)
    allowed = program.tolerance * max(abs(control.objective), program.smallest_objective)
    error = control.gap + sums[_INFEASIBILITY]
    residual = np.sqrt(dot(work.gradient, work.gradient))
    if error <= allowed and residual <= 100 * program.tolerance:
        return CONVERGED
    control.idle = 0 if error + residual < 0.98 * control.best else control.idle + 1
    control.best = min(control.best, error + residual)
    # Below a hundredth of the gap allowed, rounding only makes the residuals worse.
    if control.idle > 20 or control.gap <= 0.01 * allowed or not error + residual < 1e100:
        return STALLED
    return PREDICT


@jit.helper
def _factorise(program: Program, work: Work) -> bool:
    """Factor Newton's matrix, with the least damping that rounding allows."""
    matrix, factor = work.block_matrices[0], work.factor
    size, damping = len(matrix), 1e-14
    while damping < 1:
        for i in range(size):
            copy(matrix[i], factor[i])
        copy(work.block_vectors[0, 2], factor[size])
        factor[size, size] = work.block_sums[0, _STIFFNESS]
        for i in range(size + 1):
            factor[i, i] += program.penalty[i] + damping * (factor[i, i] + 1e-3)
        if _blas.cholesky(factor):
            return True
        damping *= 100
    return False
