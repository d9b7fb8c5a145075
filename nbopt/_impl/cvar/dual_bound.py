"""A lower bound on the optimum from any solver's dual guess: what makes ``gap_`` a certificate.

CVaR is at least any admissible average of the losses, and a convex loss is at least any of its
tangents. So weights and slopes for the rows give a linear function below the risk, whose minimum with
the penalty is known. Along unpenalised directions that function has to be flat, and the work here is
to adjust the slopes until it is.
"""

import numpy as np
from scipy.special import entr

from nbopt._impl.cvar.loss_kernels import HINGE, HUBER, LOGISTIC, SQUARED
from nbopt._impl.cvar.problem import Problem
from nbopt._numeric.linear_algebra import conjugate_gradients, factorise
from nbopt._types import Floats, Indices

# A slope this small along an unpenalised direction is rounding, and is charged over a long distance.
_NEGLIGIBLE_RESIDUAL = 1e-9


def lower_bound(problem: Problem, theta: Floats, z: Floats, weights: Floats, slopes: Floats) -> float:
    """Bound the optimum, given outputs `z` at `theta` and each row's weight and slope.

    `weights` are the mean weights plus a share of the caps. Any guess gives a valid bound, at worst 0.
    """
    index = np.flatnonzero(weights > 0)
    weights, slopes = weights[index] / max(weights.sum(), 1), slopes[index]
    if slopes.shape[1] == 1 and problem.l1 is None:
        slopes = _cancel_gradient(problem, theta, index, weights, slopes)
    slopes = _admissible(problem, index, weights, slopes)
    gradient = problem.design.combine(weights[:, None] * slopes, index)
    value = float(weights @ tangents(problem, z[index], slopes, index))
    if problem.l1 is None:
        return minimise_minorant(value, gradient, theta, problem.penalty, problem.design.rounding)
    # The L1 penalty absorbs a gradient up to its weight. More is left to the L2 one, or else scaled away.
    at_zero, sizes = value - float(np.vdot(gradient, theta)), np.abs(gradient[:, :-1])
    bounds = []
    for scale in (
        1.0,
        np.divide(problem.l1[:-1], sizes, out=np.ones_like(sizes), where=sizes > 0).min(initial=1),
    ):
        left = scale * gradient - np.clip(scale * gradient, -problem.l1, problem.l1)
        bounds.append(
            minimise_minorant(scale * at_zero, left, 0 * theta, problem.penalty, problem.design.rounding)
        )
    return max(bounds)


def minimise_minorant(
    value: float, gradient: Floats, theta: Floats, penalty: Floats, rounding: float
) -> float:
    """Minimise the penalty plus the linear function that has this value and gradient at `theta`."""
    residual = np.abs(gradient + penalty * theta)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        over_distance = np.where(
            residual <= max(_NEGLIGIBLE_RESIDUAL, rounding), residual * (1 + np.linalg.norm(theta)), np.inf
        )
        descent = np.fmin(residual**2 / (2 * penalty), over_distance)
    return float(np.fmax(value + np.sum(penalty * theta**2) / 2 - descent.sum(), 0.0))


def tangents(problem: Problem, z: Floats, slopes: Floats, index: Indices | slice = slice(None)) -> Floats:
    """The value at `z` of each loss's tangent that has the given slope."""
    kind, y = problem.loss.kind, problem.loss.targets[index]
    if problem.risk.regression:
        conjugate_factor = {SQUARED: 1 / 4, HUBER: 1 / 2}.get(kind, 0)
        return slopes[:, 0] * (z[:, 0] - y - conjugate_factor * slopes[:, 0])
    linear = np.einsum("ij,ij->i", slopes, z)
    if z.shape[1] == 1:
        wrong = np.abs(slopes[:, 0])
        return linear + (wrong if kind == HINGE else entr(wrong) + entr(1 - wrong))
    own = problem.own_class()[index]
    return linear + (-slopes[own] if kind == HINGE else entr(np.maximum(slopes + own, 0)).sum(axis=1))


def loss_curvatures(problem: Problem, slopes: Floats) -> Floats | float:
    """How readily each slope of one output may move."""
    size = np.abs(slopes[:, 0])
    by_kind: dict[int, Floats | float] = {LOGISTIC: size * (1 - size), HINGE: size, SQUARED: 2.0}
    return by_kind.get(problem.loss.kind, 1.0)


def _cancel_gradient(
    problem: Problem, theta: Floats, index: Indices, weights: Floats, slopes: Floats
) -> Floats:
    """Move the slopes as a Newton step would, which cancels the gradient."""
    design, curvatures = problem.design, loss_curvatures(problem, slopes)
    gradient = design.combine(weights[:, None] * slopes, index) + problem.penalty * theta
    masses = weights * np.maximum(curvatures, 0)
    if design.factorable:
        step = factorise(design.gram(masses, index) + np.diag(problem.penalty))(gradient[0])[None]
    elif problem.risk.kinked:  # most slopes are at an end of their range, and would leave it
        return slopes
    elif design.worth_copying(index):
        roughly = design.single_precision_product(index, lambda change: masses * change, problem.penalty)
        step = conjugate_gradients(roughly, gradient, 0.01, 30)
    else:

        def product(v: Floats) -> Floats:
            return design.combine(masses[:, None] * design.predict(v, index), index) + problem.penalty * v

        step = conjugate_gradients(product, gradient, 0.01, 30)
    return slopes - (curvatures * design.predict(step, index)[:, 0])[:, None]


def _admissible(problem: Problem, index: Indices, weights: Floats, slopes: Floats) -> Floats:
    """Make the slopes ones that the loss has, with a weighted sum of zero, as a free intercept needs."""
    y, intercept = problem.loss.targets[index], problem.design.basis.bias
    if problem.risk.regression:
        slopes = slopes - intercept * (weights @ slopes) / weights.sum()
        return slopes / max(problem.slope_ratio(slopes), 1)
    if slopes.shape[1] == 1:
        wrong = np.maximum(-y * slopes[:, 0], 0)
        wrong /= max(wrong.max(), 1)
        labels, flows = (y > 0).astype(int), np.column_stack([y * wrong, -y * wrong])
        slopes = flows[:, 1:]
    else:
        labels, flows = y.astype(int), slopes
    if not intercept:
        return slopes
    rates = np.array([np.bincount(labels, weights * flow, flows.shape[1]) for flow in flows.T], float)
    return slopes * balancing_scales(rates)[labels, None]


def balancing_scales(rates: Floats) -> Floats:
    """Return one scale in [0, 1] for each class, with which the intercepts' gradient is zero.

    ``rates[k, c]`` is the part of intercept k's gradient that comes from the rows of class c, so the scales
    solve ``rates @ scales = 0``. Each column sums to zero and is negative only on the diagonal. That is the
    generator of a Markov chain, whose null vector, the stationary distribution, is not negative.
    """
    _, values, directions = np.linalg.svd(rates)
    # Groups of classes that exchange no weight have a null vector each, and this adds them up.
    null_space = directions[values <= max(values[-1], _NEGLIGIBLE_RESIDUAL / (2 * len(values)))]
    scales = np.abs(null_space.sum(axis=1) @ null_space)
    return scales / scales.max()
