import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from nbopt import InfeasibleError
from nbopt.fmeasure import decode, expected_f
from nbopt.kernels import fmeasure as kernels
from tests.reference import fmeasure as reference

chances = st.one_of(st.sampled_from([0.0, 1.0, 0.5, 0.2, 1e-300, 1 - 2**-53]), st.floats(0, 1))
betas = st.one_of(st.sampled_from([0.0, 1.0, 1e-9, 1e9, 1e100]), st.floats(0.01, 100))
SHAPES = {
    "skewed": lambda generator, n: generator.beta(0.2, 2, n),
    "uniform": lambda generator, n: generator.random(n),
    "rare": lambda generator, n: generator.random(n) * 3 / n,
    "tied": lambda generator, n: generator.random(n).round(1),
    "certain": lambda generator, n: 1.0 * (generator.random(n) < 0.1),
    "equal": lambda generator, n: np.full(n, 0.3),
    "rising": lambda generator, n: np.linspace(0, 1, n),
    "all scales": lambda generator, n: 10.0 ** generator.uniform(-320, 0, n),
    "a few sure": lambda generator, n: np.where(np.arange(n) % (n // 3) == 1, 0.99, 1 / n),
}


@settings(max_examples=400)
@given(st.lists(chances, max_size=7), betas, st.sampled_from([0, 0.5, 1]), st.data())
def test_against_enumeration(p, beta, zero_division, data):
    p, options = np.array(p), {"beta": beta, "zero_division": zero_division}
    top = np.arange(len(p) + 1)[:, None] > np.argsort(np.argsort(-p))
    assert_allclose(expected_f(p, **options), reference.expected_f_of(top, p, **options), 0, 1e-13)
    least = data.draw(st.just(0) | st.integers(0, len(p)))
    most = data.draw(st.just(9) | st.integers(least, 8))
    found, sets = decode(p, min_labels=least, max_labels=most, **options), reference.all_sets(len(p))
    allowed = sets[(sets.sum(axis=1) >= least) & (sets.sum(axis=1) <= most)]
    assert least <= found.labels.sum() <= most
    assert found.expected_f == pytest.approx(reference.expected_f_of(allowed, p, **options).max(), abs=1e-13)
    assert found.expected_f == pytest.approx(
        reference.expected_f_of([found.labels], p, **options)[0], abs=1e-13
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("q", "r"), [(1, 1), (4, 1), (1, 4), (30, 1)])
def test_against_the_quadratic_algorithm(shape, q, r):
    p = SHAPES[shape](np.random.default_rng(0), 500)
    expected = reference.quadratic(p, q, r, 1.0, np.longdouble).astype(float)
    assert_allclose(expected_f(p, beta=(q / r) ** 0.5, zero_division=1), expected, 0, 1e-13)


@pytest.mark.parametrize("shape", SHAPES)
def test_sorting_only_a_window_loses_nothing(shape):
    generator = np.random.default_rng(1)
    for trial in range(60):
        p = SHAPES[shape](generator, int(10 ** generator.uniform(1, 4.3)))
        options = {"beta": generator.choice([0, 0.1, 1, 1, 2, 30]), "zero_division": trial % 2}
        least, most = np.sort(generator.integers(0, len(p) + 1, 2)) if trial % 3 else (0, len(p))
        found, f = decode(p, min_labels=least, max_labels=most, **options), expected_f(p, **options)
        size = found.labels.sum()
        assert least <= size <= most
        assert p[found.labels].min(initial=1) >= p[~found.labels].max(initial=0)
        assert_allclose([found.expected_f, f[size]], f[least : most + 1].max(), 0, 1e-12)


@pytest.mark.parametrize(
    ("high", "n_high", "low", "beta"),
    [(0.7, 100_000, 0.05, 1), (0.9, 5, 1e-6, 2), (0.3, 500_000, 0.29, 0.5), (0.02, 4000, 1e-5, 1)],
)
def test_a_million_items_against_binomial_counts(high, n_high, low, beta):
    n = 10**6
    p = np.random.default_rng(0).permutation(np.repeat([high, low], [n_high, n - n_high]))
    f, found = expected_f(p, beta=beta, zero_division=1), decode(p, beta=beta)
    for k in (1, n_high, n_high + 1, 777_777, n):
        assert f[k] == pytest.approx(reference.two_values(high, n_high, low, n - n_high, k, beta), abs=1e-12)
    assert f[0] == pytest.approx(np.exp(n_high * np.log1p(-high) + (n - n_high) * np.log1p(-low)), rel=1e-11)
    exact = reference.two_values(high, n_high, low, n - n_high, found.labels.sum(), beta)
    assert_allclose([found.expected_f, f[1:].max()], exact, 0, 1e-12)


def test_a_later_peak_is_found():
    p = [0.9, 0.9, 0.2, 0.2, 0.2, 0.2]
    assert_allclose(expected_f(p, beta=2)[[2, 3, 6]], [0.757327, 0.757190, 0.768209], atol=1e-6)
    assert decode(p, beta=2).labels.all()


def test_the_value_of_two_empty_sets_changes_the_decision():
    p = [0.1, 0.05]
    assert decode(p, zero_division=0).labels.tolist() == [True, False]
    found = decode(p, zero_division=1)
    assert (found.labels.any(), found.expected_f) == (False, pytest.approx(0.855))


def test_certain_equal_and_absent_probabilities():
    assert decode([1, 0, 1, 0]).labels.tolist() == [True, False, True, False]
    assert decode([1, 0, 1, 0]).expected_f == pytest.approx(1)
    assert not decode(np.zeros(100)).labels.any()
    assert decode(np.full(100, 0.01)).labels.all()
    assert decode(np.full(4, 0.5), max_labels=2).labels.tolist() == [True, True, False, False]
    assert expected_f([], zero_division=1).tolist() == [1]
    assert (decode([], zero_division=1).labels.shape, decode([], zero_division=1).expected_f) == ((0,), 1)
    for shape in [(0, 3), (3, 0)]:
        for average in ("samples", "macro", "micro"):
            assert decode(np.empty(shape), average=average).labels.shape == shape
            assert decode(sparse.csr_array(shape), average=average).labels.shape == shape


@pytest.mark.parametrize("bad", [-1e-9, 1.000001])
def test_values_outside_the_unit_interval_are_refused(bad):
    for call, p in [(expected_f, [0.5, bad]), (decode, [0.5, bad]), (decode, sparse.csr_array([[0, bad]]))]:
        with pytest.raises(ValueError, match="p must hold probabilities"):
            call(p)


def test_limits_that_cannot_hold_are_refused():
    for limits in ({"min_labels": 3}, {"min_labels": 2, "max_labels": 1}):
        with pytest.raises(InfeasibleError, match="min_labels"):
            decode([[0.5, 0.5]] * 4, **limits)


@pytest.mark.parametrize("limits", [{}, {"min_labels": 4}, {"min_labels": 1, "max_labels": 2}])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_rows_columns_and_the_whole_are_decisions(convert, limits):
    generator = np.random.default_rng(2)
    p = generator.random((12, 9)) * (generator.random((12, 9)) < 0.25)
    p[3] = p[:, 2] = 0
    for average, groups, back in [
        ("samples", p, np.asarray),
        ("macro", p.T, np.transpose),
        ("micro", [p.ravel()], lambda labels: np.reshape(labels, p.shape)),
    ][: 1 if limits else 3]:  # limits are on rows, which test_row_limits.py has for the other two
        found, each = decode(convert(p), average=average, **limits), [decode(g, **limits) for g in groups]
        assert sparse.issparse(found.labels) == (convert is not np.asarray)
        assert_array_equal(sparse.csr_array(found.labels).toarray(), back([one.labels for one in each]))
        assert_allclose(found.expected_f, [one.expected_f for one in each], 0, 1e-14)


def test_a_huge_sparse_matrix_stays_sparse():
    p = sparse.coo_array(([0.9, 0.1, 0.8], ([0, 0, 99_999], [5, 10**6, 7])), (10**5, 10**7))
    assert decode(p, zero_division=1).labels.nnz == 2
    assert decode(p, average="micro", min_labels=2).labels.nnz == 2 * 10**5
    assert decode(p, average="macro", max_labels=1).labels.nnz == 2
    assert decode(sparse.coo_array([0, 0.9, 0.1])).labels.toarray().tolist() == [False, True, False]


def test_the_list_of_a_multi_output_classifier():
    X, Y = np.arange(6.0)[:, None], np.array([[0, 0, 1, 1, 1, 1], [0] * 6, [1] * 6]).T
    tree = DecisionTreeClassifier().fit(X, Y)
    assert_array_equal(decode(tree.predict_proba(X), classes=tree.classes_).labels, Y)
    with pytest.raises(ValueError, match=r"p\[1\] has one column.*classes=model.classes_"):
        decode(tree.predict_proba(X))
    assert decode([np.array([[0.1, 0.9]]), np.array([[0.9, 0.1]])]).labels.tolist() == [[True, False]]


@pytest.mark.parametrize("convert", [pd.DataFrame, xr.DataArray])
def test_labels_are_carried(convert):
    frame = pd.DataFrame([[0.9, 0.1, 0.7], [0.2, 0.8, 0.1]], ["x", "y"], ["a", "b", "c"])
    p = convert(frame.rename_axis(index="row", columns="tag"))
    for average, dims in {"samples": ("row",), "macro": ("tag",), "micro": ()}.items():
        found = decode(p, average=average).to_xarray()
        assert (found.labels.dims, found.expected_f.dims) == (("row", "tag"), dims)
        assert found.labels.sel(row="y", tag="b")
    assert decode(frame.to_numpy(), average="macro").to_xarray().expected_f.dims == ("label",)


def test_kernels_from_a_users_parallel_loop():
    @numba.njit(parallel=True)
    def by_column(p, labels, f, curves):
        for k in numba.prange(p.shape[1]):
            found = kernels.decode(p[:, k], 2, 1)
            f[k], curve = found.expected_f + found.status, kernels.expected_f(p[:, k], 2, 1)
            for i in range(len(p)):
                labels[i, k], curves[i, k] = found.labels[i], curve[i + 1]

    p = np.random.default_rng(3).beta(0.3, 2, (700, 4)).round(3)
    p[0, 3] = np.nan
    before, labels, f, curves = p.copy(), np.empty(p.shape, bool), np.empty(4), np.empty(p.shape)
    by_column(p, labels, f, curves)
    expected = decode(p[:, :3], beta=2, zero_division=1, average="macro")
    assert_array_equal(labels[:, :3], expected.labels)
    assert_allclose(f[:3], expected.expected_f)
    assert_allclose(curves[:, 1], expected_f(p[:, 1], beta=2)[1:], 0, 1e-14)
    assert np.isnan([f[3], *curves[:, 3]]).all()
    assert_array_equal(p, before)


def test_kernels_report_bad_input():
    for p, beta, zero_division in [
        ([1.5], 1.0, 0.0),
        ([0.5], -1.0, 0.0),
        ([0.5], np.inf, 0.0),
        ([0.5], 1.0, 2.0),
    ]:
        assert kernels.decode(np.array(p), beta, zero_division).status == -1
        assert np.isnan(kernels.expected_f(np.array(p), beta, zero_division)).all()
    assert kernels.decode(np.empty(0), 1.0, 1.0)[1:] == (1, 0)
    assert kernels.expected_f(np.empty(0), 1.0, 1.0).tolist() == [1]
