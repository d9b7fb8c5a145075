"""Label lists, in which ``None`` is an unknown label and a set is a choice of labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from itertools import chain, count, product
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.errors import InfeasibleError, warn
from nbopt._core.foreign import is_pandas, tensor_values
from nbopt._core.lazy import require_in_memory
from nbopt._core.memory import require_memory
from nbopt._impl.crf.inputs import as_list, location_of, split_sequences
from nbopt._types import Array, Indices

Pattern = tuple[int, ...]


class Labels(NamedTuple):
    """Position t has the label ``distinct[codes[t]]``. A choice is a frozenset of several labels."""

    codes: Indices
    distinct: list[Any]
    offsets: Indices
    name: str

    def location(self, code: int) -> str:
        """Describe where a distinct label first occurs, as in ``y[3][7]``."""
        return location_of(int(np.argmax(self.codes == code)), self.offsets, self.name)

    def table(self, row_of: Callable[[Any], Array], width: int) -> Array:
        """Return a boolean row for each distinct label. An error in making one gains the label's location."""
        rows = np.zeros((len(self.distinct), width), bool)
        for code, label in enumerate(self.distinct):
            try:
                rows[code] = row_of(label)
            except ValueError as error:
                raise ValueError(f"{self.location(code)}: {error}") from None
        return rows

    def mapped(self, function: Callable[[Any], Any]) -> "Labels":
        return self._replace(distinct=list(map(function, self.distinct)))

    def classes(self) -> list[Any]:
        return sorted_labels(chain.from_iterable(map(choices, self.distinct)))


class Constraints(NamedTuple):
    """The strings of labels that may not occur, and the labels that may not come first, or last."""

    patterns: list[tuple[Any, ...]]
    first: list[Any]
    last: list[Any]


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
            return canonical_label(label, joint)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{location_of(row, offsets, name)}: {error}") from None

    flat = list(chain.from_iterable(sequences))
    try:
        codes, distinct = _factorize(flat)
    except TypeError:  # sets or lists
        codes, distinct = _factorize(list(map(canonical_at, count(), flat)))
    first_rows = np.unique(codes, return_index=True)[1].tolist()
    return Labels(codes, list(map(canonical_at, first_rows, distinct)), offsets, name)


def label_list(sequence: Any, name: str) -> list[Any]:
    require_in_memory(sequence, name)
    sequence = tensor_values(sequence)
    if getattr(sequence, "ndim", 0):
        return (sequence.to_numpy(object) if is_pandas(sequence) else np.asarray(sequence)).tolist()
    return as_list(sequence, name, "labels")


def _factorize(labels: list[Any]) -> tuple[Indices, list[Any]]:
    codes: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels)), list(codes)


def canonical_label(label: Any, joint: bool = False) -> Any:
    """Return the label hashable and in Python's own types."""
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    if isinstance(label, set | frozenset):
        options = frozenset(canonical_label(option, joint) for option in label)
        return None if None in options else next(iter(options)) if len(options) == 1 else options
    if isinstance(label, tuple) or (joint and isinstance(label, list)):
        return tuple(map(canonical_label, label))
    if not isinstance(label, Hashable):
        raise TypeError(f"a label must be hashable, and a choice of labels must be a set; got {label!r}")
    if (isinstance(label, float) and not np.isfinite(label)) or type(label).__name__ == "NAType":
        raise ValueError(f"{label} is not a label; use None where the label is unknown")
    return label


def choices(label: Any) -> list[Any]:
    """The labels that an entry names."""
    return [] if label is None else sorted_labels(label) if isinstance(label, frozenset) else [label]


def sorted_labels(labels: Iterable[Any]) -> list[Any]:
    """The distinct labels, sorted, or sorted by their text where they cannot be compared."""
    ordered = sorted(set(labels), key=repr)
    with suppress(TypeError):
        return sorted(ordered)
    return ordered


def index_map(labels: Iterable[Any]) -> dict[Any, int]:
    return dict(zip(labels, count()))


def indicator(label: Any, index: dict[Any, int]) -> Array:
    """Which of the indexed labels an entry allows."""
    row = np.full(len(index), label is None)
    row[[index[option] for option in choices(label) if option in index]] = True
    return row


def count_ngrams(labels: Labels, order: int) -> Counter[tuple[Any, ...]]:
    """Count the label n-grams of length 2 to ``order + 1`` within the sequences."""
    codes = np.insert(labels.codes, labels.offsets[1:], -1).tolist()  # -1 separates the sequences
    counts: Counter[tuple[Any, ...]] = Counter()
    longest = min(order + 1, int(np.diff(labels.offsets).max()))
    require_memory(4 * len(codes) * longest**2, f"Counting strings of {longest:,} labels", "Lower order.")
    for length in range(2, longest + 1):
        for ngram, frequency in Counter(zip(*(codes[k:] for k in range(length)), strict=False)).items():
            if -1 not in ngram:
                counts[tuple(map(labels.distinct.__getitem__, ngram))] += frequency
    return counts


def seen_patterns(
    ngrams: Counter[tuple[Any, ...]], classes: list[Any], min_freq: float
) -> list[tuple[Any, ...]]:
    """Return the n-grams of known labels, and the bigrams that are compatible with partial labels."""
    index, entries = index_map(classes), set(chain.from_iterable(ngrams))
    options = {label: np.flatnonzero(indicator(label, index)).tolist() for label in entries}
    counts: Counter[Pattern] = Counter()
    for ngram, frequency in ngrams.items():
        if len(ngram) == 2 or all(len(options[label]) == 1 for label in ngram):
            for pattern in product(*(options[label] for label in ngram)):
                counts[pattern] += frequency
    kept = sorted((len(pattern), pattern) for pattern, frequency in counts.items() if frequency >= min_freq)
    return [tuple(classes[k] for k in pattern) for _, pattern in kept]


def read_patterns(patterns: Any, classes: list[Any], name: str) -> list[tuple[Any, ...]]:
    """A user's patterns, without repeats. One with a label outside `classes` can never occur."""
    if isinstance(patterns, set | frozenset):
        patterns = sorted_labels(patterns)
    elif isinstance(patterns, np.ndarray):
        patterns = patterns.tolist()
    unique = {}
    for pattern in as_list(patterns, name, "tuples of labels"):
        if not isinstance(pattern, tuple | list) or not pattern:
            raise TypeError(f"{name} must hold tuples of one or more labels; got {pattern!r}")
        try:
            unique[canonical_label(tuple(pattern))] = True
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
    if unknown := set(chain.from_iterable(unique)).difference(classes):
        warn(
            f"{name} has labels that y has not, so those patterns are left out: {sorted_labels(unknown)[:5]}"
        )
    return [pattern for pattern in unique if unknown.isdisjoint(pattern)]


def require_constraints_hold(labels: Labels, constraints: Constraints) -> None:
    """Raise if known labels violate a constraint. Inference would notice too, but could not say where."""
    forbidden_ngrams = set(constraints.patterns)
    lengths = sorted(set(map(len, forbidden_ngrams)))
    for index, codes in enumerate(split_sequences(labels.codes, labels.offsets) if any(constraints) else []):
        sequence = tuple(map(labels.distinct.__getitem__, codes.tolist()))
        for t, verb, forbidden in (0, "start", constraints.first), (len(codes) - 1, "end", constraints.last):
            if sequence and sequence[t] in forbidden:
                message = f"y[{index}][{t}] is {sequence[t]!r}, which may not {verb} sequence {index}"
                raise InfeasibleError(message, index)
        for length, t in product(lengths, range(len(sequence))):
            if (ngram := sequence[t : t + length]) in forbidden_ngrams:
                message = f"y[{index}][{t}] starts {ngram!r}, which is forbidden, so sequence {index} has"
                raise InfeasibleError(f"{message} no labelling", index)


def as_indices(patterns: Iterable[tuple[Any, ...]], classes: list[Any]) -> list[Pattern]:
    index = index_map(classes)
    return [tuple(index[label] for label in pattern) for pattern in patterns]
