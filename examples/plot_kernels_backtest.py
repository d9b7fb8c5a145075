"""
A rolling back-test in your own compiled code
=============================================

Each quarter, from the last two years of returns, pick the few stocks that stand best for all, and weight them
for the least CVaR, at most 40% each. One compiled function does all the quarters in parallel, with four of
nbopt's kernels and an objective of its own. The returns are those of 20 S&P 500 stocks from ``NBOPT_DATA``,
or else simulated.
"""

# %%
import os
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numba
import numpy as np
import pandas as pd

import nbopt
from nbopt.kernels.curvature import greedy
from nbopt.kernels.cvar import cvar, portfolio, regress

prices = Path(os.environ.get("NBOPT_DATA", ""), "tabular", "sp500_prices.csv.gz")
if prices.exists():
    returns = pd.read_csv(prices, index_col=0).pct_change().dropna().to_numpy()
else:
    rng = np.random.default_rng(0)
    returns = 0.007 * np.linspace(0.5, 2, 20) * (rng.standard_t(4, (8000, 20)) + rng.standard_t(4, (8000, 1)))
WINDOW, QUARTER, TAIL, N_HELD = 504, 63, 0.05, 8


# %%
@nbopt.objective
class Likeness(NamedTuple):
    """Each stock counts its largest correlation with a chosen one."""

    correlations: np.ndarray

    def size(self):
        return len(self.correlations)

    def start(self):
        return np.zeros(len(self.correlations))

    def gain(self, best, e, old, new):
        total = 0.0
        for stock in range(len(best)):
            total += max(self.correlations[e, stock] - best[stock], 0.0)
        return total

    def move(self, best, e, old, new):
        for stock in range(len(best)):
            best[stock] = max(best[stock], self.correlations[e, stock])


@numba.njit()
def one_quarter(past, future, correlations, losses):
    held = greedy(Likeness(correlations), N_HELD).selected
    upper = np.zeros(past.shape[1])
    for stock in held:
        upper[stock] = 0.4
    weights = portfolio(past, TAIL, 0.0, upper).weights
    for day in range(QUARTER):
        losses[day] = -(future[day] @ weights)
    # The beta to the equally weighted market that makes the worst tracking errors least.
    market = (past @ np.full(past.shape[1], 1 / past.shape[1])).reshape(-1, 1)
    return cvar(losses, TAIL), regress(market, past @ weights, TAIL, 0.0).coef[0]


@numba.njit(parallel=True)
def back_test(returns, correlations, losses, risks, betas):
    for quarter in numba.prange(len(risks)):
        now = WINDOW + quarter * QUARTER
        risks[quarter], betas[quarter] = one_quarter(
            returns[now - WINDOW : now], returns[now:], correlations[quarter], losses[quarter]
        )


# %%
n_quarters = (len(returns) - WINDOW) // QUARTER
correlations = np.array([np.corrcoef(returns[q * QUARTER :][:WINDOW].T) for q in range(n_quarters)])
losses, risks, betas = np.empty((n_quarters, QUARTER)), np.empty(n_quarters), np.empty(n_quarters)
back_test(np.ascontiguousarray(returns), correlations, losses, risks, betas)
print(f"The median beta to the market is {np.median(betas):.2f}.")

equal = -returns[WINDOW:][: losses.size].mean(axis=1).reshape(losses.shape)
figure, ax = plt.subplots(figsize=(8, 3.8), layout="constrained")
ax.plot(
    nbopt.cvar.cvar(equal, TAIL, axis=1), color="grey", label=f"all, equally: {cvar(equal.ravel(), TAIL):.2%}"
)
ax.plot(risks, label=f"{N_HELD} stocks, for least CVaR: {cvar(losses.ravel(), TAIL):.2%}")
ax.set(xlabel="quarter", ylabel="mean loss on the worst 5% of days")
ax.legend(title="over all the days")
plt.show()
