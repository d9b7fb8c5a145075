"""Checking a batch of features, and cutting it into chunks for the kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import validate_data

from nbopt._core import checks
from nbopt._core.estimator import check_table
from nbopt._core.progress import slices
from nbopt._impl.csdpp.rows_kernels import is_canonical, pack_dense, pack_sparse
from nbopt._numeric.csr import Csr

# A chunk has about this many entries of X and Y, so that scratch space does not grow with the batch.
_CHUNK_ENTRIES = 2**18
_CHUNK_STEPS = 10**8


def read_rows(model: Any, X: Any, reset: bool) -> tuple[Any, float]:
    """Return a float64 array or a canonical CSR matrix, and a bound on the rows' squared lengths."""
    # scikit-learn's checks would cost many times what a row does, so input that needs nothing skips them.
    if not reset and not hasattr(model, "feature_names_in_") and (found := _native(X, model.n_features_in_)):
        table, entries = found
        if (total := np.einsum("i,i", entries, entries)) < np.inf:
            return table, total
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and shape[0] == 0 < shape[1]:
        validate_data(model, X, reset=reset, skip_check_array=True)
        return sparse.csr_array(shape) if sparse.issparse(X) else np.empty(shape), -np.inf
    return check_table(model, X, reset=reset), np.inf


def require_short_rows(X: Any, max_squared_length: float) -> None:
    squares = row_norms(X, squared=True)
    if len(squares) and not squares.max() <= max_squared_length:
        raise ValueError(
            f"Row {squares.argmax()} of X has a squared length of {squares.max():.2g}. Above "
            f"{max(max_squared_length, 0):.2g}, rounding would spoil the model. Scale X, or raise l2"
        )


def _native(X: Any, n_features: int) -> tuple[Any, Any] | None:
    """X as the kernels take it and its entries, if it needs at most a cast."""
    if type(X) is np.ndarray:
        if X.shape[1:] == (n_features,) and X.dtype.kind in "fiub":
            if not (X.dtype == np.float64 and X.flags.c_contiguous and X.flags.aligned):
                if X.size > _CHUNK_ENTRIES:
                    return None
                X = X.astype(np.float64, order="C")
            return X, X.ravel()
    elif type(X) in (sparse.csr_array, sparse.csr_matrix) and X.shape[1:] == (n_features,):
        has_shape = len(X.indptr) == X.shape[0] + 1 and X.data.shape == X.indices.shape
        if has_shape and X.dtype.kind in "fiub" and is_canonical(X.indptr, X.indices, n_features):
            X = X if X.dtype == np.float64 else X.astype(np.float64)
            return X, X.data
    return None


def n_entries(X: Any) -> int:
    return X.size if isinstance(X, np.ndarray) else len(X.data)


def pack(X: Any, part: slice, fit_intercept: bool) -> Csr:
    if isinstance(X, np.ndarray):
        return pack_dense(checks.read_only(X[part]), fit_intercept)
    return pack_sparse(X.indptr[part.start : part.stop + 1], X.indices, X.data, X.shape[1], fit_intercept)


def row_slices(X: Any, n_labels: int, steps_per_row: float) -> Iterator[slice]:
    """Cut the rows into chunks of bounded time and memory."""
    n_rows = X.shape[0]
    if n_rows == 1:
        yield slice(0, 1)
        return
    row_length = n_entries(X) // max(n_rows, 1)
    max_rows = max(_CHUNK_ENTRIES // (row_length + n_labels), 64)
    first_length = int(_CHUNK_STEPS / (steps_per_row + row_length * n_labels + 1))
    for first, last in slices(n_rows, first=min(max(first_length, 1), max_rows)):
        for start in range(first, last, max_rows):
            yield slice(start, min(start + max_rows, last))
