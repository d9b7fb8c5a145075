import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from nbopt.dictionary import Average, DictionarySelection, OnlineDictionarySelection, omp
from nbopt.fmeasure import decode
from nbopt.tensor import spectral_norm
from tests.dask.inputs import of_unknown_length, uncomputable, uneven
from tests.processes import run_python

generator = np.random.default_rng(0)
TENSORS = generator.standard_normal((10, 3, 4, 3, 2))
SIGNALS, ATOMS = generator.standard_normal((40, 6)), generator.standard_normal((9, 6))
PROBABILITIES = generator.random((40, 6))


def fields(found):
    return dask.compute(found.value, found.upper_bound, found.ratio, found.converged, *found.vectors)


@pytest.mark.parametrize(
    "options", [{"batch_ndim": 2}, {"dims": [4, 2, 1]}, {"batch_ndim": 3, "bound": False}], ids=str
)
def test_a_seed_gives_the_same_norms_however_they_are_chunked(options):
    expected = spectral_norm(TENSORS, n_starts=20, random_state=3, **options)
    for X in (da.from_array(TENSORS, (4, 2, 3, 2, 1)), uneven(TENSORS), of_unknown_length(TENSORS)):
        found = spectral_norm(X, n_starts=20, random_state=3, **options)
        assert found.bound_note == expected.bound_note
        for lazy, eager in zip(fields(found), fields(expected), strict=True):
            assert_array_equal(lazy, eager)


def test_a_slow_tensor_does_not_change_its_neighbours(monkeypatch):
    monkeypatch.setattr("nbopt._impl.tensor.sweeps.SLICE_WORK", 1e4)
    whole, apart = (
        spectral_norm(da.from_array(TENSORS, (n, 3, 4, 3, 2)), batch_ndim=1, random_state=0) for n in (10, 1)
    )
    for one, other in zip(fields(whole), fields(apart), strict=True):
        assert_array_equal(one, other)


def test_without_a_seed_the_starts_are_still_drawn_once():
    found = spectral_norm(
        da.from_array(np.stack([TENSORS[0]] * 2), (1, 3, 4, 3, 2)), batch_ndim=1, n_sweeps=1
    )
    assert len({*found.value.compute(), *found.value.compute()}) == 1


def test_labelled_tensors_and_lazy_starts():
    X = xr.DataArray(TENSORS[..., 0], {"time": np.arange(10) * 5, "a": list("xyz")}, ["time", "a", "b", "c"])
    options = {"dims": ["a", "b", "c"], "n_starts": 9, "random_state": 0}
    found, expected = spectral_norm(X.chunk(time=4), **options), spectral_norm(X, **options)
    assert found.to_xarray().chunks["time"] == (4, 4, 2)
    xr.testing.assert_identical(found.to_xarray().compute(), expected.to_xarray())
    again = spectral_norm(
        X.chunk(time=3), starts=[found.vectors[0][:, ::-1], *expected.vectors[1:]], n_sweeps=1, **options
    )
    assert_allclose(again.value, expected.value)


def test_decisions_by_row():
    expected = decode(PROBABILITIES, beta=2, max_labels=3)
    for p in (da.from_array(PROBABILITIES, (7, 4)), uneven(PROBABILITIES), of_unknown_length(PROBABILITIES)):
        found = decode(p, beta=2, max_labels=3)
        assert_array_equal(found.labels.compute(), expected.labels)
        assert_array_equal(found.expected_f.compute(), expected.expected_f)
    labelled = xr.DataArray(PROBABILITIES, {"tag": list("abcdef")}, ["row", "tag"])
    found = decode(labelled.chunk(row=15)).to_xarray()
    assert found.chunks["row"] == (15, 15, 10)
    xr.testing.assert_identical(found.compute(), decode(labelled).to_xarray())


def test_sparse_codes():
    limits = 1 + np.arange(40) % 3
    assert_allclose(omp(of_unknown_length(SIGNALS), ATOMS, 2).compute(), omp(SIGNALS, ATOMS, 2), atol=1e-12)
    found = omp(uneven(SIGNALS), ATOMS, da.from_array(limits, 9), sparse_output=True).compute()
    assert_allclose(found.toarray(), omp(SIGNALS, ATOMS, limits), atol=1e-12)
    labelled = xr.DataArray(SIGNALS, {"row": np.arange(40) + 5}, ["row", "pixel"])
    found = omp(labelled.chunk(row=15, pixel=4), ATOMS, 2)
    assert found.chunks[0] == (15, 15, 10)
    xr.testing.assert_allclose(found, omp(labelled, ATOMS, 2))


@pytest.mark.parametrize("selector", [DictionarySelection, OnlineDictionarySelection])
def test_transform(selector):
    model = selector(4, candidates=ATOMS, n_nonzero=2, random_state=0).fit(SIGNALS)
    found = model.transform(uneven(SIGNALS))
    assert isinstance(found, da.Array)
    assert_allclose(found, model.transform(SIGNALS), atol=1e-12)
    with pytest.raises(TypeError, match="set_output"):
        model.set_output(transform="pandas").transform(uncomputable(SIGNALS))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("X", lambda table: spectral_norm(table, batch_ndim=1).value),
        ("p", lambda table: decode(table).labels),
        ("signals", lambda table: omp(table, ATOMS, 2)),
    ],
)
def test_values_are_checked_only_when_they_are_computed(name, call):
    assert len(call(uncomputable(PROBABILITIES))) == 40
    lazy = call(da.from_array(np.vstack([PROBABILITIES, np.full(6, np.nan)]), 10))
    with pytest.raises(ValueError, match=f"In chunk 4: {name} contains NaN at index"):
        lazy.compute()


@pytest.mark.parametrize(
    "call",
    [
        lambda table: decode(table, average="macro"),
        lambda table: decode([table, table]),
        lambda table: omp(table.ravel(), ATOMS, 2),
        lambda table: spectral_norm(table, batch_ndim=1, device="cuda"),
        lambda table: DictionarySelection(3, constraint=Average(1)).fit(SIGNALS).transform(table),
    ],
)
def test_what_is_no_batch_is_refused(call):
    with pytest.raises(TypeError, match=r"1\.9 kB, .* needs the data in memory"):
        call(uncomputable(PROBABILITIES))


def test_dask_is_not_imported_for_other_input():
    code = """
        import sys, nbopt
        for name in nbopt.__all__:
            getattr(nbopt, name)
        nbopt.cvar.cvar([1, 2], 0.5)
        print([name for name in sys.modules if name.startswith(("dask", "distributed", "nbopt._core.dask"))])
    """
    assert run_python(code) == "[]"
