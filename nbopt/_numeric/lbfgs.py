"""L-BFGS, which becomes OWL-QN (Andrew and Gao, 2007) under an L1 penalty or bounds at zero.

Unlike the published OWL-QN, a direction keeps the components that disagree in sign with the steepest
descent, unless they are at 0. It is still a descent direction, and keeps more of the curvature.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._numeric.lbfgs_kernels import Memory, find_direction, remember, steepest_slope, take_step
from nbopt._types import Floats

_SUFFICIENT_DECREASE = 1e-4


class Stopping(NamedTuple):
    """When to stop.

    The search has converged once the value fell by at most `tol` of itself in `period` iterations, or
    the slope's norm is at most `gradient_tol` times the larger of 1 and the point's norm.
    """

    max_iter: int = 1000
    tol: float = 1e-5
    period: int = 10
    gradient_tol: float = 1e-5
    max_trials: int = 40


class Minimum(NamedTuple):
    x: Floats
    value: float
    n_iter: int
    converged: bool


def minimize(
    evaluate: Callable[[Floats, Floats], float],
    start: Floats,
    stopping: Stopping,
    *,
    l1: float = 0.0,
    n_nonnegative: int = 0,
    diagonal: Floats | None = None,
    n_memories: int = 6,
    report: Callable[[int, float], object] | None = None,
) -> Minimum:
    """Minimize ``f(x) + l1 * |x|_1``, with the last `n_nonnegative` coordinates at least 0.

    ``evaluate(x, gradient)`` returns f and fills in its gradient. A value that is not finite shortens the
    step. `diagonal` is a positive guess at the shape of the inverse Hessian. ``report(iteration, value)``
    is called after each iteration. Memory is ``2 * n_memories + 7`` vectors.
    """
    x, size = np.array(start, np.float64), len(start)
    bounded = size - n_nonnegative
    kinked = 0 if l1 > 0 else bounded
    new_x, gradient, new_gradient, direction = (np.zeros(size) for _ in range(4))
    corner_slope = np.zeros(size if kinked < size else 0)
    pairs = np.zeros((2, n_memories, size))
    memory = Memory(pairs[0], pairs[1], np.ones(n_memories), np.ones(size) if diagonal is None else diagonal)
    values = [evaluate(x, gradient) + l1 * float(np.abs(x).sum())]
    n_pairs, scale = 0, 1.0
    while True:
        slope, n_iter, value = gradient, len(values) - 1, values[-1]
        if kinked < size:
            slope = corner_slope
            steepest_slope(x, gradient, l1, bounded, slope)
        stalled = n_iter >= stopping.period and (
            values[-1 - stopping.period] - value <= stopping.tol * abs(value)
        )
        with np.errstate(over="ignore"):
            converged = stalled or bool(slope @ slope <= stopping.gradient_tol**2 * max(1.0, float(x @ x)))
        if converged or n_iter == stopping.max_iter:
            return Minimum(x, value, n_iter, converged)
        if n_pairs == 0:
            scale = 1 / math.sqrt((memory.diagonal * slope) @ slope)
        find_direction(memory, n_pairs, scale, slope, direction)
        length, accepted, at_rounding = 1.0, False, False
        for _ in range(stopping.max_trials):
            checkpoint()
            predicted, norm = take_step(x, direction, length, slope, kinked, new_x)
            at_rounding = abs(predicted) <= 1e-15 * abs(value)
            if at_rounding:
                break
            rise = evaluate(new_x, new_gradient) + l1 * norm - value if predicted < 0 else math.inf
            accepted = -math.inf < rise <= _SUFFICIENT_DECREASE * predicted
            if accepted:
                break
            # The lowest point of the parabola through what is known, within safe limits.
            length *= min(max(predicted / (2 * (predicted - rise)), 0.1), 0.5) if math.isfinite(rise) else 0.5
        if not accepted:
            if n_pairs == 0:
                return Minimum(x, value, n_iter, at_rounding)
            n_pairs = 0
            continue
        curvature, norm = remember(memory, n_pairs % n_memories, x, new_x, gradient, new_gradient)
        # Where the function is not convex a pair can be unusable, and it has overwritten the oldest.
        n_pairs, scale = (n_pairs + 1, curvature / norm) if curvature > 0 and norm > 0 else (0, scale)
        x, new_x, gradient, new_gradient = new_x, x, new_gradient, gradient
        values.append(value + rise)
        if report:
            report(n_iter + 1, values[-1])
