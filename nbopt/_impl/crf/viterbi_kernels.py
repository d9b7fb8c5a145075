"""Viterbi decoding on an automaton.

No back pointers are stored. The backtrace recomputes each predecessor from the stored values, which keeps the
forward loop free of branches.
"""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES, add, larger, load, spread, store
from nbopt._impl.crf.kernel_types import Automaton, Batches, block_sequences
from nbopt._numeric.vectors import fill
from nbopt._types import Array, Floats, Indices


@jit.inline
def viterbi_step(automaton: Automaton, previous: Floats, incoming: Floats, tree: Floats) -> None:
    """Set ``incoming[q] = max(previous[p] + weight[n])`` over the edges from p to q that fire n.

    The label's own score is not added. `tree` is workspace of ``2 * n_states + LANES`` entries.
    """
    n_states, width = len(previous), automaton.table.shape[1]
    incoming[0] = -np.inf
    if automaton.first_order:
        for k in range(0, width, LANES):
            maxima = spread(-np.inf)
            for p in range(n_states):
                maxima = larger(maxima, add(spread(previous[p]), load(automaton.table, p * width + k)))
            store(tree, k, maxima)
        for q in range(1, n_states):
            incoming[q] = tree[q - 1]
        return
    for p in range(n_states):
        tree[n_states + p], incoming[p] = previous[p], -np.inf
    for vertex in range(n_states - 1, 0, -1):
        tree[vertex] = max(tree[2 * vertex], tree[2 * vertex + 1])
    for n in range(len(automaton.target)):
        maximum = -np.inf
        for entry in range(automaton.cover_starts[n], automaton.cover_starts[n + 1]):
            maximum = max(maximum, tree[automaton.cover[entry]])
        incoming[automaton.target[n]] = max(incoming[automaton.target[n]], maximum + automaton.weight[n])


@jit.inline
def best_predecessor(automaton: Automaton, previous: Floats, state: int) -> int:
    """Return the state that attains the maximum of `viterbi_step` for `state`."""
    source, maximum, k = 0, -np.inf, automaton.label[state]
    if automaton.first_order:
        for p in range(len(previous)):
            value = previous[p] + automaton.table[p, k]
            source, maximum = p if value > maximum else source, max(maximum, value)
        return source
    for p in range(len(previous)):
        n = automaton.node[p, k]
        if automaton.target[n] == state and previous[p] + automaton.weight[n] > maximum:
            source, maximum = p, previous[p] + automaton.weight[n]
    return source


@jit.inline
def argmax(values: Floats) -> int:
    best = 0
    for j in range(len(values)):
        if values[j] > values[best]:
            best = j
    return best


@jit
def viterbi_path(
    automaton: Automaton, scores: Array, values: Floats, labels: Indices, interruptible: bool | np.bool_
) -> float:
    """Write the best labels and return their score, by the recursion of Ye, Lee, Chieu and Wu (NIPS 2009).

    ``values[t, q]`` is the best score of a path that reaches q in t steps: `viterbi_step` of
    ``values[t - 1]``, plus ``scores[t - 1, label[q]]``.
    """
    automaton, scores, values = borrowed((automaton, scores, values))
    n_states = len(automaton.label)
    tree = np.empty(2 * n_states + LANES)
    fill(values[0], -np.inf)
    values[0, 0] = 0.0
    for t in range(len(scores)):
        if interrupted(t, automaton.node.size * interruptible):
            return -np.inf
        viterbi_step(automaton, values[t], values[t + 1], tree)
        for q in range(1, n_states):
            values[t + 1, q] += scores[t, automaton.label[q]]
    state = argmax(values[len(scores)])
    score = values[len(scores), state]
    if score > -np.inf:
        for t in range(len(scores) - 1, -1, -1):
            labels[t] = automaton.label[state]
            state = best_predecessor(automaton, values[t], state)
    return score


@jit
def viterbi_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, best: Floats, labels: Indices
) -> None:
    """Run `viterbi_path` on each sequence of a block."""
    automaton, scores, labels = borrowed((automaton, scores, labels))
    for i in block_sequences(batches, block):
        first, last = batches.offsets[i], batches.offsets[i + 1]
        values = np.empty((last - first + 1, len(automaton.label)))
        best[i] = viterbi_path(automaton, scores[first:last], values, labels[first:last], np.bool_(True))
