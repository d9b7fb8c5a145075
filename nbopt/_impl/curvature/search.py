"""Greedy choice, swaps and the bound, on any objective."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.curvature import swap_kernels as swaps
from nbopt._impl.curvature.greedy_kernels import LazyHeap, lazy_greedy_steps, new_heap
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.limits_kernels import Remaining
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._impl.submodular.point_kernels import NON_FINITE_ITEM
from nbopt._impl.submodular.protocol import has_method
from nbopt._types import Floats, Indices

_UNLIMITED = 2**62
# With more chosen items than this, comparing a candidate with each of them costs more than `by_halving`.
_MAX_OVERLAP_ITEMS = 1024


class Subset(NamedTuple):
    """Items in the order in which greedy takes them, and what each adds."""

    items: Indices
    gains: Floats
    converged: bool = True
    n_iter: int = 0

    @property
    def value(self) -> float:
        return float(self.gains.sum())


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


def in_greedy_order(objective: Any, limits: Limits, items: Indices) -> Subset:
    """Order these items as greedy would choose them from a fresh state."""
    remaining = Remaining(
        limits.costs, limits.groups, np.full_like(limits.quota, len(items)), np.array([np.inf])
    )
    heap = extend(Point(objective), remaining, np.sort(items))
    return Subset(heap.picks, heap.gains[heap.picks])


def gain_bounds(point: Point, limits: Limits, chosen: Indices, items: Indices) -> Floats:
    """Upper bounds on what each of the `items` would gain at `point`, which holds the `chosen`.

    Under strict limits it is the item's gain beside the longest prefix of `chosen` that it fits with. By
    submodularity that is at least its gain beside them all.
    """
    if not limits.strict:
        return point.gains(items)
    lengths = limits.longest_prefixes(chosen, items)
    chosen = chosen[: lengths.max(initial=0)]
    order = np.argsort(np.r_[lengths, np.arange(len(chosen))], kind="stable")
    gains = np.empty(len(order))
    gains[order] = Point(point.objective).evaluate_steps(np.r_[items, chosen][order], 1, order >= len(items))
    return gains[: len(items)]


class GreedyRun:
    """A greedy run from the initial items."""

    def __init__(
        self, objective: Any, limits: Limits, *, by_cost: bool = False, advance: Advance = silent
    ) -> None:
        self.limits, self.point = limits, Point(objective)
        self.base = float(self.point.move(limits.initial).sum())
        remaining = limits.remaining(limits.initial)
        self.heap = heap = extend(
            self.point,
            remaining,
            limits.candidates(),
            by_cost=by_cost,
            min_gain=limits.min_gain,
            advance=advance,
        )
        self.subset = Subset(heap.picks, heap.gains[heap.picks])
        self.order = np.r_[limits.initial, heap.picks]
        if by_cost or len(limits.initial):
            self.subset = in_greedy_order(objective, limits, self.order)

    def singleton_bound(self) -> float:
        """Bound the optimum by the best sum of singleton gains. This needs no monotonicity."""
        return self.base + self.limits.max_total_gain(self.heap.first_gains)[0]

    def marginal_bound(self) -> float:
        """Bound the optimum by ``f(S) + max(sum(f(e | S) for e in B))`` over the feasible sets B.

        Stale gains are upper bounds, so only those that could attain the maximum are evaluated again.
        """
        heap, size = self.heap, 2 * len(self.heap.picks) + 16
        gains = np.where(self.point.x, 0.0, heap.gains)
        stale = heap.timestamps < len(heap.picks)
        while True:
            total_gain, attaining = self.limits.max_total_gain(gains)
            if not stale[attaining].any():
                return self.subset.value + total_gain
            to_refresh = np.flatnonzero(stale & (gains > 0))
            if len(to_refresh) > size:
                largest = to_refresh[np.argpartition(-gains[to_refresh], size)[:size]]
                to_refresh = np.union1d(largest, attaining[stale[attaining]])
            gains[to_refresh] = gain_bounds(self.point, self.limits, self.order, to_refresh)
            stale[to_refresh] = False
            size = 2 * size


def local_search(
    objective: Any, limits: Limits, start: Indices, tol: float, max_iter: int, advance: Advance
) -> Subset:
    """Swap until no swap gains `tol` times the median gain. Greedy spends any budget that swaps free."""
    point, candidates = Point(objective), limits.candidates()
    sizes = np.abs(point.move(start))
    min_gain = max(tol * np.median(sizes), 1e-14 * sizes.sum()) if len(start) else 0.0
    for n_sweeps in count(1):
        inside, remaining = point.x[candidates] > 0, limits.remaining(np.flatnonzero(point.x))
        n_changes = _sweep(point, remaining, candidates[inside], candidates[~inside], min_gain)
        # Rounding in removals has left a state at which the objective is not finite, so stop here.
        if point.counters[NON_FINITE_ITEM]:
            return in_greedy_order(objective, limits, np.flatnonzero(point.x))._replace(n_iter=n_sweeps)
        if n_changes and limits.has_budget:
            fits = (
                (remaining.quota[remaining.groups] > 0)
                & (remaining.costs <= remaining.budget[0])
                & (point.x == 0)
            )
            extend(point, remaining, candidates[fits[candidates]], by_cost=True, min_gain=min_gain)
        advance(n_changes)
        if not n_changes or n_sweeps == max_iter:
            break
    subset = in_greedy_order(objective, limits, np.flatnonzero(point.x))
    return subset._replace(converged=not n_changes, n_iter=n_sweeps)


def _sweep(point: Point, remaining: Remaining, chosen: Indices, others: Indices, min_gain: float) -> int:
    """Try each of the `others` in place of each of the `chosen`. Return the number of swaps."""
    if not (len(chosen) and len(others)):
        return 0
    losses, record = -point.gains(chosen, 0), np.zeros(1, swaps.RECORD)
    if has_method(point.objective, "overlaps") and len(chosen) <= _MAX_OVERLAP_ITEMS:
        kernel = swaps.by_overlaps
        sweep = swaps.Sweep(chosen, losses, others, min_gain, np.zeros(len(point.x)), record)
    else:
        # Start with blocks of at most a quarter of the items, since larger ones rule out hardly any
        # candidate.
        record["level"] = level = max(len(chosen).bit_length() - 3, 0)
        order, counts = np.argsort(losses, kind="stable"), np.full(level + 2, len(others))
        kernel = swaps.by_halving
        sweep = swaps.Sweep(chosen[order], losses[order], others, min_gain, counts, record)
    for start, stop in slices(_UNLIMITED, first=64):
        if kernel(point.objective, point.state, point.x, remaining, sweep, stop - start, point.counters):
            break
    return int(record[0]["n_swaps"])
