"""A chain of labels with patterns: the choice among the kernels, and the graph of `CRF`."""

from typing import Any

import numpy as np

from nbopt._compiler.simd import LANES
from nbopt._core.memory import require_memory
from nbopt._impl.crf.automata import Skeleton
from nbopt._impl.crf.graph import Expectation, Graph, Sequences, bar
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._impl.crf.labels import indicator, numbering
from nbopt._impl.crf.log_space_kernels import logs_block
from nbopt._impl.crf.n_best import Arcs, best_paths, steps_into
from nbopt._impl.crf.scaled_kernels import any_order_block, first_order_block
from nbopt._impl.crf.viterbi_kernels import best_path, viterbi_block
from nbopt._types import Array, Floats, Indices

# The lanes of a batch hold at most this many values, 0.5 GB. Longer sequences go one at a time, in logs.
_MOST_LANE_VALUES = 2**26


def require_lattice(length: int, n_states: float) -> None:
    what = f"A sequence of {length:,} positions and {n_states:,.0f} states"
    require_memory(8.0 * length * n_states, what, "Cut it into shorter sequences, or use a smaller model.")


def step_cost(automaton: Automaton) -> int:
    return automaton.node.size if automaton.first_order else len(automaton.terms) + 4 * len(automaton.target)


class ChainGraph(Graph):
    """Tags are the automaton's labels. `barred_first` lists those that may not start a sequence."""

    def __init__(self, classes: list[Any], skeleton: Skeleton, barred_first: list[int]) -> None:
        self.index, self.skeleton, self.barred_first = numbering(classes), skeleton, barred_first
        self.objects = np.fromiter(classes, object, len(classes))
        self.n_tags = self.n_columns = len(classes)
        self.n_weights = skeleton.incidence.shape[1]

    def tags(self, label: Any) -> Array:
        return indicator(label, self.index)

    def named_columns(self, label: Any) -> Array:
        return self.tags(label) & (label is not None)

    def weigh(self, weights: Floats) -> Automaton:
        return self.skeleton.weigh(weights)

    def tag_scores(self, scores: Floats, sequences: Sequences, mask: Array | None) -> Floats:
        require_lattice(sequences.longest, self.skeleton.n_states)
        bar(scores, mask)
        if self.barred_first:
            scores[sequences.offsets[:-1][sequences.chosen, None], self.barred_first] = -np.inf
        return scores

    def expect(
        self, tables: Automaton, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> Expectation:
        own, n_nodes = self.tag_scores(scores[0], sequences, mask), len(tables.target)
        log_z, counts = np.where(sequences.chosen, np.nan, 0.0), np.zeros(n_nodes)
        if tables.in_range:
            kernel, size, batched = any_order_block, LANES, sequences
            if tables.first_order:
                # Large batches make products efficient, most of all wide ones, but threads need several.
                plenty = sequences.n_rows > (256 if self.n_tags < 64 else 64) * sequences.longest
                kernel, size = first_order_block, 32 if plenty else 8
            elif sequences.longest * n_nodes * LANES > _MOST_LANE_VALUES:
                fits = sequences.lengths * n_nodes * LANES <= _MOST_LANE_VALUES
                batched = Sequences(sequences.offsets, sequences.chosen & fits)
            cost = 3 * step_cost(tables) + 200
            counts += batched.run(kernel, tables, own, log_z, cost=cost, size=size, n_counts=n_nodes)
        if (left := np.isnan(log_z)).any():
            rest = Sequences(sequences.offsets, left)
            counts += rest.run(
                logs_block, tables, own, log_z, cost=20 * tables.node.size, n_counts=n_nodes, as_tasks=True
            )
        return Expectation(log_z, self.skeleton.transposed @ counts, own)

    def probabilities(self, found: Expectation) -> Floats:
        return found.by_tag[:, : self.n_tags]

    def best(
        self, tables: Automaton, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> tuple[Indices, Floats]:
        own = self.tag_scores(scores[0], sequences, mask)
        codes, best = np.zeros(len(own), np.int64), np.zeros(len(sequences.lengths))
        sequences.run(viterbi_block, tables, own, best, codes, cost=2 * step_cost(tables), size=8)
        return codes, best

    def n_best(
        self, tables: Automaton, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        length = len(scores[0])
        own = self.tag_scores(scores[0], Sequences(np.array([0, length])), mask)
        values = np.empty((length + 1, len(tables.label)))
        best_path(tables, own, values, np.empty(length, np.int64), True)

        def arcs_into(vertex: tuple[int, int]) -> Arcs | None:
            t, state = vertex
            return (
                (steps_into(tables, values[t - 1], state), lambda source: (t - 1, source)) if t > 1 else None
            )

        paths = best_paths((values[length], lambda state: (length, state)), arcs_into, n)
        return [(tables.label[[state for _, state in path]], score) for path, score in paths]

    def decode(self, codes: Indices) -> list[Any]:
        return self.objects[codes].tolist()
