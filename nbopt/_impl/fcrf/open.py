"""The open factorial model, in which every tuple of chain labels is possible."""

import heapq
import math
from itertools import count, product
from typing import Any

import numpy as np

from nbopt._core.memory import memory_size, require_memory
from nbopt._impl.crf.graph import Expectation, Graph, Sequences, bar
from nbopt._impl.crf.kernel_types import Batches, Chains, members_of
from nbopt._impl.crf.labels import choices
from nbopt._impl.fcrf.joint import JointLabels
from nbopt._impl.fcrf.recursions import Dense, Marked, Recursion
from nbopt._types import Array, Floats, Indices

# Up to this many operations a position the dense recursion is quick, and it leaves the weights free.
_CHEAP = 1e5


class Costs:
    """What the two recursions need: operations a position, and bytes for a sequence."""

    def __init__(self, joint: JointLabels) -> None:
        sizes = [skeleton.n_states - 1 for skeleton in joint.skeletons]
        self.n_chains, self.widest, self.n_states = len(sizes), max(sizes), sum(sizes)
        self.n_tuples = float(min(math.prod(sizes), 10**200))
        by_chain = [np.bincount(each.label[1:])[joint.codes[:, c]] for c, each in enumerate(joint.skeletons)]
        self.n_cells = float(np.prod(by_chain, axis=0, dtype=np.float64).sum())

    def operations(self, recursion: str, length: float) -> float:
        if recursion == "dense":
            return self.n_tuples * (self.n_states + 4 * self.n_chains)
        return length * self.n_chains * (self.n_cells**2 + 16 * self.widest**3)

    def n_bytes(self, recursion: str, length: int) -> float:
        if recursion == "dense":
            return 8 * self.n_tuples * (length + self.n_chains + 8) + 100 * self.n_cells * self.n_chains
        return 8 * (3 * length * self.n_chains * self.widest**2 + 8 * self.n_cells * (length + self.n_cells))

    def choose(self, lengths: Indices) -> str:
        typical = float(lengths @ lengths / lengths.sum())
        cheaper = self.operations("dense", typical) <= max(self.operations("marked", typical), _CHEAP)
        return (
            "dense" if cheaper and self.n_bytes("dense", int(lengths.max())) < memory_size() / 4 else "marked"
        )

    def require(self, recursion: str, length: int) -> None:
        way_out = "recursion='marked'" if recursion == "dense" else "a lower order"
        what = f"The {recursion} recursion on {self.n_chains} chains"
        require_memory(self.n_bytes(recursion, length), what, f"Use mode='closed' or {way_out}.")


class OpenGraph(Graph):
    """Tags are the chains' labels, side by side. A path's code is the score column of each chain."""

    def __init__(self, joint: JointLabels, recursion: str) -> None:
        self.joint, self.recursion, self.costs = joint, recursion, Costs(joint)
        self.costs.require(recursion, 1)
        self.n_tags = self.n_columns = int(joint.firsts[-1])
        self.n_weights = int(joint.weight_cuts[-1])
        self.n_nonnegative = len(joint.classes) + len(joint.transitions) if recursion == "marked" else 0
        self.objects = np.fromiter((label for index in joint.indexes for label in index), object, self.n_tags)
        # A chain's state i is state i + 1 of its automaton, whose state 0 is only the start.
        self.sizes = np.array([skeleton.n_states - 1 for skeleton in joint.skeletons])
        self.column = np.zeros((len(self.sizes), self.sizes.max()), np.int64)
        self.start = np.full(self.column.shape, -np.inf)
        self.steps = []
        for c, skeleton in enumerate(joint.skeletons):
            self.column[c] = joint.firsts[c]
            self.column[c, : self.sizes[c]] += skeleton.label[1:]
            self.start[c, skeleton.target[skeleton.node[0]] - 1] = 0.0
            self.steps.append((c, np.arange(self.sizes[c])[:, None], skeleton.target[skeleton.node[1:]] - 1))
        cells = [
            (z, *states)
            for z, codes in enumerate(joint.codes)
            for states in product(
                *(np.flatnonzero(each.label[1:] == k) for each, k in zip(joint.skeletons, codes, strict=True))
            )
        ]
        self.pattern, self.cells = np.array(cells)[:, 0].copy(), np.array(cells)[:, 1:].copy()

    def tags(self, label: Any) -> Array:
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
            return [np.flatnonzero(part).tolist() for part in np.split(row, self.joint.firsts[1:-1])]

        needed = math.prod(map(len, by_chain(union)))
        if needed > min(sum(math.prod(map(len, by_chain(row))) for row in options), 10**6):
            return False
        return len({each for row in options for each in product(*by_chain(row))}) == needed

    def is_certain(self, mask: Array) -> Array:
        return (np.add.reduceat(mask, self.joint.firsts[:-1], axis=1, dtype=np.int64) == 1).all(axis=1)

    def named_columns(self, label: Any) -> Array:
        return self.joint.named_columns(label)

    def weigh(self, weights: Floats) -> Chains:
        *by_chain, theta, moves = np.split(weights, self.joint.weight_cuts[:-1])
        transition = np.full((*self.column.shape, self.column.shape[1]), -np.inf)
        for skeleton, steps, own in zip(self.joint.skeletons, self.steps, by_chain, strict=True):
            transition[steps] = (skeleton.incidence @ own)[skeleton.node[1:]]
        tau = np.zeros((0, 0))
        if len(moves):
            tau = np.zeros((len(theta), len(theta)))
            tau[tuple(self.joint.transitions.T)] = moves
            tau = tau[np.ix_(self.pattern, self.pattern)]
        by_chain_state = self.sizes, self.column, self.start, transition
        return Chains(*by_chain_state, self.cells, self.pattern, theta[self.pattern], tau)

    def _recursion(self, tables: Chains, length: int) -> Recursion:
        self.costs.require(self.recursion, length)
        return (Dense if self.recursion == "dense" else Marked)(tables, self._cost(length))

    def _cost(self, length: int) -> float:
        return 4 * self.costs.operations(self.recursion, length) + 2000

    def expect(
        self, tables: Chains, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> Expectation:
        recursion = self._recursion(tables, sequences.longest)
        bar(scores[0], mask)
        n_patterns, n_steps = len(self.joint.classes), tables.transition.size
        log_z, patterns = np.zeros(len(sequences.lengths)), np.zeros((len(scores[0]), n_patterns))

        def solve(block: int, batches: Batches, counts: Floats) -> None:
            for index in members_of(batches, block).tolist():
                rows = slice(*batches.offsets[index : index + 2])
                log_z[index] = recursion.expect(scores[0][rows], patterns[rows], counts[block])

        cost, n_counts = self._cost(sequences.longest), n_steps + tables.tau.size
        counts = sequences.run(solve, cost=cost, n_counts=n_counts, as_tasks=True)
        moves = counts[:n_steps].reshape(tables.transition.shape)
        parts = [
            skeleton.transposed
            @ np.bincount(skeleton.node[1:].ravel(), moves[steps].ravel(), len(skeleton.target))
            for skeleton, steps in zip(self.joint.skeletons, self.steps, strict=True)
        ]
        parts.append(patterns.sum(axis=0))
        if tables.tau.size:
            pairs = np.add.outer(self.pattern * n_patterns, self.pattern).ravel()
            parts.append(
                np.bincount(pairs, counts[n_steps:]).reshape(n_patterns, -1)[tuple(self.joint.transitions.T)]
            )
        return Expectation(log_z, np.concatenate(parts), patterns)

    def best(
        self, tables: Chains, scores: list[Floats], sequences: Sequences, mask: Array | None
    ) -> tuple[Indices, Floats]:
        recursion = self._recursion(tables, sequences.longest)
        bar(scores[0], mask)
        codes, best = np.zeros((len(scores[0]), len(self.sizes)), np.int64), np.zeros(len(sequences.lengths))

        def solve(block: int, batches: Batches) -> None:
            for index in members_of(batches, block).tolist():
                rows = slice(*batches.offsets[index : index + 2])
                best[index] = recursion.best(scores[0][rows], codes[rows])

        sequences.run(solve, cost=self._cost(sequences.longest) / 4, as_tasks=True)
        return codes, best

    def n_best(
        self, tables: Chains, scores: list[Floats], mask: Array | None, n: int
    ) -> list[tuple[Indices, float]]:
        """Lawler's method: split what remains by the first entry at which it leaves the path just found."""
        n_chains = len(self.sizes)
        firsts = self.joint.firsts
        recursion = self._recursion(tables, len(scores[0]))
        bar(scores[0], mask)
        parts: list[tuple[float, int, Indices, Floats]] = []
        found: list[tuple[Indices, float]] = []
        arrival = count()

        def offer(own: Floats) -> None:
            codes = np.zeros((len(own), n_chains), np.int64)
            if (score := recursion.best(own, codes)) > -np.inf:
                parts[:] = heapq.nsmallest(n - len(found), [*parts, (-score, next(arrival), codes, own)])

        offer(scores[0])
        while parts:
            cost, _, codes, own = parts.pop(0)
            found.append((codes, -cost))
            for t, c in product(range(len(own) * (len(found) < n)), range(n_chains)):
                others = [k for k in range(firsts[c], firsts[c + 1]) if k != codes[t, c]]
                if (own[t, others] > -np.inf).any():
                    changed = own.copy()
                    changed[t, codes[t, c]] = own[t, others] = -np.inf
                    offer(changed)
        return found

    def decode(self, codes: Indices) -> list[Any]:
        return list(map(tuple, self.objects[codes].tolist()))
