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


def code_lazily(code: Callable[..., Any], signals: Any, **stops: Any) -> Any:
    """Map ``code(rows, **stops)`` over the chunks, after checking its options on a row of zeros.

    Those of n_nonzero, max_error and mask that have an entry for each row are cut into chunks too.
    """
    if getattr(signals, "ndim", 2) < 2:
        require_in_memory(signals, "signals", "a single signal")
    signals, *ordered = in_one_order(signals=signals, **stops)
    stops, arrays = dict(zip(stops, ordered, strict=True)), [as_table(signals, "signals")]
    by_row = [
        name
        for name, value in stops.items()
        if (value.ndim if is_lazy(value) else np.ndim(value)) > (name == "mask")
    ]
    if by_row:
        arrays = [
            with_lengths(each) for each in (arrays[0], *(as_array(stops[name], name) for name in by_row))
        ]
    for name, array in zip(by_row, arrays[1:], strict=True):
        if array.shape != (shape := arrays[0].shape[: 1 + (name == "mask")]):
            raise ValueError(f"{name} must have shape {shape}; got {array.shape}")
    code = partial(code, **{name: value for name, value in stops.items() if name not in by_row})
    zeros = np.zeros((1, arrays[0].shape[1]), arrays[0].dtype)
    example = _code_rows(code, by_row, zeros, *(np.ones((1, *array.shape[1:])) for array in arrays[1:]))[0]
    output = Output(
        example.dtype, example.shape[1:], sparse.csr_array if sparse.issparse(example) else np.asarray
    )
    return map_batch(partial(_code_rows, code, by_row), arrays, 1, [output])[0]


def _code_rows(code: Callable[..., Any], names: list[str], rows: Array, *stops: Array) -> list[Any]:
    return [code(rows, **dict(zip(names, stops, strict=True)))]


def transform_lazily(model: BaseEstimator, X: Any, groups: Any, **stops: Any) -> Any:
    table, coder = read_table(model, X, reset=False), copy(model).set_params(n_jobs=1)
    # Chunks have no column names, and workers need neither the training codes nor the learners.
    for name in ("feature_names_in_", "codes_", "_stream"):
        vars(coder).pop(name, None)
    if hasattr(coder.transform(np.zeros((1, table.shape[1])), n_nonzero=1), "columns"):
        require_in_memory(X, "X", "the data frame that set_output asks for")
    return code_lazily(partial(coder.transform, groups=groups), table, **stops)
