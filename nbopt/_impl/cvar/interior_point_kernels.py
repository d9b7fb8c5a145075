"""The work on each term in Mehrotra's interior-point method for a sum of hinged terms.

Over ``x = (w, tau)``, with ``l_t`` a convex function of ``rows[t] @ w``, it minimises ::

    linear @ x + penalty @ x**2 / 2
        + sum_t mean_weights[t] l_t + caps[t] max(l_t - tau_coefficients[t] tau, 0)

An infinite cap makes the term a constraint. Each term has a violation and a slack, whose difference is the
argument of its max, and a dual variable for each of the two, which sum to its cap. These are eliminated
from Newton's equations, which leaves one matrix of the size of ``x``. The method is that of Mehrotra, "On
the implementation of a primal-dual interior point method", SIAM Journal on Optimization 2, 1992.

An iteration is three sweeps over the terms. `sweep` does one block of a sweep; `mehrotra_kernels`
adds up the blocks and solves for the step in ``x``.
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
# A constraint, and a term without tau, is always of this kind.
LINEAR = -1

ASSEMBLE, PREDICT, CORRECT = range(3)
# What a block sums. The last three describe a step: the new gap is quadratic in its length.
GAP, INFEASIBILITY, OBJECTIVE, TAU_HESSIAN, GAP_LINEAR, GAP_QUADRATIC, INVERSE_STEP = range(7)
N_SUMS = 7


class Program(NamedTuple):
    kind: int
    threshold: float
    rows: Floats
    targets: Floats
    signs: Floats
    tau_coefficients: Floats
    mean_weights: Floats
    caps: Floats
    linear: Floats
    penalty: Floats


class Variables(NamedTuple):
    """A value, or a step, for each variable. An upper dual moves against its dual, and has no step."""

    x: Floats
    duals: Floats
    slacks: Floats
    violations: Floats


class Workspace(NamedTuple):
    at: Variables
    step: Variables
    upper_duals: Floats
    excesses: Floats
    slopes: Floats
    hessian_diagonals: Floats
    block_matrices: Floats
    block_vectors: Floats
    block_sums: Floats


@jit
def sweep(block: int, program: Program, work: Workspace, phase: int, length: float, barrier: float) -> None:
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
    work: Workspace,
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
    gap = infeasibility = objective = tau_hessian = tau_gradient = tau_rhs = 0.0
    for k in range(len(outputs)):
        t = np.uint64(first + k)
        at.duals[t] = dual = at.duals[t] + length * step.duals[t]
        at.slacks[t] = slack = at.slacks[t] + length * step.slacks[t]
        at.violations[t] = violation = at.violations[t] + length * step.violations[t]
        soft = program.caps[t] < np.inf
        work.upper_duals[t] = upper_dual = work.upper_duals[t] - length * step.duals[t] if soft else 1.0
        if program.kind == LINEAR or not soft or program.tau_coefficients[t] == 0:
            slope, curvature = program.signs[t], 0.0
            value = slope * (outputs[k] - program.targets[t])
        else:
            value, slope, curvature = scalar_loss(
                program.kind, outputs[k], program.targets[t], program.threshold
            )
        tau_coefficient, weight = program.tau_coefficients[t], program.mean_weights[t] + dual
        work.excesses[t] = excess = value - tau_coefficient * tau
        work.slopes[t] = slope
        work.hessian_diagonals[t] = hessian_diagonal = (
            dual * upper_dual / (slack * upper_dual + violation * dual)
        )
        factors[0, k] = weight * slope
        factors[1, k] = hessian_diagonal * excess * slope
        factors[2, k] = -hessian_diagonal * tau_coefficient * slope
        factors[3, k] = np.sqrt(hessian_diagonal * slope * slope + weight * curvature)
        tau_gradient -= dual * tau_coefficient
        tau_rhs -= hessian_diagonal * excess * tau_coefficient
        tau_hessian += hessian_diagonal * tau_coefficient
        gap += dual * slack + upper_dual * violation
        cap = program.caps[t] if soft else 1.0
        infeasibility += cap * max(excess - violation, 0.0) + dual * abs(excess - violation + slack)
        objective += program.mean_weights[t] * value + cap * violation
    vectors[0, len(at.x) - 1] += tau_gradient
    vectors[1, len(at.x) - 1] += tau_rhs
    sums[GAP] += gap
    sums[INFEASIBILITY] += infeasibility
    sums[OBJECTIVE] += objective
    sums[TAU_HESSIAN] += tau_hessian


@jit.helper
def _expand_step(
    program: Program,
    work: Workspace,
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
    slope = gap_quadratic = inverse_step = tau_rhs = tau_centring = 0.0
    for k in range(len(outputs)):
        t = np.uint64(first + k)
        dual, slack, violation, upper_dual = at.duals[t], at.slacks[t], at.violations[t], work.upper_duals[t]
        soft = program.caps[t] < np.inf
        by_dual, by_upper_dual = 1 / dual, 1 / upper_dual if soft else 0.0
        slack_target = (barrier - second_order * step.duals[t] * step.slacks[t]) * by_dual
        violation_target = (barrier + second_order * step.duals[t] * step.violations[t]) * by_upper_dual
        hessian_diagonal, tau_coefficient = work.hessian_diagonals[t], program.tau_coefficients[t]
        change = work.slopes[t] * outputs[k] - tau_coefficient * tau_step
        step.duals[t] = d_dual = hessian_diagonal * (
            work.excesses[t] + slack_target - violation_target + change
        )
        step.slacks[t] = d_slack = slack_target - slack * (1 + d_dual * by_dual)
        step.violations[t] = d_violation = violation_target - violation * (1 - d_dual * by_upper_dual) * soft
        inverse_step = max(inverse_step, -d_dual * by_dual, d_dual * by_upper_dual, -d_slack / slack)
        inverse_step = max(inverse_step, -d_violation / violation if soft else 0.0)
        slope += dual * d_slack + upper_dual * d_violation + d_dual * (slack - violation)
        gap_quadratic += d_dual * (d_slack - d_violation)
        rhs = hessian_diagonal * (
            work.excesses[t] - d_dual * (d_slack * by_dual + d_violation * by_upper_dual)
        )
        centring = hessian_diagonal * (by_dual - by_upper_dual)
        factors[0, k], factors[1, k] = rhs * work.slopes[t], centring * work.slopes[t]
        tau_rhs -= rhs * tau_coefficient
        tau_centring -= centring * tau_coefficient
    vectors[0, len(at.x) - 1] += tau_rhs
    vectors[1, len(at.x) - 1] += tau_centring
    sums[GAP_LINEAR] += slope
    sums[GAP_QUADRATIC] += gap_quadratic
    sums[INVERSE_STEP] = max(sums[INVERSE_STEP], inverse_step)
