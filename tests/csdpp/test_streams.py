import pickle
from pathlib import Path
from typing import NamedTuple

import joblib
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import nbopt
from nbopt.csdpp import CSDPP, OnlineBinaryRelevance
from nbopt.kernels.csdpp import learn, predict
from tests.csdpp.streams import stream

MODELS = {
    "pbc": CSDPP(random_state=0),
    "pbt": CSDPP(variant="pbt", pca="incremental", cost="rank", fit_intercept=False, random_state=0),
    "naive": CSDPP(variant="naive", random_state=0),
    "weighted": OnlineBinaryRelevance(cost="accuracy", random_state=0),
    "expected_f": OnlineBinaryRelevance(decoder="expected_f"),
}
each_released_model = pytest.mark.parametrize("name", list(MODELS))
MODELS |= {
    "fading": CSDPP(variant="pbt", solver="exact", half_life=70, random_state=0),
    "diagonal": OnlineBinaryRelevance(cost="f1", solver="diagonal", random_state=0),
    "diagonal_pbc": CSDPP(solver="diagonal", half_life=30, fit_intercept=False, random_state=0),
}
each_model = pytest.mark.parametrize("name", MODELS)
X, Y = stream(100, 7, 11)


@nbopt.objective
class FLoss(NamedTuple):
    if_empty: float

    def cost(self, tp, fp, fn, tn):
        if self.if_empty < 0 and tp + fp + fn == 0:
            return np.nan
        return (fp + fn) / (2 * tp + fp + fn) if tp + fp + fn else self.if_empty


@each_model
@pytest.mark.parametrize(("n_features", "density"), [(7, 1), (140, 0.25), (520, 0.5)])
def test_batches_formats_and_files_change_no_bit(name, n_features, density, tmp_path):
    X, Y = stream(200, n_features, 21, density)
    X[:, 0] *= 1e-3
    whole, model = clone(MODELS[name]), clone(MODELS[name]).partial_fit(X[:0], Y[:0])
    predictions, scores = whole.predict_then_learn(X, Y, return_scores=True)
    for k, rows in enumerate(np.split(np.arange(200), [1, 2, 7, 7, 63, 64, 65, 130, 191])):
        batch = sparse.csr_array(X[rows]) if k % 2 else X[rows]
        assert_array_equal(model.decision_function(batch[:1]), scores[rows[:1]])
        assert_array_equal(model.predict(batch[:1]), predictions[rows[:1]])
        assert_array_equal(model.predict_then_learn(batch, Y[rows], return_scores=True)[1], scores[rows])
        nbopt.save(model, tmp_path / "model")
        model = nbopt.load(tmp_path / "model") if k % 3 else pickle.loads(pickle.dumps(model))
    assert model.n_samples_seen_ == 200
    assert_array_equal(model.decision_function(X), whole.decision_function(X))
    assert_array_equal(model.fit(X, Y).decision_function(X), whole.decision_function(X))


@each_model
def test_the_model_does_not_grow(name):
    model = clone(MODELS[name]).fit(X[:1], Y[:1])
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(model.partial_fit(np.tile(X, (30, 1)), np.tile(Y, (30, 1))))) < size + 50


@each_model
def test_a_prediction_before_any_row(name):
    with pytest.raises(NotFittedError):
        clone(MODELS[name]).predict(X)
    model = clone(MODELS[name]).partial_fit(X[:0], Y[:0])
    assert not model.decision_function(X).any()
    # A score of 0 is even odds, at which the best expected F comes from predicting everything.
    assert (model.predict(X) == (name == "expected_f")).all()
    assert_array_equal(clone(MODELS[name]).predict_then_learn(X, Y)[0], model.predict(X)[0])


@each_model
@pytest.mark.parametrize("n_labels", [1, 2, 11])
def test_rows_without_features_or_labels(name, n_labels):
    for table in (X, 0 * X, sparse.csr_array(X.shape)):
        for labels in (0 * Y, 0 * Y + 1, Y):
            model = clone(MODELS[name]).fit(table, labels[:, :n_labels])
            assert np.isfinite(model.partial_fit(X, Y[:, :n_labels]).decision_function(X)).all()


def test_labels_in_any_coding():
    expected = CSDPP(random_state=0).predict_then_learn(X, Y)
    for labels in (Y == 1, 2.0 * Y - 1, sparse.csc_matrix(Y), sparse.csr_array(2 * Y - 1), pd.DataFrame(Y)):
        assert_array_equal(CSDPP(random_state=0).predict_then_learn(X, labels), expected)


@pytest.mark.parametrize("method", ["partial_fit", "predict_then_learn"])
def test_a_refused_batch_changes_nothing(method):
    columns = list("abcdefghijk")
    model = CSDPP(random_state=0).fit(X, pd.DataFrame(Y, columns=columns))
    before, last = pickle.dumps(model), (np.arange(100) == 99)[:, None]
    for table, labels, message in [
        (X[:, 1:], Y, "X has 6 features"),
        (X[:0, 1:], Y[:0], "X has 6 features"),
        (X, Y[:, 1:], "Y has 10 labels"),
        (X, Y[:, 0], "Y must be a matrix"),
        (X, pd.DataFrame(Y, columns=columns[::-1]), "columns that the model first saw"),
        (np.where(last, np.nan, X), Y, "X contains NaN"),
        (np.where(last, 1e8, X), Y, "Row 99 of X.*Scale X"),
        (sparse.csr_array(np.where(last, 1e200, X)), Y, "Row 99 of X.*Scale X"),
        (X, np.where(last, -1, Y), "Y must hold 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(table, labels)
        assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="cannot change during a stream"):
        getattr(model.set_params(l2=2), method)(X, Y)


@each_model
def test_47000_features_are_refused_with_the_size_and_the_way_out(name):
    model = clone(MODELS[name]).set_params(solver="exact")
    with pytest.raises(ValueError, match=r"47,000 features.*needs 17\.7 GB.*solver='diagonal'"):
        model.partial_fit(sparse.csr_array((100, 47_000)), Y)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("solver", ["exact", "diagonal"])
def test_a_users_cost_equals_the_built_in_one(solver, tmp_path):
    model, built_in = (CSDPP(cost=cost, solver=solver, random_state=0) for cost in (FLoss(0.0), "f1"))
    assert_array_equal(model.predict_then_learn(X, Y), built_in.predict_then_learn(X, Y))
    assert model.score(X, Y) == pytest.approx(
        f1_score(Y, model.predict(X), average="samples", zero_division=1)
    )
    assert pickle.loads(pickle.dumps(model)).partial_fit(X, Y).n_samples_seen_ == 200
    with pytest.raises(TypeError, match=r"model\.cost is a FLoss"):
        nbopt.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="cost is not finite at tp=0, fp=0, fn=0, tn=11"):
        model.set_params(cost=FLoss(-1.0)).partial_fit(X, Y)
    assert model.n_samples_seen_ == 100


@pytest.mark.parametrize("solver", ["exact", "diagonal"])
def test_a_read_only_model_predicts_and_goes_on(solver, tmp_path):
    model = CSDPP(solver=solver, random_state=0).fit(X, Y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(mapped.predict(X), model.predict(X))
    assert_array_equal(mapped.predict_then_learn(X, Y), model.predict_then_learn(X, Y))


def test_a_pipeline_in_a_grid_search():
    search = GridSearchCV(make_pipeline(Normalizer(), CSDPP(random_state=0)), {"csdpp__n_components": [1, 5]})
    assert search.fit(X, Y).best_params_ == {"csdpp__n_components": 5}


@numba.njit()
def learn_each(state, X, Y):
    return [learn(state, X[i], Y[i]).labels for i in range(len(X))]


@numba.njit(parallel=True)
def count_labels(state, X):
    counts = np.empty(len(X))
    for i in numba.prange(len(X)):
        counts[i] = predict(state, X[i]).labels.sum()
    return counts


@pytest.mark.parametrize("name", ["pbc", "expected_f"])
def test_kernels_from_a_users_function(name):
    model, expected = clone(MODELS[name]).partial_fit(X[:0], Y[:0]), clone(MODELS[name])
    assert_array_equal(
        learn_each(model.state_, np.asfortranarray(X), 2 * Y - 1), expected.predict_then_learn(X, Y)
    )
    assert_array_equal(model.decision_function(X), expected.decision_function(X))
    assert_array_equal(count_labels(model.state_, X), expected.predict(X).sum(axis=1))


def test_kernels_refuse_bad_rows_and_keep_the_state():
    model = CSDPP(random_state=0).fit(X, Y)
    before, x, y = pickle.dumps(model), X[0], Y[0]
    for bad_x, bad_y in [
        (x[1:], y),
        (x * np.nan, y),
        (x * 1e9, y),
        (x, y[1:]),
        (x, y + 2),
        (x, np.arange(11) % 3 - 1),
    ]:
        assert learn(model.state_, bad_x, bad_y).status == -1
    assert [predict(model.state_, bad).status for bad in (x[1:], x * np.inf, x)] == [-1, -1, 0]
    assert pickle.dumps(model) == before


@each_released_model
def test_files_of_earlier_releases_open_and_go_on(name):
    """Each was saved after 37 rows, in the middle of a block."""
    model = nbopt.load(Path(__file__).parents[1] / "core" / "stored" / f"csdpp-{name}.nbopt")
    assert_allclose(model.decision_function(X[:5]), model.scores_when_saved_, atol=1e-12)
    assert_allclose(
        model.partial_fit(X[37:50], Y[37:50]).decision_function(X[:5]), model.scores_later_, atol=1e-9
    )


def test_score_refuses_labels_in_another_order():
    frame = pd.DataFrame(Y).add_prefix("tag")
    model = OnlineBinaryRelevance().fit(X, frame)
    assert model.score(X, frame) == model.score(X, Y)
    with pytest.raises(ValueError, match="y must have the columns"):
        model.score(X, frame[frame.columns[::-1]])


def test_published_is_capped_msg():
    X, Y = stream(60, 7, 11)
    published, msg, incremental = (
        CSDPP(pca=pca, random_state=0).fit(X, Y).coef_ for pca in ("published", "msg", "incremental")
    )
    assert_array_equal(published, msg)
    assert not np.allclose(published, incremental)
