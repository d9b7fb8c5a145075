"""Hashable ids, their positions, and vectors over them."""

import contextlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from nbopt._core import checks
from nbopt._core.foreign import is_pandas
from nbopt._core.labels import Axis
from nbopt._core.lazy import require_in_memory
from nbopt._types import Array, Floats, Indices


def listed(items: Iterable[Any]) -> list[Any]:
    """Return a list of Python scalars. Times become pandas's, since NumPy would turn them into integers."""
    if not isinstance(items, np.ndarray):
        return list(items)
    return pd.Index(items).tolist() if items.dtype.kind in "mM" else items.tolist()


def _array_of(ids: Iterable[Any]) -> Array:
    """Return the ids as int64 if all are integers, which hash fastest, and otherwise as objects."""
    if getattr(ids, "ndim", 0) == 1 and np.asarray(ids).dtype.kind == "i":
        return np.asarray(ids, np.int64)
    array = np.fromiter(listed(ids) if isinstance(ids, np.ndarray) else ids, object)
    if pd.api.types.infer_dtype(array, skipna=False) in ("integer", "empty"):
        with contextlib.suppress(OverflowError):
            return array.astype(np.int64)
    return array


def _factorise(ids: Iterable[Any], name: str) -> tuple[Indices, Array]:
    try:
        codes, distinct = pd.factorize(_array_of(ids))
    except TypeError as error:
        raise TypeError(
            f"{name} must hold hashable ids, such as numbers, strings or tuples: {error}"
        ) from None
    if (codes < 0).any():
        raise ValueError(f"{name} has None or NaN for an id")
    return codes, distinct


def _index(distinct: Array, axis: str) -> pd.Index:
    return pd.Index(distinct, dtype=distinct.dtype, name=axis, tupleize_cols=False)


def index_of(ids: Iterable[Any], name: str, axis: str) -> pd.Index:
    """Return an index of the ids in their given order, and refuse an id that repeats."""
    require_in_memory(ids, name)
    if isinstance(ids, range):
        return pd.RangeIndex.from_range(ids, name=axis)
    codes, distinct = _factorise(ids, name)
    if len(distinct) < len(codes):
        raise ValueError(
            f"{name} has the id {distinct.tolist()[np.bincount(codes).argmax()]!r} more than once"
        )
    return _index(distinct, axis)


def number_vertices(
    pins: Iterable[Any], vertices: Iterable[Any] | None, name: str
) -> tuple[Indices, pd.Index]:
    """Return each pin's position among the vertices: those given, else sorted, else as first seen."""
    codes, distinct = _factorise(pins, name)
    if vertices is None:
        try:
            index = _index(np.sort(distinct), "vertex")
        except TypeError:
            index = _index(distinct, "vertex")
    else:
        index = index_of(vertices, "vertices", "vertex")
    return positions(index, distinct, name, container="vertices")[codes], index


def number_edges(owners: Iterable[Any], name: str) -> tuple[Indices, pd.Index]:
    """Return each entry's position among the distinct edge ids, which are in the order first seen."""
    codes, distinct = _factorise(owners, name)
    return codes, _index(distinct, "edge")


def positions(
    index: pd.Index, ids: Iterable[Any], name: str, *, container: str = "the hypergraph"
) -> Indices:
    codes, distinct = _factorise(ids, name)
    found = index.get_indexer(_index(distinct, ""))
    if (found < 0).any():
        missing = distinct[found < 0].tolist()
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise ValueError(f"{name} names the {index.name} {missing[0]!r}{more}, which is not in {container}")
    return found[codes].astype(np.int64, copy=False)


def members(index: pd.Index, ids: Any, name: str) -> Indices:
    """The positions of a collection of ids, or of one id. A tuple is one id if the index holds it."""
    if isinstance(ids, Mapping) or getattr(ids, "dtype", None) == np.dtype(bool):
        raise TypeError(
            f"{name} must list ids, and not be a mask or a mapping; for a mask, pass H.vertices[mask]"
        )
    require_in_memory(ids, name)
    is_single = isinstance(ids, str | bytes) or not np.iterable(ids)
    with contextlib.suppress(TypeError):
        is_single = is_single or (isinstance(ids, tuple | frozenset) and ids in index)
    return positions(index, [ids] if is_single else ids, name)


def entries(index: pd.Index, mapping: Any, name: str) -> tuple[Indices, Any]:
    """The positions and the values of a mapping from ids, or of a labelled series."""
    if isinstance(mapping, Mapping):
        return positions(index, mapping.keys(), name), list(mapping.values())
    if not is_labelled(mapping):
        raise TypeError(
            f"{name} must be a mapping from ids, or a labelled series; got {type(mapping).__name__}"
        )
    labels = index_of(Axis.of(mapping, 0).index, name, "")
    series = mapping if is_pandas(mapping) else mapping.to_series()
    return positions(index, labels, name), series.tolist()


def numbers(index: pd.Index, mapping: Any, name: str) -> tuple[Indices, Floats]:
    """As `entries`, for finite real values."""
    indices, given = entries(index, mapping, name)
    values = checks.numeric_array(given, name)
    checks.require_shape(values, name, (len(indices),))
    if len(non_finite := np.flatnonzero(~np.isfinite(values))):
        what = "NaN" if np.isnan(values[non_finite[0]]) else "infinity"
        where = index[indices[non_finite[:1]]].tolist()[0]
        raise ValueError(f"{name} contains {what} for the {index.name} {where!r}")
    return indices, checks.real_array(values, name, allow_empty=True)


def is_labelled(value: Any) -> bool:
    return isinstance(value, Mapping) or (
        getattr(value, "ndim", 0) == 1 and Axis.of(value, 0).index is not None
    )


def vector(index: pd.Index, value: Any, name: str, *, default: float = 0.0) -> Floats:
    """Read an array in the index's order, or a mapping or labelled series with `default` for the rest."""
    if not is_labelled(value):
        if isinstance(value, str | Set) or (isinstance(value, list) and value and isinstance(value[0], str)):
            raise TypeError(f"{name} must hold a number for each {index.name}, or map ids to numbers")
        return checks.real_array(value, name, shape=(len(index),), allow_empty=True)
    indices, values = numbers(index, value, name)
    out = np.full(len(index), default)
    out[indices] = values
    return checks.read_only(out)


def nonnegative_vector(index: pd.Index, value: Any, name: str, *, default: float = 0.0) -> Floats:
    """As `vector`, but a scalar is broadcast and negative values are refused."""
    require_in_memory(value, name)
    if not is_labelled(value) and not np.iterable(value):
        return checks.read_only(np.full(len(index), checks.number(value, name, at_least=0)))
    values = vector(index, value, name, default=default)
    if (values < 0).any():
        where = index[[values.argmin()]].tolist()[0]
        raise ValueError(f"{name} must not be negative; got {values.min():g} for the {index.name} {where!r}")
    return values
