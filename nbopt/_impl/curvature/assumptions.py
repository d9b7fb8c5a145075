"""Whether an objective, and a split of it, are what the guarantees assume."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.errors import warn
from nbopt._impl.curvature.decomposition import Decomposition, extract, last_gains
from nbopt._impl.curvature.limits import Limits
from nbopt._impl.curvature.search import GreedyRun, gain_bounds
from nbopt._impl.submodular.objectives.facility_location import SparseFacilityLocation
from nbopt._impl.submodular.objectives.laminar import Laminar
from nbopt._impl.submodular.point import Point
from nbopt._impl.submodular.point_kernels import Difference
from nbopt._impl.submodular.protocol import SUBMODULAR, CheckedObjective
from nbopt._impl.submodular.trials import no_decrease_message, supports_decrease
from nbopt._impl.submodular.witnesses import spot_check
from nbopt._types import Indices

# A square root turns a rounding error of 1e-16 in a state into one of 1e-8.
_TOLERANCE = 1e-7
# Beyond this many items, a chain through all would cost a fair share of greedy's own time.
_MAX_CHAIN_ITEMS = 1024
# Within strict limits, the test of all pairs is skipped if it would take more gains than this.
_MAX_PAIR_GAINS = 2048
_MIN_SERVED = 0.9


class Properties(NamedTuple):
    submodular: bool
    monotone: bool


def infer_properties(checked: CheckedObjective, run: GreedyRun) -> Properties:
    """Decide from what is declared, from the gains that greedy saw, and from a spot check.

    An objective that declares only submodularity is monotone if every item gains beside all the others. That
    test evaluates the full set, so it is not made under strict limits.
    """
    declared, heap, limits = checked.properties, run.heap, run.limits
    submodular, monotone = bool(declared & (SUBMODULAR | {"k-submodular"})), "monotone" in declared
    tolerance = _TOLERANCE * max(np.abs(heap.first_gains).max(), abs(run.subset.value))
    if submodular:
        exact = monotone or (
            not limits.strict
            and supports_decrease(checked, 1)
            and last_gains(checked.objective).min() >= -tolerance
        )
        return Properties(True, bool(exact))
    if checked.is_built_in:
        return Properties(False, monotone)
    if limits.strict:
        witness = spot_check(
            checked.objective, limits.fits_alone().astype(np.int64), restrict=limits.pack_in_order
        )
    else:
        longest = 2 * len(run.subset.items) + 1
        bounds = np.ones(checked.size, np.int64)
        witness = spot_check(checked.objective, bounds, restrict=lambda items, beside: items[:longest])
    found = witness("submodular")
    growth = _max_gain_increase_within(checked, limits) if limits.strict else _max_gain_increase(checked)
    if found or max(heap.record[0]["growth"], growth) > tolerance:
        reason = found.reason if found else "an item gained more after others had been chosen"
        warn(f"objective is not submodular, so there is no guarantee and no bound: {reason}")
        return Properties(False, monotone)
    return Properties(True, monotone or (heap.gains.min() >= -tolerance and witness("monotone") is None))


def _max_gain_increase(checked: CheckedObjective) -> float:
    """The most by which an item gains more on a chain through all items than on the empty set.

    Every pair of items meets on that chain, so it finds a single bad pair that sampling would miss.
    """
    if checked.is_user_class and checked.size > _MAX_CHAIN_ITEMS:
        return 0.0
    point, items = Point(checked.objective), np.arange(checked.size)
    return float(-(point.gains(items) - point.move(items)).min())


def _max_gain_increase_within(checked: CheckedObjective, limits: Limits) -> float:
    """As `_max_gain_increase`, on sets within the limits, where no single chain holds every pair.

    The items are cut into blocks that leave room for one more, and each later item is tried beside each
    block. Under a count k that takes about ``n^2 / (2 (k - 1))`` gains.
    """
    items = later = np.flatnonzero(limits.fits_alone())
    if limits.quota[-1] < 2 or len(items) > _MAX_PAIR_GAINS:
        return 0.0
    rounds, n_gains = [], 0
    while len(later):
        if (n_gains := n_gains + len(later)) > _MAX_PAIR_GAINS:
            return 0.0
        block = limits.pack_in_order(later, beside=later)
        block = block if len(block) else later[:1]
        later = np.setdiff1d(later, block)
        rounds.append((block, later))
    singleton_gains, increase = np.zeros(checked.size), 0.0
    singleton_gains[items] = Point(checked.objective).gains(items)
    for block, later in rounds:
        point = Point(checked.objective)
        gains = np.r_[point.move(block), gain_bounds(point, limits, block, later)]
        increase = max(increase, float((gains - singleton_gains[np.r_[block, later]]).max()))
    return increase


def checked_decomposition(checked: CheckedObjective, concave: CheckedObjective | str | None) -> Decomposition:
    """Extract a concave part or take the user's, and refuse one that a quick check shows to be wrong."""
    if not isinstance(concave, CheckedObjective):
        decomposition = extract(checked.objective, concave)
        if concave != "hessian" or (checked.is_built_in and not isinstance(checked.objective, Laminar)):
            return decomposition
    elif concave.size != checked.size:
        raise ValueError(f"concave has {concave.size} items, but objective has {checked.size}")
    elif not supports_decrease(concave, 1):
        raise ValueError(f"{no_decrease_message('concave')}, and the rounding needs that")
    else:
        decomposition = Decomposition(concave.objective)
        if not isinstance(decomposition.concave, Laminar):
            _require_exchange(decomposition.concave)
    rest, items = Difference(checked.objective, decomposition.concave), np.arange(checked.size)
    tolerance = _TOLERANCE * np.abs(Point(checked.objective).gains(items)).sum()
    final_gains = last_gains(rest)
    if final_gains.min() < -tolerance:
        raise ValueError(
            f"objective less concave must be monotone, but item {final_gains.argmin()} can lower it"
        )
    found = spot_check(rest, np.ones(checked.size, np.int64))("submodular")
    if found and found.values @ [1, -1, -1, 1] > tolerance:
        raise ValueError(f"objective less concave must be submodular, but {found.reason}")
    return decomposition


def _require_exchange(concave: Any) -> None:
    """Test a necessary condition for M-natural-concavity, at some random sets.

    The overlap of two items is how much less one gains once the other is added. Every overlap must be
    non-negative, and among any three items the two smallest overlaps must be equal.
    """
    generator, n = np.random.default_rng(0), concave.size()
    for _ in range(16):
        order, point = generator.permutation(n), Point(concave)
        probes, others = order[: min(n, 3 + n // 4, 12)], order[min(n, 3 + n // 4, 12) :]
        reached = np.abs(point.move(others[: generator.integers(len(others) + 1)])).sum()
        probe_gains, overlaps = point.gains(probes), np.zeros((len(probes), len(probes)))
        for row, e in enumerate(probes):
            point.move([e])
            overlaps[row] = probe_gains - point.gains(probes)
            point.move([e], 0)
        tolerance = _TOLERANCE * (reached + np.abs(probe_gains).sum())
        for group in (*permutations(range(len(probes)), 2), *permutations(range(len(probes)), 3)):
            i, j, *third = group
            if (
                overlaps[i, j]
                < (min(overlaps[i, third[0]], overlaps[j, third[0]]) if third else 0) - tolerance
            ):
                items = sorted(probes[list(group)].tolist())
                raise ValueError(
                    f"concave must be M-natural-concave, but the items {items} show that it is not"
                )


def warn_of_few_neighbours(objective: Any, selected: Indices) -> None:
    """A point with no exemplar among its neighbours counts the same however far it is from one."""
    if not (isinstance(objective, SparseFacilityLocation) and objective.is_truncated and len(selected)):
        return
    is_selected = np.zeros(objective.size(), bool)
    is_selected[selected] = True
    counts = np.r_[0, np.cumsum(is_selected[objective.client_items])][objective.client_starts]
    n_served = np.count_nonzero(np.diff(counts))
    if len(objective.values) and n_served < _MIN_SERVED * objective.size():
        warn(
            f"n_neighbors is too small for {len(selected):,} exemplars: "
            f"{1 - n_served / objective.size():.0%} of the points have none among their neighbours, so the "
            "choice ignores them. Leave n_neighbors out, or "
            f"raise it to a few times {objective.size() // len(selected):,}."
        )
