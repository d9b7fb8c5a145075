"""The greedy algorithm of Nakatsukasa, Soma and Uschmajew: estimate a rank, then project in turn."""

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.progress import Advance
from nbopt._impl.subspace.matrix_space import Space, unit
from nbopt._impl.subspace.step_kernels import published_step
from nbopt._types import Array

MOST_STEPS = 1000
STEADY_STEPS = 50
RESTART_PERIOD, RESTART_BELOW = 50, 1e-3
FINAL_TAIL = 1e-14


def greedy_basis(space: Space, generator: np.random.Generator, advance: Advance) -> Array:
    basis: list[Array] = []
    outside = np.eye(len(space), dtype=space.Q.dtype)  # projects away from the elements found
    for _ in range(len(space)):
        basis.append(_next_element(space, outside, generator))
        new = unit(basis[-1] @ outside)
        outside = outside - np.outer(outside @ new.conj(), new)
        advance(1)
    return np.array(basis)


def _next_element(space: Space, outside: Array, generator: np.random.Generator) -> Array:
    def fresh() -> Array:
        return unit(space.draw(generator) @ outside)

    def is_dependent(c: Array) -> bool:
        return bool(np.linalg.norm(c @ outside) < RESTART_BELOW)

    full_rank = min(space.Q.shape[1:])
    c, rank, steady = fresh(), full_rank, 0
    for step in range(1, MOST_STEPS + 1):
        checkpoint()
        kept, _ = published_step(space.Q, c, rank, True)
        rank, steady = min(rank, kept), 0 if kept < rank else steady + 1
        if (step % RESTART_PERIOD == 0 or steady == STEADY_STEPS) and is_dependent(c):
            c, rank, steady = fresh(), full_rank, 0
        elif steady == STEADY_STEPS:
            break
    for step in range(1, MOST_STEPS + 1):
        checkpoint()
        _, tail = published_step(space.Q, c, rank, False)
        if (step % RESTART_PERIOD == 0 or tail < FINAL_TAIL) and is_dependent(c):
            c = fresh()
        elif tail < FINAL_TAIL:
            break
    return c
