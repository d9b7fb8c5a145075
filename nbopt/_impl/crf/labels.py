"""Label lists, in which ``None`` is an unknown label and a set is a choice of labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from itertools import chain, count, product
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.errors import InfeasibleError, warn
from nbopt._core.foreign import is_pandas
from nbopt._core.lazy import require_in_memory
from nbopt._core.memory import require_memory
from nbopt._impl.crf.inputs import as_list, cut, place_of
from nbopt._types import Array, Indices

Pattern = tuple[int, ...]


class Labels(NamedTuple):
    """Position t has the label ``distinct[codes[t]]``. A choice is a frozenset of several labels."""

    codes: Indices
    distinct: list[Any]
    offsets: Indices
    name: str

    def place(self, code: int) -> str:
        """Where a distinct label first stands."""
        return place_of(int(np.argmax(self.codes == code)), self.offsets, self.name)

    def table(self, row_of: Callable[[Any], Array], width: int) -> Array:
        """A boolean row for each distinct label. An error in making one says where the label stands."""
        rows = np.zeros((len(self.distinct), width), bool)
        for code, label in enumerate(self.distinct):
            try:
                rows[code] = row_of(label)
            except ValueError as error:
                raise ValueError(f"{self.place(code)}: {error}") from None
        return rows

    def mapped(self, change: Callable[[Any], Any]) -> "Labels":
        return self._replace(distinct=list(map(change, self.distinct)))

    def classes(self) -> list[Any]:
        return in_order(chain.from_iterable(map(choices, self.distinct)))


def read_labels(
    y: Any, offsets: Indices, name: str, *, joint: bool, optional: bool = False, against: str = "X"
) -> Labels:
    """With `joint`, a list is read as a tuple. With `optional`, ``None`` may stand for a whole sequence."""
    sequences, lengths = as_list(y, name, "label lists"), np.diff(offsets).tolist()
    if len(sequences) != len(lengths):
        raise ValueError(f"{against} has {len(lengths)} sequences, but {name} has {len(sequences)}")
    for index, (sequence, length) in enumerate(zip(sequences, lengths, strict=True)):
        if type(sequence) is not list:
            sequence = (
                [None] * length if sequence is None and optional else label_list(sequence, f"{name}[{index}]")
            )
        if len(sequence) != length:
            raise ValueError(
                f"sequence {index} has {length} positions in {against}, but {len(sequence)} labels in {name}"
            )
        sequences[index] = sequence

    def canonical_at(row: int, label: Any) -> Any:
        try:
            return canonical(label, joint)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{place_of(row, offsets, name)}: {error}") from None

    flat = list(chain.from_iterable(sequences))
    try:
        codes, distinct = _numbered(flat)
    except TypeError:  # sets or lists
        codes, distinct = _numbered(list(map(canonical_at, count(), flat)))
    firsts = np.unique(codes, return_index=True)[1].tolist()
    return Labels(codes, list(map(canonical_at, firsts, distinct)), offsets, name)


def label_list(sequence: Any, name: str) -> list[Any]:
    require_in_memory(sequence, name)
    if getattr(sequence, "ndim", 0):
        return (sequence.to_numpy(object) if is_pandas(sequence) else np.asarray(sequence)).tolist()
    return as_list(sequence, name, "labels")


def _numbered(labels: list[Any]) -> tuple[Indices, list[Any]]:
    codes: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels)), list(codes)


def canonical(label: Any, joint: bool = False) -> Any:
    """Return the label hashable and in Python's own types."""
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    if isinstance(label, set | frozenset):
        options = frozenset(canonical(option, joint) for option in label)
        return None if None in options else next(iter(options)) if len(options) == 1 else options
    if isinstance(label, tuple) or (joint and isinstance(label, list)):
        return tuple(map(canonical, label))
    if not isinstance(label, Hashable):
        raise TypeError(f"a label must be hashable, and a choice of labels must be a set; got {label!r}")
    if (isinstance(label, float) and not np.isfinite(label)) or type(label).__name__ == "NAType":
        raise ValueError(f"{label} is not a label; use None where the label is unknown")
    return label


def choices(label: Any) -> list[Any]:
    """The labels that an entry names."""
    return [] if label is None else in_order(label) if isinstance(label, frozenset) else [label]


def in_order(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels, sorted, or sorted by their text where they cannot be compared."""
    ordered = sorted(set(labels), key=repr)
    with suppress(TypeError):
        return sorted(ordered)
    return ordered


def numbering(labels: Iterable[Any]) -> dict[Any, int]:
    return dict(zip(labels, count()))


def indicator(label: Any, index: dict[Any, int]) -> Array:
    """Which of the indexed labels an entry allows."""
    row = np.full(len(index), label is None)
    row[[index[option] for option in choices(label) if option in index]] = True
    return row


def count_windows(labels: Labels, order: int) -> Counter[tuple[Any, ...]]:
    """How often each string of 2 to ``order + 1`` entries stands in a sequence."""
    codes = np.insert(labels.codes, labels.offsets[1:], -1).tolist()  # -1 parts the sequences
    counts: Counter[tuple[Any, ...]] = Counter()
    longest = min(order + 1, int(np.diff(labels.offsets).max()))
    require_memory(4 * len(codes) * longest**2, f"Counting strings of {longest:,} labels", "Lower order.")
    for length in range(2, longest + 1):
        for window, times in Counter(zip(*(codes[k:] for k in range(length)), strict=False)).items():
            if -1 not in window:
                counts[tuple(map(labels.distinct.__getitem__, window))] += times
    return counts


def seen_patterns(
    windows: Counter[tuple[Any, ...]], classes: list[Any], min_freq: float
) -> list[tuple[Any, ...]]:
    """The windows that hold known labels, and the pairs that partial labels leave possible."""
    index, entries = numbering(classes), set(chain.from_iterable(windows))
    options = {label: np.flatnonzero(indicator(label, index)).tolist() for label in entries}
    counts: Counter[Pattern] = Counter()
    for window, times in windows.items():
        if len(window) == 2 or all(len(options[label]) == 1 for label in window):
            for pattern in product(*(options[label] for label in window)):
                counts[pattern] += times
    kept = sorted((len(pattern), pattern) for pattern, times in counts.items() if times >= min_freq)
    return [tuple(classes[k] for k in pattern) for _, pattern in kept]


def read_patterns(patterns: Any, classes: list[Any], name: str) -> list[tuple[Any, ...]]:
    """A user's patterns, without repeats. One with a label outside `classes` can never occur."""
    if isinstance(patterns, set | frozenset):
        patterns = in_order(patterns)
    elif isinstance(patterns, np.ndarray):
        patterns = patterns.tolist()
    read = {}
    for pattern in as_list(patterns, name, "tuples of labels"):
        if not isinstance(pattern, tuple | list) or not pattern:
            raise TypeError(f"{name} must hold tuples of one or more labels; got {pattern!r}")
        try:
            read[canonical(tuple(pattern))] = True
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
    if strangers := set(chain.from_iterable(read)).difference(classes):
        warn(f"{name} has labels that y has not, so those patterns are left out: {in_order(strangers)[:5]}")
    return [pattern for pattern in read if strangers.isdisjoint(pattern)]


def require_unbroken(labels: Labels, forbidden: list[tuple[Any, ...]], barred_first: list[Any]) -> None:
    """Name the place where known labels break a constraint, which the recursions cannot tell."""
    banned, barred = set(forbidden), set(barred_first)
    lengths = sorted(set(map(len, banned)))
    for index, codes in enumerate(cut(labels.codes, labels.offsets) if banned or barred else []):
        own = tuple(map(labels.distinct.__getitem__, codes.tolist()))
        if own and own[0] in barred:
            raise InfeasibleError(f"y[{index}][0] is {own[0]!r}, which may not start sequence {index}", index)
        for length, t in product(lengths, range(len(own))):
            if (window := own[t : t + length]) in banned:
                message = f"y[{index}][{t}] starts {window!r}, which is forbidden, so sequence {index} has"
                raise InfeasibleError(f"{message} no labelling", index)


def as_indices(patterns: Iterable[tuple[Any, ...]], classes: list[Any]) -> list[Pattern]:
    index = numbering(classes)
    return [tuple(index[label] for label in pattern) for pattern in patterns]
