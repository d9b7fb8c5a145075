import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import precision_recall_curve

from nbopt.fmeasure import best_threshold
from tests.reference import fmeasure as reference

rows = st.tuples(
    st.booleans(), st.integers(-3, 3) | st.floats(-1e308, 1e308), st.sampled_from([0, 1, 0.1, 7])
)


@settings(max_examples=300)
@given(st.lists(rows, min_size=1, max_size=12), st.sampled_from([0, 0.01, 0.5, 1, 2, 100]), st.booleans())
def test_against_every_cut(table, beta, weighted):
    y, scores, weights = np.array(table, float).T
    weighted &= weights.any()
    weights = weights if weighted else np.ones(len(y))
    found = best_threshold(y, scores, beta=beta, sample_weight=weights if weighted else None)
    best = max(reference.f_at(cut, y, scores, weights, beta) for cut in scores)
    assert found.f == pytest.approx(best, abs=1e-14)
    assert reference.f_at(found.threshold, y, scores, weights, beta) == pytest.approx(best, abs=1e-14)


SCORES = {
    "margins": lambda z: z,
    "saturated": lambda z: expit(30 * z),
    "tied": lambda z: z.round(),
    "both zeros": lambda z: np.sign(z) * (abs(z) > 1),
    "neighbouring floats": lambda z: 1 + (100 * z).round() * 2.0**-52,
    "all scales": lambda z: np.sign(z) * 10.0 ** (150 * abs(z) - 320).clip(max=308),
    "equal": lambda z: 0 * z + 3,
}


@pytest.mark.parametrize("shape", SCORES)
def test_sorting_only_a_range_loses_nothing(shape):
    generator = np.random.default_rng(2)
    for trial in range(40):
        n, beta = int(10 ** generator.uniform(3, 4.3)), generator.choice([0, 0.1, 1, 1, 3, 1e6])
        z = generator.standard_normal(n)
        y = generator.choice([-1, 0, 1, 1, 1e3]) * z + generator.standard_normal(n) > generator.choice([0, 2])
        scores, weights = SCORES[shape](z), generator.integers(0, 4, n) if trial % 2 else np.ones(n)
        found = best_threshold(y, scores, beta=beta, sample_weight=weights if trial % 2 else None)
        levels, f = reference.every_cut(y, scores, weights, beta)
        best = np.flatnonzero(f >= f.max() * (1 - 1e-15))[-1]
        assert found.f == pytest.approx(f.max(), abs=1e-14)
        assert_array_equal(levels >= found.threshold, levels >= levels[best])
        assert found.threshold == pytest.approx(levels[best] / 2 + levels[max(best - 1, 0)] / 2, 1e-15, 0)


def test_a_million_scores():
    generator = np.random.default_rng(0)
    scores = generator.beta(0.2, 2, 10**6).round(5)
    y, weights = generator.random(10**6) < scores, generator.choice([0.1, 0.7], 10**6)
    for given_weights in (np.ones(10**6), weights):
        found = best_threshold(y, scores, sample_weight=given_weights if given_weights is weights else None)
        precision, recall, _ = precision_recall_curve(y, scores, sample_weight=given_weights)
        assert found.f == pytest.approx(
            reference.f_at(found.threshold, y, scores, given_weights, 1), abs=1e-14
        )
        assert found.f == pytest.approx(np.max(2 * precision * recall / (precision + recall)), abs=1e-10)


def test_equal_scores_are_never_split():
    found = best_threshold([1, 1, 0, 0, 0, 0, 0], [2, 1, 1, 1, 1, 1, 0])
    assert (found.threshold, found.f) == (1.5, pytest.approx(2 / 3))
    assert vars(best_threshold([1, 0, 0], [4, 4, 4])) == {"threshold": 4, "f": 0.5}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_neighbouring_floats_are_parted_in_their_own_type(dtype):
    for low in (dtype(1), np.nextafter(dtype(1), dtype(2)), dtype(0)):
        scores = np.array([low, np.nextafter(low, dtype(2))])
        assert (scores >= best_threshold([0, 1], scores).threshold).tolist() == [False, True]


def test_no_positive_and_no_negative():
    found = best_threshold([[0, 1], [0, 1]], [[0.2, 0.3], [0.9, 0.1]], zero_division=1)
    assert (found.threshold.tolist(), found.f.tolist()) == ([np.inf, 0.1], [1, 1])
    assert best_threshold([0, 0], [1, 2]).f == 0


def test_every_coding_of_the_truth():
    generator = np.random.default_rng(1)
    scores = generator.random((50, 3)) * (generator.random((50, 3)) < 0.6)
    y = generator.random((50, 3)) < scores + 0.1
    expected = [best_threshold(y[:, k].astype(int), scores[:, k]).threshold for k in range(3)]
    for truth in (y, 2 * y - 1, 1.0 * y, sparse.csr_matrix(y), pd.DataFrame(y).astype("boolean")):
        for table in (scores, sparse.coo_array(scores), [np.c_[1 - column, column] for column in scores.T]):
            assert_array_equal(best_threshold(truth, table).threshold, expected)
    names = np.where(y[:, 0], "ham", "spam")
    assert best_threshold(names, scores[:, 0], pos_label="ham").threshold == expected[0]
    for truth in (y[:, 0] + 0.5, np.arange(50) % 3 - 1):
        with pytest.raises((ValueError, TypeError), match=r"y must hold.*pos_label"):
            best_threshold(truth, scores[:, 0])
    with pytest.raises(ValueError, match=r"Pass predict_proba\(X\)\[:, 1\]"):
        best_threshold(y[:, 0], scores[:, :2])
    with pytest.raises(ValueError, match="pos_label must be one of"):
        best_threshold(names, scores[:, 0], pos_label="eggs")
