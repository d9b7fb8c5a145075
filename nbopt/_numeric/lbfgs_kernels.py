"""The vector work of L-BFGS and OWL-QN, fused so that each vector is read as seldom as possible.

The coordinates from `first_bounded` on are constrained to be non-negative. Those from `first_nonsmooth` on
are the ones in which the objective is not differentiable at 0: all of them when ``l1 > 0``, and otherwise the
bounded ones. OWL-QN is from Andrew and Gao (ICML 2007).
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Floats


class CurvaturePairs(NamedTuple):
    """A ring buffer of the steps s, the gradient changes y and the products ``s @ y``.

    `diagonal` is the preconditioner.
    """

    steps: Floats
    gradient_changes: Floats
    curvatures: Floats
    diagonal: Floats


@jit
def fill_pseudo_gradient(x: Floats, gradient: Floats, l1: float, first_bounded: int, out: Floats) -> None:
    """Set `out` to OWL-QN's pseudo-gradient, the least-norm subgradient of ``f(x) + l1 * |x|_1``.

    Entry j is ``gradient[j] + l1 * sign(x[j])`` away from 0. At 0 it is the one-sided derivative in the
    direction of descent, or 0 if the objective rises on both sides.
    """
    for j in range(len(x)):
        right_derivative = gradient[j] + l1
        left_derivative = gradient[j] - l1 if j < first_bounded else -np.inf
        out[j] = (
            right_derivative
            if x[j] > 0
            else left_derivative
            if x[j] < 0
            else min(right_derivative, 0.0) + max(left_derivative, 0.0)
        )


@jit
def two_loop_recursion(
    history: CurvaturePairs, n_pairs: int, scale: float, pseudo_gradient: Floats, out: Floats
) -> None:
    """Set ``out = -H @ pseudo_gradient``, where H is the L-BFGS approximation of the inverse Hessian.

    H is ``scale * diag(diagonal)`` after a BFGS update by each stored pair. Every pass over `out` also
    accumulates the inner product that the next pass needs.
    """
    steps, gradient_changes, curvatures, diagonal = history
    size = len(steps)
    oldest, alphas = max(n_pairs - size, 0), np.zeros(size)
    if n_pairs == 0:
        for j in range(len(out)):
            out[j] = -scale * diagonal[j] * pseudo_gradient[j]
        return
    product, newest = 0.0, steps[(n_pairs - 1) % size]
    for j in range(len(out)):
        out[j] = -pseudo_gradient[j]
        product -= newest[j] * pseudo_gradient[j]
    for pair in range(n_pairs - 1, oldest - 1, -1):
        coefficient = alphas[pair % size] = product / curvatures[pair % size]
        product, change, previous_step = 0.0, gradient_changes[pair % size], steps[(pair - 1) % size]
        if pair > oldest:
            for j in range(len(out)):
                out[j] -= coefficient * change[j]
                product += previous_step[j] * out[j]
        else:
            for j in range(len(out)):
                out[j] = scale * diagonal[j] * (out[j] - coefficient * change[j])
                product += change[j] * out[j]
    for pair in range(oldest, n_pairs):
        coefficient = alphas[pair % size] - product / curvatures[pair % size]
        product, step, next_change = (
            0.0,
            steps[pair % size],
            gradient_changes[min(pair + 1, n_pairs - 1) % size],
        )
        for j in range(len(out)):
            out[j] += coefficient * step[j]
            product += next_change[j] * out[j]


@jit
def orthant_step(
    x: Floats, direction: Floats, step_size: float, pseudo_gradient: Floats, first_nonsmooth: int, out: Floats
) -> tuple[float, float]:
    """Set `out` to ``x + step_size * direction``, projected onto the orthant of `x` as in OWL-QN.

    Only coordinates from `first_nonsmooth` on are projected. For one that is 0, the orthant is that of the
    negative pseudo-gradient. Return the first-order change ``pseudo_gradient @ (out - x)``, and ``|out|_1``.
    """
    predicted = norm = 0.0
    for j in range(len(x)):
        moved = x[j] + step_size * direction[j]
        orthant = x[j] if x[j] != 0 else -pseudo_gradient[j]
        out[j] = 0.0 if (j >= first_nonsmooth) & (moved * orthant <= 0) else moved
        predicted += pseudo_gradient[j] * (out[j] - x[j])
        norm += abs(out[j])
    return predicted, norm


@jit
def store_pair(
    history: CurvaturePairs, slot: int, x: Floats, new_x: Floats, gradient: Floats, new_gradient: Floats
) -> tuple[float, float]:
    """Store the step s and the gradient change y. Return ``s @ y`` and ``y @ (diagonal * y)``."""
    step, change, diagonal = history.steps[slot], history.gradient_changes[slot], history.diagonal
    curvature = norm = 0.0
    for j in range(len(x)):
        step[j] = new_x[j] - x[j]
        # Coordinates that stay at 0 are left out, so that the pairs model the Hessian of the free variables.
        change[j] = new_gradient[j] - gradient[j] if (x[j] != 0) | (new_x[j] != 0) else 0.0
        curvature += step[j] * change[j]
        norm += diagonal[j] * change[j] * change[j]
    history.curvatures[slot] = curvature
    return curvature, norm
