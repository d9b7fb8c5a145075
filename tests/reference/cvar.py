"""Plain oracles for CVaR: sorting, and CVXPY. Nothing here comes from nbopt."""

import cvxpy as cp
import numpy as np
from scipy.special import logsumexp


def cvar(losses, tail, weights=None):
    """Walk down from the worst loss until the tail is full."""
    weights = np.ones(len(losses)) if weights is None else np.asarray(weights, float)
    room = mass = tail * weights.sum()
    total = 0.0
    for loss, weight in sorted(zip(losses, weights, strict=True), reverse=True):
        total += min(weight, room) * loss
        room -= min(weight, room)
    return total / mass


def value_at_risk(losses, tail, weights=None):
    losses = np.asarray(losses, float)
    weights = np.ones(len(losses)) if weights is None else np.asarray(weights, float)
    mass = tail * weights.sum() * (1 + 1e-13)
    return min(level for level in losses[weights > 0] if weights[losses > level].sum() <= mass)


def model_losses(model, X, y):
    if not hasattr(model, "classes_"):
        size, h = np.abs(model.predict(X) - y), model.huber_threshold
        huber = np.where(size <= h, size**2 / 2, h * size - h**2 / 2)
        return {"squared": size**2, "absolute": size, "huber": huber}[model.loss]
    z, own = model.decision_function(X), y[:, None] == model.classes_
    z = np.column_stack([0 * z, z]) if z.ndim == 1 else z
    return (logsumexp(z, axis=1) if model.loss == "logistic" else (z + ~own).max(axis=1)) - z[own]


def objective(model, X, y, weights=None):
    """A fitted model's objective, from its predictions."""
    losses = model_losses(model, X, y)
    layers = model.coefs_ if hasattr(model, "coefs_") else [model.coef_]
    risk = (1 - model.mean_weight) * cvar(losses, model.tail, weights)
    penalty = model.l2 / 2 * sum(np.sum(layer**2) for layer in layers) if model.l2 else 0
    return risk + model.mean_weight * np.average(losses, weights=weights) + penalty


def _risk(losses, tail, weights):
    shares = np.ones(losses.size) if weights is None else weights
    shares, tau = shares / shares.sum(), cp.Variable()
    return tau + shares @ cp.pos(losses - tau) / tail, shares @ losses


def _solve(goal, limits=()):
    return cp.Problem(goal, list(limits)).solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9)


def linear_optimum(model, X, y, weights=None):
    """The least objective of a linear estimator with these settings."""
    classes = np.unique(y) if model.loss in ("logistic", "hinge") else ()
    n_outputs = len(classes) if len(classes) > 2 else 1
    coef, intercept = cp.Variable((X.shape[1], n_outputs)), cp.Variable((1, n_outputs))
    z = X @ coef + np.full((len(y), 1), float(model.fit_intercept)) @ intercept
    if n_outputs > 1:
        own = 1.0 * (y[:, None] == classes)
        worst = cp.log_sum_exp(z, axis=1) if model.loss == "logistic" else cp.max(z + 1 - own, axis=1)
        losses = worst - cp.sum(cp.multiply(own, z), axis=1)
    elif len(classes):
        margins = cp.multiply(np.where(y == classes[1], 1, -1), z[:, 0])
        losses = cp.logistic(-margins) if model.loss == "logistic" else cp.pos(1 - margins)
    else:
        r = z[:, 0] - y
        losses = {"squared": r**2, "absolute": cp.abs(r), "huber": cp.huber(r, model.huber_threshold) / 2}[
            model.loss
        ]
    tail, mean = _risk(losses, model.tail, weights)
    share = model.mean_weight
    return _solve(cp.Minimize((1 - share) * tail + share * mean + model.l2 / 2 * cp.sum_squares(coef)))


def portfolio_optimum(returns, tail, limits, weights=None, max_cvar=None):
    """The least CVaR, or the highest return within `max_cvar`. `limits(w)` lists the constraints."""
    w = cp.Variable(returns.shape[1])
    risk, mean_loss = _risk(-returns @ w, tail, weights)
    if max_cvar is None:
        return _solve(cp.Minimize(risk), limits(w))
    return _solve(cp.Maximize(-mean_loss), [*limits(w), risk <= max_cvar])
