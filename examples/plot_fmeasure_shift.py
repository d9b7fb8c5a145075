"""
F-measure: when the test rows differ from the training rows
===========================================================

A threshold is fixed in training. DTA looks at the batch that it is given. That helps when other rows arrive
but the probabilities still hold, and not when the probabilities themselves have gone wrong.

Both panels train logistic regression on two equally likely Gaussians.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from nbopt.fmeasure import FMeasureClassifier

generator, mean = np.random.default_rng(0), np.full(10, 2 / np.sqrt(10))


def draw(n_rows, prior=0.5):
    y = generator.random(n_rows) < prior
    return np.outer(2 * y - 1, mean) + generator.standard_normal((n_rows, 10)), y


results = []
for _ in range(20):
    training, (X, y) = draw(1000), draw(3000)
    chances = expit(2 * X @ mean)
    tests = {
        ("rows", most): (X[chances <= most], y[chances <= most]) for most in (0.3, 0.5, 0.7, 0.9, 0.99, 1)
    }
    tests |= {("prior", prior): draw(3000, prior) for prior in (0.02, 0.05, 0.1, 0.2, 0.35, 0.5)}
    for method in ("threshold", "dta"):
        model = FMeasureClassifier(LogisticRegression(), method=method).fit(*training)
        results += [(*shift, method, 100 * model.score(*test)) for shift, test in tests.items()]
f1 = pd.DataFrame(results, columns=["shift", "level", "method", "F1"])
f1 = f1.pivot_table("F1", ["shift", "level"], "method")
print(f1.round(1).to_string())

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
f1.loc["rows"].plot(ax=left, marker="o", title="Only unlikely rows arrive", ylabel="test F1, %")
f1.loc["prior"].plot(ax=right, marker="o", title="The positive class gets rarer")
left.set_xlabel("largest true probability among the test rows")
right.set_xlabel("share of positives among the test rows")
plt.show()
