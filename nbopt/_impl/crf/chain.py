"""The linear-chain model with label patterns, which chooses among the inference kernels."""

from typing import Any

import numpy as np

from nbopt._compiler.simd import LANES
from nbopt._core.memory import require_memory
from nbopt._core.threads import SMALL_WORK
from nbopt._impl.crf.automata import Topology
from nbopt._impl.crf.graph import Graph, Posterior, SequenceSubset, apply_mask, forbid_ends
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._impl.crf.labels import Constraints, index_map, indicator
from nbopt._impl.crf.log_space_kernels import log_space_block
from nbopt._impl.crf.n_best import Arcs, n_best_paths, steps_into
from nbopt._impl.crf.scaled_kernels import any_order_block, first_order_block
from nbopt._impl.crf.viterbi_kernels import viterbi_block, viterbi_path
from nbopt._types import Array, Floats, Indices

# A SIMD batch stores at most this many forward values (0.5 GB). Longer sequences run singly, in log space.
_MAX_LANE_VALUES = 2**26


def require_lattice_fits(length: int, n_states: float) -> None:
    what = f"A sequence of {length:,} positions and {n_states:,.0f} states"
    require_memory(8.0 * length * n_states, what, "Cut it into shorter sequences, or use a smaller model.")


def step_cost(automaton: Automaton) -> int:
    return automaton.node.size if automaton.first_order else len(automaton.cover) + 4 * len(automaton.target)


class ChainGraph(Graph):
    """The graph of `CRF`. Its tags are the labels. The topology must hold the forbidden patterns."""

    def __init__(self, classes: list[Any], topology: Topology, constraints: Constraints) -> None:
        self.index, self.topology = index_map(classes), topology
        self.forbidden_first = [self.index[label] for label in constraints.first]
        self.forbidden_last = [self.index[label] for label in constraints.last]
        self.objects = np.fromiter(classes, object, len(classes))
        self.n_tags = self.n_columns = len(classes)
        self.n_weights = topology.incidence.shape[1]

    def allowed_tags(self, label: Any) -> Array:
        return indicator(label, self.index)

    def gold_columns(self, label: Any) -> Array:
        return self.allowed_tags(label) & (label is not None)

    def parameterize(self, weights: Floats) -> Automaton:
        return self.topology.parameterize(weights)

    def tag_scores(self, scores: Floats, sequences: SequenceSubset, mask: Array | None) -> Floats:
        require_lattice_fits(sequences.longest, self.topology.n_states)
        apply_mask(scores, mask)
        forbid_ends(scores, sequences, self.forbidden_first, self.forbidden_last)
        return scores

    def forward_backward(
        self, tables: Automaton, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        emissions, n_nodes = self.tag_scores(scores[0], sequences, mask), len(tables.target)
        log_z, counts = np.where(sequences.selected, np.nan, 0.0), np.zeros(n_nodes)
        if tables.can_scale:
            kernel, size, batched = any_order_block, LANES, sequences
            if tables.first_order:
                # Large batches make the matrix products efficient, above all with many labels, but there must
                # be enough batches to share among the threads.
                many_sequences = sequences.n_rows > (256 if self.n_tags < 64 else 64) * sequences.longest
                kernel, size = first_order_block, 32 if many_sequences else 8
            elif sequences.longest * n_nodes * LANES > _MAX_LANE_VALUES:
                fits = sequences.lengths * n_nodes * LANES <= _MAX_LANE_VALUES
                batched = SequenceSubset(sequences.offsets, sequences.selected & fits, sequences.weights)
            cost = 3 * step_cost(tables) + 200
            counts += batched.run(kernel, tables, emissions, log_z, cost=cost, size=size, n_counts=n_nodes)
        if (remaining := np.isnan(log_z)).any():
            rest = SequenceSubset(sequences.offsets, remaining, sequences.weights)
            counts += rest.run(
                log_space_block,
                tables,
                emissions,
                log_z,
                cost=20 * tables.node.size,
                n_counts=n_nodes,
                as_tasks=True,
            )
        return Posterior(log_z, self.topology.transposed @ counts, emissions)

    def probabilities(self, posterior: Posterior) -> Floats:
        return posterior.per_tag[:, : self.n_tags]

    def viterbi(
        self, tables: Automaton, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> tuple[Indices, Floats]:
        emissions = self.tag_scores(scores[0], sequences, mask)
        codes, best_scores = np.zeros(len(emissions), np.int64), np.zeros(len(sequences.lengths))
        arguments, cost = (tables, emissions, best_scores, codes), 2 * step_cost(tables)
        if cost * sequences.n_rows < SMALL_WORK:
            viterbi_block(0, sequences.one_batch, *arguments)
        else:
            sequences.run(viterbi_block, *arguments, cost=cost, size=8)
        return codes, best_scores

    def n_best(
        self, tables: Automaton, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        length = len(scores[0])
        emissions = self.tag_scores(scores[0], SequenceSubset(np.array([0, length])), mask)
        values = np.empty((length + 1, len(tables.label)))
        viterbi_path(tables, emissions, values, np.empty(length, np.int64), True)

        def arcs_into(vertex: tuple[int, int]) -> Arcs | None:
            t, state = vertex
            return (
                (steps_into(tables, values[t - 1], state), lambda source: (t - 1, source)) if t > 1 else None
            )

        paths = n_best_paths((values[length], lambda state: (length, state)), arcs_into, n)
        return [(tables.label[[state for _, state in path]], score) for path, score in paths]

    def decode(self, codes: Indices) -> list[Any]:
        return self.objects[codes].tolist()
