"""The work on each term in Mehrotra's interior-point method for a sum of hinged terms.

Over ``x = (w, tau)``, with ``l_t`` a convex function of ``rows[t] @ w``, it minimises ::

    linear @ x + penalty @ x**2 / 2 + sum_t bases[t] l_t + caps[t] max(l_t - lifts[t] tau, 0)

An infinite cap makes the term a constraint. Each term has an overshoot and a slack, whose difference
is ``l_t - lifts[t] tau``, a price, and the room between that price and its cap. These are eliminated
from Newton's equations, which leaves one matrix of the size of ``x``.

An iteration is three sweeps over the terms. `sweep` does one block of a sweep; the driver adds up the
blocks and solves for the step in ``x``.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler import blas
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.design_kernels import PANEL
from nbopt._impl.cvar.loss_kernels import scalar_loss
from nbopt._numeric.vectors import block_range, fill
from nbopt._types import Floats

# The kind of term for which l = signs * (rows @ w - targets). Others are kinds of `scalar_loss`.
LINEAR = -1

ASSEMBLE, PREDICT, CORRECT = range(3)
# What a block sums. The last three describe a step: the new gap is quadratic in its length.
GAP, INFEASIBILITY, OBJECTIVE, STIFFNESS, SLOPE, BEND, BLOCKING = range(7)
N_SUMS = 7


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


class Variables(NamedTuple):
    """A value, or a step, for each variable. The room moves against the price, and has no step."""

    x: Floats
    prices: Floats
    slacks: Floats
    overshoots: Floats


class Work(NamedTuple):
    at: Variables
    step: Variables
    rooms: Floats
    excesses: Floats
    slopes: Floats
    stiffnesses: Floats
    block_matrices: Floats
    block_vectors: Floats
    block_sums: Floats


@jit
def sweep(block: int, program: Program, work: Work, phase: int, length: float, barrier: float) -> None:
    """ASSEMBLE first takes the last step to this `length`. CORRECT aims at this `barrier`."""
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
        blas.multiply_vector(rows, work.at.x if phase == ASSEMBLE else work.step.x, outputs)
        if phase == ASSEMBLE:
            _linearise(program, work, length, first, outputs[: len(rows)], factors, vectors, sums)
            for t in range(len(rows)):
                for j in range(size):
                    panel[t, j] = factors[3, t] * rows[t, j]
            blas.add_gram(panel[: len(rows)], matrix)
        else:
            _expand_step(
                program,
                work,
                barrier,
                1.0 * (phase == CORRECT),
                first,
                outputs[: len(rows)],
                factors,
                vectors,
                sums,
            )
        for k in range(3 if phase == ASSEMBLE else 2 if phase == PREDICT else 0):
            blas.add_combination(factors[k], rows, vectors[k])


@jit.helper
def _linearise(
    program: Program,
    work: Work,
    length: float,
    first: int,
    outputs: Floats,
    factors: Floats,
    vectors: Floats,
    sums: Floats,
) -> None:
    """Take the pending step, then give each term's part of the gradient, right side and matrix."""
    at, step = work.at, work.step
    tau = at.x[len(at.x) - 1]
    gap = infeasibility = objective = tau_stiffness = tau_gradient = tau_pull = 0.0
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
        cap = program.caps[t] if soft else 1.0
        infeasibility += cap * max(excess - overshoot, 0.0) + price * abs(excess - overshoot + slack)
        objective += program.bases[t] * value + cap * overshoot
    vectors[0, len(at.x) - 1] += tau_gradient
    vectors[1, len(at.x) - 1] += tau_pull
    sums[GAP] += gap
    sums[INFEASIBILITY] += infeasibility
    sums[OBJECTIVE] += objective
    sums[STIFFNESS] += tau_stiffness


@jit.helper
def _expand_step(
    program: Program,
    work: Work,
    barrier: float,
    second_order: float,
    first: int,
    outputs: Floats,
    factors: Floats,
    vectors: Floats,
    sums: Floats,
) -> None:
    """From the step in x, find each term's step and how far it can go.

    The corrector's right side is linear in the barrier, so both of its parts are gathered here,
    before the barrier is chosen.
    """
    at, step = work.at, work.step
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
    sums[SLOPE] += slope
    sums[BEND] += bend
    sums[BLOCKING] = max(sums[BLOCKING], blocking)
