"""The spectral norms of a batch in a Dask array, a block of tensors to a task."""

from functools import partial
from typing import Any

import dask.array as da

from nbopt._core.dask.arrays import Output, as_array, map_batch
from nbopt._impl.tensor.batch import TensorBatch
from nbopt._impl.tensor.bounds import Splits
from nbopt._impl.tensor.norms import spectral_norms
from nbopt._impl.tensor.search import SearchSettings
from nbopt._types import Array


def lazy_spectral_norms(
    batch: TensorBatch, starts: Any, settings: SearchSettings, splits: Splits | None
) -> list[Any]:
    """`spectral_norms`, as Dask arrays."""
    n_batch, arrays = len(batch.batch_axes), [batch.array]
    for name, given, n in [] if starts is None else batch.each_start(starts):
        part = batch.with_start_axis(as_array(given, name), name, n)
        arrays.append(da.broadcast_to(part, batch.batch_shape + part.shape[-2:]))
    vectors = [Output(complex if batch.field == "complex" else float, (n,)) for n in batch.shape]
    function = partial(
        _block_spectral_norms, batch.field, n_batch, settings._replace(batch_independent=True), splits
    )
    return map_batch(function, arrays, n_batch, [*[Output(float)] * 3, Output(bool), Output(int), *vectors])


def _block_spectral_norms(
    field: str, n_batch: int, settings: SearchSettings, splits: Splits | None, X: Array, *starts: Array
) -> list[Array]:
    return spectral_norms(
        TensorBatch(X, field, n_batch, None, "cpu"), starts or None, settings, splits, False
    )
