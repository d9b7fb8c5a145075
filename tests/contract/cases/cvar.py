from dataclasses import replace
from typing import NamedTuple

import numpy as np

import nbopt
from nbopt import cvar
from tests.contract.case import Case

generator = np.random.default_rng(0)
X = generator.integers(0, 9, (61, 4)).astype(float)
y = X @ [2, 1, 0, 3] + generator.integers(0, 7, 61)
two_classes, three_classes = 1.0 * (y > np.median(y)), 1.0 * np.digitize(y, [22, 32])
weights = generator.integers(1, 4, 61).astype(float)
COLUMN_UNITS = np.array([1e6, 1e-6, 1, 3])


@nbopt.objective
class Residual(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def size(self):
        return len(self.y)

    def loss(self, w, i):
        return abs(self.X[i] @ w - self.y[i])

    def add_gradient(self, w, i, scale, out):
        out += scale * np.sign(self.X[i] @ w - self.y[i]) * self.X[i]


def large_table(n_classes=0):
    generator = np.random.default_rng(1)
    X = generator.standard_normal((60_000, 24))
    y = 3 * X[:, 0] + generator.standard_normal(len(X))
    return {"X": X, "y": np.digitize(y, [0, 2][: n_classes - 1]) if n_classes else y, "sample_weight": None}


def huge(*shape):
    return np.broadcast_to(1.0, shape)


TAIL = {"tail": [0, 1.5, -0.1, np.nan, "0.1", None]}
MODEL = TAIL | {"loss": ["mse"], "l2": [-1, np.inf], "mean_weight": [1.1], "max_epochs": [0, 2.5]}
LINEAR = MODEL | {
    "l1": [-1],
    "solver": ["lbfgs"],
    "fit_intercept": ["no"],
    "step_size": [0],
    "radius": [-1],
    "batch_size": [0],
}
MLP = MODEL | {"hidden_layer_sizes": [(0,), (2.5,), "big"], "activation": ["elu"], "learning_rate": [0]}
MLP |= {"early_stopping": ["yes", 2], "validation_fraction": [0, 1]}
WEIGHT_CHECKS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "SGD draws other rows; tests/cvar compares objective_"
    for kind in ("dense", "sparse")
}
NO_UNIQUE_OPTIMUM = dict.fromkeys(
    WEIGHT_CHECKS, "the optimum is flat or not unique; tests/cvar compares objective_"
)

measure = Case(
    cvar.cvar,
    {"losses": X, "sample_weight": weights},
    {"tail": 0.2},
    bad_options=TAIL | {"axis": [2, 0.5], "dim": ["nowhere"]},
    any_shape=("losses",),
    lazy=("losses", "sample_weight"),
    labelled=lambda result: result,
    too_large=lambda: {"losses": huge(10**7, 10**6)},
    units=lambda: ({"losses": 1e-9 * X}, lambda found: 1e9 * found),
)
regressor = Case(
    cvar.CVaRRegressor,
    {"X": X, "y": y, "sample_weight": weights},
    bad_options=LINEAR | {"huber_threshold": [0], "quantile": [0, 1]},
    sparse=("X",),
    lazy=("X", "y", "sample_weight"),
    large=large_table,
    too_large=lambda: {"X": huge(10**7, 10**6), "y": huge(10**7)},
    starved={"max_iter": 1},
    units=lambda: ({"X": X * COLUMN_UNITS + 5, "y": 1e6 * y}, lambda found: found / 1e6),
    failing_checks=NO_UNIQUE_OPTIMUM,
)
classifier = replace(
    regressor,
    target=cvar.CVaRClassifier,
    arrays=regressor.arrays | {"y": two_classes},
    bad_options=LINEAR | {"class_weight": ["equal", {0: -1}, {7: 1}]},
    large=lambda: large_table(2),
    starved={"max_iter": 1, "mean_weight": 0.5},
    units=None,
)
network = replace(
    regressor,
    target=cvar.CVaRMLPRegressor,
    options={"hidden_layer_sizes": (8,), "activation": "tanh", "max_epochs": 150},
    bad_options=MLP,
    lazy=(),
    large=None,
    serial=True,
    starved={"max_epochs": 3, "tol": 0, "tail": 1},
    failing_checks=WEIGHT_CHECKS,
)
stochastic = {
    "bad_options": {},
    "lazy": (),
    "starved": {"max_epochs": 1, "tol": 1e-9, "mean_weight": 0.5},
    "failing_checks": WEIGHT_CHECKS,
}

CASES = [
    measure,
    replace(measure, target=cvar.value_at_risk),
    regressor,
    replace(
        regressor,
        variant="exact",
        options={"solver": "exact", "loss": "absolute", "tail": 0.4},
        bad_options={},
    ),
    replace(regressor, variant="smooth", options={"solver": "smooth"}, bad_options={}),
    replace(regressor, variant="sgd", options={"solver": "sgd"}, **stochastic),
    replace(
        regressor,
        variant="published",
        options={"solver": "published", "tol": 0.2},
        **stochastic | {"large": None, "serial": True},
    ),
    replace(
        regressor, variant="l1", options={"l1": 5.0}, bad_options={}, lazy=(), units=None, failing_checks=None
    ),
    classifier,
    replace(
        classifier,
        variant="multiclass-hinge",
        arrays=regressor.arrays | {"y": three_classes},
        options={"loss": "hinge"},
        bad_options={},
        large=lambda: {
            name: part if part is None else part[:20_000] for name, part in large_table(3).items()
        },
    ),
    replace(
        classifier,
        variant="multinomial-sgd",
        arrays=regressor.arrays | {"y": three_classes},
        options={"solver": "sgd", "l2": 0.1},
        **stochastic | {"large": None, "serial": True},
    ),
    network,
    replace(
        network,
        variant="one-epoch",
        options={"hidden_layer_sizes": (8,), "max_epochs": 1, "tol": 1e9},
        bad_options={},
        large=large_table,
        serial=False,
        failing_checks=None,
    ),
    replace(
        network, target=cvar.CVaRMLPClassifier, arrays=regressor.arrays | {"y": three_classes}, units=None
    ),
    Case(
        cvar.path,
        {"X": X, "y": y, "sample_weight": weights},
        {"estimator": cvar.CVaRRegressor(), "tails": [0.1, 0.5], "l2s": [0, 1]},
        bad_options={"tails": [[0.1, 2], []], "l2s": [[-1]], "estimator": [cvar.CVaRMLPRegressor()]},
        sparse=("X",),
        large=large_table,
    ),
    Case(
        cvar.cvar_scorer,
        options={"tail": 0.1},
        bad_options=TAIL | {"loss": ["mse"], "huber_threshold": [-1]},
        outcome=lambda scorer: scorer(cvar.CVaRRegressor().fit(X, y), X, y),
    ),
    Case(
        cvar.min_cvar_portfolio,
        {"returns": X - 4, "sample_weight": weights},
        {"tail": 0.2},
        bad_options=TAIL
        | {
            "bounds": [0.5, [(0, 1)] * 3, (0, np.nan), (1, 0)],
            "budget": [np.inf, (1, 0.5), (0, 1, 2)],
            "expected_returns": [[1, 2], [np.nan] * 4],
            "transaction_costs": [-1, [0, 0, 0, -1], "low"],
            "max_leverage": [-1, 0.5],
            "max_ratio": ["yes"],
            "A_eq": [np.ones((1, 4))],
            "min_return": [np.nan, [[0.0]], 100],
            "n_points": [0],
            "max_cvar": ["low", -100],
            "max_turnover": [0.1],
            "A_ub": [np.ones((1, 4))],
            "group_bounds": [{"a": (0, 1)}],
        },
        labelled=lambda result: result.weights,
        serial=True,
        too_large=lambda: {"returns": huge(10**7, 10**6), "sample_weight": None},
        starved={"max_iter": 2},
        units=lambda: ({"returns": 1e-8 * (X - 4)}, lambda found: found),
        outcome=lambda result: result.weights,
    ),
    Case(
        cvar.min_cvar_portfolio,
        {"returns": X - 3},
        {"tail": 0.2, "n_points": 3, "transaction_costs": 0.01, "bounds": (-1, 1), "max_leverage": 2},
        variant="frontier",
        large=lambda: {"returns": large_table()["X"][:3000]},
        outcome=lambda result: result.weights,
    ),
    Case(
        cvar.minimize,
        {"w0": np.ones(4)},
        {"loss": Residual(X, y), "tail": 0.2},
        bad_options=TAIL
        | {"solver": ["exact"], "smoothing": [-1], "radius": [0], "max_epochs": [0], "loss": [abs, Residual]},
        labelled=lambda result: result.w,
        starved={"max_epochs": 2},
    ),
]
