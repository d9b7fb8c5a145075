"""Keeping rows together after a shuffle, which gives them in another order each time that it is computed.

Dask optimises each collection on its own, so two columns of one shuffled frame come from two shuffles.
"""

import re
from typing import Any

import dask
import numpy as np
from dask.core import flatten
from dask.optimization import cull

from nbopt._core.lazy import empty_like, is_frame, is_lazy

# The tasks that collect rows in order of arrival, on disk or between workers.
_UNORDERED = re.compile(r"(^|-)(z?partd|shuffle-transfer|hash-join-transfer)")
_NO_ORDER = "comes from a Dask shuffle, such as a merge or a sort, so its rows have no fixed order"


def in_one_order(**arguments: Any) -> list[Any]:
    """Return arguments that are matched row by row, in an order that they share and that lasts.

    Those that come from the same shuffles are computed together, and persisted. Scalars pass through.
    """
    by_row = {name: value for name, value in arguments.items() if is_lazy(value) or np.iterable(value)}
    lazy = {name: value for name, value in by_row.items() if is_lazy(value)}
    if len(by_row) < 2 or not (shuffled := [name for name in lazy if _is_shuffled(lazy[name])]):
        return list(arguments.values())
    parts = {
        name: each.to_delayed(optimize_graph=False) if is_frame(each) else [each]
        for name, each in lazy.items()
    }
    graph = {key: task for each in parts.values() for key, task in each[0].__dask_graph__().items()}
    sources = {
        name: _unordered_tasks(cull(graph, list(flatten([part.__dask_keys__() for part in each])))[0])
        for name, each in parts.items()
    }
    for name in by_row:
        if sources.get(name) != sources[shuffled[0]]:
            raise ValueError(
                f"{shuffled[0]} {_NO_ORDER}, and cannot be matched with {name}. Pass columns of one data "
                "frame, or persist() the frame before you take them."
            )
    [kept] = dask.persist(parts, optimize_graph=False)
    return [_like(value, kept[name]) if name in kept else value for name, value in arguments.items()]


def require_fixed_order(value: Any, name: str) -> None:
    """A lazy result for each row of a frame is an array, which only its position ties to the frame."""
    if is_frame(value) and _is_shuffled(value):
        raise ValueError(
            f"{name} {_NO_ORDER}, and the result could not be matched with them. Call persist() on the "
            "data frame first."
        )


def _is_shuffled(collection: Any) -> bool:
    return bool(_unordered_tasks(collection.__dask_graph__()))


def _unordered_tasks(graph: Any) -> set[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
    return set(filter(_UNORDERED.search, names))


def _like(collection: Any, parts: list[Any]) -> Any:
    if not is_frame(collection):
        return parts[0]
    import dask.dataframe as dd

    return dd.from_delayed(parts, meta=empty_like(collection), verify_meta=False)
