import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from nbopt.kernels.subspace import lowest_rank
from nbopt.subspace import compress, low_rank_basis, refine_eigenvectors, separate
from tests.reference import subspace as plain


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize(
    ("ranks", "shape"),
    [
        ((1,) * 5, (20, 20)),
        ((2,) * 5, (20, 20)),
        ((1, 2, 3, 4, 5), (20, 20)),
        ((1, 2, 3), (30, 7)),
        ((2, 2, 3), (5, 12)),
        ((1,) * 20, (10, 10)),
        ((5, 5, 5, 10, 10), (20, 20)),
    ],
)
def test_planted_ranks_are_recovered_and_the_span_is_kept(ranks, shape, field):
    for seed in range(3):
        mixtures, _ = plain.planted(ranks, shape, seed, field)
        found = low_rank_basis(mixtures, random_state=seed)
        assert list(found.ranks) == plain.ranks_of(found.basis) == list(ranks)
        assert plain.same_span(found.basis, mixtures)
        assert found.residuals.max() < 1e-12
        assert found.optimal == (sum(ranks) == max(len(ranks), min(sum(ranks), max(shape))))


@pytest.mark.parametrize("field", ["real", "complex"])
def test_the_published_algorithm_does_as_well_as_its_plain_twin(field):
    ours = theirs = 0
    for seed in range(6):
        mixtures, _ = plain.planted((1, 2, 3), (12, 12), seed, field)
        found = low_rank_basis(mixtures, method="greedy", random_state=seed)
        assert list(found.ranks) == plain.ranks_of(found.basis)
        assert plain.same_span(found.basis, mixtures)
        ours += found.ranks.sum()
        theirs += sum(plain.ranks_of(plain.published_basis(mixtures, np.random.default_rng(seed))))
    assert ours <= theirs + 3


@pytest.mark.parametrize("options", [{}, {"method": "greedy"}, {"ranks": 2}])
def test_dependent_zero_and_single_matrices(options):
    (a, b), _ = plain.planted((2, 2), (6, 9))
    assert list(low_rank_basis([a, 0 * a, b, a - 3 * b], random_state=0, **options).ranks) == [2, 2]
    alone = low_rank_basis(np.diag([3, 1, 0]), **options)
    assert (list(alone.ranks), alone.optimal) == ([2], True)
    with pytest.raises(ValueError, match="all zero"):
        low_rank_basis(np.zeros((2, 3, 3)), **options)


def test_whole_spaces_vectors_and_spaces_without_low_rank():
    generator = np.random.default_rng(0)
    for shape in [(9, 3, 3), (3, 1, 5), (2, 4, 1), (3, 1, 1)]:
        assert set(low_rank_basis(generator.standard_normal(shape), random_state=0).ranks) == {1}
    rotations = [np.eye(2), [[0, 1], [-1, 0]]]
    assert list(low_rank_basis(rotations, random_state=0).ranks) == [2, 2]
    assert list(low_rank_basis(rotations, field="complex", random_state=0).ranks) == [1, 1]


def test_noisy_mixtures_that_outnumber_their_sources():
    generator, (_, sources) = np.random.default_rng(1), plain.planted((3, 1, 2))
    mixtures = np.tensordot(generator.standard_normal((8, 3)), sources, 1)
    found = separate(
        mixtures + 1e-4 * generator.standard_normal(mixtures.shape), ranks=(3, 1, 2), random_state=0
    )
    assert list(found.ranks) == [3, 1, 2]
    assert plain.recovery_error(found.sources, sources) < 0.005
    assert_allclose(np.tensordot(found.mixing, found.sources, 1), mixtures, atol=1e-3)


def test_pictures_are_separated():
    sources = plain.pictures(15)
    mixtures = np.tensordot(np.random.default_rng(0).random((4, 4)), sources, 1)
    assert plain.recovery_error(separate(mixtures, random_state=0).sources, sources) < 1e-10


def test_clustered_eigenvectors_are_refined():
    mixed, modes = plain.clustered_circulant()
    assert plain.recovery_error(mixed.T, modes.T) > 1e-4
    assert plain.recovery_error(refine_eigenvectors(mixed, (20, 20), random_state=0).T, modes.T) < 1e-10
    with pytest.raises(ValueError, match="span only 1"):
        refine_eigenvectors(mixed[:, [0, 0]], (20, 20))


@pytest.mark.parametrize(("factor", "least"), plain.graphs().values())
def test_laplacian_eigenspaces(factor, least):
    assert low_rank_basis(plain.laplacian_eigenspace(factor), random_state=0).ranks.sum() == least


@pytest.mark.parametrize("scale", [1, 1e-170, 1e170j])
def test_compression_reports_its_true_error(scale):
    generator = np.random.default_rng(0)
    clean = np.tensordot(generator.standard_normal((40, 3)), plain.planted((2, 2, 2))[1], 1)
    noisy = clean + 1e-3 * generator.standard_normal(clean.shape)
    found = compress(scale * noisy, 3, ranks=2, random_state=0)
    assert found.n_stored == 6 * 40 + 3 * 40
    assert found.error == pytest.approx(
        np.linalg.norm(found.reconstruct() / scale - noisy) / np.linalg.norm(noisy)
    )
    assert found.error < 0.02


def test_the_kernel_from_compiled_code():
    search = numba.njit()(lambda matrices: lowest_rank(matrices, 0))
    mixtures, sources = plain.planted((2, 3, 5), (9, 12))
    found = search(1e170 * mixtures)
    assert (found.rank, found.status) == (2, 0)
    assert plain.recovery_error([found.matrix], sources[:1]) < 1e-10
    assert [search(bad).status for bad in (0 * mixtures, mixtures[:0], np.nan * mixtures)] == [-1, -1, -2]


def test_the_default_tolerance_follows_the_dtype():
    generator = np.random.default_rng(0)
    sources = [generator.normal(size=(20, rank)) @ generator.normal(size=(rank, 24)) for rank in (1, 2, 3)]
    mixtures = np.tensordot(generator.normal(size=(3, 3)), sources, 1).astype(np.float32)
    assert separate(mixtures, random_state=0).ranks.tolist() == [1, 2, 3]
    assert compress(mixtures, 3, random_state=0).n_stored == 273
    assert low_rank_basis(mixtures, tol=1e-10, patience=1, random_state=0).ranks.sum() > 6


def test_published_is_the_greedy_algorithm():
    mixtures, _ = plain.planted((1, 2, 3), (12, 12))
    published, greedy = (low_rank_basis(mixtures, method=m, random_state=0) for m in ("published", "greedy"))
    assert np.array_equal(published.basis, greedy.basis)
    assert published.converged
    assert published.n_iter == greedy.n_iter > 3 * 50  # each rank estimate must be stable for 50 steps


def test_results_say_how_the_iteration_ended(monkeypatch):
    mixtures, _ = plain.planted((1, 2, 3), (12, 12))
    for direct in (low_rank_basis(mixtures), separate(mixtures), compress(mixtures, 3)):
        assert (direct.converged, direct.n_iter, int(direct.to_xarray().n_iter)) == (True, 0, 0)
    without_progress = low_rank_basis([np.eye(2), [[0, 1], [-1, 0]]], patience=3, random_state=0)
    assert (without_progress.converged, without_progress.n_iter) == (True, 3)
    noisy = plain.with_noise(plain.planted((4, 5, 6), (12, 12))[0], 1e-3)
    settled = low_rank_basis(noisy, ranks=(4, 5, 6), random_state=0)
    assert settled.converged
    assert 1 < settled.n_iter < 25
    monkeypatch.setattr("nbopt._impl.subspace.noisy.MAX_PASSES", 1)
    monkeypatch.setattr("nbopt._impl.subspace.published.MAX_STEPS", 4)
    slightly = mixtures + 1e-3 * np.random.default_rng(0).standard_normal(mixtures.shape)
    for data, options, n_iter in [
        (noisy, {"ranks": (4, 5, 6)}, 1),
        (slightly, {"method": "published"}, 3 * 8),
    ]:
        with pytest.warns(ConvergenceWarning, match="did not settle"):
            cut_short = low_rank_basis(data, random_state=0, **options)
        assert (cut_short.converged, cut_short.n_iter) == (False, n_iter)


@pytest.mark.parametrize("seed", range(4))
def test_a_space_that_only_touches_rank_one_gives_that_element_once(seed):
    stripes, cross = np.outer([1, 1, 1], [1, 0, 1]), np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
    found = separate([stripes + cross, stripes + 3 * cross], random_state=seed)
    assert found.ranks.tolist() == [1, 2]
    np.testing.assert_allclose(found.sources[0], stripes / np.linalg.norm(stripes), atol=1e-6)
