"""X, in any of its forms, as one sparse matrix with a row per position, and results cut into sequences."""

from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._core import checks
from nbopt._core.foreign import is_pandas, tensor_values
from nbopt._core.frames import as_pandas
from nbopt._core.lazy import require_in_memory
from nbopt._impl.crf.vocabulary import Vocabulary, position_entries
from nbopt._impl.crf.vocabulary_kernels import UNKNOWN
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices

LARGEST_VALUE = 1e50
_CHUNK_SIZE = 1024
_NATIVE_TYPES = {list, sparse.csr_array, sparse.csr_matrix}


class EncodedFeatures(NamedTuple):
    rows: Csr
    n_columns: int

    def matrix(self, values: Array | None = None) -> Any:
        """As a CSR array that shares the indices, with its own values or the given ones."""
        starts, indices, stored = self.rows
        if values is None:
            values = stored if len(stored) else np.ones(len(indices))
        shape = len(starts) - 1, self.n_columns
        return sparse.csr_array((values, indices.view(np.int32), starts.astype(np.int32)), shape=shape)


@dataclass(frozen=True)
class Frame:
    """A data frame of numbers with named columns. As in an array, and unlike in a dict, a 0 is no entry."""

    values: Floats
    names: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def records(self, *, with_zeros: bool) -> list[dict[str, float]]:
        return [
            {name: value for name, value in zip(self.names, row, strict=True) if value or with_zeros}
            for row in self.values.tolist()
        ]


class RaggedList(list[Any]):
    """A list that NumPy accepts though its items differ in length, as ``cross_val_predict`` needs."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if len(set(map(len, self))) > 1:
            return np.fromiter(self, object, len(self))
        return np.array(list(self), dtype)

    def tolist(self) -> list[Any]:
        """For scripts written for sklearn-crfsuite, whose predictions are arrays."""
        return list(self)


def split_sequences(values: Any, offsets: Indices) -> list[Any]:
    return [values[first:last] for first, last in pairwise(offsets.tolist())]


def as_list(value: Any, name: str, of: str) -> list[Any]:
    require_in_memory(value, name)
    if isinstance(value, str | bytes | Mapping | AbstractSet) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of {of}; got {type(value).__name__}")
    value = value if type(value) is list else as_pandas(value)
    return list(np.asarray(value, object) if is_pandas(value) else value)


def read_sequences(X: Any) -> tuple[list[Any], Indices]:
    """Return the sequences and their offsets: sequence i has the rows ``offsets[i]:offsets[i + 1]``."""
    X = as_pandas(X)
    if sparse.issparse(X) or (is_pandas(X) and X.ndim == 2):
        raise TypeError("X must be a list of sequences; got one table. Pass [X] if it is a single sequence")
    sequences, offsets = as_list(X, "X", "sequences"), [0]
    for index, sequence in enumerate(sequences):
        if type(sequence) not in _NATIVE_TYPES:
            sequence = sequences[index] = _as_list_or_table(sequence, f"X[{index}]")
        offsets.append(offsets[-1] + (len(sequence) if type(sequence) is list else sequence.shape[0]))
    return sequences, np.array(offsets)


def _as_list_or_table(sequence: Any, name: str) -> Any:
    require_in_memory(sequence, name)
    sequence = as_pandas(tensor_values(sequence))
    if sparse.issparse(sequence):
        return sequence.tocsr()
    if is_pandas(sequence) and sequence.ndim == 2 and all(isinstance(key, str) for key in sequence.columns):
        if sequence.columns.is_unique and all(dtype.kind in "biuf" for dtype in sequence.dtypes):
            return Frame(sequence.to_numpy(np.float64, na_value=np.nan), list(sequence.columns))
        return sequence.to_dict("records")
    if getattr(sequence, "ndim", 0) > 1:
        table = np.asanyarray(sequence)
        return table if table.dtype.kind not in "OUS" else table.tolist()
    if type(sequence).__name__ == "ItemSequence":  # python-crfsuite's
        return sequence.items()
    if isinstance(sequence, Mapping):
        raise TypeError(f"{name} must be a list of positions; got a dict. Pass [X] if X is a single sequence")
    return as_list(sequence, name, "positions")


def holds_tables(sequences: list[Any]) -> bool:
    """Whether the positions are unnamed rows of numbers, judged by the first position that is not empty."""
    for sequence in sequences:
        if type(sequence) is not list:
            if sequence.shape[0]:
                return type(sequence) is not Frame
            continue
        for position in sequence:
            if not isinstance(position, list | tuple | np.ndarray):
                return False
            if len(position):
                return isinstance(position[0], Number | np.bool_)
    return False


def frame_columns(sequences: list[Any]) -> list[str] | None:
    """The column names, if the sequences that are not empty are all frames with the same columns."""
    names = None
    for sequence in sequences:
        if len(sequence) if type(sequence) is list else sequence.shape[0]:
            if type(sequence) is not Frame or names not in (None, sequence.names):
                return None
            names = sequence.names
    return names


def encode_names(
    positions: Iterable[Any], vocabulary: Vocabulary, locate: Callable[[int], str]
) -> EncodedFeatures:
    """Encode positions that have named features. ``locate(row)`` describes a row in an error message."""
    starts, columns, all_values = [np.zeros(1, np.int64)], [np.empty(0, np.int32)], [np.empty(0)]
    remaining, n_done = iter(positions), 0
    while part := list(islice(remaining, _CHUNK_SIZE)):
        try:
            sizes, name_columns, values = vocabulary.read(part)
            if not np.abs(values).max(initial=0) <= LARGEST_VALUE:
                raise ValueError("a feature is not finite")
        except (TypeError, ValueError, OverflowError):
            _raise_with_location(part, n_done, locate)
            raise
        known = np.flatnonzero(name_columns != UNKNOWN)
        starts.append(starts[-1][-1] + np.searchsorted(known, sizes.cumsum()))
        columns.append(name_columns[known])
        all_values.append(np.empty(0) if (values == 1).all() else values[known])
        n_done += len(part)
    if any(map(len, all_values)):
        pairs = zip(columns, all_values, strict=True)
        all_values = [values if len(values) else np.ones(len(name_columns)) for name_columns, values in pairs]
    return _encoded(
        np.concatenate(starts), np.concatenate(columns), np.concatenate(all_values), vocabulary.size
    )


def _raise_with_location(positions: list[Any], first_row: int, locate: Callable[[int], str]) -> None:
    for row, position in enumerate(positions, first_row):
        try:
            for name, value in position_entries(position):
                if abs(value) > LARGEST_VALUE:
                    raise ValueError(f"the feature {name!r} is {value:g}; the limit is {LARGEST_VALUE:g}")
        except (TypeError, ValueError, OverflowError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{locate(row)}: {error}") from None


def encode_positions(sequences: list[Any], offsets: Indices, vocabulary: Vocabulary) -> EncodedFeatures:
    if names := frame_columns(sequences):
        (starts, indices, values), _ = encode_tables(sequences, offsets, None)
        columns = vocabulary.read([names])[1][indices]
        known = np.flatnonzero(columns != UNKNOWN)
        values = values[known] if len(values) else values
        return _encoded(np.searchsorted(known, starts), columns[known], values, vocabulary.size)
    sequences = [each.records(with_zeros=False) if type(each) is Frame else each for each in sequences]
    for index, sequence in enumerate(sequences):
        if type(sequence) is not list and sequence.shape[0]:
            raise TypeError(f"X[{index}] is a table of numbers, but other sequences have named features")
    lists = (sequence for sequence in sequences if type(sequence) is list)
    return encode_names(chain.from_iterable(lists), vocabulary, lambda row: location_of(row, offsets, "X"))


def location_of(row: int, offsets: Indices, name: str) -> str:
    index = int(np.searchsorted(offsets, row, "right")) - 1
    return f"{name}[{index}][{row - offsets[index]}]"


def encode_tables(sequences: list[Any], offsets: Indices, n_columns: int | None) -> EncodedFeatures:
    """Stack dense or sparse tables, which must have `n_columns` if that is given."""
    starts, columns, values = [], [np.empty(0, np.int32)], [np.empty(0)]
    for index, (table, length) in enumerate(zip(sequences, np.diff(offsets).tolist(), strict=True)):
        if not length:
            continue
        if hasattr(table, "indptr"):
            parts = table.indptr, table.indices, table.data
            if len(parts[0]) != length + 1 or parts[2].dtype.kind == "c":
                raise ValueError(f"X[{index}] must be a real matrix with a row per position")
        else:
            table = table.values if type(table) is Frame else table
            table = checks.real_array(table, f"X[{index}]", shape=(None, None))
            rows, nonzero_columns = table.nonzero()
            parts = (
                np.searchsorted(rows, np.arange(len(table) + 1)),
                nonzero_columns,
                table[rows, nonzero_columns],
            )
        if (width := table.shape[-1]) != n_columns:
            if n_columns is not None:
                raise ValueError(f"X[{index}] has {width} columns; expected {n_columns}")
            n_columns = width
        starts.append(parts[0][1:])
        columns.append(parts[1])
        values.append(parts[2])
    entry_offsets = np.repeat(np.cumsum(list(map(len, columns)))[:-1], list(map(len, starts)))
    all_starts = np.concatenate([[0], *starts], dtype=np.int64)
    all_starts[1:] += entry_offsets
    indices, all_values = np.concatenate(columns), np.concatenate(values, dtype=np.float64)
    in_range = not len(indices) or 0 <= indices.min() <= indices.max() < (n_columns or 0)
    if not (
        in_range
        and all_starts[-1] == len(indices) == len(all_values)
        and np.diff(all_starts).min(initial=0) >= 0
    ):
        raise ValueError("X holds a sparse matrix that is not valid")  # kernels trust the indices
    if (all_values == 1).all():
        all_values = np.empty(0)
    if not -LARGEST_VALUE <= all_values.min(initial=0) <= all_values.max(initial=0) <= LARGEST_VALUE:
        entry = int(np.argmin(np.abs(all_values) <= LARGEST_VALUE))
        locate = location_of(int(np.searchsorted(all_starts, entry, "right")) - 1, offsets, "X")
        raise ValueError(
            f"{locate} has the value {all_values[entry]:g}; values must be within {LARGEST_VALUE:g} of 0"
        )
    return _encoded(all_starts, indices, all_values, n_columns or 0)


def _encoded(starts: Indices, indices: Array, values: Floats, n_columns: int) -> EncodedFeatures:
    if max(len(starts), len(indices), n_columns) >= 2**31:
        raise ValueError("X has 2^31 or more positions, entries or columns. Pass a part of it at a time")
    indices = indices.astype(np.int32, copy=False).view(np.uint32)
    return EncodedFeatures(Csr(starts, indices, values), n_columns)
