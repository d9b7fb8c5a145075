"""Online multi-label learning for nopython code. :mod:`nbopt.csdpp` has the models that own the state."""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import variable
from nbopt._compiler.jit import jit
from nbopt._compiler.opaque import opened
from nbopt._impl.csdpp.kernel_types import State
from nbopt._impl.csdpp.ridge_kernels import max_squared_length
from nbopt._impl.csdpp.rows_kernels import pack_dense
from nbopt._numeric.csr import Csr
from nbopt._numeric.vectors import all_finite, copy
from nbopt._types import BAD_INPUT, DONE, NOT_FINITE, Array, Floats

__all__ = ["learn", "predict"]


class Prediction(NamedTuple):
    labels: Array
    scores: Floats
    status: int


@jit.generic
def predict(state: State, x: Array) -> Prediction:
    """Predict the labels of one row. The state is only read, so threads may share it.

    The scores are ``coef_ @ x + intercept_``. With a projection P that is ``P.T @ r`` for the predicted code
    r, as in Chu, Huang and Lin (2019). It costs a pass over `x`, and about K + 64 steps for each of its
    nonzero entries, with K labels.

    Parameters
    ----------
    state : opaque
        The ``state_`` of a :class:`nbopt.csdpp.CSDPP` or :class:`nbopt.csdpp.OnlineBinaryRelevance`.
    x : ndarray of shape (n_features,)
        One sample's features, with any stride.

    Returns
    -------
    labels : ndarray of bool of shape (n_labels,)
        The prediction.
    scores : ndarray of shape (n_labels,)
        As from ``decision_function``.
    status : int
        0 when done, -1 if `x` has the wrong length or is not finite. No label is then predicted.

    See Also
    --------
    learn : Also learns the row.

    Examples
    --------
    >>> import numpy as np
    >>> from nbopt.csdpp import OnlineBinaryRelevance
    >>> from nbopt.kernels.csdpp import predict
    >>> model = OnlineBinaryRelevance().fit([[1, 0], [0, 1]], [[1, 0, 1], [0, 1, 1]])
    >>> predict(model.state_, np.array([0.0, 1.0])).labels
    array([False,  True,  True])
    """
    learner, _, decoder = opened(state)
    scores = np.zeros((1, len(learner.label_order)))
    if len(x) != learner.ridge.n_features or not all_finite(x):
        return _failure(scores[0], variable(BAD_INPUT))
    learner.score(_one_row(x, learner.ridge.fit_intercept), scores)
    if not all_finite(scores[0]):
        return _failure(scores[0], variable(BAD_INPUT))
    return Prediction(decoder.labels(scores[0]), scores[0], DONE)


@jit.generic
def learn(state: State, x: Array, y: Array) -> Prediction:
    """Predict one row and then learn it, in place, so that the model that owns the state learns too.

    This is one step of Chu, Huang and Lin (2019). The target is ``v = sqrt(delta) * y`` for labels of -1 and
    1, where delta is each label's effect on the cost. With B the inverse of ``l2 * I + X.T @ X``, the ridge
    weights H gain ``outer(v - H x, B x) / (1 + x B x)``, and a projection takes a step of online PCA on v.
    The model is the same as from ``partial_fit``. The cost is about d^2 steps with d features, most of it
    spent once in a block of up to 64 rows. The diagonal solver costs a pass over `x`, and K steps for each of
    its nonzero entries. Each thread needs a state of its own.

    Parameters
    ----------
    state : opaque
        The ``state_`` of a :class:`nbopt.csdpp.CSDPP` or :class:`nbopt.csdpp.OnlineBinaryRelevance`.
    x : ndarray of shape (n_features,)
        One sample's features, with any stride.
    y : ndarray of shape (n_labels,)
        Its labels, as 0/1, -1/+1 or booleans.

    Returns
    -------
    labels : ndarray of bool of shape (n_labels,)
        The prediction from before the row was learned.
    scores : ndarray of shape (n_labels,)
        Its scores.
    status : int
        0 when done, -1 for a wrong length, a bad label, or an `x` that is not finite, is too large or has new
        columns beyond `memory_limit`. -2 if the cost is not finite. The state is then unchanged, and no label
        is predicted.

    See Also
    --------
    predict : Leaves the state unchanged.
    nbopt.csdpp.CSDPP.predict_then_learn : The same for a batch, in Python.

    Examples
    --------
    >>> import numba
    >>> import numpy as np
    >>> from nbopt.csdpp import OnlineBinaryRelevance
    >>> from nbopt.kernels.csdpp import learn
    >>> @numba.njit()
    ... def count_errors(state, X, Y):
    ...     return sum([(learn(state, X[i], Y[i]).labels != Y[i]).sum() for i in range(len(X))])
    >>> model = OnlineBinaryRelevance().partial_fit(np.empty((0, 2)), np.empty((0, 2)))
    >>> X = np.tile(np.eye(2), (10, 1))
    >>> count_errors(model.state_, X, X > 0), model.n_samples_seen_
    (3, 20)
    """
    learner, cost, decoder = opened(state)
    scores, truth = np.zeros((1, len(learner.label_order))), np.empty((1, len(learner.label_order)), np.bool_)
    if len(x) != learner.ridge.n_features or len(y) != len(learner.label_order):
        return _failure(scores[0], variable(BAD_INPUT))
    ridge = learner.ridge
    rows, squared = _one_row(x, ridge.fit_intercept), 0.0
    for e in range(rows.starts[1] - ridge.fit_intercept):
        squared += rows.values[e] * rows.values[e]
    n_zeros = n_ones = n_negative = 0
    for k in range(len(y)):
        truth[0, k] = y[k] == 1
        n_zeros, n_ones, n_negative = n_zeros + (y[k] == 0), n_ones + (y[k] == 1), n_negative + (y[k] == -1)
    is_short = squared <= max_squared_length(ridge.l2, ridge.fit_intercept, ridge.fading)
    if n_ones + max(n_zeros, n_negative) < len(y) or not is_short or not learner.has_room(rows):
        return _failure(scores[0], variable(BAD_INPUT))
    if learner.learn(cost, rows, truth, scores) == 0:
        return _failure(scores[0], variable(NOT_FINITE))
    return Prediction(decoder.labels(scores[0]), scores[0], DONE)


@jit.helper
def _one_row(x: Array, fit_intercept: bool) -> Csr:
    row = np.empty((1, len(x)))
    copy(x, row[0])
    return pack_dense(row, fit_intercept)


@jit.helper
def _failure(scores: Floats, status: int) -> Prediction:
    return Prediction(np.zeros(len(scores), np.bool_), scores, status)
