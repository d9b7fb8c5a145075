import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from nbopt._impl.cvar.dask import tails
from nbopt.cvar import cvar, value_at_risk
from tests.dask.inputs import of_unknown_length, uncomputable, uneven

generator = np.random.default_rng(0)
NORMAL = generator.standard_normal(3000)
SAMPLES = {
    "normal": NORMAL,
    "sorted": np.sort(NORMAL),
    "ties": np.round(NORMAL) * np.sign(NORMAL),
    "constant": np.full(3000, -2.5),
    "close": 1 + np.round(100 * NORMAL) * 2.0**-52,
    "huge": NORMAL * 1e307,
    "all scales": np.exp(150 * NORMAL),
    "integers": generator.integers(-50, 50, 3000, np.int8),
}


@pytest.fixture(autouse=True)
def few_bins(monkeypatch):
    """So that these samples take several passes, as a billion values do."""
    monkeypatch.setattr(tails, "COLUMN_BITS", 7)


@pytest.mark.parametrize("name", SAMPLES)
def test_tails_are_exact(name):
    losses, weights = SAMPLES[name], np.random.default_rng(1).integers(0, 4, 3000) * 1.0
    for tail, given in [(1e-9, None), (0.29, None), (1.0, None), (0.1, weights), (0.9, 1e-200 * weights)]:
        lazy = {"sample_weight": None if given is None else da.from_array(given, 1100)}
        assert cvar(uneven(losses), tail, **lazy) == pytest.approx(
            cvar(losses, tail, sample_weight=given), 1e-12
        )
        if tail != 0.9:  # there, rounding in the weights decides between two neighbours
            assert value_at_risk(uneven(losses), tail, **lazy) == value_at_risk(
                losses, tail, sample_weight=given
            )


def test_the_driver_never_holds_more_values_than_bins(monkeypatch):
    held, finish = [], tails._finish
    monkeypatch.setattr(tails, "_finish", lambda kept, *rest: held.append(len(kept)) or finish(kept, *rest))
    for losses in SAMPLES.values():
        cvar(da.from_array(losses, 1000), 0.5)
    assert 1 < max(held) <= 2**7


@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_any_axis(axis):
    cube = NORMAL.reshape(50, 20, 3)
    weights = np.arange(cube.size).reshape(cube.shape) if axis is None else np.arange(cube.shape[axis])
    found = cvar(da.from_array(cube, (17, 8, 2)), 0.2, axis=axis, sample_weight=weights)
    assert isinstance(found, float if axis is None else np.ndarray)
    assert_allclose(found, cvar(cube, 0.2, axis=axis, sample_weight=weights), rtol=1e-12)


def test_a_large_result_stays_lazy():
    table, weights = generator.standard_normal((6, 5000)), np.arange(6.0)
    assert cvar(uncomputable(table[:, :4097]), 0.4).shape == (4097,)
    found = cvar(
        xr.DataArray(table, dims=["day", "site"]).chunk(day=4, site=2000),
        0.4,
        dim="day",
        sample_weight=weights,
    )
    assert found.chunks == ((2000, 2000, 1000),)
    assert_array_equal(found, cvar(table, 0.4, sample_weight=weights))


def test_labels_and_unknown_lengths():
    frame = pd.DataFrame(NORMAL.reshape(-1, 3), columns=list("abc")).assign(weight=np.arange(1000))
    lazy = dd.from_pandas(frame, 3)
    pd.testing.assert_series_equal(cvar(lazy, 0.1), cvar(frame, 0.1))
    expected = cvar(frame.a, 0.1, sample_weight=frame.weight)
    for weights in (lazy.weight, frame.weight, dd.from_pandas(frame.weight, 2)):
        assert cvar(lazy.a, 0.1, sample_weight=weights) == pytest.approx(expected, 1e-12)
    by_column = {"axis": 1, "sample_weight": {"weight": 0, "c": 1, "b": 2, "a": 3}}
    assert_allclose(cvar(lazy, 0.5, **by_column), cvar(frame, 0.5, **by_column))
    assert cvar(lazy.a, 0.1, sample_weight=2) == pytest.approx(cvar(frame.a, 0.1), 1e-12)
    assert cvar(of_unknown_length(NORMAL), 0.1) == pytest.approx(cvar(NORMAL, 0.1), 1e-12)
    labelled = xr.DataArray(frame, dims=["day", "asset"])
    backwards = labelled.sel(asset="weight")[::-1]
    xr.testing.assert_allclose(
        cvar(labelled.chunk(day=300), 0.1, dim="day", sample_weight=backwards.chunk(day=400)),
        cvar(labelled, 0.1, dim="day", sample_weight=backwards),
    )


@pytest.mark.parametrize(
    ("losses", "weights", "message"),
    [
        (np.append(NORMAL, np.nan), None, r"In chunk 5: losses contains NaN"),
        (NORMAL[:0], None, "losses is empty"),
        (NORMAL, np.zeros(3000), "sample_weight must have a positive"),
        (NORMAL, -np.ones(3000), "sample_weight must not be negative"),
        (NORMAL, np.ones(5), "3000 and 5"),
    ],
)
def test_bad_values_are_refused(losses, weights, message):
    for chunked in (uneven, of_unknown_length)[: 1 + (len(losses) > 0)]:
        with pytest.raises(ValueError, match=message):
            cvar(chunked(losses), 0.1, sample_weight=weights)
