"""L-BFGS, which becomes OWL-QN (Andrew and Gao, 2007) under an L1 penalty or bounds at zero.

The published OWL-QN zeroes every component of the search direction whose sign differs from that of the
negative pseudo-gradient. Here such a component is dropped only if its coordinate is at 0. The result is still
a descent direction, and it keeps more of the curvature information.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import checkpoint
from nbopt._numeric.lbfgs_kernels import (
    CurvaturePairs,
    fill_pseudo_gradient,
    orthant_step,
    store_pair,
    two_loop_recursion,
)
from nbopt._types import Floats

_SUFFICIENT_DECREASE = 1e-4


class StoppingCriteria(NamedTuple):
    """When the search ends.

    It has converged once the value fell by at most `tol` of itself in `period` iterations, or once the
    pseudo-gradient's norm is at most `gradient_tol` times the larger of 1 and the point's norm.
    """

    max_iter: int = 1000
    tol: float = 1e-5
    period: int = 10
    gradient_tol: float = 1e-5
    max_line_search: int = 40


class LBFGSResult(NamedTuple):
    x: Floats
    value: float
    n_iter: int
    converged: bool


def minimize(
    evaluate: Callable[[Floats, Floats], float],
    start: Floats,
    stopping: StoppingCriteria,
    *,
    l1: float = 0.0,
    n_nonnegative: int = 0,
    diagonal: Floats | None = None,
    n_memories: int = 6,
    callback: Callable[[int, float], object] | None = None,
) -> LBFGSResult:
    """Minimize ``f(x) + l1 * |x|_1``, with the last `n_nonnegative` coordinates at least 0.

    ``evaluate(x, gradient)`` returns f and fills in its gradient. A value that is not finite shortens the
    step. `diagonal` is a positive diagonal preconditioner: the initial inverse Hessian is a multiple of it.
    ``callback(iteration, value)`` is called after each iteration. Memory is ``2 * n_memories + 7`` vectors.
    """
    x, size = np.array(start, np.float64), len(start)
    first_bounded = size - n_nonnegative
    first_nonsmooth = 0 if l1 > 0 else first_bounded
    new_x, gradient, new_gradient, direction = (np.zeros(size) for _ in range(4))
    pseudo_gradient_buffer = np.zeros(size if first_nonsmooth < size else 0)
    pairs = np.zeros((2, n_memories, size))
    history = CurvaturePairs(
        pairs[0], pairs[1], np.ones(n_memories), np.ones(size) if diagonal is None else diagonal
    )
    values = [evaluate(x, gradient) + l1 * float(np.abs(x).sum())]
    n_pairs, scale = 0, 1.0
    while True:
        pseudo_gradient, n_iter, value = gradient, len(values) - 1, values[-1]
        if first_nonsmooth < size:
            pseudo_gradient = pseudo_gradient_buffer
            fill_pseudo_gradient(x, gradient, l1, first_bounded, pseudo_gradient)
        small_decrease = n_iter >= stopping.period and (
            values[-1 - stopping.period] - value <= stopping.tol * abs(value)
        )
        with np.errstate(over="ignore"):
            converged = small_decrease or bool(
                pseudo_gradient @ pseudo_gradient <= stopping.gradient_tol**2 * max(1.0, float(x @ x))
            )
        if converged or n_iter == stopping.max_iter:
            return LBFGSResult(x, value, n_iter, converged)
        if n_pairs == 0:
            scale = 1 / math.sqrt((history.diagonal * pseudo_gradient) @ pseudo_gradient)
        two_loop_recursion(history, n_pairs, scale, pseudo_gradient, direction)
        step_size, accepted, below_precision = 1.0, False, False
        for _ in range(stopping.max_line_search):
            checkpoint()
            predicted, norm = orthant_step(x, direction, step_size, pseudo_gradient, first_nonsmooth, new_x)
            below_precision = abs(predicted) <= 1e-15 * abs(value)
            if below_precision:
                break
            actual = evaluate(new_x, new_gradient) + l1 * norm - value if predicted < 0 else math.inf
            accepted = -math.inf < actual <= _SUFFICIENT_DECREASE * predicted
            if accepted:
                break
            # Backtrack by safeguarded quadratic interpolation.
            step_size *= (
                min(max(predicted / (2 * (predicted - actual)), 0.1), 0.5) if math.isfinite(actual) else 0.5
            )
        if not accepted:
            if n_pairs == 0:
                return LBFGSResult(x, value, n_iter, below_precision)
            n_pairs = 0
            continue
        curvature, norm = store_pair(history, n_pairs % n_memories, x, new_x, gradient, new_gradient)
        # A non-convex function can violate the curvature condition. The bad pair has already overwritten the
        # oldest one, so the history restarts.
        n_pairs, scale = (n_pairs + 1, curvature / norm) if curvature > 0 and norm > 0 else (0, scale)
        x, new_x, gradient, new_gradient = new_x, x, new_gradient, gradient
        values.append(value + actual)
        if callback:
            callback(n_iter + 1, values[-1])
