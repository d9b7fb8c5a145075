"""Label patterns compiled to a weighted automaton, as in Ye, Lee, Chieu and Wu (NIPS 2009)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._core.memory import require_memory
from nbopt._impl.crf.kernel_types import WEIGHT_RANGE, Automaton
from nbopt._impl.crf.labels import Pattern, index_map
from nbopt._types import Array, Floats, Indices


class Topology:
    """An automaton without its weights.

    The node weights are ``incidence @ weights``, where ``incidence[n, z]`` counts how often model weight z
    applies when node n fires.
    """

    def __init__(self, label: Array, node: Array, target: Array, incidence: Any, forbidden: Array) -> None:
        self.label, self.node, self.target = (
            np.ascontiguousarray(each, np.uint32) for each in (label, node, target)
        )
        self.incidence, self.forbidden = sparse.csr_array(incidence), np.flatnonzero(forbidden)
        self.transposed = self.incidence.T.tocsr()
        self.by_pattern = self.transposed.indptr.astype(np.int64), self.transposed.indices.astype(np.uint32)
        self.n_states, self.n_labels = node.shape
        self.first_order = self.n_states == self.n_labels + 1 and np.array_equal(
            node.ravel(), np.arange(node.size)
        )
        self.cover_starts, self.cover = _segment_tree_cover(
            node[: 0 if self.first_order else None], len(target)
        )

    def node_weights(self, weights: Floats) -> Floats:
        weight = self.incidence @ weights
        weight[self.forbidden] = -np.inf
        return weight

    def parameterize(self, weights: Floats) -> Automaton:
        weight = self.node_weights(weights)
        finite = weight[weight > -np.inf] if len(self.forbidden) else weight
        lowest, highest = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        table = aligned_zeros(self.n_states * self.first_order, padded(self.n_labels))
        if self.first_order:
            table[:, : self.n_labels], table[:, self.n_labels :] = weight.reshape(self.node.shape), -np.inf
        shape = (
            self.label,
            self.node,
            self.target,
            self.cover_starts,
            self.cover,
            *self.by_pattern,
            self.first_order,
        )
        return Automaton(
            *shape, weight, np.exp(weight - highest), highest, highest - lowest <= WEIGHT_RANGE, table
        )


def require_automaton_fits(n_states: int, n_labels: int, bytes_per_edge: int = 100) -> None:
    what = f"An automaton of {n_states:,} states and {n_labels:,} labels"
    require_memory(
        bytes_per_edge * n_states * n_labels, what, "Use fewer labels, or fewer or shorter patterns."
    )


def compile_patterns(patterns: Sequence[Pattern], forbidden: Sequence[Pattern], n_labels: int) -> Topology:
    """Build the automaton whose model weights are those of `patterns`, in order."""
    all_patterns = [*patterns, *forbidden]
    require_automaton_fits(n_labels + 1, n_labels)
    build = _first_order if all(len(pattern) <= 2 for pattern in all_patterns) else _any_order
    label, node, target, incidence = build(all_patterns, n_labels)
    return Topology(
        label, node, target, incidence[:, : len(patterns)], incidence[:, len(patterns) :].sum(axis=1) > 0
    )


def _first_order(patterns: list[Pattern], n_labels: int) -> tuple[Array, Array, Array, Any]:
    node = np.arange((n_labels + 1) * n_labels).reshape(-1, n_labels)
    fired = [
        [(pattern[0] + 1) * n_labels + pattern[1]] if len(pattern) == 2 else node[:, pattern[0]].tolist()
        for pattern in patterns
    ]
    return np.r_[0, :n_labels], node, node.ravel() % n_labels + 1, _incidence(fired, node.size)


def _any_order(patterns: list[Pattern], n_labels: int) -> tuple[Array, Array, Array, Any]:
    """Build the Aho-Corasick automaton of the patterns.

    The states are the single labels and the patterns' proper prefixes. The node that fires on a step is the
    longest suffix of the labels read so far that is a state or a pattern.
    """
    prefixes = {pattern[:length] for pattern in patterns for length in range(len(pattern))}
    # In order of their reversed strings, the states that share a suffix are neighbours.
    states = index_map(sorted(prefixes | {(k,) for k in range(n_labels)}, key=lambda string: string[::-1]))
    nodes = index_map(sorted({*states, *patterns} - {()}, key=lambda string: string[::-1]))
    require_automaton_fits(len(states), n_labels)

    def longest_state(string: Pattern) -> int:
        return next(states[string[k:]] for k in range(len(string) + 1) if string[k:] in states)

    children: dict[Pattern, list[Pattern]] = {state: [] for state in states}
    nodes_with_suffix: dict[Pattern, list[int]] = {pattern: [] for pattern in patterns}
    for string, index in nodes.items():
        children[string[:-1]].append(string)
        for k in range(len(string)):
            if string[k:] in nodes_with_suffix:
                nodes_with_suffix[string[k:]].append(index)
    node = np.zeros((len(states), n_labels), np.int64)
    for state in sorted(states, key=len):
        node[states[state]] = node[longest_state(state[1:])]
        for child in children[state]:
            node[states[state], child[-1]] = nodes[child]
    label = np.array([state[-1] if state else 0 for state in states])
    incidence = _incidence([nodes_with_suffix[pattern] for pattern in patterns], len(nodes))
    return label, node, np.array(list(map(longest_state, nodes))), incidence


def _incidence(nodes_of: list[list[int]], n_nodes: int) -> Any:
    rows = np.array([node for nodes in nodes_of for node in nodes], np.int64)
    starts = np.cumsum([0, *map(len, nodes_of)])
    return sparse.csc_array((np.ones(len(rows)), rows, starts), shape=(n_nodes, len(nodes_of)))


def _segment_tree_cover(node: Array, n_nodes: int) -> tuple[Indices, Array]:
    """Cover the states that fire each node with the fewest vertices of a segment tree over the states."""
    n_states, flat = len(node), node.T.ravel().astype(np.int64)
    run_starts = np.flatnonzero(np.diff(flat, prepend=-1))  # a run cannot span two labels' nodes
    owner, low = flat[run_starts], run_starts % max(n_states, 1) + n_states
    high = low + np.diff(run_starts, append=len(flat))
    owners, vertices = [owner[:0]], [low[:0]]
    while len(owner):
        for odd, vertex in ((low % 2 == 1, low), (high % 2 == 1, high - 1)):
            owners.append(owner[odd])
            vertices.append(vertex[odd])
        low, high = (low + 1) // 2, high // 2
        owner, low, high = owner[low < high], low[low < high], high[low < high]
    owner = np.concatenate(owners)
    starts = np.concatenate([[0], np.bincount(owner, minlength=n_nodes).cumsum()])
    return starts, np.concatenate(vertices)[np.argsort(owner, kind="stable")].astype(np.uint32)
