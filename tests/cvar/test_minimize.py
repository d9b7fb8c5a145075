from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nbopt
from nbopt.cvar import CVaRClassifier, CVaRRegressor, minimize
from tests.cvar import tables
from tests.reference import cvar as reference

SQUARED, ABSOLUTE, LOGISTIC, WAVE = range(4)


@nbopt.objective
class Line(NamedTuple):
    """Several losses in one class, so that the tests compile it once."""

    X: np.ndarray
    y: np.ndarray
    kind: int

    def size(self):
        return len(self.y)

    def value_and_slope(self, w, i):
        z = 0.0
        for j in range(len(w)):
            z += self.X[i, j] * w[j]
        r = z - self.y[i]
        if self.kind == LOGISTIC:
            return np.logaddexp(0, -self.y[i] * z), -self.y[i] / (1 + np.exp(self.y[i] * z))
        if self.kind == WAVE:
            return (np.sin(z) - self.y[i]) ** 2, 2 * (np.sin(z) - self.y[i]) * np.cos(z)
        return (r * r, 2 * r) if self.kind == SQUARED else (abs(r), np.sign(r))

    def loss(self, w, i):
        return self.value_and_slope(w, i)[0]

    def add_gradient(self, w, i, scale, out):
        slope = self.value_and_slope(w, i)[1]
        for j in range(len(w)):
            out[j] += scale * slope * self.X[i, j]


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


@pytest.mark.parametrize("tail", [1, 0.1, 0.01])
@pytest.mark.parametrize(("kind", "loss"), [(SQUARED, "squared"), (ABSOLUTE, "absolute")])
def test_raw_columns_need_no_tuning(kind, loss, tail):
    X, y = tables.regression(3000)
    X, y = X * [1e4, 1, 1e-3, 1] + [0, 1000, 0, 0], 1e3 * y + 1e5
    found = minimize(Line(with_ones(X), y, kind), np.zeros(5), tail, random_state=0)
    assert found.cvar == pytest.approx(reference.cvar(np.abs(with_ones(X) @ found.w - y) ** (2 - kind), tail))
    assert found.cvar < 1.01 * CVaRRegressor(tail, loss=loss).fit(X, y).objective_


def test_a_start_at_which_all_losses_tie():
    X, y = tables.classification(2, 2000)
    found = minimize(Line(with_ones(X), 2.0 * y - 1, LOGISTIC), np.zeros(5), 0.3, random_state=0)
    assert found.cvar < 1.01 * CVaRClassifier(0.3, l2=0, mean_weight=0).fit(X, y).objective_


def test_many_weights():
    X, y = tables.regression(3000, 300)
    X = (X - 1) * np.geomspace(1e-3, 1e3, 300)
    found = minimize(Line(with_ones(X), y, SQUARED), np.zeros(301), 0.3, random_state=0)
    assert found.cvar < 1.02 * CVaRRegressor(0.3).fit(X, y).objective_


@pytest.mark.parametrize("solver", ["sgd", "published"])
def test_radius(solver):
    X, y = tables.regression()
    X, w0, w = X * [1, 3, 1, 0.3], np.full(4, 0.1), cp.Variable(4)
    worst = cp.sum_largest(cp.abs(X @ w - y), 60) / 60
    optimum = cp.Problem(cp.Minimize(worst), [cp.norm(w - w0) <= 0.5]).solve(cp.CLARABEL)
    found = minimize(Line(X, y, ABSOLUTE), w0, 0.2, radius=0.5, solver=solver, random_state=0)
    assert np.linalg.norm(found.w - w0) <= 0.5 + 1e-9
    assert found.cvar == pytest.approx(optimum, rel=0.01)


def test_projection():
    @nbopt.objective
    class Nonnegative(NamedTuple):
        line: Line

        def size(self):
            return self.line.size()

        def loss(self, w, i):
            return self.line.loss(w, i)

        def add_gradient(self, w, i, scale, out):
            self.line.add_gradient(w, i, scale, out)

        def project(self, w):
            for j in range(len(w)):
                w[j] = max(w[j], 0.0)

    (X, y), w = tables.regression(), cp.Variable(4, nonneg=True)
    y -= 3 * X[:, 1]
    optimum = cp.Problem(cp.Minimize(cp.sum_largest(cp.abs(X @ w - y), 60) / 60)).solve(cp.CLARABEL)
    found = minimize(Nonnegative(Line(X, y, ABSOLUTE)), -np.ones(4), 0.2, random_state=0)
    assert found.w.min() == pytest.approx(0, abs=1e-3)
    assert found.w.min() >= 0
    assert found.cvar == pytest.approx(optimum, rel=0.01)


@pytest.mark.parametrize("solver", ["sgd", "published"])
def test_a_smoothed_nonconvex_loss(solver):
    generator = np.random.default_rng(0)
    X, truth = generator.standard_normal((2000, 3)), np.array([1.0, -0.5, 0.3])
    y = np.sin(X @ truth) + 0.1 * generator.standard_normal(2000)
    found = minimize(Line(X, y, WAVE), np.zeros(3), 0.2, smoothing=0.005, solver=solver, random_state=1)
    assert_allclose(found.w, truth, atol=0.05)


def test_the_published_rate_on_one_pass():
    """With standard normal columns and noise, the true CVaR is known in closed form."""
    generator = np.random.default_rng(0)
    truth = np.ones(5) / np.sqrt(5)
    for n in (1000, 100_000):
        X = generator.standard_normal((n, 5))
        loss = Line(X, X @ truth + generator.standard_normal(n), ABSOLUTE)
        found = minimize(
            loss,
            np.zeros(5),
            0.1,
            solver="published",
            step_size=0.2 / np.sqrt(6 * n),
            max_epochs=1,
            random_state=0,
        )
        assert np.sqrt(1 + np.sum((found.w - truth) ** 2)) - 1 < 2 / np.sqrt(n)


def test_the_kernel_finds_the_optimum_or_says_why_not():
    (X, y), w0 = tables.regression(1000), np.zeros(4)

    def kernel(y, tail, n_epochs=200):
        return nbopt.kernels.cvar.minimize(Line(X, y, ABSOLUTE), w0, tail, n_epochs, 1)

    for tail in (0.5, 0.1):
        optimum = CVaRRegressor(tail, loss="absolute", fit_intercept=False).fit(X, y).objective_
        assert kernel(y, tail)[1:] == (pytest.approx(optimum, rel=0.01), 0)
    assert not w0.any()
    assert [kernel(y, 0.1, 1).status, kernel(y, 2.0).status, kernel(y * np.nan, 0.5).status] == [1, -1, -2]


def test_losses_that_cannot_be_used_are_named():
    X, y = tables.regression()
    with pytest.raises(ValueError, match=r"Line\.loss failed"):
        minimize(Line(X, y, SQUARED), np.zeros(5), 0.1)
    with pytest.raises(ValueError, match=r"Line\.loss failed"):
        minimize(Line(X[:-1], y, SQUARED), np.zeros(4), 0.1)
    with pytest.raises(ValueError, match=r"loss\.y contains NaN"):
        minimize(Line(X, y * np.nan, SQUARED), np.zeros(4), 0.1)
    with pytest.raises(ValueError, match="not finite at w0: row 0"):
        minimize(Line(X, y * 1e200, SQUARED), np.zeros(4), 0.1)
    with pytest.raises(ValueError, match="lower step_size"):
        minimize(Line(X, y, SQUARED), np.zeros(4), 1, solver="published", step_size=1e200)
