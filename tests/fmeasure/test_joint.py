import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from asv_benches._multilabel import train_and_test
from nbopt.fmeasure import decode, decode_joint
from tests.reference import fmeasure as reference


def test_against_enumeration():
    generator = np.random.default_rng(0)
    for trial in range(600):
        n_sets, n = generator.integers(1, 9, 2)
        sets = generator.random((n_sets, n)) < generator.random((n_sets, 1)) ** 2
        weights = generator.integers(0, 3, n_sets) + (np.arange(n_sets) == 0) * generator.random()
        options = {"beta": generator.choice([0, 0.01, 0.5, 1, 1, 3, 100]), "zero_division": trial % 2}
        least, most = np.sort(generator.integers(0, n + 1, 2)) if trial % 3 == 0 else (0, n)
        found = decode_joint(sets, sample_weight=weights, min_labels=least, max_labels=most, **options)
        every = np.vstack([found.labels, reference.all_sets(n)])
        f, sizes = weights @ reference.f_measure(sets, every, **options) / weights.sum(), every.sum(axis=1)
        allowed = (sizes >= least) & (sizes <= most)
        assert_allclose([found.expected_f, f[0]], f[allowed].max(), 0, 1e-13)
        assert sizes[0] == sizes[allowed & (f >= f[0] - 1e-14)].min()


@pytest.mark.parametrize("beta", [0.3, 1, 4])
def test_skipping_sizes_loses_nothing(beta):
    generator = np.random.default_rng(1)
    for _ in range(10):
        sets = generator.random((40, 300)) < generator.random((40, 1)) ** 3 * generator.random(300)
        weights = generator.random(40)
        expected = reference.every_size(sets, weights, beta).max()
        assert decode_joint(sets, sample_weight=weights, beta=beta).expected_f == pytest.approx(
            expected, abs=1e-13
        )


def test_independent_labels_give_the_other_decoder():
    p, sets = np.array([0.6, 0.3, 0.25, 0.1, 0.4]), reference.all_sets(5)
    found = decode_joint(sets, sample_weight=np.where(sets, p, 1 - p).prod(axis=1))
    assert_array_equal(found.labels, decode(p).labels)
    assert found.expected_f == pytest.approx(decode(p).expected_f, abs=1e-14)


def test_a_million_sets_and_a_million_labels():
    generator = np.random.default_rng(2)
    sets, weights = generator.random((5, 6)) < 0.5, np.array([0.1, 0.7, 0.3, 0.9, 0.6])
    found = decode_joint(np.tile(sets, (200_000, 1)), sample_weight=np.tile(weights, 200_000))
    assert found.expected_f == pytest.approx(reference.every_size(sets, weights, 1).max(), abs=1e-13)
    # F depends only on shares, and an optimum takes identical labels together.
    wide = decode_joint(np.tile(sets, 170_000), sample_weight=weights)
    assert wide.expected_f == pytest.approx(found.expected_f, abs=1e-12)


def test_batches_equal_single_decisions():
    generator = np.random.default_rng(3)
    stack, weights = generator.random((6, 10, 8)) < 0.3, generator.integers(0, 3, (6, 10))
    for sets, given, each in [
        (stack, None, [(one, None) for one in stack]),
        (stack, weights[0], [(one, weights[0]) for one in stack]),
        (stack, weights, zip(stack, weights, strict=True)),
        (sparse.csc_array(stack[0]), sparse.coo_matrix(weights), [(stack[0], row) for row in weights]),
        (2 * stack[0] - 1, weights, [(stack[0], row) for row in weights]),
    ]:
        found = decode_joint(sets, sample_weight=given)
        expected = [decode_joint(one, sample_weight=row).expected_f for one, row in each]
        assert found.labels.shape == (6, 8)
        assert_allclose(found.expected_f, expected)
    with pytest.raises(ValueError, match="sample_weight is all zero in row 1"):
        decode_joint(stack[0], sample_weight=weights * [[1], [0], [1], [1], [1], [1]])


def test_labelled_weights_are_matched_by_name():
    sets = pd.DataFrame([[1, 0], [0, 1]], ["u", "v"], ["a", "b"])
    assert decode_joint(sets, sample_weight=pd.Series({"v": 9, "u": 1})).labels.to_dict() == {
        "a": False,
        "b": True,
    }
    found = decode_joint(sets, sample_weight=pd.DataFrame([[9, 1], [1, 9]], ["x", "y"], ["v", "u"]))
    assert found.labels.idxmax(axis=1).to_dict() == {"x": "b", "y": "a"}
    assert list(found.expected_f.index) == ["x", "y"]


@pytest.mark.parametrize(("name", "expected"), [("yeast", 0.654), ("enron", 0.560)])
def test_neighbours_on_real_data(name, expected):
    train, test = train_and_test(name)
    graph = NearestNeighbors(n_neighbors=30, metric="cosine").fit(train.X).kneighbors_graph(test.X)
    labels = decode_joint(train.Y, sample_weight=graph).labels
    assert reference.f_measure(test.Y, labels, 1, 0).diagonal().mean() == pytest.approx(expected, abs=0.005)
