"""One item's selection game: the halfspace oracle, the payoff bound and the learner's step, in O(k)."""

import math

from nbopt._compiler.jit import jit
from nbopt._impl.ksubmodular.offline_kernels import largest, two_least
from nbopt._numeric.vectors import dot, fill
from nbopt._types import Floats


@jit.inline
def halfspace(direction: Floats, monotone: bool, p: Floats) -> None:
    """Write probabilities whose payoff, whatever the gains, is at most 0 along the positive `direction`."""
    k, total = len(p), 0.0
    for i in range(k):
        total += max(direction[i], 0.0)
    if total == 0 or k == 1:
        fill(p, 1 / k)
        return
    alpha, spare = 1 - 1 / k if monotone else 1.0, 1.0
    for i in range(k):
        theta = max(direction[i], 0.0) / total
        p[i] = theta / 2 if k == 2 and not monotone else theta / (alpha + theta)
        spare -= p[i]
    for i in range(k):
        p[i] += max(spare, 0.0) * (max(direction[i], 0.0) / total if monotone else 1 / k)


@jit.inline
def payoff(p: Floats, gains: Floats, monotone: bool, out: Floats) -> None:
    """Write the most that playing `p` can have lost against each label, given the visible gains."""
    k = len(p)
    earned = dot(p, gains) * (1 - 1 / k if monotone else 1.0)
    worst, second = two_least(gains)
    likeliest = largest(p)
    for i in range(k):
        out[i] = (1 - p[i]) * gains[i] - earned
        if monotone:
            continue
        if gains[worst] >= 0:
            # A rival counts only if its probability is above half of what label i leaves.
            rival = likeliest if likeliest != i else _largest_but(p, i)
            out[i] += max(2 * p[rival] + p[i] - 1, 0.0) * (second if rival == worst else gains[worst])
        elif i == worst:
            out[i] += (1 - p[i]) * gains[i]
        else:
            excess = 2 * p[worst] + p[i] - 1
            out[i] += excess * (second if excess > 0 else -gains[worst])


@jit.inline
def _largest_but(values: Floats, left_out: int) -> int:
    place = 1 if left_out == 0 else 0
    for i in range(len(values)):
        place = i if i != left_out and values[i] > values[place] else place
    return place


@jit.inline
def ascend(direction: Floats, step: Floats, length: float) -> float:
    """Take a projected gradient step. `length` is the norm of all steps so far; return its new value."""
    for i in range(len(step)):
        length = math.hypot(length, step[i])
    if length > 0:
        for i in range(len(step)):
            direction[i] = max(direction[i] + step[i] / length, 0.0)
        norm = max(math.sqrt(dot(direction, direction)), 1.0)
        for i in range(len(step)):
            direction[i] /= norm
    return length
