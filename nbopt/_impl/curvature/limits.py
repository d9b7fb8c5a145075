"""What may be chosen: a count, a budget and quotas, and the items that are in from the start."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.foreign import is_pandas
from nbopt._impl.curvature.limits_kernels import Room
from nbopt._impl.submodular.objectives.matrices import nonnegative_vector
from nbopt._impl.submodular.protocol import Given
from nbopt._types import Array, Floats, Indices

# Costs of 0.1 and 0.2 fit a budget of 0.3.
_ROUNDING = 1e-13


class Limits(NamedTuple):
    costs: Floats
    groups: Indices
    places: Indices  # for each group, and last for all together
    budget: float
    initial: Indices
    least: float  # what an item must exceed in gain
    strict: bool = False  # whether even a check or a bound must keep the objective within them

    @classmethod
    def read(
        cls,
        given: Given,
        n_select: Any,
        costs: Any,
        budget: Any,
        groups: Any,
        group_limits: Any,
        initial: Any,
    ) -> "Limits":
        n = given.size
        if (costs is None) != (budget is None) or (groups is None) != (group_limits is None):
            raise ValueError("costs and budget go together, and so do groups and group_limits")
        if n_select is None and costs is None and groups is None:
            raise ValueError("give n_select, or costs and a budget, or groups and group_limits")
        count = n if n_select is None else min(checks.integer(n_select, "n_select", at_most=10**30), n)
        numbers, quotas = (
            (np.zeros(n, np.int64), [n]) if groups is None else _quotas(given, groups, group_limits)
        )
        limits = cls(
            np.zeros(n) if costs is None else np.array(nonnegative_vector(costs, "costs", given.items, n)),
            numbers,
            np.array([*quotas, count]),
            math.inf if budget is None else checks.number(budget, "budget", at_least=0) * (1 + _ROUNDING),
            checks.positions([] if initial is None else initial, "initial", n),
            # Money is not spent on nothing, a quota is not filled at a loss, and a count is always met.
            0.0 if costs is not None else -1e-300 if n_select is None else -math.inf,
        )
        room = limits.room(limits.initial)
        broken = {
            "n_select": room.places[-1],
            "group_limits": room.places[:-1].min(),
            "budget": room.money[0],
        }
        for name, left in broken.items():
            if left < 0:
                raise InfeasibleError(f"The initial items alone exceed {name}", ("initial", name))
        return limits

    @property
    def has_budget(self) -> bool:
        return self.budget < math.inf

    @property
    def allows_all(self) -> bool:
        room = self.room(np.arange(len(self.costs)))
        return bool(room.places.min() >= 0 and room.money[0] >= 0)

    @property
    def has_quotas(self) -> bool:
        """Whether some quota can be met before the count is."""
        return bool((self.places[:-1] < np.minimum(np.bincount(self.groups), self.places[-1])).any())

    @property
    def greedy_ratio(self) -> float | None:
        if not self.has_budget:
            return 1 / 2 if self.has_quotas else 1 - 1 / math.e
        return None if self.has_quotas or self.places[-1] < len(self.costs) else (1 - 1 / math.e) / 2

    def room(self, chosen: Indices) -> Room:
        used = np.append(np.bincount(self.groups[chosen], minlength=len(self.places) - 1), len(chosen))
        return Room(
            self.costs, self.groups, self.places - used, np.array([self.budget - self.costs[chosen].sum()])
        )

    def candidates(self) -> Indices:
        """The items that fit beside the initial ones."""
        room = self.room(self.initial)
        fits = (room.places[self.groups] > 0) & (self.costs <= room.money[0]) & (not room.is_full())
        fits[self.initial] = False
        return np.flatnonzero(fits)

    def fits_alone(self) -> Array:
        return (self.places[self.groups] > 0) & (self.costs <= self.budget) & (self.places[-1] > 0)

    def packed(self, items: Indices, *, beside: Indices | None = None) -> Indices:
        """Take the items in turn where they fit, and leave room for any one of those `beside`."""
        room = self.room(items[:0])
        if beside is not None and len(beside):
            room.places[[*np.unique(self.groups[beside]), -1]] -= 1
            room.money[0] -= self.costs[beside].max()
        taken = []
        for e in items:
            if room.is_full():
                break
            if room.fits(e):
                room.take(e, 1)
                taken.append(e)
        return np.array(taken, np.int64)

    def trial_levels(self) -> Indices:
        """A set within the limits, as 0 and 1, on which to try a user's methods."""
        allowed, levels = np.flatnonzero(self.fits_alone()), np.zeros(len(self.costs), np.int64)
        places = np.unique(np.linspace(0, len(allowed) - 1, min(len(allowed), 8)).astype(int))
        levels[self.packed(allowed[np.roll(places, 1)])] = 1
        return levels

    def longest_prefixes(self, chosen: Indices, items: Indices) -> Indices:
        """For each of the `items`, how many of the first `chosen` it fits beside."""
        by_money = np.searchsorted(np.cumsum(self.costs[chosen]), self.budget - self.costs[items], "right")
        filled = self.room(chosen).places[:-1] <= 0
        by_group = np.where(filled, 0, len(chosen))
        np.maximum.at(by_group, self.groups[chosen], np.arange(len(chosen)))  # all but the group's last
        return np.minimum(by_money, by_group[self.groups[items]]).clip(max=self.places[-1] - 1)

    def most(self, gains: Floats) -> tuple[float, Indices]:
        """Bound the sum of `gains` over what can join the initial items, and list those that decide it."""
        room, items = self.room(self.initial), np.flatnonzero(gains > 0)
        top = items
        if len(self.places) > 2 or self.has_quotas:
            top = top[np.lexsort((-gains[top], self.groups[top]))]
            groups = self.groups[top]
            top = top[np.arange(len(top)) - groups.searchsorted(groups) < room.places[groups]]
        if len(top) > room.places[-1]:
            top = top[np.argpartition(-gains[top], room.places[-1])[: room.places[-1]]]
        if not self.has_budget:
            return float(gains[top].sum()), top
        items = items[np.argsort(self.costs[items] / gains[items])]
        costs = self.costs[items]
        left = room.money[0] - (np.cumsum(costs) - costs)
        shares = np.divide(left, costs, out=np.ones(len(items)), where=costs > 0).clip(0, 1)
        return float(min(gains[top].sum(), shares @ gains[items])), np.union1d(top, items[shares > 0])


def _quotas(given: Given, groups: Any, group_limits: Any) -> tuple[Indices, list[int]]:
    import pandas

    aligned = given.items.align(groups, "groups")
    checks.require_plain(aligned, "groups")
    if (
        not pandas.api.types.is_list_like(aligned)
        or getattr(aligned, "ndim", 1) != 1
        or len(aligned) != given.size
    ):
        raise ValueError(f"groups must have one entry for each of the {given.size} items")
    listed = np.asarray(aligned, object) if hasattr(aligned, "ndim") else np.fromiter(aligned, object)
    try:
        numbers, names = pandas.factorize(listed)
    except TypeError as error:
        raise TypeError(f"groups must hold names or numbers: {error}") from None
    if numbers.min() < 0:
        raise ValueError(f"groups is missing or NaN for item {numbers.argmin()}")
    if not (isinstance(group_limits, Mapping) or is_pandas(group_limits)):
        if np.ndim(group_limits):
            raise TypeError("group_limits must be a mapping from groups to counts, or one count for all")
        group_limits = dict.fromkeys(names, group_limits)
    limits = {name: checks.integer(most, f"group_limits[{name!r}]") for name, most in group_limits.items()}
    if limits and limits.keys().isdisjoint(names):
        raise ValueError(f"group_limits names {list(limits)[:5]}, but the groups are {names[:5].tolist()}")
    return numbers.astype(np.int64), [min(limits.get(name, given.size), given.size) for name in names]
