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
        if model.loss == "quantile":
            return size * np.where(y > model.predict(X), model.quantile, 1 - model.quantile)
        huber = np.where(size <= h, size**2 / 2, h * size - h**2 / 2)
        return {"squared": size**2, "absolute": size, "huber": huber}[model.loss]
    z, own = model.decision_function(X), y[:, None] == model.classes_
    z = np.column_stack([0 * z, z]) if z.ndim == 1 else z
    return (logsumexp(z, axis=1) if model.loss == "logistic" else (z + ~own).max(axis=1)) - z[own]


def objective(model, X, y, weights=None):
    """A fitted model's objective, from its predictions."""
    losses = model_losses(model, X, y)
    layers = model.coefs_ if hasattr(model, "coefs_") else [model.coef_]
    share = getattr(model, "mean_weight_", model.mean_weight)
    risk = (1 - share) * cvar(losses, model.tail, weights)
    penalty = model.l2 / 2 * sum(np.sum(layer**2) for layer in layers) if model.l2 else 0
    penalty += model.l1 * np.abs(model.coef_).sum() if getattr(model, "l1", 0) else 0
    return risk + share * np.average(losses, weights=weights) + penalty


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
        pinball = cp.maximum(-model.quantile * r, (1 - model.quantile) * r)
        losses = {
            "squared": r**2,
            "absolute": cp.abs(r),
            "quantile": pinball,
            "huber": cp.huber(r, model.huber_threshold) / 2,
        }[model.loss]
    tail, mean = _risk(losses, model.tail, weights)
    share = model.mean_weight_ if model.mean_weight == "auto" else model.mean_weight
    penalty = model.l2 / 2 * cp.sum_squares(coef) + (
        model.l1 * cp.sum(cp.abs(coef)) if getattr(model, "l1", 0) else 0
    )
    return _solve(cp.Minimize((1 - share) * tail + share * mean + penalty))


def portfolio_optimum(returns, tail, limits, weights=None, max_cvar=None):
    """The least CVaR, or the highest return within `max_cvar`. `limits(w)` lists the constraints."""
    w = cp.Variable(returns.shape[1])
    risk, mean_loss = _risk(-returns @ w, tail, weights)
    if max_cvar is None:
        return _solve(cp.Minimize(risk), limits(w))
    return _solve(cp.Maximize(-mean_loss), [*limits(w), risk <= max_cvar])


def book(w, returns, tail, bounds=(0, 1), budget=(1, 1), sample_weight=None, previous_weights=0, **given):
    """The CVaR, the mean return and the limits of the weights `w`, from `min_cvar_portfolio`'s arguments."""
    trades = cp.abs(w - previous_weights)
    cost = cp.sum(cp.multiply(given.get("transaction_costs", 0), trades))
    risk, mean_loss = _risk(-returns @ w, tail, sample_weight)
    mean = given["expected_returns"] @ w if "expected_returns" in given else -mean_loss
    limits = [w >= bounds[0], w <= bounds[1], cp.sum(w) >= budget[0], cp.sum(w) <= budget[1]]
    limits += [cp.norm1(w) <= given["max_leverage"]] if "max_leverage" in given else []
    limits += [cp.sum(trades) <= given["max_turnover"]] if "max_turnover" in given else []
    limits += [given["A_eq"] @ w == given["b_eq"]] if "A_eq" in given else []
    limits += [given["A_ub"] @ w <= given["b_ub"]] if "A_ub" in given else []
    return risk + cost, mean - cost, limits


def solve_linear(goal, limits):
    """By the simplex method, on an objective large enough for its absolute tolerances."""
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    with np.errstate(invalid="ignore"):  # CVXPY multiplies infinite bounds by zero
        return cp.Problem(1e3 * goal, limits).solve(cp.HIGHS, **tolerances) / 1e3
