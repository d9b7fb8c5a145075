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
from nbopt._impl.crf.tags import Span, TagScheme, runs
from nbopt._impl.hocrf.segments_kernels import (
    FIRST,
    INSIDE,
    LAST,
    SINGLE,
    head_terms,
    segment_values,
    semi_markov_block,
    semi_markov_viterbi,
    semi_markov_viterbi_block,
)
from nbopt._types import Array, Floats, Indices

Tables = tuple[Automaton, Floats]


def known_segments(labels: Labels, tags: TagScheme | None, outside: Any) -> list[list[Span]]:
    """Each sequence's segments. An `outside` position is one, as is an uncertain one, under ``None``."""
    known = [None if isinstance(label, frozenset) else label for label in labels.distinct]
    flat, segments = np.fromiter(known, object, len(known))[labels.codes].tolist(), []
    for first, last in pairwise(labels.offsets.tolist()):
        sequence = flat[first:last]
        spans = (
            tags.spans(sequence) if tags else [run for run in runs(sequence) if run[2] not in (None, outside)]
        )
        singles = [(t, t + 1, label) for t, label in enumerate(sequence) if label in (None, outside)]
        segments.append(sorted(spans + singles))
    return segments


def tag_labels(segment_labels: list[Any], tags: TagScheme | None, scheme: str) -> list[Any]:
    """The label that each of the 4 K tags of `SegmentGraph` is written as."""
    if tags is None:
        return segment_labels * 4
    roles = "IBES" if scheme == "bioes" else "IBIB"
    return [
        kind if kind == tags.outside else tags.label(role, kind) for role in roles for kind in segment_labels
    ]


class SegmentGraph(Graph):
    """The semi-Markov model.

    With K segment labels, tag ``place * K + k`` is a position of a segment of label k, where the place is
    INSIDE, FIRST, LAST or SINGLE. The first layer has 3 K columns: K apply to every position of a segment, K
    more to its first position, and K more to its last. A second layer, if there is one, scores whole
    segments.

    The weights are the patterns', one for each length up to `max_length` and each label, and for each label
    one that every position after a segment's first adds. Unless `is_bounded`, a segment may be longer than
    `max_length`. Each position with the label `outside` is a segment of its own.
    """

    def __init__(
        self,
        segment_labels: list[Any],
        tags: TagScheme | None,
        scheme: str,
        topology: Topology,
        max_length: int,
        is_bounded: bool,
        outside: Any,
    ) -> None:
        self.index, self.tags, self.scheme = index_map(segment_labels), tags, scheme
        self.topology, self.max_length = topology, max_length
        self.is_bounded, self.outside = is_bounded, outside
        self.n_segment_labels, self.n_patterns = len(segment_labels), topology.incidence.shape[1]
        self.n_tags, self.n_columns = 4 * len(segment_labels), 3 * len(segment_labels)
        self.n_weights = self.n_patterns + (max_length + 1) * len(segment_labels)
        names = tag_labels(segment_labels, tags, scheme)
        self.objects = np.fromiter(names, object, len(names))
        self.classes = index_map(segment_labels if tags is None else sorted(set(names)))
        self.class_tags = np.arange(len(self.classes))[:, None] == [self.classes[name] for name in names]
        if outside in self.index:
            self.class_tags[self.classes[outside], : SINGLE * len(segment_labels)] = False

    def allowed_tags(self, label: Any) -> Array:
        known = [self.classes[option] for option in choices(label) if option in self.classes]
        return self.class_tags[slice(None) if label is None else known].any(axis=0)

    def mask(self, labels: Labels) -> Array:
        mask = super().mask(labels)
        if (
            self.scheme == "bio" and labels.name == "y"
        ):  # an I- tag that can continue nothing begins a segment
            places = mask.reshape(len(mask), 4, self.n_segment_labels)
            can_continue = np.roll(places[:, INSIDE] | places[:, FIRST], 1, axis=0)
            can_continue[labels.offsets[:-1][np.diff(labels.offsets) > 0]] = False
            for continues, begins in (INSIDE, FIRST), (LAST, SINGLE):
                places[:, begins] |= places[:, continues] & ~can_continue
                places[:, continues] &= can_continue
        return mask

    def is_unambiguous(self, mask: Array) -> Array:
        return mask[:, self.class_tags.argmax(axis=1)].sum(axis=1) == 1

    def gold_columns(self, label: Any) -> Array:
        return np.tile(self.allowed_tags(label).reshape(4, -1).any(axis=0) & (label is not None), 3)

    def gold(self, labels: Labels) -> list[Any]:
        """An attribute that is seen with a segment label gets a weight in all three of its columns."""
        rows, segment_labels = [], []
        for first, segments in zip(
            labels.offsets.tolist(), known_segments(labels, self.tags, self.outside), strict=False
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
        length_weights = weights[self.n_patterns :].reshape(-1, self.n_segment_labels).copy()
        length_weights[:-1] += np.outer(np.arange(self.max_length), length_weights[-1])
        if self.is_bounded:
            length_weights[-1] = -np.inf
        if self.outside in self.index:
            length_weights[1:, self.index[self.outside]] = -np.inf
        return self.topology.parameterize(weights[: self.n_patterns]), length_weights

    def _prepare(self, scores: list[Floats], longest: int, mask: Array | None) -> tuple[Floats, Floats]:
        """Return the scores of the tags, and of the segments."""
        require_lattice_fits(longest, 5 * (self.topology.n_states + self.n_segment_labels))
        every, first, last = np.split(scores[0][:, : self.n_columns], 3, axis=1)
        tag_scores = np.hstack([every, every + first, every + last, every + first + last])
        apply_mask(tag_scores, mask)
        return tag_scores, scores[1] if len(scores) > 1 else np.empty((0, self.n_segment_labels))

    @property
    def _cost(self) -> int:
        return 20 * self.topology.n_states * (self.n_segment_labels + self.max_length)

    def forward_backward(
        self, tables: Tables, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        per_tag, segment_scores = self._prepare(scores, sequences.longest, mask)
        log_z, n_nodes = np.zeros(len(sequences.lengths)), len(self.topology.target)
        arguments = *tables, per_tag, segment_scores, log_z
        counts = sequences.run(
            semi_markov_block, *arguments, cost=self._cost, n_counts=n_nodes + tables[1].size, as_tasks=True
        )
        inside, first, last, single = np.split(per_tag, 4, axis=1)
        scores[0][:, : self.n_columns] = np.hstack(
            [inside + first + last + single, first + single, last + single]
        )
        by_length = counts[n_nodes:].reshape(tables[1].shape)
        by_length[-1] += np.arange(self.max_length) @ by_length[:-1]
        return Posterior(
            log_z, np.r_[self.topology.transposed @ counts[:n_nodes], by_length.ravel()], per_tag
        )

    def probabilities(self, posterior: Posterior) -> Floats:
        return posterior.per_tag @ self.class_tags.T

    def viterbi(
        self, tables: Tables, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> tuple[Indices, Floats]:
        tag_scores, segment_scores = self._prepare(scores, sequences.longest, mask)
        codes, best_scores = np.zeros(len(tag_scores), np.int64), np.zeros(len(sequences.lengths))
        arguments = *tables, tag_scores, segment_scores, best_scores, codes
        sequences.run(semi_markov_viterbi_block, *arguments, cost=self._cost / 4, as_tasks=True)
        return codes, best_scores

    def n_best(
        self, tables: Tables, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        (automaton, length_weights), size, n_states = tables, len(scores[0]), self.topology.n_states
        tag_scores, segment_scores = self._prepare(scores, size, mask)
        alpha, (incoming, heads) = np.empty((size + 1, n_states)), np.empty((2, size, n_states))
        model = automaton, tag_scores, length_weights, segment_scores
        semi_markov_viterbi(*model, alpha, incoming, heads, np.empty(size, np.int64))

        def arcs_into(vertex: tuple[str, int, int]) -> Arcs | None:
            side, t, state = vertex
            if side == "stop":
                values = np.empty((self.max_length + 1, n_states))
                values = values[: segment_values(*model, incoming, heads, t, values), state]
                return values, lambda d: ("head" if d == self.max_length else "start", t - 1 - d, state)
            if side == "head":
                terms = head_terms(tag_scores, incoming, heads, t, state, automaton.label[state])
                return np.array(terms), lambda goes_on: ("head" if goes_on else "start", t - goes_on, state)
            return (steps_into(automaton, alpha[t], state), lambda source: ("stop", t, source)) if t else None

        result = []
        for path, score in n_best_paths((alpha[size], lambda state: ("stop", size, state)), arcs_into, n):
            codes, ends = np.empty(size, np.int64), [vertex for vertex in path if vertex[0] != "head"]
            for (_, start, state), (_, stop, _) in zip(ends[::2], ends[1::2], strict=True):
                codes[start:stop] = automaton.label[state]
                codes[start] += FIRST * self.n_segment_labels
                codes[stop - 1] += LAST * self.n_segment_labels
            result.append((codes, score))
        return result

    def decode(self, codes: Indices) -> list[Any]:
        return self.objects[codes].tolist()
