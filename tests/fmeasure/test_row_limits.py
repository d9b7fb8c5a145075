from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nbopt.fmeasure import decode
from tests.reference import fmeasure as reference


def problems(max_rows, max_labels):
    generator = np.random.default_rng(0)
    for trial in range(60):
        shape = generator.integers(1, max_rows + 1), generator.integers(2, max_labels + 1)
        p = (1.3 * generator.random(shape) ** 2 - 0.1).clip(0, 1)
        least, most = np.sort(generator.integers(0, shape[1] + 1, 2))
        options = {"beta": generator.choice([0, 0.5, 1, 3, 1e50]), "zero_division": trial % 2}
        rows = reference.all_sets(shape[1])
        allowed = rows[(rows.sum(axis=1) >= least) & (rows.sum(axis=1) <= most)]
        yield p, {"min_labels": least, "max_labels": most}, options, allowed


def test_macro_is_a_local_optimum_with_its_exact_expected_f():
    for p, limits, options, allowed in problems(6, 4):
        found = decode(p, average="macro", **limits, **options)

        def values(labels, p=p, options=options):
            return [reference.expected_f_of([a], b, **options)[0] for a, b in zip(labels.T, p.T, strict=True)]

        assert all((row == allowed).all(axis=1).any() for row in found.labels)
        assert_allclose(found.expected_f, values(found.labels), atol=1e-12)
        for i, row in product(range(len(p)), allowed):
            changed = found.labels.copy()
            changed[i] = row
            assert sum(values(changed)) <= found.expected_f.sum() + 1e-11


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_micro_is_the_global_optimum(convert):
    for p, limits, options, allowed in problems(3, 3):
        found = decode(convert(p), average="micro", **limits, **options)
        labels = sparse.csr_array(found.labels).toarray()
        every = np.array([np.ravel(rows) for rows in product(allowed, repeat=len(p))])
        assert (labels.ravel() == every).all(axis=1).any()
        best, own = (
            reference.expected_f_of(each, p.ravel(), **options).max() for each in (every, [labels.ravel()])
        )
        assert_allclose([found.expected_f, own], best, atol=1e-12)


def test_sparse_rows_give_what_dense_ones_do():
    generator = np.random.default_rng(0)
    p = generator.random((300, 40)) ** 3 * (generator.random((300, 40)) < 0.3) * (np.arange(40) != 7)
    dense, found = (decode(each, average="macro", max_labels=2) for each in (p, sparse.csc_matrix(p)))
    assert_array_equal(found.labels.toarray(), dense.labels)
    assert_allclose(found.expected_f, dense.expected_f, atol=1e-12)
    assert dense.labels.sum(axis=1).max() == 2 < dense.labels.sum(axis=0).max()
    exactly = decode(sparse.csr_array(p), average="macro", min_labels=10, max_labels=10)
    assert set(exactly.labels.sum(axis=1)) == {10}
