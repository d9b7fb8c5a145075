"""A basis near given ranks, for a space that holds no element of exactly low rank.

All elements move together, each along the normal to the others. On their own they would crowd around
the one or two with the least tails.
"""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._core.threads import run_tasks
from nbopt._impl.subspace.matrix_space import Space, normal_to_others
from nbopt._impl.subspace.step_kernels import align, gauss_newton_step, reweighted_step
from nbopt._types import Array, Indices

# Every other start begins with reweighted passes, which need no ranks, under these shares of sigma_1.
FLOORS = 0.3 * 0.6 ** np.arange(6)
MOST_PASSES = 25
AT_REST = 1e-6


def noisy_basis(
    space: Space, ranks: Indices, n_starts: int, generator: np.random.Generator, advance: Advance
) -> Array:
    """Return the coefficients of the best basis from several starts. Row i is near ``ranks[i]``."""
    starts = np.linalg.qr(space.draw(generator, n_starts, len(space)))[0]
    found = run_tasks(
        lambda k: _descend(space, ranks, starts[k].copy(), k % 2 == 0), range(n_starts), advance
    )
    return min(found, key=lambda outcome: outcome[0])[1]


def assign_ranks(space: Space, ranks: Indices, basis: Array) -> tuple[float, Array]:
    """Order the rows to suit the ranks. The score is the sum of log tails, less the log of the volume."""
    tails = space.tails_of(basis)
    costs = np.log(np.maximum(tails[:, np.minimum(ranks, tails.shape[1] - 1)], 1e-15)).T
    places, rows = linear_sum_assignment(costs)
    return costs[places, rows].sum() - np.linalg.slogdet(basis)[1], basis[rows]


def _descend(space: Space, ranks: Indices, basis: Array, warm_up: bool) -> tuple[float, Array]:
    for floor in FLOORS if warm_up else []:
        for index, c in enumerate(basis):
            checkpoint()
            sigma, aligned = align(space.Q, c)
            reweighted_step(sigma, aligned, floor * sigma[0], normal_to_others(basis, index), c)
    for _ in range(MOST_PASSES):
        if ranks.min() < ranks.max():
            basis = assign_ranks(space, ranks, basis)[1]
        movement = 0.0
        for index, c in enumerate(basis):
            checkpoint()
            normal, before = normal_to_others(basis, index), c.copy()
            gauss_newton_step(align(space.Q, c)[1], ranks[index], normal, c)
            if abs(np.vdot(normal, c)) < AT_REST:  # it would fall into the span of the others
                c[:] = before
            movement = math.hypot(movement, np.linalg.norm(c - before * np.vdot(before, c)))
        if movement < AT_REST:
            break
    return assign_ranks(space, ranks, basis)
