"""Semi-Markov inference, in which the automaton reads one label per segment.

The recursion is that of Sarawagi and Cohen (NIPS 2004), with the high-order states of Cuong, Ye, Lee and
Chieu (JMLR 2014). With K labels, a position has 3 K scores: for lying in a segment after its first position,
for being the first, and a further one for being the last. ``length_weights[d - 1, k]`` scores a segment of d
positions, and so does row ``start * D + d - 1`` of `segment_scores`, which is empty without a user's segment
features.
"""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES
from nbopt._impl.crf.kernel_types import Automaton, Batches, block_sequences
from nbopt._impl.crf.log_space_kernels import normalise, step_backward, step_forward, subtract_max
from nbopt._impl.crf.viterbi_kernels import argmax, best_predecessor, viterbi_step
from nbopt._numeric.exp import exp, log
from nbopt._numeric.vectors import fill
from nbopt._types import Floats, Indices


@jit
def segment_values(
    automaton: Automaton,
    scores: Floats,
    length_weights: Floats,
    segment_scores: Floats,
    incoming: Floats,
    stop: int,
    out: Floats,
) -> int:
    """Set ``out[d - 1, q] = incoming[stop - d, q] + score(stop - d, stop, label[q])`` for each length d.

    The score is that of the segment ``stop - d:stop``. Return the number of lengths that fit before `stop`.
    """
    automaton, scores, incoming, out = borrowed((automaton, scores, incoming, out))
    (max_length, n_labels), label = length_weights.shape, automaton.label
    suffix_score, segment_score = np.empty(n_labels), np.empty(n_labels)
    for k in range(n_labels):
        suffix_score[k] = scores[stop - 1, 2 * n_labels + k]
    for d in range(min(max_length, stop)):
        start = stop - 1 - d
        inside, first = scores[start], scores[start, n_labels:]
        for k in range(n_labels):
            segment_score[k] = suffix_score[k] + first[k] + length_weights[d, k]
            suffix_score[k] += inside[k]
        if len(segment_scores):
            for k in range(n_labels):
                segment_score[k] += segment_scores[start * max_length + d, k]
        sources, row = incoming[start], out[d]
        for q in range(len(label)):
            row[q] = sources[q] + segment_score[label[q]]
    return min(max_length, stop)


@jit.helper
def _softmax_terms(
    values: Floats, n_lengths: int, log_scale: Floats, stop: int, maxima: Floats, sums: Floats
) -> None:
    """Bring the values to one scale, replace them by ``exp(values - maxima)``, and sum over lengths."""
    values = borrowed(values)
    fill(maxima, -1e300)
    fill(sums, 0.0)
    for d in range(n_lengths):
        row, rescale = values[d], log_scale[stop - 1 - d] - log_scale[stop - 1]
        for q in range(len(maxima)):
            row[q] += rescale
            maxima[q] = max(maxima[q], row[q])
    for d in range(n_lengths):
        row = values[d]
        for q in range(len(maxima)):
            row[q] -= maxima[q]
    flat = values[:n_lengths].ravel()
    for j in range(len(flat)):
        flat[j] = exp(flat[j])
    for d in range(n_lengths):
        for q in range(len(maxima)):
            sums[q] += values[d, q]


@jit
def semi_markov_block(
    block: int,
    batches: Batches,
    automaton: Automaton,
    length_weights: Floats,
    all_scores: Floats,
    all_segment_scores: Floats,
    log_z: Floats,
    counts: Floats,
) -> None:
    """Run semi-Markov forward-backward in log space, and replace both kinds of score by their marginals.

    ``alpha[stop, q]`` is the logsumexp of `segment_values` over the lengths, and ``incoming[stop]`` is
    `step_forward` of ``alpha[stop]``. The backward pass distributes each state's posterior over the same
    terms. `counts` gains the expected counts of the nodes, and after them those of the lengths.
    """
    (max_length, n_labels), label, n_nodes = length_weights.shape, automaton.label, len(automaton.target)
    n_states = len(label)
    values = np.empty((max_length, n_states))
    maxima, sums, posterior = np.empty(n_states), np.empty(n_states), np.empty(n_states)
    by_label, inside_marginal = np.empty(n_labels), np.empty(n_labels)
    for i in block_sequences(batches, block):
        first, size = batches.offsets[i], batches.offsets[i + 1] - batches.offsets[i]
        scores, segment_scores = (
            all_scores[first : first + size],
            all_segment_scores[first * max_length : (first + size) * max_length],
        )
        # The forward values at t are kept less level[t], so that they stay near 0.
        alpha, incoming, log_scale = (
            np.empty((size + 1, n_states)),
            np.empty((size, n_states)),
            np.zeros(size + 1),
        )
        fill(alpha[0], -np.inf)
        alpha[0, 0] = maximum = 0.0
        for stop in range(1, size + 1):
            if interrupted(stop, 20 * n_states * (max_length + n_labels)):
                return
            step_forward(automaton, alpha[stop - 1], incoming[stop - 1], sums)
            n_lengths = segment_values(
                automaton, scores, length_weights, segment_scores, incoming, stop, values
            )
            _softmax_terms(values, n_lengths, log_scale, stop, maxima, sums)
            for q in range(n_states):
                alpha[stop, q] = maxima[q] + log(sums[q])
            maximum = subtract_max(alpha[stop])
            log_scale[stop] = log_scale[stop - 1] + (maximum if maximum > -np.inf else 0.0)
        log_z[i] = maximum
        if maximum == -np.inf:
            continue
        for q in range(n_states):
            posterior[q] = exp(alpha[size, q])
        log_z[i] = log_scale[size] + log(normalise(posterior))

        start_posterior, marginals = np.zeros((size, n_states)), np.zeros((size, 3 * n_labels))
        for stop in range(size, 0, -1):
            if interrupted(stop, 20 * n_states * (max_length + n_labels)):
                return
            n_lengths = segment_values(
                automaton, scores, length_weights, segment_scores, incoming, stop, values
            )
            _softmax_terms(values, n_lengths, log_scale, stop, maxima, sums)
            for q in range(n_states):
                posterior[q] = posterior[q] / sums[q] if sums[q] > 0 else 0.0
            fill(inside_marginal, 0.0)
            for d in range(n_lengths - 1, -1, -1):
                start = stop - 1 - d
                fill(by_label, 0.0)
                for q in range(1, n_states):
                    start_posterior[start, q] += posterior[q] * values[d, q]
                    by_label[label[q]] += posterior[q] * values[d, q]
                for k in range(n_labels):
                    marginals[start, k] += inside_marginal[k]
                    marginals[start, n_labels + k] += by_label[k]
                    counts[block, n_nodes + d * n_labels + k] += by_label[k]
                    inside_marginal[k] += by_label[k]
                if len(segment_scores):
                    for k in range(n_labels):
                        segment_scores[start * max_length + d, k] = by_label[k]
            for k in range(n_labels):
                marginals[stop - 1, 2 * n_labels + k] = inside_marginal[k]
            step_backward(
                automaton,
                alpha[stop - 1],
                incoming[stop - 1],
                start_posterior[stop - 1],
                posterior,
                counts[block],
            )
        for t in range(size):
            for k in range(3 * n_labels):
                scores[t, k] = marginals[t, k]


@jit
def semi_markov_viterbi(
    automaton: Automaton,
    scores: Floats,
    length_weights: Floats,
    segment_scores: Floats,
    alpha: Floats,
    incoming: Floats,
    columns: Indices,
) -> float:
    """Write the score column of each position in the best segmentation, and return its score.

    ``alpha[stop, q]`` is the maximum of `segment_values` over the lengths, and ``incoming[stop]`` is
    `viterbi_step` of ``alpha[stop]``.
    """
    (max_length, n_labels), n_states, size = length_weights.shape, len(automaton.label), len(scores)
    values, tree = np.empty((max_length, n_states)), np.empty(2 * n_states + LANES)
    fill(alpha.ravel(), -np.inf)
    alpha[0, 0] = 0.0
    for stop in range(1, size + 1):
        if interrupted(stop, 5 * n_states * (max_length + n_labels)):
            return -np.inf
        viterbi_step(automaton, alpha[stop - 1], incoming[stop - 1], tree)
        for d in range(
            segment_values(automaton, scores, length_weights, segment_scores, incoming, stop, values)
        ):
            for q in range(n_states):
                alpha[stop, q] = max(alpha[stop, q], values[d, q])
    state, stop = argmax(alpha[size]), size
    score = alpha[size, state]
    while stop > 0 and score > -np.inf:
        best = 0
        for d in range(
            segment_values(automaton, scores, length_weights, segment_scores, incoming, stop, values)
        ):
            if values[d, state] > values[best, state]:
                best = d
        for t in range(stop - 1 - best, stop):
            columns[t] = automaton.label[state]
        stop -= best + 1
        columns[stop] += n_labels
        state = best_predecessor(automaton, alpha[stop], state)
    return score


@jit
def semi_markov_viterbi_block(
    block: int,
    batches: Batches,
    automaton: Automaton,
    length_weights: Floats,
    scores: Floats,
    segment_scores: Floats,
    best_scores: Floats,
    columns: Indices,
) -> None:
    """Run `semi_markov_viterbi` on each sequence of a block."""
    for i in block_sequences(batches, block):
        first, last, n_states = batches.offsets[i], batches.offsets[i + 1], len(automaton.label)
        alpha, incoming = np.empty((last - first + 1, n_states)), np.empty((last - first, n_states))
        sequence_segment_scores = segment_scores[first * len(length_weights) : last * len(length_weights)]
        best_scores[i] = semi_markov_viterbi(
            automaton,
            scores[first:last],
            length_weights,
            sequence_segment_scores,
            alpha,
            incoming,
            columns[first:last],
        )
