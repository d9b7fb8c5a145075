"""Costs of one example's counts, and the weights that they give to its labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

# These numbers are stored in model files. Counting the errors gives every label a weight of 1.
HAMMING, RANK, F1, ACCURACY, ERRORS = range(5)


@jit.methods
class Cost(NamedTuple):
    """The built-in costs, in one class so that they share compiled code."""

    kind: int

    def cost(self, tp: int, fp: int, fn: int, tn: int) -> float:
        if self.kind == F1:
            return (fp + fn) / max(2 * tp + fp + fn, 1)
        if self.kind == ACCURACY:
            return (fp + fn) / max(tp + fp + fn, 1)
        if self.kind == RANK:
            return (fn * fp + (tp * fp + fn * tn) / 2) / max((tp + fn) * (fp + tn), 1)
        return (fp + fn) / (tp + fp + fn + tn if self.kind == HAMMING else 1)


@jit.helper
def weigh(cost: Any, scores: Floats, truth: Array, order: Indices, target: Floats) -> bool:
    """Correct the prediction label by label, and weight each by what getting it wrong would cost then.

    `target` gets the roots of the weights, with the truth's signs. Returns whether they are finite.
    """
    tp = n_true = n_predicted = 0
    for k in range(len(truth)):
        tp += truth[k] & (scores[k] > 0)
        n_true += truth[k]
        n_predicted += scores[k] > 0
    fp, fn = n_predicted - tp, n_true - tp
    tn = len(truth) - tp - fp - fn
    # Until the next correction, all true labels have one weight and all false ones another.
    now, if_true, if_false, total = float(cost.cost(tp, fp, fn, tn)), -1.0, -1.0, 0.0
    for k in order:
        if truth[k] != (scores[k] > 0):
            if truth[k]:
                tp, fn = tp + 1, fn - 1
            else:
                fp, tn = fp - 1, tn + 1
            before, now = now, float(cost.cost(tp, fp, fn, tn))
            root = math.sqrt(abs(before - now))
            if_true, if_false = (root, -1.0) if truth[k] else (-1.0, root)
        elif truth[k] and if_true < 0:
            if_true = math.sqrt(abs(cost.cost(tp - 1, fp, fn + 1, tn) - now))
        elif not truth[k] and if_false < 0:
            if_false = math.sqrt(abs(cost.cost(tp, fp + 1, fn, tn - 1) - now))
        target[k] = if_true if truth[k] else -if_false
        total += target[k]
    return abs(total) < 1e100


@jit.generic
def first_bad_counts(cost: Any, n_true: int, n_false: int) -> tuple[int, int]:
    """The first tp and fp at which a cost is not finite, or -1 twice."""
    for tp in range(n_true + 1):
        n_bad = 0
        for fp in range(n_false + 1):
            n_bad += not abs(cost.cost(tp, fp, n_true - tp, n_false - fp)) < 1e150
        for fp in range(n_false + 1 if n_bad else 0):
            if not abs(cost.cost(tp, fp, n_true - tp, n_false - fp)) < 1e150:
                return tp, fp
    return -1, -1


@jit.generic
def costs_of(cost: Any, counts: Indices) -> Floats:
    """The cost of each column of tp, fp, fn and tn."""
    costs = np.empty(counts.shape[1])
    for i in range(len(costs)):
        costs[i] = cost.cost(counts[0, i], counts[1, i], counts[2, i], counts[3, i])
    return costs
