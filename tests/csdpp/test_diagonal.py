import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer

import nbopt
from asv_benches import csdpp as benchmarks
from asv_benches._multilabel import shuffled, tagged_texts
from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.kernels.csdpp import learn, predict
from tests.csdpp.streams import stream
from tests.reference import csdpp as reference


@pytest.mark.parametrize(
    ("cost", "l2", "half_life"),
    [
        ("hamming", None, None),
        ("hamming", 0.3, 20),
        ("f1", None, 7.5),
        ("rank", 2, None),
        ("accuracy", 1, 900),
    ],
)
def test_each_step_against_plain_numpy(cost, l2, half_life):
    X, Y = stream(120, 30, 9, 0.2)
    model = OnlineBinaryRelevance(
        cost=cost, solver="diagonal", l2=l2 or "auto", half_life=half_life, random_state=0
    )
    scores, order = model.predict_then_learn(X, Y, return_scores=True)[1], model.state_.learner.label_order
    name = None if cost == "hamming" else cost
    assert_allclose(scores, reference.diagonal_scores(X, Y, name, order, l2, half_life or np.inf), atol=1e-10)


@pytest.mark.parametrize("variant", ["pbc", "pbt", "naive"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_coefficients_give_the_scores(variant, fit_intercept):
    X, Y = stream(120, 30, 9, 0.2)
    options = {"solver": "diagonal", "half_life": 50, "fit_intercept": fit_intercept}
    for model in (CSDPP(3, variant=variant, **options), OnlineBinaryRelevance(**options)):
        model.fit(X[:9], Y[:9])
        assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)


def test_auto_goes_by_the_width_the_format_the_half_life_and_the_memory():
    def solver(n_features, table=sparse.csr_array, **options):
        return CSDPP(**options).partial_fit(table((0, n_features)), np.empty((0, 5))).solver_

    assert [solver(1000), solver(1000, half_life=500)] == ["exact"] * 2
    assert [solver(3000, np.empty), solver(10_000, np.empty)] == ["exact", "diagonal"]
    assert [solver(3000), solver(1000, half_life=10), solver(1000, memory_limit=1e-3)] == ["diagonal"] * 3


@pytest.mark.parametrize("n_features", [2**20, 2**31 - 1])
def test_hashed_text_holds_only_the_columns_that_it_has_seen(n_features, tmp_path):
    X = HashingVectorizer(n_features=n_features).transform(["rain and wind", "sun and wind", "rain"] * 20)
    Y = np.array([[1, 0, 1], [0, 1, 1], [1, 0, 0]] * 20)
    model = OnlineBinaryRelevance(memory_limit=0.01)
    for i in range(60):
        model.partial_fit(X[i], Y[i : i + 1])
    assert_array_equal(model.predict(X), Y)
    assert "OnlineBinaryRelevance" in model._repr_html_()
    assert model.state_.learner.ridge.n_slots[0] == 5
    nbopt.save(model, tmp_path / "model")
    assert max(len(pickle.dumps(model)), (tmp_path / "model").stat().st_size) < 10_000
    assert_array_equal(nbopt.load(tmp_path / "model").decision_function(X), model.decision_function(X))


def test_a_batch_beyond_the_memory_limit_changes_nothing():
    X, Y = sparse.eye_array(1000, 2**20, format="csr"), np.eye(1000, 3)
    model = OnlineBinaryRelevance(memory_limit=2e-5).fit(X[np.arange(1000) % 100], Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"1,000 seen features.*memory_limit=2e-05"):
        model.partial_fit(X, Y)
    assert pickle.dumps(model) == before
    assert model.set_params(memory_limit=1).partial_fit(X, Y).n_samples_seen_ == 2000


def test_kernels_add_columns_until_the_memory_limit():
    X, Y = stream(40, 60, 5, 0.1)
    model = OnlineBinaryRelevance(solver="diagonal", half_life=30).partial_fit(X[:0], Y[:0])
    expected, state = clone(model).predict_then_learn(X, Y, return_scores=True)[1], model.state_
    for i in range(0, 40, 2):
        assert_array_equal(predict(state, X[i]).scores, expected[i])
        assert_array_equal(learn(state, X[i], Y[i]).scores, expected[i])
        model.partial_fit(X[i + 1 : i + 2], Y[i + 1 : i + 2])
    small = clone(model).set_params(memory_limit=2e-6).partial_fit(X[:0], Y[:0])
    assert [learn(small.state_, x, Y[0]).status for x in (np.ones(60), np.eye(60)[0])] == [-1, 0]
    assert small.n_samples_seen_ == 1


def test_the_default_does_not_depend_on_the_units():
    X, Y = stream(120, 30, 9, 0.2)
    model = OnlineBinaryRelevance(solver="diagonal")
    for unit in (1e-9, 1e4):
        assert_allclose(model.fit(unit * X, Y).coef_ * unit, model.fit(X, Y).coef_, atol=1e-9)


def test_stored_zeros_and_unsorted_columns_change_nothing():
    X, Y = stream(30, 4, 3, 0.5)
    model = OnlineBinaryRelevance(solver="diagonal").fit(X, Y)
    for order in (np.arange(4), np.arange(4)[::-1]):
        table = sparse.csr_array((X[:, order].ravel(), np.tile(order, 30), np.arange(0, 121, 4)))
        found = clone(model).fit(table[:1], Y[:1]).partial_fit(table[1:], Y[1:])
        assert_array_equal(found.decision_function(table), model.decision_function(X))
    with pytest.raises(ValueError, match="X contains NaN"):
        model.partial_fit(sparse.csr_array(X) * np.nan, Y)


def test_it_is_as_accurate_as_exact_ridge_on_text():
    X, Y = tagged_texts(3000, 1000, 20)
    exact, diagonal = (benchmarks.progressive_loss(X, Y, solver=each) for each in ("exact", "diagonal"))
    assert diagonal < exact


@pytest.mark.parametrize(("name", "exact"), [("enron", 0.411), ("medical", 0.268)])
def test_it_is_near_exact_ridge_on_real_text(name, exact):
    assert benchmarks.progressive_loss(*shuffled(name), solver="diagonal") < exact + 0.03
