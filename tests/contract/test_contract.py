"""What holds for every public function and estimator."""

import dataclasses
import inspect
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta

import dask.array as da
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info

import nbopt
from nbopt._core import threads
from nbopt._core.results import Result
from tests.contract.case import CASES
from tests.dask.inputs import uncomputable


def each(condition=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in CASES if condition(case)], ids=str)


def as_pandas(array):
    if array.ndim > 2:
        return array
    return pd.Series(array) if array.ndim == 1 else pd.DataFrame(array)


def as_polars(array):
    if array.ndim > 2:
        return array
    return pl.Series(array) if array.ndim == 1 else pl.DataFrame(array, orient="row")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "list": lambda array: array.tolist(),
    "float16": lambda array: array.astype(np.float16),
    "float32": lambda array: array.astype(np.float32),
    "int8": lambda array: array.astype(np.int8),
    "big-endian": lambda array: array.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "read-only": read_only,
    "pandas": as_pandas,
    "polars": as_polars,
    "xarray": xr.DataArray,
}
# Functions whose results are choices, models or pictures, which nobody would take for differentiable.
DECISIONS = {"best_threshold", "decode", "decode_joint", "explain", "masking_curve", "path", "viterbi"}
DECISIONS |= {"coverage", "exemplars", "facility_location", "feature_based", "k_coverage", "k_cut", "revenue"}
DECISIONS |= {"graph_cut", "log_determinant", "probabilistic_coverage", "saturated_coverage"}
BAD_SHARED_OPTIONS = {
    "n_jobs": [0, 1.5],
    "random_state": [-1, "seed", 0.5],
    "progress": ["yes"],
    "tol": [-1, np.nan],
    "max_iter": [0, 1.5],
    "device": ["tpu"],
}


def refused(name):
    return pytest.raises((ValueError, TypeError), match=rf"\b{re.escape(name)}\b")


def holds_labels(case, name):
    """Whether an argument's entries are names of things, which may be of any type."""
    if case.target.__name__ in ("CRF", "SemiMarkovCRF"):
        return name == "y"
    return case.target.__name__ in ("from_table", "span_f1") or case.variant == "discrete"


def plain_parameters(model):
    """A wrapped estimator has no equality, but its own parameters are listed too."""
    return {name: value for name, value in model.get_params().items() if not hasattr(value, "get_params")}


def spoiled_arrays(case):
    """Yield an argument's name, and the arrays with that argument spoiled."""
    for name, array in case.arrays.items():
        for value in [np.nan] + [np.inf] * (name not in case.may_be_infinite):
            spoiled = array.astype(float)
            spoiled.flat[-1] = value
            yield name, {name: spoiled}
        if name not in case.any_shape:
            yield name, {name: np.ones((2, 2, 2, *array.shape))}
        if name not in case.may_be_empty:
            yield name, {name: array[:0]}
        yield name, {name: [[1, 2], [3]]}


@each(lambda case: case.arrays)
def test_every_form_of_input_gives_the_same_result(case):
    expected = case.run()
    for form, convert in FORMS.items():
        found = case.run({name: convert(array) for name, array in case.arrays.items()})
        rtol = 1e-7 if form == "float32" and case.keeps_float32 else 1e-9
        assert_allclose(found, expected, rtol=rtol, atol=1e-9, err_msg=form)


@each(lambda case: case.sequences)
def test_a_list_of_sequences_in_any_form_gives_the_same_result(case):
    expected = case.run()
    for form, convert in FORMS.items():
        found = case.run({name: list(map(convert, case.arrays[name])) for name in case.sequences})
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9, err_msg=form)


@each(lambda case: case.sparse)
def test_sparse_input_gives_the_same_result(case):
    expected = case.run()
    for convert in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix):
        found = case.run(case.as_sparse(convert))
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())


@each(lambda case: case.lazy)
def test_dask_input_gives_the_same_result(case):
    found = case.run({name: da.from_array(case.arrays[name], 3) for name in case.lazy})
    assert_allclose(found, case.run(), rtol=1e-9, atol=1e-9)


@each(lambda case: case.lazy and all(case.arrays[name].ndim <= 2 for name in case.lazy))
def test_columns_of_a_shuffled_dask_frame_stay_together_or_are_refused(case):
    parts = {name: pd.DataFrame(case.arrays[name]).add_prefix(name) for name in case.lazy}
    table = dd.from_pandas(pd.concat(parts.values(), axis=1).reset_index(), 3).shuffle("index")
    given = {
        name: table[list(part) if case.arrays[name].ndim == 2 else f"{name}0"] for name, part in parts.items()
    }
    if case.is_estimator or case.target.__module__ == "nbopt.cvar":
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # it predicts without names
            found = case.numbers(case.call(given))
        assert_allclose(found, case.run(), rtol=1e-4, atol=1e-4)
    else:
        with pytest.raises(ValueError, match="no fixed order"):
            case.call(given)


@each(lambda case: any(array.ndim == 2 for array in case.arrays.values()))
def test_a_column_of_dates_or_durations_is_refused_by_name(case):
    for name, array in case.arrays.items():
        for value in [date(2020, 1, 1), timedelta(1)] * (array.ndim == 2 and not holds_labels(case, name)):
            frame = as_polars(array).with_columns(column_0=pl.lit(value))
            for given in (frame, frame.to_pandas()):
                with refused(name):
                    case.call({name: given})


@each(lambda case: case.arrays and not holds_labels(case, next(iter(case.arrays))))
def test_a_tensor_that_tracks_a_gradient_gives_a_decision_or_a_refusal(case):
    torch = pytest.importorskip("torch")
    name, array = next(iter(case.arrays.items()))
    tracked = {name: torch.tensor(array, dtype=torch.float64, requires_grad=True)}
    if case.is_estimator or case.target.__name__ in DECISIONS:
        assert_allclose(case.run(tracked), case.run(), rtol=1e-9, atol=1e-9)
    else:
        with pytest.raises(TypeError, match=rf"{name}.* requires a gradient"):
            case.call(tracked)
        with torch.no_grad():
            assert_allclose(case.run(tracked), case.run(), rtol=1e-9, atol=1e-9)


@each(lambda case: case.arrays)
def test_other_dask_input_is_refused_with_its_size_and_not_computed(case):
    for name in case.arrays.keys() - set(case.lazy[:1]):
        lazy = uncomputable(case.arrays[name])
        for given in (lazy, xr.DataArray(lazy)):
            with pytest.raises(TypeError, match=rf"\b{name} is a Dask .* [\d.]+ k?B, .* in memory"):
                case.call({name: given})


@each(lambda case: case.is_estimator)
def test_fitted_models_stay_lazy_or_refuse_dask_input(case):
    model, lazy = case.call(), uncomputable(case.arrays["X"])
    for name, _ in inspect.getmembers(type(model), inspect.isfunction):
        if name.startswith("_") or name == "fit" or not hasattr(model, name):
            continue
        parameters = inspect.signature(getattr(model, name)).parameters
        if "X" in parameters:
            arrays = case.arrays | {"y": case.arrays.get("y", case.arrays.get("Y"))}
            given = {key: value for key, value in arrays.items() if key in parameters}
            try:
                outcome = getattr(model, name)(**given | {"X": lazy})
            except TypeError as error:
                outcome = str(error)
            assert isinstance(outcome, da.Array) or "needs the data in memory" in outcome, name


@each(lambda case: case.arrays)
def test_input_is_left_as_it_was(case):
    given = {name: array.copy() for name, array in case.arrays.items()}
    case.run(given)
    for name, array in given.items():
        assert_array_equal(array, case.arrays[name])
        assert array.flags.writeable


@each(lambda case: case.arrays)
def test_bad_arrays_are_refused_by_name(case):
    for name, arrays in spoiled_arrays(case):
        with refused(name):
            case.call(arrays)


@each()
def test_bad_options_are_refused_by_name(case):
    shared = {name: values for name, values in BAD_SHARED_OPTIONS.items() if case.takes(name)}
    for name, values in (shared | case.bad_options).items():
        for value in values:
            with refused(name):
                case.call(**{name: value})


@each(lambda case: case.too_large)
def test_work_beyond_memory_is_refused_with_its_size(case):
    with pytest.raises(ValueError, match=r"needs [\d,.]+ GB"):
        case.call(case.too_large())


@each(lambda case: case.units)
def test_units_do_not_matter(case):
    arrays, convert_back = case.units()
    expected = case.run()
    tolerance = 1e-2 if case.settings().get("solver") in ("sgd", "published") else 1e-6
    assert_allclose(convert_back(case.run(arrays)), expected, atol=tolerance * np.abs(expected).max())


@each(lambda case: case.labelled)
def test_labelled_input_gives_labelled_output(case):
    name, array = next(iter(case.arrays.items()))
    dims = [f"axis{k}" for k in range(array.ndim)]
    coords = {dim: [f"{dim}-{k}" for k in range(size)] for dim, size in zip(dims, array.shape, strict=True)}
    given = xr.DataArray(array, coords, dims)
    found = case.labelled(case.call({name: given}))
    assert found.dims[-1] in dims
    assert found.indexes[found.dims[-1]].equals(given.indexes[found.dims[-1]])
    if array.ndim <= 2:
        assert list(case.labelled(case.call({name: given.to_pandas()})).index) == coords[found.dims[-1]]
    if array.ndim == 2 and found.dims[-1] == dims[1]:
        frame = pl.DataFrame(array, coords[dims[1]], orient="row")
        assert list(case.labelled(case.call({name: frame})).index) == coords[dims[1]]


@each(lambda case: not case.is_estimator)
def test_results_are_frozen_short_and_convertible(case):
    result = case.call()
    assert_array_equal(case.numbers(pickle.loads(pickle.dumps(result))), case.numbers(result))
    if isinstance(result, Result):
        names = [field.name for field in dataclasses.fields(result)]
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, names[0], None)
        assert len(repr(result)) < 300
        assert all(name in repr(result) for name in names)
        assert isinstance(result.to_xarray(), xr.Dataset)
        assert all(f"<th>{name}</th>" in result._repr_html_() for name in names)
        assert len(result._repr_html_()) < 3000


@each(lambda case: case.is_estimator)
def test_fitted_models_show_as_html(case):
    assert case.target.__name__ in case.call()._repr_html_()


@each(lambda case: case.starved)
def test_stopping_short_warns_and_says_so(case):
    with pytest.warns(ConvergenceWarning, match=r"[Rr]aise|[Tt]ry") as caught:
        result = case.call(**case.starved)
    assert not np.all(result.converged_ if case.is_estimator else result.converged)
    assert "tests" in caught[0].filename


@each(lambda case: case.takes("random_state"))
def test_a_seed_repeats_and_global_state_is_left_alone(case):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert_array_equal(case.run(random_state=7), case.run(random_state=7))
    assert_array_equal(*(case.run(random_state=np.random.default_rng(7)) for _ in range(2)))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@each(lambda case: case.takes("n_jobs"))
def test_the_thread_count_changes_no_bit(case, monkeypatch):
    @contextmanager
    def counted(most):
        with claim(most) as count:
            counts.append(count)
            yield count

    claim, counts = threads._claim_threads, [1]
    monkeypatch.setattr(threads, "_claim_threads", counted)
    arrays = case.large() if case.large else None
    expected = case.run(arrays, n_jobs=1)
    assert max(counts) == 1
    for n_jobs in (None, 64):
        assert_array_equal(case.run(arrays, n_jobs=n_jobs), expected)
    assert (max(counts) > 1) != case.serial or numba.config.NUMBA_NUM_THREADS == 1


@each()
def test_four_python_threads_agree_and_restore_blas(case):
    arrays = case.large() if case.large else None
    expected, pools = case.run(arrays), threadpool_info()
    with ThreadPoolExecutor(4) as executor:
        for found in executor.map(lambda _: case.run(arrays), range(4)):
            assert_array_equal(found, expected)
    assert threadpool_info() == pools


@each()
def test_nothing_is_printed_unless_asked(case, capfd):
    expected = case.run()
    assert capfd.readouterr() == ("", "")
    if case.takes("progress"):
        assert_array_equal(case.run(progress=True), expected)
        assert "/s" in capfd.readouterr().err


@each()
def test_options_are_keyword_only_with_the_shared_defaults(case):
    parameters = inspect.signature(case.target).parameters
    for name, default in {"random_state": None, "n_jobs": None, "progress": False, "device": "cpu"}.items():
        if name in parameters:
            assert parameters[name].default == default
            assert parameters[name].kind is inspect.Parameter.KEYWORD_ONLY


@each(lambda case: case.is_estimator)
def test_a_refused_fit_leaves_the_model_as_it_was(case):
    model = case.call()
    before = pickle.dumps(model)
    for name, arrays in spoiled_arrays(case):
        for method in ("fit", "partial_fit"):
            if hasattr(model, method):
                with refused(name):
                    getattr(model, method)(**case.arrays | arrays)
                assert pickle.dumps(model) == before


@each(lambda case: case.is_estimator)
def test_saved_and_pickled_models_predict_and_go_on_alike(case, tmp_path):
    model = case.call()
    nbopt.save(model, tmp_path / "model")
    models = [model, nbopt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    for _ in range(2):
        for other in models[1:]:
            assert vars(other).keys() == vars(model).keys()
            assert plain_parameters(other) == plain_parameters(model)
            assert_array_equal(case.numbers(other), case.numbers(model))
        if hasattr(model, "partial_fit") and "l1" not in case.options:
            for other in models:
                other.partial_fit(**case.arrays)


@each(lambda case: case.is_estimator and case.failing_checks is not None)
def test_scikit_learn_checks(case):
    with warnings.catch_warnings(action="ignore"):  # its tables are random, so fits may warn
        check_estimator(case.target(**case.settings()), expected_failed_checks=case.failing_checks)


@each(lambda case: case.is_estimator and case.failing_checks is None)
def test_scikit_learn_checks_that_need_no_table(case):
    for check in (
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
    ):
        check(case.target.__name__, case.target(**case.settings()))
