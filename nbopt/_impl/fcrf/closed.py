"""The closed factorial model: a chain over the joint labels, whose weights are tied to the chains'."""

from typing import Any

import numpy as np
from scipy import sparse

from nbopt._compiler.simd import aligned_zeros, padded
from nbopt._core.memory import require_memory
from nbopt._core.threads import run_blocks
from nbopt._impl.crf.automata import Topology, require_automaton_fits
from nbopt._impl.crf.chain import ChainGraph
from nbopt._impl.crf.graph import Posterior, SequenceSubset
from nbopt._impl.crf.kernel_types import Automaton
from nbopt._impl.crf.labels import Constraints, choices
from nbopt._impl.crf.linear_kernels import sum_columns_block
from nbopt._impl.fcrf.joint import JointLabels
from nbopt._types import Array, Floats


class ClosedGraph(ChainGraph):
    """A linear chain whose tags are the joint labels. A tag scores the sum of its chain labels' scores."""

    def __init__(self, joint: JointLabels) -> None:
        first, last = (
            [joint.classes[z] for z in np.flatnonzero(np.isin(joint.columns, columns).any(axis=1))]
            for columns in (joint.forbidden_first, joint.forbidden_last)
        )
        super().__init__(joint.classes, product_topology(joint), Constraints([], first, last))
        self.joint, self.n_columns = joint, int(joint.column_offsets[-1])
        tags = np.arange(self.n_tags).repeat(joint.columns.shape[1])
        self.to_tags = np.column_stack([joint.columns.ravel(), tags]).astype(np.uint32)
        self.to_columns = self.to_tags[:, ::-1].copy()

    def allowed_tags(self, label: Any) -> Array:
        row = np.full(self.n_tags, label is None)
        for option in choices(label):
            row |= self.joint.allowed_columns(option)[self.joint.columns].all(axis=1)
        return row

    def gold_columns(self, label: Any) -> Array:
        return self.joint.gold_columns(label)

    def tag_scores(self, scores: Floats, sequences: SequenceSubset, mask: Array | None) -> Floats:
        require_memory(8 * len(scores) * self.n_tags, "The joint scores", "Pass fewer sequences at a time.")
        per_tag = aligned_zeros(len(scores), padded(self.n_tags))
        _sum_columns(self.to_tags, scores, per_tag)
        return super().tag_scores(per_tag, sequences, mask)

    def forward_backward(
        self, tables: Automaton, scores: list[Floats], sequences: SequenceSubset, mask: Array | None
    ) -> Posterior:
        posterior = super().forward_backward(tables, scores, sequences, mask)
        _sum_columns(self.to_columns, posterior.per_tag, scores[0])
        return posterior


def _sum_columns(pairs: Array, table: Floats, out: Floats) -> None:
    work = 4 * len(table) * len(pairs)
    n_blocks = min(1 + work // 2**20, 64)
    run_blocks(sum_columns_block, n_blocks, n_blocks, pairs, table, out, work=work)


def product_topology(joint: JointLabels) -> Topology:
    """Build the reachable part of the product of the chains' automata, which reads joint labels."""
    n_labels, n_chains = joint.codes.shape

    def chain_nodes(states: Array) -> Array:
        """For each state and joint label: that label, and the node that it fires in each chain."""
        require_automaton_fits(len(states), n_labels, 40 * (n_chains + 4))
        fired = np.empty((len(states), n_labels, n_chains + 1), np.int32)
        fired[..., 0] = np.arange(n_labels)
        for c, topology in enumerate(joint.topologies):
            fired[..., c + 1] = topology.node[states[:, c + 1]][:, joint.codes[:, c]]
        return fired.reshape(-1, n_chains + 1)

    def targets(nodes: Array) -> Array:
        chain_targets = [topology.target[nodes[:, c + 1]] for c, topology in enumerate(joint.topologies)]
        return np.column_stack([nodes[:, 0], *chain_targets]).astype(np.int32)

    first_order = all(topology.first_order for topology in joint.topologies)
    states = np.array([[-1] + [0] * n_chains], np.int32)
    while True:
        nodes = chain_nodes(states)
        reached, rank = _unique_rows(np.vstack([states[:1], targets(nodes)]))
        if len(reached) == len(states):
            break
        states = reached

    transition = np.full((n_labels + 1, n_labels), -1)  # its last row serves the start
    transition[tuple(joint.transitions.T)] = np.arange(len(joint.transitions))
    nodes = np.column_stack([nodes, transition[states[:, 0]].ravel()])
    nodes, node = (nodes, np.arange(len(nodes))) if first_order else _unique_rows(nodes)
    target = np.zeros(len(nodes), np.int64)
    target[node] = rank[1:]
    parts = [topology.incidence[nodes[:, c + 1]] for c, topology in enumerate(joint.topologies)]
    parts += [_one_hot(nodes[:, 0], n_labels), _one_hot(nodes[:, -1], len(joint.transitions))]
    incidence = sparse.hstack(parts, "csr")
    forbidden = np.any(
        [np.isin(nodes[:, c + 1], each.forbidden) for c, each in enumerate(joint.topologies)], 0
    )
    return Topology(np.maximum(states[:, 0], 0), node.reshape(-1, n_labels), target, incidence, forbidden)


def _unique_rows(rows: Array) -> tuple[Array, Array]:
    """The distinct rows in order, and each row's place among them."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.r_[True, np.diff(rows[order], axis=0).any(axis=1)]
    rank = np.empty(len(rows), np.int64)
    rank[order] = is_new.cumsum() - 1
    return rows[order[is_new]], rank


def _one_hot(columns: Array, width: int) -> Any:
    rows = np.flatnonzero(columns >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), shape=(len(columns), width))
