"""
CVaR: the rate on a stream
==========================

Soma and Yoshida prove that one pass of projected SGD over n rows ends O(1/sqrt n) above the least CVaR.
Here the columns and the noise are standard normal and the loss is absolute, so the true CVaR of any
line is known, and the excess can be measured exactly.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from nbopt.cvar import CVaRRegressor

truth = np.array([1.0, -2.0, 0.5, 0.0, 1.5])


def excess(model):
    """The residual is normal, so its CVaR is in proportion to its standard deviation."""
    return np.sqrt(1 + np.sum((model.coef_ - truth) ** 2)) - 1


# %%
# Each stream arrives in batches that double its length. No row is seen twice after the first few hundred.
lengths = 500 * 2 ** np.arange(10)
curves = {"published": np.zeros(len(lengths)), "sgd": np.zeros(len(lengths))}
n_streams = 10
for seed in range(n_streams):
    generator = np.random.default_rng(seed)
    models = {
        solver: CVaRRegressor(0.1, loss="absolute", fit_intercept=False, solver=solver, random_state=seed)
        for solver in curves
    }
    for k, size in enumerate(np.diff(lengths, prepend=0)):
        X = generator.standard_normal((size, 5))
        y = X @ truth + generator.standard_normal(size)
        for solver, model in models.items():
            curves[solver][k] += excess(model.partial_fit(X, y)) / n_streams

# %%
# Both solvers stay under the 1/sqrt n line. This risk is curved at its minimum, so they fall about as
# 1/n; the bound is for the worst convex loss.
figure, ax = plt.subplots(layout="constrained")
for solver, curve in curves.items():
    ax.loglog(lengths, curve, "o-", label=f'solver="{solver}"')
ax.loglog(lengths, 1 / np.sqrt(lengths), "k--", label="1 / sqrt(n)")
ax.set(xlabel="rows seen, n", ylabel="relative excess CVaR")
ax.legend()
plt.show()
