"""Decoding with a fitted :class:`nbopt.fcrf.FactorialCRF`, for nopython code."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._compiler.opaque import opened
from nbopt._impl.crf.kernel_types import INFEASIBLE, valid_scores
from nbopt._impl.fcrf.structures import OpaqueStructure
from nbopt._numeric.vectors import copy
from nbopt._types import BAD_INPUT, DONE, Array, Indices

__all__ = ["viterbi"]


class JointLabelling(NamedTuple):
    labels: Indices
    score: float
    status: int


@jit
def viterbi(scores: Array, structure: OpaqueStructure) -> JointLabelling:
    """Return a joint labelling of the highest score.

    It maximises the sum of the chains' label scores and pattern weights, the weights of the joint labels, and
    those of the transitions between them. It is Viterbi's algorithm on the model's own recursion, which
    :doc:`/fcrf` derives. It is exact, and costs as much as the model's ``predict``.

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

    See Also
    --------
    nbopt.fcrf.FactorialCRF.predict : Decodes from features, in Python.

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
    model = opened(structure).structure
    column_offsets = model.column_offsets
    labels = np.empty((len(scores), len(column_offsets) - 1), np.int64)
    score = np.nan
    if valid_scores(scores, column_offsets[-1]):
        float_scores = np.empty(scores.shape)
        for t in range(len(scores)):
            copy(scores[t], float_scores[t])
        score = model.viterbi(float_scores, labels)
    for t in range(len(labels)):
        for c in range(labels.shape[1]):
            labels[t, c] = labels[t, c] - column_offsets[c] if score > -np.inf else -1
    return JointLabelling(labels, score, DONE if score > -np.inf else INFEASIBLE if score < 0 else BAD_INPUT)
