"""The objectives for choosing data, and their mixtures."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from nbopt import curvature, objectives
from nbopt.kernels.curvature import greedy
from nbopt.objectives import from_function, mixture, value
from tests.reference import submodular as plain
from tests.submodular.instances import Sqrt, draw

TABLE = np.random.default_rng(0).random((9, 9)) * (np.random.default_rng(1).random((9, 9)) < 0.6)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_dense_and_sparse_rows_give_the_formula(convert):
    caps, given, x = np.linspace(0, 1, 9), np.full(9, 0.3), np.array([1, 0, 2, 0, 1, 1, 0, 0, 3])
    best, matrix = TABLE[x > 0].max(axis=0), convert(TABLE)
    for objective, expected in [
        (objectives.facility_location(matrix, caps=caps), np.minimum(best, caps).sum()),
        (objectives.facility_location(matrix, given=given), (best - given).clip(0).sum()),
        (
            objectives.facility_location(matrix, caps=caps, given=given),
            (np.minimum(best, caps) - given).clip(0).sum(),
        ),
        (objectives.facility_location(matrix, given=given + 1), 0),
        (objectives.graph_cut(matrix, redundancy=0.8), plain.graph_cut(TABLE, 0.8)(x)),
        (objectives.saturated_coverage(matrix, cap=0.7), plain.saturated_coverage(TABLE, 0.7)(x)),
        (
            objectives.probabilistic_coverage(matrix, weights=caps),
            plain.probabilistic_coverage(TABLE, caps)(x),
        ),
        (objectives.log_determinant(matrix @ matrix.T), plain.log_determinant(TABLE @ TABLE.T, 1)(x)),
    ]:
        assert value(objective, x) == pytest.approx(expected)
    assert (matrix != convert(TABLE)).sum() == 0


def test_a_graph_cut_is_monotone_only_while_it_is():
    for redundancy, guarantee in ((0.5, 1 - 1 / np.e), (0.6, None)):
        cut = objectives.graph_cut(TABLE + TABLE.T, redundancy=redundancy)
        assert curvature.maximize(cut, 3).guarantee == guarantee


def test_a_log_determinant_keeps_its_digits_through_swaps_under_a_small_ridge():
    kernel = rbf_kernel(np.random.default_rng(0).random((200, 2)), gamma=3)
    objective, f = objectives.log_determinant(kernel, ridge=1e-9), plain.log_determinant(kernel, 1e-9)
    found = curvature.maximize(objective, 50)
    assert found.value == pytest.approx(f(plain.indicator(found.selected, 200)), rel=1e-6)
    assert found.value > curvature.maximize(objective, 50, method="greedy").value


@pytest.mark.parametrize(
    ("build", "matrix", "message"),
    [
        (objectives.log_determinant, [[0, 1], [1, 0]], "positive semidefinite"),
        (objectives.log_determinant, [[2, 1], [0, 2]], "symmetric"),
        (objectives.log_determinant, [[1e20]], "ridge is lost"),
        (objectives.probabilistic_coverage, [[0.5, 2]], "at most 1; got 2"),
        (objectives.graph_cut, [[1, 2]], "square"),
        (objectives.saturated_coverage, [[1, -2]], "negative"),
    ],
)
def test_a_matrix_of_the_wrong_kind_is_refused(build, matrix, message):
    with pytest.raises(ValueError, match=message):
        build(matrix)


@pytest.mark.parametrize("density", [1, 0.3, 0.08])
def test_features_take_less_memory_than_their_float32_input(density):
    generator = np.random.default_rng(0)
    X = (generator.random((4000, 100)) * (generator.random((4000, 100)) < density)).astype(np.float32)
    rows = sparse.csr_array(X)
    objectives.feature_based(X[:2])
    for given, size in ((X, X.nbytes), (rows, rows.data.nbytes + rows.indices.nbytes)):
        tracemalloc.start()
        objective = objectives.feature_based(given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size
        assert value(objective, np.arange(4000) < 9) == pytest.approx(
            np.sqrt(X[:9].sum(axis=0, dtype=float)).sum()
        )


@pytest.mark.parametrize("f", [objectives.coverage(np.eye(2)), Sqrt(np.ones(2)), from_function(np.sum, 2)])
def test_arithmetic_points_to_mixture(f):
    for attempt in (
        lambda: f + f,
        lambda: 2 * f,
        lambda: f * 0.5,
        lambda: np.float64(2) * f,
        lambda: sum([f, f]),
        lambda: f - f,
    ):
        with pytest.raises(TypeError, match="mixture"):
            attempt()


def test_a_mixture_of_built_in_and_own_objectives():
    (cover, g), weights = draw("coverage", 0), np.arange(1.0, 8)

    def f(x):
        return 2 * g(x) + 3 * np.sqrt(weights @ x)

    expected = plain.greedy(f, 7, 3)
    compiled = mixture([cover, Sqrt(weights)], [2, 3])
    in_python = mixture([mixture([cover], [4]), from_function(lambda x: np.sqrt(weights @ x), 7)], [0.5, 3])
    for objective in (compiled, in_python):
        found = curvature.maximize(objective, 3, method="greedy")
        assert (found.selected.tolist(), found.guarantee) == (expected, 1 - 1 / np.e)
        assert found.value == pytest.approx(f(plain.indicator(expected, 7)))
    assert greedy(compiled, 3).selected.tolist() == expected


def test_a_mixture_keeps_labels_and_refuses_parts_that_do_not_match():
    frame = pd.DataFrame(np.diag([1.0, 3, 2]), list("abc"))
    both = mixture(
        [objectives.coverage(np.eye(3)), objectives.feature_based(frame), objectives.coverage(frame)]
    )
    found = curvature.maximize(pickle.loads(pickle.dumps(both)), 2, method="greedy")
    assert list(found.gains.index) == ["b", "c"]
    assert_allclose(found.gains, 2 + np.sqrt([3, 2]))
    with pytest.raises(ValueError, match="same number of items"):
        mixture([both, objectives.coverage(np.eye(2))])
    with pytest.raises(ValueError, match="in the same order"):
        mixture([both, objectives.coverage(frame[::-1])])
    with pytest.raises(ValueError, match="do not fit together"):
        value(both._replace(first=both.first._replace(weights=np.ones(1))), [1, 1, 1])


def test_a_function_that_declares_its_properties_is_not_tested():
    calls = []
    for properties in (None, {"monotone", "submodular"}):
        calls.append([])
        f = from_function(lambda x: calls[-1].append(x) or np.sqrt(x.sum()), 20, properties=properties)
        assert curvature.maximize(f, 3, method="greedy").guarantee == 1 - 1 / np.e
    assert len(calls[1]) < len(calls[0]) / 2
