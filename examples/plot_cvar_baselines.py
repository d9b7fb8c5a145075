"""
CVaR: against the mean, and each minibatch's worst rows
=======================================================

Two shortcuts are common. One trains on the mean loss and hopes that the tail follows. The other steps
along the worst rows of each minibatch, which is biased: the worst row of 32 is seldom among the worst
1% of all. CVaR-SGD learns the tail's threshold with the weights, and has no such bias.

The table is California housing from ``NBOPT_DATA``, or scikit-learn's diabetes table in its absence.
"""

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.decomposition import PCA

from nbopt.cvar import CVaRRegressor, cvar

housing = Path(os.environ.get("NBOPT_DATA", ""), "tabular", "california_housing.csv.gz")
if housing.exists():
    table = pd.read_csv(housing).dropna().select_dtypes("number").to_numpy()
    title, X, y = "California housing", table[:, :-1], table[:, -1]
else:
    title, (X, y) = "Diabetes", load_diabetes(return_X_y=True)
# nbopt needs no scaling, but the hand-written baseline does.
X, y = PCA(whiten=True).fit_transform(X), (y - y.mean()) / y.std()


# %%
def worst_of_each_minibatch(tail, batch=32, n_steps=20_000):
    """Return the predictions of averaged SGD on each minibatch's worst rows."""
    generator = np.random.default_rng(0)
    rows = np.column_stack([X, np.ones(len(y))])
    w = np.linalg.lstsq(rows, y)[0]
    mean, n_worst = w.copy(), int(np.ceil(tail * batch))
    for step, chosen in enumerate(generator.integers(len(y), size=(n_steps, batch)), start=1):
        residuals = rows[chosen] @ w - y[chosen]
        worst = np.argsort(np.abs(residuals))[-n_worst:]
        w -= 0.002 * (1 - step / n_steps) * residuals[worst] @ rows[chosen[worst]] / n_worst
        mean += 9 * (w - mean) / (step + 8)
    return rows @ mean


methods = {
    "mean loss": lambda tail: CVaRRegressor(1.0).fit(X, y).predict(X),
    "worst of each 32": worst_of_each_minibatch,
    "published CVaR-SGD": lambda tail: (
        CVaRRegressor(tail, solver="published", tol=1, random_state=0).fit(X, y).predict(X)
    ),
    "our CVaR-SGD": lambda tail: CVaRRegressor(tail, solver="sgd", random_state=0).fit(X, y).predict(X),
}
excess = {}
for tail in (0.5, 0.1, 0.03, 0.01):
    optimum = CVaRRegressor(tail).fit(X, y).objective_
    excess[tail] = {
        name: 100 * (cvar((fit(tail) - y) ** 2, tail) / optimum - 1) for name, fit in methods.items()
    }
excess = pd.DataFrame(excess).T
print(excess.round(2).to_string())

# %%
# The thinner the tail, the more the shortcuts lose.
excess.plot.bar(rot=0, logy=True, title=title, xlabel="tail", ylabel="training CVaR above the optimum, %")
plt.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.tight_layout()
plt.show()
