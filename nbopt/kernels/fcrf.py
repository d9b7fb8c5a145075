"""Decoding with a fitted :class:`nbopt.fcrf.FactorialCRF`, for nopython code."""

from typing import NamedTuple

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._crf_types import INFEASIBLE, Automaton, Chains, usable
from nbopt.kernels._crf_viterbi import best_path
from nbopt.kernels._fcrf_dense import dense_best
from nbopt.kernels._fcrf_marked import marked_best
from nbopt.kernels._types import BAD_INPUT, DONE, Array, Indices
from nbopt.kernels._vectors import fill

__all__ = ["viterbi"]

CLOSED, DENSE, MARKED = range(3)


class Structure(NamedTuple):
    """Chain c has the score columns ``firsts[c]:firsts[c + 1]``, and joint label z has ``joint[z]``.

    A closed model is its `automaton` over joint labels, and an open one its `chains`.
    """

    method: int
    firsts: Indices
    joint: Indices
    automaton: Automaton
    chains: Chains


class JointLabelling(NamedTuple):
    labels: Indices
    score: float
    status: int


@jit
def viterbi(scores: Array, structure: Structure) -> JointLabelling:
    """Return a joint labelling of the highest score.

    It is exact, at the cost of the model's own ``predict``.

    Parameters
    ----------
    scores : ndarray of shape (T, sum of K_c)
        A score for each label of each chain, side by side in the order of ``chain_classes_``, as the
        model's ``label_scores`` gives them. ``-inf`` bars a label at a position.
    structure : object
        A fitted model's ``structure_``, which holds its transitions and joint labels.

    Returns
    -------
    labels : ndarray of shape (T, n_chains)
        Indices into each chain's ``chain_classes_``, or -1 if `status` is negative.
    score : float
        Their score.
    status : int
        0 when done, -3 if no labelling is allowed, and -1 for a wrong number of columns or a score that
        is NaN, ``+inf`` or beyond 1e150 in size.

    Examples
    --------
    >>> from nbopt.fcrf import FactorialCRF
    >>> from nbopt.kernels.fcrf import viterbi
    >>> X, y = [[["sun"], ["rain"]]], [[("dry", "warm"), ("wet", "cold")]]
    >>> model = FactorialCRF().fit(X, y)
    >>> viterbi(model.label_scores(X)[0], model.structure_).labels
    array([[0, 1],
           [1, 0]])
    """
    method, firsts, joint, automaton, chains = structure
    length, n_chains = len(scores), len(firsts) - 1
    labels = np.empty((length, n_chains), np.int64)
    fill(labels.ravel(), -1)
    if not usable(scores, firsts[-1]):
        return JointLabelling(labels, np.nan, BAD_INPUT)
    own = np.zeros((length, len(joint) if method == CLOSED else firsts[-1]))
    columns, path = np.zeros((length, n_chains), np.int64), np.zeros(length, np.int64)
    for t in range(length):
        for k in range(own.shape[1]):
            for c in range(n_chains if method == CLOSED else 1):
                own[t, k] += scores[t, joint[k, c] if method == CLOSED else k]
    if method == CLOSED:
        score = best_path(automaton, own, np.empty((length + 1, len(automaton.label))), path)
    else:
        score = dense_best(chains, own, columns) if method == DENSE else marked_best(chains, own, columns)
    if score == -np.inf:
        return JointLabelling(labels, score, INFEASIBLE)
    for t in range(length):
        for c in range(n_chains):
            labels[t, c] = (joint[path[t], c] if method == CLOSED else columns[t, c]) - firsts[c]
    return JointLabelling(labels, score, DONE)
