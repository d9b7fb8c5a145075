"""Greedy choice and the bound, on any objective."""

import math
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.stochastic_kernels import stochastic_greedy_steps
from nbopt._impl.submodular.greedy import extend
from nbopt._impl.submodular.greedy_kernels import new_heap
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._numeric.random_streams import new_stream
from nbopt._numeric.selection import largest
from nbopt._types import Floats, Indices


class Subset(NamedTuple):
    """Items in the order in which greedy takes them, and what each adds."""

    items: Indices
    gains: Floats
    converged: bool = True
    n_iter: int = 0
    non_finite_item: int | None = None  # the one whose gain stopped the swaps

    @property
    def value(self) -> float:
        return float(self.gains.sum())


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
                to_refresh = np.union1d(
                    to_refresh[largest(gains[to_refresh], size)], attaining[stale[attaining]]
                )
            gains[to_refresh] = gain_bounds(self.point, self.limits, self.order, to_refresh)
            stale[to_refresh] = False
            size = 2 * size


class StochasticRun(GreedyRun):
    """A run of stochastic greedy from the initial items, under a count."""

    def __init__(self, objective: Any, limits: Limits, eps: float, seed: int, advance: Advance) -> None:
        self.limits, self.point = limits, Point(objective)
        point, candidates, stream = self.point, limits.candidates(), new_stream(seed, 0)
        self.base = float(point.move(limits.initial).sum())
        n_picks = min(int(limits.remaining(limits.initial).quota[-1]), len(candidates))
        sample_size = math.ceil(len(candidates) / max(n_picks, 1) * -math.log(eps))
        heap = new_heap(candidates.copy(), np.ones(len(point.x)))
        heap.gains[candidates] = np.inf
        for start, stop in slices(n_picks):
            stochastic_greedy_steps(
                objective, point.state, point.x, heap, sample_size, stop - start, stream, point.counters
            )
            require_finite_gains(point.counters)
            advance(stop - start)
        self.heap = heap._replace(picks=heap.picks[:n_picks])
        self.order = np.r_[limits.initial, self.heap.picks]
        self.subset = in_greedy_order(objective, limits, self.order)
        unseen = np.flatnonzero(np.isinf(heap.gains))
        heap.gains[unseen], heap.timestamps[unseen] = gain_bounds(point, limits, self.order, unseen), n_picks

    def singleton_bound(self) -> float:
        point, candidates = Point(self.point.objective), self.limits.candidates()
        point.move(self.limits.initial)
        self.heap.first_gains[candidates] = point.gains(candidates)
        return super().singleton_bound()
