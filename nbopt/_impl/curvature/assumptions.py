"""Whether an objective, and a split of it, are what the guarantees assume."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from nbopt._core.errors import warn
from nbopt._impl.curvature.search import Greedy
from nbopt._impl.curvature.decomposition import Split, extract, last_gains
from nbopt._impl.submodular.objectives.laminar import Laminar
from nbopt._impl.submodular.point import Point
from nbopt._impl.submodular.point_kernels import Difference
from nbopt._impl.submodular.protocol import SUBMODULAR, Given
from nbopt._impl.submodular.trials import can_undo, cannot_undo
from nbopt._impl.submodular.witnesses import glance

# A root turns a rounding error of 1e-16 in a state into one of 1e-8.
_TOLERANCE = 1e-7
# Beyond this many items, a chain through all would cost a fair share of greedy's own time.
_MOST_CHAINED = 1024


class Traits(NamedTuple):
    submodular: bool
    monotone: bool


def traits_of(given: Given, run: Greedy) -> Traits:
    """Go by what is declared, what greedy saw, and a quick check.

    The bounds need monotonicity on sets twice as large as the chosen one, which strict limits keep from view.
    """
    declared, queue, limits = given.properties, run.queue, run.limits
    submodular, monotone = bool(declared & (SUBMODULAR | {"k-submodular"})), "monotone" in declared
    noise = _TOLERANCE * max(np.abs(queue.first_gains).max(), abs(run.choice.value))
    if submodular:
        exact = monotone or (
            not limits.strict and can_undo(given, 1) and last_gains(given.objective).min() >= -noise
        )
        return Traits(True, bool(exact))
    if given.is_built_in:
        return Traits(False, monotone)
    if limits.strict:
        witness = glance(given.objective, limits.fits_alone().astype(np.int64), restrict=limits.packed)
    else:
        longest = 2 * len(run.choice.items) + 1
        bounds = np.ones(given.size, np.int64)
        witness = glance(given.objective, bounds, restrict=lambda movers, beside: movers[:longest])
    found, growth = witness("submodular"), 0.0 if limits.strict else _growth_along_all(given)
    if found or max(queue.record[0]["growth"], growth) > noise:
        reason = found.reason if found else "an item gained more after others had been chosen"
        warn(f"objective is not submodular, so there is no guarantee and no bound: {reason}")
        return Traits(False, monotone)
    return Traits(True, monotone or (queue.gains.min() >= -noise and witness("monotone") is None))


def _growth_along_all(given: Given) -> float:
    """Any two items meet on a chain through all of them, where sampling would miss a single pair."""
    if given.is_users_class and given.size > _MOST_CHAINED:
        return 0.0
    point, items = Point(given.objective), np.arange(given.size)
    return float(-(point.gains(items) - point.move(items)).min())


def checked_split(given: Given, concave: Given | str | None) -> Split:
    """Extract a concave part or take the user's, and refuse one that a quick check shows to be wrong."""
    if not isinstance(concave, Given):
        split = extract(given.objective, concave)
        if concave != "hessian" or (given.is_built_in and not isinstance(given.objective, Laminar)):
            return split
    elif concave.size != given.size:
        raise ValueError(f"concave has {concave.size} items, but objective has {given.size}")
    elif not can_undo(concave, 1):
        raise ValueError(f"{cannot_undo('concave')}, and the rounding needs that")
    else:
        split = Split(concave.objective)
        if not isinstance(split.concave, Laminar):
            _require_exchange(split.concave)
    rest, items = Difference(given.objective, split.concave), np.arange(given.size)
    noise, least = _TOLERANCE * np.abs(Point(given.objective).gains(items)).sum(), last_gains(rest)
    if least.min() < -noise:
        raise ValueError(f"objective less concave must be monotone, but item {least.argmin()} can lower it")
    found = glance(rest, np.ones(given.size, np.int64))("submodular")
    if found and found.values @ [1, -1, -1, 1] > noise:
        raise ValueError(f"objective less concave must be submodular, but {found.reason}")
    return split


def _require_exchange(concave: Any) -> None:
    """Beside any set, pairs overlap by 0 or more, and a triple's two least overlaps are equal."""
    generator, n = np.random.default_rng(0), concave.size()
    for _ in range(16):
        order, point = generator.permutation(n), Point(concave)
        probes, others = order[: min(n, 3 + n // 4, 12)], order[min(n, 3 + n // 4, 12) :]
        reached = np.abs(point.move(others[: generator.integers(len(others) + 1)])).sum()
        alone, overlaps = point.gains(probes), np.zeros((len(probes), len(probes)))
        for row, e in enumerate(probes):
            point.move([e])
            overlaps[row] = alone - point.gains(probes)
            point.move([e], 0)
        noise = _TOLERANCE * (reached + np.abs(alone).sum())
        for group in (*permutations(range(len(probes)), 2), *permutations(range(len(probes)), 3)):
            i, j, *third = group
            if overlaps[i, j] < (min(overlaps[i, third[0]], overlaps[j, third[0]]) if third else 0) - noise:
                items = sorted(probes[list(group)].tolist())
                raise ValueError(
                    f"concave must be M-natural-concave, but the items {items} show that it is not"
                )
