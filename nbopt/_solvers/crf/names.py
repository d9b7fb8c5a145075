"""Feature dicts and string lists as sparse rows, read as python-crfsuite reads them.

Most of the time of tagging goes here. So entries are looked up a few thousand at a time by ``map``,
in a table per key: no Python code runs, and no string is joined, for an entry that was seen before.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from itertools import chain, compress, count, repeat
from numbers import Real
from typing import Any

import numpy as np

from nbopt.kernels._types import Array, Floats

# In the tables of keys, a column c with the value 0 is kept as _ZERO - c.
UNKNOWN, _UNSEEN, _ZERO = -1, -2, -3
_TEXT, _NUMBER, _OTHER = range(3)
_KINDS = {str: _TEXT} | dict.fromkeys((bool, int, float, np.bool_, np.int64, np.float32, np.float64), _NUMBER)
_NO_TABLE: dict[Any, int] = {}

# The position, column and value of each entry. Values are None when all are 1.
Entries = tuple[Array, Array, Floats | None]


class Vocabulary:
    """The column of each attribute name. Without `names`, it grows to take every name that it meets."""

    def __init__(self, names: list[str] | None = None) -> None:
        self.columns = defaultdict(count().__next__) if names is None else dict(zip(names, count()))
        self.tables: dict[str, dict[Any, int]] = defaultdict(dict)

    def freeze(self) -> list[str]:
        """Stop growing, and return the names."""
        self.columns = dict(self.columns)
        return list(self.columns)

    def read(self, positions: list[Any]) -> Entries:
        """Return the entries in order of position. Names that are not known have the column UNKNOWN."""
        kinds = set(map(type, positions))
        if kinds == {dict}:
            return self._read_dicts(positions)
        if kinds <= {list, tuple}:
            names = list(chain.from_iterable(positions))
            if set(map(type, names)) <= {str}:
                return _owners(positions), self._look_up(names), None
        return self._read_any(enumerate(map(position_entries, positions)))

    def _look_up(self, names: Iterable[str]) -> Array:
        if isinstance(self.columns, defaultdict):
            return np.fromiter(map(self.columns.__getitem__, names), np.int32)
        return np.fromiter(map(self.columns.get, names, repeat(UNKNOWN)), np.int32)

    def _read_any(self, parts: Iterable[tuple[int, Iterable[tuple[str, float]]]]) -> Entries:
        entries = [(owner, name, value) for owner, part in parts for name, value in part]
        owners, names, values = zip(*entries, strict=True) if entries else ((), (), ())
        return np.array(owners, np.int32), self._look_up(names), np.array(values, np.float64)

    def _read_dicts(self, positions: list[dict[Any, Any]]) -> Entries:
        keys = list(chain.from_iterable(positions))
        given = list(chain.from_iterable(map(dict.values, positions)))
        owners = _owners(positions)
        try:
            columns = self._recall(keys, given)
        except TypeError:  # a list or a dict among the values
            columns = self._recall(keys, [value if type(value) in _KINDS else None for value in given])
        values = np.ones(len(keys))
        zeros = np.flatnonzero(columns <= _ZERO)
        values[zeros], columns[zeros] = 0.0, _ZERO - columns[zeros]

        unseen = np.flatnonzero(columns == _UNSEEN)
        keys, given = (list(map(items.__getitem__, unseen.tolist())) for items in (keys, given))
        kinds = np.fromiter(map(_KINDS.get, map(type, given), repeat(_OTHER)), np.int8, len(given))
        if not set(map(type, keys)) <= {str}:
            kinds[:] = _OTHER

        def of_kind(kind: int) -> tuple[Array, list[Any], list[Any]]:
            chosen = (kinds == kind).tolist()
            return unseen[kinds == kind], list(compress(keys, chosen)), list(compress(given, chosen))

        where, own_keys, texts = of_kind(_TEXT)
        found = columns[where] = self._look_up(map(":".join, zip(own_keys, texts, strict=True)))
        self._keep(own_keys, texts, found, found >= 0)
        if len(where) < len(unseen):
            where, own_keys, numbers = of_kind(_NUMBER)
            found = columns[where] = self._look_up(own_keys)
            sizes = values[where] = np.array(numbers, np.float64)
            is_flag = (found >= 0) & ((sizes == 0) | (sizes == 1))
            self._keep(own_keys, numbers, np.where(sizes == 0, _ZERO - found, found), is_flag)
            where, own_keys, others = of_kind(_OTHER)
            if len(where):
                columns[where] = UNKNOWN
                parts = zip(owners[where].tolist(), map(_entries, map(_text, own_keys), others), strict=True)
                more = self._read_any(parts)
                owners, columns, values = (
                    np.r_[pair] for pair in zip((owners, columns, values), more, strict=True)
                )
                order = np.argsort(owners, kind="stable")
                return owners[order], columns[order], values[order]
        return owners, columns, None if (values == 1).all() else values

    def _recall(self, keys: list[Any], values: list[Any]) -> Array:
        tables = map(self.tables.get, keys, repeat(_NO_TABLE))
        get: Callable[..., int] = dict.get
        return np.fromiter(map(get, tables, values, repeat(_UNSEEN)), np.int32, len(keys))

    def _keep(self, keys: list[str], values: list[Any], columns: Array, wanted: Array) -> None:
        chosen = wanted.tolist()
        tables = map(self.tables.__getitem__, compress(keys, chosen))
        deque(map(dict.__setitem__, tables, compress(values, chosen), columns[wanted].tolist()), maxlen=0)


def _owners(positions: list[Any]) -> Array:
    sizes = np.fromiter(map(len, positions), np.int64, len(positions))
    return np.repeat(np.arange(len(positions), dtype=np.int32), sizes)


def position_entries(position: Any) -> Iterator[tuple[str, float]]:
    """Yield the name and value of each attribute of one position."""
    if isinstance(position, Mapping):
        for key, value in position.items():
            yield from _entries(_text(key), value)
    elif isinstance(position, list | tuple | AbstractSet | np.ndarray):
        names = map(_text, position)
        yield from zip(sorted(names) if isinstance(position, AbstractSet) else names, repeat(1.0))
    else:
        raise TypeError(f"a position must be a dict of features or a list of strings; got {position!r}")


def _entries(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str | bytes):
        yield f"{name}:{_text(value)}", 1.0
    elif isinstance(value, Real | np.bool_):
        if not math.isfinite(value):
            raise ValueError(f"the feature {name!r} is {value}")
        yield name, float(value)
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], str | bytes):
        for index, number in enumerate(value):
            if not isinstance(number, Real | np.bool_):
                raise TypeError(
                    f"the feature {name!r} must list only numbers or only strings; got {number!r}"
                )
            if not math.isfinite(number):
                raise ValueError(f"the feature {name!r} has {number} at index {index}")
            yield f"{name}:{index}", float(number)
    elif isinstance(value, Mapping | list | tuple | AbstractSet):
        for inner, number in position_entries(value):
            yield f"{name}:{inner}", number
    else:
        raise TypeError(f"the feature {name!r} must be a string, number, list or dict; got {value!r}")


def _text(name: Any) -> str:
    if isinstance(name, bytes):
        return name.decode()
    if not isinstance(name, str):
        raise TypeError(f"a feature's name must be a string; got {name!r}")
    return str(name)
