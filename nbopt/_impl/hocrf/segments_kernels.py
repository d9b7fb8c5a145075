"""Semi-Markov inference, in which the automaton reads one label per segment.

The recursion is that of Sarawagi and Cohen (NIPS 2004), with the high-order states of Cuong, Ye, Lee and
Chieu (JMLR 2014). With K labels, a position has 4 K scores: for being inside a segment, its first position,
its last, and a segment by itself. ``length_weights[d - 1, k]`` scores a segment of d <= D positions, and so
does row ``start * D + d - 1`` of `segment_scores`, which is empty without a user's segment features.

A longer segment is a *head* followed by D positions. It scores ``length_weights[D - 1, k]``, plus
``length_weights[D, k]`` for each position of the head. ``heads[t, q]`` sums, or maximises, over the heads
that end at t, so segments of any length cost one more term.
"""

import numpy as np

from nbopt._compiler.interrupts import interrupted
from nbopt._compiler.jit import jit
from nbopt._compiler.references import borrowed
from nbopt._compiler.simd import LANES
from nbopt._impl.crf.kernel_types import Automaton, Batches, block_sequences
from nbopt._impl.crf.log_space_kernels import normalise, step_backward, step_forward, subtract_max
from nbopt._impl.crf.viterbi_kernels import argmax, best_predecessor, viterbi_step
from nbopt._numeric.exp import exp, log, log_add
from nbopt._numeric.vectors import fill
from nbopt._types import Floats, Indices

INSIDE, FIRST, LAST, SINGLE = range(4)


@jit
def segment_values(
    automaton: Automaton,
    scores: Floats,
    length_weights: Floats,
    segment_scores: Floats,
    incoming: Floats,
    heads: Floats,
    stop: int,
    out: Floats,
) -> int:
    """Set ``out[d - 1, q] = incoming[stop - d, q] + score(stop - d, stop, label[q])`` for each length d.

    The score is that of the segment ``stop - d:stop``, and row D is for all the longer segments. Return the
    number of rows that fit before `stop`.
    """
    automaton, scores, incoming, heads, out = borrowed((automaton, scores, incoming, heads, out))
    max_length, n_labels, label = len(length_weights) - 1, length_weights.shape[1], automaton.label
    suffix_score, segment_score = np.empty(n_labels), np.empty(n_labels)
    for k in range(n_labels):
        suffix_score[k] = scores[stop - 1, LAST * n_labels + k]
        segment_score[k] = scores[stop - 1, SINGLE * n_labels + k] + length_weights[0, k]
    for d in range(min(max_length, stop)):
        start = stop - 1 - d
        inside, first = scores[start], scores[start, n_labels:]
        for k in range(n_labels if d else 0):
            segment_score[k] = suffix_score[k] + first[k] + length_weights[d, k]
            suffix_score[k] += inside[k]
        if len(segment_scores):
            for k in range(n_labels):
                segment_score[k] += segment_scores[start * max_length + d, k]
        sources, row = incoming[start], out[d]
        for q in range(len(label)):
            row[q] = sources[q] + segment_score[label[q]]
    if stop > max_length:
        for q in range(len(label)):
            tail = suffix_score[label[q]] + length_weights[max_length - 1, label[q]]
            out[max_length, q] = heads[stop - 1 - max_length, q] + tail
    return min(max_length + 1, stop)


@jit.inline
def head_terms(
    scores: Floats, incoming: Floats, heads: Floats, t: int, q: int, k: int
) -> tuple[float, float]:
    """The values of the heads of label k that end at t: the one that begins there, and the longer ones."""
    begins = incoming[t, q] + scores[t, scores.shape[1] // 4 + k]
    return begins, heads[t - 1, q] + scores[t, k] if t else -np.inf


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


@jit.strict
def _shares(a: float, b: float, total: float) -> tuple[float, float]:
    """Divide `total` in the ratio of ``exp(a)`` to ``exp(b)``, of which one at least is positive."""
    ratio = exp(-abs(a - b))
    larger = total / (1 + ratio)
    return (larger, larger * ratio) if a >= b else (larger * ratio, larger)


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
    max_length, n_labels, label = len(length_weights) - 1, length_weights.shape[1], automaton.label
    n_states, n_nodes = len(label), len(automaton.target)
    values = np.empty((max_length + 1, n_states))
    maxima, sums, posterior = np.empty(n_states), np.empty(n_states), np.empty(n_states)
    by_label, inside_marginal = np.empty(n_labels), np.empty(n_labels)
    for i in block_sequences(batches, block):
        first, size = batches.offsets[i], batches.offsets[i + 1] - batches.offsets[i]
        scores, segment_scores = (
            all_scores[first : first + size],
            all_segment_scores[first * max_length : (first + size) * max_length],
        )
        # The forward values at t are kept less log_scale[t], so that they stay near 0.
        alpha, incoming, log_scale = (
            np.empty((size + 1, n_states)),
            np.empty((size, n_states)),
            np.zeros(size + 1),
        )
        heads = np.empty((size, n_states))
        fill(alpha[0], -np.inf)
        alpha[0, 0] = maximum = 0.0
        for stop in range(1, size + 1):
            if interrupted(stop, 20 * n_states * (max_length + n_labels)):
                return
            step_forward(automaton, alpha[stop - 1], incoming[stop - 1], sums)
            rescale = log_scale[max(stop - 2, 0)] - log_scale[stop - 1]
            for q in range(n_states):
                begins, goes_on = head_terms(scores, incoming, heads, stop - 1, q, label[q])
                heads[stop - 1, q] = log_add(begins, goes_on + rescale) + length_weights[max_length, label[q]]
            n_lengths = segment_values(
                automaton, scores, length_weights, segment_scores, incoming, heads, stop, values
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

        start_posterior, head_posterior = np.zeros((size, n_states)), np.zeros((size, n_states))
        marginals = np.zeros((size, 4 * n_labels))
        for stop in range(size, 0, -1):
            if interrupted(stop, 20 * n_states * (max_length + n_labels)):
                return
            n_lengths = segment_values(
                automaton, scores, length_weights, segment_scores, incoming, heads, stop, values
            )
            _softmax_terms(values, n_lengths, log_scale, stop, maxima, sums)
            for q in range(n_states):
                posterior[q] = posterior[q] / sums[q] if sums[q] > 0 else 0.0
            fill(inside_marginal, 0.0)
            for d in range(n_lengths - 1, -1, -1):
                start, lengths = stop - 1 - d, n_nodes + min(d, max_length - 1) * n_labels
                sources = head_posterior[start] if d == max_length else start_posterior[start]
                fill(by_label, 0.0)
                for q in range(1, n_states):
                    sources[q] += posterior[q] * values[d, q]
                    by_label[label[q]] += posterior[q] * values[d, q]
                if d < max_length:
                    covers, begins_here = (INSIDE, FIRST) if d else (LAST, SINGLE)
                    for k in range(n_labels):
                        marginals[start, covers * n_labels + k] += inside_marginal[k]
                        marginals[start, begins_here * n_labels + k] += by_label[k]
                    for k in range(n_labels if len(segment_scores) else 0):
                        segment_scores[start * max_length + d, k] = by_label[k]
                for k in range(n_labels):
                    counts[block, lengths + k] += by_label[k]
                    inside_marginal[k] += by_label[k]
            t = stop - 1
            rescale = log_scale[max(t - 1, 0)] - log_scale[t]
            for q in range(1, n_states):
                if head_posterior[t, q] > 0:
                    begins, goes_on = head_terms(scores, incoming, heads, t, q, label[q])
                    begins, goes_on = _shares(begins, goes_on + rescale, head_posterior[t, q])
                    counts[block, n_nodes + max_length * n_labels + label[q]] += head_posterior[t, q]
                    start_posterior[t, q] += begins
                    head_posterior[max(t - 1, 0), q] += goes_on
                    marginals[t, n_labels + label[q]] += begins
                    marginals[t, label[q]] += goes_on
            step_backward(automaton, alpha[t], incoming[t], start_posterior[t], posterior, counts[block])
        for t in range(size):
            for k in range(4 * n_labels):
                scores[t, k] = marginals[t, k]


@jit
def semi_markov_viterbi(
    automaton: Automaton,
    scores: Floats,
    length_weights: Floats,
    segment_scores: Floats,
    alpha: Floats,
    incoming: Floats,
    heads: Floats,
    columns: Indices,
) -> float:
    """Write the score column of each position in the best segmentation, and return its score.

    ``alpha[stop, q]`` is the maximum of `segment_values` over the lengths, and ``incoming[stop]`` is
    `viterbi_step` of ``alpha[stop]``.
    """
    max_length, n_labels, label = len(length_weights) - 1, length_weights.shape[1], automaton.label
    n_states, size = len(label), len(scores)
    values, tree = np.empty((max_length + 1, n_states)), np.empty(2 * n_states + LANES)
    fill(alpha.ravel(), -np.inf)
    alpha[0, 0] = 0.0
    for stop in range(1, size + 1):
        if interrupted(stop, 5 * n_states * (max_length + n_labels)):
            return -np.inf
        viterbi_step(automaton, alpha[stop - 1], incoming[stop - 1], tree)
        for q in range(n_states):
            begins, goes_on = head_terms(scores, incoming, heads, stop - 1, q, label[q])
            heads[stop - 1, q] = max(begins, goes_on) + length_weights[max_length, label[q]]
        for d in range(
            segment_values(automaton, scores, length_weights, segment_scores, incoming, heads, stop, values)
        ):
            for q in range(n_states):
                alpha[stop, q] = max(alpha[stop, q], values[d, q])
    state, stop = argmax(alpha[size]), size
    score = alpha[size, state]
    while stop > 0 and score > -np.inf:
        best, k = 0, label[state]
        for d in range(
            segment_values(automaton, scores, length_weights, segment_scores, incoming, heads, stop, values)
        ):
            if values[d, state] > values[best, state]:
                best = d
        start = stop - 1 - best
        while best == max_length:
            begins, goes_on = head_terms(scores, incoming, heads, start, state, k)
            if begins >= goes_on:
                break
            start -= 1
        for t in range(start, stop):
            columns[t] = (FIRST * (t == start) + LAST * (t == stop - 1)) * n_labels + k
        stop, state = start, best_predecessor(automaton, alpha[start], state)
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
    max_length = len(length_weights) - 1
    for i in block_sequences(batches, block):
        first, last, n_states = batches.offsets[i], batches.offsets[i + 1], len(automaton.label)
        alpha, incoming = np.empty((last - first + 1, n_states)), np.empty((last - first, n_states))
        sequence_segment_scores = segment_scores[first * max_length : last * max_length]
        best_scores[i] = semi_markov_viterbi(
            automaton,
            scores[first:last],
            length_weights,
            sequence_segment_scores,
            alpha,
            incoming,
            np.empty((last - first, n_states)),
            columns[first:last],
        )
