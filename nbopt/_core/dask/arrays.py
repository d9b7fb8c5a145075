"""Dask arrays and data frames: reading them as chunks of rows, and mapping a function over a batch lazily."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from nbopt._core import checks
from nbopt._core.dask.chunks import Chunks, in_chunk
from nbopt._core.dask.shuffles import require_fixed_order
from nbopt._core.foreign import is_xarray
from nbopt._core.lazy import empty_like, is_frame, is_lazy, require_in_memory
from nbopt._types import Array


def as_array(value: Any, name: str) -> Any:
    """Return a Dask array, and compute nothing. A data frame gives one whose length is unknown."""
    if not is_lazy(value):
        return da.from_array(np.asarray(value), chunks=-1, name=False)
    if is_frame(value):
        checks.require_no_times(empty_like(value), name)
        return value.map_partitions(_values, meta=_values(empty_like(value)))
    array = value.data if is_xarray(value) else value
    if not isinstance(array, da.Array):
        require_in_memory(value, name, "unless it is an array or a data frame, this function")
    return array


def _values(partition: Any) -> Array:
    """Nullable and mixed columns of numbers would otherwise become objects."""
    if partition.ndim == 2 and all(dtype.kind in "biuf" for dtype in partition.dtypes):
        return partition.to_numpy(float)
    return np.asarray(partition)


def as_table(value: Any, name: str) -> Any:
    """Return a matrix whose chunks hold whole rows, in a fixed order."""
    require_fixed_order(value, name)
    array = as_array(value, name)
    if array.ndim != 2 or not array.shape[1] > 0:
        raise ValueError(f"{name} must be a matrix with a known number of columns; got shape {array.shape}")
    checks.numeric_array(np.empty(0, array.dtype), name)
    return whole_along(array, [1])


def whole_along(array: Any, axes: Sequence[int]) -> Any:
    """Give each chunk the whole of these axes, and less of the others if it would grow too large."""
    if all(array.numblocks[axis] == 1 for axis in axes):
        return array
    if any(math.isnan(array.shape[axis]) for axis in axes):
        array = with_lengths(array)
    joined = array.rechunk(dict.fromkeys(axes, -1))
    if math.isnan(array.size) or math.prod(joined.chunksize) <= max(math.prod(array.chunksize), 2**24):
        return joined
    return array.rechunk({axis: -1 if axis in axes else "auto" for axis in range(array.ndim)})


def with_lengths(array: Any) -> Any:
    """Count the chunks' lengths if they are unknown, which takes a pass."""
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def flattened(value: Any, name: str) -> Any:
    array = as_array(value, name)
    return array if array.ndim == 1 else with_lengths(array).ravel()


def rows_together(name: str, table: Any, columns: Mapping[str, Any]) -> list[Any]:
    """Cut a table, and vectors with an entry for each row, into matching chunks. ``None`` stays so."""
    given = {name: table} | {key: value for key, value in columns.items() if value is not None}
    arrays = {key: as_array(value, key) for key, value in given.items()}
    arrays = {key: whole_along(array, range(1, array.ndim)) for key, array in arrays.items()}
    first, vectors = arrays[name], [key for key in given if key != name and arrays[key].ndim]
    # Parts of one data frame match, though their lengths are unknown.
    matched = all(
        is_lazy(given[key])
        and arrays[key].numblocks[0] == first.numblocks[0]
        and math.isnan(arrays[key].size + first.size)
        for key in vectors
    )
    if not matched:
        first = with_lengths(first)
        for key in vectors:
            array = with_lengths(arrays[key])
            if len(array) != len(first):
                raise ValueError(
                    f"{name} and {key} have inconsistent numbers of samples: {len(first)} and {len(array)}"
                )
            arrays[key] = array.rechunk({0: first.chunks[0]})
    return [Chunks.of(arrays[key]) if key in given else None for key in (name, *columns)]


class Output(NamedTuple):
    """The dtype of a result, its shape for one member of a batch, and what makes a block of its kind."""

    dtype: Any
    shape: tuple[int, ...] = ()
    kind: Callable[[Array], Any] = np.asarray


def map_batch(
    function: Callable[..., Sequence[Array]], arrays: Sequence[Any], n_batch: int, outputs: Sequence[Output]
) -> list[Any]:
    """Apply a function to blocks of the first `n_batch` axes, which the arrays share. Nothing is computed."""
    first = whole_along(arrays[0], range(n_batch, arrays[0].ndim))
    batch, inputs, n_axes = tuple(range(n_batch)), [], n_batch
    for k, array in enumerate([first, *arrays[1:]]):
        array = array.rechunk(first.chunks[:n_batch] + (-1,) * (array.ndim - n_batch)) if k else array
        inputs += [array, batch + tuple(range(n_axes, n_axes := n_axes + array.ndim - n_batch))]
    places = da.from_array(np.arange(first.npartitions).reshape(first.numblocks[:n_batch]), chunks=1)
    results = da.blockwise(
        partial(_call_on_block, function, outputs),
        batch,
        places,
        batch,
        *inputs,
        adjust_chunks=dict(enumerate(first.chunks[:n_batch])),
        align_arrays=False,
        concatenate=True,
        token="nbopt-batch",
        meta=np.empty((0,) * n_batch, object),
    )
    lazy = []
    for k, (dtype, shape, kind) in enumerate(outputs):
        own = dict(enumerate(shape, n_batch))
        meta = kind(np.empty((0,) * (n_batch + len(shape)), dtype))
        lazy.append(da.blockwise(getitem, (*batch, *own), results, batch, k, None, new_axes=own, meta=meta))
    return lazy


def _call_on_block(
    function: Callable[..., Sequence[Array]], outputs: Sequence[Output], place: Array, *blocks: Array
) -> Sequence[Array]:
    batch_shape = blocks[0].shape[: place.ndim]
    if 0 in batch_shape:
        return [kind(np.empty(batch_shape + shape, dtype)) for dtype, shape, kind in outputs]
    with in_chunk(place.item()):
        return function(*blocks)


def read_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record or check a lazy table's columns, as `check_table` does, and return it as an array."""
    from sklearn.utils.validation import validate_data

    array = as_table(X, "X")
    header = empty_like(X) if is_frame(X) else np.empty((0, array.shape[1]))
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    return array
