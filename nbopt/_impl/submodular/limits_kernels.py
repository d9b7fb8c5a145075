"""What is left of a count, a budget and the quotas."""

from typing import NamedTuple

from nbopt._compiler.jit import jit
from nbopt._types import Floats, Indices


@jit.methods
class Remaining(NamedTuple):
    costs: Floats
    groups: Indices
    quota: Indices  # for each group, and last for all together
    budget: Floats  # one entry

    def is_full(self) -> bool:
        return self.quota[-1] <= 0

    def fits(self, e: int) -> bool:
        return self.quota[self.groups[e]] > 0 and self.costs[e] <= self.budget[0]

    def fits_in_place_of(self, e: int, leaving: int) -> bool:
        has_place = self.quota[self.groups[e]] > 0 or self.groups[e] == self.groups[leaving]
        return has_place and self.costs[e] - self.costs[leaving] <= self.budget[0]

    def take(self, e: int, count: int) -> None:
        """Charge an item to the limits, or with a `count` of -1 refund it."""
        self.quota[self.groups[e]] -= count
        self.quota[-1] -= count
        self.budget[0] -= count * self.costs[e]
