import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nbopt import InfeasibleError
from nbopt._impl.invariance import programs
from nbopt.invariance import largest_box
from nbopt.kernels import invariance as kernels
from tests.reference.invariance import highs, random_program


def assert_optimal(box, A, b, upper):
    """Feasibility and the dual bound prove it."""
    assert box.converged
    assert (box.x >= 0).all()
    assert (box.x <= upper).all()
    assert (A @ box.x - b <= 1e-9 * (np.abs(A) @ upper)).all()
    assert (box.multipliers >= 0).all()
    assert_allclose(box.prices, box.multipliers @ A * upper, atol=1e-12 * upper.max())
    bound = b @ box.multipliers + np.maximum(upper - box.prices, 0).sum()
    assert box.value == pytest.approx(bound, rel=1e-9, abs=1e-10 * upper.max())
    assert box.gap <= 1e-9 * upper.sum()


def test_status_and_value_are_those_of_highs_on_600_programs():
    n_infeasible = 0
    for seed in range(600):
        A, b, upper = random_program(seed)
        if (x := highs(A, b, upper)) is None:
            with pytest.raises(InfeasibleError) as caught:
                largest_box(A, b, upper)
            rows = list(caught.value.witness)
            assert highs(A[rows], b[rows], upper) is None
            n_infeasible += 1
        else:
            box = largest_box(A, b, upper)
            assert box.value == pytest.approx(x.sum(), abs=1e-7)
            assert_optimal(box, A, b, upper)
    assert 50 < n_infeasible < 150


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_rows_and_the_box_may_have_any_scale(scale):
    for seed in range(3, 200, 6):
        A, b, upper = random_program(seed)
        factors = 10.0 ** np.random.default_rng(seed).uniform(-100, 100, len(b))
        found = largest_box(A * factors[:, None], b * factors * scale, upper * scale)
        assert found.value / scale == pytest.approx(largest_box(A, b, upper).value, abs=1e-9)


def test_columns_and_bounds_of_very_different_sizes():
    for seed in range(3, 300, 6):
        (A, b, upper), generator = random_program(seed), np.random.default_rng(seed)
        A *= 10.0 ** generator.uniform(-4, 4, len(upper))
        upper *= 10.0 ** generator.uniform(-4, 4, len(upper))
        assert_optimal(largest_box(A, b, upper), A, b, upper)


def test_bounds_far_beyond_the_solution():
    for seed in range(3, 100, 6):
        A, b, upper = random_program(seed)
        expected = highs(A, b, upper + np.inf).sum()
        assert largest_box(A, b, 1e30).value == pytest.approx(expected, abs=1e-7)


def test_one_row_is_a_fractional_knapsack():
    weights = np.random.default_rng(0).permutation(np.arange(1.0, 101))
    box = largest_box([weights], [55 + 11 / 4], 1)
    assert_allclose(box.x, (weights <= 10) + (weights == 11) / 4)
    assert_allclose(box.prices, weights / 11)
    assert box.n_iter == 1


def test_without_a_binding_row_the_box_is_whole():
    for A, b in [(np.empty((0, 2)), []), ([[1, 1]], [5]), ([[0, 0]], [0])]:
        box = largest_box(A, b, [2, 3])
        assert_array_equal(box.x, [2, 3])
        assert not box.prices.any()


def test_many_binding_rows_and_pauses(monkeypatch):
    generator = np.random.default_rng(0)
    A, b, upper = generator.standard_normal((150, 120)), generator.random(150), np.ones(120)
    whole = largest_box(A, b, upper)
    assert np.count_nonzero(whole.multipliers) > 50
    assert_optimal(whole, A, b, upper)
    monkeypatch.setattr(programs, "_WORK_PER_SLICE", 0.0)
    assert_optimal(largest_box(A, b, upper), A, b, upper)


def test_a_large_degenerate_program():
    generator = np.random.default_rng(0)
    A, upper = 1.0 * (generator.random((120, 200)) < 0.05), np.ones(200)
    assert_optimal(largest_box(A, np.ones(120), upper), A, np.ones(120), upper)


def test_labels_are_matched():
    A = pd.DataFrame([[1, 2], [0, 1]], ["r", "s"], ["u", "v"])
    box = largest_box(A, {"s": 9, "r": 2}, pd.Series({"v": 5, "u": 1}))
    assert box.x.to_dict() == {"u": 1, "v": 0.5}
    assert box.multipliers.to_dict() == {"r": 0.5, "s": 0}


def test_what_cannot_be_a_box_is_refused():
    with pytest.raises(ValueError, match="upper must not be negative"):
        largest_box([[1, 1]], [1], [1, -1])
    with pytest.raises(ValueError, match="too large"):
        largest_box([[1e200]], [1], 1e200)


@numba.njit(parallel=True)
def values_and_statuses(A, sides, upper):
    found = np.empty((len(sides), 3))
    for k in numba.prange(len(sides)):
        box = kernels.largest_box(A, sides[k], upper)
        found[k, 0], found[k, 1], found[k, 2] = box.value, box.prices[0], box.status
    return found


def test_the_kernel_in_a_users_loop():
    A, b, upper = random_program(3)
    A = np.asfortranarray(A, np.float32)
    found, expected = (
        values_and_statuses(A, np.array([b, -1 - b, b * np.nan]), upper),
        largest_box(A, b, upper),
    )
    assert_allclose(found[0], [expected.value, expected.prices[0], 0])
    assert_array_equal(found[1:, ::2], [[np.nan, -3], [np.nan, -2]])
    assert values_and_statuses(A, np.array([b]), -upper)[0, 2] == -1
    assert values_and_statuses(A, np.array([b]), upper[1:])[0, 2] == -1
