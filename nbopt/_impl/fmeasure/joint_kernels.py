"""The general F-measure maximizer (GFM) of Dembczynski, Waegeman, Cheng and Hullermeier (NIPS 2011).

With b = beta^2, a prediction of k labels has the expected F ``sum_i delta[i, k]`` over its labels, where
``delta[i, k] = (1 + b) sum_s P(y_i = 1, |y| = s) / (b s + k)``. So the best set of each size has the k
largest entries of that column. nbopt adds branch and bound over k: sizes are tried in the order of an upper
bound that each trial tightens, and most are never tried.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._impl.fmeasure.decisions_kernels import TIE_FACTOR, DecodeSettings, mark_top_k
from nbopt._impl.fmeasure.quadrature_kernels import blocked_sum
from nbopt._impl.fmeasure.thresholds_kernels import compensated_add
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import block_range, fill
from nbopt._types import Array, Floats, Indices


class WeightedLabelSets(NamedTuple):
    """Label sets as a CSR pattern, and a CSR row of weights over those sets for each decision."""

    labels: Indices
    set_starts: Indices
    weights: Floats
    sets: Indices
    starts: Indices


@jit
def decode_samples(
    block: int, n_blocks: int, samples: WeightedLabelSets, settings: DecodeSettings, labels: Array, f: Floats
) -> None:
    """Run GFM for each decision of a block. `labels` must be all false at the start."""
    n_labels = labels.shape[1]
    # Row 0 is for labels and row 1 for set sizes. `seen` lists those that occur, and `positions` is the index
    # of each in that list plus 1, or 0 if it is absent.
    seen, positions = np.empty((2, n_labels + 1), np.int64), np.zeros((2, n_labels + 1), np.int64)
    first, last = block_range(block, n_blocks, len(f))
    for g in range(first, last):
        joint = _joint_probabilities(samples, g, settings.min_labels, seen, positions)
        n_sizes, n_seen = joint.shape[0], joint.shape[1] - 1
        size, best = 0, -1.0
        if settings.min_labels == 0:
            best = settings.zero_division * joint[positions[1, 0] - 1, n_seen] if positions[1, 0] else 0.0
        size, best, delta, threshold = _best_size(joint, seen[1, :n_sizes], settings, best)
        selected = np.empty(n_seen, np.bool_)
        mark_top_k(delta, threshold, size, selected)
        for i in range(n_seen):
            labels[g, seen[0, i]], positions[0, seen[0, i]] = selected[i], 0
        for s in range(n_sizes):
            stay_rolled()
            positions[1, seen[1, s]] = 0
        f[g] = min(best, 1.0)


@jit.helper
def _joint_probabilities(
    samples: WeightedLabelSets, g: int, min_labels: int, seen: Indices, positions: Indices
) -> Floats:
    """Return ``P(|y| = s, y_i = 1)`` for the sizes and labels that occur, then a column ``P(|y| = s)``."""
    n_seen = n_sizes = 0
    max_weight = 0.0
    for entry in range(samples.starts[g], samples.starts[g + 1]):
        start, stop = samples.set_starts[samples.sets[entry]], samples.set_starts[samples.sets[entry] + 1]
        max_weight = max(max_weight, samples.weights[entry])
        n_sizes = _register(stop - start, n_sizes, seen, positions, 1)
        for at in range(start, stop):
            n_seen = _register(samples.labels[at], n_seen, seen, positions, 0)
    label = 0
    while n_seen < min_labels:
        n_seen, label = _register(label, n_seen, seen, positions, 0), label + 1
    joint, errors = np.zeros((n_sizes, n_seen + 1)), np.zeros((n_sizes, n_seen + 1))
    for entry in range(samples.starts[g], samples.starts[g + 1]):
        start, stop = samples.set_starts[samples.sets[entry]], samples.set_starts[samples.sets[entry] + 1]
        s, weight = positions[1, stop - start] - 1, samples.weights[entry] / max_weight
        for at in range(start, stop + 1):
            i = positions[0, samples.labels[at]] - 1 if at < stop else n_seen
            joint[s, i], errors[s, i] = compensated_add(joint[s, i], errors[s, i], weight)
    total = 0.0
    for s in range(n_sizes):
        stay_rolled()
        total += joint[s, n_seen]
    for s in range(n_sizes):
        stay_rolled()
        for i in range(n_seen + 1):
            joint[s, i] /= total
    return joint


@jit.inline
def _register(item: int, count: int, seen: Indices, positions: Indices, kind: int) -> int:
    if positions[kind, item]:
        return count
    seen[kind, count], positions[kind, item] = item, count + 1
    return count + 1


@jit.helper
def _best_size(
    joint: Floats, sizes: Indices, settings: DecodeSettings, best: float
) -> tuple[int, float, Floats, float]:
    """Find the k whose k largest `delta` have the greatest sum, if that exceeds the empty set's `best`.

    Return k, its expected F, its column of `delta`, and the smallest entry that is selected.
    """
    b, n_seen = settings.beta**2, joint.shape[1] - 1
    min_size, max_size = max(settings.min_labels, 1), min(settings.max_labels, n_seen)
    upper_bounds, delta, best_delta, excess = (
        np.zeros(max_size + 1),
        np.zeros(n_seen),
        np.zeros(n_seen),
        np.zeros(n_seen),
    )
    min_offset, max_offset = np.inf, 0.0
    for s in range(len(sizes)):
        if sizes[s]:
            min_offset, max_offset = min(min_offset, b * sizes[s]), max(max_offset, b * sizes[s])
            for k in range(1, max_size + 1):  # a true set of size s allows at most min(s, k) true positives
                upper_bounds[k] += joint[s, n_seen] * (1 + b) * min(sizes[s], k) / (b * sizes[s] + k)
    min_offset, size, threshold = min(min_offset, max_offset), 0, np.inf
    while min_size <= max_size:
        k = min_size
        for other in range(min_size + 1, max_size + 1):
            k = other if upper_bounds[other] > upper_bounds[k] else k
        if upper_bounds[k] < 0 or upper_bounds[k] < best * (1 - 1e-12):
            break
        fill(delta, 0.0)
        for s in range(len(sizes)):
            scale = (1 + b) / (b * sizes[s] + k)
            for i in range(n_seen):
                delta[i] += scale * joint[s, i]
        kth_largest = upper_tail(delta, None, k - 0.5)[0]
        for i in range(n_seen):
            excess[i] = max(delta[i] - kth_largest, 0.0)
        total_excess = blocked_sum(excess)
        f = total_excess + k * kth_largest
        # Tighten the other bounds: the sum of the j largest entries is at most total_excess + j *
        # kth_largest, and from k to j an entry of delta grows by at most (offset + k) / (offset + j).
        for other in range(min_size, max_size + 1):
            offset = min_offset if other < k else max_offset
            upper_bounds[other] = min(
                upper_bounds[other], (total_excess + other * kth_largest) * ((offset + k) / (offset + other))
            )
        upper_bounds[k] = -1.0
        if f > best * TIE_FACTOR or (f * TIE_FACTOR >= best and k < size):
            size, best, threshold, best_delta, delta = k, f, kth_largest, delta, best_delta
    return size, best, best_delta, threshold
