"""Feature dicts and string lists as sparse rows, read as python-crfsuite reads them.

`position_entries` defines the attributes of a position. The kernel `extract_attributes` does the same for the
usual types, many times faster, and leaves the other positions to it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np

from nbopt._compiler import cpython
from nbopt._impl.crf.vocabulary_kernels import (
    DICT,
    LIST,
    NUMBER,
    PADDING,
    TEXT,
    UNSUPPORTED,
    PackedNames,
    extract_attributes,
    look_up,
)
from nbopt._types import Array, Floats, Indices

_KINDS = {str: TEXT, bool: NUMBER, float: NUMBER, int: NUMBER, dict: DICT, list: LIST, tuple: LIST}
_KINDS |= {np.str_: TEXT} | dict.fromkeys((np.float64, np.float32, np.int64, np.int32, np.bool_), NUMBER)
_KIND_TABLE = np.array([(id(cls), kind) for cls, kind in _KINDS.items()])
_PAD, _END = bytes([PADDING]), b"\xfe"  # no UTF-8 has either
_END_WORD = np.frombuffer(_END + 7 * _PAD, np.uint64)[0]


class Vocabulary:
    """The column of each attribute name. Without `names`, it grows to take every name that it meets."""

    def __init__(self, names: list[str] | None = None) -> None:
        self._reset(names)

    def _reset(self, names: list[str] | None) -> None:
        self.known, self.slots = _packed([]), np.zeros(1, np.uint64)
        self.size, self.grows = 0, True
        if names:
            self.columns(_packed(names))
        self.grows = names is None

    def keep(self, columns: Indices) -> list[str]:
        """Stop growing, forget all but these ascending columns, and return their names."""
        self.grows, names = False, self.texts(columns)
        if len(names) < self.size:
            self._reset(names)
        return names

    def texts(self, columns: Indices) -> list[str]:
        starts = self.known.starts[: self.size + 1]
        words = np.insert(self.known.words[: starts[-1]], starts[1:], _END_WORD)
        texts = words.tobytes().translate(None, _PAD).split(_END)
        return [texts[column].decode("utf-8", "surrogatepass") for column in columns.tolist()]

    def names(self) -> PackedNames:
        starts = self.known.starts[: self.size + 1].copy()
        return PackedNames(starts, self.known.words[: starts[-1]].copy())

    def read(self, positions: list[Any]) -> tuple[Indices, Array, Floats]:
        """Return each position's count of entries, and their columns and values. A column may be UNKNOWN."""
        sizes, names, values = extract(positions)
        columns, unsupported = self.columns(names), np.flatnonzero(sizes == UNSUPPORTED)
        if len(unsupported):
            parts = [list(position_entries(positions[row])) for row in unsupported.tolist()]
            counts, entries = list(map(len, parts)), [entry for part in parts for entry in part]
            places = np.repeat(np.maximum(sizes, 0).cumsum()[unsupported], counts)
            columns = np.insert(columns, places, self.columns(_packed(name for name, _ in entries)))
            values, sizes[unsupported] = np.insert(values, places, [value for _, value in entries]), counts
        return sizes, columns, values

    def columns(self, given: PackedNames) -> Array:
        columns = np.empty(len(given.starts) - 1, np.int32)
        if self.grows:
            self._reserve(self.size + len(columns), self.known.starts[self.size] + given.starts[-1])
        self.size = look_up(given, self.known, self.slots, self.size, self.grows, columns)
        return columns

    def _reserve(self, n_names: int, n_words: int) -> None:
        """Make sure that the table can hold these totals, by rehashing into a larger one if need be."""
        if n_names >= len(self.known.starts) or n_words > len(self.known.words):
            old, capacity = self.known, 1 << (3 * n_names // 2).bit_length()
            self.known = PackedNames(np.zeros(capacity + 1, np.int64), np.zeros(2 * n_words, np.uint64))
            self.slots = np.zeros(2 * capacity, np.uint64)
            look_up(old, self.known, self.slots, 0, True, np.empty(self.size, np.int32))


def extract(positions: list[Any]) -> tuple[Indices, PackedNames, Floats]:
    """Return each position's count of entries, or UNSUPPORTED, and the entries' names and values."""
    if not cpython.CAN_READ_OBJECTS:
        return np.full(len(positions), UNSUPPORTED), _packed([]), np.empty(0)
    sizes, capacity = np.empty(len(positions), np.int64), 32 * len(positions) + 64
    while True:
        names, values = (
            PackedNames(np.empty(capacity + 1, np.int64), np.empty(4 * capacity, np.uint64)),
            np.empty(capacity),
        )
        if (count := extract_attributes(id(positions), _KIND_TABLE, names, values, sizes)) >= 0:
            return sizes, PackedNames(names.starts[: count + 1], names.words), values[:count]
        capacity *= 4


def _packed(names: Iterable[str]) -> PackedNames:
    texts = [name.encode(errors="surrogatepass") for name in names]
    texts = [text + _PAD * (-len(text) % 8) for text in texts]
    return PackedNames(
        np.cumsum([0, *map(len, texts)]) // 8, np.frombuffer(bytearray().join(texts), np.uint64)
    )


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
            raise ValueError(f"the feature {name!r} is {value}; leave a missing one out, or fill it")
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
        advice = ". Leave a missing one out, or fill it" * (value is None)
        raise TypeError(f"the feature {name!r} must be a string, number, list or dict; got {value!r}{advice}")


def _text(name: Any) -> str:
    if isinstance(name, bytes):
        return name.decode()
    if not isinstance(name, str):
        raise TypeError(f"a feature's name must be a string; got {name!r}")
    return str(name)
