"""Codes that end at an error, codes under a mask, and float32."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nbopt._impl.dictionary import tables
from nbopt.dictionary import Average, Block, DictionarySelection, Partition, PerAtom, omp, patch_candidates
from tests.dictionary.instances import gaussian
from tests.reference import dictionary as reference

each_rule = pytest.mark.parametrize("rule", ["exact", "correlation"])


def errors(signals, codes, atoms, mask=True):
    return (np.where(mask, signals - codes @ atoms, 0) ** 2).sum(axis=1)


@each_rule
def test_long_codes_are_those_of_least_squares(rule):
    signals, atoms = gaussian(0, 3, 37, 20)
    supports = [reference.pursuit([signal], atoms, 14, rule) for signal in signals]
    assert_allclose(
        omp(signals, atoms, 14, rule=rule), reference.codes_on(signals, atoms, supports), atol=1e-9
    )


@each_rule
def test_a_code_ends_at_the_first_step_within_its_error(rule, monkeypatch):
    monkeypatch.setattr(tables, "_SLAB_ENTRIES", 1)
    monkeypatch.setattr(tables, "_MIN_SLAB_ROWS", 16)
    (signals, atoms), allowed = gaussian(1, 50, 120, 90), np.geomspace(1e-3, 200, 50)
    codes = omp(signals, atoms, max_error=allowed, rule=rule)
    counts = np.count_nonzero(codes, axis=1)
    assert (counts.min(), counts.max() > 64) == (0, True)
    assert_allclose(codes, omp(signals, atoms, counts, rule=rule), atol=1e-9)
    assert (errors(signals, codes, atoms) <= allowed).all()
    shorter = omp(signals, atoms, (counts - 1).clip(0), rule=rule)
    assert (errors(signals, shorter, atoms) > allowed)[counts > 0].all()
    capped = omp(signals, atoms, 20, max_error=allowed, rule=rule, sparse_output=True)
    assert capped.has_canonical_format
    assert_array_equal(np.diff(capped.indptr), counts.clip(max=20))


def test_errors_of_nothing_and_of_everything():
    signals, atoms = gaussian(2)
    for scale in (1, 1e-200, 1e200):
        assert_allclose(omp(signals * scale, atoms, max_error=0) @ atoms / scale, signals, atol=1e-9)
    assert omp(signals, atoms, max_error=1e9, sparse_output=True).nnz == 0
    with pytest.raises(ValueError, match="give n_nonzero, max_error or both"):
        omp(signals, atoms)


@each_rule
@pytest.mark.parametrize("stop", [{"n_nonzero": 6}, {"max_error": 0.5}])
def test_a_mask_is_the_same_as_dropping_the_entries(rule, stop):
    signals, atoms = gaussian(3, 30, 21, 24)
    mask = np.random.default_rng(0).random(signals.shape) < 0.7
    mask[0], mask[1], atoms[4, 1:] = True, False, 0
    codes = omp(np.where(mask, signals, np.nan), atoms, mask=mask, rule=rule, **stop)
    assert not codes[1].any()
    for signal, seen, code in zip(signals, mask, codes, strict=True):
        assert_allclose(
            omp(np.where(seen, signal, np.inf), atoms, mask=seen, rule=rule, **stop), code, atol=1e-9
        )
        if seen.any():
            assert_allclose(omp(signal[seen], atoms[:, seen], rule=rule, **stop), code, atol=1e-9)
    with pytest.raises(ValueError, match=r"observed part of signals contains NaN at index \[0, 0\]"):
        omp(signals * np.nan, atoms, mask=mask, **stop)


def test_labelled_and_lazy_masks_and_errors():
    (signals, atoms), allowed = gaussian(4), np.linspace(0, 1, 8)
    mask = np.random.default_rng(0).random(signals.shape) < 0.8
    expected = omp(signals, atoms, 3, max_error=allowed, mask=mask)
    backwards = {"max_error": pd.Series(allowed)[::-1], "mask": pd.DataFrame(mask).iloc[::-1, ::-1]}
    assert_allclose(omp(pd.DataFrame(signals), atoms, 3, **backwards), expected)
    lazy = omp(
        da.from_array(signals.astype("f4"), 3), atoms, 3, max_error=allowed, mask=da.from_array(mask, 5)
    )
    assert lazy.dtype == lazy.compute().dtype == np.float32
    assert_allclose(lazy, expected, atol=1e-5)


@pytest.mark.parametrize("constraint", [None, Average(4), PerAtom(30), Partition(np.arange(10) % 2, 3)])
def test_transform_takes_both_and_keeps_float32(constraint):
    signals, atoms = gaussian(5, 30)
    mask = np.random.default_rng(0).random(signals.shape) < 0.8
    model = DictionarySelection(10, candidates=atoms, n_nonzero=1, constraint=constraint).fit(
        signals.astype("f4")
    )
    codes = model.transform(np.where(mask, signals, np.nan).astype("f4"), max_error=0.3, mask=mask)
    assert codes.dtype == model.codes_.dtype == model.inverse_transform(codes).dtype == np.float32
    assert 0 < errors(signals, codes, model.components_, mask).max() <= 0.3


def test_a_block_ends_at_the_sum_of_its_errors_and_takes_no_mask():
    (signals, atoms), groups = gaussian(6, 12), np.arange(12) % 3
    model = DictionarySelection(10, candidates=atoms, constraint=Block(groups)).fit(signals)
    missed = np.bincount(
        groups, errors(signals, model.transform(signals, max_error=groups), model.components_)
    )
    assert (missed <= [1e-9, 4, 8]).all()
    assert missed[2] > 0.1
    with pytest.raises(ValueError, match="mask cannot be used with Block"):
        model.transform(signals, mask=signals > 0)


def test_the_default_candidates_fit_raw_patches():
    raw = reference.patches(400) + 0.5
    assert DictionarySelection(40, candidates=patch_candidates(8)).fit(raw).error_ < 0.01
