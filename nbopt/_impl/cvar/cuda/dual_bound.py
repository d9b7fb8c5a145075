"""The certificate of `nbopt._impl.cvar.dual_bound`, from rows that stay on the GPU."""

import numpy as np

from nbopt._compiler.cuda.memory import empty
from nbopt._impl.cvar.cuda import dual_bound_kernels, table_kernels, tail_kernels
from nbopt._impl.cvar.cuda.models import Evaluation, ModelGroup
from nbopt._impl.cvar.dual_bound import balancing_scales, minimise_minorant
from nbopt._numeric.linear_algebra import factorise
from nbopt._types import Floats


def lower_bounds(group: ModelGroup, thetas: list[Floats]) -> list[float]:
    evaluation, n_rows = group.evaluate(thetas), group.sample.n_rows
    space = dual_bound_kernels.Duals(
        group.sample.rows, empty(n_rows), empty((len(thetas[0]), n_rows)), empty((1, n_rows))
    )
    return [_lower_bound(group, evaluation, model, theta, space) for model, theta in enumerate(thetas)]


def _lower_bound(
    group: ModelGroup, evaluation: Evaluation, model: int, theta: Floats, dual: dual_bound_kernels.Duals
) -> float:
    sample, units, frame, losses = group.sample, group.units[model], group.frames[model], group.losses
    edge, base, cap = evaluation.edges[model], units.mean_weight, units.tail_mass / units.tail
    tied = np.clip((units.tail - evaluation.sums.above[model]) / evaluation.sums.tied[model], 0, 1)
    if base == 0:
        dual = dual._replace(rows=tail_kernels.rows_from(group.scores, model, edge))
    masses = np.array([base, base + cap * tied, base + cap]) / sample.n_rows
    dual_bound_kernels.weigh(
        losses, group.slopes, group.scores, model, dual_bound_kernels.Shares(edge, *masses), dual
    )
    scales = np.ones(max(len(theta), 2))
    if len(theta) == 1:  # move the slopes as a Newton step would, which cancels the gradient
        gradient = (
            table_kernels.combine(sample.table, dual.rows, dual.factors) @ frame + units.penalty * theta
        )
        matrix = frame.T @ table_kernels.gram(sample.table, dual.rows, dual.curvatures) @ frame + np.diag(
            units.penalty
        )
        moves = empty((1, sample.n_rows))
        table_kernels.predict(sample.table, dual.rows, factorise(matrix)(gradient[0])[None] @ frame.T, moves)
        scales /= max(units.slope_ratio(dual_bound_kernels.cancel_gradient(losses, dual, moves)), 1)
    if units.basis.bias and not units.risk.regression:
        totals = dual_bound_kernels.class_totals(losses, dual)
        scales *= balancing_scales(np.vstack([-totals, totals]) if len(theta) == 1 else totals)
    value = dual_bound_kernels.tangents_at_zero(losses, model, dual, scales)
    gradient = table_kernels.combine(sample.table, dual.rows, dual.factors) @ frame
    rounding = 1e-14 * np.abs(frame).max()
    return minimise_minorant(
        value + float(np.vdot(gradient, theta)), gradient, theta, units.penalty, rounding
    )
