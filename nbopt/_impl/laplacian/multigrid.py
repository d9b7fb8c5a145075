"""Preconditioners for a graph's Laplacian: aggregation multigrid, after Notay, and approximate Cholesky.

Two rounds of matching shrink a mesh about four times. Where the links stop shrinking, as in a social network,
the level is factored instead.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._core.checks import read_only
from nbopt._impl.laplacian import multigrid_kernels as kernels
from nbopt._impl.laplacian.graph_kernels import multiply
from nbopt._impl.laplacian.multigrid_kernels import Level
from nbopt._numeric.elimination import SparseSolver
from nbopt._types import Array, Floats

Preconditioner: TypeAlias = Callable[[Floats], Floats]

MIN_LINKS = 3000
# A coarse level is visited twice if it has at most the first share of the links, and not used above the
# second.
_TWO_STEP_SHARE, _MAX_SHARE = 0.42, 0.7


def finest_level(pins: Array, weights: Floats, a: Floats, is_fixed: Array) -> Level:
    """The graph with its fixed vertices merged into the ground. They keep their numbers, but no links."""
    nodes = np.where(is_fixed, len(a), np.arange(len(a))).astype(np.uint32)
    return kernels.contract(pins, weights, a, nodes, len(a))


def cholesky(level: Level, seed: int) -> Preconditioner:
    n, grounded = len(level.starts) - 1, np.flatnonzero(level.grounds)
    targets = np.append(level.pins[1::2], np.full(len(grounded), n))
    solver = SparseSolver(n, np.append(level.pins[::2], grounded), targets, seed)
    solver.factor(np.append(level.weights, level.grounds[grounded]))
    return solver.precondition


def multigrid(level: Level, seed: int) -> Preconditioner:
    """Return one K-cycle. It is not linear, so the iteration around it must be flexible."""
    if len(level.weights) < MIN_LINKS:
        return cholesky(level, seed)
    masses, degrees = kernels.strongest_links(level)
    diagonal = degrees + level.grounds
    masses *= level.grounds < 4 * degrees  # the sweeps alone settle a node that the ground dominates
    coarse, aggregates = level, np.arange(len(masses), dtype=np.uint32)
    for _ in range(2):
        checkpoint()
        pairs, count = kernels.match(coarse, masses)
        coarse = kernels.contract(
            read_only(coarse.pins), read_only(coarse.weights), coarse.grounds, pairs, count
        )
        aggregates, masses = pairs[aggregates], np.bincount(pairs, masses).astype(float, copy=False)
    if (share := len(coarse.weights) / len(level.weights)) > _MAX_SHARE:
        return cholesky(level, seed)
    inner = multigrid(coarse, seed)
    solve = _two_steps(coarse, inner) if share <= _TWO_STEP_SHARE else inner
    resistances, x, residuals = (
        1 / np.where(diagonal > 0, diagonal, np.inf),
        np.empty(len(diagonal)),
        np.empty(count + 1),
    )

    def cycle(rhs: Floats) -> Floats:
        kernels.sweep_down(level, resistances, aggregates, rhs, x, residuals)
        kernels.sweep_up(level, resistances, aggregates, rhs, x, solve(residuals), out := np.empty(len(rhs)))
        return out

    return cycle


def _two_steps(level: Level, precondition: Preconditioner) -> Preconditioner:
    """Two steps of flexible conjugate gradients, which make up for the stiffness of constant aggregates."""
    matrix, product = (
        (read_only(level.pins), read_only(level.weights), level.grounds),
        np.empty(len(level.grounds)),
    )

    def solve(rhs: Floats) -> Floats:
        first = precondition(rhs)
        multiply(*matrix, first, product)
        if not (curvature := first @ product) > 0:
            return first
        step = first @ rhs / curvature
        second = precondition(rhs := rhs - step * product)
        coupling = second @ product / curvature
        multiply(*matrix, second, product)
        square = second @ product
        rest = square - coupling * coupling * curvature
        second_step = second @ rhs / rest if rest > 1e-10 * square > 0 else 0.0
        return (step - coupling * second_step) * first + second_step * second

    return solve
