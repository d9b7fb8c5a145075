"""A basis near given ranks, for a space that holds no element of exactly low rank.

The elements are updated in turn, each under the constraint that its component normal to the others stays
fixed, which keeps them independent. Separate searches would all converge to the one or two elements that are
nearest to low rank.
"""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.subspace.matrix_space import MatrixSpace, Solution, normal_to_others
from nbopt._impl.subspace.step_kernels import gauss_newton_step, irls_step, rotate_to_singular_frame
from nbopt._types import Array, Indices

# Every other start begins with IRLS passes, which need no ranks, smoothed at these fractions of sigma_1.
WARM_UP_SMOOTHING = 0.3 * 0.6 ** np.arange(6)
MAX_PASSES = 25
STEP_TOL = 1e-6


def noisy_basis(
    space: MatrixSpace, ranks: Indices, n_starts: int, generator: np.random.Generator, advance: Advance
) -> Solution:
    """Return the best basis from several starts, with that start's passes. Row i is near ``ranks[i]``."""
    starts = np.linalg.qr(space.random_coefficients(generator, n_starts, len(space)))[0]
    outcomes = run_tasks(
        lambda k: _descend(space, ranks, starts[k].copy(), k % 2 == 0), range(n_starts), advance
    )
    return min(outcomes, key=lambda outcome: outcome[0])[1]


def assign_ranks(space: MatrixSpace, ranks: Indices, basis: Array) -> tuple[float, Array]:
    """Match the rows to the ranks by linear assignment, and return a score and the reordered rows.

    The score is the sum of the log tail norms, minus ``log |det(basis)|``. Lower is better.
    """
    tail_norms = space.element_tail_norms(basis)
    costs = np.log(np.maximum(tail_norms[:, np.minimum(ranks, tail_norms.shape[1] - 1)], 1e-15)).T
    places, rows = linear_sum_assignment(costs)
    return costs[places, rows].sum() - np.linalg.slogdet(basis)[1], basis[rows]


def _descend(space: MatrixSpace, ranks: Indices, basis: Array, warm_up: bool) -> tuple[float, Solution]:
    for smoothing in WARM_UP_SMOOTHING if warm_up else []:
        for index, c in enumerate(basis):
            checkpoint()
            sigma, rotated = rotate_to_singular_frame(space.Q, c)
            irls_step(sigma, rotated, smoothing * sigma[0], normal_to_others(basis, index), c)
    n_iter, movement = 0, math.inf
    while n_iter < MAX_PASSES and movement >= STEP_TOL:
        if ranks.min() < ranks.max():
            basis = assign_ranks(space, ranks, basis)[1]
        n_iter, movement = n_iter + 1, 0.0
        for index, c in enumerate(basis):
            checkpoint()
            normal, previous = normal_to_others(basis, index), c.copy()
            gauss_newton_step(rotate_to_singular_frame(space.Q, c)[1], ranks[index], normal, c)
            if abs(np.vdot(normal, c)) < STEP_TOL:  # it would fall into the span of the others
                c[:] = previous
            movement = math.hypot(movement, np.linalg.norm(c - previous * np.vdot(previous, c)))
    score, basis = assign_ranks(space, ranks, basis)
    return score, Solution(basis, movement < STEP_TOL, n_iter)
