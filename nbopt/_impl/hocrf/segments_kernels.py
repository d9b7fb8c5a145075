"""Semi-Markov inference: the automaton reads one label per segment.

With K labels, a position's scores are K for being a later position of a segment, K for being its first,
and K more for being its last. ``lengths[d - 1, k]`` scores a segment of d positions, and so does row
``start * D + d - 1`` of `extra`, which is empty without a user's segment features.
"""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES
from nbopt._impl.crf.kernel_types import Automaton, Batches, members_of
from nbopt._impl.crf.log_space_kernels import lower_to_zero, normalise, step_back, step_forward
from nbopt._impl.crf.viterbi_kernels import best_source, best_step, first_largest
from nbopt._numeric.exp import exp, log
from nbopt._numeric.vectors import fill
from nbopt._types import Floats, Indices


@jit
def segment_values(
    automaton: Automaton,
    scores: Floats,
    lengths: Floats,
    extra: Floats,
    entered: Floats,
    stop: int,
    out: Floats,
) -> int:
    """Set ``out[d - 1, q]`` to the value of reaching q by a segment ``stop - d:stop``; return the most d."""
    automaton, scores, entered, out = borrowed((automaton, scores, entered, out))
    (most, n_labels), label = lengths.shape, automaton.label
    tail, whole = np.empty(n_labels), np.empty(n_labels)
    for k in range(n_labels):
        tail[k] = scores[stop - 1, 2 * n_labels + k]
    for d in range(min(most, stop)):
        start = stop - 1 - d
        later, first = scores[start], scores[start, n_labels:]
        for k in range(n_labels):
            whole[k] = tail[k] + first[k] + lengths[d, k]
            tail[k] += later[k]
        if len(extra):
            for k in range(n_labels):
                whole[k] += extra[start * most + d, k]
        sources, row = entered[start], out[d]
        for q in range(len(label)):
            row[q] = sources[q] + whole[label[q]]
    return min(most, stop)


@jit.helper
def _shares(values: Floats, n_lengths: int, level: Floats, stop: int, tops: Floats, sums: Floats) -> None:
    """Replace each state's values by their exponentials over `tops`, the largest, and add those up."""
    values = borrowed(values)
    fill(tops, -1e300)
    fill(sums, 0.0)
    for d in range(n_lengths):
        row, drop = values[d], level[stop - 1 - d] - level[stop - 1]
        for q in range(len(tops)):
            row[q] += drop
            tops[q] = max(tops[q], row[q])
    for d in range(n_lengths):
        row = values[d]
        for q in range(len(tops)):
            row[q] -= tops[q]
    flat = values[:n_lengths].ravel()
    for j in range(len(flat)):
        flat[j] = exp(flat[j])
    for d in range(n_lengths):
        for q in range(len(tops)):
            sums[q] += values[d, q]


@jit
def segments_block(
    block: int,
    batches: Batches,
    automaton: Automaton,
    lengths: Floats,
    all_scores: Floats,
    all_extra: Floats,
    log_z: Floats,
    counts: Floats,
) -> None:
    """Replace both kinds of score by marginals, and add the counts of the nodes and then of the lengths."""
    (most, n_labels), label, n_nodes = lengths.shape, automaton.label, len(automaton.target)
    n_states = len(label)
    values = np.empty((most, n_states))
    tops, sums, mass = np.empty(n_states), np.empty(n_states), np.empty(n_states)
    by_label, longer = np.empty(n_labels), np.empty(n_labels)
    for i in members_of(batches, block):
        first, size = batches.offsets[i], batches.offsets[i + 1] - batches.offsets[i]
        scores, extra = all_scores[first : first + size], all_extra[first * most : (first + size) * most]
        # The forward values at t are kept less level[t], so that they stay near 0.
        ended, entered, level = np.empty((size + 1, n_states)), np.empty((size, n_states)), np.zeros(size + 1)
        fill(ended[0], -np.inf)
        ended[0, 0] = top = 0.0
        for stop in range(1, size + 1):
            if interrupted(stop, 20 * n_states * (most + n_labels)):
                return
            step_forward(automaton, ended[stop - 1], entered[stop - 1], sums)
            n_lengths = segment_values(automaton, scores, lengths, extra, entered, stop, values)
            _shares(values, n_lengths, level, stop, tops, sums)
            for q in range(n_states):
                ended[stop, q] = tops[q] + log(sums[q])
            top = lower_to_zero(ended[stop])
            level[stop] = level[stop - 1] + (top if top > -np.inf else 0.0)
        log_z[i] = top
        if top == -np.inf:
            continue
        for q in range(n_states):
            mass[q] = exp(ended[size, q])
        log_z[i] = level[size] + log(normalise(mass))

        starting, marginals = np.zeros((size, n_states)), np.zeros((size, 3 * n_labels))
        for stop in range(size, 0, -1):
            if interrupted(stop, 20 * n_states * (most + n_labels)):
                return
            n_lengths = segment_values(automaton, scores, lengths, extra, entered, stop, values)
            _shares(values, n_lengths, level, stop, tops, sums)
            for q in range(n_states):
                mass[q] = mass[q] / sums[q] if sums[q] > 0 else 0.0
            fill(longer, 0.0)
            for d in range(n_lengths - 1, -1, -1):
                start = stop - 1 - d
                fill(by_label, 0.0)
                for q in range(1, n_states):
                    starting[start, q] += mass[q] * values[d, q]
                    by_label[label[q]] += mass[q] * values[d, q]
                for k in range(n_labels):
                    marginals[start, k] += longer[k]
                    marginals[start, n_labels + k] += by_label[k]
                    counts[block, n_nodes + d * n_labels + k] += by_label[k]
                    longer[k] += by_label[k]
                if len(extra):
                    for k in range(n_labels):
                        extra[start * most + d, k] = by_label[k]
            for k in range(n_labels):
                marginals[stop - 1, 2 * n_labels + k] = longer[k]
            step_back(automaton, ended[stop - 1], entered[stop - 1], starting[stop - 1], mass, counts[block])
        for t in range(size):
            for k in range(3 * n_labels):
                scores[t, k] = marginals[t, k]


@jit
def best_segments(
    automaton: Automaton,
    scores: Floats,
    lengths: Floats,
    extra: Floats,
    ended: Floats,
    entered: Floats,
    columns: Indices,
) -> float:
    """Write the score column of each position in the best segmentation, and return its score."""
    (most, n_labels), n_states, size = lengths.shape, len(automaton.label), len(scores)
    values, tree = np.empty((most, n_states)), np.empty(2 * n_states + LANES)
    fill(ended.ravel(), -np.inf)
    ended[0, 0] = 0.0
    for stop in range(1, size + 1):
        if interrupted(stop, 5 * n_states * (most + n_labels)):
            return -np.inf
        best_step(automaton, ended[stop - 1], entered[stop - 1], tree)
        for d in range(segment_values(automaton, scores, lengths, extra, entered, stop, values)):
            for q in range(n_states):
                ended[stop, q] = max(ended[stop, q], values[d, q])
    state, stop = first_largest(ended[size]), size
    score = ended[size, state]
    while stop > 0 and score > -np.inf:
        best = 0
        for d in range(segment_values(automaton, scores, lengths, extra, entered, stop, values)):
            if values[d, state] > values[best, state]:
                best = d
        for t in range(stop - 1 - best, stop):
            columns[t] = automaton.label[state]
        stop -= best + 1
        columns[stop] += n_labels
        state = best_source(automaton, ended[stop], state)
    return score


@jit
def best_segments_block(
    block: int,
    batches: Batches,
    automaton: Automaton,
    lengths: Floats,
    scores: Floats,
    extra: Floats,
    best: Floats,
    columns: Indices,
) -> None:
    for i in members_of(batches, block):
        first, last, n_states = batches.offsets[i], batches.offsets[i + 1], len(automaton.label)
        ended, entered = np.empty((last - first + 1, n_states)), np.empty((last - first, n_states))
        own = extra[first * len(lengths) : last * len(lengths)]
        best[i] = best_segments(
            automaton, scores[first:last], lengths, own, ended, entered, columns[first:last]
        )
