"""From a user's matrix to an objective's fields."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.foreign import is_from, tensor_values
from nbopt._core.indicators import canonical_csr
from nbopt._core.labels import Axis
from nbopt._core.memory import require_memory
from nbopt._impl.submodular.point_kernels import nonnegative_row_sums
from nbopt._types import Array, Floats, Indices

_MAX_COLUMNS = 2**32 - 1
# Below this share of nonzero entries, dense input is quicker as CSR, and small enough to convert.
_SPARSE_SHARE = 0.1


def float_matrix(matrix: Any, name: str) -> Array:
    """Return a read-only, C-ordered matrix of unchecked entries, in float32 if that holds it exactly."""
    array = checks.numeric_array(tensor_values(matrix), name)
    checks.require_shape(array, name, (None, None))
    if array.dtype.kind == "c" or not array.size:
        checks.real_array(array, name)  # which refuses it
    dtype = np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    if array.dtype != dtype or not array.flags.c_contiguous:
        require_memory(
            dtype.itemsize * array.size, f"A {dtype} copy of {name}", "Pass a part of it at a time."
        )
    return checks.read_only(np.require(array, dtype, ["C", "A"]))


def dense_rows(matrix: Any, name: str) -> tuple[Floats, Floats]:
    """Return a nonnegative float64 matrix and its rows' sums, after one pass over it."""
    array = checks.numeric_array(tensor_values(matrix), name)
    if array.dtype != np.float64 or not (array.flags.c_contiguous and array.flags.aligned and array.size):
        array = checks.real_array(array, name)
    checks.require_shape(array, name, (None, None))
    array = checks.read_only(array)
    return array, _checked_sums(array, name)


def _checked_sums(array: Array, name: str) -> Floats:
    sums = nonnegative_row_sums(array)
    if not np.isfinite(sums).all():
        checks.require_finite(array, name)
        if array.min() < 0:
            _refuse_negative(array, name)
        raise ValueError(f"{name} is too large for its rows to be added up; scale it down")
    return sums


def kept_matrix(matrix: Any, name: str, *, signed: bool = False) -> Any:
    """Return a checked dense or CSR matrix, which shares float32 and float64 values with the user's."""
    if sparse.issparse(matrix):
        if matrix.dtype not in (np.float32, np.float64):
            return sparse_rows(matrix, name, signed=signed)
        _require_sparse_shape(matrix, name)
        return _checked_entries(canonical_csr(matrix, name), name, signed)
    array = float_matrix(matrix, name)
    if signed:
        checks.require_finite(array, name)
        return array
    _checked_sums(array, name)
    sample = array[:: -(-len(array) // 127)]
    return sparse.csr_array(array) if np.count_nonzero(sample) < _SPARSE_SHARE * sample.size else array


def sparse_rows(matrix: Any, name: str, *, signed: bool = False) -> Any:
    """Return a float64 CSR array of our own, without stored zeros."""
    if not sparse.issparse(matrix):
        return sparse.csr_array(
            checks.real_array(tensor_values(matrix), name, shape=(None, None))
            if signed
            else dense_rows(matrix, name)[0]
        )
    _require_sparse_shape(matrix, name)
    if matrix.dtype.kind == "c":
        raise TypeError(f"{name} must be real; got complex numbers")
    rows = _checked_entries(canonical_csr(matrix.astype(np.float64), name), name, signed)
    rows.eliminate_zeros()
    return rows


def _require_sparse_shape(matrix: Any, name: str) -> None:
    checks.require_shape(matrix, name, (None, None))
    if not 0 < min(matrix.shape) <= max(matrix.shape) <= _MAX_COLUMNS:
        raise ValueError(f"{name} must have from 1 to {_MAX_COLUMNS:,} rows and columns; got {matrix.shape}")
    require_memory(32 * sum(matrix.shape), name, "Drop its empty rows and columns.")


def _checked_entries(rows: Any, name: str, signed: bool) -> Any:
    checks.require_finite(rows.data, f"The stored part of {name}")
    if not signed and rows.data.min(initial=0) < 0:
        _refuse_negative(rows, name)
    return rows


def _refuse_negative(matrix: Any, name: str) -> None:
    where = [int(index) for index in np.unravel_index(matrix.argmin(), matrix.shape)]
    raise ValueError(f"{name} must not be negative; got {matrix.min():g} at index {where}")


def square_matrix(matrix: Any, name: str, *, signed: bool = False) -> tuple[Any, Axis]:
    """Return a square matrix, or a networkx graph's, as `kept_matrix` does, and its labels."""
    if is_from(matrix, "networkx", "Graph") and len(matrix):
        import networkx
        import pandas

        nodes = Axis("pandas", None, pandas.Index(list(matrix), tupleize_cols=False))
        return sparse_rows(networkx.to_scipy_sparse_array(matrix), name, signed=signed), nodes
    rows = kept_matrix(matrix, name, signed=signed)
    if rows.shape[0] != rows.shape[1]:
        raise ValueError(f"{name} must be square; got shape {rows.shape}")
    items = Axis.of(matrix, 0)
    if items.index is not None and set(items.index) == set(columns := _labels_of_columns(matrix)):
        order = items.align({label: position for position, label in enumerate(columns)}, name)
        if order != sorted(order):
            rows = kept_matrix(rows[:, order], name, signed=signed)
    return rows, items


def square_rows(matrix: Any, name: str, *, signed: bool = False) -> tuple[Any, Axis]:
    """`square_matrix`, in the form that `sparse_rows` gives."""
    rows, items = square_matrix(matrix, name, signed=signed)
    return sparse_rows(rows, name, signed=signed), items


def _labels_of_columns(matrix: Any) -> list[Any]:
    index = Axis.of(matrix, 1).index
    return [] if index is None or not index.is_unique else list(index)


def off_diagonal(rows: Any) -> Any:
    return (sparse.triu(rows, 1) + sparse.tril(rows, -1)).tocsr()


def csr_arrays(rows: Any) -> tuple[Indices, Array, Floats]:
    """The starts, columns and values of CSR rows, in the one form that the objectives compile for."""
    return rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data


def row_arrays(matrix: Any) -> tuple[Indices, Array, Array]:
    """The same for a matrix that may be dense, whose rows then list no columns. The values are not copied."""
    if sparse.issparse(matrix):
        return csr_arrays(matrix)
    return np.arange(len(matrix) + 1) * matrix.shape[1], np.empty(0, np.uint32), matrix.ravel()


def column_weights(weights: Any, matrix: Any, n_columns: int) -> Floats:
    if weights is None:
        return np.ones(n_columns)
    return nonnegative_vector(weights, "weights", Axis.of(matrix, 1), n_columns).copy()


def nonnegative_vector(value: Any, name: str, axis: Axis, size: int) -> Floats:
    vector = checks.real_array(axis.align(value, name), name, shape=(size,))
    if vector.min() < 0:
        _refuse_negative(vector, name)
    return vector


def is_vector(value: Array, length: int, *, at_least: float = -np.inf) -> bool:
    return value.shape == (length,) and (at_least == -np.inf or length == 0 or value.min() >= at_least)


def is_csr(starts: Indices, columns: Array, n_rows: int, n_columns: int) -> bool:
    """Whether these are the `csr_arrays` of a matrix of that shape."""
    return bool(
        starts.dtype.kind in "iu"
        and columns.dtype.kind in "iu"
        and starts.shape == (n_rows + 1,)
        and starts[0] == 0
        and columns.shape == (starts[-1],)
        and (starts[1:] >= starts[:-1]).all()
        and (
            len(columns) == 0
            or (columns.max() < n_columns and (columns.dtype.kind == "u" or columns.min() >= 0))
        )
    )


def is_rows(starts: Indices, columns: Array, values: Array, n_columns: int, any_sign: bool) -> bool:
    """Whether these are the `row_arrays` of a matrix with so many columns."""
    is_dense = (
        columns.shape == (0,)
        and starts.dtype.kind == "i"
        and starts[0] == 0
        and (np.diff(starts) == n_columns).all()
    )
    return bool(
        (is_dense or is_csr(starts, columns, len(starts) - 1, n_columns))
        and values.dtype.kind == "f"
        and is_vector(values, starts[-1], at_least=-np.inf if any_sign else 0)
    )
