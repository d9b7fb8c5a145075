import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import nbopt
from nbopt._impl.cvar.dask import sample
from nbopt.cvar import CVaRClassifier, CVaRRegressor, cvar_scorer
from tests.cvar.tables import classification, regression
from tests.dask.inputs import of_unknown_length, uncomputable, uneven

N_ROWS = 12_000
X, y = regression(N_ROWS)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """So that the driver holds a small part of these tables, as it does of large ones."""
    monkeypatch.setattr(sample, "FEWEST_ROWS", 100)


def assert_same_optimum(found, expected):
    assert found.converged_
    assert found.objective_ == pytest.approx(expected.objective_, rel=2e-7)
    assert found.gap_ <= 1.1e-7 * found.objective_
    assert found.objective_ - found.gap_ <= expected.objective_


def check_fit(model, X, y, weights=None):
    found = clone(model).fit(uneven(X), da.from_array(y, 5000), weights)
    assert_same_optimum(found, clone(model).fit(X, y, weights))
    return found


@pytest.mark.parametrize(
    "options",
    [
        {"tail": 0.5},
        {"tail": 0.01, "l2": 0.1},
        {"tail": 1e-9},
        {"tail": 1.0, "loss": "absolute"},
        {"tail": 0.2, "loss": "absolute", "mean_weight": 0.5, "l2": 0.01},
        {"tail": 0.9, "loss": "huber", "fit_intercept": False},
    ],
    ids=str,
)
def test_regression_on_sorted_uneven_chunks(options):
    order = np.argsort(y)
    model = check_fit(CVaRRegressor(**options), X[order], y[order])
    assert model.n_iter_ <= 15
    if not model.mean_weight:
        recomputed = (
            -cvar_scorer(model.tail, loss=model.loss)(model, X, y) + model.l2 / 2 * model.coef_ @ model.coef_
        )
        assert model.objective_ == pytest.approx(recomputed, rel=1e-10)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_with_a_class_to_a_chunk(loss, n_classes):
    X, codes = classification(n_classes, N_ROWS)
    order = np.argsort(codes)[1000:]
    model = check_fit(
        CVaRClassifier(loss=loss, class_weight="balanced"), X[order], np.array(list("cba"))[codes[order]]
    )
    assert list(model.classes_) == sorted("cba"[:n_classes])


def awkward_tables():
    generator = np.random.default_rng(2)
    rare = np.column_stack([X, np.arange(N_ROWS) % 3000 == 7, np.arange(N_ROWS) == 11])
    yield pytest.param(rare, y + 30 * rare[:, 4], None, id="rare columns")
    collinear = np.column_stack([X + 1e6, 2 * X[:, 0], np.ones(N_ROWS), X[:, 1] + 1e-5 * y])
    yield pytest.param(collinear, y + generator.standard_normal(N_ROWS), None, id="collinear")
    yield pytest.param(np.round(X / 2), np.round(y / 2), None, id="ties")
    weights = np.exp(2 * generator.standard_normal(N_ROWS)) * (np.arange(N_ROWS) > 4000)
    yield pytest.param(X.astype(np.float32), y, weights, id="weights, some chunks without")


@pytest.mark.parametrize(("X", "y", "weights"), list(awkward_tables()))
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_awkward_tables(X, y, weights, loss):
    check_fit(CVaRRegressor(0.3, loss=loss), X, y, weights)


@pytest.mark.parametrize("intercept", [True, False])
def test_constant_columns_and_targets(intercept):
    check_fit(CVaRRegressor(fit_intercept=intercept), 0 * X, y, 3)
    model = CVaRRegressor(fit_intercept=intercept).fit(uneven(X), np.zeros(N_ROWS))
    assert (model.converged_, model.objective_) == (True, 0)


def test_a_collapse_is_proved_and_reported():
    with pytest.warns(UserWarning, match="collapsed"):
        model = CVaRClassifier(0.1, mean_weight=0).fit(uneven(X), np.arange(N_ROWS) % 2)
    assert model.converged_
    assert model.objective_ == pytest.approx(np.log(2))
    assert not model.coef_.any()


def test_the_driver_holds_little_of_the_tail_and_passes_are_few(monkeypatch):
    X, y = regression(100_000)
    held, reads, merge = [], [], sample.merge_samples
    monkeypatch.setattr(sample, "merge_samples", lambda *given: held.append(merge(*given)) or held[-1])
    table = da.from_array(np.column_stack([X, y]), (5000, -1))
    table = table.map_blocks(lambda block: reads.append(1) or block, meta=table._meta)
    assert_same_optimum(CVaRRegressor(0.5).fit(table[:, :-1], table[:, -1]), CVaRRegressor(0.5).fit(X, y))
    assert max(len(each.priorities) for each in held) < 5000
    assert len(reads) <= 10 * table.npartitions


@pytest.mark.parametrize("options", [{"loss": "squared"}, {"loss": "absolute", "mean_weight": 0.5}], ids=str)
def test_a_fit_that_stops_short_still_has_a_true_certificate(options):
    optimum = CVaRRegressor(**options).fit(X, y).objective_
    for max_iter in (1, 2):
        with pytest.warns(ConvergenceWarning):
            model = CVaRRegressor(max_iter=max_iter, **options).fit(uneven(X), y)
        assert 0 < model.objective_ - model.gap_ <= optimum


def test_every_kind_of_collection():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, weight=1 + np.arange(N_ROWS) % 3)
    expected = CVaRRegressor().fit(X, y, frame.weight)
    lazy = dd.from_pandas(frame, 3)
    for given in [
        (da.from_array(X, (5000, 3)), y, frame.weight),
        (xr.DataArray(X).chunk(5000), xr.DataArray(y).chunk(7000), lazy.weight),
        (of_unknown_length(X), lazy.y, uneven(frame.weight.to_numpy())),
        (lazy[list("abcd")].astype({"a": "Float64"}), lazy.y, lazy.weight),
    ]:
        assert_same_optimum(model := CVaRRegressor().fit(*given), expected)
    assert list(model.feature_names_in_) == list("abcd")
    assert_allclose(model.predict(lazy[list("abcd")]).compute(), model.predict(frame[list("abcd")]))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[list("dcba")])


def test_a_model_from_chunks_is_saved_and_goes_on(tmp_path):
    nbopt.save(model := CVaRRegressor(random_state=0).fit(uneven(X), y), tmp_path / "model")
    loaded = nbopt.load(tmp_path / "model").partial_fit(X[:500], y[:500])
    assert_allclose(loaded.coef_, model.coef_, atol=0.2)
    assert_array_equal(loaded.coef_, model.partial_fit(X[:500], y[:500]).coef_)


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("estimator", [CVaRRegressor, CVaRClassifier])
def test_a_nan_in_the_last_chunk_leaves_the_model_unchanged(estimator, name):
    given = {"X": X.copy(), "y": 1.0 * (y > np.median(y)), "sample_weight": np.ones(N_ROWS)}
    model = estimator().fit(X[:200, :2], given["y"][:200])
    before = pickle.dumps(model)
    given[name].flat[-1] = np.nan
    with pytest.raises(ValueError, match=f"In chunk 2: {name} contains NaN"):
        model.fit(**{key: da.from_array(value, 4000) for key, value in given.items()})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((uneven(X), y[1:]), "12000 and 11999"),
        ((uneven(X), None), "requires y"),
        ((uneven(y), y), "X must be a matrix"),
        ((uneven(X[:0]), y[:0]), "X has no rows"),
        ((uneven(X), y, np.zeros(N_ROWS)), "sample_weight is all zero"),
        ((uneven(X + 0j), y), "X must be real"),
        ((dd.from_pandas(pd.DataFrame({"a": ["u", "v"]}), 2), [1, 2]), "X must .* numbers"),
    ],
)
def test_bad_tables_are_refused(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CVaRRegressor().fit(*given)


def test_what_needs_memory_says_how_large_the_table_is():
    large, model = da.zeros((10**9, 4)), CVaRRegressor().fit(X[:50], y[:50])
    with pytest.raises(TypeError, match="32 GB, and solver='sgd' needs the data in memory"):
        CVaRRegressor(solver="sgd").fit(large, large[:, 0])
    with pytest.raises(TypeError, match="3 partitions at about 32 B a row"):
        cvar_scorer(0.1)(model, dd.from_pandas(pd.DataFrame(X), 3), y)


def test_predictions_are_lazy_and_checked_when_computed():
    X, codes = classification(3)
    model = CVaRClassifier().fit(X, np.array(["ant", "bee", "cat"])[codes])
    methods = [model.predict, model.decision_function, model.predict_proba]
    expected, lazy = [method(X) for method in methods], [method(uneven(X)) for method in methods]
    assert model.predict_proba(uncomputable(X)).shape == (300, 3)
    spoiled = np.vstack([X, np.full(4, np.inf)])
    later = model.predict(uneven(spoiled))
    model.fit(X, codes[::-1])
    assert_array_equal(lazy[0], expected[0])
    for found, wanted in zip(lazy[1:], expected[1:], strict=True):
        assert_allclose(found, wanted)
    with pytest.raises(ValueError, match="X contains infinity"):
        later.compute()
    with pytest.raises(ValueError, match="3 features"):
        model.predict(uncomputable(X[:, :3]))
