"""Scaled forward-backward on batches of sequences: the forward values sum to 1 at each position.

Scaling alone can lose a path that underflows at one position and dominates later. So a batch is skipped, and
left to the log-space recursion, unless every factor is either exactly 0 or so large that no product
underflows.

A block replaces its sequences' scores with their marginals, sets their `log_z`, and adds the expected count
of each node to its row of `counts`. The sequences of a skipped batch are not touched.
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
from nbopt._impl.crf.kernel_types import Automaton, Batches, sequence_weight
from nbopt._numeric.exp import exp, log
from nbopt._types import Floats

_SCORE_RANGE = 218.0
_MIN_FORWARD = 1e-140
# Only an unreachable state has a larger backward value. The cap keeps its marginal from being 0 * inf.
_MAX_BACKWARD = 1e150


@jit.helper
def _exponentiate(values: Floats) -> bool:
    """Replace values that are at most 0 by their exponentials, and say whether all are in range."""
    n_underflows = 0
    for j in range(len(values)):
        n_underflows += not ((values[j] >= -_SCORE_RANGE) | (values[j] == -np.inf))
        values[j] = exp(values[j])
    return n_underflows == 0


@jit
def first_order_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, log_z: Floats, counts: Floats
) -> None:
    """Run the scaled first-order recursions, as in CRFsuite, with one matrix product for each position.

    With ``e[t] = exp(scores[t])``, ``alpha[t] = (alpha[t - 1] @ transition) * e[t] * scales[t]`` and
    ``beta[t - 1] = transition @ (beta[t] * e[t] * scales[t])``. The marginals are ``alpha * beta``, and
    ``log Z = -sum(log(scales))``. A batch is packed time-major, so each step serves all its sequences.
    """
    offsets, table, n_labels, width = (
        batches.offsets,
        automaton.table,
        len(automaton.table) - 1,
        scores.shape[1],
    )
    transition, transition_t, padding = np.zeros((width, width)), np.zeros((width, width)), np.zeros(width)
    for p in range(n_labels):
        for k in range(n_labels):
            transition[p, k] = transition_t[k, p] = automaton.potential[(p + 1) * n_labels + k]
    for k in range(n_labels, width):
        padding[k] = -np.inf
    pair_counts = np.empty((width, width))
    for batch in range(batches.blocks[block], batches.blocks[block + 1]):
        members = batches.members[batches.cuts[batch] : batches.cuts[batch + 1]]
        longest, n_active = offsets[members[0] + 1] - offsets[members[0]], len(members)
        row_starts = np.zeros(longest + 2, np.int64)  # position t has the packed rows steps[t]:steps[t + 1]
        for t in range(longest):
            while offsets[members[n_active - 1] + 1] - offsets[members[n_active - 1]] <= t:
                n_active -= 1
            row_starts[t + 1] = row_starts[t + 2] = row_starts[t] + n_active
        n_rows = row_starts[longest]
        emission, forward, scales = np.empty((n_rows, width)), np.empty((n_rows, width)), np.empty(n_rows)
        batch_log_z = np.zeros(len(members))

        for t in range(longest):
            for i in range(row_starts[t + 1] - row_starts[t]):
                source, row, maxima = (
                    (offsets[members[i]] + t) * width,
                    (row_starts[t] + i) * width,
                    spread(-np.inf),
                )
                for k in range(0, width, LANES):
                    value = add(load(scores, source + k), load(padding, k) if t else load(table, k))
                    store(emission, row + k, value)
                    maxima = larger(maxima, value)
                maximum = lane_max(maxima)
                for k in range(0, width, LANES):
                    store(emission, row + k, add(load(emission, row + k), spread(-maximum)))
                batch_log_z[i] += maximum + automaton.shift if t else maximum
        if not _exponentiate(emission.ravel()):
            continue

        min_forward = spread(1.0)
        for t in range(longest):
            if interrupted(t, len(members) * width * width // 4):
                return
            first, last = row_starts[t], row_starts[t + 1]
            if t:
                multiply(
                    forward[row_starts[t - 1] : row_starts[t - 1] + last - first],
                    transition,
                    forward[first:last],
                )
            for row in range(first, last):
                sums = spread(0.0)
                for j in range(row * width, (row + 1) * width, LANES):
                    value = times(load(forward, j), load(emission, j)) if t else load(emission, j)
                    store(forward, j, value)
                    sums, min_forward = add(sums, value), smaller_if_positive(min_forward, value)
                total = lane_sum(sums)
                scales[row] = 1 / total
                batch_log_z[row - first] += log(total)
                for j in range(row * width, (row + 1) * width, LANES):
                    store(forward, j, times(load(forward, j), spread(scales[row])))
        nan_if_not_finite = 0.0
        for total in batch_log_z:
            nan_if_not_finite += total * 0.0
        if not (lane_min(min_forward) >= _MIN_FORWARD and nan_if_not_finite == 0):
            continue

        backward = np.empty((len(members), width))
        for t in range(longest - 1, -1, -1):
            if interrupted(t, len(members) * width * width // 4):
                return
            first, last = row_starts[t], row_starts[t + 1]
            for i in range(last - first):
                has_next, source = i < row_starts[t + 2] - last, (offsets[members[i]] + t) * width
                for k in range(0, width, LANES):
                    value = spread(1.0)
                    if has_next:
                        value = smaller(load(backward, i * width + k), spread(_MAX_BACKWARD))
                    j = (first + i) * width + k
                    store(scores, source + k, times(load(forward, j), value))
                    store(emission, j, times(times(load(emission, j), spread(scales[first + i])), value))
            if t:
                multiply(emission[first:last], transition_t, backward[: last - first])
        for t in range(1, longest if len(batches.weights) else 0):
            for row in range(row_starts[t], row_starts[t + 1]):
                factor = spread(batches.weights[members[row - row_starts[t]]])
                for j in range(row * width, (row + 1) * width, LANES):
                    store(emission, j, times(load(emission, j), factor))
        # Line each row's predecessor up with it, so that one product counts all the batch's transitions.
        for t in range(2, longest):
            source, row = row_starts[t - 1] * width, (row_starts[t] - row_starts[1]) * width
            for j in range(0, (row_starts[t + 1] - row_starts[t]) * width, LANES):
                store(forward, row + j, load(forward, source + j))
        if longest > 1:
            multiply_transposed(forward[: n_rows - row_starts[1]], emission[row_starts[1] :], pair_counts)
            for p in range(n_labels):
                for k in range(n_labels):
                    counts[block, (p + 1) * n_labels + k] += pair_counts[p, k] * transition[p, k]
        for i in range(len(members)):
            log_z[members[i]] = batch_log_z[i]
            for k in range(n_labels):
                counts[block, k] += sequence_weight(batches, members[i]) * scores[offsets[members[i]], k]


@jit
def any_order_block(
    block: int, batches: Batches, automaton: Automaton, scores: Floats, log_z: Floats, counts: Floats
) -> None:
    """Run the scaled recursions of any order, with one sequence in each SIMD lane.

    The forward step is that of Ye, Lee, Chieu and Wu (NIPS 2009): ``inflow[t, n]`` is ``potential[n]`` times
    the sum of ``alpha[t - 1, p]`` over the states p that fire n, and ``alpha[t, q]`` is
    ``exp(scores[t, label[q]])`` times the sum of the inflows whose target is q. The first sum is read from a
    segment tree, which needs few terms and no subtraction. The backward pass is the transpose.
    """
    offsets, label, target, potential = (
        batches.offsets,
        automaton.label,
        automaton.target,
        automaton.potential,
    )
    cover_starts, cover = automaton.cover_starts, automaton.cover
    (n_states, n_labels), n_nodes = automaton.node.shape, len(target)
    leaves, zero = n_states * LANES, spread(0.0)
    tree, states = np.empty(2 * leaves), np.empty(leaves)
    by_label, node_counts, sums = np.empty((n_labels, LANES)), np.zeros((n_nodes, LANES)), np.empty(LANES)
    for batch in range(batches.blocks[block], batches.blocks[block + 1]):
        members = batches.members[batches.cuts[batch] : batches.cuts[batch + 1]]
        lengths, batch_log_z, weights = np.zeros(LANES, np.int64), np.zeros(LANES), np.zeros(LANES)
        for lane in range(len(members)):
            weights[lane] = sequence_weight(batches, members[lane])
            lengths[lane] = offsets[members[lane] + 1] - offsets[members[lane]]
        emission, inflow = np.empty((lengths[0], n_labels, LANES)), np.empty((lengths[0], n_nodes, LANES))
        scales = np.zeros((lengths[0] + 1, LANES))
        for t in range(lengths[0]):
            for lane in range(LANES):
                maximum, row = -np.inf, offsets[members[min(lane, len(members) - 1)]] + t
                if t < lengths[lane]:
                    for k in range(n_labels):
                        maximum = max(maximum, scores[row, k])
                    batch_log_z[lane] += maximum + automaton.shift
                for k in range(n_labels):
                    emission[t, k, lane] = scores[row, k] - maximum if t < lengths[lane] else -np.inf
        if not _exponentiate(emission.ravel()):
            continue

        min_forward, in_range = spread(1.0), True
        for j in range(0, leaves, LANES):
            store(tree, leaves + j, zero if j else spread(1.0))
        for t in range(lengths[0]):
            if interrupted(t, LANES * len(cover)):
                return
            for j in range(leaves - LANES, 0, -LANES):
                store(tree, j, add(load(tree, 2 * j), load(tree, 2 * j + LANES)))
                store(states, j, zero)
            for n in range(n_nodes):
                value = zero
                for entry in range(cover_starts[n], cover_starts[n + 1]):
                    value = add(value, load(tree, cover[entry] * LANES))
                value, j = times(value, spread(potential[n])), target[n] * LANES
                store(inflow, (t * n_nodes + n) * LANES, value)
                store(states, j, add(load(states, j), value))
            total = zero
            for q in range(1, n_states):
                value = times(load(states, q * LANES), load(emission, (t * n_labels + label[q]) * LANES))
                store(states, q * LANES, value)
                total, min_forward = add(total, value), smaller_if_positive(min_forward, value)
            store(sums, 0, total)
            for lane in range(LANES):
                if t < lengths[lane]:
                    scales[t, lane] = 1 / sums[lane]
                    batch_log_z[lane] += log(sums[lane])
                    in_range &= sums[lane] > 0
            store(tree, leaves, zero)
            for j in range(LANES, leaves, LANES):
                store(tree, leaves + j, times(load(states, j), load(scales, t * LANES)))
        if not (in_range and lane_min(min_forward) >= _MIN_FORWARD):
            continue

        for j in range(0, leaves, LANES):
            store(tree, leaves + j, zero)
        lane_weights = load(weights, 0)
        for t in range(lengths[0] - 1, -1, -1):
            if interrupted(t, LANES * len(cover)):
                return
            for lane in range(LANES):
                sums[lane] = t == lengths[lane] - 1
            for q in range(1, n_states):
                value = smaller(add(load(tree, leaves + q * LANES), load(sums, 0)), spread(_MAX_BACKWARD))
                factor = times(load(emission, (t * n_labels + label[q]) * LANES), load(scales, t * LANES))
                store(states, q * LANES, times(value, factor))
            for j in range(0, 2 * leaves, LANES):
                store(tree, j, zero)
            for k in range(n_labels):
                store(by_label, k * LANES, zero)
            for n in range(n_nodes):
                value, j = load(states, target[n] * LANES), label[target[n]] * LANES
                marginal = times(value, load(inflow, (t * n_nodes + n) * LANES))
                store(
                    node_counts, n * LANES, add(load(node_counts, n * LANES), times(marginal, lane_weights))
                )
                store(by_label, j, add(load(by_label, j), marginal))
                value = times(value, spread(potential[n]))
                for entry in range(cover_starts[n], cover_starts[n + 1]):
                    j = cover[entry] * LANES
                    store(tree, j, add(load(tree, j), value))
            for j in range(LANES, leaves, LANES):
                store(tree, 2 * j, add(load(tree, 2 * j), load(tree, j)))
                store(tree, 2 * j + LANES, add(load(tree, 2 * j + LANES), load(tree, j)))
            for lane in range(len(members)):
                if t < lengths[lane]:
                    for k in range(n_labels):
                        scores[offsets[members[lane]] + t, k] = by_label[k, lane]
        for lane in range(len(members)):
            log_z[members[lane]] = batch_log_z[lane]
    for n in range(n_nodes):
        counts[block, n] += lane_sum(load(node_counts, n * LANES))
