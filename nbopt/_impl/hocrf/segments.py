"""The graph of `SemiMarkovCRF`."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._impl.crf.automata import Topology
from nbopt._impl.crf.chain import require_lattice_fits
from nbopt._impl.crf.graph import Graph, Posterior, SequenceSubset, apply_mask
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._impl.crf.labels import Labels, choices, index_map
from nbopt._impl.crf.n_best import Arcs, n_best_paths, steps_into
from nbopt._impl.hocrf.segments_kernels import (
    segment_values,
    semi_markov_block,
    semi_markov_viterbi,
    semi_markov_viterbi_block,
)
from nbopt._impl.hocrf.spans import OUTSIDE, Span, join_tag, spans_of, split_tag
from nbopt._types import Array, Floats, Indices

Tables = tuple[Automaton, Floats]


def known_segments(labels: Labels, is_bio: bool) -> list[list[Span]]:
    """Each sequence's segments. Where the label is not certain, a segment's label is ``None``."""
    known = [None if isinstance(label, frozenset) else label for label in labels.distinct]
    flat = np.fromiter(known, object, len(known))[labels.codes].tolist()
    return [spans_of(flat[first:last], is_bio) for first, last in pairwise(labels.offsets.tolist())]


def position_classes(segment_labels: list[Any], is_bio: bool) -> list[Any]:
    if not is_bio:
        return list(segment_labels)
    return sorted(
        {kind if kind == OUTSIDE else join_tag(prefix, kind) for kind in segment_labels for prefix in "BI"}
    )


class SegmentGraph(Graph):
    """The semi-Markov model.

    With K segment labels, tag k is a position inside a segment of label k, and tag K + k is its first
    position. The first layer has 3 K columns: K apply to every position of a segment, K more to its first
    position, and K more to its last. A second layer, if there is one, scores whole segments.
    """

    def __init__(self, segment_labels: list[Any], is_bio: bool, topology: Topology, max_length: int) -> None:
        self.index, self.is_bio = index_map(segment_labels), is_bio
        self.topology, self.max_length = topology, max_length
        self.n_segment_labels, self.n_patterns = len(segment_labels), topology.incidence.shape[1]
        self.n_tags, self.n_columns = 2 * len(segment_labels), 3 * len(segment_labels)
        self.n_weights = self.n_patterns + max_length * len(segment_labels)
        names = [
            join_tag(p, kind) if is_bio and kind != OUTSIDE else kind for p in "IB" for kind in segment_labels
        ]
        self.objects = np.fromiter(names, object, len(names))
        self.class_tags = np.array(
            [self.allowed_tags(label) for label in position_classes(segment_labels, is_bio)]
        )

    def allowed_tags(self, label: Any) -> Array:
        row = np.full((2, self.n_segment_labels), label is None)
        for option in choices(label):
            parts, kind = [0, 1], option
            if self.is_bio:
                prefix, kind = split_tag(option) or ("B", OUTSIDE if option == OUTSIDE else None)
                parts = [int(prefix == "B")]
            if kind in self.index:
                row[parts, self.index[kind]] = True
        return row.ravel()

    def mask(self, labels: Labels) -> Array:
        mask = super().mask(labels)
        if self.is_bio and labels.name == "y":  # an I- tag that can continue nothing begins a segment
            inside, first = mask[:, : self.n_segment_labels], mask[:, self.n_segment_labels :]
            can_continue = np.roll(inside | first, 1, axis=0)
            can_continue[labels.offsets[:-1][np.diff(labels.offsets) > 0]] = False
            first |= inside & ~can_continue
            inside &= can_continue
        return mask

    def is_unambiguous(self, mask: Array) -> Array:
        return mask.sum(axis=1) == (1 if self.is_bio else 2)

    def gold_columns(self, label: Any) -> Array:
        return np.tile(self.allowed_tags(label).reshape(2, -1).any(axis=0) & (label is not None), 3)

    def gold(self, labels: Labels) -> list[Any]:
        """An attribute that is seen with a segment label gets a weight in all three of its columns."""
        rows, segment_labels = [], []
        for first, segments in zip(
            labels.offsets.tolist(), known_segments(labels, self.is_bio), strict=False
        ):
            for start, stop, kind in segments:
                if kind is not None:
                    rows.append((first + start) * self.max_length + stop - start - 1)
                    segment_labels.append(self.index[kind])
        shape = len(labels.codes) * self.max_length, self.n_segment_labels
        return [
            *super().gold(labels),
            sparse.coo_array((np.ones(len(rows), bool), (rows, segment_labels)), shape=shape),
        ]

    def parameterize(self, weights: Floats) -> Tables:
        length_weights = weights[self.n_patterns :].reshape(self.max_length, self.n_segment_labels).copy()
        if self.is_bio and OUTSIDE in self.index:
            length_weights[1:, self.index[OUTSIDE]] = -np.inf
        return self.topology.parameterize(weights[: self.n_patterns]), length_weights

    def _prepare(self, scores: list[Floats], longest: int, mask: Array | None) -> tuple[Floats, Floats]:
        require_lattice_fits(longest, 3 * (self.topology.n_states + self.n_segment_labels))
        position_scores = scores[0]
        position_scores[:, self.n_segment_labels : self.n_tags] += position_scores[:, : self.n_segment_labels]
        apply_mask(position_scores, mask)
        return position_scores, scores[1] if len(scores) > 1 else np.empty((0, self.n_segment_labels))

    @property
    def _cost(self) -> int:
        return 20 * self.topology.n_states * (self.n_segment_labels + self.max_length)

    def forward_backward(
        self, tables: Tables, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        position_scores, segment_scores = self._prepare(scores, sequences.longest, mask)
        log_z, n_nodes = np.zeros(len(sequences.lengths)), len(self.topology.target)
        arguments = *tables, position_scores, segment_scores, log_z
        counts = sequences.run(
            semi_markov_block, *arguments, cost=self._cost, n_counts=n_nodes + tables[1].size, as_tasks=True
        )
        per_tag = position_scores[:, : self.n_tags].copy()
        position_scores[:, : self.n_segment_labels] += position_scores[:, self.n_segment_labels : self.n_tags]
        return Posterior(log_z, np.r_[self.topology.transposed @ counts[:n_nodes], counts[n_nodes:]], per_tag)

    def probabilities(self, posterior: Posterior) -> Floats:
        return posterior.per_tag @ self.class_tags.T

    def viterbi(
        self, tables: Tables, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> tuple[Indices, Floats]:
        position_scores, segment_scores = self._prepare(scores, sequences.longest, mask)
        codes, best_scores = np.zeros(len(position_scores), np.int64), np.zeros(len(sequences.lengths))
        sequences.run(
            semi_markov_viterbi_block,
            *tables,
            position_scores,
            segment_scores,
            best_scores,
            codes,
            cost=self._cost / 4,
            as_tasks=True,
        )
        return codes, best_scores

    def n_best(
        self, tables: Tables, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        (automaton, length_weights), size, n_states = tables, len(scores[0]), self.topology.n_states
        position_scores, segment_scores = self._prepare(scores, size, mask)
        alpha, incoming = np.empty((size + 1, n_states)), np.empty((size, n_states))
        semi_markov_viterbi(
            automaton,
            position_scores,
            length_weights,
            segment_scores,
            alpha,
            incoming,
            np.empty(size, np.int64),
        )
        values = np.empty((self.max_length, n_states))

        def arcs_into(vertex: tuple[str, int, int]) -> Arcs | None:
            side, t, state = vertex
            if side == "stop":
                n_lengths = segment_values(
                    automaton, position_scores, length_weights, segment_scores, incoming, t, values
                )
                return values[:n_lengths, state], lambda d: ("start", t - 1 - d, state)
            return (steps_into(automaton, alpha[t], state), lambda source: ("stop", t, source)) if t else None

        result = []
        for path, score in n_best_paths((alpha[size], lambda state: ("stop", size, state)), arcs_into, n):
            codes = np.empty(size, np.int64)
            for (_, start, state), (_, stop, _) in zip(path[::2], path[1::2], strict=True):
                codes[start:stop] = automaton.label[state]
                codes[start] += self.n_segment_labels
            result.append((codes, score))
        return result

    def decode(self, codes: Indices) -> list[Any]:
        return self.objects[codes].tolist()
