"""Synthetic markets and wide tables, and what an expert would solve them with."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

Array = np.ndarray


def sector_returns(n: int, d: int, seed: int = 0, market: float = 0.008) -> Array:
    """A market, ten sectors and Student noise. Optima hold a few dozen assets, or most in a weak market."""
    rng = np.random.default_rng(seed)
    beta = rng.normal(1, 0.3, d).clip(0.2)
    returns = rng.standard_t(4, (n, d)) * 0.012 * np.exp(rng.normal(0, 0.35, d))
    returns += np.outer(market * rng.standard_t(4, n), beta) + 4e-4 * beta
    returns += (0.6 * market * rng.standard_t(4, (n, 10)))[:, rng.integers(10, size=d)]
    return returns


def factor_returns(n: int, d: int, seed: int = 0) -> Array:
    """Ten factors and Student noise, for short histories of many assets."""
    rng = np.random.default_rng(seed)
    loadings = np.c_[rng.normal(1, 0.3, d), rng.normal(0, 0.4, (d, 9))]
    common = 0.006 * rng.standard_t(4, (n, 10)) @ loadings.T
    return 4e-4 + common + rng.standard_t(4, (n, d)) * rng.uniform(0.005, 0.02, d)


def highs_generation(returns: Array, tail: float) -> Array:
    """Long-only least-CVaR weights by warm-started simplex on the dual. tail * n must be whole."""
    import highspy

    d, k, unit = returns.shape[1], round(tail * len(returns)), 1 / returns[:500].std()
    w, single = np.full(d, 1 / d), returns.astype(np.float32)
    for step in range(60):  # exponentiated subgradient steps guess what will matter
        slope = -single[np.argpartition(single @ w.astype(np.float32), k)[:k]].mean(0)
        w *= np.exp(-1.5 * (slope - slope @ w) / slope.std() / np.sqrt(step + 1))
        w /= w.sum()
    lp, inf, nothing = highspy.Highs(), highspy.kHighsInf, (0, np.array([], "i4"), np.array([]))
    for option, value in ("output_flag", False), ("presolve", "off"), ("threads", 1):
        lp.setOptionValue(option, value)
    lp.addRow(k, k, *nothing)
    lp.addCol(-1.0, -inf, inf, *nothing)

    def entries(block: Array) -> tuple[Any, ...]:
        matrix = sparse.csr_array(np.c_[np.ones(len(block)), unit * block])
        return matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data

    assets = days = np.array([], int)
    new_assets, new_days = (
        np.argsort(-w)[: max(30, (w > 1e-3).sum())],
        np.argsort(returns @ w)[: int(1.3 * k)],
    )
    while len(new_assets) or len(new_days):
        if m := len(new_days):
            lp.addCols(m, np.zeros(m), np.zeros(m), np.ones(m), *entries(returns[np.ix_(new_days, assets)]))
            days = np.r_[days, new_days]
        if m := len(new_assets):
            lp.addRows(m, np.full(m, -inf), np.zeros(m), *entries(returns[np.ix_(days, new_assets)].T))
            assets = np.r_[assets, new_assets]
        lp.run()
        duals, shares = np.array(lp.getSolution().row_dual), np.array(lp.getSolution().col_value)
        w = np.zeros(d)
        w[assets] = -duals[1:]
        excess, gain = duals[0] - unit * (returns @ w), shares[0] + unit * (shares[1:] @ returns[days])
        excess[days] = gain[assets] = 0
        new_days, new_assets = _largest(excess, 1e-8, k // 2), _largest(gain, 1e-6, 50)
    return w.clip(0) / w.clip(0).sum()


def _largest(values: Array, above: float, count: int) -> Array:
    found = np.flatnonzero(values > above)
    return found[np.argsort(-values[found])[:count]]


def cvxpy_book(
    returns: Array, tail: float, upper: float, previous: Array | None, max_turnover: float | None
) -> Array:
    """Long-only least-CVaR weights, as most people would get them."""
    import cvxpy as cp

    w, tau = cp.Variable(returns.shape[1]), cp.Variable()
    limits = [w >= 0, w <= upper, cp.sum(w) == 1]
    if max_turnover is not None:
        limits.append(cp.norm1(w - previous) <= max_turnover)
    cp.Problem(cp.Minimize(tau + cp.mean(cp.pos(-returns @ w - tau)) / tail), limits).solve("HIGHS")
    return w.value


def wide_table(n: int, d: int, seed: int = 0) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = 0.5 * X[:, j - 1] + 0.866 * X[:, j]
    return X, X @ rng.standard_normal(d) / np.sqrt(d) + rng.standard_t(5, n)


def text_table(n: int, d: int, seed: int = 0) -> tuple[Any, Array]:
    """Fifty entries a row, in columns that follow Zipf's law."""
    rng = np.random.default_rng(seed)
    chance = 1 / (np.arange(d) + 20.0)
    columns = rng.choice(d, 50 * n, p=chance / chance.sum()).astype("i4")
    X = sparse.csr_array(
        (np.full(50 * n, 50**-0.5), columns, np.arange(0, 50 * n + 1, 50, dtype="i4")), (n, d)
    )
    X.sum_duplicates()
    return X, X @ rng.standard_normal(d) + rng.standard_t(5, n)


def smoothed_lbfgs(X: Any, y: Array, tail: float, l2: float) -> tuple[Array, float]:
    """Coefficients and intercept for the squared loss, about 1e-5 above the optimum, without a proof."""
    n, d = X.shape
    z, centres, rows = np.r_[np.zeros(d + 1), np.quantile(y**2, 1 - tail)], np.zeros(n), slice(None)
    width = z[-1] / 2

    def smoothed(z: Array, A: Any, b: Array, c: Array, width: float) -> tuple[float, Array]:
        residuals = A @ z[:d] + z[d] - b
        excess = residuals**2 - z[-1]
        shares = (c + excess / width).clip(0, 1)
        slopes = 2 * shares * residuals / (tail * n)
        value = z[-1] + (shares @ excess - width / 2 * (shares - c) @ (shares - c)) / (tail * n)
        gradient = np.r_[slopes @ A + l2 * z[:d], slopes.sum(), 1 - shares.sum() / (tail * n)]
        return value + l2 / 2 * z[:d] @ z[:d], gradient

    for stage in range(9):
        options = {"maxiter": 50 if stage else 25, "ftol": 1e-13, "gtol": 1e-10}
        z = minimize(
            smoothed,
            z,
            (X[rows], y[rows], centres[rows], width),
            jac=True,
            method="L-BFGS-B",
            options=options,
        ).x
        losses = (X @ z[:d] + z[d] - y) ** 2
        centres, width = (centres + (losses - z[-1]) / width).clip(0, 1), z[-1] / 2 ** (1 + min(stage, 3))
        rows = np.flatnonzero(losses > z[-1] * (0.3 if stage < 2 else 0.7) - width * centres)
    return z[:d], z[d]


def cvqp_highest_return(returns: Array, tail: float, max_cvar: float) -> Array:
    """Long-only weights of the highest mean return within a CVaR, by ADMM."""
    import cvqp

    d = returns.shape[1]
    limits = sparse.vstack([np.ones((1, d)), sparse.eye(d)], "csr"), np.r_[1, np.zeros(d)], np.ones(d + 1)
    settings = cvqp.Settings(reltol=1e-5, abstol=1e-6)
    return cvqp.solve(None, -returns.mean(0), -returns, *limits, 1 - tail, max_cvar, settings=settings).x
