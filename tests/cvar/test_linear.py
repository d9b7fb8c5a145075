import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge

from asv_benches._data import data_path, sp500_returns, table
from nbopt.cvar import CVaRClassifier, CVaRRegressor, min_cvar_portfolio, path
from tests.cvar import tables
from tests.reference import cvar as reference

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
EXACT = ["exact", "smooth"]
LOSSES = ["squared", "absolute", "huber", "quantile", "logistic", "hinge"]


def problem(loss, n_classes=2, n_rows=300, seed=0, **options):
    if loss in ("logistic", "hinge"):
        return CVaRClassifier(loss=loss, **options), *tables.classification(n_classes, n_rows, seed=seed)
    return CVaRRegressor(loss=loss, quantile=0.8, **options), *tables.regression(n_rows, seed=seed)


def assert_certified(model, optimum, within):
    assert model.objective_ <= optimum * (1 + within)
    assert model.objective_ - model.gap_ <= optimum * (1 + 1e-7)


@pytest.mark.filterwarnings("ignore:The classifier collapsed")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loss", LOSSES)
def test_every_solver_against_cvxpy(loss, seed):
    generator = np.random.default_rng(seed)
    n_classes = 3 if seed % 4 == 3 else 2
    model, X, y = problem(
        loss,
        n_classes,
        seed=seed,
        tail=[0.3, 0.02, 1, 0.7, 0.001, 0.999, 0.1, 0.25][seed],
        mean_weight=[0, 0.3, 0, 0, 0, 0, 1, 0.5][seed],
        l2=[0, 0.1, 1e-3][seed % 3],
        fit_intercept=seed != 5,
        random_state=seed,
    )
    weights = generator.exponential(size=len(y)) * (generator.random(len(y)) < 0.9) if seed % 2 else None
    optimum = reference.linear_optimum(model, X, y, weights)
    for solver, within in {"exact": 1e-6, "smooth": 1e-6, "sgd": 0.02, "published": np.inf}.items():
        if solver == "exact" and n_classes > 2 and loss == "logistic":
            continue
        with warnings.catch_warnings():
            if solver not in EXACT:
                warnings.simplefilter("ignore")
            model.set_params(solver=solver).fit(X, y, weights)
        assert model.objective_ == pytest.approx(reference.objective(model, X, y, weights), rel=1e-9)
        assert_certified(model, optimum, within)


def test_the_reference_optima():
    for row in pd.read_csv(data_path("tabular/reference_cvar.csv")).itertuples():
        if row.data == "sp500":
            found = min_cvar_portfolio(sp500_returns(), row.tail_fraction)
            assert found.cvar == pytest.approx(row.optimum, rel=1e-6)
            assert found.cvar - found.gap <= row.optimum * (1 + 1e-8)
        elif row.data == "spambase":
            model = CVaRClassifier(row.tail_fraction, loss=row.loss, l2=row.l2, mean_weight=0)
            with warnings.catch_warnings(record=True, action="always") as caught:
                assert_certified(model.fit(*table(row.data)), row.optimum, 1e-6)
            assert len(caught) == (row.tail_fraction <= 0.1)
        else:
            model = CVaRRegressor(
                row.tail_fraction, loss=row.loss, huber_threshold=np.nan_to_num(row.huber_h, nan=1)
            )
            X, y = table(row.data)
            assert_certified(model.fit(X, y), row.optimum, 1e-6)
            assert_certified(model.set_params(solver="sgd", random_state=0).fit(X, y), row.optimum, 0.01)


@pytest.mark.parametrize(("tail", "optimum"), [(0.5, 0.07316), (0.1, 0.12847)])
def test_multinomial_digits(tail, optimum):
    model = CVaRClassifier(tail, l2=0.01, mean_weight=0).fit(*load_digits(return_X_y=True))
    assert optimum * (1 - 3e-4) < model.objective_ < optimum + 5e-6  # the references are that accurate
    assert model.gap_ < 1e-7


@pytest.mark.parametrize("loss", LOSSES)
def test_a_working_set_reaches_the_optimum_of_all_rows(loss):
    model, X, y = problem(loss, n_rows=30_000, tail=0.01 if loss in LOSSES[:4] else 0.3, mean_weight=0)
    X[::3000, -1] += 8  # a few rows that the first working set knows nothing of
    exact, smooth = (model.set_params(solver=solver).fit(X, y).objective_ for solver in EXACT)
    assert exact == pytest.approx(smooth, rel=2e-7)


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("loss", LOSSES)
def test_integer_weights_equal_repeated_rows(loss, solver):
    model, X, y = problem(loss, solver=solver, l2=0.01)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted, coef = model.fit(X, y, counts).objective_, model.coef_
    model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert model.objective_ == pytest.approx(weighted, rel=1e-7)
    assert_allclose(model.coef_, coef, atol=1e-4)


@pytest.mark.parametrize("solver", [*EXACT, "sgd"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_shifts_and_scales_change_a_fit_only_as_they_must(loss, solver):
    # A tail of a whole number of rows can leave the absolute loss flat along the intercept.
    model, X, y = problem(loss, n_rows=305, solver=solver, random_state=0)
    expected, coef, objective = model.fit(X, y).predict(X), model.coef_, model.objective_
    close = 0.02 if solver == "sgd" else 1e-5
    for scales, shifts, y_scale, y_shift in [
        ([1e6, 1, 1e-6, 1], [0, 1e6, 0, 0], 1, 0),
        (1, 0, 1e6, 0),
        (1, 0, 1, 1e6),
        ([1e200, 1e-200, 1, 1], 0, 1e-6, 0),
    ]:
        moved = X * scales + shifts
        model.fit(moved, y * y_scale + y_shift)
        assert_allclose((model.predict(moved) - y_shift) / y_scale, expected, atol=close)
        assert_allclose(model.coef_ * scales / y_scale, coef, atol=close)
        assert model.objective_ == pytest.approx(
            objective * y_scale ** (1 + (loss == "squared")), rel=close / 10
        )


@pytest.mark.parametrize("solver", [*EXACT, "sgd"])
def test_constant_and_repeated_columns(solver):
    model, X, y = problem("squared", solver=solver, random_state=0)
    padded = np.column_stack([X, X[:, 0], np.full(len(y), 0.1), 0 * y, X[:, 1] + X[:, 2] + 1e6])
    close = 1e-2 if solver == "sgd" else 1e-6
    assert model.fit(X, y).objective_ == pytest.approx(model.fit(padded, y).objective_, rel=close)
    assert model.coef_[0] == pytest.approx(model.coef_[4])
    assert_allclose(model.coef_[5:7], 0)
    padded[:, 4] *= 3  # a penalty prefers the larger copy
    padded[:, 7] -= 1e6
    assert_certified(
        model.set_params(l2=1.0).fit(padded, y), reference.linear_optimum(model, padded, y), close
    )


@pytest.mark.parametrize("solver", EXACT)
def test_nearly_collinear_columns_are_kept(solver):
    X, y = tables.regression()
    squeezed = X.copy()
    squeezed[:, 1] = X[:, 0] + 1e-8 * X[:, 1]
    model = CVaRRegressor(solver=solver, tol=1e-6)
    assert model.fit(squeezed, y).objective_ == pytest.approx(model.fit(X, y).objective_, rel=2e-6)


@pytest.mark.parametrize("n_columns", [60, 400])
@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_more_columns_than_rows(loss, solver, n_columns):
    X, y = tables.regression(30, n_columns)
    model = CVaRRegressor(0.2, loss=loss, solver=solver).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert_certified(model.set_params(l2=1.0).fit(X, y), reference.linear_optimum(model, X, y), 1e-6)


@pytest.mark.parametrize("solver", [*EXACT, "sgd", "published"])
@pytest.mark.parametrize("loss", LOSSES[:4])
def test_tables_with_nothing_to_learn(loss, solver):
    X, y = tables.regression(40)
    model = CVaRRegressor(loss=loss, solver=solver, random_state=0, tol=None if solver in EXACT else 1)
    assert_allclose(model.fit(X, 0 * y + 3).predict(X), 3, atol=1e-4)
    assert_allclose(model.fit(X, X[:, 0]).predict(X), X[:, 0], atol=1e-4)
    assert_allclose(model.fit(X[:1], y[:1]).predict(X), y[0], atol=1e-4)
    assert_array_equal(model.fit(0 * X, y).coef_, 0)


def test_a_tail_of_one_is_ridge_regression():
    X, y = tables.regression()
    ridge = Ridge(alpha=0.3 * len(y) / 2).fit(X, y)
    assert_allclose(CVaRRegressor(1, l2=0.3).fit(X, y).coef_, ridge.coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "n_classes", "l2"),
    [
        ("squared", 0, 0),
        ("absolute", 0, 1e-3),
        ("logistic", 2, 1e-3),
        ("hinge", 2, 1e-3),
        ("logistic", 3, 1e-3),
    ],
)
def test_wide_sparse_tables(loss, n_classes, l2):
    generator = np.random.default_rng(0)
    X = sparse.random_array((12_000, 500), density=0.02, format="csr", rng=generator)
    y = X @ generator.standard_normal(500) + 0.3 * generator.standard_t(5, 12_000) + 2
    model = (CVaRClassifier if n_classes else CVaRRegressor)(0.3, loss=loss, l2=l2, random_state=0)
    y = np.digitize(y, [2, 3][: n_classes - 1]) if n_classes else y
    optimum = model.fit(X.toarray(), y).objective_
    assert_certified(model.fit(X, y), optimum, 1e-6)
    assert model.objective_ == pytest.approx(reference.objective(model, X, y))
    assert_certified(model.set_params(solver="sgd").fit(X, y), optimum, 0.01)


def test_a_table_that_could_never_be_dense():
    X = sparse.random_array((2000, 10**6), density=5e-6, format="csr", rng=0)
    y = np.arange(2000) % 2
    assert CVaRClassifier(l2=1e-5).fit(X, y).score(X, y) > 0.99
    with pytest.raises(ValueError, match="solver='exact'"):
        CVaRClassifier(solver="exact").fit(sparse.vstack([X] * 3), np.tile(y, 3))


@pytest.mark.parametrize("solver", [*EXACT, "sgd"])
@pytest.mark.parametrize(("loss", "constant"), [("logistic", np.log(2)), ("hinge", 1)])
def test_a_collapsed_classifier_says_what_to_change(loss, constant, solver):
    model, X, y = problem(loss, tail=0.02, mean_weight=0, solver=solver, random_state=0)
    with pytest.warns(UserWarning, match="zero model.*mean_weight or tail"):
        model.fit(X, y)
    assert not model.coef_.any()
    assert model.objective_ == pytest.approx(constant)


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_separable_classes_without_a_penalty(loss, solver):
    model, X, y = problem(loss, solver=solver, l2=0)
    X[:, 0] -= 20 * y
    assert model.fit(X, y).score(X, y) == 1
    assert model.objective_ < 1e-8


def test_class_weights_and_labels():
    X, y = tables.classification(3)
    X, y = X[20:], np.array(["b", "a", "b"])[y[20:]]
    for class_weight, weights in [
        ({"a": 3}, 1 + 2 * (y == "a")),
        ("balanced", 1 / np.sum(y == y[:, None], 0)),
    ]:
        model = CVaRClassifier(class_weight=class_weight).fit(X, y)
        assert_allclose(model.coef_, CVaRClassifier().fit(X, y, weights).coef_, atol=1e-6)
    assert_array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])
    assert not hasattr(CVaRClassifier(loss="hinge"), "predict_proba")


def test_max_epochs_is_the_number_of_passes():
    X, y = tables.regression(4000)
    for solver in ("sgd", "published"):
        assert CVaRRegressor(solver=solver, max_epochs=7, tol=1, random_state=0).fit(X, y).n_iter_ == 7


@pytest.mark.parametrize(("loss", "n_classes"), [("absolute", 0), ("logistic", 3)])
def test_a_path_holds_the_separate_fits(loss, n_classes):
    model, X, y = problem(loss, n_classes)
    fits = path(model, pd.DataFrame(X, columns=list("abcd")), y, tails=[0.2, 0.9, 0.5], l2s=[0.1, 0.01])
    assert not hasattr(model, "coef_")
    assert fits.coef.dims == ("tail", "l2", *["class"] * bool(n_classes), "feature")
    assert list(fits.feature) == list("abcd")
    model.set_params(tail=0.9, l2=0.01).fit(X, y)
    chosen = fits.sel(tail=0.9, l2=0.01)
    assert_array_equal(chosen.coef, model.coef_)
    assert_array_equal(chosen.intercept, model.intercept_)
    assert chosen.objective == model.objective_


@pytest.mark.parametrize("column", [["a", "b", "c"], pd.date_range("2020", periods=3)])
def test_a_column_that_holds_no_numbers_is_named(column):
    with pytest.raises((TypeError, ValueError), match=r"X must hold numbers.*\['when'\]"):
        CVaRRegressor().fit(pd.DataFrame({"size": [1.0, 2, 3], "when": column}), [1, 2, 3])
