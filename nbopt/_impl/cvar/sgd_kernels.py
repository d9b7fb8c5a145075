"""Stochastic gradient descent on ``tau + mean(max(loss - tau, 0)) / tail``, for any loss.

The loss is an objective with ``size``, ``loss`` and ``add_gradient``; the last is only called
straight after ``loss`` on the same row. The descent moves a point in the coordinates of a `Chart`,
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

CLOCK = record_dtype(
    [(name, np.int64) for name in ("run", "row", "run_end", "filled")]
    + [
        (name, np.float64)
        for name in ("steps", "tau", "spread", "reach", "power", "heard", "above", "excess")
    ]
)


class Chart(NamedTuple):
    """The loss sees ``w = origin + point @ axes``, output by output, or ``origin + point * scales``.

    Whichever of the two is unused is empty. A `centre` that is not empty then moves each output's last
    weight, its intercept, as if it had been subtracted from the rows. That keeps sparse rows sparse.
    """

    origin: Floats
    axes: Floats
    scales: Floats
    centre: Floats


class Plan(NamedTuple):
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


class State(NamedTuple):
    """Where a descent stands. It can stop after any row and go on to the same result."""

    clock: Array
    point: Floats
    start: Floats
    mean: Floats
    w: Floats
    gradient: Floats
    runs: Indices
    stream: Array


@jit
def new_state(n_rows: int, n_weights: int, shuffled: bool, seed: int) -> State:
    """Rows are visited in short runs, in random order: on large data single rows miss the cache."""
    run_length = min(max(n_rows // 4096, 1), 32) if shuffled else n_rows
    runs = np.arange((n_rows + run_length - 1) // run_length)
    vectors = np.zeros((5, n_weights))
    return State(
        np.zeros(1, CLOCK),
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        runs,
        new_stream(seed, 0),
    )


@jit
def restart(state: State, point: Floats, tau: float, spread: float, reach: float) -> None:
    """Begin a stage at `point`. `spread` sets the steps of `tau`, and `reach` those of the point."""
    copy(point, state.point)
    copy(point, state.start)
    copy(point, state.mean)
    fill(state.gradient, 0.0)
    clock = state.clock[0]
    clock.tau, clock.spread, clock.reach = tau, spread, reach
    clock.filled = 0
    clock.steps = clock.power = clock.heard = clock.above = clock.excess = 0.0


@jit.generic
def descend(loss: Any, chart: Chart, plan: Plan, state: State, n_visits: int) -> None:
    """Visit the next `n_visits` rows."""
    loss, chart, plan, state = borrowed((loss, chart, plan, state))
    clock, w, gradient, runs = state.clock[0], state.w, state.gradient, state.runs
    n_rows, weighted = loss.size(), len(plan.weights) > 0
    run_length = (n_rows + len(runs) - 1) // len(runs)
    tail_factor = (1 - plan.mean_weight) / plan.tail
    pulled = np.empty(len(w))
    run, row, run_end = clock.run, clock.row, clock.run_end
    place(chart, state.point, w)
    project(loss, w)
    while n_visits > 0:
        count = min(plan.batch - clock.filled, n_visits)
        tau, above, excess = clock.tau, clock.above, clock.excess
        for _ in range(count):
            while row >= run_end:
                if run == 0:
                    shuffle(state.stream, runs)
                row = runs[run] * run_length
                run_end = min(row + run_length, n_rows)
                run = run + 1 if run + 1 < len(runs) else 0
            over = loss.loss(w, row) - tau
            share = tail_weight(over, plan.smoothing)
            if share > 0 or plan.mean_weight > 0:
                weight = plan.weights[row] if weighted else 1.0
                loss.add_gradient(w, row, weight * (plan.mean_weight + tail_factor * share), gradient)
                above += weight * share
                excess += weight * max(over, 0.0)
            row += 1
        clock.above, clock.excess = above, excess
        clock.filled += count
        n_visits -= count
        if clock.filled == plan.batch or plan.horizon == 0:
            _pull_back(chart, gradient, pulled)
            _step(plan, state, pulled)
            place(chart, state.point, w)
            if project(loss, w):
                for j in range(len(w)):
                    state.point[j] = (w[j] - chart.origin[j]) / chart.scales[j]
            _average(plan, state)
            clock.filled, clock.above, clock.excess = 0, 0.0, 0.0
    clock.run, clock.row, clock.run_end = run, row, run_end


@jit.helper
def place(chart: Chart, point: Floats, w: Floats) -> None:
    """Set `w` to what the loss sees at `point`."""
    if len(chart.axes):
        size = len(chart.axes)
        fill(w, 0.0)
        for start in range(0, len(w), size):
            blas.add_combination(point[start:], chart.axes, w[start:])
        for j in range(len(w)):
            w[j] += chart.origin[j]
    else:
        for j in range(len(w)):
            w[j] = chart.origin[j] + point[j] * chart.scales[j]
    if len(chart.centre):
        for start in range(0, len(w), len(chart.centre) + 1):
            w[start + len(chart.centre)] -= dot(chart.centre, w[start:])


@jit.helper
def _pull_back(chart: Chart, gradient: Floats, pulled: Floats) -> None:
    """Move the gradient, which this clears, into the chart's coordinates."""
    if len(chart.centre):
        for start in range(0, len(gradient), len(chart.centre) + 1):
            part = gradient[start:]
            total = part[len(chart.centre)]
            for j in range(len(chart.centre)):
                part[j] -= total * chart.centre[j]
    if len(chart.axes):
        for start in range(0, len(gradient), len(chart.axes)):
            blas.multiply_vector(chart.axes, gradient[start:], pulled[start:])
    else:
        for j in range(len(gradient)):
            pulled[j] = gradient[j] * chart.scales[j]
    fill(gradient, 0.0)


@jit.helper
def _step(plan: Plan, state: State, gradient: Floats) -> None:
    """Move the point and tau by one batch, whose gradient is a sum and not yet a mean."""
    clock, point = state.clock[0], state.point
    part = clock.filled / plan.batch
    clock.steps += part
    surplus = clock.above / (plan.tail * plan.batch) - part
    if plan.step_size > 0:
        fade = 1.0 if plan.horizon else 1 / np.sqrt(clock.steps)
        rate = fade * plan.step_size
        clock.tau += fade * plan.tau_step_size * surplus
    else:
        # AdaGrad's rate, scaled by the farthest that the point has moved. The mean square is kept
        # apart from the count of steps, so that a stream can take over from a fit at a late step.
        fade = 1 - (clock.steps - 1) / plan.horizon if plan.horizon else 1.0
        clock.heard += part
        clock.power += (dot(gradient, gradient) / plan.batch**2 - part * clock.power) / clock.heard
        rate = clock.reach * fade / np.sqrt(clock.power * clock.steps) if clock.power > 0 else 0.0
        clock.tau += clock.spread * fade * min(surplus, 3.0) / np.sqrt(clock.steps)
        if clock.above > 0 and not plan.horizon:
            clock.spread += 0.01 * (clock.excess / clock.above - clock.spread)
    moved = 0.0
    for j in range(len(point)):
        point[j] -= rate / plan.batch * gradient[j]
    for j in range(len(plan.penalty)):
        point[j] /= 1 + part * rate * plan.penalty[j]
    if plan.radius < np.inf:
        _keep_in_ball(point, plan.anchor, plan.lengths, plan.radius)
    for j in range(len(point)):
        moved += (point[j] - state.start[j]) ** 2
    clock.reach = max(clock.reach, np.sqrt(moved))


@jit.helper
def _average(plan: Plan, state: State) -> None:
    """The published rule takes the plain mean. Ours favours late points, less so on a stream."""
    lag = 0 if plan.step_size > 0 else 8 if plan.horizon else 2
    clock = state.clock[0]
    rate = (lag + 1) * clock.filled / plan.batch / (clock.steps + lag)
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
    paying = min(step_cost, n_visits / 2000) if n_visits else step_cost
    batch = min(int(np.ceil(max(4 / tail, paying))), max(n_rows, 4))
    return min(batch, n_visits) if n_visits else batch
