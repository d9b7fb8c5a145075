"""The open factorial model, in which every tuple of chain labels is possible."""

import heapq
import math
from itertools import count, product
from typing import Any

import numpy as np

from nbopt._core.memory import memory_size, require_memory
from nbopt._impl.crf.graph import Graph, Posterior, SequenceSubset, apply_mask, forbid_ends, single_sequence
from nbopt._impl.crf.kernel_types import Batches, OpenModel, block_sequences
from nbopt._impl.crf.labels import choices
from nbopt._impl.fcrf.joint import JointLabels
from nbopt._impl.fcrf.recursions import DenseRecursion, MarkedRecursion, Recursion
from nbopt._types import Array, Floats, Indices

# Up to this many operations per position the dense recursion is preferred even if it costs more, because it
# allows negative joint weights.
_CHEAP_OPERATIONS = 1e5


class RecursionCosts:
    """What the two recursions need: operations a position, and bytes for a sequence."""

    def __init__(self, joint: JointLabels) -> None:
        sizes = [topology.n_states - 1 for topology in joint.topologies]
        self.n_chains, self.max_states, self.n_states = len(sizes), max(sizes), sum(sizes)
        self.n_tuples = float(min(math.prod(sizes), 10**200))
        by_chain = [np.bincount(each.label[1:])[joint.codes[:, c]] for c, each in enumerate(joint.topologies)]
        self.n_coupled = float(np.prod(by_chain, axis=0, dtype=np.float64).sum())

    def operations(self, recursion: str, length: float) -> float:
        if recursion == "dense":
            return self.n_tuples * (self.n_states + 4 * self.n_chains)
        return length * self.n_chains * (self.n_coupled**2 + 16 * self.max_states**3)

    def n_bytes(self, recursion: str, length: int) -> float:
        if recursion == "dense":
            return 8 * self.n_tuples * (length + self.n_chains + 8) + 100 * self.n_coupled * self.n_chains
        return 8 * (
            3 * length * self.n_chains * self.max_states**2 + 8 * self.n_coupled * (length + self.n_coupled)
        )

    def choose(self, lengths: Indices) -> str:
        typical = float(lengths @ lengths / lengths.sum())
        cheaper = self.operations("dense", typical) <= max(
            self.operations("marked", typical), _CHEAP_OPERATIONS
        )
        return (
            "dense" if cheaper and self.n_bytes("dense", int(lengths.max())) < memory_size() / 4 else "marked"
        )

    def require(self, recursion: str, length: int) -> None:
        alternative = "recursion='marked'" if recursion == "dense" else "a lower order"
        what = f"The {recursion} recursion on {self.n_chains} chains"
        require_memory(self.n_bytes(recursion, length), what, f"Use mode='closed' or {alternative}.")


class OpenGraph(Graph):
    """Tags are the chains' labels, side by side. A path's code is the score column of each chain."""

    def __init__(self, joint: JointLabels, recursion: str) -> None:
        self.joint, self.recursion, self.costs = joint, recursion, RecursionCosts(joint)
        self.costs.require(recursion, 1)
        self.n_tags = self.n_columns = int(joint.column_offsets[-1])
        self.n_weights = int(joint.weight_cuts[-1])
        self.n_nonnegative = len(joint.classes) + len(joint.transitions) if recursion == "marked" else 0
        self.objects = np.fromiter((label for index in joint.indexes for label in index), object, self.n_tags)
        # A chain's state i is state i + 1 of its automaton, whose state 0 is only the start.
        self.sizes = np.array([topology.n_states - 1 for topology in joint.topologies])
        self.column = np.zeros((len(self.sizes), self.sizes.max()), np.int64)
        self.start = np.full(self.column.shape, -np.inf)
        self.steps = []
        for c, topology in enumerate(joint.topologies):
            self.column[c] = joint.column_offsets[c]
            self.column[c, : self.sizes[c]] += topology.label[1:]
            self.start[c, topology.target[np.setdiff1d(topology.node[0], topology.forbidden)] - 1] = 0.0
            self.steps.append((c, np.arange(self.sizes[c])[:, None], topology.target[topology.node[1:]] - 1))
        coupled = [
            (z, *states)
            for z, codes in enumerate(joint.codes)
            for states in product(
                *(
                    np.flatnonzero(each.label[1:] == k)
                    for each, k in zip(joint.topologies, codes, strict=True)
                )
            )
        ]
        self.pattern, self.coupled = np.array(coupled)[:, 0].copy(), np.array(coupled)[:, 1:].copy()

    def allowed_tags(self, label: Any) -> Array:
        if label is None:
            return np.ones(self.n_tags, bool)
        options = list(map(self.joint.allowed_columns, choices(label)))
        row = np.any([np.zeros(self.n_tags, bool), *options], axis=0)
        if len(options) > 1 and not self._is_product(options, row):
            raise ValueError(
                "the open model takes a choice chain by chain, such as ({'a', 'b'}, None), and this set of "
                "joint labels is no such product. Use mode='closed'"
            )
        return row

    def _is_product(self, options: list[Array], union: Array) -> bool:
        def by_chain(row: Array) -> list[list[int]]:
            return [np.flatnonzero(part).tolist() for part in np.split(row, self.joint.column_offsets[1:-1])]

        needed = math.prod(map(len, by_chain(union)))
        if needed > min(sum(math.prod(map(len, by_chain(row))) for row in options), 10**6):
            return False
        return len({each for row in options for each in product(*by_chain(row))}) == needed

    def is_unambiguous(self, mask: Array) -> Array:
        return (np.add.reduceat(mask, self.joint.column_offsets[:-1], axis=1, dtype=np.int64) == 1).all(
            axis=1
        )

    def gold_columns(self, label: Any) -> Array:
        return self.joint.gold_columns(label)

    def parameterize(self, weights: Floats) -> OpenModel:
        *by_chain, theta, joint_transitions = np.split(weights, self.joint.weight_cuts[:-1])
        transition = np.full((*self.column.shape, self.column.shape[1]), -np.inf)
        for topology, steps, chain_weights in zip(self.joint.topologies, self.steps, by_chain, strict=True):
            transition[steps] = topology.node_weights(chain_weights)[topology.node[1:]]
        tau = np.zeros((0, 0))
        if len(joint_transitions):
            tau = np.zeros((len(theta), len(theta)))
            tau[tuple(self.joint.transitions.T)] = joint_transitions
            tau = tau[np.ix_(self.pattern, self.pattern)]
        by_chain_state = self.sizes, self.column, self.start, transition
        return OpenModel(*by_chain_state, self.coupled, self.pattern, theta[self.pattern], tau)

    def _recursion(self, tables: OpenModel, length: int) -> Recursion:
        self.costs.require(self.recursion, length)
        return (DenseRecursion if self.recursion == "dense" else MarkedRecursion)(tables, self._cost(length))

    def _constrain(self, scores: Floats, sequences: SequenceSubset, mask: Array | None) -> None:
        apply_mask(scores, mask)
        forbid_ends(scores, sequences, self.joint.forbidden_first, self.joint.forbidden_last)

    def _cost(self, length: int) -> float:
        return 4 * self.costs.operations(self.recursion, length) + 2000

    def forward_backward(
        self, tables: OpenModel, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        recursion = self._recursion(tables, sequences.longest)
        self._constrain(scores[0], sequences, mask)
        n_patterns, n_steps = len(self.joint.classes), tables.transition.size
        log_z, patterns = np.zeros(len(sequences.lengths)), np.zeros((len(scores[0]), n_patterns))

        def solve(block: int, batches: Batches, counts: Floats) -> None:
            for index in block_sequences(batches, block).tolist():
                rows = slice(*batches.offsets[index : index + 2])
                log_z[index] = recursion.forward_backward(scores[0][rows], patterns[rows], counts[block])

        cost, n_counts = self._cost(sequences.longest), n_steps + tables.tau.size
        counts = sequences.run(solve, cost=cost, n_counts=n_counts, as_tasks=True)
        transitions = counts[:n_steps].reshape(tables.transition.shape)
        parts = [
            topology.transposed
            @ np.bincount(topology.node[1:].ravel(), transitions[steps].ravel(), len(topology.target))
            for topology, steps in zip(self.joint.topologies, self.steps, strict=True)
        ]
        parts.append(patterns.sum(axis=0))
        if tables.tau.size:
            pairs = np.add.outer(self.pattern * n_patterns, self.pattern).ravel()
            parts.append(
                np.bincount(pairs, counts[n_steps:]).reshape(n_patterns, -1)[tuple(self.joint.transitions.T)]
            )
        return Posterior(log_z, np.concatenate(parts), patterns)

    def viterbi(
        self, tables: OpenModel, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> tuple[Indices, Floats]:
        recursion = self._recursion(tables, sequences.longest)
        self._constrain(scores[0], sequences, mask)
        codes, best_scores = (
            np.zeros((len(scores[0]), len(self.sizes)), np.int64),
            np.zeros(len(sequences.lengths)),
        )

        def solve(block: int, batches: Batches) -> None:
            for index in block_sequences(batches, block).tolist():
                rows = slice(*batches.offsets[index : index + 2])
                best_scores[index] = recursion.viterbi(scores[0][rows], codes[rows])

        sequences.run(solve, cost=self._cost(sequences.longest) / 4, as_tasks=True)
        return codes, best_scores

    def n_best(
        self, tables: OpenModel, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        """Lawler's method: partition the remaining paths by where they first differ from the last one."""
        n_chains = len(self.sizes)
        column_offsets = self.joint.column_offsets
        recursion = self._recursion(tables, len(scores[0]))
        self._constrain(scores[0], single_sequence(len(scores[0])), mask)
        subproblems: list[tuple[float, int, Indices, Floats]] = []
        n_best: list[tuple[Indices, float]] = []
        tie_breaker = count()

        def solve_subproblem(restricted: Floats) -> None:
            codes = np.zeros((len(restricted), n_chains), np.int64)
            if (score := recursion.viterbi(restricted, codes)) > -np.inf:
                subproblems[:] = heapq.nsmallest(
                    n - len(n_best), [*subproblems, (-score, next(tie_breaker), codes, restricted)]
                )

        solve_subproblem(scores[0])
        while subproblems:
            cost, _, codes, restricted = subproblems.pop(0)
            n_best.append((codes, -cost))
            for t, c in product(range(len(restricted) * (len(n_best) < n)), range(n_chains)):
                others = [k for k in range(column_offsets[c], column_offsets[c + 1]) if k != codes[t, c]]
                if (restricted[t, others] > -np.inf).any():
                    changed = restricted.copy()
                    changed[t, codes[t, c]] = restricted[t, others] = -np.inf
                    solve_subproblem(changed)
        return n_best

    def decode(self, codes: Indices) -> list[Any]:
        return list(map(tuple, self.objects[codes].tolist()))
