"""The greedy algorithm of Nakatsukasa, Soma and Uschmajew (2017).

For each element, phase I estimates the rank by soft thresholding, and phase II runs alternating projections
between the space and the matrices of that rank.
"""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.subspace.matrix_space import MatrixSpace, Solution, normalised
from nbopt._impl.subspace.step_kernels import published_step
from nbopt._types import Array

MAX_STEPS = 1000
STABLE_RANK_STEPS = 50
RESTART_PERIOD, RESTART_TOL = 50, 1e-3
TAIL_TOL = 1e-14


def greedy_basis(space: MatrixSpace, generator: np.random.Generator, advance: Advance) -> Solution:
    basis: list[Array] = []
    converged, n_iter = True, 0
    projector = np.eye(len(space), dtype=space.Q.dtype)  # onto the complement of the elements found
    for _ in range(len(space)):
        c, reached_rank, n_steps = _next_element(space, projector, generator)
        basis.append(c)
        converged, n_iter = converged and reached_rank, n_iter + n_steps
        new = normalised(basis[-1] @ projector)
        projector = projector - np.outer(projector @ new.conj(), new)
        advance(1)
    return Solution(np.array(basis), converged, n_iter)


def _next_element(
    space: MatrixSpace, projector: Array, generator: np.random.Generator
) -> tuple[Array, bool, int]:
    """Return an element, whether it reached its estimated rank, and the steps of both phases."""

    def random_start() -> Array:
        return normalised(space.random_coefficients(generator) @ projector)

    def is_dependent(c: Array) -> bool:
        return bool(np.linalg.norm(c @ projector) < RESTART_TOL)

    full_rank = min(space.Q.shape[1:])
    c, rank, n_stable = random_start(), full_rank, 0
    for step in range(1, MAX_STEPS + 1):
        checkpoint()
        kept, _ = published_step(space.Q, c, rank, True)
        rank, n_stable = min(rank, kept), 0 if kept < rank else n_stable + 1
        if (step % RESTART_PERIOD == 0 or n_stable == STABLE_RANK_STEPS) and is_dependent(c):
            c, rank, n_stable = random_start(), full_rank, 0
        elif n_stable == STABLE_RANK_STEPS:
            break
    n_estimation_steps = step
    for step in range(1, MAX_STEPS + 1):
        checkpoint()
        _, tail = published_step(space.Q, c, rank, False)
        if (step % RESTART_PERIOD == 0 or tail < TAIL_TOL) and is_dependent(c):
            c = random_start()
        elif tail < TAIL_TOL:
            break
    # The iteration aims lower than the space's tolerance, which is the one that the ranks are measured to.
    reached_rank = bool(space.element_tail_norms(c)[rank] <= max(space.tol, TAIL_TOL))
    return c, reached_rank, n_estimation_steps + step
