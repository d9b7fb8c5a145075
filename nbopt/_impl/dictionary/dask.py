"""Codes for the rows of a Dask array, a chunk to a task."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from nbopt._core.dask.arrays import Output, as_array, as_table, map_batch, read_table, with_lengths
from nbopt._core.dask.shuffles import in_one_order
from nbopt._core.lazy import is_lazy, require_in_memory
from nbopt._types import Array


def code_lazily(code: Callable[..., Any], signals: Any, n_nonzero: Any) -> Any:
    """Map ``code(rows, n_nonzero=...)`` over the chunks, after checking its options on a row of zeros."""
    if getattr(signals, "ndim", 2) < 2:
        require_in_memory(signals, "signals", "a single signal")
    signals, n_nonzero = in_one_order(signals=signals, n_nonzero=n_nonzero)
    arrays = [as_table(signals, "signals")]
    by_row = is_lazy(n_nonzero) or np.ndim(n_nonzero) > 0
    if by_row:
        arrays = [with_lengths(each) for each in (arrays[0], as_array(n_nonzero, "n_nonzero"))]
        if arrays[1].shape != arrays[0].shape[:1]:
            raise ValueError(f"n_nonzero must have shape {arrays[0].shape[:1]}; got {arrays[1].shape}")
    example = code(np.zeros((1, arrays[0].shape[1])), n_nonzero=1 if by_row else n_nonzero)
    output = Output(float, example.shape[1:], sparse.csr_array if sparse.issparse(example) else np.asarray)
    function = partial(_code_rows, code) if by_row else partial(_code_rows, code, n_nonzero=n_nonzero)
    return map_batch(function, arrays, 1, [output])[0]


def _code_rows(code: Callable[..., Any], rows: Array, n_nonzero: Any) -> list[Any]:
    return [code(rows, n_nonzero=n_nonzero)]


def transform_lazily(model: BaseEstimator, X: Any, n_nonzero: Any, groups: Any) -> Any:
    table, coder = read_table(model, X, reset=False), copy(model).set_params(n_jobs=1)
    # Chunks have no column names, and workers need neither the training codes nor the learners.
    for name in ("feature_names_in_", "codes_", "_stream"):
        vars(coder).pop(name, None)
    if hasattr(coder.transform(np.zeros((1, table.shape[1])), n_nonzero=1), "columns"):
        require_in_memory(X, "X", "the data frame that set_output asks for")
    return code_lazily(partial(coder.transform, groups=groups), table, n_nonzero)
