"""The graph of `SemiMarkovCRF`."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._impl.crf.automata import Skeleton
from nbopt._impl.crf.chain import require_lattice
from nbopt._impl.crf.graph import Expectation, Graph, Sequences, bar
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._impl.crf.labels import Labels, choices, numbering
from nbopt._impl.crf.n_best import Arcs, best_paths, steps_into
from nbopt._impl.hocrf.segments_kernels import (
    best_segments,
    best_segments_block,
    segment_values,
    segments_block,
)
from nbopt._impl.hocrf.spans import OUTSIDE, Span, join_tag, spans_of, split_tag
from nbopt._types import Array, Floats, Indices

Tables = tuple[Automaton, Floats]


def known_segments(labels: Labels, tagged: bool) -> list[list[Span]]:
    """Each sequence's segments. Where the label is not certain, a segment's label is ``None``."""
    certain = [None if isinstance(label, frozenset) else label for label in labels.distinct]
    flat = np.fromiter(certain, object, len(certain))[labels.codes].tolist()
    return [spans_of(flat[first:last], tagged) for first, last in pairwise(labels.offsets.tolist())]


def position_classes(kinds: list[Any], tagged: bool) -> list[Any]:
    if not tagged:
        return list(kinds)
    return sorted({kind if kind == OUTSIDE else join_tag(prefix, kind) for kind in kinds for prefix in "BI"})


class SegmentGraph(Graph):
    """With K kinds of segment, tag k is a later position of kind k, and tag K + k a first position.

    The first layer has 3 K columns: for any position of a segment, and in addition for its first and its
    last. A second layer, if there is one, scores whole segments.
    """

    def __init__(self, kinds: list[Any], tagged: bool, skeleton: Skeleton, max_length: int) -> None:
        self.index, self.tagged = numbering(kinds), tagged
        self.skeleton, self.max_length = skeleton, max_length
        self.n_kinds, self.n_patterns = len(kinds), skeleton.incidence.shape[1]
        self.n_tags, self.n_columns = 2 * len(kinds), 3 * len(kinds)
        self.n_weights = self.n_patterns + max_length * len(kinds)
        names = [join_tag(p, kind) if tagged and kind != OUTSIDE else kind for p in "IB" for kind in kinds]
        self.objects = np.fromiter(names, object, len(names))
        self.class_tags = np.array([self.tags(label) for label in position_classes(kinds, tagged)])

    def tags(self, label: Any) -> Array:
        row = np.full((2, self.n_kinds), label is None)
        for option in choices(label):
            parts, kind = [0, 1], option
            if self.tagged:
                prefix, kind = split_tag(option) or ("B", OUTSIDE if option == OUTSIDE else None)
                parts = [int(prefix == "B")]
            if kind in self.index:
                row[parts, self.index[kind]] = True
        return row.ravel()

    def mask(self, labels: Labels) -> Array:
        mask = super().mask(labels)
        if self.tagged and labels.name == "y":  # an I- tag that can continue nothing begins a segment
            later, first = mask[:, : self.n_kinds], mask[:, self.n_kinds :]
            can_continue = np.roll(later | first, 1, axis=0)
            can_continue[labels.offsets[:-1][np.diff(labels.offsets) > 0]] = False
            first |= later & ~can_continue
            later &= can_continue
        return mask

    def is_certain(self, mask: Array) -> Array:
        return mask.sum(axis=1) == (1 if self.tagged else 2)

    def named_columns(self, label: Any) -> Array:
        return np.tile(self.tags(label).reshape(2, -1).any(axis=0) & (label is not None), 3)

    def gold(self, labels: Labels) -> list[Any]:
        """An attribute that is seen with a kind gets a weight for each of the three places."""
        rows, kinds = [], []
        for first, segments in zip(
            labels.offsets.tolist(), known_segments(labels, self.tagged), strict=False
        ):
            for start, stop, kind in segments:
                if kind is not None:
                    rows.append((first + start) * self.max_length + stop - start - 1)
                    kinds.append(self.index[kind])
        shape = len(labels.codes) * self.max_length, self.n_kinds
        return [
            *super().gold(labels),
            sparse.coo_array((np.ones(len(rows), bool), (rows, kinds)), shape=shape),
        ]

    def weigh(self, weights: Floats) -> Tables:
        lengths = weights[self.n_patterns :].reshape(self.max_length, self.n_kinds).copy()
        if self.tagged and OUTSIDE in self.index:
            lengths[1:, self.index[OUTSIDE]] = -np.inf
        return self.skeleton.weigh(weights[: self.n_patterns]), lengths

    def _prepare(self, scores: list[Floats], longest: int, mask: Array | None) -> tuple[Floats, Floats]:
        require_lattice(longest, 3 * (self.skeleton.n_states + self.n_kinds))
        own = scores[0]
        own[:, self.n_kinds : self.n_tags] += own[:, : self.n_kinds]
        bar(own, mask)
        return own, scores[1] if len(scores) > 1 else np.empty((0, self.n_kinds))

    @property
    def _cost(self) -> int:
        return 20 * self.skeleton.n_states * (self.n_kinds + self.max_length)

    def expect(
        self, tables: Tables, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> Expectation:
        own, extra = self._prepare(scores, sequences.longest, mask)
        log_z, n_nodes = np.zeros(len(sequences.lengths)), len(self.skeleton.target)
        arguments = *tables, own, extra, log_z
        counts = sequences.run(
            segments_block, *arguments, cost=self._cost, n_counts=n_nodes + tables[1].size, as_tasks=True
        )
        by_tag = own[:, : self.n_tags].copy()
        own[:, : self.n_kinds] += own[:, self.n_kinds : self.n_tags]
        return Expectation(
            log_z, np.r_[self.skeleton.transposed @ counts[:n_nodes], counts[n_nodes:]], by_tag
        )

    def probabilities(self, found: Expectation) -> Floats:
        return found.by_tag @ self.class_tags.T

    def best(
        self, tables: Tables, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> tuple[Indices, Floats]:
        own, extra = self._prepare(scores, sequences.longest, mask)
        codes, best = np.zeros(len(own), np.int64), np.zeros(len(sequences.lengths))
        sequences.run(
            best_segments_block, *tables, own, extra, best, codes, cost=self._cost / 4, as_tasks=True
        )
        return codes, best

    def n_best(
        self, tables: Tables, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        (automaton, lengths), size, n_states = tables, len(scores[0]), self.skeleton.n_states
        own, extra = self._prepare(scores, size, mask)
        ended, entered = np.empty((size + 1, n_states)), np.empty((size, n_states))
        best_segments(automaton, own, lengths, extra, ended, entered, np.empty(size, np.int64))
        values = np.empty((self.max_length, n_states))

        def arcs_into(vertex: tuple[str, int, int]) -> Arcs | None:
            side, t, state = vertex
            if side == "stop":
                n_lengths = segment_values(automaton, own, lengths, extra, entered, t, values)
                return values[:n_lengths, state], lambda d: ("start", t - 1 - d, state)
            return (steps_into(automaton, ended[t], state), lambda source: ("stop", t, source)) if t else None

        found = []
        for path, score in best_paths((ended[size], lambda state: ("stop", size, state)), arcs_into, n):
            codes = np.empty(size, np.int64)
            for (_, start, state), (_, stop, _) in zip(path[::2], path[1::2], strict=True):
                codes[start:stop] = automaton.label[state]
                codes[start] += self.n_kinds
            found.append((codes, score))
        return found

    def decode(self, codes: Indices) -> list[Any]:
        return self.objects[codes].tolist()
