import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import nbopt
from nbopt.cvar import CVaRClassifier, CVaRRegressor
from tests.cvar import tables
from tests.reference import cvar as reference


def streamed(model, X, y, size, weights=None, **first):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **first)
    return model


def excess(model, X, y, weights=None):
    optimum = clone(model).set_params(solver="auto").fit(X, y, weights).objective_
    return reference.objective(model, X, y, weights) / optimum - 1


@pytest.mark.parametrize(
    ("size", "solver", "l2"), [(25, "auto", 0), (1000, "auto", 1), (30_000, "sgd", 0), (1000, "published", 0)]
)
def test_one_pass_comes_close_to_the_optimum(size, solver, l2):
    X, y = tables.regression(30_000)
    X = X * [1, 1, 1e4, 1e-3] + [0, 1e6, 0, 0]
    model = CVaRRegressor(loss="absolute", solver=solver, l2=l2, random_state=0)
    assert excess(streamed(model, X, y, size), X, y) < 0.01


def test_single_rows():
    X, y = tables.regression(1500)
    assert excess(streamed(CVaRRegressor(0.3, loss="absolute", random_state=0), X, y, 1), X, y) < 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifiers_with_weights(n_classes):
    X, y = tables.classification(n_classes, 20_000)
    weights = 100.0 * (1 + 4 * (y == 1))
    model = streamed(CVaRClassifier(random_state=0), X, y, 200, weights, classes=range(n_classes))
    assert excess(model, X, y, weights) < 0.01


def test_wide_sparse_rows():
    generator = np.random.default_rng(0)
    X = sparse.random_array((100_000, 400), density=0.02, format="csr", rng=generator)
    y = X @ generator.standard_normal(400) + generator.standard_normal(100_000)
    assert excess(streamed(CVaRRegressor(0.3, random_state=0), X, y, 1000), X, y) < 0.05


def test_a_column_that_wakes_up_late():
    X, y = tables.regression(30_000)
    X[:1000, 3] = 0
    y += 3 * X[:, 3] * (np.arange(len(y)) >= 1000)
    X, y = X[:, [0, 1, 3]], y
    model = streamed(CVaRRegressor(loss="absolute", random_state=0), X, y, 500)
    assert excess(model, X[1000:], y[1000:]) < 0.03


def test_a_stream_goes_on_from_a_fit_without_spoiling_it():
    X, y = tables.regression(10_000)
    model = CVaRRegressor(loss="absolute", random_state=0).fit(X[:9000], y[:9000])
    before = model.coef_
    assert excess(streamed(model, X[9000:], y[9000:], 100), X, y) < 0.002
    assert (model.coef_ != before).all()


def test_memory_does_not_grow():
    X, y = tables.regression(20_000)
    model = streamed(CVaRRegressor(random_state=0), X[:1000], y[:1000], 500)
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(streamed(model, X, y, 500))) < 1.1 * size


@pytest.mark.parametrize("n_seen", [10, 1000])
def test_a_refused_batch_or_a_save_changes_nothing(n_seen, tmp_path):
    X, y = tables.regression(2000)
    model = CVaRRegressor(random_state=0).partial_fit(X[:n_seen], y[:n_seen])
    nbopt.save(model, tmp_path / "model")
    spoiled = X.copy()
    spoiled[-1, 0] = np.nan
    for bad, cause in ((spoiled, "NaN"), (X[:, :3], "3 features")):
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(bad, y)
    assert_array_equal(model.partial_fit(X, y).coef_, nbopt.load(tmp_path / "model").partial_fit(X, y).coef_)


def test_classes_must_be_known_from_the_start():
    X, y = tables.classification(3)
    with pytest.raises(ValueError, match="classes must be passed"):
        CVaRClassifier().partial_fit(X, y)
    model = CVaRClassifier(random_state=0).partial_fit(X[:1], y[:1], classes=[0, 1])
    with pytest.raises(ValueError, match=r"labels \[2\]"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, classes=[0, 1, 2])
