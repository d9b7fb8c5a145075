"""The losses of `nbopt._impl.cvar.loss_kernels`, with every constant in the kernel's own precision."""

import math
from functools import cache
from typing import Any

from nbopt._compiler.cuda.launch import Routine, device
from nbopt._compiler.cuda.memory import DeviceArray
from nbopt._impl.cvar.loss_kernels import ABSOLUTE, HINGE, HUBER, LOGISTIC, QUANTILE, SQUARED


@cache
def score_and_slopes(real: type) -> Routine:
    """Return a routine that ranks a row, and overwrites its outputs `z` with the loss's slopes."""
    zero, one, two = real(0), real(1), real(2)

    @device
    def steepness(kind: int, score: Any, threshold: Any) -> Any:
        """The loss's derivative in the score."""
        if kind == SQUARED:
            return two * score
        if kind == HUBER:
            return min(score, threshold)
        if kind == LOGISTIC:
            odds = real(math.exp(-abs(score)))
            return (one if score > zero else odds) / (one + odds)
        return one if score > (zero if kind == ABSOLUTE else -one) else zero

    @device
    def rank(kind: int, z: DeviceArray, target: Any, threshold: Any) -> Any:
        if kind == QUANTILE:
            residual = z[0] - target
            z[0] = one - threshold if residual > zero else -threshold if residual < zero else zero
            return abs(z[0] * residual)
        if len(z) == 1:
            if kind < LOGISTIC:
                score, sign = abs(z[0] - target), one if z[0] > target else -one
            else:
                score, sign = -z[0] * target, -target
            z[0] = sign * steepness(kind, score, threshold)
            return score
        label = int(target)
        rival = 1 if label == 0 else 0
        for k in range(len(z)):
            if k != label and z[k] > z[rival]:
                rival = k
        top, own, mass = z[rival], z[label], zero
        for k in range(len(z)):
            z[k] = one if k == rival else zero if k == label or kind == HINGE else real(math.exp(z[k] - top))
            mass += z[k]
        score = top - own + real(math.log(mass))
        wrong = steepness(kind, score, threshold)
        for k in range(len(z)):
            z[k] *= wrong / mass
        z[label] = -wrong
        return score

    return rank


@device
def loss_at(kind: int, score: float, threshold: float) -> float:
    """The loss of a row with this score, in double precision."""
    if kind == SQUARED:
        return score * score
    if kind in (ABSOLUTE, QUANTILE):
        return score
    if kind == HUBER:
        return min(score, threshold) * (score - min(score, threshold) / 2)
    if kind == HINGE:
        return max(1 + score, 0.0)
    return math.log1p(math.exp(-abs(score))) + max(score, 0.0)
