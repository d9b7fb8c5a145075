"""Tails of given losses, along an axis, and the losses of any fitted model."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from nbopt._core import checks
from nbopt._core.foreign import is_xarray
from nbopt._core.labels import Axis
from nbopt._core.lazy import empty_like, is_frame, is_lazy, require_in_memory
from nbopt._impl.cvar.loss_kernels import HINGE
from nbopt._impl.cvar.problem import REGRESSION_LOSSES, evaluate_losses
from nbopt._impl.cvar.smooth_kernels import Loss
from nbopt._impl.cvar.tails import row_tails
from nbopt._types import Floats

_JOINED = "nbopt_joined"


def tail_along(losses: Any, tail: float, sample_weight: Any, axis: int | None, dim: Any) -> tuple[Any, Any]:
    """Return the value at risk and the CVaR, with the labels of the axes that remain."""
    if isinstance(dim, list) and is_xarray(losses):
        losses, sample_weight, dim = _joined(losses, sample_weight, dim)
    if lazy := is_lazy(losses):
        from nbopt._core.dask.arrays import as_array, flattened
        from nbopt._core.dask.shuffles import in_one_order, require_fixed_order
        from nbopt._impl.cvar.dask.tails import chunked_tails

        if is_frame(losses) and losses.ndim == 2 and axis in (1, -1):
            require_fixed_order(losses, "losses")
        else:
            losses, sample_weight = in_one_order(losses=losses, sample_weight=sample_weight)
    values = as_array(losses, "losses") if lazy else checks.real_array(losses, "losses")
    if dim is not None:
        dims = losses.dims if is_xarray(losses) else ()
        if dim not in dims:
            raise ValueError(f"dim={dim!r} is not a dimension of losses; an xarray input names them {dims}")
        axis = dims.index(dim)
    if not lazy:
        require_in_memory(sample_weight, "sample_weight")
    if axis is None or values.ndim == 0:
        if sample_weight is not None:
            sample_weight = flattened(sample_weight, "sample_weight") if lazy else np.ravel(sample_weight)
        values, axis, losses = flattened(values, "losses") if lazy else values.ravel(), 0, None
    axis = checks.integer(axis, "axis", at_least=-values.ndim, at_most=values.ndim - 1) % values.ndim
    along = Axis.of(losses, axis)
    if is_frame(losses):  # only the columns' labels are at hand
        losses, along = (empty_like(losses), along) if axis == 0 else (None, Axis.of(empty_like(losses), 1))
    weights = None if sample_weight is None else along.align(sample_weight, "sample_weight")
    if lazy:
        edges, means = chunked_tails(values, axis, tail, weights)
    else:
        edges, means = row_tails(np.moveaxis(values, axis, -1), tail, weights)
    if is_xarray(losses):
        template = losses.isel({losses.dims[axis]: 0}, drop=True)
        return template.copy(data=edges), template.copy(data=means)
    if not edges.shape:
        return float(edges), float(means)
    kept = Axis.of(losses, 1 - axis) if values.ndim == 2 else Axis()
    return kept.label(edges, "value_at_risk"), kept.label(means, "cvar")


def _joined(losses: Any, weights: Any, dims: list[Hashable]) -> tuple[Any, Any, Hashable]:
    """Make several dimensions one. Weights are broadcast over them by name, or else go by position."""
    if not dims or not set(dims) <= set(losses.dims):
        raise ValueError(f"dim={dims!r} must list some of the dimensions of losses, {losses.dims}")
    if is_xarray(weights):
        if not set(weights.dims) <= set(dims):
            raise ValueError(f"sample_weight must lie along {dims}; got {weights.dims}")
        sizes = {dim: losses.sizes[dim] for dim in dims}
        weights = weights.reindex_like(losses).variable.set_dims(sizes).data
    joined = losses.stack({_JOINED: dims}, create_index=False)
    return joined, None if weights is None else np.ravel(weights), _JOINED


def model_losses(estimator: Any, X: Any, y: Any, loss: str, parameter: float) -> Floats:
    """Each row's loss under a fitted estimator."""
    require_in_memory(X, "X")
    require_in_memory(y, "y")
    y = column_or_1d(y)
    if loss in REGRESSION_LOSSES:
        if hasattr(estimator, "classes_"):
            raise ValueError(
                f'loss={loss!r} is for a regressor; pass loss="logistic" or "hinge" to cvar_scorer'
            )
        z = checks.real_array(column_or_1d(estimator.predict(X)), "the prediction", shape=y.shape)
        targets = Loss(REGRESSION_LOSSES[loss], parameter, checks.real_array(y, "y").copy())
        return evaluate_losses(targets, z[:, None].copy()).values
    own = y[:, None] == np.asarray(estimator.classes_)
    if not own.any(axis=1).all():
        raise ValueError(
            f"y has labels that the estimator does not know: {set(y[~own.any(axis=1)].tolist())}"
        )
    if loss == "logistic":
        return -np.log(np.maximum(estimator.predict_proba(X)[own], np.finfo(float).tiny))
    z = np.array(estimator.decision_function(X), np.float64, order="C").reshape(len(y), -1)
    labels = own.argmax(axis=1).astype(float)
    return evaluate_losses(Loss(HINGE, 1.0, 2 * labels - 1 if z.shape[1] == 1 else labels), z).values
