"""Data that is not exactly of low rank, and elements that low rank does not single out."""

import numpy as np
import pytest

from nbopt.subspace import compress, low_rank_basis, refine_eigenvectors, separate
from tests.reference import subspace as plain


@pytest.mark.parametrize("noise", [1e-12, 1e-11, 1e-10, 1e-8, 1e-5, 1e-3])
@pytest.mark.parametrize(
    ("ranks", "shape", "field"),
    [
        ((1, 2, 3), (20, 20), "real"),
        ((1, 2, 3, 4, 5), (20, 20), "complex"),
        ((1, 2, 3), (30, 7), "real"),
        ((5, 5, 5, 10, 10), (20, 20), "real"),
    ],
)
def test_planted_ranks_are_estimated_under_noise(ranks, shape, field, noise):
    for seed in range(2):
        mixtures, sources = plain.planted(ranks, shape, seed, field)
        found = separate(plain.with_noise(mixtures, noise, seed), random_state=0)
        assert found.ranks.tolist() == list(ranks)
        assert plain.least_correlation(found.sources, sources) > 0.999
        assert found.identifiable.all()


def test_given_ranks_survive_nearly_dependent_mixtures():
    for seed in range(30):
        mixtures, sources = plain.planted((3, 5, 1, 2, 4), seed=seed)
        found = separate(plain.with_noise(mixtures, 0.01, seed), ranks=(3, 5, 1, 2, 4), random_state=0)
        assert (
            min(plain.least_correlation([a], [b]) for a, b in zip(found.sources, sources, strict=True)) > 0.99
        )


@pytest.mark.parametrize("n_mixtures", [3, 4, 60])
def test_every_application_finds_the_sources_among_more_mixtures(n_mixtures):
    sources = plain.planted((1, 2, 3))[1]
    clean = np.tensordot(np.random.default_rng(1).standard_normal((n_mixtures, 3)), sources, 1)
    noisy = plain.with_noise(clean, 1e-4)
    found = low_rank_basis(noisy, random_state=0)
    assert (found.ranks.tolist(), found.optimal) == ([1, 2, 3], True)
    rows = noisy.reshape(n_mixtures, -1)
    assert np.allclose(found.basis.reshape(3, -1) @ np.linalg.pinv(rows) @ rows, found.basis.reshape(3, -1))
    packed = compress(noisy, n_mixtures, random_state=0)
    assert packed.n_stored == 6 * 40 + 3 * n_mixtures
    assert np.linalg.norm(packed.reconstruct() - clean) < np.linalg.norm(noisy - clean)
    refined = refine_eigenvectors(rows[:3].T, (20, 20), random_state=0)
    assert plain.least_correlation(refined.T, sources) > 0.999


@pytest.mark.parametrize("names", [("camera", "moon", "astronaut"), ("chelsea", "gravel", "clock")])
def test_photographs_are_separated(names):
    sources, generator = plain.photographs(names), np.random.default_rng(0)
    mixtures = np.tensordot(generator.standard_normal((3, 3)), sources, 1)
    rounded = np.round(255 * np.tensordot(generator.dirichlet([1] * 3, 5), sources, 1)).astype(np.uint8)
    for given, options in [(mixtures, {}), (mixtures, {"ranks": 32}), (rounded, {})]:
        found = separate(given, random_state=0, **options)
        assert len(found.sources) == 3
        assert plain.least_correlation(found.sources, sources) > 0.98


def test_an_inexact_eigenspace():
    space = plain.with_noise(plain.laplacian_eigenspace(plain.graphs()["grid"][0]), 1e-8)
    assert low_rank_basis(space, random_state=0).ranks.tolist() == [1] * 11


@pytest.mark.parametrize("noise", [0, 1e-6])
def test_elements_that_share_a_factor_are_named(noise):
    modes = np.exp(2j * np.pi * np.outer([10, 390, 3], np.arange(400)) / 400) / 20
    mixed = plain.with_noise(np.random.default_rng(0).standard_normal((3, 3)) @ modes, noise)
    for solve, field in [(low_rank_basis, "basis"), (separate, "sources")]:
        found = solve(mixed.reshape(3, 20, 20), random_state=0)
        is_third = np.abs(getattr(found, field).reshape(3, -1) @ modes[2].conj()) > 0.999
        assert (found.ranks.tolist(), is_third.sum()) == ([1, 1, 1], 1)
        assert found.identifiable.tolist() == is_third.tolist()
    with pytest.warns(UserWarning, match="does not single out the columns"):
        refine_eigenvectors(mixed.T, (20, 20), random_state=0)


def test_a_space_without_structure_keeps_its_dimension_and_exact_ranks():
    matrices = np.random.default_rng(0).standard_normal((3, 12, 12))
    found = low_rank_basis(matrices, random_state=0)
    assert plain.same_span(found.basis, matrices)
    assert found.ranks.tolist() == plain.ranks_of(found.basis)
