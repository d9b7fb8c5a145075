"""The losses of one row, as functions of the model's outputs.

A regression target is a number, a binary one is -1 or 1, and a multiclass one is the class's index.
A loss's `threshold` is Huber's, or the quantile loss's level.
"""

import math

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.vectors import clip
from nbopt._types import Floats

SQUARED, ABSOLUTE, HUBER, QUANTILE, LOGISTIC, HINGE = range(6)


@jit.inline
def scalar_loss(kind: int, z: float, y: float, threshold: float) -> tuple[float, float, float]:
    """Return the loss of one output `z`, with its first and second derivatives."""
    residual = z - y
    if kind == SQUARED:
        return residual * residual, 2 * residual, 2.0
    if kind == ABSOLUTE:
        return abs(residual), 1.0 if residual > 0 else -1.0 if residual < 0 else 0.0, 0.0
    if kind == HUBER:
        slope = clip(residual, -threshold, threshold)
        return slope * (residual - slope / 2), slope, 1.0 if slope == residual else 0.0
    if kind == QUANTILE:
        slope = 1 - threshold if residual > 0 else -threshold if residual < 0 else 0.0
        return slope * residual, slope, 0.0
    margin = y * z
    if kind == HINGE:
        return max(1 - margin, 0.0), -y if margin < 1 else 0.0, 0.0
    odds = math.exp(-abs(margin))
    likely = 1 / (1 + odds)
    wrong = odds * likely if margin > 0 else likely
    return math.log1p(odds) + max(-margin, 0.0), -y * wrong, odds * likely * likely


@jit.inline
def smoothed_loss(
    kind: int, z: float, y: float, threshold: float, centre: float, width: float
) -> tuple[float, float, float]:
    """A kinked loss, smoothed: ``max_s s (z - y) - width / 2 (s - centre)**2``.

    The slope s is in the range that the loss has. This is the smoothing of Nesterov, "Smooth minimization of
    non-smooth functions", Mathematical Programming 103, 2005, with a centre that can move.
    """
    if kind == ABSOLUTE:
        distance, low, high = z - y, -1.0, 1.0
    elif kind == QUANTILE:
        distance, low, high = z - y, -threshold, 1 - threshold
    else:
        distance, low, high = z - y, min(-y, 0.0), max(-y, 0.0)
    unclipped = centre + distance / width
    slope = clip(unclipped, low, high)
    return (
        slope * distance - width / 2 * (slope - centre) ** 2,
        slope,
        1 / width if slope == unclipped else 0.0,
    )


@jit.helper
def multiclass_loss(kind: int, z: Floats, label: int, slopes: Floats) -> tuple[float, float]:
    """Return the multinomial or Crammer-Singer loss and a score that rises with it. Fill `slopes`.

    The score keeps rows apart where the loss is flat: it is the rivals' log-odds, or their lead.
    """
    rival = 1 if label == 0 else 0
    for k in range(len(z)):
        slopes[k] = 0.0
        if k != label and z[k] > z[rival]:
            rival = k
    score = z[rival] - z[label]
    slopes[rival] = total = 1.0
    if kind == LOGISTIC:
        for k in range(len(z)):
            if k != label and k != rival:
                slopes[k] = math.exp(z[k] - z[rival])
                total += slopes[k]
        score += math.log(total)
    value, wrong, _ = scalar_loss(kind, score, -1.0, 0.0)
    for k in range(len(z)):
        slopes[k] *= wrong / total
    slopes[label] = -wrong
    return value, score


@jit.helper
def smoothed_multiclass_hinge(z: Floats, label: int, centre: Floats, width: float, slopes: Floats) -> float:
    """Crammer-Singer's loss smoothed about the slopes `centre`: a projection on the simplex."""
    for k in range(len(z)):
        slopes[k] = centre[k] + (1.0 if k == label else (1 + z[k] - z[label]) / width)
    level, n_above = -np.inf, len(z) + 1
    while True:  # Michelot's method: the level rises until the entries above it stay the same
        total, count = 0.0, 0
        for k in range(len(z)):
            if slopes[k] > level:
                total, count = total + slopes[k], count + 1
        if count >= n_above or count == 0:
            break
        level, n_above = (total - 1) / count, count
    value = 0.0
    for k in range(len(z)):
        slopes[k] = max(slopes[k] - level, 0.0) - (k == label)
        value += slopes[k] * ((k != label) + z[k] - z[label]) - width / 2 * (slopes[k] - centre[k]) ** 2
    return value


@jit.inline
def tail_weight(excess: float, smoothing: float) -> float:
    """The derivative of ``max(excess, 0)``, with the kink smoothed over ``[-smoothing, smoothing]``."""
    if smoothing > 0:
        return clip(0.5 + excess / (2 * smoothing), 0.0, 1.0)
    return 1.0 if excess > 0 else 0.0
