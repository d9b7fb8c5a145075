"""The interface between a model's structure and training or prediction, and the batching of sequences."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nbopt._compiler.interrupts import LISTENING_PERIOD
from nbopt._core.errors import InfeasibleError
from nbopt._core.threads import SMALL_WORK, run_blocks, run_tasks
from nbopt._impl.crf.kernel_types import Batches
from nbopt._impl.crf.labels import Labels
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices


class SequenceSubset:
    """A selection of the sequences that `offsets` delimits. Empty sequences are never selected.

    `weights` multiply the sequences' expected counts, in a `ChainGraph` alone.
    """

    def __init__(
        self, offsets: Indices, selected: Array | None = None, weights: Floats | None = None
    ) -> None:
        self.weights = np.empty(0) if weights is None else weights
        self.offsets, self.lengths = offsets, offsets[1:] - offsets[:-1]
        self.selected = self.lengths > 0 if selected is None else selected & (self.lengths > 0)
        self.longest = int(self.lengths.max(initial=0, where=self.selected))
        self.n_rows = int(self.lengths[self.selected].sum())
        self._batches: dict[tuple[int, int], Batches] = {}

    @cached_property
    def rows(self) -> Indices:
        return np.flatnonzero(np.repeat(self.selected, self.lengths))

    @cached_property
    def one_batch(self) -> Batches:
        """All the sequences, unsorted, for a kernel that takes them one at a time."""
        members = np.flatnonzero(self.selected)
        return Batches(self.offsets, members, np.array([0, len(members)]), np.arange(2), self.weights)

    def batches(self, size: int, max_blocks: int) -> Batches:
        if (size, max_blocks) not in self._batches:
            members = np.flatnonzero(self.selected)
            members = members[np.argsort(-self.lengths[members], kind="stable")]
            batch = np.arange(len(members)) // size
            # A golden-ratio permutation spreads the long batches evenly over the blocks, to balance load.
            order = np.argsort(batch * 0.6180339887498949 % 1, kind="stable")
            cuts = np.append(np.flatnonzero(order % size == 0), len(order))
            n_blocks = min(len(cuts) - 1, max_blocks)
            blocks = np.arange(n_blocks + 1) * (len(cuts) - 1) // n_blocks
            self._batches[size, max_blocks] = Batches(
                self.offsets, members[order], cuts, blocks, self.weights
            )
        return self._batches[size, max_blocks]

    def run(
        self,
        kernel: Any,
        *args: Any,
        cost: float,
        size: int = 1,
        n_counts: int | None = None,
        as_tasks: bool = False,
    ) -> Floats:
        """Run a kernel on batches of `size` sequences, and return the sum of its blocks' expected counts.

        `cost` is about the number of operations per position. `as_tasks` uses Python threads in place of
        Numba's. They start more slowly, but they can run Python code, and they save the seconds that a large
        kernel's parallel loop takes to compile. Very long batches also use them, because Ctrl-C cannot
        interrupt Numba's threads.
        """
        if not self.n_rows:
            return np.zeros(n_counts or 0)
        batches = self.batches(size, min(max(2**19 // (n_counts or 1), 8), 64))
        counts = np.zeros((len(batches.blocks) - 1, n_counts or 0))
        args, work = (batches, *args, *([] if n_counts is None else [counts])), cost * self.n_rows
        if as_tasks or cost * size * self.longest > 8 * LISTENING_PERIOD:
            mapper: Any = run_tasks if work >= SMALL_WORK else map
            list(mapper(lambda block: kernel(block, *args), range(len(counts))))
        else:
            run_blocks(kernel, len(counts), *args, work=work)
        return counts.sum(axis=0)


@lru_cache(maxsize=1024)
def single_sequence(length: int) -> SequenceSubset:
    return SequenceSubset(np.array([0, length]))


class Posterior(NamedTuple):
    """What forward-backward returns.

    `log_z` is by sequence, `counts` is the expected count of each structure weight, and `per_tag` has the
    marginals by position and tag. For an open factorial model, those are the marginals of the joint labels.
    """

    log_z: Floats
    counts: Floats
    per_tag: Floats


class Graph(ABC):
    """A model's graphical structure, with its inference algorithms.

    The methods take `tables`, the parameters in the form that `parameterize` returns, and `scores`, the
    outputs of the linear layers, which they overwrite. A *tag* is what one position can be constrained to: a
    label, a label with its place in a segment, or a joint label. A `mask` says which tags each position may
    have.
    """

    n_tags: int
    n_columns: int
    n_weights: int
    n_nonnegative = 0
    reads_attributes = False

    @abstractmethod
    def allowed_tags(self, label: Any) -> Array:
        """The tags that a label, a choice of labels or ``None`` allows."""

    @abstractmethod
    def gold_columns(self, label: Any) -> Array:
        """The score columns of the classes that a training label names."""

    @abstractmethod
    def parameterize(self, weights: Floats) -> Any: ...

    @abstractmethod
    def forward_backward(
        self, tables: Any, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        """Replace the chosen sequences' scores by the derivatives of their log Z."""

    @abstractmethod
    def viterbi(
        self, tables: Any, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> tuple[Indices, Floats]:
        """Return the best path's code at each position, and each sequence's best score, or -inf."""

    @abstractmethod
    def n_best(
        self, tables: Any, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        """Return the `n` best paths of one non-empty, feasible sequence, with their scores."""

    @abstractmethod
    def decode(self, codes: Indices) -> list[Any]:
        """The labels of a path."""

    def given(self, rows: Csr) -> Self:
        """The graph for these positions' attributes, which matter only if it `reads_attributes`."""
        return self

    def sliced(self, first: int, last: int) -> Self:
        """The graph for a range of the rows that it was `given`."""
        return self

    def inverse_curvatures(self) -> Floats:
        return np.ones(self.n_weights)

    def split_weights(self, weights: Floats) -> tuple[Floats, Any]:
        """Return the weights that belong to no attribute, and a matrix of the others or ``None``."""
        return weights.copy(), None

    def probabilities(self, posterior: Posterior) -> Floats:
        """The probability of each class at each position."""
        return posterior.per_tag

    def mask(self, labels: Labels) -> Array:
        return labels.table(self.allowed_tags, self.n_tags)[labels.codes]

    def checked_mask(self, labels: Labels) -> Array:
        """Return `mask`, but raise with its location if a label allows no tag at all."""
        empty = np.flatnonzero(~labels.table(self.allowed_tags, self.n_tags).any(axis=1))
        if len(empty):
            code, label = int(empty[0]), labels.distinct[empty[0]]
            index = int(np.searchsorted(labels.offsets, np.argmax(labels.codes == code), "right")) - 1
            shown = set(label) if isinstance(label, frozenset) else label
            raise InfeasibleError(
                f"{labels.location(code)} is {shown!r}, which allows none of the model's labels", index
            )
        return self.mask(labels)

    def is_unambiguous(self, mask: Array) -> Array:
        """The positions at which a mask leaves one label."""
        return mask.sum(axis=1) == 1

    def gold(self, labels: Labels) -> list[Any]:
        """For each layer, a sparse boolean matrix of the columns that the labels name in each row."""
        return [sparse.csr_array(labels.table(self.gold_columns, self.n_columns))[labels.codes]]


def apply_mask(scores: Floats, mask: Array | None) -> None:
    if mask is not None:
        np.copyto(scores[:, : mask.shape[1]], -np.inf, where=~mask)


def forbid_ends(scores: Floats, sequences: SequenceSubset, first: list[int], last: list[int]) -> None:
    """Rule out the columns `first` at each sequence's first position, and `last` at its last."""
    if first:
        scores[sequences.offsets[:-1][sequences.selected, None], first] = -np.inf
    if last:
        scores[sequences.offsets[1:][sequences.selected, None] - 1, last] = -np.inf
