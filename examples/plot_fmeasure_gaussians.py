"""
F-measure: four ways on two Gaussians
=====================================

The classes are Gaussians with unit covariance, by default in 10 dimensions, 4 apart and equally likely, with
1,000 training rows. Each variation changes one of these. The bars show how far each method's test F1 is below
the best possible, which has a closed form.

Where the classes are well apart, the choice hardly matters. Where they overlap, a cut at 0.5 falls far short.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from nbopt.fmeasure import FMeasureClassifier, SmoothFClassifier, decode

models = {
    "cut at 0.5": LogisticRegression(),
    "threshold": FMeasureClassifier(LogisticRegression()),
    "smoothed F": SmoothFClassifier(),
    "DTA": FMeasureClassifier(LogisticRegression(), method="dta"),
}


def experiment(generator, n_features=10, distance=4, prior=0.5, n_train=1000):
    y = generator.random(n_train + 3000) < prior
    mean = np.full(n_features, distance / np.sqrt(4 * n_features))
    X = np.outer(2 * y - 1, mean) + generator.standard_normal((len(y), n_features))
    train, test = slice(n_train), slice(n_train, None)
    f1 = {
        name: f1_score(y[test], each.fit(X[train], y[train]).predict(X[test]))
        for name, each in models.items()
    }
    f1["DTA, true probabilities"] = f1_score(y[test], decode(expit(2 * X[test] @ mean + logit(prior))).labels)
    cuts = np.linspace(-8, 8, 4001)
    hits, false_alarms = prior * ndtr(distance / 2 - cuts), (1 - prior) * ndtr(-distance / 2 - cuts)
    return f1 | {"best possible": np.max(2 * hits / (prior + hits + false_alarms))}


variations = {
    "default": {},
    "0.4 apart": {"distance": 0.4},
    "100 features": {"n_features": 100},
    "100 rows": {"n_train": 100},
    "5% positive": {"prior": 0.05},
}
generator = np.random.default_rng(0)
draws = {name: [experiment(generator, **change) for _ in range(10)] for name, change in variations.items()}
f1 = pd.DataFrame({name: 100 * pd.DataFrame(each).mean() for name, each in draws.items()})
print(f1.round(2).to_string())

# %%
shortfall = (f1.loc["best possible"] - f1.drop("best possible")).T
shortfall.plot.bar(rot=0, ylabel="test F1 below the best possible, points", title="Mean of 10 draws")
plt.show()
