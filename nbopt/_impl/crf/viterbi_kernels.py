"""The best path through an automaton. Only values are kept; the way back is found by search."""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES, add, larger, load, spread, store
from nbopt._impl.crf.kernel_types import Automaton, Batches, members_of
from nbopt._numeric.vectors import fill
from nbopt._types import Array, Floats, Indices


@jit.inline
def best_step(automaton: Automaton, before: Floats, entered: Floats, tree: Floats) -> None:
    """The best step into each state, without the label's score. `tree` has ``2 * n_states + LANES`` cells."""
    n_states, width = len(before), automaton.table.shape[1]
    entered[0] = -np.inf
    if automaton.first_order:
        for k in range(0, width, LANES):
            tops = spread(-np.inf)
            for p in range(n_states):
                tops = larger(tops, add(spread(before[p]), load(automaton.table, p * width + k)))
            store(tree, k, tops)
        for q in range(1, n_states):
            entered[q] = tree[q - 1]
        return
    for p in range(n_states):
        tree[n_states + p], entered[p] = before[p], -np.inf
    for cell in range(n_states - 1, 0, -1):
        tree[cell] = max(tree[2 * cell], tree[2 * cell + 1])
    for n in range(len(automaton.target)):
        top = -np.inf
        for term in range(automaton.term_starts[n], automaton.term_starts[n + 1]):
            top = max(top, tree[automaton.terms[term]])
        entered[automaton.target[n]] = max(entered[automaton.target[n]], top + automaton.weight[n])


@jit.inline
def best_source(automaton: Automaton, before: Floats, state: int) -> int:
    """The state from which the best step into `state` comes."""
    source, top, k = 0, -np.inf, automaton.label[state]
    if automaton.first_order:
        for p in range(len(before)):
            value = before[p] + automaton.table[p, k]
            source, top = p if value > top else source, max(top, value)
        return source
    for p in range(len(before)):
        n = automaton.node[p, k]
        if automaton.target[n] == state and before[p] + automaton.weight[n] > top:
            source, top = p, before[p] + automaton.weight[n]
    return source


@jit.inline
def first_largest(values: Floats) -> int:
    best = 0
    for j in range(len(values)):
        if values[j] > values[best]:
            best = j
    return best


@jit
def best_path(
    automaton: Automaton, scores: Array, values: Floats, labels: Indices, listen: bool | np.bool_
) -> float:
    """Write the best labels and return their score. ``values[t, q]`` is the best way to q in t steps."""
    automaton, scores, values = borrowed((automaton, scores, values))
    n_states = len(automaton.label)
    tree = np.empty(2 * n_states + LANES)
    fill(values[0], -np.inf)
    values[0, 0] = 0.0
    for t in range(len(scores)):
        if interrupted(t, automaton.node.size * listen):
            return -np.inf
        best_step(automaton, values[t], values[t + 1], tree)
        for q in range(1, n_states):
            values[t + 1, q] += scores[t, automaton.label[q]]
    state = first_largest(values[len(scores)])
    score = values[len(scores), state]
    if score > -np.inf:
        for t in range(len(scores) - 1, -1, -1):
            labels[t] = automaton.label[state]
            state = best_source(automaton, values[t], state)
    return score


@jit
def viterbi_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, best: Floats, labels: Indices
) -> None:
    automaton, scores, labels = borrowed((automaton, scores, labels))
    for i in members_of(batches, block):
        first, last = batches.offsets[i], batches.offsets[i + 1]
        values = np.empty((last - first + 1, len(automaton.label)))
        best[i] = best_path(automaton, scores[first:last], values, labels[first:last], np.bool_(True))
