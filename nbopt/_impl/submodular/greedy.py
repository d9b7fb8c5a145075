"""Lazy greedy from Python, in slices."""

import numpy as np

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.submodular.greedy_kernels import LazyHeap, lazy_greedy_steps, new_heap
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._types import Indices

_UNLIMITED = 2**62


def extend(
    point: Point,
    remaining: Remaining,
    candidates: Indices,
    *,
    by_cost: bool = False,
    min_gain: float = -np.inf,
    advance: Advance = silent,
) -> LazyHeap:
    """Add candidates to `point` by lazy greedy, while one fits and gains more than `min_gain`."""
    denominators = np.ones(len(point.x))
    if by_cost:
        denominators = np.maximum(remaining.costs / (remaining.costs.max() or 1.0), 1e-100)
    heap, n_picks = new_heap(candidates.copy(), denominators), 0
    for start, stop in slices(_UNLIMITED, first=256):
        done = lazy_greedy_steps(
            point.objective, point.state, point.x, remaining, heap, min_gain, stop - start, point.counters
        )
        require_finite_gains(point.counters)
        advance(int(heap.record[0]["n_picks"]) - n_picks)
        n_picks = int(heap.record[0]["n_picks"])
        if done:
            break
    return heap._replace(picks=heap.picks[:n_picks])
