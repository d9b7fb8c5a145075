"""Greedy choice, swaps and the bound, on any objective."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.progress import Advance, silent, slices
from nbopt._impl.curvature import swap_kernels as swaps
from nbopt._impl.curvature.greedy_kernels import Queue, new_queue, pick_lazily
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.limits_kernels import Room
from nbopt._impl.submodular.point import Point, require_finite_gains
from nbopt._impl.submodular.point_kernels import BAD_ITEM
from nbopt._impl.submodular.protocol import has_method
from nbopt._types import Floats, Indices

_ENDLESS = 2**62
# Pricing a candidate against every chosen item costs more than halving beyond this many.
_MOST_OVERLAPS = 1024


class Choice(NamedTuple):
    """Items in the order in which greedy takes them, and what each adds."""

    items: Indices
    gains: Floats
    converged: bool = True

    @property
    def value(self) -> float:
        return float(self.gains.sum())


def extend(
    point: Point,
    room: Room,
    candidates: Indices,
    *,
    by_cost: bool = False,
    least: float = -np.inf,
    advance: Advance = silent,
) -> Queue:
    """Move `point` on by lazy greedy, while there is room and some candidate gains more than `least`."""
    prices = np.ones(len(point.x))
    if by_cost:
        prices = np.maximum(room.costs / (room.costs.max() or 1.0), 1e-100)
    queue, n_picks = new_queue(candidates.copy(), prices), 0
    for start, stop in slices(_ENDLESS, first=256):
        done = pick_lazily(
            point.objective, point.state, point.x, room, queue, least, stop - start, point.tally
        )
        require_finite_gains(point.tally)
        advance(int(queue.record[0]["n_picks"]) - n_picks)
        n_picks = int(queue.record[0]["n_picks"])
        if done:
            break
    return queue._replace(picks=queue.picks[:n_picks])


def ordered(objective: Any, limits: Limits, items: Indices) -> Choice:
    """Take these items anew, the largest gain first."""
    room = Room(limits.costs, limits.groups, np.full_like(limits.places, len(items)), np.array([np.inf]))
    queue = extend(Point(objective), room, np.sort(items))
    return Choice(queue.picks, queue.gains[queue.picks])


def gain_bounds(point: Point, limits: Limits, chosen: Indices, items: Indices) -> Floats:
    """At least what each of the `items` would gain at `point`, which holds the `chosen`.

    Under strict limits it is the gain beside as many of the chosen as the item fits with. By submodularity
    that is no less.
    """
    if not limits.strict:
        return point.gains(items)
    lengths = limits.longest_prefixes(chosen, items)
    chosen = chosen[: lengths.max(initial=0)]
    order = np.argsort(np.r_[lengths, np.arange(len(chosen))], kind="stable")
    gains = np.empty(len(order))
    gains[order] = Point(point.objective).walk(np.r_[items, chosen][order], 1, order >= len(items))
    return gains[: len(items)]


class Greedy:
    """A greedy run from the initial items."""

    def __init__(
        self, objective: Any, limits: Limits, *, by_cost: bool = False, advance: Advance = silent
    ) -> None:
        self.limits, self.point = limits, Point(objective)
        self.base = float(self.point.move(limits.initial).sum())
        room = limits.room(limits.initial)
        self.queue = queue = extend(
            self.point, room, limits.candidates(), by_cost=by_cost, least=limits.least, advance=advance
        )
        self.choice, self.order = (
            Choice(queue.picks, queue.gains[queue.picks]),
            np.r_[limits.initial, queue.picks],
        )
        if by_cost or len(limits.initial):
            self.choice = ordered(objective, limits, self.order)

    def first_bound(self) -> float:
        """No set is worth more than its items one by one. This needs no monotonicity."""
        return self.base + self.limits.most(self.queue.first_gains)[0]

    def last_bound(self) -> float:
        """The optimum adds to the chosen set no more than its items would one by one."""
        queue, size = self.queue, 2 * len(self.queue.picks) + 16
        gains = np.where(self.point.x, 0.0, queue.gains)
        stale = queue.ages < len(queue.picks)
        while True:
            most, deciding = self.limits.most(gains)
            if not stale[deciding].any():
                return self.choice.value + most
            suspects = np.flatnonzero(stale & (gains > 0))
            if len(suspects) > size:
                largest = suspects[np.argpartition(-gains[suspects], size)[:size]]
                suspects = np.union1d(largest, deciding[stale[deciding]])
            gains[suspects], stale[suspects], size = (
                gain_bounds(self.point, self.limits, self.order, suspects),
                False,
                2 * size,
            )


def improved(
    objective: Any, limits: Limits, start: Indices, tol: float, max_iter: int, advance: Advance
) -> Choice:
    """Swap until no swap gains `tol` of the median gain. Money that a swap frees is spent."""
    point, candidates = Point(objective), limits.candidates()
    sizes = np.abs(point.move(start))
    least = max(tol * np.median(sizes), 1e-14 * sizes.sum()) if len(start) else 0.0
    for n_sweeps in count(1):
        inside, room = point.x[candidates] > 0, limits.room(np.flatnonzero(point.x))
        n_changes = _sweep(point, room, candidates[inside], candidates[~inside], least)
        if point.tally[BAD_ITEM]:  # removals have let the state drift to where the objective is not defined
            return ordered(objective, limits, np.flatnonzero(point.x))
        if n_changes and limits.has_budget:
            fits = (room.places[room.groups] > 0) & (room.costs <= room.money[0]) & (point.x == 0)
            extend(point, room, candidates[fits[candidates]], by_cost=True, least=least)
        advance(n_changes)
        if not n_changes or n_sweeps == max_iter:
            break
    return ordered(objective, limits, np.flatnonzero(point.x))._replace(converged=not n_changes)


def _sweep(point: Point, room: Room, chosen: Indices, others: Indices, least: float) -> int:
    """Try each of the `others` in place of each of the `chosen`. Return the number of swaps."""
    if not (len(chosen) and len(others)):
        return 0
    losses, record = -point.gains(chosen, 0), np.zeros(1, swaps.RECORD)
    if has_method(point.objective, "overlaps") and len(chosen) <= _MOST_OVERLAPS:
        kernel = swaps.by_overlaps
        sweep = swaps.Sweep(chosen, losses, others, least, np.zeros(len(point.x)), record)
    else:
        # The first blocks are quarters or less, since hardly any candidate is ruled out by larger ones.
        record["level"] = level = max(len(chosen).bit_length() - 3, 0)
        order, counts = np.argsort(losses, kind="stable"), np.full(level + 2, len(others))
        kernel = swaps.by_halving
        sweep = swaps.Sweep(chosen[order], losses[order], others, least, counts, record)
    for start, stop in slices(_ENDLESS, first=64):
        if kernel(point.objective, point.state, point.x, room, sweep, stop - start, point.tally):
            break
    return int(record[0]["n_swaps"])
