"""Stages of descent on a loss of which nothing is known but its values and gradients.

Each stage takes its coordinates from the second moment of the worst rows' gradients. A unit step
then changes a typical loss by one unit, whatever the scales and correlations of the weights are.
"""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler import blas, lapack
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.design_kernels import PANEL
from nbopt._impl.cvar.sgd_kernels import (
    Preconditioner,
    SGDOptions,
    SGDState,
    choose_batch,
    project,
    restart,
    to_weights,
)
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import all_finite, copy, dot, fill
from nbopt._types import Array, Floats, record_dtype

# Beyond this many weights, a step in rotated coordinates costs more than the rows of its batch.
MOST_ROTATED = 256
RECORD = record_dtype([(name, np.float64) for name in ("cvar", "tau", "mean_excess", "backoff", "first")])


class Search(NamedTuple):
    """The best weights so far with their losses, and the settings that all stages share."""

    record: Array
    origin: Floats
    w: Floats
    previous: Floats
    losses: Floats
    tail: float
    smoothing: float
    radius: float


@jit
def new_search(w0: Floats, n_rows: int, tail: float, smoothing: float, radius: float) -> Search:
    record = np.zeros(1, RECORD)
    record[0].cvar, record[0].backoff = np.inf, 1.0
    tail = max(tail, 1 / n_rows)
    return Search(record, w0.copy(), w0.copy(), w0.copy(), np.empty(n_rows), tail, smoothing, radius)


@jit.helper
def schedule(search: Search, n_epochs: int) -> tuple[int, int, int]:
    """Return the batch size, the number of stages and the steps in each. 0 epochs leaves it to us."""
    n_rows, size = len(search.losses), len(search.w)
    batch = choose_batch(search.tail, n_rows, n_epochs * n_rows, 4.0 * size if size <= MOST_ROTATED else 1.0)
    n_steps = n_epochs * n_rows // batch if n_epochs else max(40 * n_rows // batch, 4000)
    n_stages = min(max(n_steps // 50, 1), 5)
    return batch, n_stages, n_steps // n_stages


@jit.generic
def evaluate(loss: Any, w: Floats, start: int, stop: int, out: Floats) -> None:
    for i in range(start, stop):
        out[i] = loss.loss(w, i)


@jit
def keep_if_best(search: Search, w: Floats, losses: Floats) -> bool:
    """Keep `w` if it is the best so far, and say whether it and its losses are finite."""
    record = search.record[0]
    finite = all_finite(w) and all_finite(losses)
    tau, cvar = upper_tail(losses, None, search.tail * len(losses)) if finite else (np.inf, np.inf)
    copy(search.w, search.previous)
    if record.cvar == np.inf:
        record.first = cvar
    if cvar < record.cvar:
        record.cvar, record.tau, record.mean_excess = cvar, tau, cvar - tau
        copy(w, search.w)
        copy(losses, search.losses)
    else:
        record.backoff *= 4
    return finite


@jit
def plateaued(search: Search, before: float, tol: float) -> bool:
    """Whether the stage that began at a CVaR of `before` gained at most `tol`, relatively."""
    record = search.record[0]
    return before - record.cvar <= tol * max(abs(record.cvar), record.mean_excess, 1e-6 * abs(record.first))


@jit.generic
def gradient_moments(loss: Any, search: Search, rotated: bool) -> Floats:
    """The mean outer product of the tail rows' gradients, or its diagonal as one row.

    Evenly spaced other rows count a little, so that no direction that matters is left out.
    """
    size, n_rows, tau = len(search.w), len(search.losses), search.record[0].tau
    moments = np.zeros((size if rotated else 1, size))
    panel = np.zeros((PANEL if rotated else 1, size))
    stride = max(n_rows // (10 * size + 1000), 1) if rotated else max(n_rows // 1000, 1)
    # A gradient costs O(size) to read here, however sparse it is, so a long tail is sampled too.
    tail_stride = max(int(search.tail * n_rows * size / 2e7), 1)
    count, n_seen, total = 0, 0, 0.0
    for i in range(n_rows):
        in_tail = search.losses[i] >= tau
        n_seen += in_tail
        if n_seen % tail_stride == 0 if in_tail else i % stride == 0:
            weight = float(tail_stride) if in_tail else 0.05 * search.tail * stride
            total += weight
            gradient = panel[count]
            fill(gradient, 0.0)
            loss.loss(search.w, i)
            loss.add_gradient(search.w, i, np.sqrt(weight), gradient)
            if rotated:
                count += 1
            else:
                for j in range(size):
                    moments[0, j] += gradient[j] ** 2
        if count == PANEL or (count > 0 and i == n_rows - 1):
            blas.add_gram(panel[:count], moments)
            count = 0
    for row in moments:
        for j in range(size):
            row[j] /= total
    return moments


@jit
def begin_stage(
    search: Search, moments: Floats, isotropic: bool, stage: int, batch: int, n_steps: int, state: SGDState
) -> tuple[Preconditioner, SGDOptions]:
    """Choose the stage's coordinates and steps, and put the descent at the best weights so far.

    A projection is only right in coordinates that are `isotropic`.
    """
    record, size, nothing = search.record[0], len(search.w), np.empty(0)
    rotated = len(moments) > 1
    scales, largest = np.empty(size), 0.0
    for j in range(size):
        scales[j] = moments[j if rotated else 0, j]
        largest = max(largest, scales[j])
    for j in range(size):
        scales[j] = 1 / np.sqrt(scales[j] if scales[j] > 0 and not isotropic else largest if largest else 1.0)
    axes, inverse = np.empty((0, 0)), np.empty((0, 0))
    if rotated:
        # Where the loss is not convex, or a stage has just failed, weak directions are not trusted far.
        damping = 0.01 if search.smoothing > 0 else min(1e-14 * record.backoff**10, 0.01)
        axes, inverse = _whitening(moments, scales, damping, search.radius < np.inf)
    point, lengths, moved = np.empty(size), np.empty(size), 0.0
    for k in range(size):
        if rotated:
            point[k] = dot(inverse[k], search.w) - dot(inverse[k], search.origin)
            moved += (dot(inverse[k], search.w) - dot(inverse[k], search.previous)) ** 2
            lengths[k] = np.sqrt(dot(axes[k], axes[k]))
        else:
            point[k] = (search.w[k] - search.origin[k]) / scales[k]
            moved += ((search.w[k] - search.previous[k]) / scales[k]) ** 2
            lengths[k] = scales[k]
    # If all losses tie, as at a classifier of zeros, no row is the tail. The first stage minimises the mean.
    tied = not record.mean_excess > 1e-12 * abs(record.tau)
    mean_excess = (
        max(record.mean_excess, search.smoothing)
        if not tied
        else 0.3 * abs(record.tau)
        if record.tau
        else 1.0
    )
    mean_excess = max(mean_excess, 0.03 * abs(record.cvar)) if stage == 0 else mean_excess
    max_distance = max(min(np.sqrt(moved) / 2, mean_excess), mean_excess * 0.4**stage / record.backoff)
    restart(state, point, record.tau - 1e-9 * mean_excess, mean_excess, max_distance)
    mean_weight = 1.0 if search.tail == 1 or (tied and stage == 0 and _all_tie(search.losses)) else 0.0
    sgd_options = SGDOptions(
        tail=search.tail,
        mean_weight=mean_weight,
        batch=batch,
        horizon=n_steps,
        step_size=0.0,
        tau_step_size=0.0,
        smoothing=search.smoothing,
        radius=search.radius,
        anchor=np.zeros(size),
        lengths=lengths,
        penalty=nothing,
        weights=nothing,
    )
    return Preconditioner(search.origin, axes, scales, nothing), sgd_options


@jit.helper
def _all_tie(losses: Floats) -> bool:
    n_different = 0
    for i in range(len(losses)):
        n_different += losses[i] != losses[0]
    return n_different == 0


@jit.helper
def _whitening(moments: Floats, scales: Floats, damping: float, orthogonal: bool) -> tuple[Floats, Floats]:
    """Return axes in which `moments` is the identity, and the map from weights to their coordinates."""
    size = len(scales)
    axes, inverse = np.empty((size, size)), np.empty((size, size))
    for i in range(size):
        for j in range(size):
            axes[i, j] = moments[i, j] * scales[i] * scales[j]
    values = lapack.eigh(axes)
    for k in range(size):
        # No gradient was seen along a null direction, so nothing says that a long step is safe.
        root = np.sqrt(values[k] + damping) if values[k] > 1e-14 * size else 1.0
        for j in range(size):
            inverse[k, j] = axes[k, j] * root / scales[j]
            axes[k, j] *= scales[j] / root
    if not orthogonal:
        return axes, inverse
    # A ball needs axes at right angles, and any rotation of whitening axes still whitens.
    rotation, turned = np.empty((size, size)), np.empty((size, size))
    blas.multiply_by_transpose(axes, axes, rotation)
    lapack.eigh(rotation)
    blas.multiply(rotation, axes, turned)
    blas.multiply(rotation, inverse, axes)
    return turned, axes


@jit.generic
def weights_at(loss: Any, preconditioner: Preconditioner, point: Floats) -> Floats:
    w = np.empty(len(point))
    to_weights(preconditioner, point, w)
    project(loss, w)
    return w
