import numpy as np
import pytest
from numpy.testing import assert_allclose

from asv_benches._data import table
from nbopt.cvar import CVaRMLPClassifier, CVaRMLPRegressor
from tests.cvar import tables
from tests.reference import cvar as reference

ACTIVATIONS = {"relu": lambda z: np.maximum(z, 0), "tanh": np.tanh, "softsign": lambda z: z / (1 + abs(z))}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_deep_networks_learn_a_surface_and_report_their_weights(activation):
    X = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
    y = 50 * np.sin(X[:, 0] * X[:, 1]) + 100
    X = X * [10, 1] + 5
    model = CVaRMLPRegressor(hidden_layer_sizes=(24, 9), activation=activation, l2=1e-6, random_state=0).fit(
        X, y
    )
    units = X
    for coef, intercept in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        units = ACTIVATIONS[activation](units @ coef + intercept)
    assert_allclose(model.predict(X), (units @ model.coefs_[-1] + model.intercepts_[-1])[:, 0])
    assert model.objective_ == pytest.approx(reference.objective(model, X, y))
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize(
    ("loss", "n_classes"),
    [("squared", 0), ("absolute", 0), ("huber", 0), ("logistic", 2), ("logistic", 3), ("hinge", 3)],
)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_without_hidden_layers_it_nears_the_convex_optimum(loss, n_classes):
    X, y = tables.classification(n_classes) if n_classes else tables.regression()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    kind = CVaRMLPClassifier if n_classes else CVaRMLPRegressor
    model = kind(0.3, hidden_layer_sizes=(), loss=loss, l2=0.05, early_stopping=False, random_state=0)
    model.fit(X, y, weights)
    assert model.objective_ == pytest.approx(reference.objective(model, X, y, weights))
    model.fit_intercept = True
    assert model.objective_ == pytest.approx(reference.linear_optimum(model, X, y, weights), rel=0.01)


@pytest.mark.parametrize(("early_stopping", "share"), [(False, 0.9), ("auto", 1)])
def test_training_on_the_tail_lowers_it(early_stopping, share):
    """One run's tail varies by a tenth with its seed, and even with rounding."""
    X, y = table("kin8nm")

    def reached(tail, seed):
        model = CVaRMLPRegressor(
            tail, hidden_layer_sizes=(32,), early_stopping=early_stopping, random_state=seed
        )
        return reference.cvar((model.fit(X, y).predict(X) - y) ** 2, 0.05)

    on_tail, on_mean = (np.mean([reached(tail, seed) for seed in range(10)]) for tail in (0.05, 1))
    assert on_tail < share * on_mean
