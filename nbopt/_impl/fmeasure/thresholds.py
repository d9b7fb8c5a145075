"""Exact thresholds on checked scores, and F itself."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from nbopt._core.checks import numeric_array, read_only, real_array, require_plain
from nbopt._core.indicators import canonical_csr, indicators
from nbopt._impl.fmeasure.targets import two_classes
from nbopt._impl.fmeasure.thresholds_kernels import best_sorted_threshold, narrow_range
from nbopt._types import Array, Floats

# Fewer scores than this are sorted directly, without a histogram pass.
_MIN_SCORES_TO_BUCKET = 1024


def read_scores(scores: Any) -> tuple[Any, Any]:
    """Return a float64 array or a CSC array, and the float type in which the caller will compare."""
    if sparse.issparse(scores) and scores.ndim == 2:
        given = canonical_csr(scores, "scores")
        real_array(given.data, "scores", allow_empty=True)
        table = given.tocsc().astype(np.float64)
    else:
        given = numeric_array(scores.toarray() if sparse.issparse(scores) else scores, "scores")
        table = real_array(given, "scores")
    if table.ndim not in (1, 2) or 0 in table.shape:
        raise ValueError(f"scores must be a vector or a matrix, and not empty; got shape {table.shape}")
    return table, given.dtype if given.dtype in (np.float16, np.float32) else np.float64


def read_truth(y: Any, pos_label: Any) -> tuple[Any, Any]:
    """Return a boolean array or CSC array, and the positive class if it had to be told by its rarity."""
    if pos_label is not None and not (sparse.issparse(y) and pos_label == 1):
        names = y.toarray() if sparse.issparse(y) else np.asarray(y)
        return names == two_classes(names.ravel(), pos_label)[1], None
    try:
        positive = indicators(y, "y")
    except (TypeError, ValueError) as error:
        with suppress(TypeError, ValueError):
            require_plain(y, "y")
            if (names := np.asarray(y)).ndim == 1 and len((found := two_classes(names, None))[0]) == 2:
                return names == found[1], found[1]
        raise type(error)(
            f"{error}. A vector may also hold two classes with other names, or pass pos_label"
        ) from None
    return positive.tocsc() if sparse.issparse(positive) else positive, None


def require_scores_of(name: Any, positive: Array, scores: Floats) -> None:
    """``predict_proba(X)[:, 1]`` is for the later class, which need not be the rarer."""
    with np.errstate(all="ignore"):
        difference = scores[positive].mean() - scores[~positive].mean()
        error = scores.std() * np.sqrt(1 / positive.sum() + 1 / (~positive).sum())
    if difference < -3 * error:
        raise ValueError(
            f"The positive class is {name!r}, the rarer one, but scores are lower for it than for the other. "
            "Pass its own scores, or name the class that they are for by pos_label"
        )


def column(table: Any, k: int) -> Array:
    """A dense column of a vector, a matrix or a CSC array."""
    if not sparse.issparse(table):
        return table if table.ndim == 1 else table[:, k]
    values, stored = np.zeros(table.shape[0], table.dtype), slice(*table.indptr[k : k + 2])
    values[table.indices[stored]] = table.data[stored]
    return values


def column_threshold(
    positive: Array, scores: Floats, weights: Floats | None, beta: float, dtype: Any = np.float64
) -> tuple[float, float]:
    """The best threshold and its F, or infinity and NaN if no positive has weight.

    The threshold splits the scores in the same way after it is rounded to `dtype`.
    """
    if weights is not None:
        weights = weights / (weights.max(initial=0) or 1)
        if not (counted := weights > 0).all():
            positive, scores, weights = positive[counted], scores[counted], weights[counted]
    total = float(np.count_nonzero(positive) if weights is None else (weights * positive).sum())
    if total == 0:
        return np.inf, np.nan
    offset, tp, fp, lower, n_before = beta**2 * total, 0.0, 0.0, -np.inf, np.inf
    while _MIN_SCORES_TO_BUCKET <= len(scores) < 0.7 * n_before:
        positive, scores = (read_only(np.ascontiguousarray(part)) for part in (positive, scores))
        rows, next_row, tp, fp = narrow_range(positive, scores.view(np.int64), weights, offset, tp, fp)
        lower, n_before = scores[next_row] if next_row >= 0 else lower, len(scores)
        positive, scores, weights = positive[rows], scores[rows], None if weights is None else weights[rows]
    (positives, positive_weights), (negatives, negative_weights) = (
        _sorted_side(scores, weights, side) for side in (positive, ~positive)
    )
    f, lowest = best_sorted_threshold(
        positives, negatives, positive_weights, negative_weights, offset, tp, fp
    )
    lower = scores[scores < lowest].max(initial=lower)
    return lowest if lower == -np.inf else _midpoint(lowest, lower, dtype), min((1 + beta**2) * f, 1.0)


def expected_threshold(p: Floats, scores: Floats, weights: Floats, beta: float) -> float:
    """The threshold with the largest F of the counts that the probabilities expect, or else infinity."""
    if not p.any():
        return np.inf
    levels, level_indices = np.unique(scores, return_inverse=True)
    weights = weights / weights.max()
    tp, n_predicted = (np.bincount(level_indices, each)[::-1].cumsum() for each in (weights * p, weights))
    at = len(levels) - 1 - int(np.argmax(tp / (beta**2 * tp[-1] + n_predicted)))
    return _midpoint(levels[at], levels[at - 1]) if at else float(levels[0])


def _sorted_side(scores: Floats, weights: Floats | None, side: Array) -> tuple[Floats, Floats | None]:
    scores = scores[side]
    if weights is None:
        return np.sort(scores), None
    order = np.argsort(scores)
    return scores[order], weights[side][order]


def _midpoint(upper: float, lower: float, dtype: Any = np.float64) -> float:
    middle = upper / 2 + lower / 2
    return float(middle if lower < float(np.dtype(dtype).type(middle)) <= upper else upper)


def row_threshold(
    positive: Array, scores: Floats, weights: Floats, beta: float, zero_division: float
) -> float:
    """The one threshold with the largest weighted mean of the rows' F. Scores of NaN are never predicted."""
    order = np.argsort(-scores, axis=1)
    scores, tp = np.take_along_axis(scores, order, 1), np.take_along_axis(positive, order, 1).cumsum(axis=1)
    sizes = tp[:, -1:]
    f = (1 + beta**2) * tp / (beta**2 * sizes + np.arange(1, tp.shape[1] + 1))
    steps = np.diff(f, axis=1, prepend=zero_division * (sizes == 0)) * (weights / weights.max())[:, None]
    known = ~np.isnan(scores) & (weights > 0)[:, None]
    levels, level_indices = np.unique(scores[known], return_inverse=True)
    gains = np.bincount(level_indices, steps[known])[::-1].cumsum()
    if len(levels) == 0 or gains.max() <= 0:
        return np.inf
    at = len(levels) - 1 - int(gains.argmax())
    return _midpoint(levels[at], levels[at - 1]) if at else float(levels[0])


def f_measure(
    truth: Array, predicted: Array, weights: Floats, beta: float, zero_division: float, average: str
) -> float:
    """F of boolean matrices, averaged over rows or columns, or pooled."""
    row_weights = weights / weights.max()
    counts = [truth & predicted, truth, predicted]
    if average == "samples":
        tp, n_true, n_predicted = (each.sum(axis=1) for each in counts)
    else:
        totals = np.array([row_weights @ each for each in counts])
        tp, n_true, n_predicted = totals.sum(axis=1, keepdims=True) if average == "micro" else totals
    f = (1 + beta**2) * tp / np.where(tp > 0, beta**2 * n_true + n_predicted, 1)
    f[n_true + n_predicted == 0] = zero_division
    return float(np.average(f, weights=row_weights if average == "samples" else None))
