import numpy as np
import pandas as pd
import pytest

from nbopt.subspace import low_rank_basis, sparse_basis
from tests.reference import subspace as plain


@pytest.mark.parametrize("noise", [0, 1e-10, 1e-6])
@pytest.mark.parametrize(("d", "n", "density"), [(10, 200, 0.1), (5, 100, 0.3), (2, 3000, 0.01)])
def test_planted_vectors_are_recovered(d, n, density, noise):
    for seed in range(3):
        mixtures, rows = plain.planted_sparse(d, n, density, seed)
        found = sparse_basis(plain.with_noise(mixtures, noise), random_state=0)
        assert found.n_nonzero.tolist() == np.count_nonzero(found.basis, axis=1).tolist() == [n * density] * d
        assert plain.recovery_error(found.basis, rows) < 1e-12 + 1000 * noise


def test_it_agrees_with_diagonal_matrices():
    mixtures = plain.planted_sparse(3, 12, 0.25)[0] * [[1], [1j], [2 - 1j]]
    diagonal = low_rank_basis([np.diag(row) for row in mixtures], random_state=0)
    assert sparse_basis(mixtures, random_state=0).n_nonzero.tolist() == diagonal.ranks.tolist()


def test_dense_dependent_and_labelled_rows():
    dense = np.random.default_rng(0).standard_normal((4, 30))
    found = sparse_basis(np.vstack([dense, dense[:1], 0 * dense[:1]]), random_state=0)
    assert (found.n_nonzero.tolist(), found.optimal) == ([27] * 4, False)
    assert plain.same_span(found.basis, dense)
    labelled = sparse_basis(pd.DataFrame([[1, 1, 2], [1, -1, -2]], columns=list("abc")))
    assert (labelled.basis.iloc[0].to_dict(), labelled.optimal) == ({"a": 1, "b": 0, "c": 0}, True)


@pytest.mark.parametrize("noise", [1e-8, 1e-4])
@pytest.mark.parametrize(("n_sources", "n_mixtures", "density"), [(3, 8, 0.15), (3, 4, 0.15), (12, 12, 0.3)])
def test_only_dimensions_of_pure_noise_are_dropped(n_sources, n_mixtures, density, noise):
    generator = np.random.default_rng(0)
    sources = generator.normal(size=(n_sources, 200)) * (generator.random((n_sources, 200)) < density)
    mixtures = generator.normal(size=(n_mixtures, n_sources)) @ sources
    basis = sparse_basis(mixtures + noise * generator.normal(size=mixtures.shape), random_state=0).basis
    assert len(basis) == n_sources
    assert np.abs(np.corrcoef(basis, sources)[:n_sources, n_sources:]).max(axis=0).min() > 0.99
