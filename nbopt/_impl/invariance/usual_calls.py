"""The calls with which `nbopt.precompile` compiles the kernels of `nbopt.invariance`."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from nbopt import invariance
from nbopt.kernels import invariance as kernels


def run() -> None:
    generator = np.random.default_rng(0)
    X = generator.random((30, 4))
    model = LogisticRegression().fit(X, np.arange(30) % 3)
    for groups in (None, [0, 0, 1, 1]):
        invariance.explain(model, X[:2], data_range=(0, 1), groups=groups)
    for module in (invariance, kernels):
        module.largest_box(X[:4], X[4], X[5])
