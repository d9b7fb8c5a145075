import numpy as np
import pytest
import xarray as xr
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal

from nbopt._compiler.cuda import geometry
from nbopt.tensor import orthogonal_tensor, spectral_norm
from tests.cuda.conftest import SMALL
from tests.reference.tensor import contract

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
both_kernels = pytest.mark.parametrize("resident_bytes", [0, 2**15], ids=["tiled", "resident"])


def gaussian(shape, dtype=np.float64):
    parts = np.random.default_rng(0).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def assert_agrees(X, **options):
    expected, found = (spectral_norm(X, random_state=0, device=each, **options) for each in ("cpu", "cuda"))
    tolerance = 100 * np.finfo(X.dtype).eps
    assert_allclose(found.value, expected.value, rtol=tolerance)
    assert_allclose(found.ratio, expected.ratio, rtol=tolerance)
    assert_allclose(found.upper_bound, expected.upper_bound, rtol=1e-12)
    for ours, theirs in zip(found.vectors, expected.vectors, strict=True):
        assert_allclose(ours, theirs, atol=10 * tolerance)
    return found


@both_kernels
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("shape", "n_starts"), [((3, 2, 5), 3), ((2, 2, 1, 2, 3, 2), 1)])
def test_sweeps_are_those_of_the_cpu(shape, n_starts, dtype, resident_bytes, use):
    use(most_resident_bytes=resident_bytes)
    X = gaussian((2, *shape), dtype)
    found = assert_agrees(X, batch_ndim=1, n_starts=n_starts, n_sweeps=2)
    assert contract(X[1], [vector[1] for vector in found.vectors]) == pytest.approx(found.value[1], rel=1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_starts", [2, 17])
def test_each_tile_shape(dtype, n_starts, use):
    use(most_resident_bytes=0)
    assert_agrees(gaussian((2, 3, 2), dtype), n_starts=n_starts, n_sweeps=1)


@both_kernels
def test_the_alternating_svd(resident_bytes, use):
    use(most_resident_bytes=resident_bytes)
    assert_agrees(gaussian((3, 2, 2, 2)), method="asvd", n_starts=1, n_sweeps=2)


@both_kernels
@pytest.mark.parametrize(("shape", "dtype"), [((3, 2, 5), np.float32), ((2, 2, 1, 2, 3, 2), np.complex128)])
def test_sweeps_have_no_race(shape, dtype, resident_bytes, use):
    use(SMALL, most_resident_bytes=resident_bytes)
    assert_agrees(gaussian((2, *shape), dtype), batch_ndim=1, n_starts=5, n_sweeps=1)


def test_the_tiles_of_a_card(use):
    X = gaussian((3, 43, 2), np.float32)
    starts = [gaussian((17, n)) + mode for mode, n in enumerate(X.shape)]
    use(**geometry.CARD._replace(most_resident_bytes=0, blocks=1, lanes=1)._asdict())
    assert_agrees(X, starts=starts, n_sweeps=1)


@both_kernels
def test_halving_finds_known_norms(resident_bytes, use):
    use(most_resident_bytes=resident_bytes)
    W = np.zeros((2, 2, 2), np.float32)
    W[0, 0, 1] = W[0, 1, 0] = W[1, 0, 0] = 1
    algebra = orthogonal_tensor((2, 2, 2)).astype(np.float32)
    batch = np.array([W, algebra, 0 * W, 1e-30 * W, 1e37 * W])
    found = spectral_norm(batch, batch_ndim=1, n_starts=9, random_state=0, device="cuda")
    norms = batch[:, 0, 0, 1].astype(float) * 2 / 3**0.5 + [0, 1, 0, 0, 0]
    assert_allclose(found.value, norms, rtol=1e-12)
    assert found.converged.all()
    assert (found.value <= found.upper_bound).all()
    assert_allclose(np.linalg.norm(found.vectors, axis=-1), 1)


@both_kernels
def test_a_start_whose_contraction_is_zero_is_drawn_again(resident_bytes, use):
    use(most_resident_bytes=resident_bytes)
    X = np.zeros((2, 2, 2))
    X[0, 0, 0] = 3e-170
    found = spectral_norm(X, starts=[[0, 1]] * 3, device="cuda")
    assert found.value == pytest.approx(3e-170, rel=1e-14, abs=0)


def test_forms_of_input():
    X, options = gaussian((2, 2, 2)).round(), {"n_starts": 3, "n_sweeps": 2, "random_state": 0}
    expected = spectral_norm(X, device="cuda", **options)
    for given in (X, np.asfortranarray(X), X.astype(np.int64)):
        assert spectral_norm(cuda.to_device(given), device="cuda", **options).value == expected.value
    assert spectral_norm(xr.DataArray(X, dims=list("abc")), device="cuda", **options).vectors[2].dims == (
        "c",
    )
    lent = cuda.to_device(X)
    widened = spectral_norm(lent, field="complex", device="cuda", **options)
    assert widened.value == pytest.approx(spectral_norm(X, field="complex", **options).value)
    assert_array_equal(lent.copy_to_host(), X)
    assert spectral_norm(cuda.to_device(X[0]), device="cuda").value == pytest.approx(np.linalg.norm(X[0], 2))


def test_bad_input_on_the_device_is_refused():
    X = gaussian((2, 2, 2), np.complex128)
    for given, options, message in [
        (X * [1, np.nan], {}, "X contains NaN"),
        (X.real * [1, np.inf], {}, "X contains infinity"),
        (X, {"field": "real"}, "pass its real part"),
        (X, {"dims": [0, 1]}, "dims must be its last axes"),
    ]:
        with pytest.raises(ValueError, match=message):
            spectral_norm(cuda.to_device(given), device="cuda", **options)
    with pytest.raises(TypeError, match="X is on a GPU"):
        spectral_norm(cuda.to_device(X))
