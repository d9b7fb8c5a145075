from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from nbopt import csdpp, io
from tests.contract.case import Case

generator = np.random.default_rng(0)
X = generator.integers(0, 4, (45, 5)).astype(float)
Y = 1.0 * (X @ generator.integers(-2, 3, (5, 9)) > 0)

RIDGE = {
    "cost": ["f2", None, len],
    "l2": [0, np.inf, "scale"],
    "solver": ["sgd", None],
    "half_life": [0.5, np.nan, "long"],
    "fit_intercept": ["no"],
    "memory_limit": [0, 1e-9],
}
CHECKS_WITH_CLASSES = [
    "check_classifier_data_not_an_array",
    "check_classifier_not_supporting_multiclass",
    "check_classifiers_classes",
    "check_classifiers_one_label",
    "check_classifiers_regression_target",
    "check_classifiers_train",
    "check_estimators_dtypes",
    "check_fit2d_1feature",
]
projection = Case(
    csdpp.CSDPP,
    {"X": X, "Y": Y},
    bad_options=RIDGE
    | {"n_components": [0, 10, 0.5], "variant": ["pca"], "pca": ["oja"], "step_size": [0, np.nan]},
    sparse=("X", "Y"),
    too_large=lambda: {"X": np.broadcast_to(1.0, (45, 10**12))},
    failing_checks=dict.fromkeys(CHECKS_WITH_CLASSES, "its target holds classes, and ours yes-or-no labels"),
)
relevance = replace(
    projection,
    target=csdpp.OnlineBinaryRelevance,
    bad_options=RIDGE | {"decoder": ["gfm"], "beta": [-1], "zero_division": [2]},
)

CASES = [
    projection,
    replace(projection, variant="pbt", options={"variant": "pbt", "pca": "incremental"}, failing_checks=None),
    relevance,
    replace(relevance, variant="diagonal", options={"solver": "diagonal", "half_life": 200}),
    replace(projection, variant="fading", options={"half_life": 20}, failing_checks=None),
    replace(
        relevance,
        variant="expected_f",
        options={"decoder": "expected_f"},
        outcome=lambda model: model.predict(
            pd.DataFrame(X, columns=getattr(model, "feature_names_in_", None))
        ),
        failing_checks=None,
    ),
    Case(
        io.read_arff,
        options={"path": Path(__file__).parents[2] / "io" / "songs.arff"},
        bad_options={"path": [3], "labels": [0, 9, 1.5, True, ["glad"]], "encoding": ["nothing", None]},
        outcome=lambda table: [table.X, table.Y],
    ),
]
