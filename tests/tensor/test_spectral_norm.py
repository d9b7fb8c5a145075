from functools import reduce

import numba
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from nbopt.kernels import tensor as kernels
from nbopt.tensor import spectral_norm
from tests.reference.tensor import (
    cluster_state,
    contract,
    determinant,
    dicke,
    gaussian,
    hopm,
    known_norms,
    rotated,
)

each_field = pytest.mark.parametrize("field", ["real", "complex"])


@each_field
@pytest.mark.parametrize(
    "shape",
    [
        (3, 4, 5),
        (17, 18, 19),
        (31, 140, 5),
        (2, 3, 2, 4, 3),
        (2,) * 9,
        (5, 1, 3, 2),
        (40, 50, 3),
        (3, 2, 900),
        (9,) * 4,
    ],
)
@pytest.mark.parametrize("n_sweeps", [1, 5])
def test_supplied_starts_follow_the_plain_iterates(shape, field, n_sweeps):
    generator = np.random.default_rng(0)
    X, starts = gaussian(generator, shape, field), [gaussian(generator, (19, n), field) for n in shape]
    value, vectors = max(
        (hopm(X, start, n_sweeps) for start in zip(*starts, strict=True)), key=lambda run: run[0]
    )
    found = spectral_norm(X, starts=starts, n_sweeps=n_sweeps)
    tol = 1e-4 if X.size > 2**14 else 1e-11  # early sweeps of a large tensor are in single precision
    assert found.value == pytest.approx(value, rel=tol)
    assert_allclose(*(reduce(np.multiply.outer, each) for each in (found.vectors, vectors)), atol=tol)
    assert contract(X, found.vectors) == pytest.approx(found.value, rel=1e-13)


@pytest.mark.parametrize("method", ["hopm", "asvd"])
def test_known_norms_as_they_are_and_rotated(method):
    generator = np.random.default_rng(0)
    for name, X, field, norm in known_norms():
        for given in (X, rotated(X, generator, field)):
            found = spectral_norm(given, field=field, method=method, random_state=generator)
            assert found.value == pytest.approx(norm, abs=1e-10), name
            assert max(norm, found.value) <= found.upper_bound, name


@pytest.mark.parametrize("X", [dicke(3, 1), dicke(4, 2), determinant(3)])
def test_a_start_whose_contraction_is_zero_is_drawn_again(X):
    assert spectral_norm(X, starts=[np.eye(n)[-1] for n in X.shape]).value > 0.5


def test_a_scan_of_one_angle_agrees():
    X, angles = gaussian(np.random.default_rng(0), (2, 4, 5)), np.linspace(0, np.pi, 20_000)
    slices = np.tensordot(np.column_stack([np.cos(angles), np.sin(angles)]), X, 1)
    assert spectral_norm(X, random_state=0).value == pytest.approx(np.linalg.norm(slices, 2, (1, 2)).max())


@pytest.mark.parametrize("scale", [1, 0, 1e-170, 1e170])
def test_integer_zero_and_extreme_tensors(scale):
    found = spectral_norm(determinant(3).astype(int) * scale, random_state=0)
    assert found.value == pytest.approx(scale, rel=1e-12, abs=0)
    assert found.value <= found.upper_bound <= 1.5 * scale
    assert_allclose([np.linalg.norm(vector) for vector in found.vectors], 1)


@numba.njit()
def from_compiled_code(X, n_starts):
    return kernels.spectral_norm(X, n_starts, 0)


@each_field
@pytest.mark.parametrize("shape", [(1,), (5,), (4, 6), (1, 1, 1), (1, 5, 1), (4, 1, 3)])
def test_vectors_and_matrices_have_their_usual_norms(shape, field):
    X = gaussian(np.random.default_rng(0), shape, field)
    found = spectral_norm(X)
    assert found.value == pytest.approx(np.linalg.norm(np.atleast_1d(X.squeeze()), 2), rel=1e-14)
    assert contract(X, found.vectors) == pytest.approx(found.value)
    assert found.value <= found.upper_bound <= found.value * (1 + 1e-12)


@each_field
@pytest.mark.parametrize("shape", [(70, 200), (200, 70)])
def test_large_matrices_have_their_usual_norms(shape, field):
    generator = np.random.default_rng(0)
    X = np.stack([gaussian(generator, shape, field), np.zeros(shape), np.eye(*shape)])
    found, norms = spectral_norm(X, batch_ndim=1), np.linalg.norm(X, 2, axis=(1, 2))
    assert_allclose(found.value, norms, rtol=1e-14)
    assert_allclose(list(map(contract, X, zip(*found.vectors, strict=True))), norms)
    assert_allclose([np.linalg.norm(each, axis=1) for each in found.vectors], 1)
    assert ((norms <= found.upper_bound) & (found.upper_bound <= norms * (1 + 1e-10))).all()


def test_the_kernel_from_compiled_code():
    for shape in [(1, 1, 1), (1, 5, 1), (4, 1, 3), (3, 4, 5)]:
        X = gaussian(np.random.default_rng(0), shape)
        found = from_compiled_code(1e170 * X, 64)
        assert found.status == 0
        assert found.value / 1e170 == pytest.approx(spectral_norm(X, random_state=0).value)
        vectors = [vector[:n] for vector, n in zip(found.vectors, shape, strict=True)]
        assert contract(X, vectors) == pytest.approx(found.value / 1e170)
    bad = [(X, 0), (X[:0], 4), (X * np.nan, 4)]
    assert [from_compiled_code(*arguments).status for arguments in bad] == [-1, -1, -2]


def test_a_batch_is_its_tensors_and_keeps_their_names():
    X = xr.DataArray(gaussian(np.random.default_rng(0), (3, 2, 4, 5)), {"t": [7, 8]}, ("a", "t", "b", "c"))
    found = spectral_norm(X, dims=("a", "b", "c"), random_state=1)
    assert [vector.dims for vector in found.vectors] == [("t", "a"), ("t", "b"), ("t", "c")]
    alone = spectral_norm(X.sel(t=8), random_state=1)
    assert found.value.sel(t=8).item() == pytest.approx(alone.value, rel=1e-12)
    again = spectral_norm(X, dims=("a", "b", "c"), starts=found.vectors, n_sweeps=1)
    assert_allclose(again.value, found.value)
    assert_array_equal(spectral_norm(X.sel(t=8), random_state=1).vectors[0], alone.vectors[0])


def test_a_bound_that_is_too_large_is_skipped_with_the_reason():
    found = spectral_norm(gaussian(np.random.default_rng(0), (50, 50, 50)), n_starts=2, n_sweeps=1)
    assert "skipped: a 2,500 x 2,500 matrix is too large" in found.bound_note
    assert found.value < found.upper_bound
    with pytest.raises(ValueError, match=r"needs .* GB.*n_starts"):
        spectral_norm(dicke(3, 1), n_starts=10**14)


def test_the_serology_tensor():
    from tensorly.datasets import load_covid19_serology

    found = spectral_norm(load_covid19_serology().tensor, random_state=0)
    assert found.value == pytest.approx(218.219994, abs=1e-6)
    assert found.value <= found.upper_bound <= 221.014


def test_published_is_the_higher_order_power_method():
    X = np.random.default_rng(0).standard_normal((3, 4, 5))
    published, power, asvd = (
        spectral_norm(X, method=method, n_starts=1, n_sweeps=1).value
        for method in ("published", "hopm", "asvd")
    )
    assert published == power != asvd


@pytest.mark.parametrize("method", ["hopm", "asvd"])
def test_n_iter_counts_the_sweeps_of_the_best_start(method):
    X = np.random.default_rng(0).standard_normal((3, 4, 5))
    found = spectral_norm(X, method=method, n_starts=1)
    again, shorter = (
        spectral_norm(X, method=method, n_starts=1, n_sweeps=found.n_iter - fewer) for fewer in (0, 1)
    )
    assert (again.value, again.n_iter, again.converged) == (found.value, found.n_iter, True)
    assert not shorter.converged
    # Two rounds of halving, and then the two sweeps that show a rank-one tensor to have converged.
    batch = spectral_norm(np.ones((2, 3, 3, 3)), method=method, n_starts=32, batch_ndim=1)
    assert_array_equal(batch.n_iter, [2 * (6 if method == "hopm" else 3) + 2] * 2)
    assert spectral_norm(X[0]).n_iter == 0


@pytest.mark.parametrize("n", [11, 16])
def test_the_bound_is_exact_on_cluster_states_in_any_order(n):
    for seed in range(4):
        state = cluster_state(np.random.default_rng(seed).permutation(n))
        found = spectral_norm(state, field="complex", n_starts=32, random_state=0)
        assert found.field == "complex"
        assert found.value <= found.upper_bound == pytest.approx(2 ** -(n // 2 / 2), rel=1e-9)
    assert f"of {2 ** (n - 1) - 1:,} splits skipped" in found.bound_note


def test_given_splits_are_used_by_position_and_by_name(monkeypatch):
    monkeypatch.setattr("nbopt._impl.tensor.bounds.promising_splits", lambda *_: [])
    state = xr.DataArray(cluster_state(range(10))[None], dims=list("-abcdefghij")) + 0j
    assert spectral_norm(state, random_state=0).upper_bound > 0.7
    for splits in ([range(1, 11, 2)], [(0,), ["a", "c", "e", "g", "i"]], [{-1, -3, -5, -7, -9}]):
        found = spectral_norm(state, splits=splits, random_state=0)
        assert found.upper_bound == pytest.approx(2**-2.5)
        assert "given splits" in found.bound_note


@pytest.mark.parametrize("shape", [(26, 27, 28), (13, 101, 15)])
@pytest.mark.parametrize("n_sweeps", [6, 9])
def test_packed_sweeps_follow_the_plain_iterates(shape, n_sweeps):
    generator = np.random.default_rng(0)
    X, starts = (
        gaussian(generator, (2, *shape), "real"),
        [gaussian(generator, (2, 70, n), "real") for n in shape],
    )
    found = spectral_norm(X, batch_ndim=1, starts=starts, n_sweeps=n_sweeps, bound=False)
    for k in range(2):
        best = max(
            hopm(X[k], start, n_sweeps)[0] for start in zip(*(each[k] for each in starts), strict=True)
        )
        assert found.value[k] == pytest.approx(best, rel=1e-6)
        assert contract(X[k], [each[k] for each in found.vectors]) == pytest.approx(found.value[k], rel=1e-13)
    sparse = np.zeros(shape)
    assert spectral_norm(sparse).value == 0
    sparse[3, 4, 5], sparse[0, 0, 0] = 2, 1
    assert spectral_norm(sparse, random_state=0).value == pytest.approx(2, rel=1e-13)
