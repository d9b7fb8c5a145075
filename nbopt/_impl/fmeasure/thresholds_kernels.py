"""The cut of scores with the largest F.

A histogram bounds F inside each bucket, which leaves a short range of scores that can hold the best cut.
Only those are sorted. F is kept as ``hits / (offset + hits + misses)``, where `offset` is b times the weight
of all positives, and `hits` and `misses` are the weights of the positives and negatives at or above the cut.
"""

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

_SAFELY = 1 - 1e-9


@jit.strict
def compensated_add(total: float, error: float, term: float) -> tuple[float, float]:
    """A step of Kahan's summation."""
    term -= error
    new_total = total + term
    return new_total, (new_total - total) - term


@jit.inline
def _key(bits: int) -> int:
    """An integer in the order of the float with these bits. Both zeros get the same."""
    return -(bits & 0x7FFFFFFFFFFFFFFF) if bits < 0 else bits


@jit
def narrow(
    positive: Array, bits: Indices, weights: Floats | None, offset: float, hits: float, misses: float
) -> tuple[Indices, int, float, float]:
    """Keep the range of scores that may hold the best cut. `bits` are the scores', and `weights` positive.

    Returns the rows in the range, the row with the next lower score or -1, and `hits` and `misses` with the
    rows above the range added.
    """
    least = most = _key(bits[0])
    for i in range(len(bits)):
        least, most = min(least, _key(bits[i])), max(most, _key(bits[i]))
    shift = 63
    while shift > 0 and (most >> (shift - 1)) - (least >> (shift - 1)) < min(len(bits) // 8, 2**16):
        shift -= 1
    base = least >> shift
    n_buckets = (most >> shift) - base + 1
    # A bucket's negatives, and then its positives.
    sums, errors = np.zeros(2 * n_buckets), np.zeros(0 if weights is None else 2 * n_buckets)
    for i in range(len(bits)):
        at = np.uint64(2 * ((_key(bits[i]) >> shift) - base) + positive[i])
        if weights is None:
            sums[at] += 1.0
        else:
            sums[at], errors[at] = compensated_add(sums[at], errors[at], weights[i])
    low, high, hits, misses = _candidates(sums, offset, hits, misses)
    rows, count, next_row, next_key = np.empty(len(bits) + 1, np.int64), 0, -1, least - 1
    for i in range(len(bits)):
        key = _key(bits[i])
        bucket = (key >> shift) - base
        rows[np.uint64(count)] = i
        count += (bucket >= low) & (bucket <= high)
        lower = key if bucket < low else next_key
        next_row, next_key = i if lower > next_key else next_row, max(lower, next_key)
    return rows[:count], next_row, hits, misses


@jit.helper
def _candidates(sums: Floats, offset: float, hits: float, misses: float) -> tuple[int, int, float, float]:
    """The lowest and highest bucket that may hold the best cut, and the hits and misses above them."""
    reached, low, high, above = 0.0, 0, -1, (hits, misses)
    for choosing in range(2):
        found, wrong, found_error, wrong_error = hits, misses, 0.0, 0.0
        for bucket in range(len(sums) // 2 - 1, -1, -1):
            n_negative, n_positive = sums[2 * bucket], sums[2 * bucket + 1]
            if n_positive > 0:
                taken = found + n_positive
                reached = max(reached, taken / (offset + taken + wrong + n_negative))
                # At best, the bucket's positives all lie above its negatives.
                if choosing and taken / (offset + taken + wrong) >= reached * _SAFELY:
                    low = bucket
                    if high < 0:
                        high, above = bucket, (found, wrong)
            found, found_error = compensated_add(found, found_error, n_positive)
            wrong, wrong_error = compensated_add(wrong, wrong_error, n_negative)
    return low, high, above[0], above[1]


@jit
def best_cut(
    positives: Floats,
    negatives: Floats,
    positive_weights: Floats | None,
    negative_weights: Floats | None,
    offset: float,
    hits: float,
    misses: float,
) -> tuple[float, float]:
    """Merge two rising arrays from the top. Returns the best F and the lowest score that it takes.

    Of equally good cuts the highest is returned.
    """
    i, j = len(positives) - 1, len(negatives) - 1
    hits_error = misses_error = 0.0
    best, lowest = -1.0, np.inf
    while i >= 0:
        score = positives[i]
        while i >= 0 and positives[i] == score:
            if positive_weights is None:
                hits += 1.0
            else:
                hits, hits_error = compensated_add(hits, hits_error, positive_weights[i])
            i -= 1
        while j >= 0 and negatives[j] >= score:
            if negative_weights is None:
                misses += 1.0
            else:
                misses, misses_error = compensated_add(misses, misses_error, negative_weights[j])
            j -= 1
        value = hits / (offset + hits + misses)
        if value > best * (1 + 1e-15):
            best, lowest = value, score
    return best, lowest
