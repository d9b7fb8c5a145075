"""The L1 penalty, the quantile loss, tables that are too wide to whiten, and the kernel for regression."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, QuantileRegressor

from nbopt.cvar import CVaRClassifier, CVaRMLPRegressor, CVaRRegressor, cvar_scorer
from nbopt.kernels.cvar import regress
from tests.cvar import tables
from tests.cvar.test_linear import EXACT, LOSSES, assert_certified, problem
from tests.reference import cvar as reference

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize(
    ("loss", "n_classes"), [*((loss, 2) for loss in LOSSES), ("logistic", 3), ("hinge", 3)]
)
def test_l1_gives_the_optimum_with_exact_zeros(loss, n_classes, l2):
    model, X, y = problem(loss, n_classes, tail=0.4, l1=0.02, l2=l2, mean_weight=0.7)
    X = np.column_stack([X, 0.02 * np.random.default_rng(1).standard_normal((len(y), 3)), 0 * y])
    optimum = reference.linear_optimum(model, X, y)
    for solver in EXACT if n_classes == 2 else ["auto"]:
        assert_certified(model.set_params(solver=solver).fit(X, y), optimum, 1e-6)
        assert model.objective_ == pytest.approx(reference.objective(model, X, y))
        assert not model.coef_[..., -4:].any()


@pytest.mark.parametrize("solver", EXACT)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_l1_on_more_columns_than_rows_is_the_lasso_at_a_tail_of_1(form, solver):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((80, 700)) * generator.uniform(0.5, 2, 700)
    y = X[:, :5].sum(axis=1) + generator.standard_normal(80)
    lasso = ElasticNet(0.2, l1_ratio=1, tol=1e-12, max_iter=10_000).fit(X, y)
    model = CVaRRegressor(1, l1=0.4, solver=solver).fit(form(X), y)
    assert_allclose(model.coef_, lasso.coef_, atol=1e-4)
    assert_array_equal(model.coef_ != 0, lasso.coef_ != 0)


def test_l1_is_refused_where_it_would_give_no_zeros():
    X, y = tables.regression()
    for fit in (
        lambda: CVaRRegressor(l1=1, solver="sgd").fit(X, y),
        lambda: CVaRRegressor(l1=1).partial_fit(X, y),
    ):
        with pytest.raises(ValueError, match="l1 needs"):
            fit()
    with pytest.raises((TypeError, ValueError), match="l1"):
        CVaRRegressor(l1=1).fit(da.from_array(X), y)


@pytest.mark.parametrize("quantile", [0.1, 0.8])
def test_the_quantile_loss(quantile):
    X, y = tables.regression(305)
    options = {"loss": "quantile", "quantile": quantile}
    plain = QuantileRegressor(quantile=quantile, alpha=0).fit(X, y)
    assert_allclose(CVaRRegressor(1, **options).fit(X, y).predict(X), plain.predict(X), atol=1e-5)
    model = CVaRRegressor(0.2, **options).fit(X, y)
    assert cvar_scorer(0.2, **options)(model, X, y) == pytest.approx(-model.objective_)
    chunked = CVaRRegressor(0.2, **options).fit(da.from_array(np.tile(X, (100, 1)), 10_000), np.tile(y, 100))
    assert chunked.objective_ == pytest.approx(model.objective_, rel=1e-6)
    network = CVaRMLPRegressor(1, hidden_layer_sizes=4, random_state=0, **options).fit(X, y)
    assert np.mean(y < network.predict(X)) == pytest.approx(quantile, abs=0.07)


@pytest.mark.parametrize("correlation", [0, 0.9999])
def test_a_wide_table_is_solved_without_whitening(correlation):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((1000, 300)) * np.sqrt(1 - correlation) + generator.standard_normal(
        (1000, 1)
    )
    y = X[:, 0] + generator.standard_t(5, 1000)
    model = CVaRRegressor(0.3, l2=1e-3).fit(X, y)
    assert model.solver_ == "smooth"
    assert_certified(model, CVaRRegressor(0.3, l2=1e-3, solver="exact").fit(X, y).objective_, 1e-6)


@pytest.mark.parametrize(("tail", "l2"), [(1.0, 0.1), (0.3, 0.0), (0.02, 1e-3), (1e-9, 0.0)])
def test_the_kernel_is_the_exact_solver(tail, l2):
    X, y = tables.regression(3000)
    X = np.column_stack([X * [1e4, 1, 1e-4, 1] + 100, X[:, 1], np.ones(len(y))])
    X[::500, 3] += 8
    fit, model = regress(X, y, tail, l2), CVaRRegressor(tail, l2=l2).fit(X, y)
    assert_certified(model, fit.objective, 1e-6)
    assert fit.objective - fit.gap <= model.objective_ * (1 + 1e-9)
    assert fit.status == 0
    losses = (X @ fit.coef + fit.intercept - y) ** 2
    assert reference.cvar(losses, tail) + l2 / 2 * fit.coef @ fit.coef == pytest.approx(fit.objective)
    assert regress(X, 3 + X[:, 1], 0.1, 0.0).status == regress(X[:3], y[:3], 0.5, 0.0).status == 0
    assert (regress(X, y[1:], 0.1, 0.0).status, regress(X, y * np.nan, 0.1, 0.0).status) == (-1, -2)


def test_many_classes_fit_alike_from_dense_and_sparse_rows():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((700, 4)) + 3
    y = (X @ generator.standard_normal((4, 7)) / 4 + generator.gumbel(size=(700, 7))).argmax(axis=1)
    dense, csr = (CVaRClassifier(0.5, mean_weight=0.8).fit(each, y) for each in (X, sparse.csr_array(X)))
    assert dense.objective_ == pytest.approx(reference.objective(dense, X, y))
    assert dense.objective_ == pytest.approx(csr.objective_, rel=1e-6)
