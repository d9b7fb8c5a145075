"""Codes for the rows of a Dask array, a chunk to a task."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from nbopt._core.dask.arrays import Output, as_array, as_table, map_batch, read_table, with_lengths
from nbopt._core.lazy import is_lazy, require_in_memory
from nbopt._impl.dictionary.constraints import Partition
from nbopt._types import Array

if TYPE_CHECKING:
    from nbopt._impl.dictionary.base import Selector


def code_lazily(code: Callable[..., Any], signals: Any, n_nonzero: Any) -> Any:
    """Map ``code(rows, n_nonzero=...)``, after a row of zeros has tried its other arguments."""
    if getattr(signals, "ndim", 2) < 2:
        require_in_memory(signals, "signals", "a single signal")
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


def transform_lazily(model: "Selector", X: Any, n_nonzero: Any, groups: Any) -> Any:
    constraint = model._constraint()
    if not isinstance(constraint, Partition | None):
        require_in_memory(X, "X", f"{type(constraint).__name__}, which ties rows together,")
    if (
        getattr(model, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        != "default"
    ):
        require_in_memory(X, "X", "the data frame that set_output asks for")
    table, coder = read_table(model, X, reset=False), copy(model).set_params(n_jobs=1)
    # Chunks have no names, and workers need no history.
    for name in ("feature_names_in_", "codes_", "_stream"):
        vars(coder).pop(name, None)
    limits = model.n_nonzero if n_nonzero is None else n_nonzero
    return code_lazily(partial(coder.transform, groups=groups), table, limits)
