"""Costs of one example's counts, and the weights that they give to its labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._compiler.jit import jit
from nbopt._types import Array, Floats, Indices

# These numbers are stored in model files. Counting the errors gives every label a weight of 1.
HAMMING, RANK, F1, ACCURACY, ERROR_COUNT = range(5)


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
def weighted_targets(cost: Any, scores: Floats, truth: Array, label_order: Indices, target: Floats) -> bool:
    """Set ``target[k]`` to ``sqrt(delta_k)`` with the true label's sign. Return whether all are finite.

    This is the label weighting of Chu, Huang and Lin (2019). The prediction is corrected one label at a time,
    in `label_order`, and ``delta_k = |cost with k wrong - cost with k right|`` when it is k's turn.
    """
    tp = n_true = n_predicted = 0
    for k in range(len(truth)):
        tp += truth[k] & (scores[k] > 0)
        n_true += truth[k]
        n_predicted += scores[k] > 0
    fp, fn = n_predicted - tp, n_true - tp
    tn = len(truth) - tp - fp - fn
    # The counts change only at a correction. Until the next one, all positive labels share a weight, as do
    # all negative ones, so both are cached. -1 means that a weight is not yet computed.
    current, positive_root, negative_root, total = float(cost.cost(tp, fp, fn, tn)), -1.0, -1.0, 0.0
    for k in label_order:
        if truth[k] != (scores[k] > 0):
            if truth[k]:
                tp, fn = tp + 1, fn - 1
            else:
                fp, tn = fp - 1, tn + 1
            previous, current = current, float(cost.cost(tp, fp, fn, tn))
            root = math.sqrt(abs(previous - current))
            positive_root, negative_root = (root, -1.0) if truth[k] else (-1.0, root)
        elif truth[k] and positive_root < 0:
            positive_root = math.sqrt(abs(cost.cost(tp - 1, fp, fn + 1, tn) - current))
        elif not truth[k] and negative_root < 0:
            negative_root = math.sqrt(abs(cost.cost(tp, fp + 1, fn, tn - 1) - current))
        target[k] = positive_root if truth[k] else -negative_root
        total += target[k]
    return abs(total) < 1e100


@jit.generic
def first_non_finite_counts(cost: Any, n_true: int, n_false: int) -> tuple[int, int]:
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
def evaluate_costs(cost: Any, counts: Indices) -> Floats:
    """The cost of each column of tp, fp, fn and tn."""
    costs = np.empty(counts.shape[1])
    for i in range(len(costs)):
        costs[i] = cost.cost(counts[0, i], counts[1, i], counts[2, i], counts[3, i])
    return costs
