"""The set with the largest expected F under any distribution, which weighted label sets describe.

Among sets of k labels, the expected F is a sum of one worth per label, so the best are the k worthiest.
Sizes are tried in the order of an upper bound that each trial tightens, so that most are never tried.
"""

from typing import NamedTuple

import numpy as np

from nbopt._compiler.intrinsics import stay_rolled
from nbopt._compiler.jit import jit
from nbopt._impl.fmeasure.decisions_kernels import TIE, Goal, mark_largest
from nbopt._impl.fmeasure.quadrature_kernels import blocked_sum
from nbopt._impl.fmeasure.thresholds_kernels import compensated_add
from nbopt._numeric.selection import upper_tail
from nbopt._numeric.vectors import block_range, fill
from nbopt._types import Array, Floats, Indices


class Samples(NamedTuple):
    """Label sets as a CSR pattern, and a CSR row of weights over those sets for each decision."""

    labels: Indices
    set_starts: Indices
    weights: Floats
    sets: Indices
    starts: Indices


@jit
def decode_samples(block: int, n_blocks: int, samples: Samples, goal: Goal, labels: Array, f: Floats) -> None:
    """Make a block's decisions. `labels` starts false."""
    n_labels = labels.shape[1]
    # For labels and for sizes of sets: those that occur, and the place of each in that list, plus one.
    seen, places = np.empty((2, n_labels + 1), np.int64), np.zeros((2, n_labels + 1), np.int64)
    first, last = block_range(block, n_blocks, len(f))
    for g in range(first, last):
        shares = _count(samples, g, goal.min_labels, seen, places)
        n_sizes, n_seen = shares.shape[0], shares.shape[1] - 1
        size, best = 0, -1.0
        if goal.min_labels == 0:
            best = goal.zero_division * shares[places[1, 0] - 1, n_seen] if places[1, 0] else 0.0
        size, best, worths, edge = _search(shares, seen[1, :n_sizes], goal, best)
        chosen = np.empty(n_seen, np.bool_)
        mark_largest(worths, edge, size, chosen)
        for i in range(n_seen):
            labels[g, seen[0, i]], places[0, seen[0, i]] = chosen[i], 0
        for s in range(n_sizes):
            stay_rolled()
            places[1, seen[1, s]] = 0
        f[g] = min(best, 1.0)


@jit.helper
def _count(samples: Samples, g: int, min_labels: int, seen: Indices, places: Indices) -> Floats:
    """The chance of each size together with each label, and in a last column of the size alone."""
    n_seen = n_sizes = 0
    heaviest = 0.0
    for entry in range(samples.starts[g], samples.starts[g + 1]):
        start, stop = samples.set_starts[samples.sets[entry]], samples.set_starts[samples.sets[entry] + 1]
        heaviest = max(heaviest, samples.weights[entry])
        n_sizes = _enlist(stop - start, n_sizes, seen, places, 1)
        for at in range(start, stop):
            n_seen = _enlist(samples.labels[at], n_seen, seen, places, 0)
    label = 0
    while n_seen < min_labels:
        n_seen, label = _enlist(label, n_seen, seen, places, 0), label + 1
    shares, errors = np.zeros((n_sizes, n_seen + 1)), np.zeros((n_sizes, n_seen + 1))
    for entry in range(samples.starts[g], samples.starts[g + 1]):
        start, stop = samples.set_starts[samples.sets[entry]], samples.set_starts[samples.sets[entry] + 1]
        s, weight = places[1, stop - start] - 1, samples.weights[entry] / heaviest
        for at in range(start, stop + 1):
            i = places[0, samples.labels[at]] - 1 if at < stop else n_seen
            shares[s, i], errors[s, i] = compensated_add(shares[s, i], errors[s, i], weight)
    total = 0.0
    for s in range(n_sizes):
        stay_rolled()
        total += shares[s, n_seen]
    for s in range(n_sizes):
        stay_rolled()
        for i in range(n_seen + 1):
            shares[s, i] /= total
    return shares


@jit.inline
def _enlist(item: int, count: int, seen: Indices, places: Indices, kind: int) -> int:
    if places[kind, item]:
        return count
    seen[kind, count], places[kind, item] = item, count + 1
    return count + 1


@jit.helper
def _search(shares: Floats, sizes: Indices, goal: Goal, best: float) -> tuple[int, float, Floats, float]:
    """Beat the empty set's `best`. Returns the size, its F, the labels' worths and the least one taken."""
    b, n_seen = goal.beta**2, shares.shape[1] - 1
    least, most = max(goal.min_labels, 1), min(goal.max_labels, n_seen)
    bounds, worths, kept, excess = np.zeros(most + 1), np.zeros(n_seen), np.zeros(n_seen), np.zeros(n_seen)
    narrow, wide = np.inf, 0.0
    for s in range(len(sizes)):
        if sizes[s]:
            narrow, wide = min(narrow, b * sizes[s]), max(wide, b * sizes[s])
            for k in range(1, most + 1):  # no set scores more than one of the right size inside it would
                bounds[k] += shares[s, n_seen] * (1 + b) * min(sizes[s], k) / (b * sizes[s] + k)
    narrow, size, edge = min(narrow, wide), 0, np.inf
    while least <= most:
        k = least
        for other in range(least + 1, most + 1):
            k = other if bounds[other] > bounds[k] else k
        if bounds[k] < 0 or bounds[k] < best * (1 - 1e-12):
            break
        fill(worths, 0.0)
        for s in range(len(sizes)):
            scale = (1 + b) / (b * sizes[s] + k)
            for i in range(n_seen):
                worths[i] += scale * shares[s, i]
        level = upper_tail(worths, None, k - 0.5)[0]
        for i in range(n_seen):
            excess[i] = max(worths[i] - level, 0.0)
        above = blocked_sum(excess)
        f = above + k * level
        # The sum of the top worths is concave in their number, and a worth changes with k by a known most.
        for other in range(least, most + 1):
            offset = narrow if other < k else wide
            bounds[other] = min(bounds[other], (above + other * level) * ((offset + k) / (offset + other)))
        bounds[k] = -1.0
        if f > best * TIE or (f * TIE >= best and k < size):
            size, best, edge, kept, worths = k, f, level, worths, kept
    return size, best, kept, edge
