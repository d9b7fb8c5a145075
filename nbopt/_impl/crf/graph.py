"""What training and prediction need from a model's structure, and how sequences are shared out."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nbopt._compiler.interrupts import LISTENING_PERIOD
from nbopt._core.errors import InfeasibleError
from nbopt._core.threads import SMALL_WORK, run_blocks, run_tasks
from nbopt._impl.crf.kernel_types import Batches
from nbopt._impl.crf.labels import Labels
from nbopt._types import Array, Floats, Indices


class Sequences:
    """Some of the sequences that `offsets` marks out: by default, all that are not empty."""

    def __init__(self, offsets: Indices, chosen: Array | None = None) -> None:
        self.offsets, self.lengths = offsets, offsets[1:] - offsets[:-1]
        self.chosen = self.lengths > 0 if chosen is None else chosen & (self.lengths > 0)
        self.longest = int(self.lengths.max(initial=0, where=self.chosen))
        self.n_rows = int(self.lengths[self.chosen].sum())
        self._batches: dict[tuple[int, int], Batches] = {}

    @cached_property
    def rows(self) -> Indices:
        return np.flatnonzero(np.repeat(self.chosen, self.lengths))

    def batches(self, size: int, most_blocks: int) -> Batches:
        if (size, most_blocks) not in self._batches:
            members = np.flatnonzero(self.chosen)
            members = members[np.argsort(-self.lengths[members], kind="stable")]
            batch = np.arange(len(members)) // size
            # Scattered by the golden ratio, so that every block has its share of the long batches.
            order = np.argsort(batch * 0.6180339887498949 % 1, kind="stable")
            cuts = np.append(np.flatnonzero(order % size == 0), len(order))
            n_blocks = min(len(cuts) - 1, most_blocks)
            blocks = np.arange(n_blocks + 1) * (len(cuts) - 1) // n_blocks
            self._batches[size, most_blocks] = Batches(self.offsets, members[order], cuts, blocks)
        return self._batches[size, most_blocks]

    def run(
        self,
        kernel: Any,
        *args: Any,
        cost: float,
        size: int = 1,
        n_counts: int | None = None,
        as_tasks: bool = False,
    ) -> Floats:
        """Run a kernel on batches of `size`, at `cost` a position. Return the sum of its blocks' counts.

        `as_tasks` takes Python's threads. They are slower to start, but also run Python, and spare a large
        kernel the seconds that its parallel loop takes to compile. A very long batch takes them too,
        since Numba's threads do not hear Ctrl-C.
        """
        if not self.n_rows:
            return np.zeros(n_counts or 0)
        batches = self.batches(size, min(max(2**19 // (n_counts or 1), 8), 64))
        counts = np.zeros((len(batches.blocks) - 1, n_counts or 0))
        args, work = (batches, *args, *([] if n_counts is None else [counts])), cost * self.n_rows
        if as_tasks or cost * size * self.longest > 8 * LISTENING_PERIOD:
            each: Any = run_tasks if work >= SMALL_WORK else map
            list(each(lambda block: kernel(block, *args), range(len(counts))))
        else:
            run_blocks(kernel, len(counts), *args, work=work)
        return counts.sum(axis=0)


class Expectation(NamedTuple):
    """Log Z by sequence, the expected count of each structure weight, and marginals by position and tag.

    An open factorial model gives those of its joint labels.
    """

    log_z: Floats
    counts: Floats
    by_tag: Floats


class Graph(ABC):
    """A model's structure.

    Its methods take `tables` from `weigh`, and `scores` from the layers of attribute weights, which they
    overwrite. A `mask` says which *tags* each position may have.
    """

    n_tags: int
    n_columns: int
    n_weights: int
    n_nonnegative = 0

    @abstractmethod
    def tags(self, label: Any) -> Array:
        """The tags that a label, a choice of labels or ``None`` allows."""

    @abstractmethod
    def named_columns(self, label: Any) -> Array:
        """The score columns that a label is evidence for."""

    @abstractmethod
    def weigh(self, weights: Floats) -> Any: ...

    @abstractmethod
    def expect(
        self, tables: Any, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> Expectation:
        """Replace the chosen sequences' scores by the derivatives of their log Z."""

    @abstractmethod
    def best(
        self, tables: Any, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> tuple[Indices, Floats]:
        """The best path's code at each position, and each sequence's score, which is -inf if it has none."""

    @abstractmethod
    def n_best(
        self, tables: Any, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        """The best paths of one sequence that is not empty and has a path."""

    @abstractmethod
    def decode(self, codes: Indices) -> list[Any]:
        """The labels of a path."""

    def probabilities(self, found: Expectation) -> Floats:
        """The probability of each class at each position."""
        return found.by_tag

    def mask(self, labels: Labels) -> Array:
        return labels.table(self.tags, self.n_tags)[labels.codes]

    def checked_mask(self, labels: Labels) -> Array:
        """Refuse at once an entry that allows nothing, since the message can then say which."""
        empty = np.flatnonzero(~labels.table(self.tags, self.n_tags).any(axis=1))
        if len(empty):
            code, label = int(empty[0]), labels.distinct[empty[0]]
            index = int(np.searchsorted(labels.offsets, np.argmax(labels.codes == code), "right")) - 1
            shown = set(label) if isinstance(label, frozenset) else label
            raise InfeasibleError(
                f"{labels.place(code)} is {shown!r}, which allows none of the model's labels", index
            )
        return self.mask(labels)

    def is_certain(self, mask: Array) -> Array:
        """The positions at which a mask leaves one label."""
        return mask.sum(axis=1) == 1

    def gold(self, labels: Labels) -> list[Any]:
        """For each layer, a sparse boolean matrix of the columns that the labels name in each row."""
        return [sparse.csr_array(labels.table(self.named_columns, self.n_columns))[labels.codes]]


def bar(scores: Floats, mask: Array | None) -> None:
    if mask is not None:
        np.copyto(scores[:, : mask.shape[1]], -np.inf, where=~mask)
