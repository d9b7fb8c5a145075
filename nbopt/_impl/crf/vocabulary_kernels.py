"""Attribute names, built from feature dicts without creating Python strings, and their hash table."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.cpython import (
    clear_error,
    drop_gil,
    float_of,
    item_of,
    next_item,
    size_of,
    take_gil,
    type_of,
    utf8_of,
)
from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

TEXT, NUMBER, DICT, LIST, OTHER = range(5)
UNKNOWN = UNSUPPORTED = -1
_BUFFER_FULL = -2
PADDING = 0xFF  # no UTF-8 has this byte
_COLON, _ZERO = ord(":"), ord("0")
_MAX_NAME_BYTES, _MAX_DEPTH = 1024, 8
_HASH_MULTIPLIER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class PackedNames(NamedTuple):
    """Name i is ``words[starts[i]:starts[i + 1]]``: its UTF-8, padded to whole words of 8 bytes."""

    starts: Indices
    words: Array


@jit.inline
def _kind(value: int, kinds: Indices) -> int:
    value_type = type_of(value)
    for row in range(len(kinds)):
        if kinds[row, 0] == value_type:
            return kinds[row, 1]
    return OTHER


@jit.inline
def _append_text(string: int, name: Array, length: int, size: Indices) -> int:
    """Return the new length, which is `_MAX_NAME_BYTES` if the string does not fit or has no UTF-8."""
    size[0] = -1
    text = utf8_of(string, np.int64(size.ctypes.data))
    n_bytes = size[0]
    if n_bytes < 0 or length + n_bytes >= _MAX_NAME_BYTES:
        clear_error()
        return _MAX_NAME_BYTES
    for j in range(n_bytes):
        name[np.uint64(length + j)] = text[j]
    return length + n_bytes


@jit.inline
def _append_index(index: int, name: Array, length: int) -> int:
    unit = 1
    while 10 * unit <= index:
        unit *= 10
    while unit:
        name[length], length, unit = _ZERO + index // unit % 10, length + 1, unit // 10
    return length


@jit.inline
def _advance(stack: Indices, depth: int, item: Indices) -> bool:
    """Set `item` to a container's next key or index and its value, unless it has no more."""
    container, address = stack[depth, 0], np.int64(item.ctypes.data)
    if stack[depth, 1] == DICT:
        cursor = np.int64(stack.ctypes.data) + 8 * (4 * depth + 2)
        return next_item(container, cursor, address, address + 8) != 0
    index = stack[depth, 2]
    if index == size_of(container):
        return False
    item[0], item[1], stack[depth, 2] = index, item_of(container, index), index + 1
    return True


@jit
def extract_attributes(
    positions: int, kinds: Indices, names: PackedNames, values: Floats, sizes: Indices
) -> int:
    """Write the name and value of each attribute in the list at the address `positions`, and count them.

    A row of `kinds` is a type's address and its kind. A position that holds any other type, or that is too
    deeply nested, gets no entries and the size UNSUPPORTED. The result is negative if the output buffers are
    too small.
    """
    starts, words = names
    name = np.empty(_MAX_NAME_BYTES + 32, np.uint8)
    name_words = name.view(np.uint64)
    # A stack frame for each open container: its address, its kind, a cursor, and the name prefix's length.
    stack, item, size = np.empty((_MAX_DEPTH, 4), np.int64), np.empty(2, np.int64), np.empty(1, np.int64)
    starts[0] = n_entries = 0
    gil = take_gil()
    for row in range(len(sizes)):
        value, first = item_of(positions, row), n_entries
        kind, depth, length = _kind(value, kinds), -1, 0
        unsupported = kind != DICT and kind != LIST
        while not unsupported:
            if kind in (DICT, LIST):
                depth += 1
                stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = value, kind, 0, length
            else:
                start, n_words = starts[n_entries], (length + 7) // 8
                if n_entries == len(values) or start + n_words > len(words):
                    drop_gil(gil)
                    return _BUFFER_FULL
                for j in range(8):
                    name[length + j] = PADDING
                for j in range(n_words):
                    words[start + j] = name_words[j]
                values[n_entries] = float_of(value) if kind == NUMBER else 1.0
                n_entries += 1
                starts[n_entries] = start + n_words
            while depth >= 0 and not _advance(stack, depth, item):
                depth -= 1
            if depth < 0:
                break
            key, value, length = item[0], item[1], stack[depth, 3]
            kind = _kind(value, kinds)
            if stack[depth, 1] == DICT:
                length = (
                    _append_text(key, name, length, size) if _kind(key, kinds) == TEXT else _MAX_NAME_BYTES
                )
                name[length], length = _COLON, length + (kind != NUMBER)
            elif kind != _kind(item_of(stack[depth, 0], 0), kinds) or kind > (NUMBER if depth else TEXT):
                unsupported = True
            elif kind == NUMBER:
                length = _append_index(key, name, length)
            if kind == TEXT:
                length = _append_text(value, name, length, size)
            unsupported |= kind == OTHER or length >= _MAX_NAME_BYTES or depth + 1 == _MAX_DEPTH
        sizes[row], n_entries = (UNSUPPORTED, first) if unsupported else (n_entries - first, n_entries)
    drop_gil(gil)
    return n_entries


@jit
def look_up(
    given: PackedNames, known: PackedNames, slots: Array, n_known: int, grow: bool, columns: Array
) -> int:
    """Write each given name's column, or UNKNOWN, and return the new number of known names.

    `slots` is a hash table with linear probing, a power of two long and at most half full. A slot is 0 if it
    is empty. Otherwise its high 32 bits are the name's hash, and its low 32 bits the column plus 1. With
    `grow`, new names are added, and the caller must have reserved space for them.
    """
    mask = np.uint64(len(slots) - 1)
    for entry in range(len(columns)):
        first, last, hash_value = (
            np.uint64(given.starts[entry]),
            np.uint64(given.starts[entry + 1]),
            _HASH_MULTIPLIER,
        )
        for j in range(first, last):
            hash_value = (hash_value ^ given.words[j]) * _HASH_MULTIPLIER
            hash_value ^= hash_value >> _HALF
        hash_value = hash_value * _HASH_MULTIPLIER >> _HALF
        slot, columns[entry] = hash_value & mask, UNKNOWN
        while slots[slot] and columns[entry] == UNKNOWN:
            if slots[slot] >> _HALF == hash_value:
                column = np.int64(np.uint32(slots[slot])) - 1
                start = np.uint64(known.starts[column])
                same = np.uint64(known.starts[column + 1]) - start == last - first
                for j in range(last - first if same else np.uint64(0)):
                    same &= known.words[start + j] == given.words[first + j]
                if same:
                    columns[entry] = column
            slot = (slot + np.uint64(1)) & mask
        if grow and columns[entry] == UNKNOWN:
            start = np.uint64(known.starts[n_known])
            for j in range(last - first):
                known.words[start + j] = given.words[first + j]
            columns[entry], n_known = n_known, n_known + 1
            known.starts[n_known], slots[slot] = (
                start + last - first,
                hash_value << _HALF | np.uint64(n_known),
            )
    return n_known
