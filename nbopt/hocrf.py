"""High-order and semi-Markov conditional random fields, with exact inference over sparse label patterns.

References
----------
Ye, Lee, Chieu and Wu, "Conditional random fields with high-order features for sequence labeling", NIPS 2009.

Cuong, Ye, Lee and Chieu, "Conditional random field with high-order dependencies for sequence labeling and
segmentation", JMLR 15, 2014.

Sarawagi and Cohen, "Semi-Markov conditional random fields for information extraction", NIPS 2004.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.exports import publish
from nbopt._core.foreign import tensor_values
from nbopt._core.labels import Axis, label_like
from nbopt._core.results import Result, over
from nbopt._impl.crf.automata import compile_patterns
from nbopt._impl.crf.chain import require_lattice_fits
from nbopt._impl.crf.kernel_types import LARGEST_SCORE, Automaton
from nbopt._impl.crf.log_space_kernels import forward, forward_backward
from nbopt._impl.crf.viterbi_kernels import viterbi_path
from nbopt._impl.hocrf import migrations  # noqa: F401
from nbopt._impl.hocrf.estimator import CRF
from nbopt._impl.hocrf.semi_markov import SemiMarkovCRF
from nbopt._impl.hocrf.spans import convert_tags, span_f1
from nbopt._types import Floats

__all__ = [
    "CRF",
    "Labelling",
    "SemiMarkovCRF",
    "automaton",
    "convert_tags",
    "log_partition",
    "marginals",
    "span_f1",
    "viterbi",
]

PatternWeights: TypeAlias = Mapping[tuple[int, ...], float]

_NO_LABELLING = "scores and patterns allow no labelling"


class Labelling(Result):
    """What :func:`viterbi` returns.

    Attributes
    ----------
    labels : ndarray of shape (T,)
        Label indices, labelled like the rows of the scores.
    score : float
        The sum of their scores and their patterns' weights.
    """

    labels: Any = over("position")
    score: float


def automaton(patterns: PatternWeights, n_labels: int) -> Automaton:
    """Compile weighted patterns, for the kernels of :mod:`nbopt.kernels.hocrf` or for repeated calls here.

    It has a state for each label and for each proper prefix of a pattern. Its size, and the time to build it,
    are proportional to the number of states times the number of labels.

    Parameters
    ----------
    patterns : dict
        From a tuple of label indices to its weight. ``-inf`` forbids the pattern.
    n_labels : int
        K, the number of labels. The patterns use the indices 0 to K - 1, and scores have K columns.

    Returns
    -------
    object
        The compiled automaton. Its fields are private.

    See Also
    --------
    log_partition, marginals, viterbi : Inference, which takes the result as `patterns`.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hocrf import automaton, viterbi
    >>> no_repeats = automaton({(0, 0): -np.inf, (1, 1): -np.inf}, 2)
    >>> viterbi([[1, 0], [1, 0], [1, 0]], no_repeats).labels
    array([0, 1, 0])
    """
    n_labels = checks.integer(n_labels, "n_labels", at_least=1)
    if not isinstance(patterns, Mapping):
        raise TypeError(
            f"patterns must be a dict from tuples of label indices to weights; got {patterns!r:.80}"
        )
    weighted, forbidden = {}, []
    for pattern, weight in patterns.items():
        if not isinstance(pattern, tuple) or not pattern:
            raise TypeError(
                f"patterns must have tuples of one or more label indices as keys; got {pattern!r}"
            )
        if not all(type(k) is int and 0 <= k < n_labels for k in pattern):
            pattern = tuple(checks.integer(k, "a label in patterns", at_most=n_labels - 1) for k in pattern)
        if isinstance(weight, float | np.floating) and weight == -np.inf:
            forbidden.append(pattern)
            weighted[pattern] = 0.0  # so that the patterns keep their places, for `kernels.hocrf.gradient`
        elif type(weight) is float and abs(weight) <= LARGEST_SCORE:
            weighted[pattern] = weight
        else:
            name = f"the weight of {pattern} in patterns"
            weighted[pattern] = checks.number(weight, name, at_least=-LARGEST_SCORE, at_most=LARGEST_SCORE)
    return compile_patterns(list(weighted), forbidden, n_labels).parameterize(
        np.array(list(weighted.values()))
    )


def _read(scores: Any, patterns: Any) -> tuple[Floats, Automaton]:
    table = checks.real_array(scores, "scores", shape=(None, None), allow_empty=True, allow_infinity=True)
    if not table.shape[1]:
        raise ValueError("scores has no columns; it needs one for each label")
    if np.abs(table).max(initial=0, where=table > -np.inf) > LARGEST_SCORE:
        raise ValueError(f"scores must be -inf, or finite and within {LARGEST_SCORE:g} of 0")
    compiled = patterns if isinstance(patterns, Automaton) else automaton(patterns, table.shape[1])
    if compiled.node.shape[1] != table.shape[1]:
        raise ValueError(
            f"scores has {table.shape[1]} columns, but patterns is for {compiled.node.shape[1]} labels"
        )
    return table, compiled


def log_partition(scores: ArrayLike, patterns: PatternWeights | Automaton) -> float:
    """Return the log of the sum of ``exp(score)`` over all labellings.

    A labelling scores its labels' entries in `scores`, plus each pattern's weight every time that it
    occurs. The result is exact to rounding for scores of any size. It takes O(T P K) time, for the P states
    of :func:`automaton`.

    Parameters
    ----------
    scores : array-like of shape (T, K)
        The log potential of each label at each position, such as a neural network's output. ``-inf`` rules a
        label out at that position.
    patterns : dict, or the result of :func:`automaton`
        From a tuple of label indices to the weight that it adds wherever it occurs. ``-inf`` forbids the
        pattern.

    Raises
    ------
    InfeasibleError
        If no labelling is allowed.

    See Also
    --------
    marginals : Its gradient.
    viterbi : The maximum in place of the sum.
    nbopt.kernels.hocrf.log_partition : The same in compiled code.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hocrf import log_partition
    >>> round(log_partition([[0, -800], [0, 0]], {(0, 0): -900, (0, 1): -900}), 3)
    -799.307
    """
    table, compiled = _read(scores, patterns)
    total = forward(compiled, table, np.empty((1, len(compiled.label))), np.empty(len(compiled.label)), True)
    if total == -np.inf:
        raise InfeasibleError(_NO_LABELLING)
    return total


def marginals(scores: ArrayLike, patterns: PatternWeights | Automaton) -> Any:
    """Return the probability of each label at each position, which is the gradient of :func:`log_partition`.

    It is exact to rounding, and takes O(T P K) time and O(T P) memory.

    Parameters
    ----------
    scores : array-like of shape (T, K)
        The log potential of each label at each position, such as a neural network's output. ``-inf`` rules a
        label out at that position.
    patterns : dict, or the result of :func:`automaton`
        From a tuple of label indices to the weight that it adds wherever it occurs. ``-inf`` forbids the
        pattern.

    Returns
    -------
    ndarray of shape (T, K)
        Labelled like `scores`.

    See Also
    --------
    log_partition : The normalising constant.
    viterbi : The most probable labelling as a whole.
    nbopt.kernels.hocrf.marginals : The same in compiled code.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.hocrf import marginals
    >>> marginals(np.zeros((3, 2)), {(1, 1): -np.inf})[:, 1].round(6)
    array([0.4, 0.2, 0.4])
    """
    table, compiled = _read(scores, patterns)
    require_lattice_fits(len(table), len(compiled.label))
    probabilities = np.empty(table.shape)
    if forward_backward(compiled, table, probabilities, np.zeros(len(compiled.target)), True) == -np.inf:
        raise InfeasibleError(_NO_LABELLING)
    return label_like(scores, probabilities, "marginals")


def viterbi(scores: ArrayLike, patterns: PatternWeights | Automaton) -> Labelling:
    """Return a labelling of the highest score.

    It is exact, and takes at most O(T P K) time and O(T P) memory.

    Parameters
    ----------
    scores : array-like of shape (T, K)
        The log potential of each label at each position, such as a neural network's output. ``-inf`` rules a
        label out at that position.
    patterns : dict, or the result of :func:`automaton`
        From a tuple of label indices to the weight that it adds wherever it occurs. ``-inf`` forbids the
        pattern.

    Returns
    -------
    Labelling

    See Also
    --------
    marginals : The probability of each label.
    CRF : Learns the scores and the patterns' weights.
    nbopt.kernels.hocrf.viterbi : The same in compiled code.

    Examples
    --------
    >>> from nbopt.hocrf import viterbi
    >>> found = viterbi([[1, 0], [1, 0], [1, 0]], {(0, 1, 0): 1.5})
    >>> found.labels, found.score
    (array([0, 1, 0]), 3.5)
    """
    table, compiled = _read(tensor_values(scores), patterns)
    require_lattice_fits(len(table), len(compiled.label))
    labels = np.empty(len(table), np.int64)
    score = viterbi_path(compiled, table, np.empty((len(table) + 1, len(compiled.label))), labels, True)
    if score == -np.inf:
        raise InfeasibleError(_NO_LABELLING)
    return Labelling(Axis.of(scores, 0).label(labels, "labels"), score)


publish(globals())
