"""The threshold with the largest empirical F.

This is the thresholding step of empirical utility maximization (Ye, Chai, Lee and Chieu, ICML 2012). F / (1 +
b) is ``tp / (offset + tp + fp)``, where b = beta^2, `offset` is b times the weight of all positives, and `tp`
and `fp` are the weights of the positives and negatives at or above the threshold. A histogram of the scores
bounds F inside each bucket, which leaves a short range that can hold the best threshold. Only the scores in
that range are sorted.
"""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

_ROUNDING_MARGIN = 1 - 1e-9


@jit.strict
def compensated_add(total: float, error: float, term: float) -> tuple[float, float]:
    """A step of Kahan's summation."""
    term -= error
    new_total = total + term
    return new_total, (new_total - total) - term


@jit.inline
def _sort_key(bits: int) -> int:
    """Return an integer that sorts like the float with these bits, and is equal for 0.0 and -0.0."""
    return -(bits & 0x7FFFFFFFFFFFFFFF) if bits < 0 else bits


@jit
def narrow_range(
    positive: Array, bits: Indices, weights: Floats | None, offset: float, tp: float, fp: float
) -> tuple[Indices, int, float, float]:
    """Find the range of scores that may hold the best threshold, by one histogram pass.

    `bits` is the scores viewed as integers, and `weights` must be positive. Return the rows in the range, the
    row with the next lower score or -1, and `tp` and `fp` with the rows above the range added.
    """
    min_key = max_key = _sort_key(bits[0])
    for i in range(len(bits)):
        min_key, max_key = min(min_key, _sort_key(bits[i])), max(max_key, _sort_key(bits[i]))
    shift = 63
    while shift > 0 and (max_key >> (shift - 1)) - (min_key >> (shift - 1)) < min(len(bits) // 8, 2**16):
        shift -= 1
    base = min_key >> shift
    n_buckets = (max_key >> shift) - base + 1
    # A bucket's negatives, and then its positives.
    sums, errors = np.zeros(2 * n_buckets), np.zeros(0 if weights is None else 2 * n_buckets)
    for i in range(len(bits)):
        at = np.uint64(2 * ((_sort_key(bits[i]) >> shift) - base) + positive[i])
        if weights is None:
            sums[at] += 1.0
        else:
            sums[at], errors[at] = compensated_add(sums[at], errors[at], weights[i])
    low, high, tp, fp = _candidate_buckets(sums, offset, tp, fp)
    rows, count, next_row, next_key = np.empty(len(bits) + 1, np.int64), 0, -1, min_key - 1
    for i in range(len(bits)):
        key = _sort_key(bits[i])
        bucket = (key >> shift) - base
        rows[np.uint64(count)] = i
        count += (bucket >= low) & (bucket <= high)
        lower = key if bucket < low else next_key
        next_row, next_key = i if lower > next_key else next_row, max(lower, next_key)
    return rows[:count], next_row, tp, fp


@jit.helper
def _candidate_buckets(sums: Floats, offset: float, tp: float, fp: float) -> tuple[int, int, float, float]:
    """Return the lowest and highest candidate bucket, and `tp` and `fp` above them.

    The first pass finds the best F at a bucket's boundary. The second keeps the buckets whose upper bound
    reaches it.
    """
    best_lower_bound, low, high, above = 0.0, 0, -1, (tp, fp)
    for second_pass in range(2):
        running_tp, running_fp, tp_error, fp_error = tp, fp, 0.0, 0.0
        for bucket in range(len(sums) // 2 - 1, -1, -1):
            n_negative, n_positive = sums[2 * bucket], sums[2 * bucket + 1]
            if n_positive > 0:
                tp_with_bucket = running_tp + n_positive
                best_lower_bound = max(
                    best_lower_bound, tp_with_bucket / (offset + tp_with_bucket + running_fp + n_negative)
                )
                # At best, the bucket's positives all lie above its negatives.
                if (
                    second_pass
                    and tp_with_bucket / (offset + tp_with_bucket + running_fp)
                    >= best_lower_bound * _ROUNDING_MARGIN
                ):
                    low = bucket
                    if high < 0:
                        high, above = bucket, (running_tp, running_fp)
            running_tp, tp_error = compensated_add(running_tp, tp_error, n_positive)
            running_fp, fp_error = compensated_add(running_fp, fp_error, n_negative)
    return low, high, above[0], above[1]


@jit
def best_sorted_threshold(
    positives: Floats,
    negatives: Floats,
    positive_weights: Floats | None,
    negative_weights: Floats | None,
    offset: float,
    tp: float,
    fp: float,
) -> tuple[float, float]:
    """Maximize ``tp / (offset + tp + fp)`` by merging two ascending arrays of scores from the top.

    Return the maximum and the lowest score that it predicts. Of equally good thresholds, the highest wins.
    """
    i, j = len(positives) - 1, len(negatives) - 1
    tp_error = fp_error = 0.0
    best, lowest = -1.0, np.inf
    while i >= 0:
        score = positives[i]
        while i >= 0 and positives[i] == score:
            if positive_weights is None:
                tp += 1.0
            else:
                tp, tp_error = compensated_add(tp, tp_error, positive_weights[i])
            i -= 1
        while j >= 0 and negatives[j] >= score:
            if negative_weights is None:
                fp += 1.0
            else:
                fp, fp_error = compensated_add(fp, fp_error, negative_weights[j])
            j -= 1
        value = tp / (offset + tp + fp)
        if value > best * (1 + 1e-15):
            best, lowest = value, score
    return best, lowest
