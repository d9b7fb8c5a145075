from dataclasses import replace

import numpy as np

from nbopt import fmeasure
from tests.contract.case import Case

generator = np.random.default_rng(0)
X = generator.integers(0, 9, (40, 3)).astype(float)
Y = 1.0 * (X + generator.integers(0, 5, X.shape) > 7)
weights = generator.integers(1, 4, 40).astype(float)


def probabilities(*shape):
    return np.random.default_rng(1).beta(0.3, 2, shape)


def huge(*shape):
    return np.broadcast_to(1.0, shape)


F_OPTIONS = {"beta": [-1, np.nan, np.inf, "1"], "zero_division": [-0.1, 2, "warn"]}
LIMITS = F_OPTIONS | {"min_labels": [-1, 0.5, 99], "max_labels": [-1, 1.5]}
smooth = Case(
    fmeasure.SmoothFClassifier,
    {"X": X, "y": Y[:, 0], "sample_weight": weights},
    bad_options={"beta": [0, np.nan], "l2": [0, np.inf], "fit_intercept": ["no"], "pos_label": [2, [1]]},
    sparse=("X",),
    too_large=lambda: {"X": huge(10**7, 10**6), "y": huge(10**7)},
    starved={"max_iter": 1},
)
wrapper = Case(
    fmeasure.FMeasureClassifier,
    smooth.arrays,
    {"estimator": fmeasure.SmoothFClassifier(), "cv": 2},
    bad_options=LIMITS
    | {"estimator": [None], "method": ["eum", "dta"], "average": ["weighted"], "cv": [1, 2.5, "fit", 99]},
    sparse=("X",),
    serial=True,  # only DTA decodes in threads, and it needs probabilities
    failing_checks={
        f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows fall into other folds"
        for kind in ("dense", "sparse")
    },
)

CASES = [
    Case(
        fmeasure.expected_f,
        {"p": Y[:, 0]},
        bad_options=F_OPTIONS,
        may_be_empty=("p",),
        too_large=lambda: {"p": huge(10**13)},
    ),
    Case(
        fmeasure.decode,
        {"p": Y},
        bad_options=LIMITS | {"average": ["weighted", None], "classes": [[[0, 1]]]},
        sparse=("p",),
        lazy=("p",),
        may_be_empty=("p",),
        labelled=lambda result: result.expected_f,
        large=lambda: {"p": probabilities(1200, 50)},
        too_large=lambda: {"p": huge(10**7, 10**6)},
    ),
    Case(
        fmeasure.decode_joint,
        {"label_sets": Y, "sample_weight": weights},
        bad_options=LIMITS,
        sparse=("label_sets",),
        labelled=lambda result: result.labels,
        large=lambda: {"label_sets": probabilities(200, 40, 20) > 0.3},
        too_large=lambda: {"label_sets": huge(10**7, 10**6)},
    ),
    Case(
        fmeasure.best_threshold,
        {"y": Y, "scores": X, "sample_weight": weights},
        bad_options=F_OPTIONS | {"pos_label": [2]},
        sparse=("y", "scores"),
        labelled=lambda result: result.threshold,
        large=lambda: {
            "y": probabilities(10_000, 2)[::-1] > 0.3,
            "scores": probabilities(10_000, 2),
            "sample_weight": None,
        },
        too_large=lambda: {"y": huge(10**7, 10**6), "scores": huge(10**7, 10**6)},
        units=lambda: ({"scores": 1e-200 * X}, lambda found: found * np.repeat([1e200, 1], 3)),
    ),
    smooth,
    wrapper,
    replace(
        wrapper, variant="labels", arrays=smooth.arrays | {"y": Y}, sparse=("X", "y"), failing_checks=None
    ),
]
