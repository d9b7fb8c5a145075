"""The cut of scores with the largest F."""

import numpy as np

from nbopt._core.jit import jit
from nbopt.kernels._types import Array, Floats


@jit.strict
def compensated_add(total: float, error: float, term: float) -> tuple[float, float]:
    """A step of Kahan's summation."""
    term -= error
    new_total = total + term
    return new_total, (new_total - total) - term


@jit
def split_scores(positive: Array, scores: Floats, out: Floats) -> None:
    """Write the negatives' scores to the front of `out`, and the positives' to its end."""
    front, back = np.uint64(0), np.uint64(len(scores) - 1)
    for i in range(len(scores)):
        out[front] = out[back] = scores[i]  # the wrong one is overwritten later, and nothing branches
        front += np.uint64(not positive[i])
        back -= np.uint64(positive[i])


@jit
def best_cut(
    positives: Floats,
    negatives: Floats,
    positive_weights: Floats | None,
    negative_weights: Floats | None,
    total: float,
    b: float,
) -> tuple[float, float]:
    """Merge two rising arrays from the top. Returns the best F and the lowest score that it takes.

    `total` is the weight of the positives. Of equally good cuts the highest is returned.
    """
    i, j = len(positives) - 1, len(negatives) - 1
    hits = hits_error = misses = misses_error = 0.0
    best, lowest = -1.0, np.inf
    while i >= 0 and total >= best * (b * total + total + misses):  # or even every positive would not do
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
        value = hits / (b * total + hits + misses)
        if value > best * (1 + 1e-15):
            best, lowest = value, score
    return min((1 + b) * best, 1.0), lowest
