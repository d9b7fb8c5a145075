"""Inference with label patterns, for nopython code. :mod:`nbopt.hocrf` has the checked Python functions.

The score of a labelling is the sum of its labels' `scores` and of the weight of every pattern, each time
that it occurs. :func:`nbopt.hocrf.automaton` compiles the patterns once, in Python. With P states in the
automaton, each kernel takes O(T P K) time.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._impl.crf.kernel_types import (
    INFEASIBLE,
    LARGEST_SCORE,
    WEIGHT_RANGE,
    Automaton,
    valid_scores,
    with_weights,
)
from nbopt._impl.crf.log_space_kernels import forward, forward_backward
from nbopt._impl.crf.viterbi_kernels import viterbi_path
from nbopt._numeric.exp import exp
from nbopt._numeric.vectors import fill
from nbopt._types import BAD_INPUT, DONE, Array, Floats, Indices

__all__ = ["gradient", "log_partition", "marginals", "viterbi"]


class Labelling(NamedTuple):
    labels: Indices
    score: float
    status: int


class Gradient(NamedTuple):
    log_partition: float
    marginals: Floats
    pattern_counts: Floats
    status: int


@jit
def log_partition(scores: Array, automaton: Automaton) -> float:
    """Return the log of the sum of ``exp(score)`` over all labellings.

    That is ``log Z = log sum_y exp(sum_t scores[t, y_t] + sum_z w_z n_z(y))``, where pattern z has the weight
    w_z and occurs n_z(y) times in y. It uses the forward recursion of Ye, Lee, Chieu and Wu (NIPS 2009), is
    exact to rounding, and needs O(P) memory.

    Parameters
    ----------
    scores : ndarray of shape (T, K)
        The log potential of each label at each position, with any stride. ``-inf`` rules a label out at that
        position.
    automaton : object
        The weighted patterns, as :func:`nbopt.hocrf.automaton` compiles them.

    Returns
    -------
    float
        ``-inf`` if no labelling is allowed. NaN if K is not the automaton's, or if a score is NaN,
        ``+inf`` or beyond 1e150 in size.

    See Also
    --------
    nbopt.hocrf.log_partition : The Python function, which checks its input.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hocrf import automaton
    >>> from nbopt.kernels.hocrf import log_partition
    >>> no_two_ones = automaton({(1, 1): -np.inf}, 2)
    >>> round(np.exp(log_partition(np.zeros((5, 2)), no_two_ones)))
    13
    """
    n_states, n_labels = automaton.node.shape
    if not valid_scores(scores, n_labels):
        return np.nan
    return forward(automaton, scores, np.empty((1, n_states)), np.empty(n_states), np.bool_(False))


@jit
def marginals(scores: Array, automaton: Automaton) -> Floats:
    """Return the probability of each label at each position, which is the gradient of `log_partition`.

    Entry (t, k) is the sum of ``exp(score(y)) / Z`` over the labellings with ``y_t = k``. It comes from
    differentiating the forward recursion of Ye, Lee, Chieu and Wu (NIPS 2009) in reverse mode, is exact to
    rounding, and needs O(T P) memory.

    Parameters
    ----------
    scores : ndarray of shape (T, K)
        The log potential of each label at each position, with any stride. ``-inf`` rules a label out at that
        position.
    automaton : object
        The weighted patterns, as :func:`nbopt.hocrf.automaton` compiles them.

    Returns
    -------
    ndarray of shape (T, K)
        All NaN where `log_partition` would not be finite.

    See Also
    --------
    nbopt.hocrf.marginals : The Python function, which checks its input.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hocrf import automaton
    >>> from nbopt.kernels.hocrf import marginals
    >>> marginals(np.zeros((3, 2)), automaton({(1, 1): -np.inf}, 2))[:, 1].round(6)
    array([0.4, 0.2, 0.4])
    """
    out = np.empty(scores.shape)
    fill(out.ravel(), np.nan)
    if valid_scores(scores, automaton.node.shape[1]):
        forward_backward(automaton, scores, out, np.zeros(len(automaton.target)), np.bool_(False))
    return out


@jit
def gradient(scores: Array, automaton: Automaton, weights: Array) -> Gradient:
    """Return `log_partition` under new pattern weights, and its derivatives in the scores and the weights.

    A labelling's log-likelihood is its score less `log_partition`. So its gradient is the labelling's own
    counts of labels and patterns, less the expected ones that are returned here. They are exact to rounding,
    and need O(T P) memory.

    Parameters
    ----------
    scores : ndarray of shape (T, K)
        The log potential of each label at each position, with any stride. ``-inf`` rules a label out at that
        position.
    automaton : object
        The patterns, as :func:`nbopt.hocrf.automaton` compiles them. It is not changed.
    weights : ndarray of shape (n_patterns,)
        They take the place of the automaton's, with one for each pattern of its dict, in that order. A
        pattern is forbidden if its weight is ``-inf`` here or there.

    Returns
    -------
    log_partition : float
        ``-inf`` if no labelling is allowed, and NaN for bad input.
    marginals : ndarray of shape (T, K)
        The probability of each label at each position. All NaN if `status` is negative.
    pattern_counts : ndarray of shape (n_patterns,)
        How often each pattern is expected to occur. All NaN if `status` is negative.
    status : int
        0 when done, -1 for a wrong shape or for a value that `log_partition` refuses, -3 if no labelling is
        allowed.

    See Also
    --------
    nbopt.torch.CRF : The same derivatives, in a PyTorch layer.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hocrf import automaton
    >>> from nbopt.kernels.hocrf import gradient
    >>> patterns = automaton({(0, 1): 0.0, (1, 1, 1): 0.0}, 2)
    >>> gradient(np.zeros((3, 2)), patterns, np.zeros(2)).pattern_counts.round(6)
    array([0.5  , 0.125])
    """
    starts, nodes, n_nodes = automaton.pattern_starts, automaton.pattern_nodes, len(automaton.weight)
    out, counts = np.empty(scores.shape), np.empty(len(weights))
    fill(out.ravel(), np.nan)
    fill(counts, np.nan)
    is_valid = len(weights) == len(starts) - 1 and valid_scores(scores, automaton.node.shape[1])
    for z in range(len(weights)):
        is_valid &= abs(float(weights[z])) <= LARGEST_SCORE or weights[z] == -np.inf
    if not is_valid:
        return Gradient(np.nan, out, counts, BAD_INPUT)
    weight, potential, fired = np.empty(n_nodes), np.empty(n_nodes), np.zeros(n_nodes)
    for n in range(n_nodes):
        weight[n] = 0.0 if automaton.weight[n] > -np.inf else -np.inf
    for z in range(len(weights)):
        for j in range(starts[z], starts[z + 1]):
            weight[nodes[j]] += weights[z]
    lowest = highest = 0.0
    for value in weight:
        if value > -np.inf:
            lowest, highest = min(lowest, value), max(highest, value)
    for n in range(n_nodes):
        potential[n] = exp(weight[n] - highest)
    weighted = with_weights(automaton, weight, potential, highest, highest - lowest <= WEIGHT_RANGE)
    log_z = forward_backward(weighted, scores, out, fired, np.bool_(False))
    if log_z == -np.inf:
        return Gradient(log_z, out, counts, INFEASIBLE)
    for z in range(len(weights)):
        counts[z] = 0.0
        for j in range(starts[z], starts[z + 1]):
            counts[z] += fired[nodes[j]]
    return Gradient(log_z, out, counts, DONE)


@jit
def viterbi(scores: Array, automaton: Automaton) -> Labelling:
    """Return a labelling of the highest score.

    It maximises ``sum_t scores[t, y_t] + sum_z w_z n_z(y)``, where pattern z has the weight w_z and occurs
    n_z(y) times in y. It uses Viterbi's algorithm on the states of Ye, Lee, Chieu and Wu (NIPS 2009), is
    exact, and needs O(T P) memory.

    Parameters
    ----------
    scores : ndarray of shape (T, K)
        The log potential of each label at each position, with any stride. ``-inf`` rules a label out at that
        position.
    automaton : object
        The weighted patterns, as :func:`nbopt.hocrf.automaton` compiles them.

    Returns
    -------
    labels : ndarray of shape (T,)
        Label indices, or -1 if `status` is negative.
    score : float
        Their score.
    status : int
        0 when done, -1 for scores that `log_partition` refuses, -3 if no labelling is allowed.

    See Also
    --------
    nbopt.hocrf.viterbi : The Python function, which checks its input.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.hocrf import automaton
    >>> from nbopt.kernels.hocrf import viterbi
    >>> @numba.njit()
    ... def decode(scores, patterns):
    ...     return viterbi(scores, patterns).labels
    >>> decode(np.zeros((3, 2)), automaton({(1, 0, 1): 2.0}, 2))
    array([1, 0, 1])
    """
    n_states, n_labels = automaton.node.shape
    labels = np.empty(len(scores), np.int64)
    fill(labels, -1)
    if not valid_scores(scores, n_labels):
        return Labelling(labels, np.nan, BAD_INPUT)
    score = viterbi_path(automaton, scores, np.empty((len(scores) + 1, n_states)), labels, np.bool_(False))
    return Labelling(labels, score, DONE if score > -np.inf else INFEASIBLE)
