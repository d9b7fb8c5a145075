import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import Lasso

from nbopt._numeric.lbfgs import StoppingCriteria, minimize

generator = np.random.default_rng(0)
A, b = generator.standard_normal((40, 12)), generator.standard_normal(40)
TIGHT = StoppingCriteria(tol=0, gradient_tol=1e-9)


def squares(x, gradient):
    gradient[:] = A.T @ (A @ x - b)
    return ((A @ x - b) ** 2).sum() / 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"diagonal": np.linspace(1, 5, 12)}, np.linalg.lstsq(A, b)[0]),
        ({"l1": 4.0}, Lasso(0.1, fit_intercept=False, tol=1e-14).fit(A, b).coef_),
        ({"n_nonnegative": 12}, optimize.nnls(A, b)[0]),
    ],
)
def test_least_squares(options, expected):
    found = minimize(squares, np.zeros(12), TIGHT, **options)
    assert found.converged
    assert_allclose(found.x, expected, atol=1e-7)
    assert ((found.x == 0) == (expected == 0)).all()


def test_a_curved_valley_with_a_wall():
    def valley(x, gradient):
        gradient[:] = optimize.rosen_der(x)
        return optimize.rosen(x) if np.abs(x).max() < 1.5 else np.nan

    assert_allclose(minimize(valley, np.array([-1.2, 1]), TIGHT).x, 1, atol=1e-6)
    assert not minimize(valley, np.array([-1.2, 1]), StoppingCriteria(max_iter=3)).converged
