"""The graph of a `CRF` with ``pattern_attributes``, and the choice of its attribute-pattern pairs."""

from copy import copy
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from nbopt._impl.crf.automata import Topology
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.graph import Posterior, SequenceSubset
from nbopt._impl.crf.inputs import EncodedFeatures, as_list
from nbopt._impl.crf.kernel_types import Batches, block_sequences
from nbopt._impl.crf.labels import Constraints, Labels, choices, index_map
from nbopt._impl.crf.linear import AttributeStatistics
from nbopt._impl.crf.n_best import Arcs, n_best_paths, steps_into
from nbopt._impl.crf.settings import TrainingSettings
from nbopt._impl.hocrf.pattern_attributes_kernels import forward_backward_block, viterbi_path
from nbopt._numeric.csr import Csr
from nbopt._types import Array, Floats, Indices


def chosen_attributes(keys: Any, names: list[str] | None, n_columns: int) -> Array:
    """Which attributes the keys select: ``"word"`` selects itself and every ``"word:..."``."""
    if isinstance(keys, str):
        if keys == "all":
            return np.ones(n_columns, bool)
        keys = [keys]
    keys = list(keys) if isinstance(keys, set | frozenset) else as_list(keys, "pattern_attributes", "keys")
    chosen = np.zeros(n_columns, bool)
    for key in keys:
        if names is None:
            if isinstance(key, bool) or not (isinstance(key, Integral) and 0 <= int(key) < n_columns):
                raise ValueError(
                    f"X holds tables, so pattern_attributes must list column numbers below {n_columns}; "
                    f"got {key!r}"
                )
            chosen[int(key)] = True
            continue
        prefix = f"{key}:"
        matches = np.fromiter((name == key or name.startswith(prefix) for name in names), bool, n_columns)
        if not matches.any():
            raise ValueError(f"pattern_attributes has {key!r}, which is no feature key in X")
        chosen |= matches
    return chosen


def pattern_occurrences(labels: Labels, patterns: list[tuple[Any, ...]]) -> Any:
    """Return a sparse boolean matrix of the patterns that end at each position.

    As in `seen_patterns`, a choice of labels counts in patterns of one or two labels.
    """
    index, n_rows = index_map(patterns), len(labels.codes)
    place = np.arange(n_rows) - np.repeat(labels.offsets[:-1], np.diff(labels.offsets))
    found = sparse.csr_array((n_rows, len(patterns)), dtype=bool)
    window = np.zeros(n_rows, np.int64)  # positions share a number if the same labels end at them
    for length in range(1, max(map(len, patterns), default=0) + 1):
        earlier = np.where(place >= length - 1, np.roll(labels.codes, length - 1) + 1, 0)
        keys = window * (len(labels.distinct) + 1) + earlier
        _, examples, window = np.unique(keys, return_index=True, return_inverse=True)
        starts, columns = [0], []
        for row in examples.tolist():
            if place[row] >= length - 1:
                entries = [labels.distinct[code] for code in labels.codes[row + 1 - length : row + 1]]
                strings = product(*map(choices, entries)) if length <= 2 else [tuple(entries)]
                columns += [index[string] for string in strings if string in index]
            starts.append(len(columns))
        parts = np.ones(len(columns), bool), np.array(columns, np.int64), starts
        found = found + sparse.csr_array(parts, shape=(len(examples), len(patterns)))[window]
    return found


def choose_pairs(
    encoded: EncodedFeatures, chosen: Array, occurrences: Any, settings: TrainingSettings
) -> tuple[Any, Floats, Csr]:
    """Return the attribute-pattern pairs that get a weight, their inverse curvatures, and their rows."""
    starts, columns, values = encoded.rows
    kept, numbers = np.flatnonzero(chosen[columns]), (np.cumsum(chosen) - 1).astype(np.uint32)
    rows = Csr(np.searchsorted(kept, starts), columns[kept], values[kept] if len(values) else values)
    narrow = EncodedFeatures(rows._replace(columns=numbers[rows.columns]), int(chosen.sum()))
    statistics = AttributeStatistics.of(narrow, occurrences, settings.min_freq)
    pairs = statistics.pairs(settings.min_freq, settings.all_possible_states)
    parts = pairs.data, pairs.indices, pairs.indptr[np.r_[0, np.cumsum(chosen)]]
    wide = sparse.csr_array(parts, shape=(len(chosen), pairs.shape[1]))
    return wide, statistics.inverse_curvatures(pairs), rows


class PatternAttributeGraph(ChainGraph):
    """Its weights are the patterns', and then those of `pairs`, a matrix of attributes by patterns."""

    reads_attributes = True
    rows: Csr

    def __init__(
        self,
        classes: list[Any],
        topology: Topology,
        constraints: Constraints,
        pairs: Any,
        pair_curvatures: Floats | None = None,
    ) -> None:
        super().__init__(classes, topology, constraints)
        self.starts, self.columns = pairs.indptr.astype(np.int64), pairs.indices.astype(np.uint32)
        self.shape, self.pair_curvatures = pairs.shape, pair_curvatures
        self.n_patterns, self.n_weights = self.n_weights, self.n_weights + pairs.nnz

    def given(self, rows: Csr) -> Self:
        graph = copy(self)
        graph.rows = rows
        return graph

    def sliced(self, first: int, last: int) -> Self:
        return self.given(self.rows._replace(starts=self.rows.starts[first : last + 1]))

    def inverse_curvatures(self) -> Floats:
        return np.r_[np.ones(self.n_patterns), self.pair_curvatures]

    def split_weights(self, weights: Floats) -> tuple[Floats, Any]:
        parts = weights[self.n_patterns :].copy(), self.columns.astype(np.int32), self.starts.astype(np.int32)
        matrix = sparse.csr_array(parts, shape=self.shape)
        matrix.eliminate_zeros()
        return weights[: self.n_patterns].copy(), matrix

    def parameterize(self, weights: Floats) -> Any:
        automaton = self.topology.parameterize(weights[: self.n_patterns])
        return automaton, Csr(self.starts, self.columns, weights[self.n_patterns :])

    def forward_backward(
        self, tables: Any, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        (automaton, pairs), emissions = tables, self.tag_scores(scores[0], sequences, mask)
        log_z, n_nodes = np.zeros(len(sequences.lengths)), len(automaton.target)
        counts = sequences.run(
            forward_backward_block,
            *(automaton, self.rows, pairs, emissions, log_z),
            cost=20 * automaton.node.size,
            n_counts=n_nodes + len(pairs.values),
            as_tasks=True,
        )
        return Posterior(
            log_z, np.r_[self.topology.transposed @ counts[:n_nodes], counts[n_nodes:]], emissions
        )

    def viterbi(
        self, tables: Any, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> tuple[Indices, Floats]:
        (automaton, pairs), emissions = tables, self.tag_scores(scores[0], sequences, mask)
        codes, best_scores = np.zeros(len(emissions), np.int64), np.zeros(len(sequences.lengths))

        def solve(block: int, batches: Batches) -> None:
            for index in block_sequences(batches, block).tolist():
                first, last = batches.offsets[index : index + 2].tolist()
                values = np.empty((last - first + 1, len(automaton.label)))
                best_scores[index] = viterbi_path(
                    automaton, self.rows, pairs, first, emissions[first:last], values, codes[first:last]
                )

        sequences.run(solve, cost=8 * automaton.node.size, as_tasks=True)
        return codes, best_scores

    def n_best(
        self, tables: Any, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        (automaton, pairs), length = tables, len(scores[0])
        emissions = self.tag_scores(scores[0], SequenceSubset(np.array([0, length])), mask)
        values = np.empty((length + 1, len(automaton.label)))
        viterbi_path(automaton, self.rows, pairs, 0, emissions, values, np.empty(length, np.int64))

        def arcs_into(vertex: tuple[int, int]) -> Arcs | None:
            t, state = vertex
            if t == 1:
                return None
            weight = automaton.weight + self.topology.incidence @ self._pattern_weights(pairs, t - 1)
            steps = steps_into(automaton._replace(weight=weight), values[t - 1], state)
            return steps, lambda source: (t - 1, source)

        paths = n_best_paths((values[length], lambda state: (length, state)), arcs_into, n)
        return [(automaton.label[[state for _, state in path]], score) for path, score in paths]

    def _pattern_weights(self, pairs: Csr, row: int) -> Floats:
        """What one position's attributes add to each pattern's weight."""
        weights, (starts, attributes, values) = np.zeros(self.n_patterns), self.rows
        for entry in range(starts[row], starts[row + 1]):
            own = slice(*pairs.starts[attributes[entry] : attributes[entry] + 2])
            weights[pairs.columns[own]] += pairs.values[own] * (values[entry] if len(values) else 1.0)
        return weights
