"""The row-by-row work of one model's certificate, as `nbopt._impl.cvar.dual_bound` explains it.

A selected row has a dual weight, its *mass*, and *factors*: the mass times a slope for each output.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import cuda

from nbopt._compiler.cuda.geometry import count_lanes
from nbopt._compiler.cuda.launch import Kernel, device
from nbopt._compiler.cuda.memory import DeviceArray, download, empty, upload
from nbopt._impl.cvar.cuda.table_kernels import Selection, row_at
from nbopt._impl.cvar.cuda.tail_kernels import Losses
from nbopt._impl.cvar.loss_kernels import HINGE, HUBER, LOGISTIC, SQUARED
from nbopt._types import Floats


class Duals(NamedTuple):
    rows: Selection
    masses: DeviceArray  # (n_rows,)
    factors: DeviceArray  # (n_outputs, n_rows)
    curvatures: DeviceArray  # (1, n_rows): how readily each factor moves


class Shares(NamedTuple):
    """A row's mass for each unit of its weight, by where its score lies."""

    edge: float
    below: float
    tied: float
    above: float


def weigh(
    losses: Losses, slopes: DeviceArray, scores: DeviceArray, model: int, shares: Shares, duals: Duals
) -> None:
    _weigh.over(duals.rows.size, losses, slopes, scores, model, shares, duals)


@Kernel
def _weigh(
    count: int,
    losses: Losses,
    slopes: DeviceArray,
    scores: DeviceArray,
    model: int,
    shares: Shares,
    out: Duals,
) -> None:
    n_outputs = len(out.factors)
    for position in range(cuda.grid(1), count, cuda.gridsize(1)):
        row = row_at(out.rows, position)
        score = scores[model, row]
        share = shares.above if score > shares.edge else shares.tied if score == shares.edge else shares.below
        out.masses[row] = mass = share * losses.weights[row]
        for k in range(n_outputs):
            out.factors[k, row] = mass * slopes[model * n_outputs + k, row]
        size = abs(slopes[model * n_outputs, row])
        if losses.kind >= LOGISTIC:
            out.curvatures[0, row] = mass * size * (1 if losses.kind == HINGE else 1 - size)
        else:
            out.curvatures[0, row] = mass * (2 if losses.kind == SQUARED else 1)


def cancel_gradient(losses: Losses, duals: Duals, moves: DeviceArray) -> Floats:
    """Move one output's slopes against `moves`, but not through a classifier's zero. Return the extremes."""
    extremes = empty((count_lanes(duals.rows.size), 2))
    _cancel_gradient.over(len(extremes), losses, duals, moves, extremes)
    return download(extremes)


@Kernel
def _cancel_gradient(
    n_lanes: int, losses: Losses, duals: Duals, moves: DeviceArray, out: DeviceArray
) -> None:
    for lane in range(cuda.grid(1), n_lanes, cuda.gridsize(1)):
        least = greatest = 0.0
        for position in range(lane, duals.rows.size, n_lanes):
            row = row_at(duals.rows, position)
            factor = duals.factors[0, row] - duals.curvatures[0, row] * moves[0, row]
            if losses.kind >= LOGISTIC and factor * losses.targets[row] > 0:
                factor = 0.0
            duals.factors[0, row] = factor
            if duals.masses[row] > 0:
                least = min(least, factor / duals.masses[row])
                greatest = max(greatest, factor / duals.masses[row])
        out[lane, 0], out[lane, 1] = least, greatest


def class_totals(losses: Losses, duals: Duals) -> Floats:
    """The sums of the factors, with a row for each output and a column for each class."""
    n_outputs = len(duals.factors)
    n_lanes = max(count_lanes(duals.rows.size) // n_outputs**2, 1)
    parts = upload(np.zeros((n_outputs, max(n_outputs, 2), n_lanes)))
    _add_by_class.over(n_outputs * n_lanes, losses, duals, parts)
    return download(parts).sum(axis=2)


@Kernel
def _add_by_class(n_items: int, losses: Losses, duals: Duals, out: DeviceArray) -> None:
    n_lanes = out.shape[2]
    for item in range(cuda.grid(1), n_items, cuda.gridsize(1)):
        k, lane = item // n_lanes, item % n_lanes
        for position in range(lane, duals.rows.size, n_lanes):
            row = row_at(duals.rows, position)
            out[k, _class_of(losses, row), lane] += duals.factors[k, row]


@device
def _class_of(losses: Losses, row: int) -> int:
    return max(int(losses.targets[row]), 0) if losses.kind >= LOGISTIC else 0


def tangents_at_zero(losses: Losses, model: int, duals: Duals, scales: Floats) -> float:
    """Scale each class's slopes, and add up the tangents that have them, at outputs of zero."""
    parts = empty(count_lanes(duals.rows.size))
    _add_tangents.over(len(parts), losses, model, duals, upload(scales), parts)
    return float(download(parts).sum())


@Kernel
def _add_tangents(
    n_lanes: int, losses: Losses, model: int, duals: Duals, scales: DeviceArray, out: DeviceArray
) -> None:
    kind, n_outputs = losses.kind, len(duals.factors)
    conjugate_factor = 0.25 if kind == SQUARED else 0.5 if kind == HUBER else 0.0
    for lane in range(cuda.grid(1), n_lanes, cuda.gridsize(1)):
        partial = 0.0
        for position in range(lane, duals.rows.size, n_lanes):
            row = row_at(duals.rows, position)
            mass, label = duals.masses[row], _class_of(losses, row)
            for k in range(n_outputs if mass > 0 else 0):
                duals.factors[k, row] *= scales[label]
                slope = duals.factors[k, row] / mass
                if kind < LOGISTIC:
                    partial -= (
                        mass * slope * (losses.gains[model] * losses.targets[row] + conjugate_factor * slope)
                    )
                elif n_outputs == 1 or k == label:
                    partial += mass * (abs(slope) if kind == HINGE else _entropy(1 - abs(slope)))
                if kind == LOGISTIC and (n_outputs == 1 or k != label):
                    partial += mass * _entropy(abs(slope))
        out[lane] = partial


@device
def _entropy(share: float) -> float:
    return -share * math.log(share) if share > 0 else 0.0
