"""What may be chosen: a count, a budget and quotas, and the items that are in from the start."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nbopt._core import checks
from nbopt._core.errors import InfeasibleError
from nbopt._core.foreign import is_pandas
from nbopt._impl.submodular.limits_kernels import Remaining
from nbopt._impl.submodular.objectives.matrices import nonnegative_vector
from nbopt._impl.submodular.protocol import CheckedObjective
from nbopt._numeric.selection import largest
from nbopt._types import Array, Floats, Indices

# Costs of 0.1 and 0.2 fit a budget of 0.3.
_ROUNDING = 1e-13


class Limits(NamedTuple):
    costs: Floats
    groups: Indices
    quota: Indices  # for each group, and last for all together
    budget: float
    initial: Indices
    min_gain: float  # an item is chosen only if it gains more than this
    strict: bool = False  # whether checks and bounds must also evaluate only sets within the limits

    @classmethod
    def read(
        cls,
        checked: CheckedObjective,
        n_select: Any,
        costs: Any,
        budget: Any,
        groups: Any,
        group_limits: Any,
        initial: Any,
    ) -> "Limits":
        n = checked.size
        if (costs is None) != (budget is None) or (groups is None) != (group_limits is None):
            raise ValueError("costs and budget go together, and so do groups and group_limits")
        if n_select is None and costs is None and groups is None:
            raise ValueError("give n_select, or costs and a budget, or groups and group_limits")
        count = n if n_select is None else min(checks.integer(n_select, "n_select", at_most=10**30), n)
        numbers, quotas = (
            (np.zeros(n, np.int64), [n]) if groups is None else _quotas(checked, groups, group_limits)
        )
        limits = cls(
            np.zeros(n) if costs is None else np.array(nonnegative_vector(costs, "costs", checked.items, n)),
            numbers,
            np.array([*quotas, count]),
            math.inf if budget is None else checks.number(budget, "budget", at_least=0) * (1 + _ROUNDING),
            checks.positions([] if initial is None else initial, "initial", n),
            # Under a budget an item must gain something, under quotas alone it must not lose, and a count is
            # filled whatever the gains.
            0.0 if costs is not None else -1e-300 if n_select is None else -math.inf,
        )
        remaining = limits.remaining(limits.initial)
        slacks = {
            "n_select": remaining.quota[-1],
            "group_limits": remaining.quota[:-1].min(),
            "budget": remaining.budget[0],
        }
        for name, slack in slacks.items():
            if slack < 0:
                raise InfeasibleError(f"The initial items alone exceed {name}", ("initial", name))
        return limits

    @property
    def has_budget(self) -> bool:
        return self.budget < math.inf

    @property
    def allows_all(self) -> bool:
        remaining = self.remaining(np.arange(len(self.costs)))
        return bool(remaining.quota.min() >= 0 and remaining.budget[0] >= 0)

    @property
    def has_quotas(self) -> bool:
        """Whether some group's quota can bind before the total count does."""
        return bool((self.quota[:-1] < np.minimum(np.bincount(self.groups), self.quota[-1])).any())

    @property
    def greedy_ratio(self) -> float | None:
        if not self.has_budget:
            return 1 / 2 if self.has_quotas else 1 - 1 / math.e
        return None if self.has_quotas or self.quota[-1] < len(self.costs) else (1 - 1 / math.e) / 2

    def remaining(self, chosen: Indices) -> Remaining:
        used = np.append(np.bincount(self.groups[chosen], minlength=len(self.quota) - 1), len(chosen))
        return Remaining(
            self.costs, self.groups, self.quota - used, np.array([self.budget - self.costs[chosen].sum()])
        )

    def candidates(self) -> Indices:
        """The items that fit beside the initial ones."""
        remaining = self.remaining(self.initial)
        fits = (
            (remaining.quota[self.groups] > 0)
            & (self.costs <= remaining.budget[0])
            & (not remaining.is_full())
        )
        fits[self.initial] = False
        return np.flatnonzero(fits)

    def fits_alone(self) -> Array:
        return (self.quota[self.groups] > 0) & (self.costs <= self.budget) & (self.quota[-1] > 0)

    def pack_in_order(self, items: Indices, *, beside: Indices | None = None) -> Indices:
        """Take the items in turn where they fit, and leave room for any one of those `beside`."""
        remaining = self.remaining(items[:0])
        if beside is not None and len(beside):
            remaining.quota[[*np.unique(self.groups[beside]), -1]] -= 1
            remaining.budget[0] -= self.costs[beside].max()
        taken = []
        for e in items:
            if remaining.is_full():
                break
            if remaining.fits(e):
                remaining.take(e, 1)
                taken.append(e)
        return np.array(taken, np.int64)

    def trial_levels(self) -> Indices:
        """A set within the limits, as 0 and 1, on which to try a user's methods."""
        allowed, levels = np.flatnonzero(self.fits_alone()), np.zeros(len(self.costs), np.int64)
        positions = np.unique(np.linspace(0, len(allowed) - 1, min(len(allowed), 8)).astype(int))
        levels[self.pack_in_order(allowed[np.roll(positions, 1)])] = 1
        return levels

    def longest_prefixes(self, chosen: Indices, items: Indices) -> Indices:
        """For each of the `items`, how many of the first `chosen` it fits beside."""
        by_budget = np.searchsorted(np.cumsum(self.costs[chosen]), self.budget - self.costs[items], "right")
        filled = self.remaining(chosen).quota[:-1] <= 0
        by_group = np.where(filled, 0, len(chosen))
        np.maximum.at(by_group, self.groups[chosen], np.arange(len(chosen)))  # all but the group's last
        return np.minimum(by_budget, by_group[self.groups[items]]).clip(max=self.quota[-1] - 1)

    def max_total_gain(self, gains: Floats) -> tuple[float, Indices]:
        """Bound the sum of `gains` over the sets that can join the initial items.

        It is the smaller of the best sum under the count and quotas, and the fractional knapsack under the
        budget. Also return the items that attain those.
        """
        remaining, items = self.remaining(self.initial), np.flatnonzero(gains > 0)
        top = items
        if len(self.quota) > 2 or self.has_quotas:
            top = top[np.lexsort((-gains[top], self.groups[top]))]
            groups = self.groups[top]
            top = top[np.arange(len(top)) - groups.searchsorted(groups) < remaining.quota[groups]]
        top = top[largest(gains[top], remaining.quota[-1])]
        if not self.has_budget:
            return float(gains[top].sum()), top
        items = items[np.argsort(self.costs[items] / gains[items])]
        costs = self.costs[items]
        slack = remaining.budget[0] - (np.cumsum(costs) - costs)
        shares = np.divide(slack, costs, out=np.ones(len(items)), where=costs > 0).clip(0, 1)
        return float(min(gains[top].sum(), shares @ gains[items])), np.union1d(top, items[shares > 0])


def _quotas(checked: CheckedObjective, groups: Any, group_limits: Any) -> tuple[Indices, list[int]]:
    import pandas

    aligned = checked.items.align(groups, "groups")
    checks.require_plain(aligned, "groups")
    if (
        not pandas.api.types.is_list_like(aligned)
        or getattr(aligned, "ndim", 1) != 1
        or len(aligned) != checked.size
    ):
        raise ValueError(f"groups must have one entry for each of the {checked.size} items")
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
    limits = {name: checks.integer(limit, f"group_limits[{name!r}]") for name, limit in group_limits.items()}
    if limits and limits.keys().isdisjoint(names):
        raise ValueError(f"group_limits names {list(limits)[:5]}, but the groups are {names[:5].tolist()}")
    return numbers.astype(np.int64), [min(limits.get(name, checked.size), checked.size) for name in names]
