"""Telling Dask's collections from data in memory, without importing Dask."""

import math
import sys
from typing import Any

from nbopt._core.foreign import is_from


def is_lazy(value: Any) -> bool:
    """Whether this is a Dask collection, or an xarray object that holds one."""
    if not hasattr(type(value), "__dask_graph__") or "dask" not in sys.modules:
        return False
    from dask.base import is_dask_collection

    return is_dask_collection(value)


def is_bag(value: Any) -> bool:
    return is_from(value, "dask.bag", "Bag")


def is_frame(value: Any) -> bool:
    """Whether this is Dask's data frame or series."""
    return hasattr(type(value), "to_dask_array")


def empty_like(frame: Any) -> Any:
    """A pandas object without rows that has the columns and dtypes of Dask's data frame or series."""
    from dask.dataframe.utils import make_meta

    return make_meta(frame)


def require_in_memory(value: Any, name: str, needer: str = "this function") -> None:
    """Refuse a Dask collection, or a list that starts with one, which NumPy would compute unasked."""
    if isinstance(value, list | tuple) and value and is_lazy(value[0]):
        value, name = value[0], f"{name}[0]"
    if is_lazy(value):
        raise TypeError(
            f"{name} is a Dask collection of {_size(value)}, and {needer} needs the data in memory. "
            f"Pass {name}.compute() if it fits, or a part of it."
        )


def _size(collection: Any) -> str:
    """As much as is known without computing anything."""
    if is_frame(collection):
        n_columns = len(collection.columns) if collection.ndim == 2 else 1
        return f"{collection.npartitions:,} partitions at about {_bytes(8 * n_columns)} a row"
    if hasattr(type(collection), "nbytes") and math.isfinite(collection.nbytes):
        return _bytes(collection.nbytes)
    return f"{len(collection.__dask_keys__()):,} partitions of unknown size"


def _bytes(count: float) -> str:
    power = min(int(math.log10(max(count, 1))) // 3, 4)
    return f"{round(count / 1000**power, 1):,g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"
