"""Forward-backward on batches of sequences, with products that are rescaled at each position.

Scaling alone can lose a path that underflows now and dominates later. So a batch is given up, and left
to the recursion in logs, unless every factor is either exactly 0 or so large that no product underflows.

A block replaces its sequences' scores with their marginals, sets their `log_z`, and adds the expected
count of each node to its row of `counts`. Sequences that it gives up are not touched.
"""

import numpy as np

from nbopt._compiler.blas import multiply, multiply_transposed
from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.simd import (
    LANES,
    add,
    lane_max,
    lane_min,
    lane_sum,
    larger,
    load,
    smaller,
    smaller_if_positive,
    spread,
    store,
    times,
)
from nbopt._impl.crf.kernel_types import Automaton, Batches
from nbopt._numeric.exp import exp, log
from nbopt._types import Floats

_SCORE_RANGE = 218.0
_LEAST_FORWARD = 1e-140
# Only a state that cannot be reached has a larger backward value, and it must not become infinite.
_MOST_BACKWARD = 1e150


@jit.helper
def _exponentiate(values: Floats) -> bool:
    """Replace values that are at most 0 by their exponentials, and say whether all are in range."""
    n_lost = 0
    for j in range(len(values)):
        n_lost += not ((values[j] >= -_SCORE_RANGE) | (values[j] == -np.inf))
        values[j] = exp(values[j])
    return n_lost == 0


@jit
def first_order_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, log_z: Floats, counts: Floats
) -> None:
    """A batch is packed position by position, so that each step is one matrix product."""
    offsets, table, n_labels, width = (
        batches.offsets,
        automaton.table,
        len(automaton.table) - 1,
        scores.shape[1],
    )
    forth, back, padding = np.zeros((width, width)), np.zeros((width, width)), np.zeros(width)
    for p in range(n_labels):
        for k in range(n_labels):
            forth[p, k] = back[k, p] = automaton.potential[(p + 1) * n_labels + k]
    for k in range(n_labels, width):
        padding[k] = -np.inf
    pairs = np.empty((width, width))
    for batch in range(batches.blocks[block], batches.blocks[block + 1]):
        members = batches.members[batches.cuts[batch] : batches.cuts[batch + 1]]
        longest, n_active = offsets[members[0] + 1] - offsets[members[0]], len(members)
        steps = np.zeros(longest + 2, np.int64)  # position t has the packed rows steps[t]:steps[t + 1]
        for t in range(longest):
            while offsets[members[n_active - 1] + 1] - offsets[members[n_active - 1]] <= t:
                n_active -= 1
            steps[t + 1] = steps[t + 2] = steps[t] + n_active
        n_rows = steps[longest]
        emission, forward, inverse = np.empty((n_rows, width)), np.empty((n_rows, width)), np.empty(n_rows)
        totals = np.zeros(len(members))

        for t in range(longest):
            for i in range(steps[t + 1] - steps[t]):
                source, row, tops = (offsets[members[i]] + t) * width, (steps[t] + i) * width, spread(-np.inf)
                for k in range(0, width, LANES):
                    value = add(load(scores, source + k), load(padding, k) if t else load(table, k))
                    store(emission, row + k, value)
                    tops = larger(tops, value)
                top = lane_max(tops)
                for k in range(0, width, LANES):
                    store(emission, row + k, add(load(emission, row + k), spread(-top)))
                totals[i] += top + automaton.shift if t else top
        if not _exponentiate(emission.ravel()):
            continue

        least = spread(1.0)
        for t in range(longest):
            if interrupted(t, len(members) * width * width // 4):
                return
            first, last = steps[t], steps[t + 1]
            if t:
                multiply(forward[steps[t - 1] : steps[t - 1] + last - first], forth, forward[first:last])
            for row in range(first, last):
                sums = spread(0.0)
                for j in range(row * width, (row + 1) * width, LANES):
                    value = times(load(forward, j), load(emission, j)) if t else load(emission, j)
                    store(forward, j, value)
                    sums, least = add(sums, value), smaller_if_positive(least, value)
                total = lane_sum(sums)
                inverse[row] = 1 / total
                totals[row - first] += log(total)
                for j in range(row * width, (row + 1) * width, LANES):
                    store(forward, j, times(load(forward, j), spread(inverse[row])))
        check = 0.0
        for total in totals:
            check += total * 0.0
        if not (lane_min(least) >= _LEAST_FORWARD and check == 0):
            continue

        backward = np.empty((len(members), width))
        for t in range(longest - 1, -1, -1):
            if interrupted(t, len(members) * width * width // 4):
                return
            first, last = steps[t], steps[t + 1]
            for i in range(last - first):
                goes_on, source = i < steps[t + 2] - last, (offsets[members[i]] + t) * width
                for k in range(0, width, LANES):
                    value = spread(1.0)
                    if goes_on:
                        value = smaller(load(backward, i * width + k), spread(_MOST_BACKWARD))
                    j = (first + i) * width + k
                    store(scores, source + k, times(load(forward, j), value))
                    store(emission, j, times(times(load(emission, j), spread(inverse[first + i])), value))
            if t:
                multiply(emission[first:last], back, backward[: last - first])
        # Line each row's predecessor up with it, so that one product counts all the batch's transitions.
        for t in range(2, longest):
            source, row = steps[t - 1] * width, (steps[t] - steps[1]) * width
            for j in range(0, (steps[t + 1] - steps[t]) * width, LANES):
                store(forward, row + j, load(forward, source + j))
        if longest > 1:
            multiply_transposed(forward[: n_rows - steps[1]], emission[steps[1] :], pairs)
            for p in range(n_labels):
                for k in range(n_labels):
                    counts[block, (p + 1) * n_labels + k] += pairs[p, k] * forth[p, k]
        for i in range(len(members)):
            log_z[members[i]] = totals[i]
            for k in range(n_labels):
                counts[block, k] += scores[offsets[members[i]], k]


@jit
def any_order_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, log_z: Floats, counts: Floats
) -> None:
    """Each of a batch's sequences has a lane. A node sums a few cells of a tree, not all its states."""
    offsets, label, target, potential = (
        batches.offsets,
        automaton.label,
        automaton.target,
        automaton.potential,
    )
    term_starts, terms = automaton.term_starts, automaton.terms
    (n_states, n_labels), n_nodes = automaton.node.shape, len(target)
    leaves, zero = n_states * LANES, spread(0.0)
    tree, states = np.empty(2 * leaves), np.empty(leaves)
    by_label, node_counts, sums = np.empty((n_labels, LANES)), np.zeros((n_nodes, LANES)), np.empty(LANES)
    for batch in range(batches.blocks[block], batches.blocks[block + 1]):
        members = batches.members[batches.cuts[batch] : batches.cuts[batch + 1]]
        lengths, totals = np.zeros(LANES, np.int64), np.zeros(LANES)
        for lane in range(len(members)):
            lengths[lane] = offsets[members[lane] + 1] - offsets[members[lane]]
        emission, inflow = np.empty((lengths[0], n_labels, LANES)), np.empty((lengths[0], n_nodes, LANES))
        inverse = np.zeros((lengths[0] + 1, LANES))
        for t in range(lengths[0]):
            for lane in range(LANES):
                top, row = -np.inf, offsets[members[min(lane, len(members) - 1)]] + t
                if t < lengths[lane]:
                    for k in range(n_labels):
                        top = max(top, scores[row, k])
                    totals[lane] += top + automaton.shift
                for k in range(n_labels):
                    emission[t, k, lane] = scores[row, k] - top if t < lengths[lane] else -np.inf
        if not _exponentiate(emission.ravel()):
            continue

        least, in_range = spread(1.0), True
        for j in range(0, leaves, LANES):
            store(tree, leaves + j, zero if j else spread(1.0))
        for t in range(lengths[0]):
            if interrupted(t, LANES * len(terms)):
                return
            for j in range(leaves - LANES, 0, -LANES):
                store(tree, j, add(load(tree, 2 * j), load(tree, 2 * j + LANES)))
                store(states, j, zero)
            for n in range(n_nodes):
                value = zero
                for term in range(term_starts[n], term_starts[n + 1]):
                    value = add(value, load(tree, terms[term] * LANES))
                value, j = times(value, spread(potential[n])), target[n] * LANES
                store(inflow, (t * n_nodes + n) * LANES, value)
                store(states, j, add(load(states, j), value))
            total = zero
            for q in range(1, n_states):
                value = times(load(states, q * LANES), load(emission, (t * n_labels + label[q]) * LANES))
                store(states, q * LANES, value)
                total, least = add(total, value), smaller_if_positive(least, value)
            store(sums, 0, total)
            for lane in range(LANES):
                if t < lengths[lane]:
                    inverse[t, lane] = 1 / sums[lane]
                    totals[lane] += log(sums[lane])
                    in_range &= sums[lane] > 0
            store(tree, leaves, zero)
            for j in range(LANES, leaves, LANES):
                store(tree, leaves + j, times(load(states, j), load(inverse, t * LANES)))
        if not (in_range and lane_min(least) >= _LEAST_FORWARD):
            continue

        for j in range(0, leaves, LANES):
            store(tree, leaves + j, zero)
        for t in range(lengths[0] - 1, -1, -1):
            if interrupted(t, LANES * len(terms)):
                return
            for lane in range(LANES):
                sums[lane] = t == lengths[lane] - 1
            for q in range(1, n_states):
                value = smaller(add(load(tree, leaves + q * LANES), load(sums, 0)), spread(_MOST_BACKWARD))
                factor = times(load(emission, (t * n_labels + label[q]) * LANES), load(inverse, t * LANES))
                store(states, q * LANES, times(value, factor))
            for j in range(0, 2 * leaves, LANES):
                store(tree, j, zero)
            for k in range(n_labels):
                store(by_label, k * LANES, zero)
            for n in range(n_nodes):
                value, j = load(states, target[n] * LANES), label[target[n]] * LANES
                marginal = times(value, load(inflow, (t * n_nodes + n) * LANES))
                store(node_counts, n * LANES, add(load(node_counts, n * LANES), marginal))
                store(by_label, j, add(load(by_label, j), marginal))
                value = times(value, spread(potential[n]))
                for term in range(term_starts[n], term_starts[n + 1]):
                    j = terms[term] * LANES
                    store(tree, j, add(load(tree, j), value))
            for j in range(LANES, leaves, LANES):
                store(tree, 2 * j, add(load(tree, 2 * j), load(tree, j)))
                store(tree, 2 * j + LANES, add(load(tree, 2 * j + LANES), load(tree, j)))
            for lane in range(len(members)):
                if t < lengths[lane]:
                    for k in range(n_labels):
                        scores[offsets[members[lane]] + t, k] = by_label[k, lane]
        for lane in range(len(members)):
            log_z[members[lane]] = totals[lane]
    for n in range(n_nodes):
        counts[block, n] += lane_sum(load(node_counts, n * LANES))
