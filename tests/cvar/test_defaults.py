"""The defaults give useful models on weak classes, small tables and awkward labels."""

import warnings

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from nbopt.cvar import CVaRClassifier, CVaRMLPClassifier, CVaRMLPRegressor, path
from tests.reference import cvar as reference


def weak_classes(**options):
    return make_classification(4000, class_sep=0.3, flip_y=0.3, n_informative=4, random_state=0, **options)


@pytest.mark.parametrize("tail", [0.5, 0.05])
@pytest.mark.parametrize(("n_classes", "loss"), [(2, "logistic"), (2, "hinge"), (3, "logistic")])
def test_weak_classes_do_not_collapse(n_classes, loss, tail):
    X, y = weak_classes(n_classes=n_classes)
    model = CVaRClassifier(tail, loss=loss).fit(X, y)
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.02
    assert model.objective_ == pytest.approx(reference.objective(model, X, y))


def test_the_automatic_mean_weight_is_about_the_least_that_is_clear_of_collapse():
    X, y = weak_classes()
    chosen = CVaRClassifier().fit(X, y).mean_weight_
    with pytest.warns(UserWarning, match="collapsed"):
        CVaRClassifier(mean_weight=chosen - 0.25).fit(X, y)
    assert CVaRClassifier().fit(X, X[:, 0] + 0.1 * X[:, 1] > 0).mean_weight_ <= 0.1
    by_tail = path(CVaRClassifier(), X, y, tails=[0.5, 0.02]).mean_weight.values.ravel()
    assert chosen == by_tail[0] < by_tail[1]


def test_streams_chunks_and_networks_choose_a_mean_weight_too():
    X, y = weak_classes()
    accuracy, stream = LogisticRegression().fit(X, y).score(X, y), CVaRClassifier(random_state=0)
    for rows in np.array_split(np.arange(len(y)), 100):
        stream.partial_fit(X[rows], y[rows], [0, 1])
    assert stream.score(X, y) > accuracy - 0.04
    chunked = CVaRClassifier().fit(da.from_array(np.tile(X[:, :8], (10, 1)), 10_000), np.tile(y, 10))
    assert chunked.mean_weight_ == pytest.approx(CVaRClassifier().fit(X[:, :8], y).mean_weight_, abs=0.06)
    network = CVaRMLPClassifier(hidden_layer_sizes=16, random_state=0).fit(X[:3000], y[:3000])
    assert network.score(X[3000:], y[3000:]) > accuracy - 0.03


def test_the_default_network_does_not_overfit_a_small_table():
    X, test_X, y, test_y = train_test_split(*load_diabetes(return_X_y=True), random_state=1)
    scores = [CVaRMLPRegressor(random_state=seed).fit(X, y).score(test_X, test_y) for seed in range(3)]
    assert min(scores) > 0.25
    assert CVaRMLPRegressor(early_stopping=False, random_state=0).fit(X, y).score(test_X, test_y) < 0.1


@pytest.mark.parametrize("seed", range(12))
def test_the_multiclass_hinge_converges_on_few_rows(seed):
    generator = np.random.default_rng(seed)
    X, y = generator.standard_cauchy((60, 8)), generator.permutation(60) % 6
    model = CVaRClassifier([0.01, 0.3][seed % 2], loss="hinge", mean_weight=[0, 0.5, 1][seed % 3])
    y = y if seed < 6 else (X @ generator.standard_normal((8, 6))).argmax(axis=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The classifier collapsed|Solution may be inaccurate")
        assert model.fit(X, y).objective_ == pytest.approx(reference.linear_optimum(model, X, y), rel=1e-5)


@pytest.mark.parametrize("solver", ["auto", "smooth"])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_class_without_weight_is_as_if_it_were_absent(loss, solver):
    X, y = make_classification(300, 6, n_informative=4, n_classes=4, random_state=0)
    model = CVaRClassifier(loss=loss, solver=solver)
    objective = model.fit(X[y != 1], y[y != 1]).objective_
    assert model.fit(X, y, y != 1).objective_ == pytest.approx(objective, rel=1e-6)
    assert 1 not in model.predict(X)
