"""The program of a portfolio with only bounds and a budget of 1, built in compiled code."""

import numpy as np

from nbopt._compiler.intrinsics import variable
from nbopt._compiler.jit import jit
from nbopt._impl.cvar.portfolio.generation_kernels import solve
from nbopt._impl.cvar.portfolio.program_kernels import REACH, Program, typical_return
from nbopt._numeric.vectors import clip, copy
from nbopt._types import Floats

_TOL, _MAX_ITER = 1e-7, 500


@jit.helper
def bounds_allow_budget(low: Floats, high: Floats, n_assets: int) -> bool:
    if len(low) != n_assets or len(high) != n_assets:
        return False
    least = most = 0.0
    for j in range(n_assets):
        if not low[j] <= high[j] or low[j] == np.inf or high[j] == -np.inf:
            return False
        least, most = least + low[j], most + high[j]
    return least <= 1 + 1e-12 and most >= 1 - 1e-12


@jit.helper
def solve_within_bounds(
    returns: Floats, tail: float, lower: Floats, upper: Floats, weights: Floats
) -> tuple[float, float, bool]:
    """Fill in the `weights`. Return their CVaR, its gap, and whether they are the optimum."""
    (n_scenarios, n_assets), unit = returns.shape, typical_return(returns)
    vectors, assets, k, unspent = np.zeros((6, n_assets)), np.empty(n_assets, np.int64), 0, 1.0
    anchors, low, high, guess, zeros, ones = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    for j in range(n_assets):
        anchors[j] = clip(0.0, lower[j], upper[j])
        unspent -= anchors[j]
        assets[k], low[k], high[k] = j, max(lower[j] - anchors[j], -REACH), min(upper[j] - anchors[j], REACH)
        k += lower[j] < upper[j]
    for j in range(k):
        guess[j], ones[j] = clip(unspent / k, low[j], high[j]), 1.0
    caps = np.full(n_scenarios, min(1 / (tail * n_scenarios), 2.0))
    budget = ones[:k].reshape(1, k), np.full(1, unspent), np.full(1, True)
    program = Program(
        returns,
        1 / unit,
        caps,
        anchors,
        assets[:k],
        low[:k],
        high[:k],
        zeros[:k],
        zeros[:k],
        *budget,
        np.inf,
        REACH,
    )
    found = solve(program, zeros[:k], guess[:k], 1e-3 * _TOL, variable(_MAX_ITER), bool(variable(0)))
    copy(found.point.weights, weights)
    total = largest = 0.0
    for j in range(n_assets):
        weights[j] = clip(weights[j], lower[j], upper[j])
        total, largest = total + weights[j], max(largest, abs(weights[j] - anchors[j]))
    gap = max(found.risk - found.bound, 0.0) + 1e-12 * abs(found.risk) if largest < 0.99 * REACH else np.inf
    return found.risk * unit, gap * unit, gap <= _TOL * max(abs(found.risk), 1.0) and abs(total - 1) <= 1e-9
