"""Plain ways to compute what nbopt.fmeasure does."""

from fractions import Fraction
from itertools import product

import numpy as np
from scipy.special import expit
from scipy.stats import binom


def f_measure(truths, predictions, beta, zero_division):
    """F for every pair of a row of `truths` and a row of `predictions`."""
    truths, predictions = np.asarray(truths, float), np.asarray(predictions, float)
    sizes, counts = truths.sum(axis=1)[:, None], predictions.sum(axis=1)
    f = (1 + beta**2) * (truths @ predictions.T) / np.where(counts > 0, beta**2 * sizes + counts, 1)
    return np.where(sizes + counts == 0, zero_division, f)


def all_sets(n):
    return np.array(list(product([0, 1], repeat=n))).reshape(2**n, n)


def expected_f_of(predictions, p, beta, zero_division):
    """The expected F of each prediction, over all labellings of independent items."""
    truths = all_sets(len(p))
    chances = np.where(truths, p, 1 - np.asarray(p, float)).prod(axis=1)
    return chances @ f_measure(truths, predictions, beta, zero_division)


def quadratic(p, q=1, r=1, zero_division=0.0, dtype=float):
    """The algorithm of Ye, Chai, Lee and Chieu for beta^2 = q / r: F of the 0, 1, ..., n likeliest."""
    p = np.sort(np.asarray(p, dtype))[::-1]
    n, counts = len(p), [np.ones(1, dtype)]
    for chance in p:
        grown = np.append((1 - chance) * counts[-1], 0)
        grown[1:] += chance * counts[-1]
        counts.append(grown)
    f = np.full(n + 1, zero_division * counts[n][0], dtype)
    steps = np.arange((q + r) * n + 1).astype(dtype)
    sums = q / np.maximum(steps, 1)
    for k in range(n, 0, -1):
        f[k] = (q + r) * ((steps[: k + 1] * counts.pop()) @ sums[r * k : (r + q) * k + 1 : q]) / q
        end = (q + r) * (k - 1) + 1
        sums = (1 - p[k - 1]) * sums[:end] + p[k - 1] * sums[q : end + q]
    return f


def two_values(high, n_high, low, n_low, k, beta):
    """The expected F of the top k, where the counts of positives are binomial."""

    def bulk(n, p):
        spread = 12 * np.sqrt(n * p * (1 - p)) + 40
        counts = np.arange(max(int(n * p - spread), 0), min(int(n * p + spread), n) + 1)
        chances = binom.pmf(counts, n, p)
        return counts[0], chances / chances.sum()

    def mean_inverse(n_high, n_low):
        (start, chances), (other_start, others) = bulk(n_high, high), bulk(n_low, low)
        chances = np.convolve(chances, others)
        return np.sum(chances / (k + beta**2 * (1 + start + other_start + np.arange(len(chances)))))

    from_high = min(k, n_high) * high * mean_inverse(n_high - 1, n_low)
    return (1 + beta**2) * (from_high + max(k - n_high, 0) * low * mean_inverse(n_high, n_low - 1))


def every_size(label_sets, weights, beta):
    """The general F-measure maximizer with full sorts: the best expected F for 1, 2, ... labels."""
    sizes, shares = label_sets.sum(axis=1), weights / np.sum(weights)
    return np.array(
        [
            np.sort((1 + beta**2) * (shares / (beta**2 * sizes + k)) @ label_sets)[-k:].sum()
            for k in range(1, label_sets.shape[1] + 1)
        ]
    )


def f_at(threshold, y, scores, weights, beta):
    """F of ``scores >= threshold``, in exact arithmetic."""

    def total(mask):
        values, counts = np.unique(weights[mask], return_counts=True)
        return sum(Fraction(float(value)) * int(count) for value, count in zip(values, counts, strict=True))

    chosen, b = scores >= threshold, Fraction(beta) ** 2
    hits = total(chosen & (y == 1))
    return float((1 + b) * hits / (b * total(y == 1) + total(chosen))) if hits else 0.0


def every_cut(y, scores, weights, beta):
    """The rising scores that have weight, and the F of cutting at each. Weights are whole numbers."""
    levels, places = np.unique(scores[weights > 0], return_inverse=True)
    hits, taken = (
        np.bincount(places, each[weights > 0])[::-1].cumsum()[::-1] for each in (weights * y, weights)
    )
    return levels, (1 + beta**2) * hits / (beta**2 * hits[0] + taken)


def smoothed_f(parameters, X, y, weights, beta, l2):
    """Jansche's objective. The last parameter is the intercept."""
    soft = expit(X @ parameters[:-1] + parameters[-1])
    f = (1 + beta**2) * np.sum(weights * y * soft) / np.sum(weights * (beta**2 * y + soft))
    return f - l2 / 2 * np.sum(parameters[:-1] ** 2)
