"""Predictions that maximize the F-measure, which cutting probabilities at 0.5 does not.

With b = beta^2, ``F = (1 + b) * tp / (b * n_true + n_predicted)``, where tp counts the true positives. The
decision-theoretic approach (DTA) predicts the set with the largest expected F. Empirical utility maximization
(EUM) maximizes F on training data, by a threshold or through a smoothed F.

References
----------
Ye, Chai, Lee and Chieu, "Optimizing F-measures: a tale of two approaches", ICML 2012, arXiv:1206.4625.

Dembczynski, Waegeman, Cheng and Hullermeier, "An exact algorithm for F-measure maximization", NIPS 2011.

Jansche, "Maximum expected F-measure training of logistic regression models", EMNLP 2005.

Schultheis, Wydmuch, Kotlowski, Babbar and Dembczynski, "Generalized test utilities for long-tail performance
in extreme multi-label classification", NeurIPS 2023.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from nbopt._compiler.interrupts import checkpoint
from nbopt._core import checks
from nbopt._core.exports import publish
from nbopt._core.foreign import tensor_values
from nbopt._core.indicators import indicators
from nbopt._core.labels import Axis, label_like, label_table
from nbopt._core.lazy import is_lazy
from nbopt._core.results import Result, over
from nbopt._core.threads import check_n_jobs, run_tasks, use_threads
from nbopt._core.typing import Labelled, MatrixLike
from nbopt._impl.fmeasure import decisions, joint, row_limits, thresholds
from nbopt._impl.fmeasure.classifier import FMeasureClassifier
from nbopt._impl.fmeasure.quadrature_kernels import expected_f_of_prefixes
from nbopt._impl.fmeasure.smooth import SmoothFClassifier
from nbopt._types import Floats

__all__ = [
    "Decision",
    "FMeasureClassifier",
    "SmoothFClassifier",
    "Threshold",
    "best_threshold",
    "decode",
    "decode_joint",
    "expected_f",
]


class Decision(Result):
    """The sets with the largest expected F.

    Attributes
    ----------
    labels : array of bool
        The predicted items.
    expected_f : float or array
        The expected F of each decision: a float for one, or an entry for each row or column.
    """

    _batch_dim = "sample"
    labels: Any = over("label")
    expected_f: Any


class _ColumnDecision(Decision):
    expected_f: Any = over("label")


class Threshold(Result):
    """The best cut of some scores. For a matrix, each field has an entry for each column.

    Attributes
    ----------
    threshold : float or array
        Predict the scores at or above it.
    f : float or array
        The F of that prediction on the given rows.
    """

    _batch_dim = "label"
    threshold: Any
    f: Any


def expected_f(p: MatrixLike, *, beta: float = 1.0, zero_division: float = 0.0) -> Floats:
    """Return the expected F of predicting the 0, 1, ..., n likeliest of independent items.

    The values need not be unimodal in the number predicted. They are accurate to 1e-12 at any n, and cost a
    sort and about 50 n further steps.

    Parameters
    ----------
    p : array-like of shape (n,)
        Each item's probability of being true, in any order.
    beta : float, default=1.0
        Recall counts `beta` times as much as precision. 0 gives precision.
    zero_division : float, default=0.0
        From 0 to 1: the value of F when nothing is true and nothing is predicted. scikit-learn takes 0, and
        the papers 1.

    Returns
    -------
    ndarray of shape (n + 1,)
        Entry k is for the k likeliest.

    See Also
    --------
    decode : Returns only the best set, without sorting everything.
    nbopt.kernels.fmeasure.expected_f : The same in compiled code.

    Examples
    --------
    >>> from nbopt.fmeasure import expected_f
    >>> expected_f([0.4, 0.9, 0.1], zero_division=1).round(4)
    array([0.054 , 0.756 , 0.7298, 0.6056])
    """
    settings = decisions.check_settings(beta, zero_division)
    given: Any = p
    p = decisions.probabilities(given.toarray() if sparse.issparse(given) and given.ndim == 1 else given, "p")
    checks.require_shape(p, "p", (None,))
    descending = np.negative(p)
    descending.sort()
    return expected_f_of_prefixes(
        np.abs(descending, out=descending), len(p), settings.beta, settings.zero_division
    )


def decode(
    p: MatrixLike,
    *,
    beta: float = 1.0,
    zero_division: float = 0.0,
    average: Literal["samples", "macro", "micro"] = "samples",
    min_labels: int = 0,
    max_labels: int | None = None,
    classes: Sequence[ArrayLike] | None = None,
    n_jobs: int | None = None,
) -> Decision:
    """Predict the set with the largest expected F, given the probabilities of independent items.

    The result is exact, and of equally good sets the smallest is returned. The expected time is about linear
    in the stored entries, since only the items near the cut are sorted. The probabilities must be calibrated.

    The exception is macro F under limits that bind. Block coordinate ascent then gives a local optimum, in
    which no single row has a better choice among its stored entries. Its ``expected_f`` is still exact.

    Parameters
    ----------
    p : array-like or sparse matrix of shape (n,) or (n_samples, n_labels), or a list of arrays
        Probabilities. A vector is one decision, so for a binary classifier pass ``predict_proba(X)[:, 1]``.
        A list is what a multi-output ``predict_proba`` gives: an (n_samples, 2) array for each label.
        A Dask matrix is decoded by row, lazily: see :doc:`/dask`.
    beta : float, default=1.0
        Recall counts `beta` times as much as precision. 0 gives precision.
    zero_division : float, default=0.0
        From 0 to 1: the value of F when nothing is true and nothing is predicted. At 0, the empty set is
        predicted only if every probability is 0.
    average : {"samples", "macro", "micro"}, default="samples"
        Which F to maximize for a matrix. "samples" makes a decision for each row, "macro" for each column,
        and "micro" one for the whole matrix.
    min_labels : int, default=0
        The fewest labels that each row gets, whatever the `average`. A vector counts as one row.
    max_labels : int, optional
        The most labels that each row gets. Where a limit falls among equal probabilities, those with the
        lowest indices are predicted, except for macro F.
    classes : list of arrays, optional
        The classifier's ``classes_``, for a list `p` in which some label has only one column.
    n_jobs : int, optional
        The number of threads among which the decisions are shared, by default all.

    Returns
    -------
    Decision
        ``labels`` has the shape of `p`, and is sparse or labelled if `p` is.

    Raises
    ------
    InfeasibleError
        If `min_labels` is above `max_labels`, or above the length of a row.

    See Also
    --------
    decode_joint : For labels that depend on each other.
    best_threshold : For scores that are not calibrated probabilities.
    FMeasureClassifier : Decodes a classifier's probabilities in ``predict``.
    nbopt.kernels.fmeasure.decode : One decision in compiled code.

    Examples
    --------
    >>> from nbopt.fmeasure import decode
    >>> found = decode([[0.3, 0.35, 0.05], [0.9, 0.4, 0.1]])
    >>> found.labels.astype(int)
    array([[1, 1, 0],
           [1, 0, 0]])
    >>> found.expected_f.round(3)
    array([0.394, 0.756])
    """
    settings = decisions.check_settings(beta, zero_division, min_labels, max_labels)
    checks.option(average, "average", decisions.AVERAGES)
    if decisions.is_list_of_tables(p):
        p = decisions.positive_columns(p, classes, "p")
    elif classes is not None:
        raise ValueError("classes is only for a list p, with an array for each label")
    if is_lazy(p):
        check_n_jobs(n_jobs)
        labels, f = decisions.decode_lazily(p, average, settings)
        return Decision(label_like(p, labels, "labels"), Axis.of(p, 0).label(f, "expected_f"))
    table: Any = p if sparse.issparse(p) else decisions.probabilities(tensor_values(p), "p")
    if table.ndim not in (1, 2):
        raise ValueError(f"p must be a vector or a matrix; got shape {table.shape}")
    shape = table.shape
    with use_threads(n_jobs):
        if len(shape) == 1:
            labels, f = row_limits.decode_table(table.reshape(1, shape[0]), "samples", settings)
        else:
            labels, f = row_limits.decode_table(table, average, settings)
    labels = label_like(p, labels.reshape(shape), "labels")
    labels = sparse.csr_matrix(labels) if isinstance(p, sparse.spmatrix) else labels
    if average == "micro" or len(shape) == 1:
        return Decision(labels, float(f[0]))
    if average == "macro":
        return _ColumnDecision(labels, Axis.of(p, 1).label(f, "expected_f"))
    return Decision(labels, Axis.of(p, 0).label(f, "expected_f"))


def decode_joint(
    label_sets: MatrixLike,
    *,
    sample_weight: MatrixLike | Labelled | None = None,
    beta: float = 1.0,
    zero_division: float = 0.0,
    min_labels: int = 0,
    max_labels: int | None = None,
    n_jobs: int | None = None,
) -> Decision:
    """Predict the set with the largest mean F against some label sets, however the labels depend.

    This is the general F-measure maximizer (GFM). It is exact for the distribution that the sets describe,
    such as those of a row's neighbours or draws from a chain. With A labels and S sizes among a decision's
    sets, it costs a pass over the sets and at most A^2 S steps. Pruning by bounds usually reduces that to a
    few times A S.

    Parameters
    ----------
    label_sets : array-like or sparse matrix of shape (n_sets, n_labels) or (n_samples, n_sets, n_labels)
        A set in each row, as 0/1, -1/+1 or booleans. Three axes give a decision for each sample.
    sample_weight : array-like or sparse matrix of shape (n_sets,) or (n_samples, n_sets), optional
        The sets' weights, which need not sum to 1. A matrix, such as a ``kneighbors_graph``, gives a
        decision for each of its rows.
    beta : float, default=1.0
        Recall counts `beta` times as much as precision.
    zero_division : float, default=0.0
        From 0 to 1: the value of F when nothing is true and nothing is predicted.
    min_labels : int, default=0
        The smallest number of labels that each decision predicts.
    max_labels : int, optional
        The largest number of labels that each decision predicts. By default there is no limit.
    n_jobs : int, optional
        The number of threads among which the decisions are shared, by default all.

    Returns
    -------
    Decision
        ``labels`` is dense, of shape (n_labels,) or (n_samples, n_labels).

    Raises
    ------
    InfeasibleError
        If `min_labels` is above `max_labels`, or above the number of labels.

    See Also
    --------
    decode : For independent labels, from their probabilities.

    Examples
    --------
    >>> from nbopt.fmeasure import decode_joint
    >>> found = decode_joint([[1, 0, 0, 0], [0, 1, 1, 1]], sample_weight=[0.45, 0.55])
    >>> found.labels.astype(int), round(found.expected_f, 3)
    (array([1, 1, 1, 1]), 0.651)
    """
    settings = decisions.check_settings(beta, zero_division, min_labels, max_labels)
    sets = indicators(label_sets, "label_sets")
    if sets.ndim not in (2, 3) or 0 in sets.shape[:-1]:
        raise ValueError(f"label_sets must have 2 or 3 axes and at least one set; got shape {sets.shape}")
    stacked = sets.ndim == 3
    weights, members, starts, batched = joint.weighted_sets(
        sample_weight, sets.shape[:-1], Axis.of(label_sets, sets.ndim - 2)
    )
    flat = sets.reshape(sets.shape[0] * sets.shape[1], sets.shape[2]) if stacked else sets
    with use_threads(n_jobs):
        labels, f = joint.decode_sets(flat, weights, members, starts, settings)
    columns = Axis.of(label_sets, sets.ndim - 1)
    if not batched:
        return Decision(columns.label(labels[0], "labels"), float(f[0]))
    rows = Axis.of(label_sets if stacked else sample_weight, 0)
    return Decision(label_table(labels, rows, columns, "labels", front="sample"), rows.label(f, "expected_f"))


def best_threshold(
    y: MatrixLike,
    scores: MatrixLike,
    *,
    beta: float = 1.0,
    sample_weight: ArrayLike | None = None,
    zero_division: float = 0.0,
    pos_label: Hashable | None = None,
    n_jobs: int | None = None,
) -> Threshold:
    """Find the threshold at which ``scores >= threshold`` has the largest F.

    It is exact, and takes a few passes over the scores, since only those near the cut are sorted. The
    threshold lies midway to the next lower score, so equal scores are never split. Of equally good ones it
    is the highest. Use scores of rows that the model was not fitted on. As in scikit-learn's metrics, the
    arguments are matched by position.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n,) or (n, n_labels)
        The true labels, as 0/1, -1/+1 or booleans, or a vector of two classes with any names. Each column
        of a matrix gets its own threshold.
    scores : array-like or sparse matrix of the same shape, or a list of arrays
        Higher means likelier. A list is what a multi-output ``predict_proba`` gives.
    beta : float, default=1.0
        Recall counts `beta` times as much as precision.
    sample_weight : array-like of shape (n,), optional
        How much each row counts in the true and false positives and negatives.
    zero_division : float, default=0.0
        The F that is reported for a column with no positive. Its threshold is infinite.
    pos_label : object, optional
        The positive class, which the scores are for. By default it is 1 or True, and among other names the
        one with fewer rows. Scores that are clearly for the other class are then refused.
    n_jobs : int, optional
        The number of threads among which the columns are shared, by default all.

    Returns
    -------
    Threshold
        Floats for a vector, and an entry for each column of a matrix.

    See Also
    --------
    FMeasureClassifier : Chooses the threshold by cross-validation.
    decode : Needs no true labels, but calibrated probabilities.

    Examples
    --------
    >>> from nbopt.fmeasure import best_threshold
    >>> best_threshold([0, 0, 1, 0, 1], [0.05, 0.1, 0.2, 0.3, 0.4])
    Threshold(threshold=0.15, f=0.8)
    """
    settings = decisions.check_settings(beta, zero_division)
    if decisions.is_list_of_tables(scores):  # a constant column has no order, whichever class it stands for
        scores = decisions.positive_columns(scores, [[0]] * len(scores), "scores")
    table, dtype = thresholds.read_scores(tensor_values(scores))
    positive, rarer_class = thresholds.read_truth(y, pos_label)
    if positive.shape != table.shape:
        hint = ". Pass predict_proba(X)[:, 1]" if table.shape == (*positive.shape, 2) else ""
        raise ValueError(
            f"y and scores must have the same shape; got {positive.shape} and {table.shape}{hint}"
        )
    if rarer_class is not None:
        thresholds.require_scores_of(rarer_class, positive, table)
    weights = None
    if sample_weight is not None:
        weights = checks.sample_weights(sample_weight, table.shape[0])

    def threshold_of(k: int) -> tuple[float, float]:
        checkpoint()
        truth, values = thresholds.column(positive, k), thresholds.column(table, k)
        threshold, f = thresholds.column_threshold(truth, values, weights, settings.beta, dtype)
        return threshold, settings.zero_division if np.isnan(f) else f

    with use_threads(n_jobs if table.shape[0] >= 10_000 or n_jobs not in (None, -1) else 1):
        results = np.array(list(run_tasks(threshold_of, range(table.shape[1] if table.ndim == 2 else 1))))
    if table.ndim == 1:
        return Threshold(*results[0].tolist())
    columns = Axis.of(y if Axis.of(y, 1).library else scores, 1)
    return Threshold(columns.label(results[:, 0], "threshold"), columns.label(results[:, 1], "f"))


publish(globals())
