import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import orthogonal_mp_gram

from nbopt.dictionary import omp, patch_candidates
from nbopt.kernels import dictionary as kernels
from tests.dictionary.instances import gaussian
from tests.reference import dictionary as reference

each_rule = pytest.mark.parametrize("rule", ["exact", "correlation"])


@each_rule
@pytest.mark.parametrize(("n_signals", "n"), [(20, 3), (20, 17), (1, 60)], ids=["few", "many", "no gram"])
def test_codes_are_those_of_least_squares(rule, n_signals, n):
    signals, atoms = gaussian(n, n_signals, n)
    supports = [reference.pursuit([signal], atoms, 4, rule) for signal in signals]
    assert_allclose(
        omp(signals, atoms, 4, rule=rule), reference.codes_on(signals, atoms, supports), atol=1e-10
    )


def test_the_classical_rule_is_scikit_learns_and_the_exact_one_is_better():
    signals, atoms = gaussian(0, 700, 50, 20)
    theirs = orthogonal_mp_gram(atoms @ atoms.T, atoms @ signals.T, n_nonzero_coefs=6).T
    assert_allclose(omp(signals, atoms, 6, rule="correlation"), theirs, atol=1e-12)
    assert reference.error(signals, omp(signals, atoms, 6), atoms) < reference.error(signals, theirs, atoms)


@each_rule
def test_each_signal_has_its_own_scale(rule):
    signals, atoms = gaussian(1, 6)
    scales = np.array([0, 1e-9, 1e-200, 1e200, 1, -3])[:, None]
    assert_allclose(omp(signals * scales, atoms, 3, rule=rule), omp(signals, atoms, 3, rule=rule) * scales)


@each_rule
def test_zero_repeated_opposite_and_unnormalised_atoms(rule):
    signals, atoms = gaussian(2, 30)
    scales = np.geomspace(1e-180, 1e180, len(atoms))
    awkward = np.vstack([np.zeros(6), atoms * scales[:, None], atoms, -2 * atoms])
    codes = omp(signals, awkward, 4, rule=rule)
    assert_allclose(codes[:, 1:11] * scales, omp(signals, atoms, 4, rule=rule))
    assert not codes[:, [0, *range(11, 31)]].any()
    assert not omp(signals, np.zeros((3, 6)), 2).any()


@each_rule
def test_a_code_ends_when_nothing_helps(rule):
    signals, atoms = gaussian(3, 30)
    codes = omp(signals, atoms, 10**12, rule=rule)
    assert_array_equal(np.count_nonzero(codes, axis=1), 6)
    assert_allclose(codes @ atoms, signals, atol=1e-9)
    assert_allclose(omp(signals, atoms[:2], 5, rule=rule), np.linalg.lstsq(atoms[:2].T, signals.T)[0].T)
    assert np.count_nonzero(omp(3 * atoms, atoms, 5, rule=rule)) == len(atoms)
    flat = np.full(64, 1e-17)  # a flat patch, centred
    assert not omp(flat, patch_candidates(constant=False), 5, rule=rule).any()


def test_limits_by_signal_and_sparse_output():
    signals, atoms = gaussian(4, 4)
    codes = omp(signals, atoms, [0, 1, 3, 2], sparse_output=True)
    assert isinstance(codes, sparse.csr_array)
    assert codes.has_canonical_format
    assert_array_equal(np.diff(codes.indptr), [0, 1, 3, 2])
    assert_allclose(codes.toarray()[2], omp(signals[2], atoms, 3))


def test_labels_are_matched_and_kept():
    signals, atoms = gaussian(5, 3, 4, 3)
    expected = omp(signals, atoms, 2)
    signals = pd.DataFrame(signals, list("rst"), list("xyz"))
    atoms = pd.DataFrame(atoms, list("abcd"), list("xyz"))[list("zxy")]
    pd.testing.assert_frame_equal(omp(signals, atoms, 2), pd.DataFrame(expected, list("rst"), list("abcd")))
    assert list(omp(signals.loc["s"], atoms, 2).index) == list("abcd")
    found = omp(xr.DataArray(signals), xr.DataArray(atoms), 2)
    assert found.dims == ("dim_0", "atom")
    assert found.sel(dim_0="t", atom="b") == pytest.approx(expected[2, 1])


def test_codes_beyond_float64_are_refused():
    for signals, atoms in [([[1e308] * 4], np.ones((1, 4))), ([[1e200]], [[1e-200]])]:
        with pytest.raises(ValueError, match="too large"):
            omp(signals, atoms, 1)


@numba.njit(parallel=True)
def code_all(signals, atoms, gram, n_nonzero):
    codes, statuses = np.empty((len(signals), len(atoms))), np.empty(len(signals), np.int64)
    for t in numba.prange(len(signals)):
        found = kernels.omp(signals[t], atoms, gram, n_nonzero)
        statuses[t] = found.status
        for a in range(len(atoms)):
            codes[t, a] = found.code[a]
    return codes, statuses


def test_the_kernel_in_a_users_loop():
    signals, atoms = gaussian(6, 20)
    signals[0], atoms[3] = 0, 0
    atoms *= np.arange(1, 11)[:, None]
    gram = atoms @ atoms.T
    for n_nonzero in (3, 99):
        codes, statuses = code_all(signals, atoms, gram, n_nonzero)
        assert_allclose(codes @ atoms, omp(signals, atoms, n_nonzero) @ atoms, atol=1e-9)
        assert not statuses.any()
    assert_array_equal(code_all(signals, atoms, gram, -1)[1], -1)
    assert_array_equal(code_all(signals, atoms, gram[1:].copy(), 2)[1], -1)
    signals[1, 0] = np.nan
    assert_array_equal(code_all(signals, atoms, gram, 2)[1][:3], [0, -2, 0])


@pytest.mark.parametrize("size", [2, 6, 8])
@pytest.mark.parametrize("basis", ["dct", "haar", "db2"])
def test_each_basis_is_orthonormal(basis, size):
    atoms = patch_candidates(size, bases=basis)
    assert_allclose(atoms[-1], 1 / size)
    atoms = atoms[: size * size]  # wavelets of size 6 have no constant atom of their own
    assert_allclose(atoms @ atoms.T, np.eye(size * size), atol=1e-12)


def test_the_default_candidates():
    atoms = patch_candidates(constant=False)
    assert_array_equal(patch_candidates()[:-1], atoms)
    assert_allclose(atoms.sum(axis=1), 0, atol=1e-12)
    assert np.abs(np.triu(atoms @ atoms.T, 1)).max() == pytest.approx(0.933, abs=1e-3)
    ramp = np.tile(np.arange(8.0), 8)  # four taps give two vanishing moments, away from the wrap
    assert np.count_nonzero(np.abs(patch_candidates(bases="db2")[3:7] @ ramp) < 1e-12) == 3
    with pytest.raises(ValueError, match="even size"):
        patch_candidates(5)
    with pytest.raises(ValueError, match="GB"):
        patch_candidates(2000)
