"""Between a padded batch and the rows that inference takes, and the path of given labels."""

import math

from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import LARGEST_SCORE, Automaton
from nbopt._types import Array, Floats, Indices


@jit
def pack_rows(scores: Array, kept: Indices, out: Floats) -> bool:
    """Copy the rows `kept` of the scores, and say whether each is -inf or at most `LARGEST_SCORE` in size."""
    n_bad = 0
    for row in range(len(kept)):
        source = kept[row]
        for k in range(scores.shape[1]):
            out[row, k] = value = float(scores[source, k])
            n_bad += not ((abs(value) <= LARGEST_SCORE) | (value == -math.inf))
    return n_bad == 0


@jit
def labelled_scores(
    automaton: Automaton, offsets: Indices, rows: Floats, labels: Indices, nodes: Indices, out: Floats
) -> None:
    """Write the node that each row's label fires, and the score of each sequence's labels."""
    for i in range(len(out)):
        state, out[i] = 0, 0.0
        for t in range(offsets[i], offsets[i + 1]):
            nodes[t] = automaton.node[state, labels[t]]
            state = int(automaton.target[nodes[t]])
            out[i] += rows[t, labels[t]] + automaton.weight[nodes[t]]


@jit
def score_gradient(marginals: Floats, labels: Indices, upstream: Floats, kept: Indices, out: Floats) -> None:
    """Set the rows `kept` of `out` to `upstream` times the labels' indicators less their marginals."""
    for row in range(len(kept)):
        target, factor = kept[row], upstream[row]
        for k in range(out.shape[1]):
            out[target, k] = -factor * marginals[row, k]
        out[target, labels[row]] += factor
