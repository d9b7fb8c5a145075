"""Inference when a pattern's weight depends on the attributes of the position at which the pattern ends.

These are the high-order features of Ye, Lee, Chieu and Wu (NIPS 2009). `rows` has each position's attributes,
and `pairs` has each attribute's patterns and their weights. A position's node weights are made when they are
needed, so no table of positions by patterns is ever held.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._impl.crf.kernel_types import Automaton, Batches, block_sequences, with_weights
from nbopt._impl.crf.log_space_kernels import normalise, step_backward, step_forward, subtract_max
from nbopt._impl.crf.viterbi_kernels import argmax
from nbopt._numeric.csr import Csr
from nbopt._numeric.exp import exp, log
from nbopt._numeric.vectors import copy, fill
from nbopt._types import Array, Floats, Indices

# A node's weight may move this far before a product of potentials could underflow.
_LARGEST_CHANGE = 40.0


class Workspace(NamedTuple):
    """One position's node weights and potentials. `active` lists the patterns that its attributes weigh."""

    weight: Floats
    potential: Floats
    by_pattern: Floats
    is_active: Array
    active: Array
    factors: Floats


@jit.helper
def _workspace(automaton: Automaton) -> Workspace:
    n_nodes, n_patterns = len(automaton.weight), len(automaton.pattern_starts) - 1
    return Workspace(
        np.empty(n_nodes),
        np.empty(n_nodes),
        np.empty(n_patterns),
        np.empty(n_patterns, np.uint8),
        np.empty(n_patterns + 1, np.uint32),
        np.empty(n_patterns),
    )


@jit.helper
def _weigh_position(
    automaton: Automaton, rows: Csr, pairs: Csr, row: int, work: Workspace
) -> tuple[int, bool]:
    """Fill the workspace. Return the number of active patterns, and whether the potentials may be used."""
    automaton, rows, pairs, work = borrowed((automaton, rows, pairs, work))
    weight, potential, by_pattern, is_active, active, factors = work
    copy(automaton.weight, weight)
    copy(automaton.potential, potential)
    for z in range(len(by_pattern)):
        by_pattern[z], is_active[z] = 0.0, 0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        attribute, value = rows.columns[entry], rows.values[entry] if len(rows.values) else 1.0
        for j in range(np.uint64(pairs.starts[attribute]), np.uint64(pairs.starts[attribute + 1])):
            by_pattern[pairs.columns[j]] += value * pairs.values[j]
            is_active[pairs.columns[j]] = 1
    n_active = n_large = 0
    for z in range(len(by_pattern)):
        active[np.uint64(n_active)] = z
        n_active += int(is_active[z])
    for i in range(n_active):
        factors[i] = by_pattern[active[i]]
    for i in range(n_active):
        factors[i] = exp(factors[i])
    for i in range(n_active):
        z = active[i]
        for j in range(np.uint64(automaton.pattern_starts[z]), np.uint64(automaton.pattern_starts[z + 1])):
            n = automaton.pattern_nodes[j]
            weight[n] += by_pattern[z]
            potential[n] *= factors[i]
            n_large += (abs(weight[n] - automaton.weight[n]) > _LARGEST_CHANGE) | (
                by_pattern[z] > _LARGEST_CHANGE
            )
    return n_active, n_large == 0


@jit.helper
def _count_pairs(
    automaton: Automaton,
    rows: Csr,
    pairs: Csr,
    row: int,
    work: Workspace,
    n_active: int,
    fired: Floats,
    out: Floats,
) -> None:
    """Add to each pair its attribute's value times its pattern's marginal, from the nodes' in `fired`."""
    automaton, rows, pairs, work = borrowed((automaton, rows, pairs, work))
    for i in range(n_active):
        z, marginal = work.active[i], 0.0
        for j in range(np.uint64(automaton.pattern_starts[z]), np.uint64(automaton.pattern_starts[z + 1])):
            marginal += fired[automaton.pattern_nodes[j]]
        work.by_pattern[z] = marginal
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        attribute, value = rows.columns[entry], rows.values[entry] if len(rows.values) else 1.0
        for j in range(np.uint64(pairs.starts[attribute]), np.uint64(pairs.starts[attribute + 1])):
            out[j] += value * work.by_pattern[pairs.columns[j]]


@jit
def forward_backward_block(
    block: int,
    batches: Batches,
    automaton: Automaton,
    rows: Csr,
    pairs: Csr,
    scores: Floats,
    log_z: Floats,
    counts: Floats,
) -> None:
    """Run the log-space recursions of `log_space_kernels`, and replace the scores by their marginals.

    `counts` gains the expected counts of the nodes, and after them those of the pairs.
    """
    label, n_nodes, work = automaton.label, len(automaton.weight), _workspace(automaton)
    n_states, cost = len(label), 12 * automaton.node.size
    scaled = with_weights(automaton, work.weight, work.potential, automaton.shift, automaton.can_scale)
    unscaled = with_weights(automaton, work.weight, work.potential, automaton.shift, False)
    posterior, previous, fired = np.empty(n_states), np.empty(n_states), np.empty(n_nodes)
    node_counts, pair_counts = counts[block, :n_nodes], counts[block, n_nodes:]
    for i in block_sequences(batches, block):
        first, size = batches.offsets[i], batches.offsets[i + 1] - batches.offsets[i]
        alpha, incoming = np.empty((size + 1, n_states)), np.empty((size, n_states))
        fill(alpha[0], -np.inf)
        alpha[0, 0] = log_z[i] = 0.0
        for t in range(size):
            if interrupted(t, cost):
                return
            if _weigh_position(automaton, rows, pairs, first + t, work)[1]:
                step_forward(scaled, alpha[t], incoming[t], previous)
            else:
                step_forward(unscaled, alpha[t], incoming[t], previous)
            for q in range(n_states):
                alpha[t + 1, q] = incoming[t, q] + scores[first + t, label[q]]
            log_z[i] += subtract_max(alpha[t + 1])
        if log_z[i] == -np.inf:
            continue
        for q in range(n_states):
            posterior[q] = exp(alpha[size, q])
        log_z[i] += log(normalise(posterior))
        for t in range(size - 1, -1, -1):
            if interrupted(t, cost):
                return
            fill(scores[first + t], 0.0)
            for q in range(1, n_states):
                scores[first + t, label[q]] += posterior[q]
            fill(fired, 0.0)
            n_active, can_scale = _weigh_position(automaton, rows, pairs, first + t, work)
            if can_scale:
                step_backward(scaled, alpha[t], incoming[t], posterior, previous, fired)
            else:
                step_backward(unscaled, alpha[t], incoming[t], posterior, previous, fired)
            for n in range(n_nodes):
                node_counts[n] += fired[n]
            _count_pairs(automaton, rows, pairs, first + t, work, n_active, fired, pair_counts)
            normalise(previous)
            copy(previous, posterior)


@jit
def viterbi_path(
    automaton: Automaton, rows: Csr, pairs: Csr, first: int, scores: Floats, values: Floats, labels: Indices
) -> float:
    """Write the best labels of the positions from row `first` on, and return their score.

    ``values[t, q]`` is the best score of a path that reaches state q in t steps.
    """
    (n_states, n_labels), work = automaton.node.shape, _workspace(automaton)
    sources = np.empty((len(scores), n_states), np.uint32)
    fill(values.ravel(), -np.inf)
    values[0, 0] = 0.0
    for t in range(len(scores)):
        if interrupted(t, 4 * automaton.node.size):
            return -np.inf
        _weigh_position(automaton, rows, pairs, first + t, work)
        for p in range(n_states):
            for k in range(n_labels):
                n = automaton.node[p, k]
                q, value = automaton.target[n], values[t, p] + work.weight[n] + scores[t, k]
                if value > values[t + 1, q]:
                    values[t + 1, q], sources[t, q] = value, p
    state = argmax(values[len(scores)])
    score = values[len(scores), state]
    if score > -np.inf:
        for t in range(len(scores) - 1, -1, -1):
            labels[t], state = automaton.label[state], int(sources[t, state])
    return score
