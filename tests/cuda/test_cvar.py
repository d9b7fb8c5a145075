import numpy as np
import pandas as pd
import pytest
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nbopt
from nbopt._compiler.cuda import geometry
from nbopt._compiler.cuda.memory import download, empty, upload
from nbopt._core.progress import silent
from nbopt._impl.cvar.cuda import table_kernels as table
from nbopt._impl.cvar.cuda import tail_kernels as tails
from nbopt._impl.cvar.cuda.dual_bound import lower_bounds
from nbopt._impl.cvar.cuda.models import DescentState, ModelGroup, Sample, order_of_visits
from nbopt._impl.cvar.cuda.sgd_state import RowSchedule
from nbopt._impl.cvar.cuda.table import DeviceRows, measure
from nbopt._impl.cvar.problem import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Problem, Risk
from nbopt._impl.cvar.row_kernels import PlainRows
from nbopt._impl.cvar.sgd import NO_AXES, NOTHING, Descent
from nbopt._impl.cvar.sgd_kernels import Preconditioner, descend, new_state, restart
from nbopt._impl.cvar.whitening import whiten
from nbopt.cvar import CVaRClassifier, CVaRRegressor, cvar, path, value_at_risk
from tests.cuda.conftest import SMALL
from tests.cvar import tables

LOSSES = [
    ("squared", 0),
    ("absolute", 0),
    ("huber", 0),
    ("quantile", 0),
    ("logistic", 2),
    ("hinge", 2),
    ("logistic", 3),
    ("hinge", 3),
]
short_runs = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def data(n_classes, n_rows, n_columns=3, dtype=np.float64):
    X, y = (
        tables.classification(n_classes, n_rows, n_columns)
        if n_classes
        else tables.regression(n_rows, n_columns)
    )
    return X.astype(dtype), y


def estimator(loss, n_classes, **options):
    model = CVaRClassifier if n_classes else CVaRRegressor
    return model(0.5, **{"loss": loss, "l2": 0.05, "random_state": 0, "device": "cuda"} | options)


def on_device(X):
    return DeviceRows(upload(X.ravel()), X.shape[1])


def twins(loss, n_classes, n_models, n_rows, n_columns, dtype):
    """The same weighted problems for the CPU and for the device."""
    X, y = data(n_classes, n_rows, n_columns, dtype)
    y = 2.0 * y - 1 if n_classes == 2 else y.astype(float)
    shares = np.random.default_rng(0).uniform(1, 3, n_rows)
    shares /= shares.sum()
    basis = whiten(X.astype(float), shares, True, True)[0]
    risk = Risk(
        (REGRESSION_LOSSES | CLASSIFICATION_LOSSES)[loss], 0.7, 1, 0, 0, n_classes if n_classes > 2 else 1
    )
    risks = [
        risk._replace(tail=0.6 / (1 + k), mean_weight=0.3 * (k % 2), l2=0.1 + k) for k in range(n_models)
    ]
    problems = [Problem.standardised(X.astype(float), y, shares, each, basis) for each in risks]
    sample = Sample(on_device(X), y - problems[0].y_centre, 1.0, upload(shares * n_rows), False, basis)
    return problems, ModelGroup(sample, problems)


def assert_descents_agree(problems, group, batch, n_visits, horizon, tolerance):
    n_rows, generator = group.sample.n_rows, np.random.default_rng(1)
    stride, first = order_of_visits(n_rows, 0)
    order, starts, expected = (first + np.arange(n_rows)) * stride % n_rows, [], []
    for problem in problems:
        theta = problem.start + 0.1 * generator.standard_normal(problem.start.shape)
        twin, state = (
            Descent(problem, 0 * theta, np.zeros((n_rows, 1)), 0, True),
            new_state(n_rows, theta.size, False, 0),
        )
        loss = twin.loss._replace(
            rows=PlainRows(problem.design.dense(order)), targets=problem.loss.targets[order]
        )
        sgd_options = twin.sgd_options._replace(
            batch=batch, horizon=horizon, weights=problem.shares[order] * n_rows
        )
        restart(state, theta.ravel(), 0.1, 0.4, 0.3)
        descend(
            loss,
            Preconditioner(np.zeros(theta.size), NO_AXES, np.ones(theta.size), NOTHING),
            sgd_options,
            state,
            n_visits,
        )
        expected.append(state)
        stats = {
            "tail": problem.tail,
            "mean_weight": problem.mean_weight,
            "tau": 0.1,
            "mean_excess": 0.4,
            "max_distance": 0.3,
        }
        stats |= {"steps": 0, "mean_square_gradient": 0, "n_gradients": 0}
        starts.append(DescentState(np.array([theta] * 3), np.eye(theta.shape[1]), problem.penalty, stats))
    ends = group.descend(starts, RowSchedule(stride, batch, batch, horizon, 1), first, n_visits, silent)
    for end, state in zip(ends, expected, strict=True):
        assert np.abs(state.point - state.start).max() > 0.01
        assert_allclose(end.thetas.reshape(3, -1), [state.start, state.point, state.mean], atol=tolerance)
        for name in ("steps", "tau", "mean_excess", "max_distance", "mean_square_gradient"):
            assert end.stats[name] == pytest.approx(state.stats[0][name], rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("resident_rows", [0, 512])
@pytest.mark.parametrize(("loss", "n_classes"), LOSSES)
def test_descent_takes_the_steps_of_the_cpu(loss, n_classes, resident_rows, dtype, use):
    use(most_resident_rows=resident_rows)
    stream = loss in ("absolute", "hinge")
    problems, group = twins(loss, n_classes, 1 + (loss != "squared"), 23, 3, dtype)
    assert_descents_agree(
        problems, group, 9, 45 - 4 * stream, 0 if stream else 5, 1e-5 if dtype is np.float32 else 1e-12
    )


@pytest.mark.parametrize("resident_rows", [0, 512])
@pytest.mark.parametrize(("loss", "n_classes", "n_models"), [("huber", 0, 1), ("logistic", 3, 3)])
def test_descent_has_no_race(loss, n_classes, n_models, resident_rows, use):
    use(SMALL, most_resident_rows=resident_rows)
    assert_descents_agree(*twins(loss, n_classes, n_models, 13, 5, np.float64), 9, 15, 0, 1e-12)


@pytest.mark.parametrize("n_columns", [1, 2, 9, 21])
def test_one_model_descends_on_a_table_of_any_width(n_columns, use):
    use(SMALL if geometry.SIMULATED else None, most_resident_rows=0)
    n_rows, n_columns = (23, n_columns) if geometry.SIMULATED else (70_001, 3 * n_columns**2)
    assert_descents_agree(*twins("huber", 0, 1, n_rows, n_columns, np.float64), n_rows, 2 * n_rows, 2, 1e-10)


@pytest.mark.parametrize("n_models", [1, 2])
def test_descent_in_the_blocks_of_a_card(n_models, use):
    use(**geometry.CARD._replace(most_resident_rows=0, most_threads=256)._asdict())
    assert_descents_agree(*twins("squared", 0, n_models, 131, 3, np.float32), 131, 131, 2, 1e-5)


@pytest.mark.parametrize("resident_rows", [0, 512])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_float32_columns_with_a_large_offset_are_computed_in_float64(n_classes, resident_rows, use):
    use(most_resident_rows=resident_rows)
    X, y = data(n_classes, 16, 2)
    X = (X + 1e5).astype(np.float32)
    with pytest.warns(UserWarning, match="max_epochs"):
        single, double = (
            estimator("logistic", 2, max_epochs=2).fit(rows, y) for rows in (X, X.astype(float))
        )
    assert_array_equal(single.coef_, double.coef_)


@pytest.mark.parametrize(("loss", "n_classes"), [("absolute", 0), ("logistic", 2), ("hinge", 3)])
def test_objectives_and_bounds_have_no_race(loss, n_classes, use):
    use(SMALL)
    problems, group = twins(loss, n_classes, 2, 19, 2, np.float64)
    thetas = [problem.start + 0.1 * np.eye(*problem.start.shape) for problem in problems]
    expected = [problem.objective_at(theta) for problem, theta in zip(problems, thetas, strict=True)]
    assert_allclose(group.evaluate(thetas).objectives, expected, rtol=1e-12)
    assert all(
        0 <= bound <= value for bound, value in zip(lower_bounds(group, thetas), expected, strict=True)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_passes_over_a_table(dtype, use):
    use(SMALL)
    generator = np.random.default_rng(0)
    X, weights = generator.standard_normal((11, 5)).astype(dtype), generator.uniform(0.5, 1.5, 11)
    X[:, 2], weights = 7, weights / weights.mean()
    covariance = np.cov(X.T.astype(float), aweights=weights, bias=True)
    moments = measure(on_device(X), upload(weights), True, True)
    assert_allclose(moments.centre, weights @ X / 11)
    assert_allclose(moments.correlation * np.outer(moments.spread, moments.spread), covariance, atol=1e-14)
    assert moments.spread[2] == 0
    rows, seen = np.column_stack([X, np.ones(11)]), on_device(X).as_they_are()
    for n_outputs in (1, 9):
        theta, out = generator.standard_normal((n_outputs, 6)), empty((n_outputs, 11))
        table.predict(seen, table.every_row(11), theta, out)
        assert_allclose(download(out), theta @ rows.T)
        some = table.Selection(upload([9, 0, 2, 0, 5]), 2, 3)
        assert_allclose(table.combine(seen, some, out), (theta @ rows.T)[:, [9, 2, 5]] @ rows[[9, 2, 5]])


@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_are_exact(weighted):
    generator = np.random.default_rng(0)
    spread = generator.standard_normal(100) * 10.0 ** generator.integers(-300, 300, 100)
    close = 1 + generator.integers(0, 9, 100) * 2.0**-52
    scores = np.array([spread, -np.abs(spread), close, np.zeros(100), np.arange(100.0), spread, close])
    shares = np.array([0.3, 0.5, 0.41, 0.2, 0.29, 1e-9, 1.0])
    weights = generator.integers(1, 5, 100) if weighted else np.ones(100)
    expected = [value_at_risk(*pair, sample_weight=weights) for pair in zip(scores, shares, strict=True)]
    assert_array_equal(tails.quantiles(upload(scores), upload(weights / weights.mean()), shares), expected)


@short_runs
@pytest.mark.parametrize(("loss", "n_classes"), LOSSES)
def test_fits_are_within_a_percent_and_certified(loss, n_classes):
    X, y = data(n_classes, 31 if geometry.SIMULATED else 100_003, 3, np.float32)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    model = estimator(loss, n_classes, **{"mean_weight": 0.5} if n_classes else {})
    optimum = clone(model).set_params(device="cpu").fit(X, y, weights).objective_
    model.set_params(max_epochs=160 if geometry.SIMULATED else None).fit(X, y, weights)
    assert optimum * (1 - 1e-6) <= model.objective_ <= 1.01 * optimum
    assert 0 < model.objective_ - model.gap_ <= optimum * (1 + 1e-9)
    assert model.gap_ < 0.01 * optimum or loss not in ("squared", "logistic")  # kinks loosen the bound
    assert model.solver_ == "sgd"


@short_runs
def test_a_path_shares_its_rows_and_repeats():
    X, y = data(0, 41 if geometry.SIMULATED else 300_007)
    frame, grid = pd.DataFrame(X, columns=list("abc")), {"tails": [0.6, 0.3], "l2s": [0, 0.5]}
    model = CVaRRegressor(max_epochs=30, random_state=0)
    fits = path(model, frame, y, device="cuda", **grid)
    assert_allclose(fits.objective, path(model, frame, y, **grid).objective, rtol=0.01)
    one = fits.sel(tail=0.3, l2=0)
    assert cvar((X @ one.coef.values + one.intercept.item() - y) ** 2, 0.3) == pytest.approx(
        one.objective.item()
    )
    assert fits.identical(path(model.set_params(device="cuda"), frame, y, **grid))


@short_runs
def test_a_stream_moves_between_devices_and_files(tmp_path):
    X, y = data(0, 900)
    optimum = CVaRRegressor(0.5).fit(X, y).objective_
    model = (
        CVaRRegressor(0.5, device="cuda", random_state=0)
        .set_params(device="cpu")
        .partial_fit(X[:150], y[:150])
    )
    model.set_params(device="cuda").partial_fit(cuda.to_device(X[150:500]), cuda.to_device(y[150:500]))
    nbopt.save(model, tmp_path / "model")
    before = model.coef_
    for other in (
        model,
        nbopt.load(tmp_path / "model"),
        nbopt.load(tmp_path / "model").set_params(device="cpu"),
    ):
        other.partial_fit(X[500:], y[500:])
        assert np.abs(other.coef_ - before).max() > 1e-3
        assert cvar((other.predict(X) - y) ** 2, 0.5) < 1.05 * optimum
    before = model.coef_
    with pytest.raises(ValueError, match="X contains NaN in column 1"):
        model.partial_fit(X[:5] * [1, np.nan, 1], y[:5])
    assert model.coef_ is before


@short_runs
def test_arrays_on_the_device_are_used_as_they_are():
    X, y = data(3, 14, 3, np.float32)
    X, weights = X.round(), np.arange(14.0)
    model = estimator("hinge", 3, max_epochs=3)
    coef, scores = model.fit(X, y, weights).coef_, model.decision_function(X)
    for given in (X, np.asfortranarray(X), X.astype(np.int16)):
        lent = cuda.to_device(given)
        assert_array_equal(model.fit(lent, cuda.to_device(y), cuda.to_device(weights)).coef_, coef)
        assert_allclose(model.decision_function(lent), scores, atol=1e-12)
        assert_array_equal(lent.copy_to_host(), given)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(cuda.to_device(X[:, :2].copy()))
    with pytest.raises(TypeError, match=r'X is on a GPU.*device="cuda"'):
        model.set_params(device="cpu").fit(lent, y)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.full((3, 2), np.inf), "X contains infinity in column 0"),
        (np.ones(3), "X must be a table"),
        (np.ones((3, 2), complex), "X must be a table of real numbers"),
        (np.ones((3, 2049)), 'at most .* 2,048 columns.*device="cpu"'),
        (np.ones((4, 2)), "inconsistent numbers of samples"),
    ],
)
def test_bad_tables_on_the_device_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        CVaRRegressor(device="cuda").fit(cuda.to_device(X), [1, 2, 3])


def test_a_collapse_is_reported():
    X = np.tile([[0.0], [1.0]], (4, 1))
    with pytest.warns(UserWarning, match="collapsed"):
        model = CVaRClassifier(0.5, mean_weight=0, max_epochs=1, device="cuda").fit(X, [0, 0, 1, 1] * 2)
    assert model.objective_ == pytest.approx(np.log(2))
