"""Rows as the learners take them: in CSR form, without zeros, and with the constant as a last column."""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices


@jit
def pack_dense(X: Array, fit_intercept: bool) -> Csr:
    n_rows, n_features = X.shape
    values, columns = np.empty(n_rows * (n_features + 1)), np.empty(n_rows * (n_features + 1), np.int64)
    starts, count = np.zeros(n_rows + 1, np.int64), 0
    for i in range(n_rows):
        for j in range(n_features):
            values[np.uint64(count)], columns[np.uint64(count)] = X[i, j], j
            count += X[i, j] != 0
        values[count], columns[count] = 1.0, n_features
        count += fit_intercept
        starts[i + 1] = count
    return Csr(starts, columns, values)


@jit
def pack_sparse(indptr: Array, indices: Array, data: Floats, n_features: int, fit_intercept: bool) -> Csr:
    """`indptr` may be a slice of a matrix's."""
    n_rows = len(indptr) - 1
    size = indptr[n_rows] - indptr[0] + n_rows
    values, columns = np.empty(size), np.empty(size, np.int64)
    starts, count = np.zeros(n_rows + 1, np.int64), 0
    for i in range(n_rows):
        for e in range(indptr[i], indptr[i + 1]):
            values[np.uint64(count)], columns[np.uint64(count)] = data[np.uint64(e)], indices[np.uint64(e)]
            count += data[np.uint64(e)] != 0
        values[count], columns[count] = 1.0, n_features
        count += fit_intercept
        starts[i + 1] = count
    return Csr(starts, columns, values)


@jit
def is_canonical(indptr: Array, indices: Array, n_features: int) -> bool:
    """Whether each row's columns rise, and lie in range."""
    n_bad = 0
    for i in range(len(indptr) - 1):
        if not 0 <= indptr[i] <= indptr[i + 1] <= len(indices):
            return False
        previous = -1
        for e in range(indptr[i], indptr[i + 1]):
            n_bad += (indices[np.uint64(e)] <= previous) | (indices[np.uint64(e)] >= n_features)
            previous = indices[np.uint64(e)]
    return n_bad == 0


@jit.inline
def row_of(rows: Csr, i: int) -> tuple[Floats, Indices]:
    start, stop = rows.starts[i], rows.starts[i + 1]
    return rows.values[start:stop], rows.columns[start:stop]
