"""Yes-or-no labels in their usual codings: 0/1, -1/+1, booleans, or a sparse matrix of those."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.foreign import tensor_values
from nbopt._core.memory import require_memory
from nbopt._types import Array


def indicators(value: Any, name: str) -> Any:
    """Return a boolean array, or for sparse input a canonical CSR array that stores only true entries."""
    if not sparse.issparse(value):
        array = checks.numeric_array(tensor_values(value), name)
        require_memory(2 * array.size, name, "Pass a part of it at a time, or a sparse matrix.")
        return array if array.dtype == bool else _positives(array, array.size, name)
    if value.ndim == 1:
        return indicators(value.toarray(), name)
    matrix = canonical_csr(value, name)
    positive = _positives(matrix.data, math.prod(matrix.shape), name)
    matrix = sparse.csr_array((positive, matrix.indices, matrix.indptr), matrix.shape, copy=True)
    matrix.eliminate_zeros()
    return matrix


def dense_indicators(value: Any, name: str) -> Array:
    found = indicators(value, name)
    if not sparse.issparse(found):
        return found
    require_memory(math.prod(found.shape), f"A dense copy of {name}", "Pass a part of it at a time.")
    return found.toarray()


def canonical_csr(value: Any, name: str) -> Any:
    """Return a CSR array with sorted, distinct and valid indices. It may share the input's memory."""
    try:
        matrix = sparse.csr_array(value)
        matrix.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _positives(stored: Array, size: int, name: str) -> Array:
    """Which of the stored entries are 1. The others of `size` entries are 0."""
    positive = stored == 1
    n_positive = np.count_nonzero(positive)
    if n_positive + np.count_nonzero(stored == 0) == stored.size:
        return positive
    if stored.dtype.kind in "if" and n_positive + np.count_nonzero(stored == -1) == size:
        return positive
    found = np.unique(stored if stored.size == size else np.append(stored, 0))
    if np.isnan(found).any():
        raise ValueError(f"{name} contains NaN; drop the rows with unknown labels, or fill them")
    shown = ", ".join(map(str, found[:5].tolist())) + (", ..." if len(found) > 5 else "")
    raise ValueError(f"{name} must hold 0 and 1, or -1 and 1, or booleans; got {shown}")
