"""Local search by swaps, on any objective."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.progress import Advance, slices
from nbopt._impl.curvature import swap_kernels as swaps
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.search import Subset, gain_bounds, in_greedy_order
from nbopt._impl.submodular.greedy import extend
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.objectives.log_determinant import LogDeterminant
from nbopt._impl.submodular.objectives.mixture import terms_of
from nbopt._impl.submodular.point import Point, value_at
from nbopt._impl.submodular.point_kernels import N_GAINS, NON_FINITE_ITEM
from nbopt._impl.submodular.protocol import has_method
from nbopt._types import Floats, Indices

_UNLIMITED = 2**62
# With more chosen items than this, comparing a candidate with each of them costs more than `by_halving`.
_MAX_OVERLAP_ITEMS = 1024
# A search is large if a sweep could take more gains than this. It ends at a sweep that adds less than this
# share of the value.
_CHEAP_GAINS, _LARGE_TOLERANCE = 100_000, 1e-3
# If its sweeps would take more gains than this for each candidate, each tries the best few of a shortlist.
_MAX_GAINS_EACH, _N_TRIED, _N_SHORTLISTED = 32, 32, 512
# A log-determinant's moves grow with the chosen items, so a brief sweep lets only this many leave.
_N_LEAVING = 128


class SwapSettings(NamedTuple):
    ceilings: Floats  # no item can gain more than its entry
    tol: float
    max_iter: int
    is_thorough: bool  # whether a large search goes on to a local optimum too


def local_search(
    objective: Any, limits: Limits, start: Indices, settings: SwapSettings, advance: Advance
) -> Subset:
    """Swap until no swap gains `tol` times the median gain. Greedy spends any budget that swaps free."""
    point, candidates = Point(objective), limits.candidates()
    sizes = np.abs(point.move(start))
    min_gain = max(settings.tol * np.median(sizes), 1e-14 * sizes.sum()) if len(start) else 0.0
    has_overlaps = has_method(objective, "overlaps") and len(start) <= _MAX_OVERLAP_ITEMS
    has_costly_moves = len(start) > _N_LEAVING and any(
        isinstance(term, LogDeterminant) for term, _ in terms_of(objective)
    )
    is_large = len(start) * len(candidates) > _CHEAP_GAINS and (has_costly_moves or not has_overlaps)
    is_brief = is_large and not settings.is_thorough

    def sweep(others: Indices) -> int:
        remaining, chosen = limits.remaining(np.flatnonzero(point.x)), candidates[point.x[candidates] > 0]
        if is_brief and has_costly_moves and not has_overlaps:
            chosen = chosen[np.argsort(-point.gains(chosen, 0))[:_N_LEAVING]]
        n_swaps = _sweep(point, remaining, chosen, others[point.x[others] == 0], settings.ceilings, min_gain)
        if n_swaps and limits.has_budget and not point.counters[NON_FINITE_ITEM]:
            fits = (remaining.quota[remaining.groups] > 0) & (remaining.costs <= remaining.budget[0])
            unchosen = candidates[(fits & (point.x == 0))[candidates]]
            extend(point, remaining, unchosen, by_cost=True, min_gain=min_gain)
        advance(n_swaps)
        return n_swaps

    shortlist, value = None, sizes.sum()
    if is_brief and not has_overlaps:
        # Halving rules out few candidates where all the chosen items overlap with all, as a sample shows.
        sample, before = (
            candidates[:: -(-len(candidates) // _N_TRIED)],
            point.counters[N_GAINS] + 2 * len(start),
        )
        sweep(sample)
        gains_each = (point.counters[N_GAINS] - before) / len(sample)
        if gains_each > max(_MAX_GAINS_EACH, _CHEAP_GAINS / len(candidates)):
            shortlist = _most_promising(point, limits, candidates, _N_SHORTLISTED)
    for n_sweeps in count(1):
        converged = not sweep(
            candidates if shortlist is None else _most_promising(point, limits, shortlist, _N_TRIED)
        )
        # Rounding in removals can leave a state at which the objective is not finite.
        if item := int(point.counters[NON_FINITE_ITEM]):
            subset = in_greedy_order(objective, limits, np.flatnonzero(point.x))
            return subset._replace(converged=False, n_iter=n_sweeps, non_finite_item=item - 1)
        if is_brief:
            previous, value = value, value_at(objective, point.x)
            converged = converged or value - previous <= _LARGE_TOLERANCE * abs(value)
        if converged or n_sweeps == settings.max_iter:
            break
    subset = in_greedy_order(objective, limits, np.flatnonzero(point.x))
    return subset._replace(converged=bool(converged), n_iter=n_sweeps)


def _most_promising(point: Point, limits: Limits, items: Indices, n_kept: int) -> Indices:
    """The unchosen items with the largest gains, which under a budget are for each unit of cost."""
    if point.counters[NON_FINITE_ITEM]:
        return items[:0]
    items = items[point.x[items] == 0]
    gains = gain_bounds(point, limits, np.flatnonzero(point.x), items)
    return items[
        np.argsort(-gains / np.maximum(limits.costs[items] / (limits.costs.max() or 1), 1e-100))[:n_kept]
    ]


def _sweep(
    point: Point, remaining: Remaining, chosen: Indices, others: Indices, ceilings: Floats, min_gain: float
) -> int:
    """Try each of the `others` in place of each of the `chosen`. Return the number of swaps."""
    if not (len(chosen) and len(others)):
        return 0
    losses, record = -point.gains(chosen, 0), np.zeros(1, swaps.RECORD)
    if not len(others := others[ceilings[others] > losses.min() + min_gain]):
        return 0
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
