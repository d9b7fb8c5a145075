"""The row-by-row work of the smoothing solver: losses of many rows, and their shares of the tail."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.cvar.loss_kernels import (
    ABSOLUTE,
    HINGE,
    QUANTILE,
    multiclass_loss,
    scalar_loss,
    smoothed_loss,
    smoothed_multiclass_hinge,
)
from nbopt._numeric.vectors import block_range, clip
from nbopt._types import Floats


class Loss(NamedTuple):
    kind: int
    threshold: float
    targets: Floats


class Losses(NamedTuple):
    """Per row: the loss, its slope in each output, and its curvature if there is one output."""

    values: Floats
    slopes: Floats
    curvatures: Floats


@jit
def scalar_losses(
    block: int, n_blocks: int, loss: Loss, z: Floats, centres: Floats, width: float, out: Losses
) -> None:
    """Evaluate the losses. With ``width > 0``, a kink is smoothed about the slopes `centres`."""
    start, stop = block_range(block, n_blocks, len(z))
    smoothed = width > 0 and (loss.kind == ABSOLUTE or loss.kind == QUANTILE or loss.kind == HINGE)
    for i in range(np.uint64(start), np.uint64(stop)):
        if smoothed:
            value, slope, curvature = smoothed_loss(
                loss.kind, z[i, 0], loss.targets[i], loss.threshold, centres[i, 0], width
            )
        else:
            value, slope, curvature = scalar_loss(loss.kind, z[i, 0], loss.targets[i], loss.threshold)
        out.values[i], out.slopes[i, 0], out.curvatures[i] = value, slope, curvature


@jit
def multiclass_losses(
    block: int, n_blocks: int, loss: Loss, z: Floats, centres: Floats, width: float, out: Losses
) -> None:
    """`scalar_losses` for several outputs."""
    start, stop = block_range(block, n_blocks, len(z))
    for i in range(start, stop):
        label = int(loss.targets[i])
        if width > 0 and loss.kind == HINGE:
            out.values[i] = smoothed_multiclass_hinge(z[i], label, centres[i], width, out.slopes[i])
        else:
            out.values[i] = multiclass_loss(loss.kind, z[i], label, out.slopes[i])[0]


@jit
def tail_fractions(
    values: Floats, centres: Floats, caps: Floats, tail_mass: float, width: float, tau: float, out: Floats
) -> float:
    """Find the `tau` at which ``out = clip(centres + (values - tau) / width, 0, 1)`` fills the tail.

    That is where ``caps @ out == tail_mass``. The left side is piecewise linear in `tau`, so this is Newton's
    method from the given `tau`, kept inside a bracket.
    """
    low, high, stride = -np.inf, np.inf, width
    for _ in range(200):
        mass = band = 0.0
        for i in range(len(values)):
            unclipped = centres[i] + (values[i] - tau) * (1 / width)
            out[i] = clip(unclipped, 0.0, 1.0)
            mass += caps[i] * out[i]
            band += caps[i] if out[i] == unclipped else 0.0
        if abs(mass - tail_mass) <= 1e-12 * tail_mass:
            break
        low, high = (tau, high) if mass > tail_mass else (low, tau)
        step = width * (mass - tail_mass) / band
        if high - low == np.inf:
            stride *= 8
            step = clip(step, -stride, stride)
        elif not low < tau + step < high:
            step = (low + high) / 2 - tau
        if not low < tau + step < high:
            break
        tau += step
    return tau
