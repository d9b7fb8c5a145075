import numba
import numpy as np
from numpy.testing import assert_allclose

from nbopt._numeric.exp import exp, log


@numba.njit(fastmath={"reassoc", "contract"})
def both(x):
    out = np.empty((2, len(x)))
    for j in range(len(x)):
        out[0, j], out[1, j] = exp(x[j]), log(abs(x[j]))
    return out


def test_exp_and_log_are_right_to_rounding():
    x = np.r_[
        np.linspace(-708, 709, 100_001), np.geomspace(1e-300, 700, 10_001), -np.inf, np.inf, np.nan, 0, 1
    ]
    with np.errstate(divide="ignore"):
        assert_allclose(both(x), [np.exp(x), np.log(np.abs(x))], rtol=1e-15)
    assert both(np.array([-800.0, -1e300, 1e300]))[0].tolist() == [0, 0, np.inf]
