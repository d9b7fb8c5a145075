"""Stochastic gradient descent on ``tau + mean(max(loss - tau, 0)) / tail``, for any loss.

The loss is an objective with ``size``, ``loss`` and ``add_gradient``; the last is only called
straight after ``loss`` on the same row. The descent moves a point in the coordinates of a `Preconditioner`,
which is how it is preconditioned without touching the data.
"""

from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler import blas
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.cvar.loss_kernels import tail_weight
from nbopt._numeric.random_streams import new_stream, shuffle
from nbopt._numeric.vectors import copy, dot, fill
from nbopt._types import Array, Floats, Indices, record_dtype

project = jit.optional_method("project")

STATS = record_dtype(
    [(name, np.int64) for name in ("run", "row", "run_end", "filled")]
    + [
        (name, np.float64)
        for name in (
            "steps",
            "tau",
            "mean_excess",
            "max_distance",
            "mean_square_gradient",
            "n_gradients",
            "above",
            "excess",
        )
    ]
)


class Preconditioner(NamedTuple):
    """The loss sees ``w = origin + point @ axes``, output by output, or ``origin + point * scales``.

    Whichever of the two is unused is empty. A `centre` that is not empty then moves each output's last
    weight, its intercept, as if it had been subtracted from the rows. That keeps sparse rows sparse.
    """

    origin: Floats
    axes: Floats
    scales: Floats
    centre: Floats


class SGDOptions(NamedTuple):
    """How to descend.

    A `step_size` of 0 selects the rule that needs no tuning, whose steps fade to nothing at `horizon`.
    Any other is the published rule's. A `horizon` of 0 is for a stream: steps fall as 1/sqrt(t), and
    the last rows of a call make a short batch. The point stays within `radius` of `anchor`, where a
    unit of coordinate j has length ``lengths[j]``. Row `weights` average 1, or are empty.
    """

    tail: float
    mean_weight: float
    batch: int
    horizon: int
    step_size: float
    tau_step_size: float
    smoothing: float
    radius: float
    anchor: Floats
    lengths: Floats
    penalty: Floats
    weights: Floats


class SGDState(NamedTuple):
    """Where a descent stands. It can stop after any row and go on to the same result."""

    stats: Array
    point: Floats
    start: Floats
    mean: Floats
    w: Floats
    gradient: Floats
    runs: Indices
    stream: Array


@jit
def new_state(n_rows: int, n_weights: int, shuffled: bool, seed: int) -> SGDState:
    """Rows are visited in short runs, in random order: on large data single rows miss the cache."""
    run_length = min(max(n_rows // 4096, 1), 32) if shuffled else n_rows
    runs = np.arange((n_rows + run_length - 1) // run_length)
    vectors = np.zeros((5, n_weights))
    return SGDState(
        np.zeros(1, STATS),
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        runs,
        new_stream(seed, 0),
    )


@jit
def restart(state: SGDState, point: Floats, tau: float, mean_excess: float, max_distance: float) -> None:
    """Begin a stage at `point`. `mean_excess` sets the steps of `tau`, and `max_distance` the point's."""
    copy(point, state.point)
    copy(point, state.start)
    copy(point, state.mean)
    fill(state.gradient, 0.0)
    stats = state.stats[0]
    stats.tau, stats.mean_excess, stats.max_distance = tau, mean_excess, max_distance
    stats.filled = 0
    stats.steps = stats.mean_square_gradient = stats.n_gradients = stats.above = stats.excess = 0.0


@jit.generic
def descend(
    loss: Any, preconditioner: Preconditioner, sgd_options: SGDOptions, state: SGDState, n_visits: int
) -> None:
    """Visit the next `n_visits` rows."""
    loss, preconditioner, sgd_options, state = borrowed((loss, preconditioner, sgd_options, state))
    stats, w, gradient, runs = state.stats[0], state.w, state.gradient, state.runs
    n_rows, weighted = loss.size(), len(sgd_options.weights) > 0
    run_length = (n_rows + len(runs) - 1) // len(runs)
    tail_factor = (1 - sgd_options.mean_weight) / sgd_options.tail
    preconditioned = np.empty(len(w))
    run, row, run_end = stats.run, stats.row, stats.run_end
    to_weights(preconditioner, state.point, w)
    project(loss, w)
    while n_visits > 0:
        count = min(sgd_options.batch - stats.filled, n_visits)
        tau, above, excess = stats.tau, stats.above, stats.excess
        for _ in range(count):
            while row >= run_end:
                if run == 0:
                    shuffle(state.stream, runs)
                row = runs[run] * run_length
                run_end = min(row + run_length, n_rows)
                run = run + 1 if run + 1 < len(runs) else 0
            over = loss.loss(w, row) - tau
            share = tail_weight(over, sgd_options.smoothing)
            if share > 0 or sgd_options.mean_weight > 0:
                weight = sgd_options.weights[row] if weighted else 1.0
                loss.add_gradient(w, row, weight * (sgd_options.mean_weight + tail_factor * share), gradient)
                above += weight * share
                excess += weight * max(over, 0.0)
            row += 1
        stats.above, stats.excess = above, excess
        stats.filled += count
        n_visits -= count
        if stats.filled == sgd_options.batch or sgd_options.horizon == 0:
            _precondition_gradient(preconditioner, gradient, preconditioned)
            _step(sgd_options, state, preconditioned)
            to_weights(preconditioner, state.point, w)
            if project(loss, w):
                for j in range(len(w)):
                    state.point[j] = (w[j] - preconditioner.origin[j]) / preconditioner.scales[j]
            _average(sgd_options, state)
            stats.filled, stats.above, stats.excess = 0, 0.0, 0.0
    stats.run, stats.row, stats.run_end = run, row, run_end


@jit.helper
def to_weights(preconditioner: Preconditioner, point: Floats, w: Floats) -> None:
    """Set `w` to what the loss sees at `point`."""
    if len(preconditioner.axes):
        size = len(preconditioner.axes)
        fill(w, 0.0)
        for start in range(0, len(w), size):
            blas.add_combination(point[start:], preconditioner.axes, w[start:])
        for j in range(len(w)):
            w[j] += preconditioner.origin[j]
    else:
        for j in range(len(w)):
            w[j] = preconditioner.origin[j] + point[j] * preconditioner.scales[j]
    if len(preconditioner.centre):
        for start in range(0, len(w), len(preconditioner.centre) + 1):
            w[start + len(preconditioner.centre)] -= dot(preconditioner.centre, w[start:])


@jit.helper
def _precondition_gradient(preconditioner: Preconditioner, gradient: Floats, preconditioned: Floats) -> None:
    """Move the gradient, which this clears, into the preconditioner's coordinates."""
    if len(preconditioner.centre):
        for start in range(0, len(gradient), len(preconditioner.centre) + 1):
            part = gradient[start:]
            total = part[len(preconditioner.centre)]
            for j in range(len(preconditioner.centre)):
                part[j] -= total * preconditioner.centre[j]
    if len(preconditioner.axes):
        for start in range(0, len(gradient), len(preconditioner.axes)):
            blas.multiply_vector(preconditioner.axes, gradient[start:], preconditioned[start:])
    else:
        for j in range(len(gradient)):
            preconditioned[j] = gradient[j] * preconditioner.scales[j]
    fill(gradient, 0.0)


@jit.helper
def _step(sgd_options: SGDOptions, state: SGDState, gradient: Floats) -> None:
    """Move the point and tau by one batch, whose gradient is a sum and not yet a mean."""
    stats, point = state.stats[0], state.point
    part = stats.filled / sgd_options.batch
    stats.steps += part
    tail_imbalance = stats.above / (sgd_options.tail * sgd_options.batch) - part
    if sgd_options.step_size > 0:
        decay = 1.0 if sgd_options.horizon else 1 / np.sqrt(stats.steps)
        rate = decay * sgd_options.step_size
        stats.tau += decay * sgd_options.tau_step_size * tail_imbalance
    else:
        # AdaGrad's rate, scaled by the farthest that the point has moved. The mean square is kept
        # apart from the count of steps, so that a stream can take over from a fit at a late step.
        decay = 1 - (stats.steps - 1) / sgd_options.horizon if sgd_options.horizon else 1.0
        stats.n_gradients += part
        stats.mean_square_gradient += (
            dot(gradient, gradient) / sgd_options.batch**2 - part * stats.mean_square_gradient
        ) / stats.n_gradients
        rate = (
            stats.max_distance * decay / np.sqrt(stats.mean_square_gradient * stats.steps)
            if stats.mean_square_gradient > 0
            else 0.0
        )
        stats.tau += stats.mean_excess * decay * min(tail_imbalance, 3.0) / np.sqrt(stats.steps)
        if stats.above > 0 and not sgd_options.horizon:
            stats.mean_excess += 0.01 * (stats.excess / stats.above - stats.mean_excess)
    moved = 0.0
    for j in range(len(point)):
        point[j] -= rate / sgd_options.batch * gradient[j]
    for j in range(len(sgd_options.penalty)):
        point[j] /= 1 + part * rate * sgd_options.penalty[j]
    if sgd_options.radius < np.inf:
        _keep_in_ball(point, sgd_options.anchor, sgd_options.lengths, sgd_options.radius)
    for j in range(len(point)):
        moved += (point[j] - state.start[j]) ** 2
    stats.max_distance = max(stats.max_distance, np.sqrt(moved))


@jit.helper
def _average(sgd_options: SGDOptions, state: SGDState) -> None:
    """The published rule takes the plain mean. Ours favours late points, less so on a stream."""
    averaging_lag = 0 if sgd_options.step_size > 0 else 8 if sgd_options.horizon else 2
    stats = state.stats[0]
    rate = (averaging_lag + 1) * stats.filled / sgd_options.batch / (stats.steps + averaging_lag)
    for j in range(len(state.point)):
        state.mean[j] += rate * (state.point[j] - state.mean[j])


@jit.helper
def _keep_in_ball(point: Floats, anchor: Floats, lengths: Floats, radius: float) -> None:
    """Project on ``|lengths * (point - anchor)| <= radius``, by Newton's method on the multiplier."""
    multiplier = 0.0
    for _ in range(50):
        norm = slope = 0.0
        for j in range(len(point)):
            shrink = 1 / (1 + multiplier * lengths[j] ** 2)
            square = (lengths[j] * (point[j] - anchor[j]) * shrink) ** 2
            norm += square
            slope += square * shrink * lengths[j] ** 2
        if norm <= radius**2 * (1 + 1e-12):
            break
        multiplier += (np.sqrt(norm) / radius - 1) * norm / slope
    for j in range(len(point)):
        point[j] = anchor[j] + (point[j] - anchor[j]) / (1 + multiplier * lengths[j] ** 2)


@jit.helper
def published_step_sizes(
    tail: float, n_steps: int, diameter: float, loss_unit: float, gradient_norm: float
) -> tuple[float, float]:
    """Soma and Yoshida's step sizes for the point and for tau, with losses measured in `loss_unit`."""
    lipschitz = max(1.0, np.sqrt((gradient_norm / loss_unit) ** 2 + (1 - tail) ** 2) / tail)
    rate = np.sqrt(diameter**2 + 1) / (lipschitz * np.sqrt(n_steps))
    return rate / loss_unit, rate * loss_unit


@jit.helper
def choose_batch(tail: float, n_rows: int, n_visits: int, step_cost: float) -> int:
    """Four tail rows a batch, or more rows if that is what it takes to pay for a step.

    `step_cost` is that number of rows. It may not cut `n_visits`, if known, to under 2000 steps.
    """
    worthwhile = min(step_cost, n_visits / 2000) if n_visits else step_cost
    batch = min(int(np.ceil(max(4 / tail, worthwhile))), max(n_rows, 4))
    return min(batch, n_visits) if n_visits else batch
