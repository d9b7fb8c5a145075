"""A linear CVaR problem in standard units: whitened columns, and residuals of about 1."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from nbopt._core.threads import count_blocks, run_blocks
from nbopt._impl.cvar.design import Basis, Design
from nbopt._impl.cvar.loss_kernels import ABSOLUTE, HINGE, HUBER, LOGISTIC, QUANTILE, SQUARED
from nbopt._impl.cvar.smooth_kernels import Loss, Losses, multiclass_losses, scalar_losses
from nbopt._impl.cvar.whitening import penalise
from nbopt._numeric.selection import upper_tail
from nbopt._types import Floats

REGRESSION_LOSSES = {"squared": SQUARED, "absolute": ABSOLUTE, "huber": HUBER, "quantile": QUANTILE}
CLASSIFICATION_LOSSES = {"logistic": LOGISTIC, "hinge": HINGE}


class Risk(NamedTuple):
    """What is minimised, in the user's units."""

    kind: int
    threshold: float
    tail: float
    mean_weight: float
    l2: float
    n_outputs: int
    l1: float = 0.0

    @property
    def regression(self) -> bool:
        return self.kind in REGRESSION_LOSSES.values()

    @property
    def kinked(self) -> bool:
        return self.kind in (ABSOLUTE, QUANTILE, HINGE)

    @property
    def two_sided(self) -> bool:
        """Whether the loss is linear on each side of a residual of zero."""
        return self.kind in (ABSOLUTE, QUANTILE)

    def scaled_threshold(self, y_scale: float) -> float:
        return self.threshold / y_scale if self.kind == HUBER else self.threshold

    def unit(self, y_scale: float) -> float:
        """The factor by which the loss falls when y is divided by `y_scale`."""
        return y_scale if self.two_sided else y_scale * y_scale


class Solution(NamedTuple):
    """Weights, their objective, a proved lower bound on the optimum, and the iterations or epochs.

    `duals` is each row's weight and slope, if a solver has them. `plateaued` says that a descent stopped
    improving, on a table too wide for a useful bound.
    """

    theta: Floats
    objective: float
    bound: float
    n_iter: int
    plateaued: bool = False
    duals: tuple[Floats, Floats] | None = None


def standardise_targets(y: Floats, shares: Floats, risk: Risk, intercept: bool) -> tuple[float, float]:
    """Return the centre and scale of regression targets, and (0, 1) for labels."""
    if not risk.regression:
        return 0.0, 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        centre = float(y[0] + shares @ (y - y[0])) if intercept else 0.0
        largest = float(np.abs(y - centre).max())
    if largest == 0:
        return centre, 1.0
    if not 1e-290 < risk.unit(largest) < 1e300:
        raise ValueError(f"y varies by {largest:g}, so its losses do not fit in a float; rescale it")
    return centre, largest * float(np.sqrt(shares @ ((y - centre) / largest) ** 2))


def evaluate_losses(loss: Loss, z: Floats, centres: Floats | None = None, width: float = 0.0) -> Losses:
    """Every row's loss at the outputs `z`. With a `width`, kinks are smoothed about `centres`."""
    out = Losses(np.empty(len(z)), np.empty_like(z), np.empty(len(z)))
    work = z.size * (100 if loss.kind == LOGISTIC else 20)
    kernel, n_blocks = scalar_losses if z.shape[1] == 1 else multiclass_losses, count_blocks(work)
    run_blocks(kernel, n_blocks, n_blocks, loss, z, z if centres is None else centres, width, out, work=work)
    return out


def mixed_risk(values: Floats, shares: Floats, tail: float, mean_weight: float) -> float:
    """``(1 - mean_weight) * CVaR + mean_weight * mean``."""
    cvar = upper_tail(values, shares, tail)[1] if mean_weight < 1 else 0.0
    return float((1 - mean_weight) * cvar + mean_weight * (shares @ values))


class Units:
    """The part of a problem that holds no rows: its coordinates, its scales and its start.

    The objective in these units, times `unit`, is the user's. `basis` already holds the penalty.
    """

    def __init__(self, risk: Risk, basis: Basis, y_centre: float, y_scale: float, least_share: float) -> None:
        self.risk, self.basis, self.penalty = risk, basis, basis.penalty
        self.y_centre, self.y_scale, self.unit = y_centre, y_scale, risk.unit(y_scale)
        self.threshold = risk.scaled_threshold(y_scale)
        # The weight of each coordinate's size. An L1 penalty needs a basis that only scales the columns.
        self.l1 = np.append(risk.l1 * y_scale / self.unit * basis.scale, 0) if risk.l1 else None
        self.mean_weight = 1.0 if risk.tail == 1 else risk.mean_weight
        # A tail thinner than the lightest row is the maximum, as is a tail of that row.
        self.tail = 1.0 if self.mean_weight == 1 else max(risk.tail, least_share)
        self.tail_mass = 1 - self.mean_weight
        self.start = np.zeros((risk.n_outputs, len(basis.penalty)))
        # Below this an objective counts as zero, and tolerances stop being relative.
        self.smallest_objective = 1e-3 * min(self.threshold, 1.0) if risk.kind == HUBER else 1e-3

    @property
    def slope_range(self) -> tuple[float, float]:
        """The least and the greatest slope of a regression's loss."""
        if self.risk.kind == QUANTILE:
            return -self.threshold, 1 - self.threshold
        steepest = {SQUARED: np.inf, HUBER: self.threshold}.get(self.risk.kind, 1.0)
        return -steepest, steepest

    def slope_ratio(self, slopes: Floats) -> float:
        """The factor by which the slopes must shrink to lie in `slope_range`, if it is more than 1."""
        least, greatest = self.slope_range
        return float(max(slopes.min(initial=0) / least, slopes.max(initial=0) / greatest))

    def penalty_at(self, theta: Floats) -> float:
        sizes = 0.0 if self.l1 is None else np.sum(self.l1 * np.abs(theta))
        return float(np.sum(self.penalty * theta**2) / 2 + sizes)

    def within(self, tol: float, objective: float, bound: float) -> bool:
        return objective - bound <= tol * max(objective, self.smallest_objective)

    def coefficients(self, theta: Floats) -> tuple[Floats, Floats]:
        """Coefficients and intercepts in the user's units."""
        coef = self.basis.slopes(theta) * self.y_scale
        return coef, self.y_centre + self.basis.bias * theta[:, -1] * self.y_scale - coef @ self.basis.centre


def standard_units(
    risk: Risk,
    basis: Basis,
    y_centre: float,
    y_scale: float,
    least_share: float,
    correlate: Callable[[Basis], Floats],
) -> Units:
    """Start a regression at ridge regression, and measure y in that fit's residuals.

    `correlate` gives the mean of the rows in a basis times the standardised targets.
    """
    ridge = penalise(basis, scaled_l2(risk, y_scale))
    if not risk.regression or basis.matrix is None:
        return Units(risk, ridge, y_centre, y_scale, least_share)
    theta = correlate(ridge)
    shrink = float(np.sqrt(max(1 - np.sum(theta**2 * (1 + ridge.penalty)), 1e-10)))
    if risk.two_sided and risk.l2 > 0:  # only here does the penalty depend on the scale
        ridge = penalise(basis, scaled_l2(risk, y_scale * shrink))
        theta = correlate(ridge)
    units = Units(risk, ridge, y_centre, y_scale * shrink, least_share)
    units.start = theta / shrink
    units.smallest_objective = max(units.smallest_objective, 1e-5 / shrink)  # a perfect fit's rounding
    return units


class Problem(Units):
    """With row losses l, minimise ``mean_weights @ l + max(q @ l) + sum(penalty * theta**2) / 2``.

    The maximum is over ``0 <= q <= caps`` with ``sum(q) = tail_mass``.
    """

    def __init__(self, X: Any, y: Floats, shares: Floats, units: Units) -> None:
        vars(self).update(vars(units))
        self.design, self.shares = Design(X, units.basis), shares
        self.loss = Loss(units.risk.kind, units.threshold, (y - units.y_centre) / units.y_scale)

    @classmethod
    def standardised(cls, X: Any, y: Floats, shares: Floats, risk: Risk, basis: Basis) -> "Problem":
        centre, scale = standardise_targets(y, shares, risk, bool(basis.bias))

        def correlate(ridge: Basis) -> Floats:
            return Design(X, ridge).combine((shares * (y - centre) / scale)[:, None])

        problem = cls(
            X, y, shares, standard_units(risk, basis, centre, scale, float(shares.min()), correlate)
        )
        if risk.n_outputs > 1:  # the best intercept of a class without rows is minus infinity
            problem.start[~problem.own_class().any(axis=0), -1] = -50 * basis.bias
        return problem

    def without_empty_columns(self) -> tuple["Problem", Any]:
        """Drop a sparse table's empty columns if they are most of it, and mark the weights that remain."""
        design, basis = self.design, self.design.basis
        live = basis.scale > 0
        if basis.matrix is not None or not design.is_sparse or not 0 < live.mean() < 0.5:
            return self, np.ones(design.size, bool)
        return self.on_columns(live)

    def on_columns(self, live: Any) -> tuple["Problem", Any]:
        """Keep the `live` columns of a table that is not rotated, and mark the weights that remain."""
        design, basis, kept, smaller = self.design, self.basis, np.append(live, True), copy(self)
        smaller.l1 = None if self.l1 is None else self.l1[kept]
        smaller.penalty, smaller.start = self.penalty[kept], self.start[:, kept].copy()
        smaller.basis = Basis(basis.centre[live], basis.scale[live], None, basis.bias, smaller.penalty)
        smaller.design = Design(
            design.X[:, live] if design.is_sparse else design.X.compress(live, 1), smaller.basis
        )
        return smaller, kept

    @property
    def caps(self) -> Floats:
        return self.tail_mass * np.minimum(self.shares / self.tail, 2.0)

    @property
    def mean_weights(self) -> Floats:
        return self.mean_weight * self.shares

    def losses(self, z: Floats, centres: Floats | None = None, width: float = 0.0) -> Losses:
        return evaluate_losses(self.loss, z, centres, width)

    def objective(self, theta: Floats, z: Floats) -> float:
        """The objective at `theta`, whose outputs are `z`."""
        risk = mixed_risk(self.losses(z).values, self.shares, self.tail, self.mean_weight)
        return risk + self.penalty_at(theta)

    def objective_at(self, theta: Floats) -> float:
        return self.objective(theta, self.design.predict(theta))

    def scores(self, z: Floats) -> Floats:
        """What the ranked losses of `nbopt._impl.cvar.sgd_losses` return."""
        if self.risk.kind == QUANTILE:
            return self.losses(z).values
        if z.shape[1] == 1:
            return (
                np.abs(z[:, 0] - self.loss.targets) if self.risk.regression else -z[:, 0] * self.loss.targets
            )
        own = self.own_class()
        rivals = np.where(own, -np.inf, z)
        return (logsumexp(rivals, axis=1) if self.risk.kind == LOGISTIC else rivals.max(axis=1)) - z[own]

    def own_class(self) -> Any:
        """For several outputs, a mask of each row's class."""
        return self.loss.targets[:, None] == np.arange(self.risk.n_outputs)


def scaled_l2(risk: Risk, y_scale: float) -> float:
    return risk.l2 * y_scale if risk.two_sided else risk.l2
