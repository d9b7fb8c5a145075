"""One item's selection game, from Soma (2019): the halfspace oracle, the payoff bound and the step.

The learner plays probabilities p against visible gains b and hidden gains ``a <= b``. The payoff is the
vector ``a - p @ a - alpha * p @ b``, where alpha is ``1 - 1/k`` if the objective is monotone and otherwise 1.
The learner approaches the non-positive orthant. The closed forms here are nbopt's, and take O(k).
"""

import math

from nbopt._compiler.jit import jit
from nbopt._impl.ksubmodular.offline_kernels import argmax, two_smallest
from nbopt._numeric.vectors import dot, fill
from nbopt._types import Floats


@jit.inline
def halfspace_oracle(direction: Floats, monotone: bool, p: Floats) -> None:
    """Write probabilities p for which ``theta @ payoff <= 0``, whatever the gains.

    Here theta is the positive part of `direction`, scaled to sum to 1. Then p is ``theta / (alpha + theta)``,
    and what is left is shared out by theta if `monotone` and otherwise evenly. For two labels without
    monotonicity it is ``1/4 + theta / 2``.
    """
    k, total = len(p), 0.0
    for i in range(k):
        total += max(direction[i], 0.0)
    if total == 0 or k == 1:
        fill(p, 1 / k)
        return
    alpha, leftover = 1 - 1 / k if monotone else 1.0, 1.0
    for i in range(k):
        theta = max(direction[i], 0.0) / total
        p[i] = theta / 2 if k == 2 and not monotone else theta / (alpha + theta)
        leftover -= p[i]
    for i in range(k):
        p[i] += max(leftover, 0.0) * (max(direction[i], 0.0) / total if monotone else 1 / k)


@jit.inline
def payoff_bound(p: Floats, gains: Floats, monotone: bool, out: Floats) -> None:
    """Write each entry's largest payoff over all the hidden gains that the visible `gains` allow.

    If `monotone`, that is ``(1 - p) * gains - alpha * p @ gains``. Otherwise one hidden gain may be negative,
    which adds a term.
    """
    k = len(p)
    expected_gain = dot(p, gains) * (1 - 1 / k if monotone else 1.0)
    worst, second = two_smallest(gains)
    likeliest = argmax(p)
    for i in range(k):
        out[i] = (1 - p[i]) * gains[i] - expected_gain
        if monotone:
            continue
        if gains[worst] >= 0:
            # Another label adds to the bound only if its probability exceeds (1 - p[i]) / 2.
            other = likeliest if likeliest != i else _argmax_except(p, i)
            out[i] += max(2 * p[other] + p[i] - 1, 0.0) * (second if other == worst else gains[worst])
        elif i == worst:
            out[i] += (1 - p[i]) * gains[i]
        else:
            excess = 2 * p[worst] + p[i] - 1
            out[i] += excess * (second if excess > 0 else -gains[worst])


@jit.inline
def _argmax_except(values: Floats, left_out: int) -> int:
    index = 1 if left_out == 0 else 0
    for i in range(len(values)):
        index = i if i != left_out and values[i] > values[index] else index
    return index


@jit.inline
def projected_ascent_step(direction: Floats, step: Floats, total_norm: float) -> float:
    """Add ``step / total_norm`` to `direction`, and project it on the non-negative part of the unit ball.

    `total_norm` is the root of the sum of all squared steps, as in AdaGrad. Return its new value.
    """
    for i in range(len(step)):
        total_norm = math.hypot(total_norm, step[i])
    if total_norm > 0:
        for i in range(len(step)):
            direction[i] = max(direction[i] + step[i] / total_norm, 0.0)
        norm = max(math.sqrt(dot(direction, direction)), 1.0)
        for i in range(len(step)):
            direction[i] /= norm
    return total_norm
