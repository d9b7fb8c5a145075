"""What a pass adds up at one point, and the certificate of `nbopt._impl.cvar.dual_bound` from those sums."""

from typing import NamedTuple

import numpy as np

from nbopt._impl.cvar.dual_bound import balancing_scales, loss_curvatures, minimise_minorant, tangents
from nbopt._impl.cvar.loss_kernels import HINGE, LOGISTIC
from nbopt._impl.cvar.problem import Problem, Units
from nbopt._impl.cvar.smooth import RowState, SmoothedObjective
from nbopt._types import Floats


class Point(NamedTuple):
    """Weights, with the `tau` and `width` of the smoothed objective, which fix every row's dual.

    `edge` is a guess at the value at risk, which the smoothing keeps a little apart from tau.
    """

    theta: Floats
    tau: float
    width: float
    edge: float


class Tangents(NamedTuple):
    """A linear function below the risk: its value and gradient, by class if there are several outputs.

    `slope_ratio` is the largest slope, over the largest that the loss has.
    """

    values: Floats
    gradients: Floats
    slope_ratio: float


class Sums(NamedTuple):
    """`risk` is the true one if the guess at the edge is right, and more otherwise.

    `above` is the tail weight of the rows above that guess, and `smoothed_mass` the same after smoothing.
    `gram` is the matrix of the Newton step that corrects the slopes of one output for the dual bound.
    """

    risk: float
    above: float
    smoothed_mass: float
    gram: Floats
    tangents: Tangents


def rows_at(problem: Problem, point: Point) -> tuple[Floats, RowState]:
    z = problem.design.predict(point.theta)
    return z, SmoothedObjective(problem, point.tau, point.width).at(z, move_tau=False)


def add_up(problem: Problem, edge: float, z: Floats, rows: RowState, *, gram: bool) -> Sums:
    losses, caps = (problem.losses(z) if problem.risk.kinked else rows.losses).values, problem.caps
    excesses = losses - edge
    risk = caps @ np.maximum(excesses, 0) + problem.mean_weight * (problem.shares @ losses)
    matrix = np.zeros(())
    if gram and z.shape[1] == 1:
        index = np.flatnonzero(rows.weights > 0)
        matrix = problem.design.gram(
            rows.weights[index] * loss_curvatures(problem, rows.losses.slopes[index]), index
        )
    above, smoothed_mass = float(caps @ (excesses > 0)), float(caps @ rows.fractions)
    return Sums(float(risk), above, smoothed_mass, matrix, tangents_at(problem, z, rows))


def tangents_at(problem: Problem, z: Floats, rows: RowState, step: Floats | None = None) -> Tangents:
    """With a `step`, the slopes of one output first move as that Newton step would move them."""
    design, kind, index = problem.design, problem.loss.kind, np.flatnonzero(rows.weights > 0)
    weights, slopes, y = rows.weights[index], rows.losses.slopes[index], problem.loss.targets[index]
    slope_ratio = 0.0
    if step is not None:
        slopes = slopes - (loss_curvatures(problem, slopes) * design.predict(step, index)[:, 0])[:, None]
        if kind in (LOGISTIC, HINGE):
            slopes = (-y * np.clip(-y * slopes[:, 0], 0, 1 if kind == LOGISTIC else np.inf))[:, None]
        slope_ratio = problem.slope_ratio(slopes)
    values, factors = weights * tangents(problem, z[index], slopes, index), weights[:, None] * slopes
    groups = [slice(None)] if z.shape[1] == 1 else [y == k for k in range(z.shape[1])]
    return Tangents(
        np.array([values[group].sum() for group in groups]),
        np.array([design.combine(factors[group], index[group]) for group in groups]),
        slope_ratio,
    )


def merge_tangents(parts: list[Tangents]) -> Tangents:
    values, gradients, slope_ratios = zip(*parts, strict=True)
    return Tangents(np.sum(values, 0), np.sum(gradients, 0), max(slope_ratios))


def merge_sums(parts: list[Sums]) -> Sums:
    risks, above, smoothed_mass, grams, each = zip(*parts, strict=True)
    return Sums(sum(risks), sum(above), sum(smoothed_mass), np.sum(grams, 0), merge_tangents(list(each)))


def corrected_for_squares(sums: Sums, step: Floats) -> Tangents:
    """`tangents_at` for the squared loss, where the sums already tell what a step does."""
    values, gradients, _ = sums.tangents
    change = step @ sums.gram
    return Tangents(values - np.vdot(step, change) / 2, gradients - change, 0.0)


def bound_from(units: Units, theta: Floats, found: Tangents, smoothed_mass: float, objective: float) -> float:
    """Bound the optimum, which is at most `objective`."""
    # A tangent's value is concave in its slope and 0 at 0, so scaling the sums down keeps them a bound.
    scales = np.full(len(found.values), 1 / max(found.slope_ratio, 1))
    if len(scales) > 1 and units.basis.bias:
        scales *= balancing_scales(found.gradients[:, :, -1].T)
    # Weight beyond the tail's mass is charged at the optimum's tau, which is at most objective / mass.
    excess = max(smoothed_mass / units.tail_mass - 1, 0) * objective if units.tail_mass else 0.0
    assert units.basis.matrix is not None
    rounding = 1e-14 * float(np.abs(units.basis.matrix).max(initial=1))
    gradient = np.tensordot(scales, found.gradients, 1)
    return minimise_minorant(scales @ found.values - excess, gradient, theta, units.penalty, rounding)
