"""The spectral norms of a batch in a Dask array, a block of tensors to a task."""

from functools import partial
from typing import Any

import dask.array as da

from nbopt._core.dask.arrays import Output, as_array, map_batch
from nbopt._impl.tensor.batch import Batch
from nbopt._impl.tensor.norms import measure
from nbopt._impl.tensor.search import Settings
from nbopt._types import Array


def measure_lazily(batch: Batch, starts: Any, settings: Settings, bound: bool) -> list[Any]:
    """`measure`, as Dask arrays."""
    n_batch, arrays = len(batch.outer), [batch.array]
    for name, given, n in [] if starts is None else batch.each_start(starts):
        part = batch.with_start_axis(as_array(given, name), name, n)
        arrays.append(da.broadcast_to(part, batch.batch_shape + part.shape[-2:]))
    vectors = [Output(complex if batch.field == "complex" else float, (n,)) for n in batch.shape]
    function = partial(_measure_block, batch.field, n_batch, settings._replace(apart=True), bound)
    return map_batch(function, arrays, n_batch, [*[Output(float)] * 3, Output(bool), *vectors])


def _measure_block(
    field: str, n_batch: int, settings: Settings, bound: bool, X: Array, *starts: Array
) -> list[Array]:
    return measure(Batch(X, field, n_batch, None, "cpu"), starts or None, settings, bound, False)
