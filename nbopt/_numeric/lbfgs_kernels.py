"""The vector work of L-BFGS and OWL-QN, fused so that each vector is read as seldom as possible.

A coordinate is *kinked* if the objective has a corner where it is 0: all are when ``l1 > 0``, and those
from `bounded` on, which may not go below 0, always are.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Floats


class Memory(NamedTuple):
    """A ring of steps, the changes of gradient that they made, and the product of each pair."""

    steps: Floats
    changes: Floats
    curvatures: Floats
    diagonal: Floats


@jit
def steepest_slope(x: Floats, gradient: Floats, l1: float, bounded: int, out: Floats) -> None:
    """Set `out` to the subgradient of least norm."""
    for j in range(len(x)):
        up = gradient[j] + l1
        down = gradient[j] - l1 if j < bounded else -np.inf
        out[j] = up if x[j] > 0 else down if x[j] < 0 else min(up, 0.0) + max(down, 0.0)


@jit
def find_direction(memory: Memory, n_pairs: int, scale: float, slope: Floats, out: Floats) -> None:
    """The two-loop recursion over the latest of `n_pairs` pairs, from ``scale * diag(diagonal)``."""
    steps, changes, curvatures, diagonal = memory
    size = len(steps)
    oldest, shares = max(n_pairs - size, 0), np.zeros(size)
    if n_pairs == 0:
        for j in range(len(out)):
            out[j] = -scale * diagonal[j] * slope[j]
        return
    product, newest = 0.0, steps[(n_pairs - 1) % size]
    for j in range(len(out)):
        out[j] = -slope[j]
        product -= newest[j] * slope[j]
    for pair in range(n_pairs - 1, oldest - 1, -1):
        share = shares[pair % size] = product / curvatures[pair % size]
        product, change, earlier = 0.0, changes[pair % size], steps[(pair - 1) % size]
        if pair > oldest:
            for j in range(len(out)):
                out[j] -= share * change[j]
                product += earlier[j] * out[j]
        else:
            for j in range(len(out)):
                out[j] = scale * diagonal[j] * (out[j] - share * change[j])
                product += change[j] * out[j]
    for pair in range(oldest, n_pairs):
        share = shares[pair % size] - product / curvatures[pair % size]
        product, step, later = 0.0, steps[pair % size], changes[min(pair + 1, n_pairs - 1) % size]
        for j in range(len(out)):
            out[j] += share * step[j]
            product += later[j] * out[j]


@jit
def take_step(
    x: Floats, direction: Floats, length: float, slope: Floats, kinked: int, out: Floats
) -> tuple[float, float]:
    """Move without letting a coordinate from `kinked` on leave its orthant.

    Return the change that `slope` predicts, and the new point's L1 norm.
    """
    predicted = norm = 0.0
    for j in range(len(x)):
        moved = x[j] + length * direction[j]
        side = x[j] if x[j] != 0 else -slope[j]
        out[j] = 0.0 if (j >= kinked) & (moved * side <= 0) else moved
        predicted += slope[j] * (out[j] - x[j])
        norm += abs(out[j])
    return predicted, norm


@jit
def remember(
    memory: Memory, slot: int, x: Floats, new_x: Floats, gradient: Floats, new_gradient: Floats
) -> tuple[float, float]:
    """Store a pair, and return its curvature and the squared norm of its change of gradient."""
    step, change, diagonal = memory.steps[slot], memory.changes[slot], memory.diagonal
    curvature = norm = 0.0
    for j in range(len(x)):
        step[j] = new_x[j] - x[j]
        # Coordinates held at 0 are left out, so that the pairs describe the face that is searched.
        change[j] = new_gradient[j] - gradient[j] if (x[j] != 0) | (new_x[j] != 0) else 0.0
        curvature += step[j] * change[j]
        norm += diagonal[j] * change[j] * change[j]
    memory.curvatures[slot] = curvature
    return curvature, norm
