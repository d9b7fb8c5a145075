from dataclasses import replace

import numpy as np
from sklearn.linear_model import RidgeClassifier

from nbopt import invariance
from tests.contract.case import Case

generator = np.random.default_rng(0)
X = generator.integers(0, 9, (30, 5)).astype(float)
MODEL = RidgeClassifier().fit(X, np.arange(30) % 3)
SHARED = {"model": [None, RidgeClassifier], "batch": ["yes"]}


def curved(x):
    hidden = np.tanh(x / 4 - 1)
    return MODEL.coef_ @ hidden, MODEL.coef_ * (1 - hidden**2) / 4


explanation = Case(
    invariance.explain,
    {"x": X, "baseline": np.full(5, 4.0)},
    {"model": MODEL},
    bad_options=SHARED
    | {
        "delta": [0, -1, np.inf, [1, 2], "far"],
        "data_range": [1, (1, 0), (0, 0), (0, 1, 2), (0, np.nan), (0, [1, 2])],
        "groups": [3, [0, 1], [0, 1, 2, 3, np.nan], [0, 1, 2, 3, None]],
        "penalty": [0, np.nan, "hard"],
        "n_noisy": [-1, 1.5],
        "noise": [-1],
        "n_rivals": [0, "all", 1.5],
        "preset": ["paper"],
        "patch_size": [0, 2],
        "channel_axis": [0, 3],
    },
    large=lambda: {"x": np.random.default_rng(0).random((3700, 5)) * 9},
    too_large=lambda: {"x": np.broadcast_to(1.0, (10**12, 5))},
)
CASES = [
    explanation,
    replace(
        explanation,
        variant="function",
        arrays={"x": X[0]},
        options={"model": curved, "data_range": (0, 9)},
        any_shape=("x",),
        labelled=lambda found: found.scores,
        large=lambda: {"x": np.random.default_rng(0).random((340, 5)) * 9},
    ),
    Case(
        invariance.largest_box,
        {"A": X, "b": X.sum(axis=1) // 2, "upper": np.arange(1.0, 6)},
        labelled=lambda box: box.x,
        too_large=lambda: {"A": np.broadcast_to(1.0, (10**6, 10**6))},
        units=lambda: ({"A": X * 1e-170, "b": X.sum(axis=1) // 2 * 1e-170}, lambda found: found),
        outcome=lambda box: [box.x, box.value, box.prices],
    ),
    Case(
        invariance.masking_curve,
        {"X": X, "scores": X[::-1].copy(), "fill": np.arange(5.0)},
        {"model": MODEL},
        bad_options=SHARED | {"n_steps": [0, 0.5]},
    ),
]
