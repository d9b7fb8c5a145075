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


def dense_rows(matrix: Any, name: str) -> tuple[Floats, Floats]:
    """Return a nonnegative float64 matrix and its rows' sums, after one pass over it."""
    array = checks.numeric_array(tensor_values(matrix), name)
    if array.dtype != np.float64 or not (array.flags.c_contiguous and array.flags.aligned and array.size):
        array = checks.real_array(array, name)
    checks.require_shape(array, name, (None, None))
    array = checks.read_only(array)
    sums = nonnegative_row_sums(array)
    if not np.isfinite(sums).all():
        checks.require_finite(array, name)
        if array.min() < 0:
            _refuse_negative(array, name)
        raise ValueError(f"{name} is too large for its rows to be added up; scale it down")
    return array, sums


def sparse_rows(matrix: Any, name: str, *, signed: bool = False) -> Any:
    """Return a float64 CSR array of our own, without stored zeros."""
    if not sparse.issparse(matrix):
        return sparse.csr_array(
            checks.real_array(tensor_values(matrix), name, shape=(None, None))
            if signed
            else dense_rows(matrix, name)[0]
        )
    checks.require_shape(matrix, name, (None, None))
    if not 0 < min(matrix.shape) <= max(matrix.shape) <= _MAX_COLUMNS:
        raise ValueError(f"{name} must have from 1 to {_MAX_COLUMNS:,} rows and columns; got {matrix.shape}")
    if matrix.dtype.kind == "c":
        raise TypeError(f"{name} must be real; got complex numbers")
    require_memory(32 * sum(matrix.shape), name, "Drop its empty rows and columns.")
    rows = canonical_csr(matrix.astype(np.float64), name)
    checks.require_finite(rows.data, f"The stored part of {name}")
    if not signed and rows.data.min(initial=0) < 0:
        _refuse_negative(rows, name)
    rows.eliminate_zeros()
    return rows


def _refuse_negative(matrix: Any, name: str) -> None:
    where = [int(index) for index in np.unravel_index(matrix.argmin(), matrix.shape)]
    raise ValueError(f"{name} must not be negative; got {matrix.min():g} at index {where}")


def square_rows(matrix: Any, name: str, *, signed: bool = False) -> tuple[Any, Axis]:
    """Return a square matrix, or a networkx graph's, as `sparse_rows` does, and its labels."""
    if is_from(matrix, "networkx", "Graph") and len(matrix):
        import networkx
        import pandas

        nodes = Axis("pandas", None, pandas.Index(list(matrix), tupleize_cols=False))
        return sparse_rows(networkx.to_scipy_sparse_array(matrix), name, signed=signed), nodes
    rows = sparse_rows(matrix, name, signed=signed)
    if rows.shape[0] != rows.shape[1]:
        raise ValueError(f"{name} must be square; got shape {rows.shape}")
    items = Axis.of(matrix, 0)
    if items.index is not None and set(items.index) == set(columns := _labels_of_columns(matrix)):
        order = items.align({label: position for position, label in enumerate(columns)}, name)
        rows = rows[:, order].sorted_indices()
    return rows, items


def _labels_of_columns(matrix: Any) -> list[Any]:
    index = Axis.of(matrix, 1).index
    return [] if index is None or not index.is_unique else list(index)


def off_diagonal(rows: Any) -> Any:
    return (sparse.triu(rows, 1) + sparse.tril(rows, -1)).tocsr()


def csr_arrays(rows: Any) -> tuple[Indices, Array, Floats]:
    """The starts, columns and values of CSR rows, in the one form that the objectives compile for."""
    return rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data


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
